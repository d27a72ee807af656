"""What a local model reads of a question and its state, and the numbers that a fitted one makes of that."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rehear.jsonio import FrozenRecord, digest
from rehear.models.embedder import Vectors
from rehear.models.questions import Choose, Question, YesNo
from rehear.texts import folded_text

BUCKETS = 2**16
"""Words and pairs of words are hashed to these, each of which has its own weight for rarity."""
WORD_COLUMNS = 2048
QUESTION = "question"
_LEAST_SHARE_OF_CONTENT = 0.2
_WORD = re.compile(r"\w+")


def text_in(content: Any) -> str:
    """The values of a JSON structure, without the keys and punctuation that would blur its meaning."""
    if isinstance(content, str):
        return content
    if isinstance(content, dict | list):
        return "\n".join(map(text_in, content.values() if isinstance(content, dict) else content))
    return "" if content is None else str(content)


def subject_and_rest(instructions: Any) -> tuple[str | None, Any]:
    """Of a question's instructions. It has a subject if it is about one item of the state."""
    if not (isinstance(instructions, dict) and "subject" in instructions):
        return None, instructions
    return text_in(instructions["subject"]), {name: part for name, part in instructions.items() if name != "subject"}


def option_texts(question: Question) -> tuple[str, ...]:
    # A bare "yes" or "no" resembles nothing, so each is tied to its question.
    prefix = f"{text_in(question.instructions)} " if isinstance(question, YesNo) else ""
    return tuple(text_in(text) if text else prefix + label for label, text in question.described().items())


def kind_of(question: Question) -> str:
    return str(question.__struct_config__.tag)


def question_key(question: Question) -> str:
    """The same whatever it is asked about. A choice may offer other options each time, but nothing else may."""
    criteria = None if isinstance(question, Choose) else question.described()
    return digest([kind_of(question), subject_and_rest(question.instructions)[1], criteria])[:16]


class Material:
    """A state as named texts."""

    def __init__(self, state: Any) -> None:
        fields = state if isinstance(state, dict) else {"": state}
        self._texts = {f"state.{name}": text_in(value) for name, value in fields.items()}
        self._lists = [f"state.{name}" for name, value in fields.items() if isinstance(value, list)]

    def about(self, subject: str | None) -> Mapping[str, str]:
        """A subject takes the place of the list that it was taken from."""
        if subject is None:
            return self._texts
        origins = [name for name in self._lists if subject in self._texts[name]]
        return {"subject": subject} | {name: text for name, text in self._texts.items() if name not in origins}


class Reading(FrozenRecord, frozen=True):
    """Which of the named texts are embedded, each by itself, and how much each counts."""

    names: tuple[str, ...]
    ignored: tuple[str, ...]
    """They were the same in every example."""
    shares: tuple[float, ...]
    """One for each name, and perhaps a last one for all other texts together."""

    def texts(self, named: Mapping[str, str]) -> tuple[str, ...]:
        own = tuple(named.get(name, "") for name in self.names)
        if len(self.shares) == len(own):
            return own
        return *own, "\n".join(text for name, text in named.items() if name not in self.names + self.ignored)

    def content(self, texts: Sequence[str]) -> int:
        """What makes it the same example: not its letter case or spacing, nor a minor field such as an id."""
        main = "".join(text for text, share in zip(texts, self.shares, strict=True) if share >= _LEAST_SHARE_OF_CONTENT)
        return mark_of("".join(folded_text(main).split()))

    def joined(self, vectors: Vectors) -> Vectors:
        """From a unit vector for each example and text, one for each example."""
        return (vectors * np.sqrt(self.shares, dtype=np.float32)[:, None]).reshape(len(vectors), -1)


def mark_of(text: str) -> int:
    """The digest by which a fitted model knows a text without holding it."""
    return int.from_bytes(hashlib.sha256(text.encode("utf-8", "replace")).digest()[:8])


def buckets_of(texts: Iterable[str]) -> NDArray[np.intp]:
    """Of the words and pairs of words, which count apart in each of an example's texts."""
    found: set[int] = set()
    for position, text in enumerate(texts):
        words = _WORD.findall(text.casefold())
        terms = (*words, *map(" ".join, pairwise(words)))
        found.update(zlib.crc32(term.encode(), position) % BUCKETS for term in terms)
    return np.fromiter(sorted(found), np.intp, len(found))


def word_features(examples: Sequence[NDArray[np.intp]], rarity: Vectors) -> Vectors:
    """Unit vectors, by signed feature hashing (Weinberger et al., 2009)."""
    features = np.empty((len(examples), WORD_COLUMNS), np.float32)
    for row, buckets in zip(features, examples, strict=True):
        signed = np.where(buckets < BUCKETS // 2, rarity[buckets], -rarity[buckets])
        row[:] = np.bincount(buckets % WORD_COLUMNS, signed, WORD_COLUMNS)
        row /= np.sqrt(row @ row) or 1
    return features


def nearness(cosines: Vectors, sharpness: float) -> Vectors:
    """A Gaussian kernel, which for unit vectors depends on their cosine alone."""
    return np.asarray(np.exp(np.float32(sharpness) * (cosines - 1)))


def agreements(vectors: Vectors) -> Vectors:
    """The cosine of each two texts of an example, as of a query and a passage. No kernel between examples shows it."""
    pairs = list(combinations(range(vectors.shape[1]), 2))
    cosines = [np.einsum("nd,nd->n", vectors[:, first], vectors[:, second]) for first, second in pairs]
    return np.array(cosines, np.float32).reshape(len(pairs), len(vectors)).T
