"""What daily reloads of one catalogue and its events cost the archive and the trainer."""

import asyncio
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import typer

from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.domain.kinds import CHECK_INS, PLACES
from wherenext.settings import Settings
from wherenext.storage.archive import Archive
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.records import pack
from wherenext.storage.store.sqlite import SqliteStore
from wherenext.trainer.archiver.job import archive_once
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set
from wherenext.v1.resources_pb2 import CheckIn, Location, Place


def main(places: int = 50_000, reloads: int = 20):
    with tempfile.TemporaryDirectory() as home:
        rows = asyncio.run(run(Settings(home=Path(home), backend="embedded"), places, reloads))
    columns = "Reloads", "Files", "Archive MB", "Archiver s", "Place rows", "Check-ins", "Reading s"
    print_table(columns, rows)


async def run(settings, count, reloads):
    start, rows = clock.now() - reloads * clock.DAY, []
    visits = [
        CheckIn(user_id=f"u{n % 1000}", place_id=f"p{n}", event_time=clock.timestamp(start - n))
        for n in range(count)
    ]
    await SqliteStore(settings.store_file).aclose()
    async with aclosing(SqliteLog(settings.log_file)) as log:
        for day in range(1, reloads + 1):
            saved = {"update_time": clock.timestamp(start + day * clock.DAY), "undated": True}
            places = [
                Place(place_id=f"p{n}", name=f"Place {n}", location=_spot(n), **saved)
                for n in range(count)
            ]
            now = clock.now()
            await log.append(pack(PLACES, None, places, now) + pack(CHECK_INS, None, visits, now))
            started = time.process_time()
            await archive_once(settings, log)
            if day in (1, 2, reloads):
                rows.append((str(day), *_measure(settings, time.process_time() - started)))
    return rows


def _spot(number):
    return Location(latitude=40 + number % 251 / 1000, longitude=-74 + number % 241 / 1000)


def _measure(settings, archiver_seconds):
    sizes = [path.stat().st_size for path in Path(settings.archive).rglob("*.parquet")]
    archive, started = Archive(settings.archive), time.process_time()
    dataset = read_training_set(archive, ErasureCutoffs(archive.removals(), 0), 10**9)
    dataset.catalogue()
    return (
        *(str(len(sizes)), f"{sum(sizes) / 1e6:.1f}", f"{archiver_seconds:.1f}"),
        f"{len(dataset.places):,}",
        f"{sum(map(len, dataset.check_ins.values())):,}",
        f"{time.process_time() - started:.1f}",
    )


if __name__ == "__main__":
    typer.run(main)
