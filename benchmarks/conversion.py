"""`wherenext convert` on a million places, as a CSV file and as Parquet in Overture's schema."""

import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import shapely
import typer

from wherenext.common.console import print_table
from wherenext.process.supervisor import WHERENEXT

PLACES = 1_000_000


def made_up_places(count):
    """Ids, names, streets and contacts all differ, as in a real catalogue."""
    random = np.random.default_rng(0)

    def some(form, distinct):
        return pl.format(form, pl.lit(pl.Series(random.integers(distinct, size=count))))

    return pl.select(
        place_id=pl.Series([random.bytes(16).hex() for _ in range(count)]),
        name=some("Harbour Bakery {}", 10**9),
        category=some("kind_of_place_{}", 2000),
        further=some("kind_of_place_{}", 2000),
        latitude=pl.Series(random.uniform(25, 49, count).round(7)),
        longitude=pl.Series(random.uniform(-124, -67, count).round(7)),
        brand=pl.when(pl.Series(random.random(count) < 0.2)).then(some("Chain {}", 3000)),
        address=some("{} Riverwalk Court", 10**6),
        city=some("Town {}", 20_000),
        postcode=some("{}", 10**5),
        hours=pl.format("Mo-Fr {}:00-{}:30; Sa {}:00-16:00", *(some("{}", 12),) * 3),
        phone=some("+1{}", 10**10),
        website=some("https://www.example.com/{}", 10**15),
        confidence=pl.Series(random.random(count)),
    )


def as_overture(places):
    points = shapely.to_wkb(shapely.points(places["longitude"], places["latitude"]))
    source = pl.struct(dataset=pl.lit("meta"), record_id="phone", confidence="confidence")
    address = pl.struct(
        freeform="address", locality="city", postcode="postcode", region=pl.lit("IL")
    )
    return places.select(
        "confidence",
        id="place_id",
        geometry=pl.Series(points.tolist()),
        names=pl.struct(primary="name"),
        categories=pl.struct(
            primary="category", alternate=pl.concat_list("further", pl.lit("retail"))
        ),
        brand=pl.struct(names=pl.struct(primary="brand")),
        addresses=pl.concat_list(address),
        sources=pl.concat_list(source),
        websites=pl.concat_list("website"),
        socials=pl.concat_list(pl.col("website").str.replace("com", "org")),
        phones=pl.concat_list("phone"),
        operating_status=pl.lit("open"),
    )


def write_files(folder: Path, count: int):
    places = made_up_places(count)
    places.drop("further", "confidence").write_csv(folder / "places.csv")
    as_overture(places).write_parquet(folder / "overture.parquet")


def measure(path):
    start = time.monotonic()
    command = [*WHERENEXT, "convert", path, "--public", f"--out={path}.out"]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"converting {path.name} failed")
    megabytes = usage.ru_maxrss * 1024 / 1e6
    seconds = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    size = f"{path.stat().st_size / 1e6:.0f}"
    return path.name, size, *(f"{each:.1f}" for each in seconds), f"{megabytes:.0f}"


def main(places: int = PLACES):
    with TemporaryDirectory() as name:
        # In a process of its own: on Linux a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_files, Path(name), places).result()
        rows = list(map(measure, sorted(Path(name).iterdir())))
    header = "File", "MB", "Seconds", "CPU seconds", "Peak MB"
    print_table(header, rows, f"Converting {places:,} places")


if __name__ == "__main__":
    typer.run(main)
