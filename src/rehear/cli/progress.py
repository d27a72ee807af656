"""The progress bar: cases done, their rate, the money spent and the time left."""

import math
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from rehear.reports.wording import dollars

_SECONDS_BETWEEN_UPDATES = 0.05


class Bar:
    def __init__(self, console: Console) -> None:
        self.display = Progress(
            BarColumn(bar_width=24),
            TextColumn("{task.description}", markup=False),
            TimeRemainingColumn(compact=True),
            TextColumn("left"),
            console=console,
            transient=True,
        )
        self._task = self.display.add_task("", total=None)
        self._spent: float | None = None
        self._updated = -math.inf
        self._first: tuple[int, float] | None = None

    def __call__(self, done: int, total: int) -> None:
        if (now := time.monotonic()) - self._updated < _SECONDS_BETWEEN_UPDATES and done < total:
            return
        if self._first is None:  # The cases that a resumed run had already done are no part of its rate.
            self._first = (done, now)
            self.display.reset(self._task, total=total, completed=done)
        self._updated = now
        self.display.update(self._task, completed=done)
        parts = [f"{done:,} of {total:,}"]
        since, seconds = done - self._first[0], now - self._first[1]
        if since and seconds:
            rate = self.display.tasks[0].speed or since / seconds  # The recent rate needs several updates.
            parts.append(f"{rate:,.1f}/s" if rate >= 1 else f"{1 / rate:,.1f} s each")
        if self._spent is not None:
            parts.append(f"{dollars(round(self._spent, 4) or self._spent)} spent")
        self.display.update(self._task, description="  ".join(parts))
        if done == total:  # One bar may serve several runs in turn.
            self._first = None

    def spend(self, amount: float) -> None:
        self._spent = (self._spent or 0) + amount
