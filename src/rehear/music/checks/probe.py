"""How a check calls the function under test."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from random import Random
from typing import Any, NamedTuple

from rehear.toolkit import describe, dumps, loads, preview

MBID_1, MBID_2 = (f"00000000-0000-4000-8000-00000000000{digit}" for digit in "12")
SECRET = "key=hush-hush"
"""Stands for a credential in the text of a provider's error."""


class CheckFailed(Exception):
    pass


class Probe(NamedTuple):
    function: Callable[..., Any]
    random: Random
    loop: asyncio.AbstractEventLoop

    def call(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        """The result as `kind`. It may have been given as that record or as its JSON form."""
        result = self.function(*arguments, **options)
        if inspect.isawaitable(result):
            result = asyncio.run_coroutine_threadsafe(_awaited(result), self.loop).result()
        return loads(dumps(result), kind)

    def services(self, by_name: Mapping[str, Callable[..., Any] | None]) -> dict[str, Any]:
        """Providers or sources as the function expects them: async ones if it is async itself."""
        is_async = inspect.iscoroutinefunction(self.function)
        return {name: _as_async(service) if service and is_async else service for name, service in by_name.items()}


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise CheckFailed(f"{what}: expected {preview(wanted, 160)}, found {preview(found, 160)}")


@contextlib.contextmanager
def background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """One loop for all checks, since locks and clients are tied to theirs. Its thread lets the caller be async too."""
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield loop
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


async def _awaited(result: Awaitable[Any]) -> Any:
    try:
        return await result
    except SystemExit as error:  # It would stop the loop, and the check would wait for ever.
        raise CheckFailed(describe(error)) from None


def _as_async(service: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    async def call(*arguments: Any, **options: Any) -> Any:
        return service(*arguments, **options)

    return call
