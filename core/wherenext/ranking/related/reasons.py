"""Why a place is on another's page."""

from collections.abc import Callable, Sequence

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.ranking.recommend.reason_codes import Reason
from wherenext.ranking.recommend.reasons import Reasons
from wherenext.ranking.recommend.request import RecommendInput


def related_reasons(
    reasons: Reasons,
    links: Callable[[int, Ints], list[Reason | None]],
    requests: Sequence[RecommendInput],
    rows: Ints,
    meters: Floats,
    states: Array,
) -> list[list[Reason]]:
    """`links` gives what ties each place to the page's. One with no tie gets a fact of its own."""
    others = reasons.public(requests, rows, meters, states)
    return [
        [link or other for link, other in zip(links(request.subject, some), line, strict=True)]
        for request, some, line in zip(requests, rows, others, strict=True)
    ]
