"""A log's labelled decisions as a case file, for the next model and the next certificate."""

from collections.abc import Sequence
from typing import Any

from rehear.archive.decisions import DecisionLog
from rehear.archive.outputs import output_file
from rehear.archive.samples import Draw
from rehear.cases.case import Case
from rehear.cases.shared import SHARED_KEY
from rehear.errors import RehearError
from rehear.jsonio import dumps
from rehear.production.labels import Labelling
from rehear.production.sample import own_input, shared_inputs, timestamp
from rehear.running.settings import PathLike


def write_cases(log: DecisionLog, recipe: str, labelling: Labelling, draws: Sequence[Draw], path: PathLike) -> int:
    """Only a sample of all the traffic can certify a threshold, so beside one every other case is for training."""
    waiting = set(labelling.labels)
    drawn = {decision.id: decision for draw in draws for decision in draw.decisions}
    fair = {decision.id for draw in draws if draw.with_review for decision in draw.decisions} & waiting
    shared: dict[str, Any] = {}
    with output_file(path) as file:
        for logged in log.fetch(labelling.labels):
            decision, deployment = logged.decision, logged.deployment
            is_meant = decision.id in waiting and drawn.get(decision.id, decision) == decision  # An id may be reused.
            if not (is_meant and deployment.recipe == recipe and deployment.has_text) or decision.status == "failed":
                continue
            if not (expected := labelling.judge(decision, deployment).expected):
                continue
            if shared != (shared := shared_inputs(deployment)):
                file.write(dumps({SHARED_KEY: shared}).decode() + "\n")
            case = Case(
                id=decision.id,
                split="train" if fair and decision.id not in fair else "development",
                input=own_input(logged),
                expected=expected,
                rationale=f"Labelled after the decision of {timestamp(decision.time)}.",
            )
            file.write(dumps(case).decode() + "\n")
            waiting.remove(decision.id)
        if len(waiting) == len(labelling.labels):
            raise RehearError(f"No decision in {log.path} has both its text and its right answer, so there is no case.")
    return len(labelling.labels) - len(waiting)
