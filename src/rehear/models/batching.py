"""Keeping every core supplied with texts of one length, so that little work goes on padding or on waiting."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from rehear.errors import describe_error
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


def _fail(embedding: asyncio.Future[Embedding], fault: BaseException) -> None:
    embedding.set_exception(fault)
    embedding.exception()  # A call ends at its first fault, and asyncio would log the others.


def _pool(whole: asyncio.Future[Embedding], windows: asyncio.Future[list[Embedding]]) -> None:
    """The mean of windows of even length, in which each part of a text counts alike, as it does within a window."""
    if fault := windows.exception():
        _fail(whole, fault)
        return
    vectors, tokens, seconds = zip(*windows.result(), strict=True)
    total = np.sum(vectors, axis=0)
    whole.set_result(Embedding(total / np.linalg.norm(total), sum(tokens), sum(seconds)))


class Batcher:
    """It belongs to one event loop. It works by callbacks, which an application that cancels its tasks cannot stop."""

    def __init__(self, embedder: Embedder) -> None:
        self.loop = asyncio.get_running_loop()
        self._embedder = embedder
        self._by_length: dict[int, deque[_Waiting]] = {}
        self._under_way = 0

    def submit(self, text: str) -> asyncio.Future[Embedding]:
        """Await it through `outcome`."""
        parts = [self._enqueue(window) for window in self._embedder.windows(text)]
        if len(parts) == 1:
            return parts[0]
        whole = self.loop.create_future()
        asyncio.gather(*parts).add_done_callback(partial(_pool, whole))
        return whole

    def _enqueue(self, tokens: list[int]) -> asyncio.Future[Embedding]:
        waiting = _Waiting(tokens, self.loop.create_future())
        if not self._by_length:
            self.loop.call_soon(self._start_batches)
        self._by_length.setdefault(len(waiting.tokens), deque()).append(waiting)
        return waiting.embedding

    def _start_batches(self) -> None:
        while self._by_length and self._under_way < 2 * self._embedder.core_count:  # Each core has its next ready.
            self._under_way += 1
            self._embedder.cores.submit(self._work_on, self._next_batch())

    def _work_on(self, batch: list[_Waiting]) -> None:
        try:
            finish = partial(self._finish, batch, self._embed(batch))
        except Exception as error:  # Or every caller would wait for ever.
            finish = partial(
                self._finish, batch, Fault(f"The local model failed: {describe_error(error)}", Remedy.STOP)
            )
        with suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(finish)

    def _finish(self, batch: list[_Waiting], embeddings: list[Embedding] | Fault) -> None:
        self._under_way -= 1
        self._start_batches()
        for position, waiting in enumerate(batch):
            if isinstance(embeddings, Fault):
                _fail(waiting.embedding, embeddings)
            else:
                waiting.embedding.set_result(embeddings[position])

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
