"""`rehear.toml`, or `[tool.rehear]` in `pyproject.toml`."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rehear.errors import RehearError
from rehear.phrasing import did_you_mean
from rehear.policy import SourceMode
from rehear.tomlio import read_table

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]

_OF_ONE_MODEL = ("base_url", "api_key_env", "options", "confidence", "samples")


class _Table(msgspec.Struct, rename="kebab", forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Tolerance(_Table, kw_only=True):
    """How much worse than its baseline a check may be. A rate left out may move by 0.05 live, and by 0 offline."""

    accuracy: Share | None = None
    ready_accuracy: Share | None = None
    review_rate: Share | None = None
    failures: Count | None = None
    graded: Share | None = None
    """The share of their hits, recall or nDCG that lists may lose: by default 0.2 live, and 0 offline."""

    @classmethod
    def of(cls, arguments: dict[str, float]) -> "Tolerance":
        try:
            return msgspec.convert({name.replace("_", "-"): value for name, value in arguments.items()}, cls)
        except msgspec.ValidationError as error:
            raise RehearError(f"That is not a valid tolerance: {error}.") from None


class Options(_Table, kw_only=True):
    """What can be set for the project, for one dataset, and by a command's flags."""

    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    options: dict[str, Any] | None = None
    confidence: str | None = None
    samples: int | None = None
    mode: SourceMode | None = None
    prices: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    max_cases: int | None = None
    max_requests: int | None = None
    tolerance: Tolerance | None = None

    def under(self, other: "Options") -> "Options":
        """These options, with those that `other` sets in their place."""
        own, others = (_given(layer, Options) for layer in (self, other))
        if self.model and other.model not in (None, self.model):  # One model's server and key are not another's.
            own = {name: value for name, value in own.items() if name not in _OF_ONE_MODEL}
        if self.tolerance and other.tolerance:
            others["tolerance"] = msgspec.structs.replace(self.tolerance, **_given(other.tolerance, Tolerance))
        return Options(**own | others)


class DatasetOptions(Options, kw_only=True):
    cases: str | None = None
    """A case file in place of the dataset's own `cases.jsonl`."""
    match: dict[str, str] = {}
    """The rule for each result path, as for `--match`."""
    judge: str | None = None
    rubric: str | None = None
    judge_base_url: str | None = None
    judge_api_key_env: str | None = None


class Config(Options, kw_only=True):
    """Paths are relative to the project's root."""

    datasets: str = "evals"
    evidence: str = "evidence"
    results: str | None = None
    """Where published summaries go, if not under `evidence`."""
    guides: str | None = None
    dataset: dict[str, DatasetOptions] = {}


def read_config(root: Path) -> Config | None:
    file = root / "rehear.toml"
    table = _read_toml(file)
    if table is None:
        file = root / "pyproject.toml"
        table = (_read_toml(file) or {}).get("tool", {}).get("rehear")
    try:
        return None if table is None else msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        keys = [key for kind in (Config, DatasetOptions, Tolerance) for key in kind.__struct_encode_fields__]
        raise RehearError(f"{file} is not a valid configuration: {with_suggestion(error, keys)}.") from None


def with_suggestion(error: Exception, keys: list[str]) -> str:
    unknown = re.search(r"unknown field `(.*?)`", str(error))
    return f"{error}{did_you_mean(unknown[1], set(keys) - {unknown[1]}) if unknown else ''}"


def _read_toml(file: Path) -> dict[str, Any] | None:
    return read_table(file, "configuration") if file.is_file() else None


def _given(table: _Table, kind: type[_Table]) -> dict[str, Any]:
    return {name: value for name in kind.__struct_fields__ if (value := getattr(table, name)) is not None}
