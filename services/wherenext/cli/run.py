"""Commands that run wherenext."""

from enum import StrEnum
from functools import partial
from importlib import import_module
from typing import Annotated

import typer
from prometheus_client import REGISTRY, start_http_server

from wherenext.cli.options import (
    GrpcPort,
    Home,
    HttpPort,
    MaybeData,
    Public,
    Timezone,
    print_json,
    settings_with,
)
from wherenext.cli.train import Models
from wherenext.errors import InvalidInput, WherenextError
from wherenext.process.lifecycle import run_until_stopped
from wherenext.process.probes import InBackground
from wherenext.registry.job_reports import JobMetrics
from wherenext.registry.model_store import ModelStore

app = typer.Typer()


class Service(StrEnum):
    GATEWAY = "gateway"
    FEATURES = "features"
    SCORING = "scoring"
    ARCHIVER = "archiver"
    TRAINER = "trainer"


@app.command()
def demo(
    data: MaybeData = None,
    home: Home = None,
    http_port: HttpPort = None,
    grpc_port: GrpcPort = None,
    timezone: Timezone = None,
    public: Public = False,
    browser: Annotated[bool, typer.Option(help="Open the map page.")] = True,
) -> None:
    """Train, load and serve in one process. Without data: a generated city."""
    from wherenext.local.embedded import embedded
    from wherenext.local.launch import launch, with_own_home

    settings = settings_with(
        home=home, http_port=http_port, grpc_port=grpc_port, backend="embedded"
    )
    settings = with_own_home(settings, "demo", data)
    run_until_stopped(
        launch(
            embedded,
            settings,
            data,
            timezone,
            public=public,
            offer_city=True,
            upkeep=False,
            opens_page=browser,
        )
    )


@app.command()
def serve(
    data: MaybeData = None,
    home: Home = None,
    http_port: HttpPort = None,
    grpc_port: GrpcPort = None,
    timezone: Timezone = None,
    public: Public = False,
) -> None:
    """Serve in one process, for keeps. Without data it carries on from the home."""
    from wherenext.local.embedded import embedded
    from wherenext.local.launch import launch

    settings = settings_with(
        home=home, http_port=http_port, grpc_port=grpc_port, backend="embedded"
    )
    run_until_stopped(launch(embedded, settings, data, timezone, public=public, offer_city=False))


@app.command()
def up(
    data: MaybeData = None,
    home: Home = None,
    http_port: HttpPort = None,
    grpc_port: GrpcPort = None,
    timezone: Timezone = None,
    public: Public = False,
    empty: Annotated[bool, typer.Option("--empty", help="Do not generate a city.")] = False,
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Start one too.")] = False,
) -> None:
    """As demo, with Kafka, Valkey and each service as local processes."""
    from wherenext.local.launch import launch, with_own_home
    from wherenext.local.stack import stack

    settings = settings_with(home=home, http_port=http_port, grpc_port=grpc_port, backend="stack")
    if not empty:
        settings = with_own_home(settings, "up", data)
    run_until_stopped(
        launch(
            partial(stack, prometheus=prometheus),
            settings,
            data,
            timezone,
            public=public,
            offer_city=not empty,
        )
    )


@app.command()
def run(
    service: Service,
    once: Annotated[
        bool, typer.Option("--once", help="Archiver and trainer: run, report, exit.")
    ] = False,
    models: Models = None,
    home: Home = None,
) -> None:
    """Run one service, configured by WHERENEXT_* variables."""
    is_job = service in (Service.ARCHIVER, Service.TRAINER)
    if (once and not is_job) or (models and not (once and service == Service.TRAINER)):
        raise InvalidInput(
            "--once is for the archiver and the trainer, and --model for `trainer --once`"
        )
    settings = settings_with(home=home)
    if not is_job:
        if settings.backend != "stack":  # the jobs and `export` would then read another system
            raise InvalidInput(
                f"{service} runs on Kafka and Valkey, and {settings.home} is set up for embedded "
                "mode: set WHERENEXT_BACKEND=stack, or pass another --home"
            )
        run_until_stopped(import_module(f"wherenext.{service}.service").serve(settings))
        return
    if settings.metrics_port:
        REGISTRY.register(InBackground(JobMetrics(ModelStore(settings.models))))
        start_http_server(settings.metrics_port, settings.host)
    from wherenext.trainer import service as jobs
    from wherenext.trainer.run import run_once

    if not (settings.archive_url and settings.models_url):
        settings.make_home()
    is_trainer = service == Service.TRAINER
    if once:
        print_json(run_once(settings, models or ()) if is_trainer else jobs.run_archiver(settings))
    else:
        (jobs.keep_training if is_trainer else jobs.keep_archiving)(settings)


@app.command()
def topics(
    check: Annotated[bool, typer.Option("--check", help="Only say what is wrong.")] = False,
) -> None:
    """Create the Kafka topics, or correct their partitions, retention and clean-up policy."""
    from wherenext.storage.log.topics import create_topics, topic_problems

    if not check:
        create_topics(settings_with())
    elif problems := topic_problems(settings_with()):
        raise WherenextError("; ".join(problems) + ": run `wherenext topics`")
    print("The topics are as they should be.")
