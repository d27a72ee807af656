"""Marking one case's results, with a judge's verdict on each answer that needs one."""

from collections.abc import Mapping
from typing import Any

from rehear.cases.case import Case, without_threshold
from rehear.errors import ModelError
from rehear.jsonio import canonical, same
from rehear.models.exchange import Exchange
from rehear.models.protocols import wire_for
from rehear.models.questions import Choice
from rehear.models.wire import Wire
from rehear.recipes.context import Threshold
from rehear.recipes.judge import RIGHT, SettledJudge
from rehear.running.recording import RecipeRun, Recording, Source
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.scorer import Mark


def judge_wire(judge: SettledJudge) -> Wire:
    wire = wire_for(judge.model)
    wire.is_judge = True
    return wire


class Judging:
    """The judge's calls go in the case's recording, like the recipe's. Each distinct answer is put to it once."""

    def __init__(
        self, judge: SettledJudge, wire: Wire, key: AnswerKey, case: Case, recording: Recording, source: Source | None
    ) -> None:
        self.used: list[Exchange] = []
        self._judge, self._wire, self._key = judge, wire, key
        self._case, self._recording, self._source = case, recording, source
        self._verdicts: dict[bytes, bool | None] = {}

    async def mark(self, result: Any, others: Mapping[str, bool] | None = None) -> tuple[Mark, list[str]]:
        """With the paths on which the judge failed, which count as wrong. `others` are verdicts already known.

        Raises `Stopped` or `Unrecorded`.
        """
        expected, verdicts = self._case.expected, dict[str, bool | None](others or {})
        for path, answer in self._key.mark(result, expected, others).actual.items():
            if self._key.matcher(path).is_judge:
                if (asked := canonical([path, answer])) not in self._verdicts:
                    self._verdicts[asked] = same(answer, expected[path]) or await self._ask(path, answer)
                verdicts[path] = self._verdicts[asked]
        mark = self._key.mark(result, expected, {path: bool(verdict) for path, verdict in verdicts.items()})
        return mark, [path for path, verdict in verdicts.items() if verdict is None]

    async def _ask(self, path: str, answer: Any) -> bool | None:
        state = self._judge.state(without_threshold(self._case.input), path, self._case.expected[path], answer)
        asking = RecipeRun(Wire(self._wire.model), self._recording, Threshold(None), self._source)
        try:
            verdict = (await asking.ask(self._wire, state, {"verdict": self._judge.question()}))["verdict"]
        except ModelError:
            for exchange in asking.used:  # So that `--reuse` asks again.
                exchange.reject()
            return None
        finally:
            asking.save()
            self.used += asking.used
        return isinstance(verdict, Choice) and verdict.choice == RIGHT
