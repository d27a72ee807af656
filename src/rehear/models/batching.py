"""Keeping every core supplied with texts of one length, so that little work goes on padding or on waiting."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

from rehear.errors import describe
from rehear.models.embedder import Embedder, Vectors
from rehear.models.faults import Fault, Remedy

_TOKENS_PER_BATCH = 512
_MOST_PADDING = 0.1


class Embedding(NamedTuple):
    vector: Vectors
    tokens: int
    seconds: float
    """Its share of its batch's time."""


class _Waiting(NamedTuple):
    tokens: list[int]
    embedding: asyncio.Future[Embedding]


async def outcome(embedding: asyncio.Future[Embedding]) -> Embedding:
    """Other calls may want the same text, so a call that is cancelled must not cancel it."""
    return embedding.result() if embedding.done() else await asyncio.shield(embedding)


class Batcher:
    """It belongs to one event loop."""

    def __init__(self, embedder: Embedder) -> None:
        self.loop = asyncio.get_running_loop()
        self._embedder = embedder
        self._by_length: dict[int, deque[_Waiting]] = {}
        self._lanes: set[asyncio.Task[None]] = set()

    def submit(self, text: str) -> asyncio.Future[Embedding]:
        """Await it through `outcome`."""
        waiting = _Waiting(self._embedder.tokens(text), self.loop.create_future())
        self._by_length.setdefault(len(waiting.tokens), deque()).append(waiting)
        if len(self._lanes) < 2 * self._embedder.core_count:  # Each core finds its next batch ready.
            self._lanes.add(self.loop.create_task(self._run_lane()))
        return waiting.embedding

    async def _run_lane(self) -> None:
        try:
            while self._by_length:
                await self._serve(self._next_batch())
        finally:
            self._lanes.discard(asyncio.current_task())

    async def _serve(self, batch: list[_Waiting]) -> None:
        try:
            embeddings = await self.loop.run_in_executor(self._embedder.cores, self._embed, batch)
        except Exception as error:  # Or every caller would wait for ever.
            for waiting in batch:
                waiting.embedding.set_exception(Fault(f"The local model failed: {describe(error)}", Remedy.STOP))
                waiting.embedding.exception()  # A call ends at its first fault, and asyncio would log the others.
        else:
            for waiting, embedding in zip(batch, embeddings, strict=True):
                waiting.embedding.set_result(embedding)

    def _next_batch(self) -> list[_Waiting]:
        """Texts of the length that has waited longest, and slightly shorter ones if there is room."""
        longest = next(iter(self._by_length))
        room = max(1, _TOKENS_PER_BATCH // max(1, longest))
        batch: list[_Waiting] = []
        for length in range(longest, longest - int(longest * _MOST_PADDING) - 1, -1):
            if len(batch) < room and (queue := self._by_length.pop(length, None)):
                batch += [queue.popleft() for _ in range(min(len(queue), room - len(batch)))]
                if queue:
                    self._by_length[length] = queue
        return batch

    def _embed(self, batch: list[_Waiting]) -> list[Embedding]:
        started = time.perf_counter()
        vectors = self._embedder.embed([waiting.tokens for waiting in batch])
        share = (time.perf_counter() - started) / len(batch)
        return [
            Embedding(vector.copy(), len(waiting.tokens), share) for vector, waiting in zip(vectors, batch, strict=True)
        ]
