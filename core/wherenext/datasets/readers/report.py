"""What was made of a file: its kind, its columns, and all that was changed or left out."""

from collections import Counter
from dataclasses import dataclass, field

_MOST_COLUMNS = 40


@dataclass
class Report:
    name: str
    taken_for: str = ""
    fields: dict[str, list[str]] = field(default_factory=dict)  # the columns that fed each
    ignored: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # of rows by kind, and `rejected`
    remarks: list[str] = field(default_factory=list)
    _tallies: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)

    def count(self, kind: str, rows: int) -> None:
        self.counts[kind] = self.counts.get(kind, 0) + rows

    def tally(self, what: str, times: int, example: str) -> None:
        self._tallies[what] += times
        self._examples.setdefault(what, example)

    def notes(self) -> list[str]:
        tallies = self._tallies.items()
        return self.remarks + [
            f"{what}: {n:,}, such as {self._examples[what]}" for what, n in tallies
        ]

    def omissions(self) -> list[str]:
        return [f"ignored: {_some(self.ignored)}"] * bool(self.ignored) + self.notes()

    def rejected_share(self) -> float:
        return self.counts.get("rejected", 0) / max(sum(self.counts.values()), 1)

    def as_json(self) -> dict[str, object]:
        public = {name: value for name, value in vars(self).items() if name[0] != "_"}
        del public["remarks"]
        return public | {"notes": self.notes()}

    def lines(self) -> list[str]:
        """Safe to print, though they hold a file's text."""
        width = max(map(len, self.fields), default=0)
        lines = [
            f"{self.name}: {self.taken_for}; {describe_counts(self.counts)}",
            *(f"  {name:{width}} <- {_some(columns)}" for name, columns in self.fields.items()),
            *(f"  {note}" for note in self.omissions()),
        ]
        return list(map(printable, lines))


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) or "no rows"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _some(columns: list[str]) -> str:
    more = len(columns) - _MOST_COLUMNS
    return ", ".join(columns[:_MOST_COLUMNS]) + (f" and {more:,} more (see --json)" * (more > 0))
