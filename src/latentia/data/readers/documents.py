"""Documents from a file or a folder, in a form that both topic models take."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus, as_corpus, as_counts
from latentia.data.readers.arrays import parquet_files
from latentia.data.readers.bag_of_words import (
    looks_like_ldac,
    looks_like_uci,
    read_ldac,
    read_uci,
    with_words,
)
from latentia.data.readers.cells import is_sentence, spelled
from latentia.data.readers.json_lines import is_json, json_table
from latentia.data.readers.reader import binary_format, read_with
from latentia.data.readers.settings import Settings, quoted, some_of
from latentia.data.readers.sources import Source, decode, read_bytes, source_name, suffix_of
from latentia.data.tables import is_positional

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_TEXT_SUFFIX = re.compile(r"(\.(txt|text|md|markdown|rst|tex|eml|\d+))?")
_TABLE_OPTIONS = {"columns", "drop", "types", "row_names", "separator", "header"}
_PROSE = 12  # characters in a cell, on average, above which a column beside counts is not labels
_TITLE, _MANY_COUNTS = 100, 19  # the same, beside so many columns that they must be words
_WORD_NAME = re.compile(r"(?i)(word|term|token|lemma|stem|feature|n?gram)s?([ _.]?id)?")
_COUNT_NAME = re.compile(r"(?i)n|tf|value|(\w+[ _])?(counts?|freq(uency)?|occurrences)")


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
    if all(map(is_json, [*filter(str.strip, lines[:100])][:2] or [""])):
        return _from_table(json_table(lines, settings), vocabulary, settings)
    _refuse_vocabulary(vocabulary, settings)
    return _from_texts({str(n): line for n, line in enumerate(lines, skipped + 1) if line.strip()})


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
            table = _long_form(table, settings) or _documents_of(table, settings)
        corpus = as_corpus(table)
    except InputError as error:
        raise error.in_file(settings.name) from None
    if vocabulary is None:
        return corpus
    if corpus.words is not None and not (isinstance(table, pd.DataFrame) and is_positional(table)):
        _refuse_vocabulary(vocabulary, settings)
    return with_words(corpus, vocabulary, settings)


def _long_form(table: pd.DataFrame, settings: Settings) -> Corpus | None:
    """From rows of document, word and count, or of a document and one of its words."""
    if not isinstance(table.index, pd.RangeIndex) and table.shape[1] == 2:
        table = (
            table.reset_index(names=table.index.name or " ")
            if table.index.has_duplicates
            else table
        )
    numeric = [name for name in table if table[name].dtype.kind in "iuf"]
    named = [name for name in numeric if _COUNT_NAME.fullmatch(name)]
    count = (named or numeric or [None])[-1] if table.shape[1] == 3 else None
    keys = [name for name in table if name != count]
    if len(keys) != 2 or any(
        table[name].dtype == object and _holds_lists(table[name]) for name in keys
    ):
        return None
    words = [name for name in keys if _WORD_NAME.fullmatch(name)]
    is_named = bool(words)
    word = (words or [name for name in keys if name not in numeric] or keys)[-1]
    (document,) = (name for name in keys if name != word)
    if not is_named:
        is_list = count is not None and not table.duplicated(keys).any()
        repeats = all(table[name].duplicated().any() for name in keys)
        if not (is_list and repeats and (word not in numeric or named or is_positional(table))):
            return None
    elif (word in numeric and not named) or table[document].is_unique:
        return None  # a column that happens to have this name
    if table[word].head(200).map(spelled).map(is_sentence).mean() > 0.5:
        return None
    rows, names = pd.factorize(table[document].ffill().map(spelled))
    columns, vocabulary = pd.factorize(table[word].map(spelled, na_action="ignore"))
    times = np.ones(len(table)) if count is None else as_counts(table[[count]]).toarray()[:, 0]
    known = columns >= 0
    cells = sparse.coo_array(
        (times[known], (rows[known], columns[known])), (len(names), len(vocabulary))
    )
    cause = (
        f"each row is read as the word in {quoted(word)}, for the document in {quoted(document)}"
    )
    cause += f", with its count in {quoted(count)}" if count else ""
    cause += "." if known.all() else f". {(~known).sum():,} rows have no word."
    settings.notice(cause, code="long_form")
    return Corpus(as_counts(cells), list(vocabulary), list(names))


def _holds_lists(cells: pd.Series) -> bool:
    return any(isinstance(cell, list | dict | np.ndarray) for cell in cells.dropna().head(100))


def _as_given(cells: pd.Series) -> pd.Series:
    """Lists of tokens stay lists, also where a delimited file spells them as ['a', 'b']."""
    if _holds_lists(cells):
        return cells
    texts = cells.astype(object).map(spelled, na_action="ignore")
    if all(text[:1] + text[-1:] == "[]" for text in texts.dropna()):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            lists = texts.map(ast.literal_eval, na_action="ignore")
            return lists if all(isinstance(x, list) for x in lists.dropna()) else texts
    return texts


def _documents_of(table: pd.DataFrame, settings: Settings) -> pd.DataFrame | pd.Series:
    """The column of text, the chosen columns joined, or a table of counts."""
    numbers = table.select_dtypes(include=["number", "bool", "boolean"], exclude="timedelta")
    texts = table.drop(columns=numbers.columns).astype(object)
    texts = texts.where(texts.notna(), "").map(spelled)
    if texts.shape[1] == 0:
        return table
    if table.shape[1] == 1:
        return _as_given(table.iloc[:, 0])
    lengths = texts.map(len).mean().sort_values(ascending=False)
    longest, rivals = lengths.index[0], lengths.index[lengths >= lengths.max() / 2].tolist()
    is_wide = numbers.shape[1] >= _MANY_COUNTS
    are_labels = lengths.max() < (_TITLE if is_wide else _PROSE) or (
        is_wide and [*texts] == [table.columns[0]]
    )
    if numbers.shape[1] >= 3 and are_labels:
        labels = [name for name in texts if texts[name].is_unique][:1]
        cause = (
            f"read as counts, with {quoted(labels[0])} naming the documents."
            if labels
            else "read as counts."
        )
        if others := [name for name in texts if name not in labels]:
            cause += f" Left out: {some_of(others)}."
        settings.notice(
            [cause, " ", Option("columns"), " chooses a column of text."], code="counts_guessed"
        )
        return numbers.set_axis(pd.Index(texts[labels[0]])) if labels else numbers
    if settings.columns:
        return pd.Series(["\n".join(row) for row in texts.to_numpy()], index=table.index)
    if len(rivals) > 1:
        cause = f"any of {some_of(rivals)} may be the text. Choose, as in "
        raise settings.error([cause, Option("columns", [longest]), "."], code="which_text")
    cause = f"the text is taken from {quoted(longest)}. "
    settings.notice([cause, Option("columns"), " chooses others."], code="which_text")
    return _as_given(table[longest])
