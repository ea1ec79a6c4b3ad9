"""Numbers categories, and each distinct set of them, so that a place needs only one number."""

from array import array
from collections.abc import Iterable

import numpy as np

from wherenext.common.arrays import Bools, Ints


class CategorySets:
    """Category 0 is no category, and set 0 is empty."""

    def __init__(self) -> None:
        self.numbers = {"": 0}  # by `category_key`
        self.members: list[tuple[int, ...]] = [()]  # each set's categories
        self.place_counts = [0]  # by category
        self._sets: dict[tuple[int, ...], int] = {(): 0}
        self._holders = [array("i")]  # by category: the sets that it is in

    def number(self, category: str) -> int:
        number = self.numbers.setdefault(category_key(category), len(self.numbers))
        if number == len(self._holders):
            self._holders.append(array("i"))
            self.place_counts.append(0)
        return number

    def set_of(self, categories: Iterable[str]) -> int:
        members = tuple(sorted(set(map(self.number, categories)) - {0}))
        if members not in self._sets:
            self._sets[members] = len(self.members)
            for category in members:
                self._holders[category].append(len(self.members))
            self.members.append(members)
        return self._sets[members]

    def move_place(self, old_set: int, new_set: int) -> None:
        for members, change in ((self.members[old_set], -1), (self.members[new_set], 1)):
            for category in members:
                self.place_counts[category] += change

    def holding(self, category: int) -> Ints:
        return np.array(self._holders[category])

    def holding_any(self, categories: Iterable[int]) -> Bools:
        """For each set."""
        holds = np.zeros(len(self.members), bool)
        holds[np.frombuffer(b"".join([self._holders[each] for each in categories]), np.intc)] = True
        return holds


def category_key(category: str) -> str:
    return " ".join(category.casefold().split())
