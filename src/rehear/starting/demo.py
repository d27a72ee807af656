"""The whole story on bundled cases: the embedded model, before and after fitting."""

import contextlib
import itertools
from pathlib import Path

import rehear
from rehear.archive.writer import refuse_existing
from rehear.cases.shared import case_lines
from rehear.catalog.demo import demo_cases, train_cases
from rehear.fitting.fit import Fitted
from rehear.jsonio import Record
from rehear.reports.comparison import Tests
from rehear.running.settings import OnProgress, PathLike

_TARGETS = (0.95, 0.9, 0.85, 0.8, 0.75, 0.7)


class Demo(Record):
    folder: str
    html: str
    before: rehear.Report
    """The embedded model as it is, on the development cases."""
    fitted: Fitted
    development: rehear.Report
    """The fitted model, on the same cases."""
    chosen: rehear.Report
    held_out: rehear.Report
    tests: Tests
    """Of `development` against `before`."""


def demo(*, out: PathLike | None = None, progress: OnProgress | None = None) -> Demo:
    """Evaluate, fit, certify and test on held-out cases, in `out` or the next free folder in `rehear-demo`."""
    numbered = (Path("rehear-demo", str(number)) for number in itertools.count(1))
    folder = Path(out or next(itertools.filterfalse(Path.exists, numbered)))
    refuse_existing(folder)
    cases, looks, page = folder / "tickets.jsonl", folder / "looks.jsonl", folder / "report.html"
    before = rehear.evaluate("route", demo_cases(), out=folder / "before", progress=progress)
    tickets = [*train_cases(), *demo_cases()]
    cases.write_bytes(b"".join(line + b"\n" for line in case_lines(tickets, {"routes": tickets[0].input["routes"]})))
    fitted = rehear.fit("route", cases, out=folder / "model", progress=progress)
    after = rehear.evaluate("route", cases, model=fitted.model, out=folder / "development", progress=progress)
    chosen = _best_promise(after, folder / "chosen")
    final = rehear.evaluate(
        "route", cases, split="held-out", policy=chosen.policy, looks=looks, out=folder / "held-out", progress=progress
    )
    rehear.report(chosen, html=page)
    tests = rehear.compare(before, after).tests
    return Demo(str(folder), str(page), before.report, fitted, after.report, chosen.report, final.report, tests)


def _best_promise(run: rehear.Run, out: Path) -> rehear.Run:
    """A replay at the highest target that can be certified."""
    for target in _TARGETS:
        with contextlib.suppress(rehear.NotCertified):
            return rehear.replay(run, target_accuracy=target, out=out)
    return rehear.replay(run, min_confidence=0.9, out=out)
