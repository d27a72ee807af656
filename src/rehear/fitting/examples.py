"""Gathering what a model is to learn: for each question, the texts that it was put about and their right answers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from rehear.cases.content import Related
from rehear.jsonio import dumps, loads
from rehear.models import features
from rehear.models.features import QUESTION, Material, Reading
from rehear.models.fitted import option_keys
from rehear.models.local import MOST_CHARACTERS
from rehear.models.questions import Content, Question, question_from

NO_OPTION = -1
"""The answer for a text that fits none of the options."""
_RECURRING = 5
"""A wording or a description that so many examples have is the recipe's, and not one case's."""
_MOST_TEXTS = 4
_MOST_OPTIONS = 2000


class Answered(NamedTuple):
    question: Question
    state: Content
    answer: int | None
    """The position of the right option, or None if any will do."""
    escapes: Sequence[int] = ()


class Offered(NamedTuple):
    """A question's wording and options, held once however often it is asked."""

    key: str
    kind: str
    wording: str
    labels: tuple[str, ...]
    texts: tuple[str, ...]


class Example(msgspec.Struct, gc=False):
    named: dict[str, str]
    offered: Offered
    answer: int
    family: str | None


@dataclass
class Lesson:
    """All the examples of one question."""

    examples: list[Example] = field(default_factory=list)
    asked: int = 0
    """With those for which no label told the answer."""
    escapes: set[tuple[str, str]] = field(default_factory=set)
    """The label and description of each option that always leads to review."""
    wording: str = ""

    def by_description(self) -> bool:
        """Whether a few descriptions move from label to label, as the candidates of a shuffled list do."""
        options = {option for offered in self.offers() for option in zip(offered.labels, offered.texts, strict=True)}
        labels, texts = (set(names) for names in zip(*options, strict=True))
        return len(options) > max(len(labels), len(texts)) and _RECURRING * len(texts) <= len(self.examples)

    def offers(self) -> list[Offered]:
        return list({id(example.offered): example.offered for example in self.examples}.values())

    def known_options(self, *, by_description: bool) -> list[str]:
        """The keys of the options that get weights of their own: any that was offered more than once."""
        uses, counts = Counter(id(example.offered) for example in self.examples), Counter[str]()
        for offered in self.offers():
            for key in option_keys(offered.labels, offered.texts, by_description=by_description):
                counts[key] += uses[id(offered)]
        commonest = sorted(counts, key=lambda key: (-counts[key], key))[:_MOST_OPTIONS]
        return sorted(key for key in commonest if counts[key] > 1)

    def reading(self) -> Reading:
        """Each text that varies counts by its length, so that an id or a channel does not drown a message."""
        first, lengths, varying = _with_wording(self.examples[0]), Counter[str](), set[str]()
        for named in map(_with_wording, self.examples):
            for name, text in named.items():
                lengths[name] += len(text)
                if text != first.get(name):
                    varying.add(name)
            varying |= first.keys() - named.keys()
        ranked = sorted(varying or first.keys() - {QUESTION} or first, key=lambda name: (-lengths[name], name))
        names = ranked if len(ranked) <= _MOST_TEXTS else ranked[: _MOST_TEXTS - 1]
        sizes = [lengths[name] + 1 for name in names]
        sizes += [sum(lengths[name] for name in rest) + 1] if (rest := ranked[len(names) :]) else []
        shares = tuple(round(size / sum(sizes), 3) for size in sizes)
        return Reading(tuple(names), tuple(sorted(first.keys() - set(ranked))), shares)

    def texts(self, reading: Reading) -> list[tuple[str, ...]]:
        return [reading.texts(_with_wording(example)) for example in self.examples]


def _with_wording(example: Example) -> dict[str, str]:
    return example.named | {QUESTION: example.offered.wording}


class Examples:
    def __init__(self) -> None:
        self.cases = 0
        self.families: set[int] = set()
        """The digest of each that taught anything."""
        self._lessons: dict[str, Lesson] = defaultdict(Lesson)
        self._kinds: dict[str, str] = {}
        self._offered: dict[bytes, Offered] = {}
        self._last_texts: dict[str, str] = {}

    def add(self, answers: Iterable[Answered], family: str | None) -> str | None:
        """Take in one case, or say why not."""
        materials: dict[int, Material] = {}
        found = []
        for question, state, answer, escapes in answers:
            if id(state) not in materials:
                materials[id(state)] = Material(loads(dumps(state)))  # As a model will get it.
            subject, offered = self._offer(question)
            named = {name: self._once(name, text) for name, text in materials[id(state)].about(subject).items()}
            if max(map(len, named.values()), default=0) > MOST_CHARACTERS:
                return f"a text is longer than the {MOST_CHARACTERS:,} characters that a local model reads"
            found.append((named, offered, answer, escapes))
        for named, offered, answer, escapes in found:
            lesson = self._lessons[offered.key]
            lesson.asked, lesson.wording, self._kinds[offered.key] = lesson.asked + 1, offered.wording, offered.kind
            lesson.escapes.update((offered.labels[at], offered.texts[at]) for at in escapes)
            if answer is not None:
                lesson.examples.append(Example(named, offered, answer, family))
        if all(answer is None for _, _, answer, _ in found):
            return "its label is the same whatever the model answers"
        self.cases += 1
        self.families.update([] if family is None else [features.mark_of(family)])
        return None

    def _once(self, name: str, text: str) -> str:
        """What the states share is held once."""
        if self._last_texts.get(name) != text:
            self._last_texts[name] = text
        return self._last_texts[name]

    def _offer(self, question: Question) -> tuple[str | None, Offered]:
        subject, rest = features.subject_and_rest(loads(dumps(question.instructions)))
        if (encoded := dumps((features.kind_of(question), rest, question.described()))) not in self._offered:
            plain = question_from(loads(dumps(question)))
            key, kind, labels = features.question_key(plain), features.kind_of(plain), tuple(plain.described())
            self._offered[encoded] = Offered(key, kind, features.text_in(rest), labels, features.option_texts(plain))
        return subject, self._offered[encoded]

    def lessons(self) -> dict[str, Lesson]:
        """By the key of a head. Questions whose wording seldom recurs are learnt together, with it as one more text."""
        merged: dict[str, Lesson] = defaultdict(Lesson)
        for key, lesson in sorted(self._lessons.items()):
            into = merged[key if lesson.asked >= min(_RECURRING, self.cases) else self._kinds[key]]
            into.examples += lesson.examples
            into.asked, into.wording = into.asked + lesson.asked, lesson.wording
            into.escapes |= lesson.escapes
        for lesson in merged.values():  # So that the order of the cases makes no difference.
            lesson.examples.sort(key=lambda each: ([*each.named.items()], each.offered, each.answer, each.family or ""))
        return merged


def related_groups(contents: Sequence[int], families: Sequence[str | None]) -> Iterator[str]:
    """For each example, a name that its family and its copies share."""
    related = Related()
    keys = [related.add(content, family) for content, family in zip(contents, families, strict=True)]
    return map(related.group, keys)
