"""A spending limit that holds across crashes and across processes.

The ledger is an SQLite file. An attempt's worst case is committed before it is sent and corrected when its usage is
known, so whatever goes wrong in between, the ledger errs on the side of having spent more.
"""

import asyncio
import contextlib
import math
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from rehear.errors import RehearError
from rehear.models.connection import Halt
from rehear.models.exchange import Usage
from rehear.models.model import Model
from rehear.models.prices import Price, price_to_reserve
from rehear.models.wire import Wire

_NANO = 10**9
_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"rehe")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE account (committed INTEGER NOT NULL, attempts INTEGER NOT NULL);  -- Billionths of a dollar.
CREATE TABLE holds (id INTEGER PRIMARY KEY AUTOINCREMENT, amount INTEGER NOT NULL, expires REAL NOT NULL);
INSERT INTO account VALUES (0, 0);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_POLL_SECONDS = 0.02


def price_for_budget(model: Model, prices: Sequence[Price]) -> Price | None:
    """None for the embedded model, which spends nothing. Any other must have a price."""
    if model.vendor == "local":
        return None
    if price := price_to_reserve(model.wire_name, prices):
        return price
    if model.vendor == "black-box":
        raise RehearError(f"--budget cannot price {model.name}. Limit the run with --max-requests instead.")
    raise RehearError(f"--budget needs --prices with a price for the model {model.wire_name!r}.")


class Budget:
    def __init__(self, ledger: Path, dollars: float, prices: Sequence[Price], timeout: float, halt: Halt) -> None:
        self._limit = round(dollars * _NANO)
        self._prices = prices
        self._lifetime = timeout + 5
        self._halt = halt
        self._holds: dict[int, tuple[int, Price]] = {}
        self._first_in_line = asyncio.Lock()
        self._settled = asyncio.Event()
        try:
            self._db = _open(ledger)
        except (OSError, sqlite3.Error) as error:
            raise RehearError(f"Cannot use {ledger} as a budget ledger: {error}.") from None

    async def reserve(self, wire: Wire, request: bytes) -> int | None:
        try:
            if (price := price_for_budget(wire.model, self._prices)) is None:
                return None
            if (worst := wire.worst_case(request)) is None:
                raise RehearError("--budget needs a token limit on every chat request.")
            amount = math.ceil(price.ceiling(worst) * _NANO)
            async with self._first_in_line:
                while self._halt.reason is None:
                    if (hold := self._hold(amount)) is not None:
                        self._holds[hold] = (amount, price)
                        return hold
                    self._settled.clear()
                    with contextlib.suppress(TimeoutError):  # Another process's calls settle unannounced.
                        await asyncio.wait_for(self._settled.wait(), _POLL_SECONDS)
        except RehearError as error:
            self._halt.stop(str(error))
        except sqlite3.Error as error:
            self._halt.stop(f"Cannot write the budget ledger: {error}.")
        return None

    def _hold(self, amount: int) -> int | None:
        """A new hold, or None if there will be room only once calls in flight have settled."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            (committed,) = self._db.execute("SELECT committed FROM account").fetchone()
            if committed + amount <= self._limit:
                self._db.execute("UPDATE account SET committed = committed + ?, attempts = attempts + 1", (amount,))
                return self._db.execute(
                    "INSERT INTO holds (amount, expires) VALUES (?, ?)", (amount, time.time() + self._lifetime)
                ).lastrowid
            # A hold that outlives its call's timeout belonged to a process that died, and stays spent.
            query = "SELECT coalesce(sum(amount), 0) FROM holds WHERE expires > ?"
            (in_flight,) = self._db.execute(query, (time.time(),)).fetchone()
        if in_flight and amount <= self._limit:
            return None
        raise RehearError(
            f"The budget of ${self._limit / _NANO:g} has run out: up to ${committed / _NANO:.6f} is spent, "
            f"and the next call could cost ${amount / _NANO:.6f}. Raise --budget to go on."
        )

    def settle(self, hold: int, usage: Usage) -> None:
        held, price = self._holds.pop(hold)
        cost = price.cost(usage)
        spent = held if cost is None else math.ceil(cost * _NANO)
        if spent > held:
            self._halt.stop(
                "A response used more tokens than its request allowed, so the budget cannot be kept. The server may "
                "ignore the token limit's name: try --option max_tokens=N or --option max_completion_tokens=N."
            )
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.execute("UPDATE account SET committed = committed + ?", (spent - held,))
                self._db.execute("DELETE FROM holds WHERE id = ?", (hold,))
        except sqlite3.Error as error:
            self._halt.stop(f"Cannot write the budget ledger: {error}.")
        self._settled.set()

    def committed(self) -> float:
        """The most that can have been spent, by every run that shares the ledger."""
        return float(self._db.execute("SELECT committed FROM account").fetchone()[0] / _NANO)

    def close(self) -> None:
        self._db.close()


def _open(ledger: Path) -> sqlite3.Connection:
    ledger.parent.mkdir(parents=True, exist_ok=True)
    # SQLite's busy timeout does not cover two processes switching a new file to WAL at once.
    with FileLock(ledger.with_name(f".{ledger.name}.lock"), mode=0o600):
        ledger.touch(mode=0o600)
        db = sqlite3.connect(ledger, timeout=60, isolation_level=None, check_same_thread=False)
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            db.executescript(_SCHEMA)
        kind = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")]
        if kind != [_APPLICATION_ID, _FORMAT]:
            db.close()
            raise sqlite3.DatabaseError("it is another kind of database, or a later rehear wrote it")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
    return db
