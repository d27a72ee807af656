"""Fit the desk's models to `train.csv`. Run it to print the routing model's name, for `--model`."""

import csv
import hashlib
import sys
from pathlib import Path
from typing import Any

import msgspec
from conversation import DESK, Desk, read_desk

import rehear


class Message(msgspec.Struct, forbid_unknown_fields=True):
    """A row of `train.csv`."""

    request: str
    route: str
    """Empty if no queue should take it."""
    lacks: str
    """The ids of the requirements that it does not meet, with spaces between."""


def read_messages(path: Path) -> list[Message]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restkey="a cell too many", restval="")
        try:
            return [msgspec.convert(row, Message) for row in rows]
        except UnicodeDecodeError:
            raise rehear.RehearError(f"Save {path} as UTF-8.") from None
        except (msgspec.ValidationError, csv.Error) as error:
            raise rehear.RehearError(f"{path}, line {rows.line_num}: {error}.") from None


class Learner:
    def __init__(self, desk: Desk, folder: Path) -> None:
        self._desk, self._folder = desk, folder
        self._messages = read_messages(folder / "train.csv")

    def routing_model(self) -> str:
        labelled = [
            ({"request": message.request, "routes": self._desk.routes}, {"suggestedRoute": message.route or None})
            for message in self._messages
        ]
        return self._fitted("route", labelled)

    def clarifying_model(self) -> str:
        ids = [needed.id for needed in self._desk.requirements]
        lacked = {name for message in self._messages for name in message.lacks.split()}
        if unmatched := lacked.symmetric_difference(ids):
            raise rehear.RehearError(
                f"The desk's requirements and the column `lacks` of train.csv must both name {min(unmatched)!r}."
            )

        def verdicts(lacks: list[str]) -> dict[str, str]:
            return {f"checks.{at}.verdict": "missing" if name in lacks else "present" for at, name in enumerate(ids)}

        labelled = [(self._desk.to_clarify(each.request), verdicts(each.lacks.split())) for each in self._messages]
        return self._fitted("clarify", labelled)

    def _fitted(self, recipe: str, labelled: list[tuple[dict[str, Any], dict[str, Any]]]) -> str:
        """The folder is named after what it learnt. An earlier one is kept, since a policy may rest on it."""
        digest = hashlib.sha256(msgspec.json.encode([rehear.__version__, labelled])).hexdigest()
        out = self._folder.resolve() / ".rehear" / f"{recipe}-{digest[:12]}"
        if not out.exists():
            print(f"Fitting `{recipe}` to {len(labelled):,} messages, once.", file=sys.stderr)
            cases = [
                rehear.Case(id=f"row-{row}", input=given, expected=expected)
                for row, (given, expected) in enumerate(labelled, 2)
            ]
            rehear.fit(recipe, cases, out=out)
        return f"local:{out}"


if __name__ == "__main__":
    print(Learner(read_desk(DESK), DESK.parent).routing_model())
