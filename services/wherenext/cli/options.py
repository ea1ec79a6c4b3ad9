"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Option

from wherenext.errors import InvalidInput
from wherenext.settings import STACK_FILE, Settings

_DATA_HELP = "A data folder: checkins, places, queries and weather, as CSV."
Data = Annotated[Path, Option(help=_DATA_HELP)]
MaybeData = Annotated[Path | None, Option(help=_DATA_HELP)]
Home = Annotated[Path | None, Option(help="Where state and models are kept.")]
HttpPort = Annotated[int | None, Option(help="Defaults to 8080.")]
GrpcPort = Annotated[int | None, Option(help="Defaults to 50051.")]
Timezone = Annotated[str | None, Option(help="For times that have no zone, such as Europe/Oslo.")]
Public = Annotated[
    bool, Option("--public", help="Show places that have no flag to everyone, dwellings aside.")
]
Address = Annotated[str | None, Option(help="The gRPC host:port. Defaults to 127.0.0.1:50051.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def settings_with(**options: Any) -> Settings:
    """Options that were given win over the environment."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        given["_env_file"] = Settings(**given).home / STACK_FILE
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        setting = "".join(f"WHERENEXT_{str(name).upper()}: " for name in first["loc"])
        raise InvalidInput(setting + first["msg"]) from None


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))
