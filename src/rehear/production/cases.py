"""A log's labelled decisions as a case file, for the next model and the next certificate."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rehear.archive.decisions import DecisionLog, Deployment
from rehear.archive.outputs import output_file
from rehear.archive.samples import Draw
from rehear.cases.case import Case
from rehear.cases.content import content_hash
from rehear.cases.reading import read_cases
from rehear.cases.shared import SHARED_KEY
from rehear.cases.source import CaseSource
from rehear.errors import RehearError
from rehear.jsonio import dumps
from rehear.production.labels import Labelling
from rehear.production.sample import own_input, same_policy, shared_inputs, timestamp
from rehear.running.settings import PathLike


def write_cases(
    log: DecisionLog,
    deployment: Deployment,
    labelling: Labelling,
    draws: Sequence[Draw],
    earlier: CaseSource | None,
    path: PathLike,
) -> int:
    """Only a sample of all the traffic can certify a threshold, so beside one every other case is for training."""
    if not (labelled := {case.id: case for case in _labelled(log, deployment.recipe, labelling, draws)}):
        raise RehearError(f"No decision in {log.path} has both its text and its right answer, so there is no case.")
    shared = shared_inputs(deployment)
    cases = [
        replace(case, split="development", input={name: case.input[name] for name in case.input if name not in shared})
        for case in (() if earlier is None else read_cases(earlier))
        if case.split != "held-out" and case.id not in labelled
    ] + list(labelled.values())
    whole = (draw for draw in draws if draw.with_review and same_policy(draw.deployment, deployment))
    if development := [labelled[each.id] for draw in whole for each in draw.decisions if each.id in labelled]:
        kept_back = {content_hash(case.input, {}) for case in development}
        train = (case for case in cases if content_hash(case.input, {}) not in kept_back)
        cases = [*(replace(case, split="train") for case in train), *development]
    with output_file(path) as file:
        if shared:  # On a line of their own, where a new route is easily added.
            file.write(dumps({SHARED_KEY: shared}).decode() + "\n")
        file.writelines(dumps(case).decode() + "\n" for case in cases)
    return len(cases)


def _labelled(log: DecisionLog, recipe: str, labelling: Labelling, draws: Sequence[Draw]) -> Iterator[Case]:
    # An application may have given one id to several decisions. Then the one that was drawn is meant, or the first.
    meant = {decision.id: decision for draw in draws for decision in draw.decisions}
    for logged in log.fetch(labelling.labels):
        decision, deployment = logged.decision, logged.deployment
        is_usable = deployment.recipe == recipe and deployment.has_text and decision.status != "failed"
        if not (is_usable and meant.setdefault(decision.id, decision) == decision):
            continue
        if expected := labelling.judge(decision, deployment).expected:
            rationale = f"Labelled after the decision of {timestamp(decision.time)}."
            yield Case(id=decision.id, input=own_input(logged), expected=expected, rationale=rationale)
