"""A model's numbers for the ids that it was trained on. 0 stands for everything else."""

from collections.abc import Iterable, Mapping, Sequence

from wherenext.ranking.category_sets import category_key


class Vocabulary:
    def __init__(self, names: Mapping[str, Iterable[str]], limit: int | None = None) -> None:
        self._limit = limit  # on the names of each kind that one extension takes
        self.names = {kind: list(listed) for kind, listed in names.items()}
        self._numbers = {
            kind: {name: number for number, name in enumerate(listed, 1)}
            for kind, listed in self.names.items()
        }

    def extended(self, names: Mapping[str, Sequence[str]]) -> "Vocabulary":
        """Keeps every number, so that a model can go on training. Give the best names first."""
        merged = {
            kind: dict.fromkeys([*self.names.get(kind, ()), *sorted(ranked[: self._limit])])
            for kind, ranked in names.items()
        }
        return Vocabulary(merged, self._limit)

    def size(self, kind: str) -> int:
        return len(self.names.get(kind, ())) + 1

    def number(self, kind: str, name: str) -> int:
        numbers = self._numbers.get(kind)
        return numbers.get(name, 0) if numbers else 0

    def user(self, user_hash: bytes) -> int:
        return self.number("users", user_hash.hex())

    def place(self, place_id: str) -> int:
        return self.number("places", place_id)

    def category(self, category: str) -> int:
        return self.number("categories", category_key(category))
