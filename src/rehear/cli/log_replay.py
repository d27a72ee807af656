"""What `rehear replay` prints for a log of decisions."""

from pathlib import Path

from rehear.phrasing import plural
from rehear.production.replaying import Change, LogReplay
from rehear.reports.text.layout import answer, paragraph, table
from rehear.reports.wording import percent

_SHOWN = 20
_NOW = {
    "ready": "would go through",
    "review": "would go to review",
    "failed": "would fail",
    "needs-call": "need a call that was never made",
    "unrepeatable": "do not repeat, even under their own code and policy",
}
_THEN = {"ready": "went through", "review": "went to review", "failed": "failed"}


def log_replay_text(replay: LogReplay, out: Path | None) -> list[str]:
    share = f" ({percent(replay.changed / replay.decisions)})" if replay.changed else ""
    opening = f"Of {plural(replay.decisions, 'decision')} by {replay.recipe}, {replay.changed:,} would change{share}"
    unknown = replay.need_call + replay.unrepeatable
    blocks = [f"{opening}{f', and of {unknown:,} a replay cannot tell' if unknown else ''}."]
    if replay.moves:
        moves = (
            (move.decisions, _THEN[move.before], _NOW[move.after] + _otherwise(move.before, move.after))
            for move in replay.moves
        )
        listed = sorted(replay.changes, key=lambda change: change.after in ("needs-call", "unrepeatable"))[:_SHOWN]
        blocks += [table("><<", moves), table("<<<", [("Decision", "Was", "Would be"), *map(_row, listed)])]
        if more := replay.changed + unknown - len(listed):
            blocks[-1] += f"\n  ... and {more:,} more{'' if out else '; --out FILE lists them all'}."
    for kind in ("failed", "needs-call", "unrepeatable"):
        if example := next((change for change in replay.changes if change.after == kind), None):
            blocks.append(f"Of those that {_NOW[kind]}, the first is {example.decision_id!r}:\n{example.detail}")
    notes = [f"{plural(count, 'decision')} left out: {reason}." for reason, count in replay.left_out.items()]
    notes += [f"{plural(replay.unlogged, 'decision')} could not be logged."] if replay.unlogged else []
    return [*blocks, *(paragraph(f"Note: {note}") for note in notes), *([f"Wrote {out}."] if out else [])]


def _otherwise(before: str, after: str) -> str:
    return " with another result" if before == after else ""


def _row(change: Change) -> tuple[str, str, str]:
    was = f"{change.before} {answer(change.labels_before, None) if change.labels_before else ''}"
    if change.labels_after == change.labels_before and change.before == change.after:
        return change.decision_id, was, change.detail
    return change.decision_id, was, f"{change.after} {answer(change.labels_after, None) if change.labels_after else ''}"
