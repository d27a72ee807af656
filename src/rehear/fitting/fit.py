"""`fit`: from labelled cases or recorded runs to a model's folder."""

import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from rehear.archive.decisions import DecisionLog, is_decision_log
from rehear.archive.outputs import outside_any_run
from rehear.cases.source import CaseSource
from rehear.errors import RehearError
from rehear.fitting.gathering import Gathering, LeftOut
from rehear.fitting.learning import Encoding, FittedQuestion, learn
from rehear.jsonio import Record
from rehear.models.fitted import Card, fitted_files, read_fitted
from rehear.models.local import load_encoder
from rehear.recipes.loading import RecipeSource
from rehear.recipes.matching import Match
from rehear.reports.run import RunSource, as_runs, read_run
from rehear.running.engine import on_one_loop
from rehear.running.settings import CallSettings, OnProgress, PathLike, Setup, taking


@dataclass(frozen=True)
class FitSettings:
    recipe: RecipeSource
    cases: CaseSource | None = None
    """Their `train` split is learnt, or all of them if they are not split."""
    _: KW_ONLY
    out: PathLike
    """A new folder, to use as `model="local:FOLDER"`."""
    from_runs: RunSource | Sequence[RunSource] = ()
    """Development runs or logs of decisions, whose answers are learnt except where a reviewer has given a label."""
    match: Match | None = None
    """For labels that cannot be read without their rule, such as cells that list tags or accepted answers."""
    encoder: str | None = None
    """A hub name or a folder. By default, the embedded model's."""
    max_requests: int = 1000
    """How many of the recipe's own `ctx.call`s may be made. No model is called."""
    progress: OnProgress | None = None


class Fitted(Record):
    model: str
    """What to give as the model."""
    name: str
    """What it answers under, which is a digest of all that it is."""
    encoder: str
    cases: int
    """That were learnt from."""
    from_train_split: bool
    left_out: list[LeftOut]
    questions: list[FittedQuestion]


@taking(FitSettings)
@on_one_loop()
def fit(settings: FitSettings) -> Fitted:
    """Learn to answer a recipe's questions, and write a model that needs no key and no network.

    The cases that it learnt from, and their families, never count towards a certificate.
    """
    if settings.cases is None and not settings.from_runs:
        raise RehearError("fit needs --cases with labels, or --from with a run or a log whose answers to learn.")
    if (out := outside_any_run(settings.out)).exists():
        raise RehearError(f"{settings.out} already exists, and a policy may rest on it. Choose another --out.")
    setup = Setup(CallSettings(settings.recipe), watched=False)
    if setup.subject.black_box:
        raise RehearError(
            "A function, a URL or a command asks no model that rehear could stand in for. Fit a recipe, such as "
            "`route`, on its cases, or on its answers with --from RUN."
        )
    logs = [DecisionLog(log) for log in as_runs(settings.from_runs) if is_decision_log(log)]
    runs = [read_run(run) for run in as_runs(settings.from_runs) if not is_decision_log(run)]
    if held_out := next((run for run in runs if run.info.split == "held-out"), None):
        raise RehearError(f"{held_out.path} is a held-out run. Learning from it would use its cases up.")
    encoder = load_encoder(settings.encoder)  # Its weights load while the cases are read.
    gathering = Gathering(setup, settings.max_requests, settings.match)
    gathering.take(settings.cases, runs, logs)
    lessons = gathering.examples.lessons()
    if all(len({example.answer for example in lesson.examples}) < 2 for lesson in lessons.values()):
        raise RehearError("Every case has the same answer, so there is nothing to tell apart.")
    encoder.session()
    learnt = learn(lessons, Encoding(encoder, settings.progress))
    source = encoder.source
    if source and Path(source).is_dir():
        source = f"./{Path(os.path.relpath(source, out)).as_posix()}"
    cards = [regression.card for regression in learnt.regressions]
    card = Card(
        recipe=setup.recipe.name, encoder=encoder.name, encoder_source=source, regressions=cards, heads=learnt.heads
    )
    _write(out, fitted_files(card, learnt.regressions, learnt.contents, gathering.examples.families))
    return Fitted(
        f"local:{os.fspath(settings.out)}",
        read_fitted(out).name,
        encoder.name,
        gathering.examples.cases,
        gathering.from_train_split,
        list(gathering.left_out.values()),
        learnt.questions,
    )


def _write(out: Path, files: Mapping[str, bytes]) -> None:
    """The folder appears whole or not at all."""
    draft = out.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.mkdir(parents=True)
        for name, content in files.items():
            (draft / name).write_bytes(content)
        draft.rename(out)
    except OSError as error:
        raise RehearError(f"Cannot write {out}: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
