"""A spending limit that holds across crashes and across processes.

The ledger is an SQLite file. An attempt's worst case is committed before it is sent and corrected when its usage is
known, so whatever goes wrong in between, the ledger errs on the side of having spent more.
"""

import asyncio
import contextlib
import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from filelock import FileLock

from rehear.archive.records import BudgetUse
from rehear.errors import RehearError
from rehear.models.connection import StopSignal
from rehear.models.exchange import Usage
from rehear.models.price_table import Pricing, Terms
from rehear.models.prices import Price
from rehear.models.wire import Wire
from rehear.phrasing import some

NO_BUDGET = (
    "--budget cannot price an application's own calls. Make them through `rehear.wrap(client)`, or limit the run with "
    "--max-requests instead."
)
_NANO = 10**9
_APPLICATION_ID = int.from_bytes(b"rehe")
_MIGRATIONS = (
    f"""
    CREATE TABLE account (committed INTEGER NOT NULL, attempts INTEGER NOT NULL);  -- Billionths of a dollar.
    CREATE TABLE holds (id INTEGER PRIMARY KEY AUTOINCREMENT, amount INTEGER NOT NULL, expires REAL NOT NULL);
    INSERT INTO account VALUES (0, 0);
    PRAGMA application_id = {_APPLICATION_ID};
    """,
    """
    ALTER TABLE account ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE answered (requested TEXT NOT NULL, returned TEXT NOT NULL, UNIQUE (requested, returned));
    """,
)
"""The one at position n takes a ledger from version n to the next."""
_POLL_SECONDS = 0.02
_CACHE_WRITE_MARKUP = {"anthropic": 2.0}
"""The most that a write to the cache costs, as a multiple of plain input. OpenAI's is 1.25."""


def price_asked(pricing: Pricing, wire: Wire, terms: Terms) -> tuple[str, Price | str]:
    """The requested model, with its price or the reason why it has none. A request may name another than the run's."""
    name = (wire.model.vendor != "black-box" and terms.model) or wire.model.wire_name
    return name, pricing.prices.given_for_request(name) or pricing.of(wire, terms, name)


def price_for_budget(pricing: Pricing, wire: Wire, terms: Terms) -> tuple[str, Price] | None:
    """None for the embedded model, which spends nothing. Any other must have a price."""
    if wire.model.vendor == "local":
        return None
    name, price = price_asked(pricing, wire, terms)
    if isinstance(price, Price):
        return name, price
    if wire.model.vendor == "black-box":
        raise RehearError(NO_BUDGET)
    given = [repr(each.model) for each in pricing.prices.given]
    others = f" The given prices are for {some(given, 5)}." if given else ""
    raise RehearError(f"--budget needs --prices with a price for the model {name!r}: {price}.{others}")


class _Hold(NamedTuple):
    amount: int
    exposure: int
    """What the call would cost if the dearest model with a price answered it."""
    wire: Wire
    terms: Terms
    requested: str
    price: Price
    worst: Usage


class _Line(NamedTuple):
    first: asyncio.Lock
    settled: asyncio.Event


class Budget:
    def __init__(
        self,
        ledger: Path,
        dollars: float,
        pricing: Pricing,
        timeout_for: Callable[[Wire], float],
        stop: StopSignal,
    ) -> None:
        self._dollars = dollars
        self._limit = round(dollars * _NANO)
        self._pricing = pricing
        self._timeout_for = timeout_for
        self._stop = stop
        self._holds: dict[int, _Hold] = {}
        self._lines: WeakKeyDictionary[asyncio.AbstractEventLoop, _Line] = WeakKeyDictionary()
        try:
            self._db = _open(ledger)
            self._answered = set(self._db.execute("SELECT requested, returned FROM answered"))
        except (OSError, sqlite3.Error) as error:
            raise RehearError(f"Cannot use {ledger} as a budget ledger: {error}.") from None

    async def reserve(self, wire: Wire, request: bytes) -> int | None:
        try:
            terms = Terms.of(request)
            if (priced := price_for_budget(self._pricing, wire, terms)) is None:
                return None
            requested, price = priced
            if (worst := wire.worst_case(request)) is None:
                raise RehearError("--budget needs a token limit on every chat request.")
            line = self._line()
            async with line.first:
                while self._stop.reason is None:
                    seen = self._prices_seen(wire, terms, requested)
                    amount = _nano(max(each.ceiling(worst) for each in (price, *seen)))
                    exposure = max([amount, *(_nano(each.ceiling(worst)) for each in self._pricing.prices.all())])
                    wanted = _Hold(amount, exposure, wire, terms, requested, price, worst)
                    if (hold := self._hold(wanted)) is not None:
                        self._holds[hold] = wanted
                        return hold
                    line.settled.clear()
                    with contextlib.suppress(TimeoutError):  # Another process's calls settle unannounced.
                        await asyncio.wait_for(line.settled.wait(), _POLL_SECONDS)
        except RehearError as error:
            self._stop.set(error.message)
        except sqlite3.Error as error:
            self._stop.set(f"Cannot write the budget ledger: {error}.")
        return None

    def _line(self) -> _Line:
        """A sync client inside `async def` calls from an event loop of its own, while the run's is held up."""
        if (loop := asyncio.get_running_loop()) not in self._lines:
            self._lines[loop] = _Line(asyncio.Lock(), asyncio.Event())
        return self._lines[loop]

    def _prices_seen(self, wire: Wire, terms: Terms, requested: str) -> Iterator[Price]:
        """Of the models that have answered in this one's place, as a gateway's fallback does."""
        found = (self._pricing.of(wire, terms, returned) for asked, returned in self._answered if asked == requested)
        return (price for price in found if isinstance(price, Price))

    def _hold(self, wanted: _Hold) -> int | None:
        """A new hold, or None if there will be room only once calls in flight have settled."""
        amount = wanted.amount
        # Where a dearer model could break the budget by answering, calls go one at a time.
        surprise = sum(hold.exposure - hold.amount for hold in (wanted, *self._holds.values())) if self._holds else 0
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            (committed,) = self._db.execute("SELECT committed FROM account").fetchone()
            if committed + amount + surprise <= self._limit:
                self._db.execute("UPDATE account SET committed = committed + ?, attempts = attempts + 1", (amount,))
                expires = time.time() + self._timeout_for(wanted.wire) + 5
                return self._db.execute(
                    "INSERT INTO holds (amount, expires) VALUES (?, ?)", (amount, expires)
                ).lastrowid
            # A hold that outlives its call's timeout belonged to a process that died, and stays spent.
            query = "SELECT coalesce(sum(amount), 0) FROM holds WHERE expires > ?"
            (in_flight,) = self._db.execute(query, (time.time(),)).fetchone()
        if (in_flight or self._holds) and amount <= self._limit:
            return None
        raise RehearError(
            f"The budget of ${self._dollars:g} has run out: up to ${committed / _NANO:.6f} is spent"
            f"{' on the calls that have a price' if self.use().unpriced_calls else ''}, "
            f"and the next call could cost ${amount / _NANO:.6f}. Raise --budget to go on."
        )

    def settle(self, hold: int, usage: Usage) -> None:
        held = self._holds.pop(hold)
        returned = usage.model or held.requested
        found = held.price if returned == held.requested else self._pricing.of(held.wire, held.terms, returned)
        price = found if isinstance(found, Price) else None
        markup = _CACHE_WRITE_MARKUP.get(held.wire.model.vendor, 1.25)
        cost = price.cost(usage, cache_write_markup=markup) if price else None
        spent = (_nano(price.ceiling(held.worst)) if price else held.exposure) if cost is None else _nano(cost)
        if price is None:
            self._stop.set(
                f"The model {returned!r} answered for {held.requested!r}. Add its price to --prices, "
                "or the budget cannot be kept."
            )
        elif spent > _nano(price.ceiling(held.worst)):
            self._stop.set(
                "A response used more tokens than its request allowed, so the budget cannot be kept. The server may "
                "ignore the token limit's name: try --option max_tokens=N or --option max_completion_tokens=N."
            )
        with self._writing():
            change = (spent - held.amount, price is None)
            self._db.execute("UPDATE account SET committed = committed + ?, unpriced = unpriced + ?", change)
            self._db.execute("DELETE FROM holds WHERE id = ?", (hold,))
            if price and price is not held.price and (pair := (held.requested, price.model)) not in self._answered:
                self._answered.add(pair)
                self._db.execute("INSERT OR IGNORE INTO answered VALUES (?, ?)", pair)
        self._line().settled.set()

    def note_unpriced(self) -> None:
        with self._writing():
            self._db.execute("UPDATE account SET unpriced = unpriced + 1")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.Error as error:
            self._stop.set(f"Cannot write the budget ledger: {error}.")

    def use(self) -> BudgetUse:
        """By every run that shares the ledger."""
        committed, unpriced = self._db.execute("SELECT committed, unpriced FROM account").fetchone()
        return BudgetUse(self._dollars, committed / _NANO, unpriced)

    def close(self) -> None:
        self._db.close()


def _nano(dollars: float) -> int:
    return math.ceil(dollars * _NANO)


def _open(ledger: Path) -> sqlite3.Connection:
    ledger.parent.mkdir(parents=True, exist_ok=True)
    # SQLite's busy timeout does not cover two processes switching a new file to WAL at once.
    with FileLock(ledger.with_name(f".{ledger.name}.lock"), mode=0o600):
        ledger.touch(mode=0o600)
        db = sqlite3.connect(ledger, timeout=60, isolation_level=None, check_same_thread=False)
        kind, version = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version"))
        is_new = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not is_new and (kind != _APPLICATION_ID or not 0 < version <= len(_MIGRATIONS)):
            db.close()
            raise sqlite3.DatabaseError("it is another kind of database, or a later rehear wrote it")
        if steps := "".join(_MIGRATIONS[0 if is_new else version :]):
            db.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {len(_MIGRATIONS)}; COMMIT;")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
    return db
