"""Recommend without a server, answered by the fallback or by a released model."""

import zipfile
from collections import defaultdict

import pytest

from tests.support.builders import MADRID, NOW, north_of, place
from tests.support.programs import ROOT
from wherenext.common import clock
from wherenext.domain import distinct_users
from wherenext.domain.events import Event
from wherenext.domain.interactions import subject_of
from wherenext.domain.kinds import CHECK_INS, INTERACTIONS
from wherenext.domain.subjects import INTERACTION
from wherenext.domain.window import Window, parse_window
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.pipeline import Call
from wherenext.scoring.recommend import RecommendAdapter
from wherenext.scoring.requests import check_request
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.settings import Settings
from wherenext.v1.recommender_pb2 import RecommendRequest
from wherenext.v1.state_pb2 import StoredCrowd, StoredPlace


def monday(hour, days_before=0):
    """In Madrid, the day after NOW."""
    return NOW + round(((hour + 7) * 60 - 6) * clock.MINUTE) - days_before * clock.DAY


NOON = monday(12)


@pytest.fixture(scope="session")
def released_bundle(tmp_path_factory):
    home = tmp_path_factory.mktemp("released")
    with zipfile.ZipFile(ROOT / "tests" / "fixtures" / "home-v1.zip") as saved:
        saved.extractall(home, [name for name in saved.namelist() if name.startswith("models/")])
    models = ModelStore(Settings(home=home).models)
    return models.open("recommend", models.deployment("recommend").live)


class Lists:
    """For one user."""

    def __init__(self, bundle=None, catalogue=None):
        self.catalogue = catalogue or Catalogue()
        self.adapter = RecommendAdapter(self.catalogue)
        self.ranker = self.adapter.fallback
        if bundle:
            self.ranker = self.adapter.ranker(OnnxNetwork(bundle.graphs), bundle.vocabulary)
        self.forget()

    def forget(self):
        self._windows, self.windows = defaultdict(Window), dict(NO_WINDOWS)

    def add(self, place_id, category="Restaurant", km=1, near=MADRID, visitors=5, **fields):
        fields = {"private": False, "category": category} | fields
        self.catalogue.put(place(place_id, north_of(near, km), **fields), visitors)

    def crowd(self, place_id, times):
        """A visit by a stranger at each time."""
        seconds = {number + 1: [time // clock.SECOND] for number, time in enumerate(times)}
        distinct_users.update(crowd := StoredCrowd(), seconds)
        self.catalogue.crowd.put_stored(self.catalogue.rows[place_id], [StoredPlace(crowd=crowd)])

    def visit(self, *place_ids, time=NOON - clock.DAY):
        """The first is the latest."""
        events = (Event(time - n, place_id) for n, place_id in enumerate(place_ids))
        self._store(CHECK_INS, self._windows[CHECK_INS].merged(events))

    def interact(self, kind, *place_ids, time=NOON - clock.HOUR):
        events = (Event(time - n, subject_of(kind, each)) for n, each in enumerate(place_ids))
        self._store(INTERACTIONS, self._windows[INTERACTIONS].merged(events, about=INTERACTION))

    def input_of(self, now=NOON, user_id="ada", **fields):
        check_request(request := RecommendRequest(user_id=user_id, **fields))
        return self.adapter.input_of(request, self.windows, now)

    def answer(self, *inputs):
        calls = [Call(0, b"", self.windows, each) for each in inputs]
        return self.adapter.respond(calls, self.ranker.rank(inputs))

    def ask(self, **fields):
        return self.answer(self.input_of(**fields))[0]

    def pages(self, **fields):
        pages = [self.ask(**fields)]
        while token := pages[-1].next_page_token:
            pages.append(self.ask(page_token=token, **fields))
        return pages

    def _store(self, kind, window):
        self._windows[kind], self.windows[kind] = window, parse_window(window.encode())
