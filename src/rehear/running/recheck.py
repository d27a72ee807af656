"""Trying a few recorded cases again before trusting the rest, for the changes that no identity can see."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from rehear.archive.folder import Folder
from rehear.archive.records import FORMAT, Checkpoint, Row
from rehear.errors import RehearError, Stopped
from rehear.jsonio import canonical, digest, dumps, loads, unordered
from rehear.models.connection import Connection
from rehear.models.exchange import OUTSIDE, Exchange
from rehear.models.wire import Wire
from rehear.running.case_runner import CaseRunner, Rules, result_difference
from rehear.running.engine import run_blocking
from rehear.running.recording import Callee, Recording
from rehear.running.settings import Setup
from rehear.running.sources import Connections, Live
from rehear.running.unrecorded import Unrecorded

_FEW = 5
_CHOSEN_AMONG = 1000
_SECOND_OPINIONS = 3
_CONFIDENCE_NOISE = 0.001


def departure_from(folder: Folder, setup: Setup) -> str | None:
    """How today's recipe departs from a run, on the run's own responses. That is free."""
    if setup.subject.is_built_in:
        return None
    info = folder.info()
    runner = CaseRunner(setup.subject, setup.wire, Rules(info.policy, info.timeout))
    # Format 1 worked some confidences out otherwise, so only its requests can be held against today's.
    return run_blocking(_replay(_few(folder), runner, setup, with_results=info.format == FORMAT), runner)


def changed_answer(folder: Folder, setup: Setup) -> str | None:
    """How the user's own code now answers otherwise: a black box, or a service behind `ctx.call`. It is asked again."""
    info, recorded = folder.info(), _few(folder)
    if not setup.subject.black_box:
        calls = any(made.target == OUTSIDE for checkpoint, _ in recorded for made in checkpoint.exchanges)
        recorded = recorded if calls and info.identity and info.identity.outside else []
    runner = CaseRunner(setup.subject, setup.wire, Rules(info.policy, info.timeout))
    return run_blocking(_ask_again(recorded, runner, setup), runner) if recorded else None


@dataclass
class _OwnCodeOnly(Live):
    """No model is paid. A request that the run did not make is a change in itself."""

    has_black_box: bool = False

    async def call(self, connection: Connection, callee: Callee, request: bytes, exchange: Exchange) -> None:
        if isinstance(callee, Wire) and callee.model.vendor != "black-box":
            exchange.fail("it asks the model something else", f"request {digest(request.decode())}", None)
        else:
            await super().call(connection, callee, request, exchange)


def _few(folder: Folder) -> list[tuple[Checkpoint, Row]]:
    """With as many different answers as can be had, and spread over the start of the run."""
    lines = islice(folder.sound_records(folder.row_log, Row), _CHOSEN_AMONG)
    rows = [row for row, _ in lines if row and row.error is None and not (row.repeat or row.unrepeatable)]
    varied = {canonical(row.actual): row for row in rows}.values()
    chosen = dict(islice({row.id: row for row in (*varied, *rows[:: len(rows) // _FEW or 1])}.items(), _FEW))
    checkpoints = islice(folder.sound_checkpoints(), _CHOSEN_AMONG)
    return [(each, chosen[each.case.id]) for each in checkpoints if each.case.id in chosen and not each.repeat]


async def _replay(
    recorded: list[tuple[Checkpoint, Row]], runner: CaseRunner, setup: Setup, *, with_results: bool
) -> str | None:
    for checkpoint, row in recorded:
        recording = Recording((row.id, 0), setup.redactor, checkpoint.exchanges)
        try:
            again = await runner.judge(checkpoint.case, row.input_hash, recording, None)
        except Unrecorded:
            return f"case {row.id!r} now makes a request that it did not make"
        if again.error is not None:
            return f"case {row.id!r} now fails ({again.error})"
        stored = loads(setup.redactor.data(dumps(again.result)))
        if with_results and (difference := result_difference(unordered(row.result), unordered(stored))):
            return f"on the same responses, case {row.id!r} now {difference}"
    return None


async def _ask_again(recorded: list[tuple[Checkpoint, Row]], runner: CaseRunner, setup: Setup) -> str | None:
    """An application may vary by itself. It has changed if it now gives another answer, and keeps to that."""
    live = _OwnCodeOnly(Connections(setup, setup.open(setup.wire)), has_black_box=bool(setup.subject.black_box))

    async def ask(checkpoint: Checkpoint, row: Row) -> Row:
        own_code = (None, OUTSIDE) if live.has_black_box else (OUTSIDE,)
        of_models = [made for made in checkpoint.exchanges if made.target not in own_code]
        recording = Recording((row.id, 0), setup.redactor, of_models)
        return await runner.judge(checkpoint.case, row.input_hash, recording, live)

    changed: list[str] = []
    varies = False
    try:
        for checkpoint, row in recorded:
            if live.has_black_box:  # Its old answer is read as the new ones are, which may be by another path.
                recording = Recording((row.id, 0), setup.redactor, checkpoint.exchanges)
                row = await runner.judge(checkpoint.case, row.input_hash, recording, None)
            answers = [await ask(checkpoint, row)]
            while any(_differences(row, answers[-1])) and len(answers) <= _SECOND_OPINIONS:
                answers.append(await ask(checkpoint, row))
            found = [dict(_differences(row, answer)) for answer in answers]
            unsteady = {what for answer in answers for what, _ in _differences(answers[0], answer)}
            varies |= "answer" in unsteady
            steady = [how for what, how in found[-1].items() if what not in unsteady]
            changed += [f"asked again, case {row.id!r} {how}" for how in steady[:1]]
    except Stopped as error:
        raise RehearError(f"Cannot ask the application whether its recorded answers still hold. {error}") from None
    finally:
        await live.connections.close()
    return changed[0] if changed and (not varies or 2 * len(changed) >= len(recorded)) else None


def _differences(before: Row, after: Row) -> Iterator[tuple[str, str]]:
    """Only in what is scored, since a response may also hold the time or an id."""
    if before.code != after.code:
        yield "answer", f"failed ({after.error})"
    elif difference := result_difference(unordered(before.actual), unordered(after.actual)):
        yield "answer", difference
    elif abs((before.confidence or 0) - (after.confidence or 0)) > _CONFIDENCE_NOISE or before.ready != after.ready:
        yield (
            "confidence",
            f"was {after.status} at confidence {after.confidence}, not {before.status} at {before.confidence}",
        )
