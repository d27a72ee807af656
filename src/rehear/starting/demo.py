"""The whole story on bundled cases and the embedded model."""

import contextlib
import itertools
from pathlib import Path

import rehear
from rehear.archive.writer import refuse_existing
from rehear.catalog.demo import demo_cases
from rehear.jsonio import Record, dumps
from rehear.reports.comparison import Tests
from rehear.running.settings import OnProgress, PathLike

_TARGETS = (0.95, 0.9, 0.85, 0.8, 0.75, 0.7)


class Demo(Record):
    folder: str
    html: str
    development: rehear.Report
    chosen: rehear.Report
    held_out: rehear.Report
    tests: Tests


def demo(*, out: PathLike | None = None, progress: OnProgress | None = None) -> Demo:
    """Evaluate, replay, compare and test on held-out cases, in `out` or the next free folder in `rehear-demo`."""
    numbered = (Path("rehear-demo", str(number)) for number in itertools.count(1))
    folder = Path(out or next(itertools.filterfalse(Path.exists, numbered)))
    refuse_existing(folder)
    cases, looks, page = folder / "tickets.jsonl", folder / "looks.jsonl", folder / "report.html"
    first = rehear.evaluate("route", demo_cases(), out=folder / "development", progress=progress)
    cases.write_bytes(b"".join(dumps(case) + b"\n" for case in demo_cases()))
    chosen = _best_promise(first, folder / "chosen")
    final = rehear.evaluate(
        "route", cases, split="held-out", policy=chosen.policy, looks=looks, out=folder / "held-out", progress=progress
    )
    rehear.report(chosen, html=page)
    return Demo(str(folder), str(page), first.report, chosen.report, final.report, rehear.compare(first, chosen).tests)


def _best_promise(run: rehear.Run, out: Path) -> rehear.Run:
    """A replay at the highest target that can be certified."""
    for target in _TARGETS:
        with contextlib.suppress(rehear.NotCertified):
            return rehear.replay(run, target_accuracy=target, out=out)
    return rehear.replay(run, min_confidence=0.9, out=out)
