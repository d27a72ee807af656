"""Checking recipes against their baselines, and saying so to a terminal, a pull request or a CI system."""

import tempfile
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, Unpack

from rehear.archive.records import SCORING_REVISION
from rehear.archive.writer import BUDGET_LEDGER, refuse_existing
from rehear.errors import RehearError
from rehear.evidence.acceptance import exact
from rehear.evidence.config import Tolerance
from rehear.evidence.datasets import Dataset, Project, SeriesResult, ServerOptions, prepare_all, refuse_live_options
from rehear.evidence.store import EvidenceFolder, read_summary
from rehear.exporting import Output, require_writable, write_outputs
from rehear.jsonio import Record
from rehear.models.model import Model
from rehear.phrasing import plural, some
from rehear.recipes.identity import application_changes
from rehear.recipes.loading import RecipeSource
from rehear.reports.compare import compare
from rehear.reports.comparison import Change, Comparison, PairedTest, newly_broken
from rehear.reports.exports import junit, markdown
from rehear.reports.run import Run
from rehear.reports.text.comparison import changed_cases, failure_sentences
from rehear.reports.text.graded import change_phrase, comparison_tables, graded_of, graded_text, unbeaten
from rehear.reports.text.layout import section
from rehear.reports.wording import cautions, percent, unrepeatable_sentence
from rehear.running.replay import ChangedCalls, replay
from rehear.running.series import Series
from rehear.running.settings import OnProgress, PathLike
from rehear.running.unrecorded import Unrecorded
from rehear.scoring.matchers import rules_phrase

LIVE_TOLERANCE = 0.05
"""A live model's answers vary from run to run. Recorded ones do not, so offline any loss is real."""
LIVE_GRADED_TOLERANCE = 0.2
"""A share of the figure itself. Real lists may score a few points, and could lose them all within a fixed number."""
_CASES = 20
_COMMENT_LENGTH = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""

_STATUS = {
    "passed": "passed",
    "regressed": "REGRESSED",
    "needs-responses": "NEEDS NEW RESPONSES",
    "not-checked": "not checked",
    "code-unchanged": "code unchanged, answers not checked",
}
_NEXT_STEP = {
    "regressed": "If the change is intended, accept it with `rehear baseline`.",
    "needs-responses": "Run `rehear check` live to judge the change, and `rehear baseline` to record its responses.",
    "not-checked": "Run `rehear check` live for what was not checked.",
}


class DatasetCheck(Record, kw_only=True):
    """The check of one dataset."""

    name: str
    status: Literal["passed", "regressed", "needs-responses", "not-checked", "code-unchanged"]
    """The last is for a black box whose source is as it was, but which works with what cannot be seen offline."""
    problems: list[str] = []
    worse: list[Change] = []
    """The cases that got worse, even if the rates stayed within their tolerances."""
    notes: list[str] = []
    comparison: Comparison | None = None

    @property
    def passed(self) -> bool:
        return self.status in ("passed", "code-unchanged")


class DatasetChecks(SeriesResult, kw_only=True):
    offline: bool
    checks: list[DatasetCheck] = []


def check(
    *names: str,
    featured: bool = False,
    offline: bool = False,
    budget: float | None = None,
    out: PathLike | None = None,
    markdown: PathLike | None = None,
    junit: PathLike | None = None,
    progress: OnProgress | None = None,
    **options: Unpack[ServerOptions],
) -> DatasetChecks:
    """Hold the named datasets, or all the project's, to their baselines. No run is kept unless there is an `out`."""
    refuse_live_options(offline, budget, *options.values())
    project, result = Project(**options), DatasetChecks(offline=offline)
    outputs = _outputs(result.checks, markdown, junit)
    require_writable(*outputs)
    datasets, store = project.select(names, featured), project.store
    if not (names or featured):
        project.refuse_orphans()
    if out is not None:
        refuse_existing(Path(out))
    with result.collecting(result.checks), tempfile.TemporaryDirectory(prefix="rehear-") as scratch:
        series = Series(out or scratch, budget=budget, budget_ledger=Path(scratch, BUDGET_LEDGER), progress=progress)

        def prepare(dataset: Dataset) -> Run:
            baseline = read_baseline(dataset, store)
            if baseline.info.match != (rules := dataset.matchers.rules()):
                is_free = all(baseline.info.match.get(path) == rules[path] for path in dataset.matchers.judged)
                raise RehearError(
                    f"The baseline was scored by {rules_phrase(baseline.info.match)}, but the configuration now says "
                    f"{rules_phrase(rules)}. Run `rehear baseline {dataset.name}"
                    + (" --offline`, which is free." if is_free else "`.")
                )
            if baseline.info.dataset_fingerprint != dataset.fingerprint("development"):
                raise RehearError(
                    f"The development cases in {dataset.cases.name} have changed since the baseline. Run "
                    f"`rehear baseline {dataset.name}`; with --offline it is free if only labels were corrected."
                )
            if not offline:
                series.add(dataset.name, **_as_baseline(dataset, baseline))
            return baseline

        baselines, live = prepare_all(datasets, prepare), iter(series)
        for dataset, baseline in zip(datasets, baselines, strict=True):
            name, tolerance = dataset.name, dataset.options.tolerance
            if offline:
                arguments = {"out": series.out / name, "progress": progress, "match": dataset.match}
                checked = check_recorded(name, baseline, dataset.evaluated, tolerance, **arguments)
            else:
                checked = _judge_change(name, baseline, next(live)[1], tolerance)
            checked.notes += _unchecked_settings(dataset, baseline)
            result.checks.append(checked)
    if not result.stopped:
        write_outputs(*outputs)
    return result


def read_baseline(dataset: Dataset, store: EvidenceFolder) -> Run:
    advice = f"Run `rehear baseline {dataset.name}`."
    file = store.first_summary_file(dataset.name, "development", "held-out")
    if file is None:
        raise RehearError(f"There is no baseline. {advice}")
    if (summary := read_summary(file)) is None:
        raise RehearError(f"{file} does not say which cases and responses it comes from. {advice}")
    if summary.split == "held-out":
        raise RehearError(f"{file} is a held-out report, and checking against it would use its cases up. {advice}")
    run = store.run_behind(dataset.name, summary)
    if run.info.scoring_revision != SCORING_REVISION:
        raise RehearError(
            f"The baseline has scoring revision {run.info.scoring_revision}, not {SCORING_REVISION}. {advice}"
        )
    if run.info.recipe != dataset.recipe.name:
        raise RehearError(f"The baseline is of the recipe {run.info.recipe}, not {dataset.recipe.name}. {advice}")
    return run


def check_recorded(
    name: str, baseline: Run, recipe: RecipeSource | None, tolerance: Tolerance | None, **options: Any
) -> DatasetCheck:
    """Run today's code on a run's recorded responses. Without a `recipe`, it is the one that the run names."""
    try:
        candidate = replay(baseline, recipe=recipe, allow_changed_recipe=True, **options)
    except (Unrecorded, ChangedCalls) as error:
        finding = error.finding if isinstance(error, Unrecorded) else str(error)
        return DatasetCheck(name=name, status="needs-responses", problems=[finding])
    checked = _judge_change(name, baseline, candidate, tolerance)
    info = baseline.info
    was_run_again = info.relays and any(
        each.kind == "recipe" for each in candidate.info.amendments if each not in info.amendments
    )
    if not checked.passed or was_run_again or info.model_settings.vendor != "black-box":
        return checked
    is_here = recipe is not None or application_changes(info.identity) is not None
    if info.requested_model.startswith("black-box:http") or not is_here or (info.identity and info.identity.is_unseen):
        unseen = "rehear cannot see this application's code, so its recorded answers say nothing of it today."
        return DatasetCheck(name=name, status="not-checked", problems=[unseen])
    if info.identity is None:
        checked.notes.append("This baseline does not list the files that the application read. A new one would.")
    elif info.identity.outside:
        checked.status = "code-unchanged"
        checked.notes.append("Its code and files are as they were. What it gets from outside them was not checked.")
    return checked


def _as_baseline(dataset: Dataset, baseline: Run) -> dict[str, Any]:
    """The baseline's policy supplies the model. Where that is served, and with which key, is never up to an archive."""
    arguments = dataset.arguments()
    configured: Model = arguments["model"]
    server = configured if configured.name in ("", baseline.info.requested_model) else dataset.flags
    model = Model(base_url=server.base_url, api_key_env=server.api_key_env)
    requests = baseline.report.usage.requests + (judge.usage.requests if (judge := baseline.report.judge) else 0)
    limits = {"max_cases": baseline.info.cases, "max_requests": max(1000, 2 * requests)}
    return limits | arguments | {"model": model, "policy": baseline.policy, "mode": baseline.info.source_mode}


def _unchecked_settings(dataset: Dataset, baseline: Run) -> list[str]:
    """A reader could take a passed check for approval of a setting that it did not use."""
    info, threshold = baseline.info, dataset.min_confidence
    if threshold in (None, info.min_confidence) and dataset.recipe.min_confidence != info.default_min_confidence:
        # A baseline with no threshold of its own follows the recipe's.
        threshold = None if info.policy.min_confidence is None else dataset.recipe.min_confidence
    return [
        f"The check used the baseline's {what}, {used}, not the configured {configured}."
        for what, used, configured in (
            ("model", info.requested_model, None if dataset.subject.black_box else dataset.options.model),
            ("threshold", info.min_confidence, threshold),
        )
        if configured not in (None, used)
    ]


def _judge_change(name: str, baseline: Run, candidate: Run, tolerance: Tolerance | None) -> DatasetCheck:
    comparison = compare(baseline, candidate)
    default = 0 if candidate.info.mode == "replay" else LIVE_TOLERANCE
    judge = _list_regressions if comparison.graded else _regressions
    problems = judge(comparison, tolerance or Tolerance(), default)
    problems += filter(None, [unrepeatable_sentence(candidate.report)])
    failures = failure_sentences(comparison)
    return DatasetCheck(
        name=name,
        status="regressed" if problems else "passed",
        problems=problems,
        worse=sorted(
            (change for change in comparison.changed if change.is_worse), key=lambda change: change.worst_first
        ),
        notes=[" ".join(failures)] if failures else [],
        comparison=comparison,
    )


def _regressions(comparison: Comparison, tolerance: Tolerance, default: float) -> list[str]:
    def loss(what: str, test: PairedTest | None, given: float | None, *, rising: bool = False) -> str | None:
        if test is None:
            return None
        # With no ready case, nothing wrong got through: a candidate that lets mistakes through is worse than that.
        was, now = (
            Fraction(part, whole) if whole else Fraction(0 if rising else 1)
            for part, whole in (test.baseline_counts, test.candidate_counts)
        )
        allowed = default if given is None else given
        if (now - was if rising else was - now) <= exact(allowed):
            return None
        limit = f", by more than {allowed * 100:g} points" if allowed else ""
        return f"{what} from {percent(float(was))} to {percent(float(now))}{limit}."

    tests, with_mended = comparison.tests, comparison.ready_accuracy_with_mended
    found = [
        loss("Accuracy fell", tests.accuracy, tolerance.accuracy),
        loss("Ready accuracy fell", tests.ready_accuracy, tolerance.ready_accuracy)
        or loss("With the mended cases, ready accuracy fell", with_mended, tolerance.ready_accuracy),
        loss("The review rate rose", tests.review_rate, tolerance.review_rate, rising=True),
    ]
    for path in comparison.lost_f1(default if tolerance.accuracy is None else tolerance.accuracy):
        f1 = comparison.fields[path]["microF1"]
        found.append(f"F1 at {path!r} fell from {percent(f1.baseline)} to {percent(f1.candidate)}.")
    if (failures := len(comparison.newly_failed)) > (tolerance.failures or 0):
        before, after = comparison.baseline.report.failed, comparison.candidate.report.failed
        found.append(
            f"Failed cases rose from {before:,} to {after:,}."
            if after - before == failures
            else f"Newly failed: {some([*map(repr, comparison.newly_failed)], 5)}."
        )
    return [problem for problem in found if problem]


def _list_regressions(comparison: Comparison, tolerance: Tolerance, default: float) -> list[str]:
    graded, passing, found = comparison.graded, comparison.tests.accuracy, []
    assert graded
    # Every fall of the pass rate is a list that newly fails, so that rate has no tolerance unless one is given.
    if len(failing := sorted({*comparison.newly_failed, *newly_broken(comparison)})) > (tolerance.failures or 0):
        found.append(f"Newly failed: {some([*map(repr, failing)], 5)}.")
    if tolerance.accuracy is not None and -(passing.difference or 0) > tolerance.accuracy:
        found.append(f"The pass rate fell from {percent(passing.baseline)} to {percent(passing.candidate)}.")
    points = default if tolerance.accuracy is None else tolerance.accuracy
    share = (LIVE_GRADED_TOLERANCE if default else 0) if tolerance.graded is None else tolerance.graded
    for name, test in graded.figures.items():
        is_of_names = name in ("known", "exist")
        allowed = points if is_of_names else round(share * test.baseline, 6)
        if name in graded.lost(allowed):
            limit = f"{points * 100:g} points" if is_of_names else f"{share * 100:g}% of it"
            found.append(change_phrase(graded, name) + (f", by more than {limit}." if allowed else "."))
    before, after = graded_of(comparison.baseline.report), graded_of(comparison.candidate.report)
    if before and after and (caught_up := [name for name in unbeaten(after) if name not in unbeaten(before)]):
        found.append(f"It no longer beats what needs no model: {', '.join(caught_up)}.")
    return found


def verdict(results: Sequence[DatasetCheck]) -> str:
    unchecked = sum(checked.status in ("not-checked", "code-unchanged") for checked in results)
    failed = sum(checked.status in ("regressed", "needs-responses") for checked in results)
    checks = plural(len(results) - unchecked, "check")
    sentences = (
        [f"{failed:,} of {checks} failed." if failed else f"{checks} passed."] if unchecked < len(results) else []
    )
    return " ".join([*sentences, f"{plural(unchecked, 'application')} not checked."] if unchecked else sentences)


def next_steps(results: Sequence[DatasetCheck]) -> list[str]:
    return list(dict.fromkeys(_NEXT_STEP[checked.status] for checked in results if not checked.passed))


def _figures(checked: DatasetCheck) -> list[str]:
    if checked.comparison is None:
        return ["-"] * 4
    before, after = checked.comparison.baseline.report, checked.comparison.candidate.report
    pairs = [
        (percent(before.accuracy), percent(after.accuracy)),
        (percent(before.ready_accuracy), percent(after.ready_accuracy)),
        (percent(before.review_rate), percent(after.review_rate)),
        (f"{before.failed:,}", f"{after.failed:,}"),
    ]
    if checked.comparison.graded:  # No list goes to review.
        pairs[1:3] = [("-", "-")] * 2
    return [now if was == now else f"{was} to {now}" for was, now in pairs]


def check_text(checked: DatasetCheck) -> str:
    lines = [f"{checked.name}: {_STATUS[checked.status]}"]
    remarks = [*checked.problems, *checked.notes]
    if comparison := checked.comparison:
        rates = "pass rate {0}" if comparison.graded else "accuracy {0}, ready accuracy {1}, review {2}"
        lines[0] += f" ({rates}, failed {{3}})".format(*_figures(checked))
        remarks += [f"Changed: {difference}" for difference in comparison.differences]
        remarks += [f"Caution: {caution}" for caution in cautions(comparison.baseline.report)]
        remarks += graded_text(comparison_tables(comparison))
    lines += [f"  {line}" for remark in remarks for line in remark.split("\n")]
    if checked.worse:
        title = f"  {plural(len(checked.worse), 'case')} got worse:"
        lines.append(section(title, "<<<", ("case", "before", "after"), _worse_cases(checked), _CASES))
    return "\n".join(lines)


def _worse_cases(checked: DatasetCheck) -> list[tuple[str, str, str]]:
    return changed_cases(checked.worse, contract=bool(checked.comparison and checked.comparison.graded))


def _outputs(results: Sequence[DatasetCheck], to_markdown: PathLike | None, to_junit: PathLike | None) -> list[Output]:
    return [
        (to_markdown, markdown.OPENING, lambda file: file.write(_markdown(results))),
        (to_junit, junit.OPENING, lambda file: junit.write_junit(map(_suite, results), file)),
    ]


def _markdown(results: Sequence[DatasetCheck]) -> str:
    header = ("dataset", "check", "accuracy", "ready accuracy", "review rate", "failed")
    rows = [(markdown.Code(checked.name), _STATUS[checked.status], *_figures(checked)) for checked in results]
    blocks = [f"## rehear: {verdict(results)}", markdown.table("<<>>>>", [header, *rows]), *next_steps(results)]
    for checked in sorted(results, key=lambda checked: checked.passed):
        details = _details(checked)
        if sum(map(len, blocks + details)) > _COMMENT_LENGTH:
            blocks.append("The rest is left out; `rehear check` shows it.")
            break
        blocks += details
    return markdown.OPENING + "\n\n".join(blocks) + "\n"


def _details(checked: DatasetCheck) -> list[str]:
    comparison = checked.comparison
    findings = [f"- Finding: {markdown.prose(remark)}" for remark in (*checked.problems, *checked.notes)]
    changed = comparison and (comparison.changed or comparison.graded or cautions(comparison.baseline.report))
    if not (findings or changed):
        return []
    blocks = [f"### {markdown.code(checked.name)}", "\n".join(findings)]
    if comparison:  # Without the marker and the title of a document of its own.
        blocks.append(markdown.comparison_markdown(comparison).partition("\n\n")[2].rstrip())
    return [block for block in blocks if block]


def _suite(checked: DatasetCheck) -> junit.TestSuite:
    """A test for the gate and, if that failed, one for each case that got worse. An old mistake is no failure."""
    if checked.passed:
        verdicts = [junit.TestCase("no regression")]
    else:
        fault = junit.Problem("failure" if checked.comparison else "error", checked.status, "\n".join(checked.problems))
        verdicts = [junit.TestCase("no regression", fault)] + [
            junit.TestCase(case, junit.Problem("failure", "worse", f"was {before}; is now {after}"))
            for case, before, after in _worse_cases(checked)
        ]
    return junit.TestSuite(f"{checked.name}.check", lambda: verdicts)
