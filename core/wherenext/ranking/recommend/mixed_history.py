"""A user's check-ins, and the interactions that a model has learnt, as one history."""

from typing import NamedTuple

import numpy as np

from wherenext.common.arrays import Ints
from wherenext.domain.interactions import DIRECTIONS, INTERACTION_KINDS
from wherenext.domain.window import WINDOW_SIZE
from wherenext.ranking.history import History
from wherenext.ranking.recommend.past import Interactions
from wherenext.ranking.vocabulary import Vocabulary

_DIRECTIONS = INTERACTION_KINDS.index(DIRECTIONS)
_LEAST_BROWSING = 30  # views and saves beyond this many push out no other event


class MixedHistory(NamedTuple):
    history: History
    kinds: Ints  # of each event, in the model's vocabulary; 0 for a check-in
    heading: int  # the row of the latest check-in or request for directions, or 0


def kind_numbers(vocabulary: Vocabulary) -> Ints:
    """For each of INTERACTION_KINDS. 0 for one that the model has not learnt."""
    return np.array([vocabulary.number("interactions", kind) for kind in INTERACTION_KINDS])


def mixed_history(visits: History, interactions: Interactions, numbers: Ints) -> MixedHistory:
    """Every place of `visits` stays, even if its events do not."""
    learnt = numbers[interactions.kinds] > 0
    rows, kinds, times = (column[learnt] for column in interactions)
    is_going = np.append(kinds == _DIRECTIONS, np.ones(len(visits.times), bool))
    rows, times = np.append(rows, visits.rows[visits.slots]), np.append(times, visits.times)
    kinds = np.append(numbers[kinds], np.zeros(len(visits.times), np.int64))
    room = max(WINDOW_SIZE - np.count_nonzero(is_going), _LEAST_BROWSING)
    kept = np.flatnonzero(is_going | ((~is_going).cumsum() <= room))
    kept = kept[(-times[kept]).argsort(stable=True)]
    heading = rows[kept[is_going[kept]][:1]].sum()

    # The places of the events that are kept come first, and the remembered ones after them.
    listed = np.append(rows[kept[:WINDOW_SIZE]], visits.rows)
    latest = np.append(times[kept[:WINDOW_SIZE]], visits.latest)
    _, firsts, which = np.unique(listed, return_index=True, return_inverse=True)
    order, kept = firsts.argsort(), kept[:WINDOW_SIZE]
    slots = order.argsort()[which[: len(kept)]]
    history = History(listed[firsts[order]], latest[firsts[order]], slots, times[kept])
    return MixedHistory(history, kinds[kept], int(heading))
