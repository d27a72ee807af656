"""Fixtures with their rendered prompts: all that is asked, whoever does the asking."""

import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from rehear import Case, Provenance, RehearError
from rehear.music.profile import Fixture
from rehear.music.quality.prompt import EXAMPLE_ARTIST, build_prompt, recommendation_contract
from rehear.toolkit import describe, digest, dumps, load_object, loads, read_file

BUNDLED = Path(__file__).with_name("fixtures.json")
PromptBuilder = Callable[[dict[str, Any]], str]
"""From a profile, as plain JSON values, to the prompt."""

_COMMAND_SECONDS = 60
_MODEL_WRITTEN = Provenance("author-synthetic", "rehear's bundled profiles, written and labelled by a model.")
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
    ) -> None:
        self.fixtures = {fixture.id: fixture for fixture in read_fixtures(*fixtures)}
        builder = _load_builder(prompt) if isinstance(prompt, str) else prompt
        self.prompts = {name: _render(builder, fixture) for name, fixture in self.fixtures.items()}
        self.examples = [EXAMPLE_ARTIST, *examples]
        self.contract = recommendation_contract(self.examples)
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
            input={"caseId": case_id, "profile": fixture.profile},
            expected=fixture.expected(),
            rationale=fixture.description.strip() or case_id,
            provenance=self._provenance,
            metadata={"cohort": fixture.cohort},
        )


def _render(builder: PromptBuilder | None, fixture: Fixture) -> str:
    if builder is None:
        return build_prompt(fixture.profile)
    try:
        prompt = builder(loads(dumps(fixture.profile)))
    except (Exception, SystemExit) as error:
        raise RehearError(f"The prompt builder failed on {fixture.id!r}: {describe(error)}") from None
    if not isinstance(prompt, str) or not prompt.strip():
        given = "nothing" if isinstance(prompt, str) else f"a {type(prompt).__name__}"
        raise RehearError(f"The prompt builder must return text, but gave {given} for {fixture.id!r}.")
    return prompt


def _load_builder(name: str) -> PromptBuilder:
    if name.startswith("cmd:"):
        return lambda profile: _ask_command(name.removeprefix("cmd:"), profile)
    if ":" not in name or not callable(builder := load_object(name)):
        raise RehearError("--prompt takes a function, as file.py:name or package.module:name, or 'cmd:COMMAND'.")
    return builder  # type: ignore[no-any-return]


def _ask_command(command: str, profile: dict[str, Any]) -> str:
    words = shlex.split(command)
    done = subprocess.run(words, input=dumps(profile), capture_output=True, timeout=_COMMAND_SECONDS, check=False)
    if done.returncode:
        raise RehearError(f"exit status {done.returncode}. {done.stderr.decode('utf-8', 'replace').strip()[-300:]}")
    return done.stdout.decode()
