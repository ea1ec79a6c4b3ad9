"""Recommend in this process, on a data folder or on copies of it, without a store."""

import zlib
from collections import defaultdict

from benchmarks import world
from benchmarks.world_questions import catalogue_of
from wherenext.common import clock
from wherenext.domain import distinct_users
from wherenext.domain.kinds import CHECK_INS
from wherenext.domain.window import Window, parse_window, user_hash
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.ranking.recommend.past import place_history
from wherenext.registry.model_store import ModelStore
from wherenext.scoring.pipeline import Call
from wherenext.scoring.recommend import RecommendAdapter
from wherenext.scoring.requests import check_request
from wherenext.scoring.window_reader import NO_WINDOWS
from wherenext.v1.state_pb2 import StoredCrowd, StoredPlace


class LocalScoring:
    """Each user lives in one of the copies. Only the first copy has its places' times of visits."""

    def __init__(self, dataset, models=None, copies=1):
        self.catalogue, self._dataset, self._copies = catalogue_of(dataset, copies), dataset, copies
        self._add_crowds()
        self._adapter, self._windows = RecommendAdapter(self.catalogue), {}
        self.rankers, self._bundle = {"Fallback": self._adapter.fallback}, None
        if models:
            store = ModelStore(models)
            bundle = store.open("recommend", store.deployment("recommend").live)
            self._bundle = bundle = world.widened(bundle, copies) if copies > 1 else bundle
            model = self._adapter.ranker(OnnxNetwork(bundle.graphs), bundle.vocabulary)
            self.rankers = {"Model": model, **self.rankers}

    def events_of(self, user):
        home = zlib.crc32(user.encode()) % self._copies
        return world.copied_visits(self._dataset.check_ins.get(user, []), home)

    def windows_of(self, user):
        if user not in self._windows:
            window = parse_window(Window().merged(self.events_of(user)).encode())
            self._windows[user] = {**NO_WINDOWS, CHECK_INS: window}
        return self._windows[user]

    def history_of(self, user):
        return place_history(self.windows_of(user)[CHECK_INS], self.catalogue, None)

    def answer(self, ranker, requests, now):
        adapter, calls = self._adapter, []
        for request in requests:
            check_request(request)
            user, windows = user_hash(request.user_id), self.windows_of(request.user_id)
            calls.append(Call(0, user, windows, adapter.input_of(request, windows, now)))
            if self._bundle:
                adapter.identify(calls[-1], self._bundle)
        return adapter.respond(calls, ranker.rank([call.input for call in calls]))

    def _add_crowds(self):
        seconds = defaultdict(lambda: defaultdict(list))
        for user, events in self._dataset.check_ins.items():
            member = distinct_users.member_of(user_hash(user))
            for event in events:
                seconds[event.subject][member].append(event.time // clock.SECOND)
        for place_id, by_member in seconds.items():
            distinct_users.update(crowd := StoredCrowd(), by_member)
            row = self.catalogue.rows[place_id]
            self.catalogue.crowd.put_stored(row, [StoredPlace(crowd=crowd)])
