"""Scoring on catalogues of 122,000 and 1.2 million places: its rate, and what its pools miss."""

import random
import shutil
import time
from contextlib import aclosing

import numpy as np
import psutil

from benchmarks import world
from benchmarks.lists import WITHOUT_RULES
from benchmarks.workloads import workloads
from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain import distinct_users
from wherenext.domain.kinds import CHECK_INS, QUERIES
from wherenext.domain.places import current, parse_place, place_key
from wherenext.domain.query_location import pack
from wherenext.domain.window import Window, parse_window, user_hash
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.ranking.recommend.candidates import RecommendCandidates
from wherenext.ranking.recommend.past import older_visits, place_history
from wherenext.ranking.recommend.ranker import RecommendRanker
from wherenext.ranking.recommend.request import RecommendInput
from wherenext.registry.deployment import Decision
from wherenext.registry.model_store import ModelStore
from wherenext.storage.log.topics import create_topics
from wherenext.storage.store import Write
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.transport.grpc_client import open_channel, remote_handler
from wherenext.v1.recommender_pb2 import RecommendRequest
from wherenext.v1.resources_pb2 import Location

_TIMED = ("Recommend", "Recommend with filters", "Suggest, prefix 0", "Suggest, prefix 3")
_COMPARED = 300


async def catalogues(rig):
    rig.shows_first_pass = True
    async with rig.service("scoring"):
        await _time(rig, rig.dataset, rig.settings, len(rig.dataset.places))
    for places in (122_000, 1_200_000):
        settings = rig.on_new_ports(
            prefix=f"world{places}", models_url=str(rig.settings.home / "world")
        )
        copies = world.copy_count(rig.dataset, places)
        bundle = _copy_models(rig.settings, settings, copies)
        create_topics(settings)
        async with rig.service("features", settings):
            pass  # it marks the new store as whole
        dataset, catalogue = await _fill_store(rig, settings, copies)
        started = time.perf_counter()
        async with rig.service("scoring", settings):
            took = time.perf_counter() - started
            await _time(rig, dataset, settings, len(catalogue.rows))
            memory = psutil.Process(rig.processes.pid("scoring")).memory_info().rss / 1e9
            plain, unvisited = await _agreement(settings, dataset, catalogue, bundle)
        print(
            f"{len(catalogue.rows):,} places: ready in {took:.0f} s, {memory:.1f} GB; "
            f"of the exact top 10 it serves {plain:.1%}, and {unvisited:.1%} with exclude_visited"
        )
    rig.report("Large catalogues")
    rig.shows_first_pass = False


async def _time(rig, dataset, settings, places):
    work = workloads(dataset)
    for name in filter(work.get, _TIMED):
        await rig.over_grpc(
            f"{name}; {places:,} places", work[name], settings.scoring_port, ["scoring"]
        )


def _copy_models(source, target, copies):
    shutil.rmtree(target.models, ignore_errors=True)
    shutil.copytree(source.models, target.models)
    models = ModelStore(target.models)
    bundle = world.widened(models.open("recommend", models.deployment("recommend").live), copies)
    models.record("recommend", Decision(action="promoted", version=models.add(bundle).version))
    return bundle


async def _fill_store(rig, settings, copies):
    """Straight into Valkey. Each user lives in one of the copies."""
    real, catalogue, chance = rig.dataset, Catalogue(), random.Random(0)
    homes = {user: chance.randrange(copies) for user in sorted({*real.check_ins, *real.queries})}
    sample, shifts = [], {}
    async with (
        aclosing(ValkeyStore(rig.settings)) as city,
        aclosing(ValkeyStore(settings)) as state,
    ):
        stored = list(
            map(parse_place, await city.read([place_key(p.place_id) for p in real.places]))
        )
        for copy in range(copies):
            writes = []
            for entry, place in zip(stored, world.copied_places(real.places, copy), strict=True):
                current(entry).CopyFrom(place)
                writes.append(
                    Write(place_key(place.place_id), None, entry.SerializeToString(), True)
                )
                catalogue.put(place, distinct_users.size(entry.crowd))
            await state.compare_and_set(writes)
            sample += chance.sample(catalogue.places[-len(stored) :], 20)
            here, there = real.places[-1].location, place.location
            shifts[copy] = there.latitude - here.latitude, there.longitude - here.longitude
        check_ins = {
            user: world.copied_visits(e, homes[user]) for user, e in real.check_ins.items()
        }
        queries = {
            u: [_moved(e, *shifts[homes[u]]) for e in q[-200:]] for u, q in real.queries.items()
        }
        for kind, by_user in ((CHECK_INS, check_ins), (QUERIES, queries)):
            windows = (
                (user_hash(user), Window().merged(e).encode()) for user, e in by_user.items()
            )
            await state.compare_and_set(
                [Write(kind.window_key(user), None, value) for user, value in windows]
            )
    return Dataset(real.name, check_ins, queries, sample, []), catalogue


def _moved(event, north, east):
    query = event.as_query("")
    if query.HasField("location"):
        at = query.location
        at.CopyFrom(Location(latitude=at.latitude + north, longitude=at.longitude + east))
    return event._replace(location=pack(query))


async def _agreement(settings, dataset, catalogue, bundle):
    """What the server answers, against the same model over every place."""
    vocabulary, now = bundle.vocabulary, clock.now()
    exact = RecommendRanker(
        OnnxNetwork(bundle.graphs), vocabulary, catalogue, RecommendCandidates(catalogue, np.inf)
    )
    shares = []
    async with open_channel(settings.scoring_address) as channel:
        recommend = remote_handler(channel, "Recommend")
        for user in random.Random(1).sample(
            list(dataset.check_ins), min(_COMPARED, len(dataset.check_ins))
        ):
            window = parse_window(Window().merged(dataset.check_ins[user]).encode())
            history = place_history(window, catalogue, None)
            request = RecommendInput(vocabulary.user(user_hash(user)), history, now, limit=200)
            ranked = exact.rank([request]).rows[0].tolist()
            visited = set(history.rows.tolist() + older_visits(window, catalogue))
            for unvisited in (False, True):
                best = [row for row in ranked if not (unvisited and row in visited)][:10]
                request = RecommendRequest(
                    user_id=user,
                    request_time=clock.timestamp(now),
                    exclude_visited=unvisited,
                    **WITHOUT_RULES,
                )
                served = {
                    catalogue.rows[entry.place_id] for entry in (await recommend(request)).places
                }
                shares.append(len(served.intersection(best)) / 10)
    return np.mean(shares[::2]), np.mean(shares[1::2])
