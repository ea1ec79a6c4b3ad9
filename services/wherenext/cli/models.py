"""Commands that show and steer the model store."""

from typing import Annotated

import typer

from wherenext.cli.model_tables import print_bundles
from wherenext.cli.options import Home, Json, print_json, settings_with
from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.domain.kinds import TaskName
from wherenext.errors import InvalidInput
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.deployment import CONTROL, Decision
from wherenext.registry.model_store import ModelStore

app = typer.Typer(invoke_without_command=True)
TaskOption = Annotated[TaskName, typer.Option()]


@app.callback()
def models(context: typer.Context, home: Home = None, as_json: Json = False) -> None:
    """List, show, promote, try and roll back bundles."""
    context.obj = home
    if context.invoked_subcommand is None:
        print_bundles(_store(context, home), as_json)


@app.command("list")
def list_bundles(context: typer.Context, home: Home = None, as_json: Json = False) -> None:
    """List the bundles, with their checks, live hit rates and any trial's lift."""
    print_bundles(_store(context, home), as_json)


@app.command()
def show(context: typer.Context, version: str, home: Home = None, as_json: Json = False) -> None:
    """Print a bundle's manifest and the decisions about it, as JSON."""
    store = _store(context, home)
    task = _task_of(store, version)
    decisions = [d.model_dump() for d in store.decisions(task) if d.version == version]
    print_json(store.manifest(task, version).model_dump() | {"decisions": decisions})


@app.command()
def history(context: typer.Context, home: Home = None, as_json: Json = False) -> None:
    """List every decision."""
    store = _store(context, home)
    listed = [(task, decision) for task in DEFAULT_MODELS for decision in store.decisions(task)]
    if as_json:
        print_json([{"task": task, **decision.model_dump()} for task, decision in listed])
    else:
        rows = (
            (task, clock.iso(d.time_micros)[:19], d.action, d.version, d.reason)
            for task, d in listed
        )
        print_table(("Task", "UTC", "Decision", "Version", "Why"), rows)


@app.command()
def promote(context: typer.Context, version: str, home: Home = None, as_json: Json = False) -> None:
    """Make a bundle live, and let the trainer replace it when a candidate wins."""
    store = _store(context, home)
    store.open(task := _task_of(store, version), version)
    _decide(store, task, Decision(action="promoted", version=version), as_json)


@app.command()
def rollback(
    context: typer.Context, task: TaskOption = "recommend", home: Home = None, as_json: Json = False
) -> None:
    """Go back to the bundle that was live before, and keep it until promote or resume."""
    store = _store(context, home)
    stored, live_so_far = store.versions(task), store.deployment(task).history
    if not (earlier := [version for version in live_so_far[:-1] if version in stored]):
        raise InvalidInput(f"no bundle of {task} was live before this one, or it has been pruned")
    store.open(task, earlier[-1])
    _decide(store, task, Decision(action="rolled back", version=earlier[-1]), as_json)


@app.command()
def resume(
    context: typer.Context, task: TaskOption = "recommend", home: Home = None, as_json: Json = False
) -> None:
    """Let the trainer promote again after a rollback."""
    _decide(_store(context, home), task, Decision(action="resumed"), as_json)


@app.command("try")
def try_out(
    context: typer.Context,
    version: Annotated[str, typer.Argument(help=f"A bundle, or `{CONTROL}` for the fallback.")],
    share: Annotated[
        float, typer.Option(min=0, max=1, help="Of the users. 0 ends the trial.")
    ] = 0.1,
    task: Annotated[TaskName, typer.Option(help=f"With `{CONTROL}`.")] = "recommend",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Give a stable share of users to another bundle, or to a control."""
    store = _store(context, home)
    if version != CONTROL:
        store.open(task := _task_of(store, version), version)
    _decide(
        store,
        task,
        Decision(action="tried", version=version if share else "", share=share),
        as_json,
    )


def _store(context: typer.Context, home: Home) -> ModelStore:
    return ModelStore(settings_with(home=home or context.obj).models)


def _task_of(store: ModelStore, version: str) -> TaskName:
    return "suggest" if version in store.versions("suggest") else "recommend"


def _decide(store: ModelStore, task: TaskName, decision: Decision, as_json: bool) -> None:
    store.record(task, decision)
    print_bundles(store, as_json)
