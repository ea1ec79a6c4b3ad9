"""Turns a user's files into a data folder. Nothing is dropped without a word."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import polars as pl

from wherenext.datasets.assembly import assemble
from wherenext.datasets.gc_pause import gc_paused
from wherenext.datasets.readers.columns import Layout, plain
from wherenext.datasets.readers.formats import naming_errors, open_tables
from wherenext.datasets.readers.report import Report
from wherenext.datasets.readers.table import LINE, PROBLEM, Table
from wherenext.datasets.reading import HEADERS, read_table
from wherenext.errors import InvalidInput

REJECTED = "rejected.jsonl"


@dataclass
class Conversion:
    files: list[Report]
    whole: Report  # its counts are of the rows written, by kind, and `rejected` and `filtered`


@gc_paused()
def convert(
    paths: Sequence[Path],
    out: Path,
    layout: Layout,
    zone: tzinfo | None,
    min_visits: int,
    public: bool = False,
) -> Conversion:
    """The folder appears whole or not at all."""
    if out.exists() and any(out.iterdir()):
        raise InvalidInput(f"{out} is not empty: name a new folder")
    tables = [table for path in paths for table in open_tables(path, layout)]
    _require_named_columns(tables, layout)
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    whole = Report(str(out), counts=dict.fromkeys([*HEADERS, "rejected", "filtered"], 0))
    try:
        # Batches wait on disk, because a place can be judged only once all files are read.
        with TemporaryDirectory(dir=draft) as name:
            batches = Path(name)
            files = [_read(table, layout, zone, batches, draft / REJECTED) for table in tables]
            whole.count("rejected", sum(file.counts.get("rejected", 0) for file in files))
            kinds = {
                kind.name: pl.scan_ipc(sorted(kind.iterdir()), glob=False)
                for kind in batches.iterdir()
            }
            for kind, rows in assemble(kinds, min_visits, public, whole).items():
                _write(rows.select(HEADERS[kind]), draft / f"{kind}.csv.gz")
        draft.replace(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Conversion(files, whole)


def _require_named_columns(tables: Sequence[Table], layout: Layout) -> None:
    """A mistyped name would otherwise lose its column, which may be the privacy flag."""
    named = {column: f"--map {field}={column}" for field, column in layout.mapping.items()}
    named |= {column: f"--keep {column}" for column in layout.kept if column != "*"}
    named |= {column: f"--ignore {column}" for column in layout.ignored}
    columns: dict[str, str] = {}
    for table in tables if named else ():
        with naming_errors(table.name, layout):
            columns |= {plain(column): column for column in table.columns}
    for column, option in named.items():
        if plain(column) not in columns:
            known = ", ".join(map(repr, list(columns.values())[:40]))
            raise InvalidInput(f"{option}: no file has that column. There are {known}")


def _read(
    table: Table, layout: Layout, zone: tzinfo | None, batches: Path, rejected: Path
) -> Report:
    report, problems = Report(table.name), dict[int, str]()
    for kind, batch in read_table(table, layout, zone, report):
        (folder := batches / kind).mkdir(exist_ok=True)
        batch.write_ipc(folder / f"{sum(1 for _ in folder.iterdir()):09}", compression="lz4")
        if kind != "mentions":
            problems.update(batch.select(LINE, PROBLEM).drop_nulls().iter_rows())
    if problems:
        first = min(problems)
        report.remarks.append(f"the first rejected row is line {first}: {problems[first]}")
        # As JSON, which no spreadsheet will take for a formula.
        with rejected.open("a") as file:
            for row in table.rows():
                if reason := problems.get(row.line):
                    entry = {"file": table.name, "line": row.line, "reason": reason, "row": row.raw}
                    print(json.dumps(entry, default=float), file=file)
    return report


def _write(rows: pl.LazyFrame, path: Path) -> None:
    times = pl.selectors.by_name("time", "update_time", require_all=False)
    rows.with_columns(times.cast(pl.Datetime("us"))).sink_csv(
        path, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ", compression="gzip", compression_level=1
    )
