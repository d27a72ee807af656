"""What must hold before held-out cases are evaluated."""

from rehear.archive.folder import Folder
from rehear.cases.selection import Selection
from rehear.errors import RehearError
from rehear.phrasing import plural, some
from rehear.policy import Policy, SelectedOn


def require_frozen(policy: Policy) -> SelectedOn:
    if policy.selected_on is None:
        raise RehearError(
            "A held-out run needs a policy that was frozen on a development run. "
            "Evaluate the development split first, then pass its policy: --policy RUN/policy.json."
        )
    return policy.selected_on


def require_unseen(selection: Selection, policy: Policy) -> None:
    """Refuse held-out cases, or relatives of them, on which the policy was chosen."""
    selected_on = require_frozen(policy)
    folder = _development_run(policy, selected_on)
    if folder is None:
        # Validation has already shown that this file's two splits share nothing.
        if selection.fingerprints["development"].input == selected_on.input_fingerprint:
            return
        raise RehearError(
            "Cannot tell whether the policy was chosen on any of these held-out cases: its development run is not "
            "beside it, and this file's development cases are not that run's. Pass the policy.json inside the run."
        )
    inputs, families = set(), set()
    for row in folder.rows():
        inputs.add(row.input_hash)
        families.add(row.family)
    families.discard(None)
    if shared := [case.id for case, _, input_hash in selection if input_hash in inputs or case.family in families]:
        raise RehearError(
            f"The development run that chose this policy held {plural(len(shared), 'case')} of the held-out split, "
            f"or their families: {some([*map(repr, shared)], 5)}. "
            "Move them back to the development split."
        )


def _development_run(policy: Policy, selected_on: SelectedOn) -> Folder | None:
    if policy.folder is None or not (policy.folder / "run.json").exists():
        return None
    folder = Folder(policy.folder)
    if folder.manifest().run_id != selected_on.run_id:
        return None
    folder.verify()
    return folder
