"""The requests that are timed, and the checks that their replies are real answers."""

import random
from collections import Counter
from typing import NamedTuple

from wherenext.common import clock
from wherenext.v1 import recommender_pb2 as api
from wherenext.v1.events_pb2 import PublishRequest
from wherenext.v1.resources_pb2 import CheckIn

BATCH = 256


class Workload(NamedTuple):
    method: str
    requests: list
    check: object
    answers_per_call: int = 1


def is_full_list(response):
    assert response.source == api.SOURCE_MODEL and len(response.places) == 10, response


def are_full_lists(batch):
    assert len(batch.responses) == BATCH
    for response in batch.responses:
        is_full_list(response)


def is_answer(response):
    assert response.source == api.SOURCE_MODEL, response


def has_suggestions(response):
    assert response.source == api.SOURCE_MODEL and response.suggestions, response


def is_accepted(response):
    assert not response.rejected, response


def workloads(dataset):
    return recommend_workloads(dataset) | (suggest_workloads(dataset) if dataset.queries else {})


def publish_workload(dataset):
    """One check-in a call, each a new one."""
    chance, now = random.Random(0), clock.now()
    check_ins = (
        CheckIn(
            user_id=f"bench-{number % 5000}",
            place_id=chance.choice(dataset.places).place_id,
            event_time=clock.timestamp(now - number),
        )
        for number in range(100_000)
    )
    return Workload("Publish", [PublishRequest(check_ins=[c]) for c in check_ins], is_accepted)


def suggest_workloads(dataset):
    """Each user types one of their own queries, from where they made it."""
    chance = random.Random(0)
    made = [chance.choice(events[-100:]).as_query(user) for user, events in dataset.queries.items()]
    typing = {
        "prefix 0": lambda text: "",
        "prefix 1": lambda text: text[:1],
        "prefix 3": lambda text: text[:3],
        "a typo": lambda text: text[:2] + "q" + text[3:7],
    }
    return {
        f"Suggest, {name}": Workload(
            "Suggest",
            [
                api.SuggestRequest(user_id=q.user_id, prefix=typed(q.text), location=q.location)
                for q in made
                if q.HasField("location") and len(q.text) > 6 and q.text[:5].isalpha()
            ],
            has_suggestions,
        )
        for name, typed in typing.items()
    }


def recommend_workloads(dataset):
    """Every user of the data in turn. The server keeps no answers."""
    chance = random.Random(0)
    users = list(dataset.check_ins)
    chance.shuffle(users)
    plain = [api.RecommendRequest(user_id=user) for user in users]
    categories = [c for c, _ in Counter(p.category for p in dataset.places).most_common(30)]
    filtered = [
        api.RecommendRequest(
            user_id=user,
            location=chance.choice(dataset.places).location,
            radius_meters=5000,
            categories=chance.choices(categories, k=3),
            exclude_visited=True,
        )
        for user in users
    ]
    batches = [
        api.BatchRecommendRequest(requests=chance.choices(plain, k=BATCH)) for _ in range(20)
    ]
    return {
        "Recommend": Workload("Recommend", plain, is_full_list),
        "Recommend with filters": Workload("Recommend", filtered, is_answer),
        f"BatchRecommend, {BATCH} a call": Workload(
            "BatchRecommend", batches, are_full_lists, BATCH
        ),
    }
