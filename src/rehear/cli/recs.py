"""The `recs` commands."""

from cyclopts import App

from rehear.cli import listening

app = App(name="recs", help="Check music recommendations, from listening history to playlist.", sort_key=100)
for position, command in enumerate(
    (listening.profile, listening.seeds, listening.playlist, listening.generation, listening.check)
):
    app.command(command, sort_key=position)
