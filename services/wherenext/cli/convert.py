"""The convert command."""

import codecs
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from wherenext.cli.options import Json, Public, Timezone, print_json
from wherenext.common.console import say
from wherenext.datasets.readers.columns import FIELDS, REQUIRED, Layout, plain
from wherenext.datasets.readers.event_words import FILE_OF, SKIP
from wherenext.datasets.readers.report import describe_counts, printable
from wherenext.datasets.readers.values import DateOrder, zone_named
from wherenext.errors import InvalidInput

app = typer.Typer()

Names = list[str] | None


@app.command()
def convert(
    files: list[Path],
    out: Annotated[Path, Option(help="The data folder to make.")],
    mapping: Annotated[
        Names, Option("--map", metavar="FIELD=COLUMN", help="May be repeated.")
    ] = None,
    keep: Annotated[
        Names, Option(metavar="COLUMNS", help="Keep these as attributes of places; '*' for all.")
    ] = None,
    ignore: Annotated[Names, Option(metavar="COLUMNS", help="Do not read these.")] = None,
    kinds: Annotated[
        Names,
        Option("--kind", metavar="WORD=KIND", help="What rows of that kind are. May be repeated."),
    ] = None,
    columns: Annotated[str, Option(help="For files with no header: names, with commas.")] = "",
    encoding: str = "utf-8-sig",
    timezone: Timezone = None,
    date_order: Annotated[DateOrder | None, Option(help="For dates such as 04/03/2024.")] = None,
    public: Public = False,
    min_visits: Annotated[int, Option(min=0, help="Drop places with fewer visits.")] = 0,
    max_rejected: Annotated[
        float, Option(min=0, max=100, help="Fail if over this percentage of a file is rejected.")
    ] = 10,
    as_json: Json = False,
) -> None:
    """Make a data folder from your own files, or OpenStreetMap, Overture, Foursquare or Yelp's."""
    from wherenext.datasets import convert as conversion

    mapped = dict(pair.partition("=")[::2] for pair in mapping or ())
    if any(field not in FIELDS or not column for field, column in mapped.items()):
        raise InvalidInput(f"--map takes FIELD=COLUMN, with a field among {', '.join(FIELDS)}")
    words = {plain(w): kind.lower() for w, _, kind in (p.rpartition("=") for p in kinds or ())}
    if any(kind not in (*FILE_OF, SKIP) or not word for word, kind in words.items()):
        raise InvalidInput(f"--kind takes WORD=KIND, with one of {', '.join([*FILE_OF, SKIP])}")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InvalidInput(f"--encoding {encoding!r} is not one such as cp1252 or utf-16") from None
    layout = Layout(
        mapping=mapped,
        header=columns.split(",") if columns else (),
        encoding=encoding,
        date_order=date_order,
        kept=_split(keep),
        ignored=_split(ignore),
        words=words,
    )
    result = conversion.convert(files, out, layout, zone_named(timezone), min_visits, public)
    counts, notes = result.whole.counts, result.whole.notes()
    if as_json:
        print_json(counts | {"files": [file.as_json() for file in result.files], "notes": notes})
    else:
        print("\n".join(line for file in result.files for line in file.lines()))
        print(f"{out}: {describe_counts(counts)}", *(printable(f"  {n}") for n in notes), sep="\n")
    if counts["rejected"]:
        say(f"Rejected rows are in {out / conversion.REJECTED}.")
    if not any(counts[kind] for kind in REQUIRED):
        raise InvalidInput("no row was converted")
    for file in result.files:
        if 100 * file.rejected_share() > max_rejected:
            raise InvalidInput(
                f"{file.rejected_share():.0%} of the rows of {file.name} were rejected, and {out} "
                "holds the rest: mend them, or raise --max-rejected"
            )


def _split(options: Names) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",")]
