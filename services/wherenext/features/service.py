"""The feature service as a Faust worker."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import aclosing
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import faust

from wherenext.domain.kinds import INPUT_TOPICS
from wherenext.errors import WherenextError
from wherenext.features.batch_consumer import BatchConsumer, Fetch
from wherenext.features.processor import EventProcessor
from wherenext.features.recovery import Recovery
from wherenext.features.repair import Repairer
from wherenext.features.weather import LiveWeather
from wherenext.process.lifecycle import exiting_after, running
from wherenext.process.probes import probe_server
from wherenext.settings import Settings
from wherenext.storage.log import ConsumedRecord
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.log.kafka_config import features_group, tls_context, topic_name
from wherenext.storage.store.valkey import ValkeyStore

_BATCH_RECORDS = 2000
_STOP_SECONDS = 20
_FETCH_BYTES = 256 * 1024  # for each partition; a larger record is still fetched


async def serve(settings: Settings) -> None:
    is_ready = False
    async with (
        probe_server(settings, lambda: is_ready),
        aclosing(KafkaLog(settings)) as log,
        aclosing(ValkeyStore(settings)) as store,
    ):
        weather = LiveWeather(settings, store, log)
        processor = EventProcessor(store, log, weather.note)
        recovery = Recovery(settings, store, log, processor)
        repairer = Repairer(settings, store, log, processor)
        await recovery.begin()
        with TemporaryDirectory() as scratch:  # Faust makes a folder for tables; we have none
            app = _app(settings, scratch)
            failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            _add_agent(app, settings, processor, failure)
            try:
                await app.start()
                is_ready = True
                async with running(weather.run(), recovery.run(), repairer.run()):
                    while not (app.should_stop or failure.done()):
                        await asyncio.sleep(0.2)
                if failure.done():
                    failure.result()
                raise WherenextError(f"Faust stopped: {app.crash_reason!r}")
            finally:
                with exiting_after(_STOP_SECONDS, status=1):  # it hangs if its thread has died
                    await app.stop()


def _app(settings: Settings, scratch: str) -> Any:
    app: Any = faust.App(
        features_group(settings),
        broker=[f"kafka://{server.strip()}" for server in settings.kafka_servers.split(",")],
        broker_credentials=_credentials(settings),
        loop=asyncio.get_running_loop(),
        datadir=scratch,
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,  # it would listen on every interface
        # No topics of Faust's own, and so no need for admin rights.
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=_FETCH_BYTES,
        broker_max_poll_records=None,
        broker_commit_interval=0.5,
        # A killed worker's partitions wait this long: 60 s by default, and 6 s is Kafka's least.
        broker_session_timeout=6,
        broker_heartbeat_interval=1,
        broker_rebalance_timeout=6,
        stream_recovery_delay=0,
    )
    app.transport.Consumer = BatchConsumer
    return app


def _credentials(settings: Settings) -> Any:
    context = tls_context(settings)
    if "SASL" not in settings.kafka_protocol:
        return context and faust.SSLCredentials(context)
    return faust.SASLCredentials(
        username=settings.kafka_username,
        password=settings.kafka_password.get_secret_value(),
        mechanism=settings.kafka_mechanism,
        ssl_context=context,
    )


def _add_agent(
    app: Any, settings: Settings, processor: EventProcessor, failure: "asyncio.Future[None]"
) -> None:
    topics = {topic_name(settings, topic): topic for topic in INPUT_TOPICS}

    def consumed(record: Any) -> ConsumedRecord:
        topic, time = topics[record.topic], record.timestamp * 1000
        return ConsumedRecord(topic, record.partition, record.offset, time, record.value or b"")

    async def fold(fetches: AsyncIterable[Fetch]) -> None:
        async for fetch in fetches:
            fetch.is_taken = True
            try:
                for batch in fetch.batches(_BATCH_RECORDS):
                    await processor.process(
                        list(map(consumed, batch)), partial(fetch.commit, batch)
                    )
                fetch.is_done.set()
            except Exception as error:
                failure.set_exception(error)  # the next process starts from the committed offset
            finally:
                fetch.is_taken = failure.done()

    app.agent(app.topic(*topics, acks=False), name="fold")(fold)
