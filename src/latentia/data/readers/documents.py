"""Documents from a file or a folder, in a form that both topic models take."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus, as_corpus
from latentia.data.readers.bag_of_words import (
    looks_like_ldac,
    looks_like_uci,
    read_ldac,
    read_uci,
    with_words,
)
from latentia.data.readers.document_tables import documents_of
from latentia.data.readers.formats import binary_format
from latentia.data.readers.json_lines import is_json, json_table
from latentia.data.readers.parquet import parquet_files
from latentia.data.readers.reader import read_with
from latentia.data.readers.settings import Settings, some_of
from latentia.data.readers.sources import Source, decode, read_bytes, source_name, suffix_of
from latentia.data.readers.table import delimited_table
from latentia.data.tables import is_positional

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_TEXT_SUFFIX = re.compile(r"(\.(txt|text|md|markdown|rst|tex|eml|\d+))?")
_TABLE_OPTIONS = {"columns", "drop", "types", "row_names", "separator", "header"}
_TRIPLE = re.compile(r"\S+ \S+ ([0-9]+|n|count)")


def read_documents(source: Source, *, vocabulary: Source | None = None, **options: Any) -> Corpus:
    """Read one document a line, a folder of text files, a table, UCI bag-of-words or LDA-C.

    A table holds a column of text or of token lists; counts with a column for each word; or rows
    of document, word and count. `vocabulary` is a file of words, one a line or as gensim saves
    them, for counts whose words are numbered. The other options are those of `latentia.read`:
    `columns` chooses the text.
    """
    settings = Settings(name=source_name(source), for_documents=True, **options)
    path, suffix = Path(source).expanduser(), suffix_of(source)
    is_folder = source != "-" and path.is_dir()
    if is_folder and not parquet_files(path):
        _refuse_vocabulary(vocabulary, settings)
        return _from_folder(path, settings)
    if not (is_folder or suffix in _TABLE_SUFFIXES or options.keys() & _TABLE_OPTIONS):
        data = read_bytes(source)
        if (form := binary_format(data, suffix, settings)) is None:
            return _from_text(decode(data, settings), source, vocabulary, settings)
        if source == "-":
            cause = [f"{form} from a pipe needs ", Option("columns"), ", to name the text."]
            raise settings.error(cause, code="which_text")
    if 0 < len(settings.columns) + "".join(settings.columns).count(",") < 3:
        settings.types = dict.fromkeys(settings.columns, "text") | dict(settings.types or {})
    return _from_table(read_with(source, settings), vocabulary, settings)


def _from_text(text: str, source: Source, vocabulary: Source | None, settings: Settings) -> Corpus:
    if not text.strip():
        raise settings.error("there are no documents.", code="no_rows")
    if looks_like_uci(text):
        return read_uci(text, source, vocabulary, settings)
    if looks_like_ldac(text, suffix_of(source)):
        return read_ldac(text, source, vocabulary, settings)
    skipped = settings.skip_rows or 0
    lines = text.split("\n")[skipped:]
    filled = [line for line in lines if line.strip()]
    if filled and all(map(is_json, filled[:2])):
        return _from_table(json_table(lines, settings), vocabulary, settings)
    if separator := _separator_of(filled):
        file = io.BytesIO(text.encode(errors="replace"))
        table = delimited_table(file, replace(settings, separator=separator))
        return _from_table(table, vocabulary, settings)
    _refuse_vocabulary(vocabulary, settings)
    return _from_texts({str(n): line for n, line in enumerate(lines, skipped + 1) if line.strip()})


def _separator_of(lines: list[str]) -> str | None:
    """A .txt file is a table if tabs part all its lines alike, or each is document, word, count."""
    if len(lines) < 3:
        return None
    if all(map(_TRIPLE.fullmatch, lines)):
        return " "
    n_tabs = lines[0].strip().count("\t")
    is_even = n_tabs and all(
        line.count("\t") == n_tabs and not line.count('"') % 2 for line in lines
    )
    return "\t" if is_even else None


def _refuse_vocabulary(vocabulary: Source | None, settings: Settings) -> None:
    if vocabulary is not None:
        cause = [Option("vocabulary"), " is only for counts whose words are numbered."]
        raise settings.error(cause, code="bad_option")


def _from_texts(texts: dict[str, str]) -> Corpus:
    return replace(as_corpus(list(texts.values())), names=list(texts))


def _from_folder(folder: Path, settings: Settings) -> Corpus:
    texts, others = {}, []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if not path.is_file() or any(part.startswith(".") for part in relative.parts):
            continue
        name = relative.as_posix().encode(errors="replace").decode()
        if _TEXT_SUFFIX.fullmatch(suffix_of(path)):
            try:
                texts[name] = decode(read_bytes(path), replace(settings, name=str(path)))
                continue
            except InputError:
                if suffix_of(path):  # a file with no suffix may be anything
                    raise
        others.append(name)
    if not texts:
        raise settings.error(
            "this folder holds no text files, such as .txt or .md.", code="no_rows"
        )
    if others:
        settings.notice(f"left out, as not plain text: {some_of(others, 3)}.", code="left_out")
    return _from_texts(texts)


def _from_table(table: Any, vocabulary: Source | None, settings: Settings) -> Corpus:
    try:
        if isinstance(table, pd.DataFrame):
            table = documents_of(table, settings)
        corpus = as_corpus(table)
    except InputError as error:
        raise error.in_file(settings.name) from None
    if vocabulary is None:
        return corpus
    if corpus.words is not None and not (isinstance(table, pd.DataFrame) and is_positional(table)):
        _refuse_vocabulary(vocabulary, settings)
    return with_words(corpus, vocabulary, settings)
