"""What a model is told of the crowd at a place: how many came and when, and never who.

A summary depends on one place's sample, and on no clock. So it is worked out again only when an
event changes it. Changing what it holds changes the format of bundles.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wherenext.common import clock
from wherenext.common.arrays import Array, Ints
from wherenext.domain.distinct_users import Sample

HALF_LIVES = 1, 12, 24 * 7, 24 * 60  # in hours
HEATS = 2 * len(HALF_LIVES)  # of everyone, and then of newcomers
HARMONICS = 3  # of the day
RHYTHMS = 2 * HARMONICS + 1  # a cosine and a sine for each, and the weekend
TRAITS = 3 + RHYTHMS
_UNSEEN_VISITS = 4  # evenly spread ones, so that a few real visits make only a faint rhythm


class PlaceSummaries(NamedTuple):
    """A line for each place. One that no one has been to is all zeros."""

    latest: Array  # the second of its latest event
    heat: Array  # (HEATS) people, each faded by the time from their latest or first event to that
    traits: Array  # (TRAITS) its people, the share who return, its age, and then its rhythms

    @classmethod
    def zeros(cls, count: int) -> "PlaceSummaries":
        heat, traits = (np.zeros((count, width), np.float32) for width in (HEATS, TRAITS))
        return cls(np.zeros(count, np.uint32), heat, traits)


def summarise_places(
    samples: Sequence[Sample], zones: Ints, time_zones: clock.Zones
) -> PlaceSummaries:
    sizes = np.array([len(sample.members) for sample in samples])
    summaries, filled = PlaceSummaries.zeros(len(samples)), sizes > 0
    if not filled.any():
        return summaries
    seconds = np.concatenate([sample.seconds for sample in samples]).T.astype(np.int64, order="C")
    scales = np.array([sample.scale for sample in samples])[filled]
    place, starts = np.arange(len(samples)).repeat(sizes), (sizes.cumsum() - sizes)[filled]
    first, last = seconds[0], seconds.max(0)
    summaries.latest[filled] = latest = np.maximum.reduceat(last, starts)

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts, axis=-1, dtype=np.float32)

    # A sample that was stored before times were kept has none.
    is_dated = seconds > 0
    hours = ((summaries.latest[place] - np.stack([last, first])) / 3600).astype(np.float32)
    halvings = (hours[:, None] / np.array(HALF_LIVES, np.float32)[:, None]).clip(max=30)
    summaries.heat[filled] = (total(np.exp2(-halvings).reshape(HEATS, -1) * is_dated[0]) * scales).T

    visitor, slot = np.nonzero(is_dated.T)
    local = time_zones.hour_of_week(zones[place[visitor]], seconds[slot, visitor] * clock.SECOND)
    owners = place[visitor]
    rhythms = np.array([np.bincount(owners, wave, len(samples)) for wave in waves(local)])
    visits = np.bincount(owners, minlength=len(samples))
    opened = np.minimum.reduceat(np.where(first, first, summaries.latest[place]), starts)
    summaries.traits[filled] = np.column_stack(
        [
            np.log1p(sizes[filled] * scales) / 2,
            total(is_dated[1]) / (sizes[filled] + 2),
            np.log1p((latest - opened) / 86_400) / 3,
            (rhythms / (visits + _UNSEEN_VISITS)).T[filled],
        ]
    )
    return summaries


def waves(hours_of_week: Array) -> Array:
    """(RHYTHMS, n). Each has a mean of 0 over the week."""
    phases = np.arange(1, HARMONICS + 1, dtype=np.float32)[:, None] * hours_of_week * (np.pi / 12)
    weekend = (hours_of_week >= clock.SATURDAY) - np.float32(2 / 7)
    return np.vstack([np.cos(phases), np.sin(phases), 2 * weekend])
