"""The files with which Promptfoo, or any other tool, asks the suite's prompts. The same input gives the same bytes."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rehear import Model, RehearError
from rehear.music.files import keep_out_of_git
from rehear.music.profile import Fixture
from rehear.music.quality.capture import HASH_LABEL
from rehear.music.quality.prompt import Messages, parts_of
from rehear.music.quality.recipe import REVISION
from rehear.music.quality.suite import PromptSuite
from rehear.toolkit import ChatWire, digest, pretty, wire_for

CONFIG, EXPORT = "promptfooconfig.yaml", "promptfoo.json"
DEFAULT_MODELS = (Model("openai:gpt-6-luna"), Model("anthropic:claude-haiku-4-5"))

_NOTE = "Written by rehear recs prepare. A hash identifies what was prepared, not what a model received."
_PROMPTFOO_PREFIXES = {"openai": "openai:chat:", "anthropic": "anthropic:messages:", "openrouter": "openrouter:"}
# Promptfoo renders a variable as a template, loads one that names a file or a package, and drops a final newline.
_ACTIVE = re.compile(r"\{(?=[{%#])|#(?=\})|\A(?=file://|package:)|(?<=\n)\Z")
_SYSTEM = '{% if recommendationSystem %}{"role": "system", "content": {{ recommendationSystem | dump }} }, {% endif %}'
_USER = '{"role": "user", "content": {{ recommendationPrompt | dump }} }'
_ASSERTION = b'''\
"""Written by rehear recs prepare. PROMPTFOO_PYTHON must name a Python that has rehear."""

from pathlib import Path

from rehear.music.quality.assertion import grade


def get_assert(output, context):
    return grade(output, context, Path(__file__).with_name("checks.json"))
'''


class Prepared(NamedTuple):
    manifest: dict[str, Any]
    kept_config: bool
    """The config had been edited, so it was left as it was."""


def prepare(suite: PromptSuite, out: Path, models: Sequence[Model] = ()) -> Prepared:
    """Write the files into `out`, in place of those of an earlier `prepare`."""
    manifest = {
        "schemaVersion": 1,
        "fixtureHash": suite.fixture_hash,
        "promptHash": suite.prompt_hash,
        "checkerVersion": REVISION,
        "cases": [{"id": name, "cohort": fixture.cohort} for name, fixture in suite.fixtures.items()],
        "caseHashes": {name: digest([fixture, suite.prompts[name]]) for name, fixture in suite.fixtures.items()},
        "note": _NOTE,
    }
    expected = {name: fixture.expected() for name, fixture in suite.fixtures.items()}
    files = {
        "manifest.json": pretty(manifest),
        "cases.json": pretty([_test(suite, fixture) for fixture in suite.fixtures.values()]),
        "checks.json": pretty({"scorer": suite.contract.spec(), "expected": expected}),
        "assertion.py": _ASSERTION,
        CONFIG: _signed(_config(suite, models or DEFAULT_MODELS)),
    }
    if kept_config := (out / CONFIG).exists() and _was_edited((out / CONFIG).read_bytes()):
        if models:
            raise RehearError(f"{out / CONFIG} has been edited, so --model cannot replace it. Remove it first.")
        del files[CONFIG]
    ours = (out / "manifest.json").is_file() and _NOTE.encode() in (out / "manifest.json").read_bytes()
    if not ours and (taken := [name for name in files if (out / name).exists()]):
        raise RehearError(f"{out / taken[0]} was not written by `rehear recs prepare`. Choose another --out.")
    keep_out_of_git(out, [*files, CONFIG, EXPORT] if out.exists() else None)
    for name, data in files.items():
        (out / name).write_bytes(data)
    return Prepared(manifest, kept_config)


def _test(suite: PromptSuite, fixture: Fixture) -> dict[str, Any]:
    system, user = parts_of(suite.prompts[fixture.id])
    texts = {"recommendationSystem": system, "recommendationPrompt": user}
    return {
        "description": f"{fixture.id}: {fixture.description}",
        "vars": {
            "caseId": fixture.id,
            "cohort": fixture.cohort,
            **{name: _ACTIVE.sub(r'{{ "\g<0>" }}', text) for name, text in texts.items() if text},
            "fixtureHash": HASH_LABEL + suite.fixture_hash,
            "promptHash": HASH_LABEL + suite.prompt_hash,
        },
        "assert": [{"type": "python", "value": "file://assertion.py"}],
    }


def _config(suite: PromptSuite, models: Sequence[Model]) -> bytes:
    system = _SYSTEM if any(isinstance(prompt, Messages) for prompt in suite.prompts.values()) else ""
    return pretty(  # JSON is YAML too.
        {
            "description": "Recommendation quality",
            # As a message, since Promptfoo drops the blank lines of plain text that it sends to Anthropic.
            "prompts": [f"[{system}{_USER}]"],
            "providers": [_provider(model.resolved()) for model in models],
            "tests": "file://cases.json",
            "evaluateOptions": {"cache": False},
        }
    )


def _provider(model: Model) -> dict[str, Any]:
    wire = wire_for(model)
    if model.vendor not in _PROMPTFOO_PREFIXES or not isinstance(wire, ChatWire):
        raise RehearError(f"For Promptfoo, --model takes {':NAME, '.join(_PROMPTFOO_PREFIXES)}:NAME, not {model.name}.")
    # By default Promptfoo puts reasoning in front of the answer.
    config: dict[str, Any] = {"showThinking": False, **_request_settings(wire)}
    if model.base_url:
        if model.public().base_url != model.base_url:
            raise RehearError("The config is plain text, so --base-url cannot hold a password or a query.")
        # Anthropic's client adds /v1 itself.
        url = model.base_url.rstrip("/").removesuffix("/v1" if model.vendor == "anthropic" else "")
        # Without a key of its own, Promptfoo would send this server the vendor's.
        config |= {"apiBaseUrl": url} | ({} if model.api_key_env else {"apiKey": "none"})
    if model.api_key_env:
        config["apiKeyEnvar"] = model.api_key_env
    return {"id": _PROMPTFOO_PREFIXES[model.vendor] + model.wire_name, "config": config}


def _request_settings(wire: ChatWire) -> dict[str, Any]:
    """What makes Promptfoo send the request of `recs run`. It adds defaults, and drops keys that it does not know."""
    fields = {name: value for name, value in wire.request([]).items() if name not in ("model", "messages")}
    if wire.model.vendor != "anthropic":
        # For what it takes to be a reasoning model, Promptfoo drops max_tokens and sends this instead.
        spare = {"max_completion_tokens": fields["max_tokens"]} if "max_tokens" in fields else {}
        return {"omitDefaults": True, **spare, "passthrough": fields}
    # Unless it knows that the model thinks or has a top_p, Promptfoo sends a temperature. Anthropic's default is 1.
    known: dict[str, Any] = {name: fields[name] for name in ("thinking", "top_p") if name in fields}
    return {**known, **({} if wire.reasons or "top_p" in fields else {"temperature": 1}), "extra_body": fields}


def _signed(config: bytes) -> bytes:
    checksum = hashlib.sha256(config).hexdigest()[:12]
    return f"# Written by rehear recs prepare ({checksum}). Once you edit it, it is left alone.\n".encode() + config


def _was_edited(config: bytes) -> bool:
    return config != _signed(config.partition(b"\n")[2])
