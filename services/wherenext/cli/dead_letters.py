"""Commands for the records that the feature service refused."""

import asyncio
from contextlib import aclosing
from typing import Annotated

import typer

from wherenext.cli.options import Home, Json, print_json, settings_with
from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.storage.dead_letters import read_letters, replay_letters

app = typer.Typer(help="Records that the feature service refused.", no_args_is_help=True)
Reason = Annotated[str, typer.Option(help="Only those whose reason contains this.")]


@app.command("list")
def list_letters(reason: Reason = "", home: Home = None, as_json: Json = False) -> None:
    """List them, oldest first."""
    from wherenext.storage.backends import open_log

    async def read() -> list[tuple[str, str, int, int, str]]:
        async with aclosing(open_log(settings_with(home=home))) as log:
            return [
                (clock.iso(time), each.topic, each.partition, each.offset, each.reason)
                async for time, each in read_letters(log, reason)
            ]

    header, rows = ("time", "topic", "partition", "offset", "reason"), asyncio.run(read())
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        print_table([name.title() for name in header], rows, f"{len(rows):,} dead letters")


@app.command()
def replay(reason: Reason = "", home: Home = None, as_json: Json = False) -> None:
    """Publish again whatever passes today's checks. Safe to repeat."""
    from wherenext.storage.backends import open_log

    async def run() -> tuple[int, int]:
        async with aclosing(open_log(settings_with(home=home))) as log:
            return await replay_letters(log, reason)

    replayed, refused = asyncio.run(run())
    if as_json:
        print_json({"replayed_items": replayed, "letters_still_refused": refused})
    else:
        print(f"Replayed {replayed:,} items. {refused:,} letters hold what is still refused.")
