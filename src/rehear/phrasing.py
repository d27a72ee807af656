"""The turns of phrase that messages share."""

import re
from collections.abc import Iterable, Sequence


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[str], limit: int, separator: str = ", ") -> str:
    """The first few, and dots for the rest."""
    return separator.join([*items[:limit], "..."] if len(items) > limit else items)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing when no known word is close."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    closest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[closest[0]]!r}?)" if closest else ""


_ARGUMENTS = {"option": "options", "constant": "constants", "column": "columns", "from": "from_runs"}
_SWITCHES = "resume|offline|allow-changed-recipe|featured|write-evidence|replace"
_MODEL_FIELDS = "base-url|api-key-env|confidence|samples|option"
_VALUE = r"[A-Z][A-Z_]+\b|N\b|X\b|\d[\d.]*\d\b|\d\b|\S*[/:]\S*[^\s.,;)`]|votes|stated|logprobs|ray|held-out|development"
_OPTION = re.compile(r"(?<![\w'\"/=-])--option (?!to\b)(\w+)(?:=([\w.-]*\w))?")
_PAIR = re.compile(r"--(input|expected) ([\w.]+)=(COLUMN)")
_MATCH = re.compile(r"--match ([^\s=]+)=([^\s`]*[^\s`.,])")
_COLUMNS = re.compile(r"--(json|text)-column ('[^']*'|[^\s']+)((?: --\1-column (?:'[^']*'|[^\s']+))*)")
_SPELT_OUT = {
    "--judge-base-url": "Judge(Model(base_url=...))",
    "--judge openai:NAME": "judge=Judge('openai:NAME')",
    "--rubric": "`Judge.rubric`",
    "--no-header": "header=False",
    "--quote none": "quote='none'",
    "--null ''": "null=''",
}
_FLAG = re.compile(rf"(?<![\w'\"/=-])--([a-z][a-z-]*[a-z])(?: (?<!resume )(?<!offline )({_VALUE}))?")
_COMMAND = re.compile(r"`rehear ([a-z]+)((?: [^`]*)? --[^`]*)`")


def in_python(message: str) -> str:
    """Advice that was written for the command line, with each flag as the argument that does the same."""

    def call(found: re.Match[str]) -> str:
        arguments = ", ".join(part.strip() for part in re.split(r"(?= --)", found[2]) if part.strip())
        return f"`rehear.{found[1]}({arguments})`"

    def option(found: re.Match[str]) -> str:
        value = {"null": "None", "true": "True", "false": "False"}.get(found[2], found[2])
        return f"Model(options={{{found[1]!r}: {_literal(value) if value else '...'}}})"

    def argument(found: re.Match[str]) -> str:
        flag, value = found[1], found[2]
        name = _ARGUMENTS.get(flag, flag).replace("-", "_")
        if re.fullmatch(_SWITCHES, flag):
            return f"{name}=True" + (f" {value}" if value else "")
        if re.fullmatch(_MODEL_FIELDS, flag):
            return f"Model({name}={_literal(value) if value else '...'})"
        return f"{name}={_literal(value)}" if value else f"`{name}`"

    def columns(found: re.Match[str]) -> str:
        names = [name.strip("'") for name in (found[2] + found[3]).split(f" --{found[1]}-column ")]
        return f"{found[1]}_columns={names}"

    if "--" not in message:
        return message
    for flag, spelt in _SPELT_OUT.items():
        message = message.replace(flag, spelt)
    message = _COLUMNS.sub(columns, message)
    message = _PAIR.sub(lambda found: f"{found[1]}={{{found[2]!r}: {found[3]}}}", message)
    message = _MATCH.sub(
        lambda found: f"match={{{_literal(found[1])}: {_literal(found[2])}}}", _COMMAND.sub(call, message)
    )
    message = _FLAG.sub(argument, _OPTION.sub(option, message))
    return message.replace("the command with", "the call with").replace("`rehear evaluate` command", "call")


def _literal(value: str) -> str:
    return value if re.fullmatch(r"[A-Z_]+|\d[\d.]*|None|True|False", value) else repr(value)
