"""The train command."""

from importlib.util import find_spec
from typing import Annotated

import typer

from wherenext.cli.model_tables import print_trained
from wherenext.cli.options import Data, Home, Json, Public, Timezone, settings_with
from wherenext.datasets.dataset import without_removed
from wherenext.datasets.folder import read_folder
from wherenext.datasets.readers.values import zone_named
from wherenext.errors import WherenextError
from wherenext.registry.model_store import ModelStore

app = typer.Typer()

Models = Annotated[
    list[str] | None,
    typer.Option("--model", help="A name and any settings, as caran:width=32. May be repeated."),
]


def require_torch() -> None:
    if find_spec("torch") is None:
        raise WherenextError("this needs torch: install wherenext with its `train` extra")


@app.command()
def train(
    data: Data,
    home: Home = None,
    models: Models = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    timezone: Timezone = None,
    public: Public = False,
    as_json: Json = False,
) -> None:
    """Train on a data folder and make the result live. A running system swaps it in."""
    require_torch()
    from wherenext.storage.archive import Archive
    from wherenext.trainer.from_folder import train_and_publish

    settings = settings_with(home=home)
    archive = Archive(settings.archive)
    dataset = read_folder(data, zone_named(timezone), public)
    dataset = without_removed(dataset, archive.removals())
    archive.require_whole()
    settings.make_home()
    store = ModelStore(settings.models)
    published = train_and_publish(dataset, store, models or [], seed)
    print_trained(store, as_json, [manifest.version for manifest in published])
