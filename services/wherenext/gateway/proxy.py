"""Passes Recommender calls on to the scoring service."""

import asyncio
from itertools import cycle, islice
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from wherenext.settings import Settings
from wherenext.transport.api import METHODS, RECOMMENDER, Handler, Handlers
from wherenext.transport.grpc_client import BETWEEN_SERVICES, open_channel, remote_handler

# The kernel gives each connection to one of a replica's workers, so it takes many to reach all.
_CHANNELS = 16


class ScoringProxy:
    def __init__(self, settings: Settings) -> None:
        self.ready = False
        self._token = settings.own_token
        self._channels = [
            open_channel(settings.scoring_address, settings, BETWEEN_SERVICES)
            for _ in range(_CHANNELS)
        ]
        self._turns = cycle(range(_CHANNELS))

    def handlers(self) -> Handlers:
        return {
            name: self._in_turn(name) for name, m in METHODS.items() if m.service is RECOMMENDER
        }

    async def watch_health(self) -> None:
        stubs: list[Any] = [health_pb2_grpc.HealthStub(each) for each in self._channels]
        while True:
            try:
                reply = await stubs[self._next_channel()].Check(
                    health_pb2.HealthCheckRequest(), timeout=5
                )
                self.ready = reply.status == reply.SERVING
            except grpc.RpcError:
                self.ready = False
            await asyncio.sleep(1 if self.ready else 0.1)

    async def aclose(self) -> None:
        for channel in self._channels:
            await channel.close()

    def _in_turn(self, name: str) -> Handler:
        handlers = [remote_handler(each, name, self._token) for each in self._channels]
        return lambda request: handlers[self._next_channel()](request)

    def _next_channel(self) -> int:
        """One that is connected, if any is: the others may be waiting for a frozen worker."""
        for turn in islice(self._turns, _CHANNELS):
            if self._channels[turn].get_state(True) is grpc.ChannelConnectivity.READY:
                return turn
        return next(self._turns)
