"""The counting rule that the fallbacks and the `tuned-counts` baseline share."""

import math
from typing import Any, NamedTuple

import numpy as np

from wherenext.common import clock


class VoteRule(NamedTuple):
    decay: float  # for each later event
    followed: float  # the extra weight of an event that came after the same thing as now
    hour_sharpness: float  # how quickly a vote fades with the hours between it and the request
    other_hours: float  # the weight that is left at any hour
    other_days: float  # the factor between a weekday and the weekend


def event_votes(context: Any, rule: VoteRule, xp: Any = np) -> Any:
    """(B, N). What each event adds to its item. `xp` is NumPy for arrays, or torch for tensors."""
    ones, hour = xp.ones_like(context.visit_hour), context.hour[:, None]
    real = ones * context.visit_real
    recency = xp.exp(math.log(rule.decay) * (ones.cumsum(1) - 1))

    likeness = xp.cos((context.visit_hour - hour) * (math.pi / 12)) - 1
    sharpness = rule.hour_sharpness * context.timed[:, None]  # "where next" may be at any hour
    by_hour = rule.other_hours + xp.exp(sharpness * likeness)
    is_same_days = (context.visit_hour >= clock.SATURDAY) == (hour >= clock.SATURDAY)
    by_day = xp.where(is_same_days, ones, ones * rule.other_days)

    # Events are newest first, and slot 0 is the latest one's item.
    at_latest = real * (context.visit_slot == 0)
    followed = xp.concatenate([at_latest[:, 1:], 0 * ones[:, :1]], 1)
    return real * recency * by_hour * by_day * (1 + rule.followed * followed)
