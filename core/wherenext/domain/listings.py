"""Places as serving and training see them, with each duplicate merged into its survivor.

Events and counts stay stored under the id that they came with. So a merge is the same in any order
of arrival, and clearing `merged_into` undoes it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wherenext.common import clock
from wherenext.domain import distinct_users
from wherenext.domain.places import are_near, current, moved_time
from wherenext.domain.visibility import min_visitors, why_withheld
from wherenext.v1.resources_pb2 import Place, Withheld
from wherenext.v1.state_pb2 import StoredPlace


class Listing(NamedTuple):
    place_id: str
    place: Place
    survivor: str  # the id that takes its visits: its own, unless it is a duplicate
    moved: int  # a visit under its own id must be later than this to open the survivor
    visitors: int = 0  # they rank it; a survivor's include its duplicates'
    verified: int = 0  # those of them who can make it public
    group: Sequence[StoredPlace] = ()  # a survivor's stored value, and its duplicates'

    @property
    def withheld(self) -> "Withheld.ValueType":
        if self.survivor != self.place_id:
            return Withheld.WITHHELD_MERGED
        return why_withheld(self.place, self.verified)


def linked_ids(stored: StoredPlace) -> list[str]:
    """The places that its listing may depend on, or whose listings may depend on it."""
    return list(filter(None, [current(stored).merged_into, *stored.duplicates]))


def listings(stored: Mapping[str, StoredPlace]) -> Iterator[Listing]:
    """Each survivor comes before its duplicates. `stored` must include all `linked_ids`."""
    places = {place_id: current(each) for place_id, each in stored.items()}
    duplicates = defaultdict(list)
    survivors = {place_id: _survivor(place_id, places, stored) for place_id in places}
    for place_id, survivor in survivors.items():
        if survivor != place_id:
            duplicates[survivor].append(place_id)
    for survivor, place in places.items():
        if survivors[survivor] != survivor:
            continue
        others, moved = duplicates.get(survivor, []), moved_time(stored[survivor])
        if not place.HasField("private") and any(
            min_visitors(places[other]) == math.inf for other in others
        ):  # or a home's visitors could make its copy public
            place = Place.FromString(place.SerializeToString())
            place.private = True
        group = [stored[place_id] for place_id in (survivor, *others)]
        verified = [each.crowd for each in group]
        everyone = verified + [each.unverified_crowd for each in group]
        counts = distinct_users.size_of_union(everyone), distinct_users.size_of_union(verified)
        yield Listing(survivor, place, survivor, moved, *counts, group)
        for other in others:
            # A visit somewhere else must not show its visitor where the survivor is.
            is_far = places[other].HasField("location") and not are_near(
                places[other].location, place.location
            )
            since = clock.END_OF_TIME if is_far else max(moved, moved_time(stored[other]))
            yield Listing(other, places[other], survivor, since)


def _survivor(place_id: str, places: Mapping[str, Place], stored: Mapping[str, StoredPlace]) -> str:
    """The last place along its merges that was ever published. Of a circle, the least id."""
    if not places[place_id].merged_into:
        return place_id
    path = [place_id]
    while (target := places[path[-1]].merged_into) in places:
        if target in path:
            circle = path[path.index(target) :]
            path += sorted(circle, reverse=True)
            break
        path.append(target)
    published = (
        each
        for each in reversed(path)
        if places[each].HasField("location") or stored[each].deletion_micros
    )
    return next(published, place_id)
