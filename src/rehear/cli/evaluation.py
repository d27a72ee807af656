"""The commands that put a recipe to a model: on a case file, or for one decision."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import rehear
from rehear.cli.flags import (
    MODEL,
    RUN,
    CallFlags,
    CasesFlag,
    JsonFlag,
    JudgeFlags,
    MatchFlag,
    PlacementFlags,
    RecipeArgument,
    Repeated,
    TableFlags,
    case_source,
    match_rules,
    match_words,
)
from rehear.cli.output import command, complain, progress_bar, running_user_code, say, say_json
from rehear.errors import RehearError, Stopped, describe_error
from rehear.phrasing import plural

if TYPE_CHECKING:
    from rehear.running.estimate import Estimate

_RESUME = "What was answered is saved. Repeat the command with --resume to go on."


@Parameter(name="*", group=MODEL)
@dataclass(kw_only=True)
class ModelsFlags(CallFlags):
    model: Repeated = None  # type: ignore[assignment]
    """local (the default), jev-*, or PROVIDER:NAME, as in openai:NAME. Repeat it to compare several on one budget."""

    def arguments(self) -> dict[str, Any]:
        from rehear.running.several_models import with_each_name

        names = self.model or [""]
        found = self._arguments(names[0])
        return found | {"model": with_each_name(found["model"], names)} if len(names) > 1 else found


@Parameter(name="*", group=RUN)
@dataclass(kw_only=True)
class LimitFlags:
    budget: float | None = None
    """Stop, resumably, before spending more dollars than this."""
    resume: bool = False
    """Continue the run in --out, if there is one."""
    reuse: Annotated[list[Path], Parameter(json_list=False, show_default=False)] = field(default_factory=list)
    """An earlier run whose responses answer identical requests for free."""
    repeats: int = 1
    """Evaluate each case this many times, to find unstable answers."""
    concurrency: int = 4
    """Calls in flight, up to 1024."""
    max_cases: int | None = None
    """Refuse a larger split. By default 1,000, unless the model is local."""
    max_requests: int | None = None
    """Stop, resumably, after this many new calls. By default 1,000 of those that are not to a local model."""
    prices: Path | None = None
    """A JSON file of token prices, which override the built-in table."""
    budget_ledger: Path | None = None
    """A file through which several runs share the budget."""
    mode: Literal["live", "fixture"] = "live"
    """Mark the run as a fixture when its server is only a stand-in."""


@Parameter(name="*", group=RUN)
@dataclass(kw_only=True)
class RunFlags(LimitFlags):
    split: Literal["development", "held-out"] = "development"
    """The held-out split needs a frozen --policy."""
    target_accuracy: float = 0.95
    """The ready accuracy for which to certify a threshold. `rehear replay` takes stricter ones for labels too."""
    looks: Path | None = None
    """The ledger of held-out looks; rehear-looks.jsonl in the project's root by default."""


def evaluate(
    recipe: RecipeArgument,
    /,
    *,
    cases: CasesFlag,
    out: Annotated[Path | None, Parameter(help="A new folder for the evidence. Required, except in a dry run.")] = None,
    match: MatchFlag = None,
    call: ModelsFlags | None = None,
    run: RunFlags | None = None,
    judge: JudgeFlags | None = None,
    placement: PlacementFlags | None = None,
    table: TableFlags | None = None,
    sample: Annotated[
        int | None, Parameter(help="For a first try: a seeded sample of whole families, with at most this many cases.")
    ] = None,
    dry_run: Annotated[bool, Parameter(help="Estimate calls and cost; send and write nothing.")] = False,
    as_json: JsonFlag = False,
) -> int:
    """Evaluate labelled cases, and keep every request and response.

    The usual steps:
      rehear evaluate RECIPE --cases FILE --model NAME --budget 5 --out first
      rehear replay first --target-accuracy 0.95 --out chosen
      rehear evaluate RECIPE --cases FILE --split held-out --policy chosen ...
    For a spreadsheet, add --input FIELD=COLUMN and --expected PATH=COLUMN.
    """
    from rehear.reports.text.summary import summary

    if out is None and not dry_run:
        raise RehearError("evaluate needs --out, a new folder for the evidence.")
    arguments: dict[str, Any] = (call or ModelsFlags()).arguments() | asdict(run or RunFlags()) | {"out": out}
    arguments |= (
        asdict(placement or PlacementFlags())
        | {"judge": (judge or JudgeFlags()).argument()}
        | {"sample": sample, "match": match_rules(match)}
    )
    source = case_source(cases, table)
    if dry_run:
        with running_user_code():
            estimate = rehear.estimate(recipe, source, **arguments)
        if isinstance(estimate, list):
            _say_estimates([model.name for model in arguments["model"]], estimate, as_json)
        else:
            say_json(estimate) if as_json else say(_estimate_text(estimate))
        return 0
    with saving_on_stop(out, as_json), running_user_code(), progress_bar() as progress:
        finished = rehear.evaluate(
            recipe, source, **arguments, progress=progress, on_spend=progress.spend if progress else None
        )
    if isinstance(finished, list):
        return _say_comparison(finished, out, match, as_json)
    if as_json:
        say_json({"archive": str(out), "runId": finished.run_id, "report": finished.report})
    else:
        say(summary(finished.report), f"Saved in {out}. Next:\n  {_next_step(finished, out, match)}")
    return 0 if finished.report.passed else 1


def _say_comparison(runs: "list[rehear.Run]", out: Path | None, match: list[str] | None, as_json: bool) -> int:
    from rehear.reports.compare_many import compare_many
    from rehear.reports.text.multi_comparison import multi_comparison_text
    from rehear.reports.text.summary import summary

    info = runs[0].info
    target = info.target_accuracy if any(run.report.certification for run in runs) else None
    many = compare_many(runs, target=target) if info.labelled else None
    if as_json:
        each = [
            {"archive": str(Path(out or "", run.path.name)), "runId": run.run_id, "report": run.report} for run in runs
        ]
        say_json({"archive": str(out), "runs": each, "comparison": many})
    elif many:
        say(f"Saved in {out}.", multi_comparison_text(many, _function_words(match)))
    else:
        say(*(summary(run.report) for run in runs), f"Saved in {out}.")
    return 0 if all(run.report.passed for run in runs) else 1


@contextmanager
def saving_on_stop(out: Path | None, as_json: bool) -> Iterator[None]:
    """Tell the user how to go on when a limit, a fault or Ctrl-C ends a live run."""
    try:
        yield
    except Stopped as error:
        if as_json:
            say_json({"archive": str(out), "status": "stopped", "reason": str(error)})
        raise Stopped(f"{error}\n{_RESUME}") from None
    except KeyboardInterrupt:
        complain(f"Interrupted. {_RESUME}")
        raise


def _function_words(match: list[str] | None) -> list[str]:
    """A replay must be given again the rules that are the user's own functions."""
    from rehear.recipes.matching import names_function

    return match_words([text for text in match or () if names_function(text.partition("=")[2])])


def _next_step(run: "rehear.Run", out: Path | None, match: list[str] | None) -> str:
    from rehear.reports.wording import failures_behind_gates

    report = run.report
    if report.unrepeatable:
        return f"Mend that, and repeat the command with --reuse {out} and a new --out."
    if report.failed or failures_behind_gates(report):
        return f"Repeat the command with --reuse {out} and a new --out, to pay only for the cases that failed."
    if report.sampled_from:
        return f"Repeat the command without --sample, with --reuse {out} and a new --out, to pay only for the rest."
    if report.certification and report.certified_policy:
        return command(
            "replay",
            out,
            *_function_words(match),
            "--target-accuracy",
            report.certification.target_accuracy,
            "--out",
            f"{out}-certified",
        )
    return command("report", out)


def _say_estimates(models: list[str], estimates: "list[Estimate]", as_json: bool) -> None:
    from rehear.reports.wording import dollars

    requests, costs = sum(each.requests for each in estimates), [each.worst_case_cost for each in estimates]
    worst = None if None in costs else round(sum(filter(None, costs)), 12)
    pairs = list(zip(models, estimates, strict=True))
    if as_json:
        each = [{"model": model, "estimate": estimate} for model, estimate in pairs]
        say_json({"requests": requests, "worstCaseCost": worst, "models": each})
        return
    cost = "at an unknown cost" if worst is None else f"for {dollars(worst)} with every token limit used in full"
    texts = (f"{model}\n{_estimate_text(estimate)}" for model, estimate in pairs)
    say(*texts, f"Together: {plural(requests, 'new request')}, {cost}.")


def _estimate_text(estimate: "Estimate") -> str:
    from msgspec import to_builtins

    from rehear.reports.wording import dollars, sources_phrase

    lines = [
        f"Dry run: {plural(estimate.cases, 'case')} would make {plural(estimate.requests, 'new request')} "
        f"of roughly {estimate.input_tokens:,} input tokens in all, and reuse {estimate.reused_requests:,}.",
        "A request that follows another is not counted. Behind a named gate, every development case makes it.",
    ]
    if estimate.input_cost is None or estimate.worst_case_cost is None:
        lines.append(f"The cost is unknown: {estimate.cost_unknown or 'a request has no token limit'}.")
    else:
        lines.append(
            f"The input would cost about {dollars(estimate.input_cost)}. "
            f"With every token limit used in full, and no retry, the cost would be {dollars(estimate.worst_case_cost)}."
        )
        if sources := sources_phrase(to_builtins(estimate.prices)):
            lines.append(f"Prices: {sources}.")
    if estimate.stops_at is not None:
        lines.append(f"The run would stop at --max-requests {estimate.stops_at}.")
    return "\n".join(lines)


def run(
    recipe: RecipeArgument,
    /,
    *,
    given: Annotated[
        str,
        Parameter(
            name="--input",
            allow_leading_hyphen=True,
            help="A JSON object, a file that holds one, or - for standard input.",
        ),
    ] = "-",
    call: CallFlags | None = None,
    as_json: Annotated[JsonFlag, Parameter(show=False)] = False,
) -> int:
    """Make one decision, as in production, and print it as JSON."""
    fields = _read_input(given)
    with running_user_code():
        try:
            result = rehear.decide(recipe, fields, **(call or CallFlags()).arguments())
        except RehearError:
            raise
        except Exception as error:
            raise rehear.ModelError(f"The recipe failed: {describe_error(error)}") from None
    say_json(result)
    return 0


def _read_input(given: str) -> Any:
    from msgspec import DecodeError

    from rehear.jsonio import loads, read_file

    if given != "-" and not given.lstrip().startswith("{"):
        return read_file(Path(given), Any, "input file")
    if given == "-" and sys.stdin.isatty():
        raise RehearError("Give the input with --input, or on standard input.")
    try:
        return loads(
            sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8) if given == "-" else given.encode("utf-8", "replace")
        )
    except DecodeError as error:
        raise RehearError(f"The input is not JSON: {error}.") from None
