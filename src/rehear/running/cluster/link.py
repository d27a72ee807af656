"""Calls in both directions between two processes, carried in batches because each trip through Ray is slow."""

import asyncio
import itertools
from typing import Any, NamedTuple


class Broken(Exception):
    """The other end has died."""


class Letter(NamedTuple):
    number: int
    method: str | None
    """None for the reply to call `number`."""
    content: Any


class Link:
    def __init__(self, service: object) -> None:
        self.is_broken = False
        self._service = service
        self._numbers = itertools.count()
        self._outbox: list[Letter] = []
        self._has_mail = asyncio.Event()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._serving: set[asyncio.Task[None]] = set()

    @property
    def load(self) -> int:
        return len(self._awaited)

    async def call(self, method: str, *arguments: Any) -> Any:
        """Await a method of the other end's service."""
        if self.is_broken:
            raise Broken
        number = next(self._numbers)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        self._post(Letter(number, method, arguments))
        try:
            reply = await self._awaited[number]
        finally:
            del self._awaited[number]
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def outgoing(self) -> list[Letter]:
        await self._has_mail.wait()
        self._has_mail.clear()
        batch, self._outbox = self._outbox, []
        return batch

    def incoming(self, batch: list[Letter]) -> None:
        for letter in batch:
            if letter.method is not None:
                task = asyncio.create_task(self._serve(letter, letter.method))
                self._serving.add(task)
                task.add_done_callback(self._serving.discard)
            elif (awaited := self._awaited.get(letter.number)) and not awaited.done():
                awaited.set_result(letter.content)

    def break_off(self) -> None:
        self.is_broken = True
        self.incoming([Letter(number, None, Broken()) for number in self._awaited])

    async def _serve(self, letter: Letter, method: str) -> None:
        try:
            reply = await getattr(self._service, method)(*letter.content)
        except Exception as error:
            reply = error
        self._post(Letter(letter.number, None, reply))

    def _post(self, letter: Letter) -> None:
        self._outbox.append(letter)
        self._has_mail.set()
