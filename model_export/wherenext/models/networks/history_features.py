"""The features that describe a user's past relative to a request. Nothing here is learnt.

Each group is a named tuple, and the layers' sizes follow from its fields. The "current" item is
that of the latest event. wherenext.ranking.base names the shapes.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wherenext.common import clock
from wherenext.models.networks.layers import (
    at_slots,
    feature_count,
    log_hours,
    log_km,
    membership,
    previous,
    stack_features,
)

_RADIANS_PER_HOUR = math.pi / 12


class Similarity(NamedTuple):
    """Of each own item to the current one: (B, S)."""

    log_distance: Tensor
    is_same_item: Tensor
    is_same_category: Tensor


class OwnFeatures(NamedTuple):
    """(B, S)"""

    is_near: Tensor
    log_age: Tensor  # since its latest event


class EventWeights(NamedTuple):
    """(B, N). Each is summed over an own item's events, which gives the item a count."""

    plain: Tensor
    fast_decay: Tensor
    slow_decay: Tensor
    today: Tensor


class EventFeatures(NamedTuple):
    """(B, N). A `match` is 1 where the event's time of day or week is the request's."""

    log_age: Tensor
    log_rank: Tensor
    day_cosine: Tensor
    day_sine: Tensor
    day_match_wide: Tensor  # within about three hours
    day_match_narrow: Tensor  # within about one
    week_cosine: Tensor
    week_match: Tensor
    is_same_part_of_week: Tensor  # both at the weekend, or neither
    log_gap: Tensor  # since the event before it
    gap_mismatch: Tensor  # between that gap and the request's, where the visit's time is given
    previous_day_cosine: Tensor  # between the event before it and the latest event
    is_timed: Tensor


class RequestFeatures(NamedTuple):
    """(B, 1)"""

    log_idle: Tensor
    is_timed: Tensor
    log_idle_if_timed: Tensor
    log_event_count: Tensor
    item_count: Tensor
    day_sine: Tensor
    day_cosine: Tensor
    log_events_today: Tensor
    repetition: Tensor  # high for someone who keeps returning to a few items
    recent_exploration: Tensor  # recent items that have only one event


OWN_FEATURES = feature_count(Similarity, OwnFeatures, EventWeights)
EVENT_FEATURES = feature_count(EventFeatures, Similarity)  # the latter of the event before it
REQUEST_FEATURES = feature_count(RequestFeatures)


class HistoryFeatures(NamedTuple):
    event_mask: Tensor  # (B, N) 0 for padding
    own_mask: Tensor  # (B, S) likewise
    membership: Tensor  # (B, S, N) 1 where the event is the item's
    own: Tensor  # (B, S, OWN_FEATURES)
    events: Tensor  # (B, N, EVENT_FEATURES + the model's extra ones)
    request: Tensor  # (B, REQUEST_FEATURES)


class _Times(NamedTuple):
    """In hours, clipped to what training saw."""

    idle: Tensor  # (B, 1) from the latest event to the request
    age: Tensor  # (B, N) from each event to the latest
    gap: Tensor  # (B, N) from the event before each one to it
    own_age: Tensor  # (B, S)


def history_features(
    c: Any, squared_km: Tensor, extra: tuple[Tensor, ...], max_idle: Tensor, max_age: Tensor
) -> HistoryFeatures:
    """`c` is either task's context, and `squared_km` (B, S) is from the user to each own item.

    `extra` are the model's own features of each event, each (B, N).
    """
    mask, own_mask = c.visit_real.float(), (c.own_row > 0).float()
    member = membership(c.visit_real, c.visit_slot, c.own_row.shape[1])
    age = c.visit_age.minimum(max_age) * mask
    times = _Times(
        idle=c.idle.minimum(max_idle)[:, None],
        age=age,
        gap=(previous(age) - age).relu().minimum(max_idle),
        own_age=c.own_age.minimum(max_age),
    )
    rank = torch.arange(mask.shape[1], device=mask.device).float()  # (N) 0 for the latest event
    weights = EventWeights(
        plain=mask,
        fast_decay=mask * 0.9**rank,
        slow_decay=mask * 0.98**rank,
        today=(times.age + times.idle < 12).float() * mask,
    )
    counts = member @ stack_features(weights)  # (B, S, weights)

    similarity = _similarity(c, squared_km)
    own = stack_features([*similarity, *_own_features(times, squared_km)])
    own = torch.cat([own, counts.log1p()], -1)

    # What followed something like the current item is likely to follow it now.
    has_previous = previous(mask)
    preceded_by = at_slots(own[..., : len(similarity)], previous(c.visit_slot))
    events = stack_features([*_event_features(c, times, rank, has_previous), *extra])
    events = torch.cat([events, preceded_by * has_previous[..., None]], -1)

    request = torch.cat(_request_features(c, times, weights, counts, own_mask), 1)
    return HistoryFeatures(mask, own_mask, member, own, events, request)


def _similarity(c: Any, squared_km: Tensor) -> Similarity:
    return Similarity(
        log_distance=log_km(squared_km),
        is_same_item=(c.own_row == c.own_row[:, :1]).float(),
        is_same_category=(c.own_category == c.own_category[:, :1]).float(),
    )


def _own_features(times: _Times, squared_km: Tensor) -> OwnFeatures:
    return OwnFeatures(
        is_near=(squared_km < 0.3**2).float(), log_age=log_hours(times.own_age + times.idle)
    )


def _event_features(c: Any, times: _Times, rank: Tensor, has_previous: Tensor) -> EventFeatures:
    hour, is_timed, log_gap = c.hour[:, None], c.timed[:, None], log_hours(times.gap)
    phase = (hour - c.visit_hour) * _RADIANS_PER_HOUR
    previous_phase = (c.visit_hour[:, :1] - previous(c.visit_hour)) * _RADIANS_PER_HOUR
    day, week = phase.cos(), (phase / 7).cos()
    return EventFeatures(
        log_age=log_hours(times.age + times.idle),
        log_rank=(rank.log1p() / 2).expand_as(phase),
        day_cosine=day,
        day_sine=phase.sin(),
        day_match_wide=(4 * day - 4).exp(),
        day_match_narrow=(30 * day - 30).exp(),
        week_cosine=week,
        week_match=(40 * week - 40).exp(),
        is_same_part_of_week=((c.visit_hour >= clock.SATURDAY) == (hour >= clock.SATURDAY)).float(),
        log_gap=log_gap,
        gap_mismatch=(log_gap - log_hours(times.idle)).abs() * is_timed,
        previous_day_cosine=previous_phase.cos() * has_previous,
        is_timed=is_timed.expand_as(phase),
    )


def _request_features(
    c: Any, times: _Times, weights: EventWeights, counts: Tensor, own_mask: Tensor
) -> RequestFeatures:
    log_idle, is_timed = log_hours(times.idle), c.timed[:, None]
    phase, event_count = c.hour[:, None] * _RADIANS_PER_HOUR, _total(weights.plain)
    count, recent_count = (
        counts[..., EventWeights._fields.index(name)] for name in ("plain", "fast_decay")
    )
    return RequestFeatures(
        log_idle=log_idle,
        is_timed=is_timed,
        log_idle_if_timed=log_idle * is_timed,
        log_event_count=event_count.log1p() / 3,
        item_count=_total(own_mask) / 30,
        day_sine=phase.sin(),
        day_cosine=phase.cos(),
        log_events_today=_total(weights.today).log1p(),
        repetition=_total(count * count.log1p()) / (event_count + 1),
        recent_exploration=_total((count == 1) * recent_count) / 5,
    )


def _total(values: Tensor) -> Tensor:
    return values.sum(1, keepdim=True)
