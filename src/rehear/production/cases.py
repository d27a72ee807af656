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
from rehear.phrasing import plural, some
from rehear.production.labels import Labelling, place_of_sample
from rehear.production.sample import own_input, same_policy, shared_inputs, timestamp
from rehear.running.settings import PathLike

_ONLY_TRAIN = (
    "Every exported case is in the train split, for `rehear fit`. For cases to certify on, draw with "
    "`rehear sample --with-review`, give every decision of that sample its right answer, and export again."
)


def write_cases(
    log: DecisionLog,
    deployment: Deployment,
    labelling: Labelling,
    draws: Sequence[Draw],
    earlier: CaseSource | None,
    path: PathLike,
) -> tuple[int, list[str]]:
    """How many were written, and cautions. Only a whole sample of all the traffic can certify a threshold."""
    if not (labelled := {case.id: case for case in _labelled(log, deployment.recipe, labelling, draws)}):
        raise RehearError(f"No decision in {log.path} has both its text and its right answer, so there is no case.")
    shared = shared_inputs(deployment)
    cases = [
        replace(case, input={name: case.input[name] for name in case.input if name not in shared})
        for case in (() if earlier is None else read_cases(earlier))
        if case.split != "held-out" and case.id not in labelled
    ] + list(labelled.values())
    development, cautions = [], []
    for draw in (draw for draw in draws if draw.with_review and same_policy(draw.deployment, deployment)):
        # Those without a right answer are the mistakes and the hard ones, so the rest would flatter any model.
        if unknown := [each.id for each in draw.decisions if not labelling.judge(each, draw.deployment).expected]:
            cautions.append(
                f"The sample {place_of_sample(log.path, draw)} lacks the right answer of "
                f"{plural(len(unknown), 'decision')}: {some(unknown, 3)}. The rest are not like the traffic, "
                "so they are in the train split."
            )
        else:
            development += [labelled[each.id] for each in draw.decisions if each.id in labelled]
    if not development:
        cautions.append(_ONLY_TRAIN)
    kept_back = {content_hash(case.input, {}) for case in development}
    train = (case for case in cases if content_hash(case.input, {}) not in kept_back)
    cases = [*(replace(case, split="train") for case in train), *development]
    with output_file(path) as file:
        if shared:  # On a line of their own, where a new route is easily added.
            file.write(dumps({SHARED_KEY: shared}).decode() + "\n")
        file.writelines(dumps(case).decode() + "\n" for case in cases)
    return len(cases), cautions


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
