"""The `recs` commands."""

from collections.abc import Callable

from cyclopts import App

from rehear.cli import listening, recommendations

app = App(name="recs", help="Check music recommendations, from listening history to playlist.")
_COMMANDS: list[Callable[..., int | None]] = [
    recommendations.prepare,
    recommendations.run,
    recommendations.replay,
    listening.profile,
    listening.seeds,
    listening.playlist,
    listening.generation,
    listening.check,
]
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)
