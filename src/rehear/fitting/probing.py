"""From a case's label to the answers that a model should have given, by trying answers on the real recipe.

A recipe with few possible paths is taken down each of them. One with too many, as for 48 tags or a batch of requests,
is taken to ask independent questions, and a few runs show what each answer adds to the result.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple, Protocol, TypeVar

from rehear.cases.case import Case, recipe_input
from rehear.errors import ModelError, describe_error
from rehear.fitting.examples import NO_OPTION, Answered
from rehear.jsonio import canonical, dumps, unordered
from rehear.models.questions import Answer, Content, Question
from rehear.models.wire import Wire
from rehear.recipes.context import Threshold
from rehear.running.recording import RecipeRun, Recording, Source
from rehear.running.settings import Setup
from rehear.running.watchdog import Watchdog
from rehear.scoring.answer_key import is_ready
from rehear.scoring.scorer import Scorer

T = TypeVar("T")
Path = tuple[str, ...]
Fact = tuple[Path, Any]
"""A place in a result, and a value that is there or, in a list that is a set, among those there."""

_MOST_PATHS = 1024
_MOST_REMEMBERED = 100
_SURE = 0.999
"""A threshold that only a certain answer passes."""


class Unlearnable(Exception):
    """Why nothing can be learnt from a case."""


class _Probe(RecipeRun):
    """A run in which each question is answered with certainty: as the script says, or else by its first option."""

    def __init__(self, setup: Setup, recording: Recording, source: Source, script: Sequence[int]) -> None:
        super().__init__(setup.wire, recording, Threshold(_SURE), source)
        self._script = script
        self.asked: list[tuple[Question, Content]] = []
        self.picks: list[int] = []
        self.sizes: tuple[int, ...] = ()

    async def ask(self, wire: Wire, state: Content, questions: Mapping[str, Question]) -> dict[str, Answer]:
        answers = {}
        for name, question in questions.items():
            size, position = len(question.described()), len(self.picks)
            pick = self._script[position] % size if position < len(self._script) else 0
            certainty = [0.0] * size
            certainty[pick] = 1.0
            answers[name] = question.answer(certainty)
            self.asked.append((question, state))
            self.picks.append(pick)
            self.sizes += (size,)
        return answers

    async def send(self, wire: Wire, request: Any, read: Callable[[bytes], T]) -> T:
        raise ModelError("Only ctx.choose, ctx.yes_no, ctx.score and ctx.ask can be fitted.", "unsupported")


class _Script(NamedTuple):
    picks: list[int]
    sizes: tuple[int, ...]
    free: set[int]
    """The questions whose answers make no difference to the label."""


class _Map(Protocol):
    def script_for(self, expected: dict[str, Any]) -> _Script | None: ...

    def escapes(self, sizes: tuple[int, ...]) -> Mapping[int, list[int]]:
        """For each question, the options that always lead to review."""


class Prober:
    def __init__(self, setup: Setup, source: Source, watchdog: Watchdog | None, scorer: Scorer) -> None:
        """`source` makes a recipe's `ctx.call`s, on which its questions may depend."""
        self._setup, self._source, self._watchdog = setup, source, watchdog
        self._scorer = scorer
        self._maps: dict[tuple[int, ...], _Map] = {}
        self._last: _Map | None = None

    async def answers(self, case: Case, recording: Recording) -> list[Answered]:
        """Raises `Unlearnable`."""
        probe = partial(self._probe, recipe_input(case.input), recording)

        async def by(known: _Map | None) -> list[Answered]:
            if known is None or (script := known.script_for(case.expected)) is None:
                return []
            run = await probe(script.picks)
            if run.error or run.sizes != script.sizes or not _closeness(self._scorer, run.result, case.expected):
                return []
            self._last, escapes = known, known.escapes(run.sizes)
            return [
                Answered(*asked, None if at in script.free else script.picks[at], escapes.get(at, ()))
                for at, asked in enumerate(run.asked)
            ]

        # Most cases are like the one before, or like another that was asked as many questions.
        if found := await by(self._last):
            return found
        if not (first := await probe(())).asked:
            raise Unlearnable(_failure(first) or "the recipe asks the model nothing")
        if found := await by(self._maps.get(first.sizes)):
            return found
        if found := await by(await self._explore(first, probe)):
            return found
        if case.expected and not first.error and all(value is None for value in case.expected.values()):
            return [Answered(*first.asked[0], NO_OPTION)]
        raise Unlearnable(_failure(first) or "no answer of the model gives its label")

    async def with_escapes(self, case: Case, recording: Recording, answers: list[Answered]) -> list[Answered]:
        """For answers that are already known."""
        if (sizes := tuple(len(each.question.described()) for each in answers)) not in self._maps:
            probe = partial(self._probe, recipe_input(case.input), recording)
            self._maps[sizes] = await self._explore(await probe(()), probe)
        escapes = self._maps[sizes].escapes(sizes)
        return [each._replace(escapes=escapes.get(at, ())) for at, each in enumerate(answers)]

    async def _probe(self, given: bytes, recording: Recording, script: Sequence[int]) -> _Probe:
        run = _Probe(self._setup, recording, self._source, script)
        await run.run(self._setup.recipe, given, self._watchdog)
        if run.interruption:
            raise run.interruption
        return run

    async def _explore(self, first: _Probe, probe: Callable[[Sequence[int]], Awaitable[_Probe]]) -> _Map:
        if len(self._maps) >= _MOST_REMEMBERED:
            self._maps.clear()
        self._maps[first.sizes] = await self._mapped(first, probe)
        return self._maps[first.sizes]

    async def _mapped(self, first: _Probe, probe: Callable[[Sequence[int]], Awaitable[_Probe]]) -> _Map:
        runs = [first]
        while math.prod(first.sizes) <= _MOST_PATHS and len(runs) <= _MOST_PATHS:
            if (script := _next_path(runs[-1])) is None:
                return _EveryPath([run for run in runs if not run.error], self._scorer)
            runs.append(await probe(script))
        return _Effects([await probe(script) for script in _telling_scripts(first.sizes)], first.sizes)


def _failure(run: _Probe) -> str | None:
    return f"the recipe failed: {describe_error(run.error).rstrip('.')}" if run.error else None


def _closeness(scorer: Scorer, result: Any, expected: dict[str, Any]) -> int:
    """2 if it is right, 1 if only the order of a list is not, and otherwise 0."""
    mark = scorer.mark(result, expected)
    return 2 if mark.correct else int(unordered(mark.actual) == unordered(expected))


def _next_path(run: _Probe) -> list[int] | None:
    for position in reversed(range(len(run.picks))):
        if run.picks[position] + 1 < run.sizes[position]:
            return [*run.picks[:position], run.picks[position] + 1]
    return None


class _EveryPath:
    def __init__(self, runs: Sequence[_Probe], scorer: Scorer) -> None:
        self._paths = [(run.picks, run.sizes, run.result) for run in runs]
        self._scorer = scorer
        self._scripts: dict[bytes, _Script | None] = {}
        answers: dict[bool, set[tuple[tuple[int, ...], int, int]]] = defaultdict(set)
        for run in runs:
            answers[is_ready(scorer, run.result)].update((run.sizes, *answer) for answer in enumerate(run.picks))
        can_be_ready = {sizes for sizes, _, _ in answers[True]}
        self._escapes: dict[tuple[int, ...], dict[int, list[int]]] = {sizes: {} for sizes in can_be_ready}
        for sizes, at, option in sorted(answers[False] - answers[True]):
            self._escapes.get(sizes, {}).setdefault(at, []).append(option)

    def escapes(self, sizes: tuple[int, ...]) -> Mapping[int, list[int]]:
        return self._escapes.get(sizes, {})

    def script_for(self, expected: dict[str, Any]) -> _Script | None:
        if (key := dumps(expected)) not in self._scripts:
            self._scripts[key] = self._script_for(expected)
        return self._scripts[key]

    def _script_for(self, expected: dict[str, Any]) -> _Script | None:
        """Of the paths that give the label, the most typical: for `a and b` to be false, that both are."""
        closeness = [_closeness(self._scorer, result, expected) for _, _, result in self._paths]
        if not (best := max(closeness, default=0)):
            return None
        right = [path for path, close in zip(self._paths, closeness, strict=True) if close == best]
        votes = Counter(answer for picks, _, _ in right for answer in enumerate(picks))
        picks, sizes, _ = max(right, key=lambda path: fmean(votes[answer] for answer in enumerate(path[0])))
        free = {at for at, size in enumerate(sizes) if len({votes[at, option] for option in range(size)}) == 1}
        return _Script(picks, sizes, free)


def _telling_scripts(sizes: Sequence[int]) -> Iterator[list[int]]:
    """No two answers are given in just the same scripts: each round turns every question by a digit of its number."""
    base = max(2, min(sizes))
    places = [base**power for power in range(len(sizes).bit_length()) if base**power < len(sizes)]
    for turns in ([0] * len(sizes), *([at // place % base for at in range(len(sizes))] for place in places)):
        for option in range(max(sizes)):
            yield [option + turn for turn in turns]


class _Effects:
    """A fact that is in just those results for which one answer was given is that answer's effect."""

    def __init__(self, runs: Sequence[_Probe], sizes: tuple[int, ...]) -> None:
        runs = [run for run in runs if run.sizes == sizes and not run.error]
        self._sizes = sizes
        lengths: dict[Path, set[int]] = defaultdict(set)
        for path, value in (part for run in runs for part in _parts(run.result, set()) if isinstance(part[1], list)):
            lengths[path].add(len(value))
        self._sets = {path for path, seen in lengths.items() if len(seen) > 1}
        answers: dict[tuple[int, int], int] = defaultdict(int)
        facts: dict[Fact, int] = defaultdict(int)
        for number, run in enumerate(runs):
            for answer in enumerate(run.picks):
                answers[answer] |= 1 << number
            for fact in self._facts(run.result):
                facts[fact] |= 1 << number
        causes = {when: answer for answer, when in answers.items()}
        self._causes = {fact: causes[when] for fact, when in facts.items() if when in causes}
        self._effects: dict[Path, list[Fact]] = defaultdict(list)
        self._escapes: dict[int, list[int]] = defaultdict(list)
        for (path, value), (at, option) in self._causes.items():
            self._effects[path].append((path, value))
            if path[-1] == "status" and value == canonical("review"):
                self._escapes[at].append(option)

    def escapes(self, sizes: tuple[int, ...]) -> Mapping[int, list[int]]:
        return self._escapes if sizes == self._sizes else {}

    def _facts(self, value: Any) -> Iterator[Fact]:
        for path, part in _parts(value, self._sets):
            if path in self._sets and isinstance(part, list):
                yield from ((path, canonical(member)) for member in part)
            elif not isinstance(part, list):
                yield path, canonical(part)

    def script_for(self, expected: dict[str, Any]) -> _Script:
        wanted = set(self._facts(expected))
        merits = [[0] * size for size in self._sizes]
        for path, _ in _parts(expected, self._sets):
            for fact in self._effects.get(path, ()):
                at, option = self._causes[fact]
                merits[at][option] += 1 if fact in wanted else -1
        free = {at for at, merit in enumerate(merits) if min(merit) == max(merit)}
        return _Script([merit.index(max(merit)) for merit in merits], self._sizes, free)


def _parts(value: Any, sets: set[Path], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every list and plain value, whether a key spells its path out, as an answer key's may, or nests it."""
    if not isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list) and path not in sets:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "probabilities":  # Nobody labels them, and they are most of a result.
                yield from _parts(part, sets, (*path, *str(key).split(".")))
