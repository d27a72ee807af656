"""From what each music service says about a listener to one taste profile."""

from rehear.music.listening.analysis import analyze
from rehear.music.listening.snapshots import (
    Activity,
    Snapshot,
    SourceArtist,
    membership_snapshot,
    ranked_snapshot,
    take_snapshots,
)

__all__ = [
    "Activity",
    "Snapshot",
    "SourceArtist",
    "analyze",
    "membership_snapshot",
    "ranked_snapshot",
    "take_snapshots",
]
