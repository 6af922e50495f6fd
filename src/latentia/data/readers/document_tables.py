"""Which of a table's columns hold its documents: as text, as tokens or as counts."""

import ast
import re
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.messages import Option
from latentia.data.corpus import Corpus, as_counts
from latentia.data.readers.cells import WORD_NAME, is_sentence, spelled
from latentia.data.readers.settings import Settings, quoted, some_of
from latentia.data.tables import is_positional

_LABEL_LENGTH = 12  # characters in a cell, on average, above which a column beside counts is text
_TITLE_LENGTH, _MANY_COUNTS = 100, 19  # the same, beside so many columns that they must be words
_COUNT_NAME = re.compile(r"(?i)n|tf|value|(\w+[ _])?(counts?|freq(uency)?|occurrences)")
_VECTOR = re.compile(r"\[\s*(?:-?\d+\.\d*(?:e[-+]?\d+)?[\s,]+){2}")
_LABEL_NAME = re.compile(r"(?i:(.*[_ .])?id|doc(ument)?(id|no)?|index|row(names?)?)|.*[a-z]I[dD]")


def without_vectors(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """A column of embeddings has the longest cells, and would be taken for the text."""
    vectors = [
        name
        for name, cells in table.items()
        if cells.dtype.kind not in "biufmM"
        and len(first := cells.dropna().head(5))
        and all(_VECTOR.match(spelled(cell)) for cell in first)
    ]
    if not vectors or len(vectors) == table.shape[1]:
        return table
    cause = f"{quoted(str(vectors[0]))} holds lists of numbers, and is left out. A tree takes "
    settings.notice([cause, "them with ", Option("embeddings", vectors[0]), "."], code="vectors")
    return table.drop(columns=vectors)


def documents_of(table: pd.DataFrame, settings: Settings) -> Corpus | pd.DataFrame | pd.Series:
    """Counts in long or wide form, the column of text, or the chosen columns joined."""
    if table.shape[1] == 2 and table.index.has_duplicates:
        table = table.reset_index(names=table.index.name or " ", allow_duplicates=True)
    if not table.columns.has_duplicates and (roles := _long_form_roles(table)):
        return _from_long_form(table, *roles, settings)
    numbers = table.select_dtypes(include=["number", "bool", "boolean"], exclude="timedelta")
    texts = table.drop(columns=numbers.columns).astype(object)
    texts = texts.where(texts.notna(), "").map(spelled)
    if texts.shape[1] == 0:
        return _from_wide_form(numbers, texts, settings)
    if table.shape[1] == 1:
        return _as_given(table.iloc[:, 0])
    lengths = texts.map(len).mean().sort_values(ascending=False)
    longest, rivals = lengths.index[0], lengths.index[lengths >= lengths.max() / 2].tolist()
    are_labels = lengths.max() < _LABEL_LENGTH
    if numbers.shape[1] >= _MANY_COUNTS:
        are_labels = lengths.max() < _TITLE_LENGTH or [*texts] == [table.columns[0]]
    if numbers.shape[1] >= 3 and are_labels:
        return _from_wide_form(numbers, texts, settings)
    if settings.columns:
        return pd.Series(["\n".join(row) for row in texts.to_numpy()], index=table.index)
    if len(rivals) > 1:
        cause = f"any of {some_of(rivals)} may be the text. Choose, as in "
        raise settings.error([cause, Option("columns", [longest]), "."], code="which_text")
    cause = f"the text is taken from {quoted(longest)}. "
    settings.notice([cause, Option("columns"), " chooses others."], code="which_text")
    return _as_given(table[longest])


def _from_wide_form(numbers: pd.DataFrame, texts: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """A column for each word, less labels, of which the first distinct ones name the documents."""
    ends = dict.fromkeys(numbers.columns[[0, -1]] if numbers.shape[1] > 2 else ())
    ids = [name for name in ends if _LABEL_NAME.fullmatch(name) and numbers[name].is_unique]
    labels = pd.concat([texts, numbers[ids].map(spelled)], axis=1)
    if labels.shape[1] == 0:
        return numbers
    counts, cause = numbers.drop(columns=ids), "read as counts"
    for name in [name for name in labels if labels[name].is_unique][:1]:
        counts = counts.set_axis(pd.Index(labels.pop(name)))
        cause += f", with {quoted(name)} naming the documents"
    cause += f". Left out: {some_of([*labels])}. " if labels.shape[1] else ". "
    settings.notice([cause, Option("columns"), " chooses otherwise."], code="counts_guessed")
    return counts


def _long_form_roles(table: pd.DataFrame) -> tuple[str, str, str | None] | None:
    """The columns of documents, words and any counts, if a row is one word of one document."""
    if not 2 <= table.shape[1] < 10 or any(_holds_lists(cells) for _, cells in table.items()):
        return None
    numeric = [name for name in table if table[name].dtype.kind in "iuf"]
    counts = [name for name in numeric if _COUNT_NAME.fullmatch(name)]
    words = [name for name in table if WORD_NAME.fullmatch(name)]
    if table.shape[1] > 3 and not (counts and {*words} - {*numeric}):
        return None
    count = None if table.shape[1] == 2 else (counts or numeric[::-1] or [None])[0]
    keys = [name for name in table if name != count]
    if table.shape[1] > 2 and count is None or count in words:
        return None
    word = (words or [name for name in keys if name not in numeric] or keys)[-1]
    document = next(name for name in keys if name != word)
    if words:  # unless a column happens to have such a name
        is_long = bool(word not in numeric or counts) and not table[document].is_unique
    else:
        is_long = count is not None and not table.duplicated(keys).any()
        is_long = is_long and all(table[name].duplicated().any() for name in keys)
        is_long = is_long and bool(word not in numeric or counts or is_positional(table))
    is_text = np.mean([is_sentence(spelled(cell)) for cell in table[word].head(200)]) > 0.5
    return (document, word, count) if is_long and not is_text else None


def _from_long_form(
    table: pd.DataFrame, document: str, word: str, count: str | None, settings: Settings
) -> Corpus:
    rows, names = pd.factorize(table[document].ffill().astype(object).map(spelled))
    columns, words = pd.factorize(table[word].astype(object).map(spelled, na_action="ignore"))
    times = np.ones(len(table)) if count is None else as_counts(table[[count]]).toarray()[:, 0]
    known = columns >= 0
    cells = sparse.coo_array(
        (times[known], (rows[known], columns[known])), (len(names), len(words))
    )
    cause = f"each row is read as a word ({quoted(word)}) of a document ({quoted(document)})"
    cause += f", with its count ({quoted(count)})." if count else "."
    cause += "" if known.all() else f" {(~known).sum():,} rows have no word."
    settings.notice(cause, code="long_form")
    return Corpus(as_counts(cells), list(words), list(names))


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
