"""Documents from a file or a folder, in a form that both topic models take."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus, as_corpus
from latentia.data.embeddings import GivenEmbeddings, with_embeddings
from latentia.data.readers.bag_of_words import (
    looks_like_ldac,
    looks_like_uci,
    read_ldac,
    read_uci,
    with_words,
)
from latentia.data.readers.document_tables import documents_of, without_vectors
from latentia.data.readers.folders import FORMATTED, document_text, read_folder
from latentia.data.readers.formats import binary_format
from latentia.data.readers.json_lines import is_json, json_table
from latentia.data.readers.parquet import parquet_files
from latentia.data.readers.reader import read_with
from latentia.data.readers.settings import Settings, quoted, some_of
from latentia.data.readers.sources import Source, decode, read_bytes, source_name, suffix_of
from latentia.data.readers.table import delimited_table
from latentia.data.tables import Table, is_positional

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_TABLE_OPTIONS = {"columns", "drop", "types", "row_names", "separator", "header"}
_TRIPLE = re.compile(r"\S+ \S+ ([0-9]+|n|count)")


def read_documents(
    source: Source,
    *,
    vocabulary: Source | None = None,
    embeddings: Source | None = None,
    **options: Any,
) -> Corpus:
    """Read documents from a file or a folder, for either topic model.

    A file may be text with a document on each line, a PDF or Word file, a table, UCI bag-of-words
    or LDA-C. A table holds a column of text or of token lists, or counts with a column for each
    word, or rows of document, word and count. A folder holds plain text, PDF and .docx files.

    Parameters
    ----------
    source : str or path-like
        A file or a folder, or "-" for standard input.
    vocabulary : str or path-like, optional
        For counts whose words are numbered, a file of the words, one on each line or as gensim
        saves them.
    embeddings : str or path-like, optional
        A file with a row of numbers for each document, or the name of the table's column of lists
        of numbers.
    **options : dict
        The options of `latentia.read`. `columns` chooses the column of text.

    Returns
    -------
    Corpus
        The documents, with their names and any embeddings.
    """
    settings = Settings(name=source_name(source), for_documents=True, **options)
    is_table = suffix_of(source) in _TABLE_SUFFIXES or bool(options.keys() & _TABLE_OPTIONS)
    is_column = isinstance(embeddings, str) and not Path(embeddings).expanduser().is_file()
    if is_column and settings.columns:
        settings.columns = [*settings.columns, embeddings]
    found = _read(source, is_table, vocabulary, settings)
    if isinstance(found, Corpus):
        return with_embeddings(found, embeddings)
    try:
        given: GivenEmbeddings | None = embeddings
        if isinstance(found, pd.DataFrame):
            if is_column:
                found, given = _set_embeddings_aside(found, str(embeddings), settings)
            found = without_vectors(found, settings)
        return with_embeddings(_from_table(found, vocabulary, settings), given)
    except InputError as error:
        raise error.in_file(settings.name) from None


def _read(
    source: Source, is_table: bool, vocabulary: Source | None, settings: Settings
) -> Corpus | Table:
    """The documents, or the table that holds them."""
    path, suffix = Path(source).expanduser(), suffix_of(source)
    is_folder = source != "-" and path.is_dir()
    if is_folder and not parquet_files(path):
        _refuse_vocabulary(vocabulary, settings)
        return _from_texts(read_folder(path, settings))
    if suffix in FORMATTED:
        _refuse_vocabulary(vocabulary, settings)
        return _from_texts({path.name: document_text(path, settings)})
    if not (is_folder or is_table):
        data = read_bytes(source)
        if (form := binary_format(data, suffix, settings)) is None:
            return _from_text(decode(data, settings), source, vocabulary, settings)
        if source == "-":
            cause = [f"{form} from a pipe needs ", Option("columns"), ", to name the text."]
            raise settings.error(cause, code="which_text")
    if 0 < len(settings.columns) + "".join(settings.columns).count(",") < 3:
        settings.types = dict.fromkeys(settings.columns, "text") | dict(settings.types or {})
    return read_with(source, settings)


def _set_embeddings_aside(
    table: pd.DataFrame, column: str, settings: Settings
) -> tuple[pd.DataFrame, GivenEmbeddings]:
    if column not in table:
        cause = f" names {quoted(column)}, which is no file and no column. "
        has = f"The table has {some_of([*map(str, table.columns)])}."
        raise settings.error([Option("embeddings"), cause, has], code="unknown_column")
    if table.shape[1] == 1:
        raise settings.error("it has no column of text beside the embeddings.", code="no_columns")
    return table.drop(columns=column), table[column].tolist()


def _from_text(
    text: str, source: Source, vocabulary: Source | None, settings: Settings
) -> Corpus | Table:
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
        return json_table(lines, settings)
    if separator := _separator_of(filled):
        file = io.BytesIO(text.encode(errors="replace"))
        return delimited_table(file, replace(settings, separator=separator))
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


def _from_table(table: Table, vocabulary: Source | None, settings: Settings) -> Corpus:
    if isinstance(table, pd.DataFrame):
        table = documents_of(table, settings)
    corpus = as_corpus(table)
    if vocabulary is None:
        return corpus
    if corpus.words is not None and not (isinstance(table, pd.DataFrame) and is_positional(table)):
        _refuse_vocabulary(vocabulary, settings)
    return with_words(corpus, vocabulary, settings)
