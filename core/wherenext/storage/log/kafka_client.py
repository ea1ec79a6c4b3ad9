"""Runs one of kafka-python's blocking clients for asyncio, and replaces it when it fails."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import Any, TypeVar

from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.net.compat import KafkaNetClient

from wherenext.settings import Settings
from wherenext.storage.log.kafka_config import client_options
from wherenext.storage.log.kafka_errors import why_no_connection

T = TypeVar("T")

# At its limit of unanswered requests, the producer spins until one is answered.
_NETWORK_OPTIONS = {"max_in_flight_requests_per_connection": 1000}


def open_client(kind: type, settings: Settings, **options: Any) -> Any:
    """A connected producer, consumer or admin client."""
    networks = []

    def network(**config: Any) -> Any:
        networks.append(KafkaNetClient(**config | _NETWORK_OPTIONS))
        return networks[0]

    try:
        return kind(**client_options(settings), **options, kafka_client=network)
    except KafkaError as error:
        for each in networks:  # a client that fails to connect leaves its thread running
            each.close()
        if isinstance(error, KafkaTimeoutError):
            raise why_no_connection(settings) from error
        raise


class Client:
    """A client remembers brokers and coordinators that may be gone, so a failure replaces it."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self.current: Any = None
        self._connect = connect
        # One thread, so that a call whose caller gave up still ends before the next begins.
        self._thread = ThreadPoolExecutor(1, "kafka")

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls the function with the client and the arguments."""
        return await asyncio.wrap_future(self._thread.submit(self._call, function, *arguments))

    def discard(self, client: Any) -> None:
        if client is self.current:
            self.current = None
            # A producer takes its time to close, because it first sends what it holds.
            Thread(target=client.close, daemon=True).start()

    async def aclose(self) -> None:
        """A later call connects again."""
        await asyncio.wrap_future(self._thread.submit(self._close))

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        client = self.current = self.current or self._connect()
        try:
            return function(client, *arguments)
        except KafkaError:
            self.discard(client)
            raise

    def _close(self) -> None:
        client, self.current = self.current, None
        if client:
            client.close()
