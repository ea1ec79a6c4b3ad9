"""What the generated city's people do in the app, around the visits that they make."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wherenext.domain.interactions import DIRECTIONS, DISMISS, SAVE, VIEW

Visit = tuple[float, str]  # its hour since the city began, and its place's id


def interactions_around(
    visits: Sequence[Visit], alternatives: Mapping[str, Sequence[str]], chance: random.Random
) -> Iterator[tuple[float, str, str]]:
    """Each one's hour, place and kind. `alternatives` has the places like each one."""
    times_visited: dict[str, int] = defaultdict(int)
    ever_visited, dismissed = {place for _, place in visits}, set[str]()
    for hour, place in visits:
        times_visited[place] += 1
        is_new = times_visited[place] == 1
        if chance.random() < (0.4 if is_new else 0.05):  # they look around before they choose
            at = hour - chance.uniform(0.5, 3)
            for other in chance.sample(alternatives[place], chance.randint(0, 2)):
                if other not in dismissed:
                    yield (at := at + chance.uniform(0.005, 0.05)), other, VIEW
                    if other not in ever_visited and chance.random() < 0.05:
                        dismissed.add(other)
                        yield at + 0.002, other, DISMISS
            yield at + chance.uniform(0.005, 0.05), place, VIEW
        if chance.random() < (0.3 if is_new else 0.02):
            yield hour - chance.uniform(0.1, 0.3), place, DIRECTIONS
        if times_visited[place] == 2 and chance.random() < 0.2:
            yield hour + chance.uniform(0.05, 0.5), place, SAVE
