"""Counts of words in the UCI bag-of-words and LDA-C formats, with the files that go with them."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus, as_counts
from latentia.data.readers.settings import Settings, quoted
from latentia.data.readers.sources import Source, decode, read_bytes, source_name

_NUMBER = r"[0-9]{1,15}"
_UCI_HEAD = re.compile(rf"\s*({_NUMBER})[ \t]*\n\s*({_NUMBER})[ \t]*\n\s*({_NUMBER})[ \t]*(?=\n)")
_UCI_FAULT = re.compile(rf"^(?![ \t]*({_NUMBER}([ \t]+{_NUMBER}){{2}})?[ \t]*$).*", re.MULTILINE)
_LDAC_LINE = re.compile(rf"\s*{_NUMBER}(\s+{_NUMBER}:{_NUMBER})*\s*")
_LDAC_HEAD = re.compile(rf"(\s*0\s*\n)*\s*{_NUMBER}([ \t]+{_NUMBER}:{_NUMBER})+[ \t]*(\n|$)")
_HEADING = re.compile(r'(?i)"?(word|term|token|vocab|vocabulary|feature|x)s?"?(\t.*)?')
_BYTES_PER_NAME = 200


def looks_like_uci(text: str) -> bool:
    return _UCI_HEAD.match(text) is not None


def looks_like_ldac(text: str, suffix: str) -> bool:
    return suffix in (".ldac", ".lda-c") or _LDAC_HEAD.match(text) is not None


def read_uci(text: str, source: Source, vocabulary: Source | None, settings: Settings) -> Corpus:
    """The numbers of documents, words and entries, then "document word count", numbered from 1."""
    head = _UCI_HEAD.match(text)
    assert head is not None
    n_documents, n_words, n_entries = map(int, head.groups())
    body, first_line = text[head.end() :], head[0].count("\n") + 1
    if fault := _UCI_FAULT.search(body):
        line = first_line + body.count("\n", 0, fault.start())
        cause = f"expected document, word and count, not {quoted(fault[0])}."
        raise settings.error(cause, line, code="damaged")
    if not body.strip():
        raise settings.error(
            "there are no counts below the three lines of the header.", code="no_rows"
        )
    cells = np.loadtxt(io.StringIO(body), dtype=np.int64, ndmin=2)
    if len(cells) != n_entries:
        cause = f"the header promises {n_entries:,} counts; {len(cells):,} follow."
        raise settings.error(cause, code="damaged")
    for column, (what, limit) in enumerate({"document": n_documents, "word": n_words}.items()):
        for i in np.flatnonzero((cells[:, column] < 1) | (cells[:, column] > limit))[:1]:
            lines = [n for n, row in enumerate(body.split("\n"), first_line) if row.strip()]
            cause = f"{what} {cells[i, column]} is outside the header's range, 1 to {limit:,}."
            raise settings.error(cause, lines[i], code="bad_value")
    require_memory(_BYTES_PER_NAME * (n_documents + n_words), f"reading {settings.name}")
    stem = _stem(source).removeprefix("docword")
    usual_names = f"{Path(source).name}.vocab", f"vocab{stem}.txt", "vocab.txt"
    vocabulary = vocabulary or _beside(source, *usual_names)
    words = _words(vocabulary, n_words, 1, settings)
    _check_length(words, n_words, vocabulary, settings)
    names = [str(d + 1) for d in range(n_documents)]
    return _corpus(cells[:, 0] - 1, cells[:, 1] - 1, cells[:, 2], words, names, settings)


def read_ldac(text: str, source: Source, vocabulary: Source | None, settings: Settings) -> Corpus:
    """For each document, its number of distinct words, then "word:count", numbered from 0."""
    rows, names = [], []
    for line, row in enumerate(text.split("\n"), start=1):
        if not row.strip():
            continue
        if not _LDAC_LINE.fullmatch(row):
            cause = f"expected a number, then word:count, not {quoted(row)}."
            raise settings.error(cause, line, code="damaged")
        promised, *numbers = map(int, row.replace(":", " ").split())
        if 2 * promised != len(numbers):
            cause = f"it promises {promised} words; {len(numbers) // 2} follow."
            raise settings.error(cause, line, code="damaged")
        rows.append(np.array(numbers, dtype=np.int64).reshape(-1, 2))
        names.append(str(line))
    word, count = np.concatenate(rows).T
    n_words, stem = int(word.max(initial=-1)) + 1, _stem(source)
    require_memory(_BYTES_PER_NAME * n_words, f"reading {settings.name}")
    vocabulary = vocabulary or _beside(
        source, f"{Path(source).name}.vocab", f"{stem}.tokens", f"{stem}.vocab", "vocab.txt"
    )
    if path := _beside(source, f"{stem}.titles"):
        titles = _lines(path, settings)
        if len(titles) != len(rows):
            cause = f"it has {len(rows):,} documents, and {path} {len(titles):,} titles."
            raise settings.error(cause, code="wrong_length")
        names = titles
    document = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    words = _words(vocabulary, n_words, 0, settings)
    if len(words) == n_words - 1 and word.min() == 1:  # numbered from 1, as R does
        word = word - 1
    elif len(words) <= n_words:
        _check_length(words, n_words, vocabulary, settings)
    return _corpus(document, word, count, words, names, settings)


def with_words(corpus: Corpus, vocabulary: Source, settings: Settings) -> Corpus:
    """Counts whose words are only numbered, with those words, which may be its rows or columns."""
    counts, (n_rows, n_columns) = corpus.counts.copy(), corpus.counts.shape
    words = _words(vocabulary, n_columns, 0, settings, or_needed=n_rows)
    if corpus.kind == "pairs":  # its last words may never occur
        counts.resize(n_rows, max(n_columns, len(words)))
    elif len(words) == n_rows != n_columns:
        cause = f"its {n_rows:,} rows are read as the words, and its columns as the documents."
        settings.notice(cause, code="transposed")
        return Corpus(as_counts(counts.T), words)
    elif len(words) == n_rows:
        cause = "it has as many rows as columns. The rows are read as the documents."
        settings.notice(cause, code="layout_guessed")
    _check_length(words, counts.shape[1], vocabulary, settings)
    return replace(corpus, counts=counts, words=words, kind="counts")


def _check_length(words: list[str], n_words: int, path: Source | None, settings: Settings) -> None:
    """A line too many or too few, such as a heading, would give every count to the wrong word."""
    if path is not None and len(words) != n_words:
        cause = f"it needs {n_words:,} words; {source_name(path)} has {len(words):,}."
        raise settings.error(cause, code="wrong_length")


def _corpus(
    document: np.ndarray,
    word: np.ndarray,
    count: np.ndarray,
    words: list[str],
    names: list[str],
    settings: Settings,
) -> Corpus:
    cells = sparse.coo_array((count, (document, word)), shape=(len(names), len(words)))
    try:
        return Corpus(as_counts(cells), words, names)
    except InputError as error:
        raise error.in_file(settings.name) from None


def _stem(source: Source) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", Path(source).name)).stem


def _beside(source: Source, *names: str) -> Path | None:
    folder = Path(source).expanduser().parent
    paths = (folder / (name + ending) for name in names for ending in ("", ".gz"))
    return None if source == "-" else next((path for path in paths if path.is_file()), None)


def _lines(path: Source, settings: Settings) -> list[str]:
    data, its = read_bytes(path), replace(settings, name=source_name(path))
    if re.match(rb"\x80[\x02-\x05]", data):
        cause = "it is a pickle, which is unsafe to load. In gensim, use `save_as_text`."
        raise its.error(cause, code="unsafe")
    return [line.strip() for line in decode(data, its).rstrip().split("\n")]


def _numbered_words(lines: list[str]) -> dict[int, str] | None:
    """From gensim's text, of number, word and frequency below a count of documents, or its JSON."""
    rows = [line.split("\t") for line in lines[lines[0].isdecimal() :]]
    if rows and all(len(row) in (2, 3) and re.fullmatch(_NUMBER, row[0]) for row in rows):
        return {int(row[0]): row[1] for row in rows}
    try:
        found = json.loads(" ".join(lines)) if lines[0].startswith(("{", "[")) else None
        pairs = [*(found.items() if isinstance(found, dict) else enumerate(found))]  # type: ignore[arg-type]
        return {int(a): b for a, b in (p if isinstance(p[1], str) else p[::-1] for p in pairs)}
    except (ValueError, TypeError, RecursionError, OverflowError):
        return None


def _words(
    path: Source | None, needed: int, first: int, settings: Settings, or_needed: int | None = None
) -> list[str]:
    """The words that a file lists, less any heading above as many as are needed."""
    if path is None:
        cause = "it has no vocabulary beside it, so its words are shown by number. Name one, as in "
        settings.notice([cause, Option("vocabulary", "vocab.txt"), "."], code="no_vocabulary")
        return [f"w{number}" for number in range(first, first + needed)]
    lines = _lines(path, settings)
    if len(lines) - 1 in (needed, or_needed) and _HEADING.fullmatch(lines[0]):
        lines = lines[1:]
    words = [line.split("\t")[0] for line in lines]  # a frequency may follow
    if numbered := _numbered_words(lines):
        start = 1 if first and 0 not in numbered else 0
        size = min(max(numbered) + 1 - start, needed + len(numbered))
        words = [numbered.get(start + k, f"w{start + k}") for k in range(size)]
        if absent := [k for k in range(start, start + min(size, needed)) if k not in numbered]:
            cause = f"{source_name(path)} has no word {absent[0]}, so it is shown by number."
            settings.notice(cause, code="no_vocabulary")
    return words
