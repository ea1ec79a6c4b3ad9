"""How a batch of requests is answered, whatever the task: read, route, rank, respond and log."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

from wherenext.common import clock
from wherenext.domain.kinds import EventKind
from wherenext.domain.window import user_hash
from wherenext.ranking.base import Network, Ranker, Ranking
from wherenext.ranking.history import History
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle
from wherenext.scoring.batcher import Batcher, Response
from wherenext.scoring.impression_log import ImpressionLog, new_list_id
from wherenext.scoring.requests import check_request
from wherenext.scoring.routing import Router
from wherenext.scoring.window_reader import NO_WINDOWS, WindowReader, Windows
from wherenext.v1 import recommender_pb2 as api


class _HasHistory(Protocol):
    history: History


Request = TypeVar("Request", bound=api.RecommendRequest | api.SuggestRequest)
Input = TypeVar("Input", bound=_HasHistory)


@dataclass(slots=True)
class Call(Generic[Input]):
    """One request on its way through the pipeline."""

    position: int  # in its batch
    user_hash: bytes
    windows: Windows
    input: Input


class TaskAdapter(ABC, Generic[Request, Input, Response]):
    """All that differs between Recommend and Suggest."""

    kind: EventKind  # of the events that it predicts
    reads: tuple[EventKind, ...]  # the user's windows
    request_type: type[Request]
    fallback: Ranker[Input]

    def refresh(self) -> None:
        """Runs before each batch."""

    def warm_up(self) -> None:
        """Builds what the first requests would otherwise wait for."""

    @abstractmethod
    def ranker(self, network: Network, vocabulary: Vocabulary) -> Ranker[Input]: ...

    @abstractmethod
    def input_of(self, request: Request, windows: Windows, now: int) -> Input: ...

    def has_past_for(self, asked: Input, ranker: Ranker[Input]) -> bool:
        """Whether the user has any event of a kind that the model reads."""
        return len(asked.history.times) > 0

    def identify(self, call: Call[Input], bundle: Bundle) -> None:
        """Tells a model who is asking, if it has learnt something about each user."""

    @abstractmethod
    def respond(self, calls: Sequence[Call[Input]], ranking: Ranking) -> list[Response]: ...

    @abstractmethod
    def item_ids(self, response: Response) -> Iterable[str]:
        """What it lists, for the impression log."""


class Pipeline(Generic[Request, Input, Response]):
    def __init__(
        self,
        adapter: TaskAdapter[Request, Input, Response],
        windows: WindowReader,
        impressions: ImpressionLog,
        device: str,
    ) -> None:
        self.task = adapter.kind.task
        self._adapter, self._windows, self._impressions = adapter, windows, impressions
        self._batcher = Batcher(self.task, self._run, device)
        self.router = Router(adapter.fallback, adapter.ranker, self._empty_input)

    def warm_up(self) -> None:
        """Once the catalogue is loaded, whether or not there is a model."""
        self._adapter.warm_up()
        self._adapter.fallback.rank([self._empty_input()])

    async def answer(self, request: Request) -> Response:
        """In a batch with whatever other requests are waiting."""
        check_request(request)
        return await self._batcher.submit(request)

    async def answer_all(self, requests: Sequence[Request]) -> list[Response]:
        """For requests that have been checked."""
        responses: list[Response] = []
        for start in range(0, len(requests), size := self._batcher.size):
            responses += await self._batcher.answer(requests[start : start + size])
            await asyncio.sleep(0)  # single requests need not wait for all of these
        return responses

    def _empty_input(self) -> Input:
        return self._adapter.input_of(self._adapter.request_type(), NO_WINDOWS, clock.now())

    async def _run(self, requests: Sequence[Request]) -> list[Response]:
        adapter, router = self._adapter, self.router

        # Read. Nothing is awaited after this, so the catalogue and the models stay as they are.
        users = [user_hash(request.user_id) for request in requests]
        found = await self._windows.read(adapter.reads, users)
        adapter.refresh()

        # Route.
        now, groups = clock.now(), defaultdict(list)
        for position, (request, user, windows) in enumerate(
            zip(requests, users, found, strict=True)
        ):
            call = Call(position, user, windows, adapter.input_of(request, windows, now))
            variant = router.variant_for(user, partial(adapter.has_past_for, call.input))
            if variant.bundle:
                adapter.identify(call, variant.bundle)
            groups[variant].append(call)

        # Rank and respond, with one run of each model.
        by_position: dict[int, Response] = {}
        for variant, calls in groups.items():
            ranking = variant.ranker.rank([call.input for call in calls])
            for call, response in zip(calls, adapter.respond(calls, ranking), strict=True):
                response.source = api.SOURCE_MODEL if variant.bundle else api.SOURCE_FALLBACK
                response.model_version = variant.version
                response.list_id = response.list_id or new_list_id()
                by_position[call.position] = response
        responses = [by_position[position] for position in range(len(requests))]

        # Log.
        for request, user, response in zip(requests, users, responses, strict=True):
            if self._impressions.wants(user, request):
                listed = adapter.item_ids(response)
                self._impressions.note(
                    user,
                    adapter.kind,
                    request.surface,
                    response.list_id,
                    response.model_version,
                    listed,
                )
        return responses
