"""The flags that several commands share."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import rehear
from rehear.errors import RehearError

_TITLES = (
    "Model and policy",
    "The run",
    "Reading a spreadsheet",
    "A model as judge, for --match PATH=judge",
    "Where recipes run",
)
MODEL, RUN, COLUMNS, JUDGE, PLACE = (Group(title, sort_key=10 + at) for at, title in enumerate(_TITLES))
"""In the order of the help: the commonest first."""

Repeated = Annotated[list[str] | None, Parameter(json_list=False)]
RecipeArgument = Annotated[
    str,
    Parameter(help="A catalog name, file.toml, file.py:name, package.module:name, a URL, or 'cmd:PROGRAM ARGUMENTS'."),
]
RunArgument = Annotated[Path, Parameter(help="A run's folder.")]
CasesFlag = Annotated[Path, Parameter(help="A case file: CSV, TSV, a workbook, Parquet, JSON Lines or JSON.")]
MatchFlag = Annotated[
    list[str] | None,
    Parameter(
        json_list=False,
        help="PATH=RULE: when an answer counts as its label. exact, text, set, any, near:0.01, judge, file.py:name.",
    ),
]
MarkdownFlag = Annotated[Path | None, Parameter(help="Write a summary for a pull request to this file.")]
JsonFlag = Annotated[bool, Parameter(name="--json", show_default=False, help="Print one JSON object and nothing else.")]


@Parameter(name="*", group=MODEL)
@dataclass(kw_only=True)
class CallFlags:
    model: str | None = None
    """local (the default), jev-*, or PROVIDER:NAME, as in openai:NAME."""
    min_confidence: float | None = None
    """The threshold, from 0 to 1. By default, each case's own or the recipe's."""
    policy: Path | None = None
    """A policy.json. A frozen one also supplies the model."""
    base_url: str | None = None
    """Any compatible server. It gets no key unless --api-key-env names one."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    option: Repeated = None
    """NAME=VALUE to add to each request, as in temperature=0.2. VALUE may be JSON; null removes a field."""
    confidence: str | None = None
    """A chat model's: logprobs (the default), votes, or stated (Anthropic's). A black box's: its path in the answer."""
    samples: int | None = None
    """How many answers vote; 5 by default."""
    retries: int = 2
    """Further attempts after a fault that may pass."""
    timeout: float | None = None
    """Seconds for each attempt, and for a recipe to hang. By default 600 for a chat model, and otherwise 60."""

    def arguments(self) -> dict[str, Any]:
        return self._arguments(self.model or "")

    def _arguments(self, model: str) -> dict[str, Any]:
        from rehear import Model

        options = dict(map(_option, self.option or ()))
        return {
            "model": Model(model, self.base_url, self.api_key_env, options, self.confidence, self.samples),
            "policy": self.policy,
            "min_confidence": self.min_confidence,
            "retries": self.retries,
            "timeout": self.timeout,
        }


@Parameter(name="*", group=JUDGE)
@dataclass(kw_only=True)
class JudgeFlags:
    judge: str | None = None
    """The model that judges. By default, the run's own."""
    rubric: str | None = None
    """When an answer is acceptable, as text or @FILE. By default, when it agrees with the label on all that matters."""
    judge_base_url: str | None = None
    """As --base-url, for the judge."""
    judge_api_key_env: str | None = None
    """As --api-key-env, for the judge."""
    judge_option: Repeated = None
    """As --option, for the judge."""

    def argument(self) -> "rehear.Judge":
        options = dict(map(_option, self.judge_option or ()))
        model = rehear.Model(self.judge or "", self.judge_base_url, self.judge_api_key_env, options)
        return rehear.Judge(model, _text(self.rubric))


def _text(given: str | None) -> str | None:
    try:
        return Path(given[1:]).read_text("utf-8-sig") if given and given.startswith("@") else given
    except (OSError, UnicodeError) as error:
        raise RehearError(f"Cannot read {given} as UTF-8 text: {getattr(error, 'strerror', None) or error}.") from None


@Parameter(name="*", group=PLACE)
@dataclass(kw_only=True)
class PlacementFlags:
    executor: Literal["local", "ray"] = "local"
    """ray spreads recipes, plain functions and the embedded model over processes or machines."""
    ray_address: str | None = None
    """A cluster to join. Without it, a private instance is started."""
    workers: int | None = None
    """How many Ray workers; one for each CPU by default."""


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise RehearError("--option takes NAME=VALUE, as in --option temperature=0.2.")
    return name, _value(f"--option {name}", value)


def _value(flag: str, text: str) -> Any:
    """The value that the text spells as JSON, or else the text itself."""
    try:
        return json.loads(text)
    except ValueError:
        if text.lstrip().startswith(("{", "[")):
            raise RehearError(f"The value of {flag} is not valid JSON. Put it in single quotes.") from None
        return text


@Parameter(name="*", group=COLUMNS)
@dataclass(kw_only=True)
class LayoutFlags:
    null: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The text of a cell that means null, such as '' or none. By default, null."""
    encoding: str = "utf-8"
    """The file's encoding, such as cp1252 or utf-16."""
    no_header: Annotated[bool, Parameter(negative=(), show_default=False)] = False
    """The first row is a case, and the columns are named 1, 2 and so on."""
    separator: str | None = None
    """The character between cells, or tab. By default, the one that gives the header its columns."""
    quote: str = '"'
    """The mark round a cell that holds the separator, or none if no cell is quoted."""
    sheet: str | None = None
    """The sheet of a workbook. By default, the one that has the columns."""
    array: str | None = None
    """The key under which a JSON object holds the cases, such as data or splits.test."""


@Parameter(name="*", group=COLUMNS)
@dataclass(kw_only=True)
class TableFlags(LayoutFlags):
    input: Repeated = None
    """FIELD=COLUMN for each input, as in request=text."""
    expected: Repeated = None
    """PATH=COLUMN for each label, as in suggestedRoute=category."""
    column: Repeated = None
    """PART=COLUMN for id, family, split, rationale, contested, adversarial or metadata.NAME."""
    constant: Repeated = None
    """FIELD=VALUE for an input that every case shares. VALUE is text, JSON, or @FILE for a JSON file."""
    choices: str | None = None
    """An input, such as routes, to fill with every label in the file."""
    rationale: str | None = None
    """Why the labels are right, for cases that do not say."""
    provenance: Literal["author-synthetic", "human-reviewed", "public-dataset", "unspecified"] | None = None
    """How the cases were labelled. It needs --source."""
    source: str | None = None
    """Who or what labelled the cases."""
    json_column: Repeated = None
    """A column of numbers, booleans, lists or objects, where no type says so."""
    text_column: Repeated = None
    """A column of text, whatever its cells look like."""
    unlabelled: Annotated[bool, Parameter(negative=(), show_default=False)] = False
    """There are no labels yet: the run is for `rehear review` to label, or `rehear fit --from` to learn from."""


def table_file(path: Path, flags: LayoutFlags) -> "rehear.CaseFile":
    return rehear.CaseFile(
        path,
        null=flags.null,
        encoding=flags.encoding,
        header=not flags.no_header,
        separator="\t" if flags.separator in ("tab", r"\t") else flags.separator,
        quote=flags.quote,
        sheet=flags.sheet,
        array=flags.array,
    )


def case_source(path: Path, flags: TableFlags | None) -> "rehear.CaseFile":
    flags = flags or TableFlags()
    if flags.provenance and not flags.source:
        raise RehearError("--provenance needs --source, which says who or what labelled the cases.")
    return replace(
        table_file(path, flags),
        input=_pairs("--input", flags.input),
        expected=_pairs("--expected", flags.expected),
        columns=_pairs("--column", flags.column),
        constants={name: _constant(name, text) for name, text in _pairs("--constant", flags.constant).items()},
        choices=flags.choices,
        rationale=flags.rationale,
        provenance=rehear.Provenance(flags.provenance or "unspecified", flags.source) if flags.source else None,
        json_columns=tuple(flags.json_column or ()),
        text_columns=tuple(flags.text_column or ()),
        unlabelled=flags.unlabelled,
    )


def shares(flag: str, texts: list[str] | None) -> dict[str, float] | None:
    """A number alone is for all that are not named. A name may itself hold an equals sign."""
    from rehear.policy import OTHERS

    found: dict[str, float] = {}
    for text in texts or ():
        name, _, number = text.rpartition("=")
        if (name := name or OTHERS) in found:
            raise RehearError(f"{flag} is given twice{'' if name == OTHERS else f' for {name}'}.")
        try:
            found[name] = float(number)
        except ValueError:
            raise RehearError(f"{flag} takes a number, as in 0.95 or NAME=0.99, not {text!r}.") from None
    return found or None


def match_rules(texts: list[str] | None) -> dict[str, str]:
    return _pairs("--match", texts)


def match_words(texts: list[str] | None) -> list[str]:
    """To hand the flags on to the command that is suggested next."""
    return [word for text in texts or () for word in ("--match", text)]


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            form = {"--constant": "FIELD=VALUE", "--match": "PATH=RULE"}.get(flag, "FIELD=COLUMN")
            raise RehearError(f"{flag} takes {form}, not {text!r}.")
        if name in pairs:
            raise RehearError(f"{flag} gives {name} twice.")
        pairs[name] = value
    return pairs


def _constant(name: str, text: str) -> Any:
    from rehear.jsonio import read_file

    if text.startswith("@"):
        return read_file(Path(text[1:]), Any, f"file for --constant {name}")
    return _value(f"--constant {name}", text)
