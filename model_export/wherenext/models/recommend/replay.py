"""Asks a ranker for each label's list, as serving would have been asked."""

from collections.abc import Callable

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.models.recommend.timeline import CheckInTimeline
from wherenext.models.training.metrics import DEPTH, rank_among
from wherenext.ranking.base import Ranker
from wherenext.ranking.recommend.request import Filters, RecommendInput

_SCORES_AT_ONCE = 500_000


def replayed_ranks(
    timeline: CheckInTimeline,
    ranker: Ranker[RecommendInput],
    labels: Ints,
    timed: bool,
    exclude_visited: bool = False,
    adjust: Callable[[RecommendInput], None] | None = None,
) -> Ints:
    """Popularity grows as it would live, never ahead of a request. `adjust` changes each one."""
    ranks = np.zeros(len(labels), np.int64)
    asked = timeline.times[labels if timed else labels - 1]
    order = asked.argsort(stable=True)
    size = min(max(_SCORES_AT_ONCE // len(timeline.catalogue), 1), 256)
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        timeline.count_users(until=asked[batch[0]])
        timeline.crowd.move_to(asked[batch[0]])
        requests = []
        for label in labels[batch].tolist():
            requests.append(request := timeline.request(label, timed))
            request.limit = DEPTH + 1
            if exclude_visited:
                visited = timeline.visited_before(label)
                request.filters = Filters(excluded=np.union1d(visited, [0]))
            if adjust:
                adjust(request)
        ranking = ranker.rank(requests)
        is_label = ranking.rows == timeline.rows[labels[batch], None]
        ranks[batch] = rank_among(is_label, ranking.log_scores)
    return ranks
