"""The `wherenext` command. Each command imports what it needs, so that all start quickly."""

import os
import sys

import typer

from wherenext.cli import convert, dead_letters, evaluate, export, models, query, run, train
from wherenext.common.console import say
from wherenext.errors import InvalidInput, WherenextError
from wherenext.process.logging import start_logging

app = typer.Typer(
    help="Tells a map or city app where a user will go next.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (run, convert, query, train, evaluate, export):
    app.add_typer(commands.app)
app.add_typer(models.app, name="models")
app.add_typer(dead_letters.app, name="dead-letters")


def main() -> None:
    # NumPy's arrays here are small: more threads would only spin on cores that others need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # children exec at once
    start_logging()
    try:
        app(prog_name="wherenext")
    except (WherenextError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)


if __name__ == "__main__":
    main()
