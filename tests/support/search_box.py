"""Suggest's part of the scoring pipeline, with windows from the caller instead of a store."""

from tests.support.builders import NOW, place, query
from wherenext.domain.events import Event
from wherenext.domain.kinds import QUERIES
from wherenext.domain.window import Window, parse_window
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.scoring.pipeline import Call
from wherenext.scoring.suggest import SuggestAdapter
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.v1.recommender_pb2 import SuggestRequest


def window_of(*subjects):
    """Newest first, a minute apart."""
    events = (Event.of_query(query("", text, -age), NOW) for age, text in enumerate(subjects))
    return parse_window(Window().merged(events).encode())


class SearchBox:
    def __init__(self, *public_names, network=None, vocabulary=None):
        self.catalogue = Catalogue()
        for name in public_names:
            self.catalogue.put(place(name, private=False), 0)
        self.adapter = SuggestAdapter(self.catalogue)
        self.adapter.warm_up()
        self.ranker = self.adapter.fallback
        if network:
            self.ranker = self.adapter.ranker(network, vocabulary or Vocabulary({}))

    def answer(self, *asked):
        """One batch. Each of `asked` is a window and a request."""
        self.adapter.refresh()
        calls = [
            self._call(position, request, {**NO_WINDOWS, QUERIES: window})
            for position, (window, request) in enumerate(asked)
        ]
        return self.adapter.respond(calls, self.ranker.rank([call.input for call in calls]))

    def suggest(self, window, prefix="", **fields):
        [response] = self.answer((window, SuggestRequest(prefix=prefix, **fields)))
        return [suggestion.text for suggestion in response.suggestions]

    def _call(self, position, request, windows):
        return Call(position, b"", windows, self.adapter.input_of(request, windows, NOW))
