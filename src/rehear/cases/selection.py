"""Validating a whole case file, and holding one split of it for a run."""

import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple, Self, get_args

import msgspec

from rehear.cases.case import THRESHOLD_KEY, Case, CaseSplit, Provenance, recipe_input
from rehear.cases.content import Contents
from rehear.cases.fingerprints import Fingerprinter
from rehear.cases.parsing import Entry
from rehear.cases.reading import CaseReader
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor
from rehear.errors import InvalidCases, RehearError, describe_error
from rehear.jsonio import dumps, loads, preview
from rehear.recipes.calling import Signature
from rehear.recipes.matching import Match, scorer_for
from rehear.recipes.recipe import Recipe
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import Matchers, require_labelled
from rehear.scoring.scorer import Scorer


class Selected(NamedTuple):
    case: Case
    input_hash: str


class _Spooled(msgspec.Struct, array_like=True, gc=False):
    case: Case
    """With null for each value that `shared` stands for."""
    shared: dict[str, int]
    input_hash: str


_SPLITS: tuple[CaseSplit, ...] = get_args(CaseSplit)
_READ_AT_ONCE = 2**16


class SelectedCases:
    """The validated cases of one split.

    They are copied to a private temporary file, so that memory stays flat and an edit to the case file during a
    long run cannot reach it.
    """

    def __init__(
        self,
        source: CaseSource,
        recipe: Recipe[Any, Any],
        split: CaseSplit,
        redactor: Redactor,
        signature: Signature | None = None,
        matchers: Matchers | None = None,
        *,
        labelled: bool = True,
    ) -> None:
        scorer = scorer_for(recipe, matchers)
        self.reading = reading = CaseReader(source, recipe, signature, matchers)
        self._paths: set[str] = set()
        self.split = split
        self.labelled = labelled and not (reading.file and reading.file.unlabelled)
        self.counts: Counter[CaseSplit] = Counter()
        self.provenance: Counter[Provenance] = Counter()
        self.contents = Contents()
        """Of every split."""
        self._only: set[str] | None = None
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed on leaving the `with` block
        fingerprinters = {name: Fingerprinter(reading.shared) for name in _SPLITS}
        crossings = _Crossings(reading.unit)
        problems: list[tuple[Entry, str]] = []
        try:
            for entry in reading:
                found = entry.problems
                if case := entry.case:
                    found += recipe_problems(case, recipe, scorer, labelled=self.labelled)
                    found += crossings.problems(entry, case)
                    self._paths.update(case.expected if matchers else ())
                    found += self._keep(case, fingerprinters[case.split].add(case), redactor)
                if found:
                    problems += [(entry._replace(case=None), problem) for problem in found]
            self.contents.settle(self.every_case())
            if self.contents.has_copies:
                problems += crossings.copies(zip(self.every_case(), self.contents.hashes, strict=True))
            if problems:
                problems.sort(key=lambda problem: problem[0].number)
                raise InvalidCases(
                    [(redactor.text(reading.place(entry)), redactor.text(text)) for entry, text in problems]
                )
            if not self.counts:
                raise RehearError(f"There are no cases{f' in {reading.file}' if reading.file else ''}.")
        except BaseException:
            self._spool.close()
            raise
        self.fingerprints = {name: fingerprinter.result() for name, fingerprinter in fingerprinters.items()}

    def _keep(self, case: Case, input_hash: str, redactor: Redactor) -> list[str]:
        self.counts[case.split] += 1
        if case.split == self.split:
            self.provenance[case.provenance] += 1
        self.contents.add(case)
        keys = self.reading.shared.keys(case.input)
        bare = msgspec.structs.replace(case, input=case.input | dict.fromkeys(keys)) if keys else case
        self._spool.write(b"%c%b\n" % (case.split == self.split, dumps(_Spooled(bare, keys, input_hash))))
        if redactor.data(encoded := dumps(self.to_encode(case))) != encoded:
            return ["holds a credential from the environment, which must not be archived"]
        return []

    def require_labelled(self, match: Match | None) -> None:
        require_labelled([path for path, rule in (match or {}).items() if rule and self.labelled], self._paths)

    def sample(self, size: int) -> set[str]:
        """The ids of whole families, of at most `size` cases in all. The order of the file plays no part."""
        families: defaultdict[bytes, list[str]] = defaultdict(list)
        for case, input_hash in self:
            family = self.families.get(case.id, case.family) or input_hash
            families[sha256(dumps(["sample", family])).digest()[:12]].append(case.id)
        chosen: set[str] = set()
        for _, ids in sorted(families.items()):
            chosen.update(ids if len(chosen) + len(ids) <= size else ())
        if not chosen:
            least = min(map(len, families.values()))
            raise RehearError(f"A sample holds whole families, and the smallest needs --sample {least}.")
        return chosen

    def narrow(self, ids: set[str]) -> None:
        """Leave only these cases in the split. What all cases share is still known from the whole file."""
        self._only = ids
        fingerprinter = Fingerprinter(self.reading.shared)
        self.provenance.clear()
        for case in self.cases():
            fingerprinter.add(case)
            self.provenance[case.provenance] += 1
        self.counts[self.split], self.fingerprints[self.split] = self.provenance.total(), fingerprinter.result()
        self.families = Contents.of(self.cases(), self.cases()).families(self.cases())

    def to_encode(self, case: Case) -> Case:
        """A case with the same JSON, in which that of its shared inputs is ready made."""
        given = self.reading.shared.encoded(case.input)
        return case if given is case.input else msgspec.structs.replace(case, input=given)

    @cached_property
    def families(self) -> dict[str, str]:
        """By id, the family of each case that copies of an input tie to others."""
        return self.contents.families(self.every_case())

    def __len__(self) -> int:
        return self.counts[self.split]

    def __iter__(self) -> Iterator[Selected]:
        whole = (self._restored(line) for line in self._lines() if line[0])
        return whole if (only := self._only) is None else (each for each in whole if each.case.id in only)

    def cases(self) -> Iterator[Case]:
        return (selected.case for selected in self)

    def every_case(self) -> Iterator[Case]:
        """Of every split."""
        return (self._restored(line).case for line in self._lines())

    def _restored(self, line: bytes) -> Selected:
        spooled = loads(line[1:], _Spooled)
        if spooled.shared:
            spooled.case.input.update(self.reading.shared.values(spooled.shared))
        return Selected(spooled.case, spooled.input_hash)

    def _lines(self) -> Iterator[bytes]:
        """Each reader keeps its own place, so that one may start while another is under way."""
        place = 0
        while self._spool.seek(place) == place and (lines := self._spool.readlines(_READ_AT_ONCE)):
            place = self._spool.tell()
            yield from lines

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._spool.close()


def input_problem(given: dict[str, Any], recipe: Recipe[Any, Any]) -> tuple[Any, str | None]:
    """The input as the recipe's type, or why it is not valid."""
    if THRESHOLD_KEY in given and not (type(own := given[THRESHOLD_KEY]) in (int, float) and 0 <= own <= 1):
        return None, f"input.{THRESHOLD_KEY} must be a number from 0 to 1, not {preview(own)}"
    input_type = recipe.input_type
    try:
        return loads(recipe_input(given), input_type), None
    except msgspec.ValidationError as error:
        return None, f"invalid input: {' '.join(str(error).split())}"
    except Exception as error:  # From the input type's own checks, such as an assert.
        return None, f"invalid input: {describe_error(error)}"


def recipe_problems(case: Case, recipe: Recipe[Any, Any], scorer: Scorer, *, labelled: bool = True) -> list[str]:
    problems = scorer.problems(case.expected) if labelled else []
    given, problem = input_problem(case.input, recipe)
    if problem is None and not problems and recipe.check:
        keys = scorer.readings(case.expected) if isinstance(scorer, AnswerKey) and scorer.matchers else [case.expected]
        try:
            problem = next(filter(None, (recipe.check(given, key) for key in keys)), None)
        except Exception as error:
            problem = f"the recipe's check failed: {describe_error(error)}"
    return problems if problem is None else [problem, *problems]


class _Crossings:
    """Finds a repeated id, and a family or an input that is in two splits."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self._ids: dict[str, int] = {}
        # A place is an entry's number and its split in one integer: half the memory of a pair.
        self._families: dict[str, int] = {}
        self._places = array("q")

    def problems(self, entry: Entry, case: Case) -> list[str]:
        problems = []
        if (first := self._ids.setdefault(case.id, entry.number)) != entry.number:
            problems.append(f"the id is already used at {self.unit} {first}")
        self._places.append(here := entry.number * len(_SPLITS) + _SPLITS.index(case.split))
        if case.family is not None and (where := self._apart(self._families.setdefault(case.family, here), here)):
            problems.append(f"the family {case.family!r} is {where}")
        return problems

    def copies(self, cases: Iterable[tuple[Case, int]]) -> Iterator[tuple[Entry, str]]:
        """Given each case with the hash of its content, which is known only once all have been read."""
        firsts: dict[int, int] = {}
        for (case, content), here in zip(cases, self._places, strict=True):
            if where := self._apart(firsts.setdefault(content, here), here):
                yield Entry(here // len(_SPLITS), None, [], case.id), f"the same input is {where}"

    def _apart(self, first: int, here: int) -> str | None:
        number, split = divmod(first, len(_SPLITS))
        if len(splits := {_SPLITS[split], _SPLITS[here % len(_SPLITS)]}) == 1:
            return None
        return f"in {'the train split and another' if 'train' in splits else 'both splits'} (see {self.unit} {number})"
