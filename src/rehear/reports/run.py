"""A complete run, as Python users hold it."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from rehear.archive.folder import Folder
from rehear.archive.jev import jev_file
from rehear.archive.judgements import AnswerFinding, JudgementLog
from rehear.archive.records import Checkpoint, Row, RunInfo
from rehear.errors import RehearError
from rehear.policy import Policy
from rehear.reports.flat import flat_rows
from rehear.reports.human_review import human_review
from rehear.reports.report import Report
from rehear.reports.wording import UNLABELLED


class Run:
    """A sealed archive. It can stand wherever the path of one can."""

    def __init__(self, path: str | os.PathLike[str], *, recipe: Any = None, holder: Any = None) -> None:
        self.folder = Folder(Path(path).absolute(), holder)
        self.path = self.folder.path
        self.recipe = recipe
        """The recipe itself, if this process made the run."""

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"<rehear run of {self.info.recipe}: {self.report.correct}/{self.report.cases} correct, in {self.path}>"

    def _repr_html_(self) -> str:
        """For a notebook: the summary that the command prints."""
        from html import escape

        from rehear.reports.html.text import shown
        from rehear.reports.text.summary import summary

        lines = f"{summary(self.report)}\n\nIn {self.path}".split("\n")
        text = "\n".join(escape(shown(line, len(line))) for line in lines)
        # Without these classes, a notebook would set whatever stands between two dollar signs as mathematics.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{text}</pre>'

    @property
    def run_id(self) -> str:
        return self.info.run_id

    @cached_property
    def info(self) -> RunInfo:
        return self.folder.info()

    @cached_property
    def report(self) -> Report:
        return self.folder.document("report.json", Report)

    @cached_property
    def judgement_log(self) -> JudgementLog:
        return JudgementLog(self.path, self.run_id)

    def reviewed_report(self) -> Report:
        """The report, with `human_review` set if anyone has reviewed the run."""
        review = human_review(*self.judgement_log.read())
        if self.info.judge and any(isinstance(each.finding, AnswerFinding) for each in review.judgements):
            from rehear.reports.verdicts import answer_review  # It loads numpy, which other reports do without.

            rows = partial(self.folder.rows, skim=True)
            review.answers = answer_review(self.info, self.report, rows, review.judgements)
        found = review.judgements or review.ignored_lines
        return msgspec.structs.replace(self.report, human_review=review) if found else self.report

    @cached_property
    def policy(self) -> Policy:
        """The frozen policy, for a held-out run or for production."""
        return Policy.read(self.folder.path)

    def rows(self) -> Iterator[Row]:
        """Each case's outcome, in the order in which the cases finished."""
        return self.folder.rows()

    def flat_rows(self) -> Iterator[dict[str, Any]]:
        """The rows with their inputs, one type to a column, for `pandas.DataFrame` or `polars.DataFrame`."""
        return flat_rows(self.folder)

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Each labelled case with its raw requests and responses."""
        return self.folder.checkpoints()


RunSource = Run | str | os.PathLike[str]


def as_runs(given: RunSource | Sequence[RunSource]) -> Sequence[RunSource]:
    return [given] if isinstance(given, Run | str | os.PathLike) else given


def labelled_run(source: RunSource) -> Run:
    """For whatever speaks of right and wrong."""
    if not (run := read_run(source)).info.labelled:
        raise RehearError(UNLABELLED.replace("This run", str(run.path)))
    return run


def read_run(source: RunSource) -> Run:
    """Open a complete run, after checking every file against its manifest. No recipe code runs.

    A `run.json` or `run.json.gz` of jev-recipes, or its folder, is read into a temporary run.
    """
    if not isinstance(source, Run) and jev_file(Path(source)):
        from rehear.reports.converting import convert  # It loads numpy, which a sealed run does without.

        return convert(Path(source))
    run = source if isinstance(source, Run) else Run(source)
    (run.folder if isinstance(source, Run) else Folder(source)).verify()
    return run
