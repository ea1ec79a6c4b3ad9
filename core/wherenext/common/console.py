"""Tables on standard output. Progress goes to standard error, which keeps `--json` clean."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

T = TypeVar("T")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

# Users' text passes through here, so brackets must not be read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def tracked(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """A bar on a terminal; nothing in a log, where callers' own lines show progress."""
    yield from track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Cells may be users' text, so neither markup nor a terminal's escape codes take effect."""
    out = Console(markup=False, highlight=False, emoji=False)
    if not out.is_terminal:
        out.width = 240
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(_CONTROL.sub(" ", str(cell)) for cell in row))
    if title:
        out.print(_CONTROL.sub(" ", title), soft_wrap=True)
    out.print(table)
    out.print()
