"""What people found when they reviewed a run: a log beside its folder, to which lines are only ever added."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from rehear.archive.files import add_line
from rehear.errors import RehearError
from rehear.jsonio import Record, digest, dumps, loads

FIRST_FORMAT = "rehear-review/1"
FORMAT = "rehear-review/2"
"""It adds verdicts on answers, settling and guidance. Other lines keep the first format, for earlier releases."""

LabelVerdict = Literal["confirmed", "corrected", "unsure"]
AnswerVerdict = Literal["right", "wrong", "unsure"]
Identity = Literal["correct", "misdescribed", "nonexistent"]


class LabelFinding(Record, tag="label", tag_field="kind", omit_defaults=True, kw_only=True):
    verdict: LabelVerdict | None = None
    """None withdraws an earlier verdict."""
    was: dict[str, Any] | None = None
    expected: dict[str, Any] | None = None
    """For a correction, the case's answer key as it was and as it should be.

    In a case without a label, the run's answer stands for what it was, and a confirmation has `expected` too.
    """
    overrules: list[str] = []
    """Where it settles a disagreement, the `fingerprint` of each verdict that its author had before them."""


class ItemFinding(Record, tag="item", tag_field="kind", omit_defaults=True, kw_only=True):
    """About one row of a list. A question that is None has not been answered."""

    item: int
    """Its position among the list's valid rows, from 0."""
    name: str
    identity: Identity | None = None
    fits: bool | None = None
    interests: dict[str, bool] = {}
    """Whether it serves each of a profile's separate interests."""
    unfamiliar: bool | None = None
    preview: bool | None = None
    exported: bool | None = None


class AnswerFinding(Record, tag="answer", tag_field="kind", omit_defaults=True, kw_only=True):
    """About an answer that a judge marked."""

    shown: str
    """A digest of the input, the reference and the answer."""
    verdict: AnswerVerdict | None = None
    """None withdraws an earlier verdict."""
    overrules: list[str] = []


Finding = LabelFinding | ItemFinding | AnswerFinding


class Judgement(Record, omit_defaults=True, kw_only=True):
    """Each line names its format and its run, so that several people's logs can simply be joined."""

    format: str
    run_id: str
    case_id: str
    reviewer: str
    at: str
    finding: Finding
    note: str = ""
    change: str = ""
    """The id that a review page gave the change, so that it is applied once however often it is sent."""
    guided: bool = False
    """rehear chose the case for its confidence, so it is no part of a random sample."""

    @property
    def subject(self) -> tuple[str, int | Literal["answer"] | None]:
        if isinstance(self.finding, AnswerFinding):
            return self.case_id, "answer"
        return self.case_id, self.finding.item if isinstance(self.finding, ItemFinding) else None

    @property
    def fingerprint(self) -> str:
        return digest([self.case_id, self.reviewer, self.finding])[:16]

    @property
    def overrules(self) -> list[str]:
        return [] if isinstance(self.finding, ItemFinding) else self.finding.overrules

    @property
    def has_answers(self) -> bool:
        found = self.finding
        if not isinstance(found, ItemFinding):
            return found.verdict is not None
        return found != ItemFinding(item=found.item, name=found.name)


def not_overruled(judgements: Iterable[Judgement]) -> list[Judgement]:
    judgements = list(judgements)
    overruled = {fingerprint for judgement in judgements for fingerprint in judgement.overrules}
    return [judgement for judgement in judgements if not overruled or judgement.fingerprint not in overruled]


class UnwritableLog(RehearError):
    """The judgement itself is sound, and may be given again."""


class _Versioned(Record):
    format: str


class JudgementLog:
    def __init__(self, run_folder: Path, run_id: str) -> None:
        real = run_folder.resolve()
        self.path = real.with_name(f"{real.name}.review.jsonl")
        self.run_id = run_id

    def read(self) -> tuple[list[Judgement], int]:
        """Each reviewer's last word on each subject, and how many lines are torn or of another run.

        They are in the order in which their findings were made. A later note on a finding does not renew it.
        """
        judgements, ignored = self.history()
        last: dict[object, Judgement] = {}
        for judgement in sorted(judgements, key=lambda judgement: judgement.at):
            key = judgement.reviewer, judgement.subject
            if key in last and dumps(last[key].finding) != dumps(judgement.finding):
                del last[key]
            last[key] = judgement
        return list(last.values()), ignored

    def history(self) -> tuple[list[Judgement], int]:
        """As `read`, but every line, in the order of the file."""
        judgements, ignored = [], 0
        if self.path.is_file():
            with self.path.open("rb") as file:
                for line in filter(bytes.strip, file):
                    if (judgement := self._decode(line)) and judgement.run_id == self.run_id:
                        judgements.append(judgement)
                    else:
                        ignored += 1
        return judgements, ignored

    def size(self) -> int:
        """It grows with every judgement, whoever makes it."""
        return self.path.stat().st_size if self.path.is_file() else 0

    def _decode(self, line: bytes) -> Judgement | None:
        try:
            if (written := loads(line, _Versioned).format) not in (FIRST_FORMAT, FORMAT):
                raise RehearError(f"{self.path} has the format {written!r}. Upgrade rehear to read it.")
            return loads(line, Judgement)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    def append(self, judgement: Judgement) -> None:
        try:
            add_line(self.path, dumps(judgement))
        except OSError as error:
            raise UnwritableLog(f"Cannot write {self.path}: {error.strerror}.") from None
