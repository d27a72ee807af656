"""Putting cases in order of time, from a column of dates as people write them."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from dateutil import parser

from rehear.cases.case import Case
from rehear.cases.source import CaseFile, CaseSource
from rehear.errors import RehearError
from rehear.jsonio import preview

_TIME = "(time)"
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-])(\d\d?)\2\d\d")
_UNSAID = datetime(4, 1, 1)


def with_time(cases: CaseSource, column: str) -> CaseSource:
    """A file with columns is read with one more. Any other source has its times in the cases' metadata or input."""
    if isinstance(cases, str | os.PathLike) and not isinstance(cases, CaseFile):
        cases = CaseFile(cases)
    if not (isinstance(cases, CaseFile) and cases.mapping):
        return cases
    return dataclasses.replace(cases, columns={**cases.columns, f"metadata.{_TIME}": column})


def without_time(case: Case) -> Case:
    return msgspec.structs.replace(case, metadata={key: value for key, value in case.metadata.items() if key != _TIME})


def times_in(cases: Iterable[Case], column: str) -> list[float]:
    name, values = column.removeprefix("metadata.").removeprefix("input."), []
    for case in cases:
        if (value := case.metadata.get(_TIME, case.metadata.get(name, case.input.get(name)))) in (None, ""):
            raise RehearError(f"--by needs a time for every case, and {case.id!r} has no {column!r}.")
        values.append(value)
    try:
        return _times(values)
    except ValueError as error:
        raise RehearError(f"The column {column!r} {error}.") from None


def _times(values: Sequence[Any]) -> list[float]:
    """Numbers as they are, and dates as seconds, in UTC unless they say otherwise. Raises `ValueError`."""
    texts = [str(value).strip() for value in values]
    if all(map(_NUMBER.fullmatch, texts)):
        return [float(text.replace(",", ".")) for text in texts]
    day_first = _is_day_first(texts)
    seconds = {text: _seconds(text, day_first) for text in dict.fromkeys(texts)}
    return [seconds[text] for text in texts]


def _is_day_first(texts: Sequence[str]) -> bool:
    """The whole column must show it, since dateutil would guess anew for each date."""
    dates = [match for text in texts if (match := _DAY_AND_MONTH.search(text))]
    day_first = next((date for date in dates if int(date[1]) > 12 or date[2] == "."), None)
    month_first = next((date for date in dates if int(date[3]) > 12), None)
    if day_first and month_first and day_first is not month_first:
        raise ValueError(f"mixes days first ({day_first.string}) with months first ({month_first.string})")
    if not (day_first or month_first) and (unclear := next((date for date in dates if date[1] != date[3]), None)):
        raise ValueError(f"holds {unclear.string}, which could give its day or its month first; write 2027-01-31")
    return not month_first


def _seconds(text: str, day_first: bool) -> float:
    moment = _UNSAID
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        with suppress(ValueError, OverflowError):
            moment = parser.parse(text, default=_UNSAID, dayfirst=day_first and bool(_DAY_AND_MONTH.search(text)))
    if moment.year == _UNSAID.year:
        raise ValueError(f"holds {preview(text, 40)}, which is not a date with a year, as 2027-01-31 is")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
