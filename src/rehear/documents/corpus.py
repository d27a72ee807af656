"""Writing the case files of a folder of Markdown. The same folder always gives the same bytes."""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from rehear.archive.files import sha256
from rehear.archive.writer import refuse_existing
from rehear.cases.case import Case, CaseSplit, Method, Provenance, Split
from rehear.documents.blocks import read_blocks
from rehear.documents.examples import BOUNDARY, ROLE, Example, examples_in
from rehear.documents.sources import DocumentFile, find_licence, find_sources
from rehear.errors import RehearError
from rehear.jsonio import Record, digest, dumps, pretty

_LICENCE_COPY = "LICENSE"


class Document(Record, omit_defaults=True):
    path: str
    sha256: str
    split: Split
    cases: int
    same_as: str | None = None
    """An earlier document with the same words. This one gives no cases."""


class Corpus(Record, kw_only=True):
    """`sources.json`: where the cases came from."""

    format: str = "rehear-documents/1"
    name: str
    url: str | None
    licence_sha256: str | None
    per_kind: int
    cases: dict[str, dict[CaseSplit, dict[str, int]]]
    """How many there are, by recipe, split and label."""
    documents: list[Document]


def build_cases(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    name: str | None = None,
    url: str | None = None,
    licence: str | os.PathLike[str] | None = None,
    per_kind: int = 3,
) -> Corpus:
    """Write a case file for each recipe, `sources.json` and a copy of the licence into the new folder `out`.

    `name` and `url` credit the documents in each case's provenance. `per_kind` is the most cases of one kind, such as
    headings, that a document gives.
    """
    folder, out = Path(folder), Path(out)
    if per_kind < 1:
        raise RehearError(f"--per-kind must be at least 1, not {per_kind}.")
    sources = find_sources(folder)
    licence = find_licence(folder) if licence is None else Path(licence)
    if licence and not licence.is_file():
        raise RehearError(f"Cannot find the licence file {licence}.")
    refuse_existing(out)
    corpus = Corpus(
        name=name or folder.resolve().name,
        url=url,
        licence_sha256=sha256(licence) if licence else None,
        per_kind=per_kind,
        cases={ROLE: {}, BOUNDARY: {}},
        documents=[],
    )
    out.mkdir(parents=True)
    try:
        with (out / f"{ROLE}.jsonl").open("wb") as roles, (out / f"{BOUNDARY}.jsonl").open("wb") as boundaries:
            for recipe, case in _cases(sources, corpus):
                (roles if recipe == ROLE else boundaries).write(dumps(case) + b"\n")
                labels = corpus.cases[recipe].setdefault(case.split, Counter())
                labels[case.expected["verdict"]] += 1
        if not corpus.cases[ROLE]:
            raise RehearError(f"No document in {folder} has a block of 8 to 1,200 characters to make a case of.")
        if licence:
            shutil.copyfile(licence, out / _LICENCE_COPY)
        (out / "sources.json").write_bytes(pretty(corpus))
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)
        raise
    return corpus


def _cases(sources: list[DocumentFile], corpus: Corpus) -> Iterator[tuple[str, Case]]:
    """Each case with its recipe. Each document is added to `corpus` on the way."""
    provenance = _provenance(corpus)
    by_words: dict[str, str] = {}
    by_name: dict[str, str] = {}
    used: set[str] = set()
    for source in sources:
        text, source_hash = source.read()
        if (original := by_words.setdefault(digest(text.split()), source.path)) != source.path:
            corpus.documents.append(Document(source.path, source_hash, source.split, 0, same_as=original))
            continue
        if (namesake := by_name.setdefault(source.name, source.path)) != source.path:
            raise RehearError(f"{namesake} and {source.path} differ, but would be the same document. Rename one.")
        chosen = _choose(text, corpus.per_kind, used)
        corpus.documents.append(Document(source.path, source_hash, source.split, len(chosen)))
        family = f"{corpus.name}/{source.name}"
        for example in chosen:
            case = Case(
                id=f"{family}:{example.line}:{example.kind}",
                family=family,
                split=source.split,
                input=example.subject | example.context,
                expected={"verdict": example.verdict},
                rationale=f"Line {example.line} of {source.path} (SHA-256 {source_hash[:12]}) {example.why}.",
                provenance=provenance,
                metadata={"kind": example.kind},
            )
            yield example.recipe, case


def _choose(markdown: str, per_kind: int, used: set[str]) -> list[Example]:
    """Draw by hash, since a document's first blocks are mostly boilerplate. No text is used twice in a corpus."""
    chosen: defaultdict[str, list[Example]] = defaultdict(list)
    drawn = ((digest(example.subject), example) for example in examples_in(read_blocks(markdown)))
    for key, example in sorted(drawn, key=lambda pair: pair[0]):
        if key not in used and len(chosen[example.kind]) < example.quota(per_kind):
            used.add(key)
            chosen[example.kind].append(example)
    return sorted((example for kind in chosen.values() for example in kind), key=lambda found: (found.line, found.kind))


def _provenance(corpus: Corpus) -> Provenance:
    credit = f"{corpus.name} ({corpus.url})" if corpus.url else corpus.name
    terms = f"under the terms in {_LICENCE_COPY}" if corpus.licence_sha256 else "with no licence given"
    method: Method = "public-dataset" if corpus.url or corpus.licence_sha256 else "unspecified"
    return Provenance(method, f"{credit}, {terms}. Labels come from the Markdown markup; no person has reviewed them.")
