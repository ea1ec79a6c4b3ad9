"""The archive, the training set and a whole trainer run, on generated check-ins through Kafka."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import numpy as np
import typer

from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.domain.kinds import CHECK_INS, PLACES
from wherenext.local.servers import Servers
from wherenext.process.supervisor import WHERENEXT, Processes
from wherenext.settings import Settings
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.topics import create_topics
from wherenext.storage.records import pack
from wherenext.v1.resources_pb2 import CheckIn, Location, Place

CITIES, PLACES_PER_CHECK_IN = 60, 122_000 / 3_300_000  # the paper's Gowalla
PREPARE = """
import time
from wherenext.models.data.timeline import Split
from wherenext.models.recommend.task import RecommendTask
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.settings import Settings
from wherenext.storage.archive import Archive
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set
started = time.perf_counter()
archive = Archive(Settings().archive)
dataset = read_training_set(archive, ErasureCutoffs(archive.removals(), 0), 10**9)
events = len(RecommendTask(dataset, Split(), Vocabulary({})).timeline.events)
print(f'{{"events": {events}, "seconds": {time.perf_counter() - started}}}')
"""


def main(check_ins: int = 3_300_000, users: int = 500_000, train_minutes: float = 30):
    """Archive and preparation at a tenth and at full size, then one budgeted run at full size."""
    rows = []
    with tempfile.TemporaryDirectory() as home, Processes(Path(home, "logs")) as processes:
        servers = Servers(Settings(home=home), processes)
        asyncio.run(servers.start())
        for share in (10, 1):
            count, name = check_ins // share, f"share{share}"
            own = {"prefix": name, "home": Path(home, name), "train_minutes": train_minutes}
            settings = servers.settings.model_copy(update=own)
            create_topics(settings)
            asyncio.run(publish(settings, count, users // share))
            report, seconds, gigabytes = measure(settings, *WHERENEXT, "run", "archiver", "--once")
            assert report["archived_rows"] >= count
            rows.append(("Archive", f"{count:,}", f"{seconds:.1f}", gigabytes))
            report, _, gigabytes = measure(settings, sys.executable, "-c", PREPARE)
            assert report["events"] == count
            rows.append(("Training set", f"{count:,}", f"{report['seconds']:.1f}", gigabytes))
        report, seconds, gigabytes = measure(settings, *WHERENEXT, "run", "trainer", "--once")
        rows.append((f"Whole run, {users:,} users", f"{count:,}", f"{seconds:.0f}", gigabytes))
    print_table(("Work", "Check-ins", "Seconds", "Peak GB"), rows)
    for decision in report["decisions"]:
        print(decision["action"], decision["reason"], decision.get("figures", {}).get("mrr@10"))


def measure(settings, *command):
    started = time.perf_counter()
    child = subprocess.Popen(
        command, env=os.environ | settings.environment(), stdout=subprocess.PIPE
    )
    report = json.load(child.stdout)
    usage = os.wait4(child.pid, 0)[2]
    return report, time.perf_counter() - started, f"{usage.ru_maxrss / 2**20:.2f}"


async def publish(settings, count, users):
    """Each user lives in one city, and mostly returns to a few favourites there."""
    chance, now = np.random.default_rng(0), clock.now()
    size = int(count * PLACES_PER_CHECK_IN) // CITIES
    centres = chance.uniform((30, -120), (48, -75), (CITIES, 2))
    spots = centres.repeat(size, 0) + chance.normal(0, 0.05, (CITIES * size, 2))
    places = [
        Place(
            place_id=f"p{n}",
            category=f"c{n % 200}",
            location=Location(latitude=north, longitude=east),
        )
        for n, (north, east) in enumerate(spots.tolist())
    ]
    # Everyone checks in once, and the rest goes mostly to a few.
    extra = (chance.random(count - users) ** 3 * users).astype(np.int64)
    lengths = 1 + np.bincount(extra, minlength=users)
    async with aclosing(KafkaLog(settings)) as log:
        await log.append(pack(PLACES, None, places, now))
        messages = []
        for user, length in enumerate(lengths.tolist()):
            haunts = user % CITIES * size + (chance.random(length) ** 3 * size).astype(np.int64)
            rows = haunts[(chance.random(length) ** 3 * length).astype(np.int64)]
            times = now - chance.integers(1, 365 * clock.DAY, length)
            visits = [
                CheckIn(user_id=f"u{user}", place_id=f"p{row}", event_time=clock.timestamp(moment))
                for row, moment in zip(rows.tolist(), times.tolist(), strict=True)
            ]
            messages += pack(CHECK_INS, b"u%d" % user, visits, now)
            if len(messages) >= 2000 or user == users - 1:
                await log.append(messages)
                messages = []


if __name__ == "__main__":
    typer.run(main)
