"""Ending a recipe that hangs, so that it fails its case and the run goes on."""

import asyncio
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Protocol

from rehear.models.transport import Hung
from rehear.recipes.watching import SCOPE

_BEATS = 4
"""In one timeout. Beats are counted, not seconds, so a case is not blamed for a loop that another has held up."""
_LEAST_SECONDS = 1


class Guarded(Protocol):
    waiting: int
    calls_ended: int


class Guard:
    """The watch over one run of a recipe."""

    __slots__ = ("_calls_ended", "_cancellations", "_idle_beats", "_task", "has_fired", "run")

    def __init__(self, run: Guarded) -> None:
        self.run = run
        self.has_fired = False
        self._task = asyncio.current_task()
        self._calls_ended = self._idle_beats = self._cancellations = 0

    def beat(self) -> None:
        is_idle = not self.run.waiting and self.run.calls_ended == self._calls_ended
        self._idle_beats, self._calls_ended = self._idle_beats + 1 if is_idle else 0, self.run.calls_ended
        if self._idle_beats > _BEATS and self._task:
            self.has_fired = True
            self._cancellations += self._task.cancel()

    def absorbs_cancellation(self) -> bool:
        """Take back its own cancellations. True if there were some, and nobody else has cancelled the task."""
        if not (self._cancellations and self._task):
            return False
        remaining = [self._task.uncancel() for _ in range(self._cancellations)][-1]
        self._cancellations = 0
        return not remaining


class Watchdog:
    def __init__(self, timeout: float) -> None:
        self.limit = max(timeout, _LEAST_SECONDS)
        self._guards: set[Guard] = set()
        self._beating_on: asyncio.AbstractEventLoop | None = None
        self._events = 0

    def guard(self, run: Guarded) -> Guard:
        self._guards.add(guard := Guard(run))
        self._events += 1
        if self._beating_on is not (loop := asyncio.get_running_loop()):
            self._beating_on = loop
            loop.call_later(self.limit / _BEATS, self._beat)
        return guard

    def release(self, guard: Guard) -> None:
        self._guards.discard(guard)
        self._events += 1

    def _beat(self) -> None:
        self._events += 1
        for guard in self._guards:
            guard.beat()
        if self._guards and self._beating_on:
            self._beating_on.call_later(self.limit / _BEATS, self._beat)
        else:
            self._beating_on = None

    @contextmanager
    def breaking_in(self) -> Iterator[None]:
        """Also end code that blocks the event loop. That takes a signal, and so the main thread of a Unix process."""
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            yield
            return
        ended = threading.Event()
        usual = signal.signal(signal.SIGURG, _break_in)  # It is ignored by default, and has no other common use.
        watcher = threading.Thread(target=self._watch_the_loop, args=(threading.get_ident(), ended), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            signal.signal(signal.SIGURG, usual or signal.SIG_DFL)

    def _watch_the_loop(self, thread: int, ended: threading.Event) -> None:
        progress, idle_beats = None, 0
        while not ended.wait(self.limit / _BEATS):
            now = self._events, sum(guard.run.waiting + 2 * guard.run.calls_ended for guard in self._guards.copy())
            progress, idle_beats = now, idle_beats + 1 if now == progress and self._guards else 0
            if idle_beats >= _BEATS:
                idle_beats = 0
                signal.pthread_kill(thread, signal.SIGURG)


def _break_in(number: int, frame: FrameType | None) -> None:
    if (scope := SCOPE.get()) and scope.given is not None:  # It is the user's code, not a model that is loading.
        raise Hung
