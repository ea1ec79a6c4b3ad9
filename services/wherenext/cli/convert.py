"""The convert command."""

import codecs
import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from wherenext.cli.options import Json, Public, Timezone, print_json
from wherenext.common.console import say
from wherenext.datasets import convert as conversion
from wherenext.datasets.readers.columns import FIELDS, REQUIRED, Layout
from wherenext.datasets.readers.values import zone_named
from wherenext.errors import InvalidInput

app = typer.Typer()


@app.command()
def convert(
    files: list[Path],
    out: Annotated[Path, Option(help="The data folder to make.")],
    mapping: Annotated[
        list[str] | None, Option("--map", metavar="FIELD=COLUMN", help="May be repeated.")
    ] = None,
    columns: Annotated[str, Option(help="For files with no header: names, with commas.")] = "",
    encoding: str = "utf-8-sig",
    timezone: Timezone = None,
    public: Public = False,
    min_visits: Annotated[int, Option(min=0, help="Drop places with fewer visits.")] = 0,
    as_json: Json = False,
) -> None:
    """Make a data folder from CSV, TSV, JSON Lines, Parquet, GeoJSON, Foursquare or SNAP files."""
    mapped = dict(pair.partition("=")[::2] for pair in mapping or ())
    if any(field not in FIELDS or not column for field, column in mapped.items()):
        raise InvalidInput(f"--map takes FIELD=COLUMN, with a field among {', '.join(FIELDS)}")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InvalidInput(f"--encoding {encoding!r} is not one such as cp1252 or utf-16") from None
    layout = Layout(mapping=mapped, header=columns.split(",") if columns else (), encoding=encoding)
    counts = conversion.convert(files, out, layout, zone_named(timezone), min_visits, public)
    if as_json:
        print_json(counts)
    else:
        print(
            f"{out}: "
            + (", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n) or "no rows")
        )
    if counts["rejected"]:
        report = out / conversion.REJECTED
        with report.open() as rejected:
            first = json.loads(rejected.readline())
        say(f"Rejected rows are in {report}. The first is line {first['line']}: {first['reason']}")
    if not any(counts[kind] for kind in REQUIRED):
        raise InvalidInput("no row was converted")
