"""Fixtures with their rendered prompts: all that is asked, whoever does the asking."""

import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from rehear import Case, Provenance, RehearError
from rehear.music.profile import MAX_ROWS, Fixture, TasteProfile
from rehear.music.quality.prompt import (
    COUNT,
    EXAMPLE_ARTIST,
    Prompt,
    as_prompt,
    build_prompt,
    read_prompt,
    recommendation_contract,
)
from rehear.toolkit import describe_error, digest, dumps, load_object, loads, read_file

BUNDLED = Path(__file__).with_name("fixtures.json")
PromptBuilder = Callable[[dict[str, Any]], str | Sequence[Mapping[str, str]]]
"""From a profile, as plain JSON values, to the prompt: text, or a system message and a user message."""
Rows = int | tuple[int, int]
"""How many rows a list must have, or the fewest and the most."""

_COMMAND_SECONDS = 60
_MODEL_WRITTEN = Provenance("author-synthetic", "rehear's bundled profiles, written and labelled by a model.")
_BACKTEST = Provenance("unspecified", "What the listener went on to play.")
_OWN = Provenance("unspecified", "A fixture file.")


def read_fixtures(*paths: str | os.PathLike[str]) -> list[Fixture]:
    """The fixtures of all the files, each a JSON array. Without a file, the bundled ones."""
    one_file = Annotated[list[Fixture], Meta(min_length=1)]
    fixtures = [fixture for path in paths or [BUNDLED] for fixture in read_file(Path(path), one_file, "fixture file")]
    if repeated := [name for name, count in Counter(fixture.id for fixture in fixtures).items() if count > 1]:
        raise RehearError(f"The fixture id {repeated[0]!r} is used more than once.")
    return fixtures


class PromptSuite:
    """`fixtures` are files, and `prompt` is a function, `file.py:name`, `package.module:name` or `cmd:COMMAND`.

    Each is the bundled one by default. `examples` are the artists that your prompt shows as examples.
    """

    def __init__(
        self,
        fixtures: Sequence[str | os.PathLike[str]] = (),
        prompt: PromptBuilder | str | None = None,
        examples: Sequence[str] = (),
        rows: Rows = COUNT,
    ) -> None:
        self.rows = row_bounds(rows)
        self.fixtures = {fixture.id: fixture for fixture in read_fixtures(*fixtures)}
        self.prompts = render({name: fixture.profile for name, fixture in self.fixtures.items()}, prompt, self.rows)
        self.examples = [EXAMPLE_ARTIST, *examples]
        self.contract = recommendation_contract(self.examples, self.rows)
        for name, fixture in self.fixtures.items():
            if problems := self.contract.problems(fixture.expected()):
                raise RehearError(f"The fixture {name!r} is not valid: {problems[0]}.")
        self.fixture_hash = digest(list(self.fixtures.values()))
        self.prompt_hash = digest(list(self.prompts.values()))
        self._provenance = _OWN if fixtures else _MODEL_WRITTEN

    def case(self, case_id: str) -> Case:
        """The prompt is the recipe's and no part of the case, so that runs of two prompts can be compared."""
        fixture = self.fixtures[case_id]
        return Case(
            id=case_id,
            family=fixture.family,
            input={"caseId": case_id, "profile": fixture.profile},
            expected=fixture.expected(),
            rationale=fixture.description.strip() or case_id,
            provenance=_BACKTEST if fixture.later_artists else self._provenance,
            metadata={"cohort": fixture.cohort},
        )


def row_bounds(rows: Rows) -> tuple[int, int]:
    match (rows, rows) if isinstance(rows, int) else rows:
        case [int(least), int(most)] if 1 <= least <= most <= MAX_ROWS:
            return least, most
    raise RehearError(f"--rows is a number from 1 to {MAX_ROWS}, or the fewest and the most, as in 10-15.")


def render(
    profiles: Mapping[str, TasteProfile], prompt: PromptBuilder | str | None, rows: tuple[int, int]
) -> dict[str, Prompt]:
    if prompt is None:
        return {name: build_prompt(profile, rows) for name, profile in profiles.items()}
    builder = _load_builder(prompt) if isinstance(prompt, str) else prompt
    return {name: _build(builder, name, profile) for name, profile in profiles.items()}


def _build(builder: PromptBuilder, case_id: str, profile: TasteProfile) -> Prompt:
    try:
        built = builder(loads(dumps(profile)))
    except (Exception, SystemExit) as error:
        raise RehearError(f"The prompt builder failed on {case_id!r}: {describe_error(error)}") from None
    if (prompt := as_prompt(built)) is None:
        given = "nothing" if isinstance(built, str) else f"a {type(built).__name__}"
        raise RehearError(
            f"The prompt builder must return text, but gave {given} for {case_id!r}. It may also return two messages, "
            'as in [{"role": "system", "content": "..."}, {"role": "user", "content": "..."}].'
        )
    return prompt


def names_file(builder: str) -> bool:
    return builder.rpartition(":")[0].endswith(".py") and not builder.startswith("cmd:")


def _load_builder(name: str) -> PromptBuilder:
    if name.startswith("cmd:"):
        return lambda profile: _ask_command(name.removeprefix("cmd:"), profile)
    if ":" not in name or not callable(builder := load_object(name)):
        raise RehearError("--prompt takes a function, as file.py:name or package.module:name, or 'cmd:COMMAND'.")
    return builder  # type: ignore[no-any-return]


def _ask_command(command: str, profile: dict[str, Any]) -> Any:
    words = shlex.split(command)
    done = subprocess.run(words, input=dumps(profile), capture_output=True, timeout=_COMMAND_SECONDS, check=False)
    if done.returncode:
        raise RehearError(f"exit status {done.returncode}. {done.stderr.decode('utf-8', 'replace').strip()[-300:]}")
    return read_prompt(done.stdout.decode())
