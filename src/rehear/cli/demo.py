"""The whole story on bundled cases and the embedded model."""

import contextlib
import itertools
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import rehear
from rehear.cli.exports import ExportFlags, export_run
from rehear.cli.flags import JsonFlag
from rehear.cli.output import command, progress_bar, say, say_json

_TARGETS = (0.95, 0.9, 0.85, 0.8, 0.75, 0.7)
_TICKET = '{"request": "I was charged twice"}'


def demo(
    *,
    out: Annotated[Path | None, Parameter(help="A new folder; by default the next free one in rehear-demo.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate, replay, compare and test on held-out cases, with no key and no set-up."""
    from rehear.archive.writer import refuse_existing
    from rehear.catalog.demo import demo_cases
    from rehear.jsonio import dumps
    from rehear.reports.text.comparison import comparison_text
    from rehear.reports.text.layout import paragraph
    from rehear.reports.text.summary import headline, summary
    from rehear.reports.wording import certificate_sentence

    def show(*blocks: str) -> None:
        if not as_json:
            say(*blocks)

    def step(title: str, *words: object) -> None:
        show(f"\n== {title}\n$ {command(*words)}\n")

    folder = out or next(
        path for number in itertools.count(1) if not (path := Path("rehear-demo", str(number))).exists()
    )
    refuse_existing(folder)
    cases, looks = folder / "tickets.jsonl", folder / "looks.jsonl"
    first, chosen, held_out = folder / "development", folder / "chosen", folder / "held-out"
    show(
        "Can a small embedded model route the support tickets of an invented shop?\n"
        "The tickets are synthetic and model-labelled. The first run downloads the model (90 MB)."
    )

    step("1. Evaluate the development cases, once", "evaluate", "route", "--cases", cases, "--out", first)
    with progress_bar() as progress:
        baseline = rehear.evaluate("route", demo_cases(), out=first, progress=progress)
    cases.write_bytes(b"".join(dumps(case) + b"\n" for case in demo_cases()))
    show(summary(baseline.report))

    candidate, flags = _best_promise(baseline, chosen)
    step("2. Replay offline, to find what can be promised", "replay", first, *flags, "--out", chosen)
    show(headline(candidate.report), paragraph(certificate_sentence(candidate.report)))

    step("3. Compare the two policies", "compare", first, chosen)
    comparison = rehear.compare(baseline, candidate)
    show(comparison_text(comparison, limit=3))

    policy = chosen / "policy.json"
    words = ("--cases", cases, "--split", "held-out", "--policy", policy, "--looks", looks, "--out", held_out)
    step("4. Test the frozen policy on cases that played no part in choosing it", "evaluate", "route", *words)
    final = rehear.evaluate("route", cases, split="held-out", policy=policy, looks=looks, out=held_out)
    show(summary(final.report))

    page = folder / "report.html"
    step("5. Write a page to explore and to share", "report", chosen, "--html", page)
    export_run(candidate, ExportFlags(html=page))
    show(f"Open {page.absolute().as_uri()}")

    show(
        "\n== Try next\n"
        f"See the mistakes:    {command('report', first)}\n"
        f"Try a threshold:     {command('replay', first, '--min-confidence', 0.6)}\n"
        f"Make one decision:   {command('run', 'route', '--policy', policy, '--input', _TICKET)}\n"
        f"Check the labels:    {command('review', first)}\n"
        f"Use your own cases:  write them like {cases}, then {command('validate', 'route', '--cases', 'FILE')}"
    )
    if as_json:
        reports = {"development": baseline.report, "chosen": candidate.report, "heldOut": final.report}
        say_json({"folder": str(folder), "html": str(page), **reports, "tests": comparison.tests})


def _best_promise(baseline: "rehear.Run", out: Path) -> "tuple[rehear.Run, tuple[str, float]]":
    """A replay at the highest target that can be certified, and the flag that asks for it."""
    for target in _TARGETS:
        with contextlib.suppress(rehear.NotCertified):
            return rehear.replay(baseline, target_accuracy=target, out=out), ("--target-accuracy", target)
    return rehear.replay(baseline, min_confidence=0.9, out=out), ("--min-confidence", 0.9)
