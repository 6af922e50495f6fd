"""Strings, token lists and count matrices, brought to one form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import InputError
from latentia.data import tables
from latentia.data.column_kinds import uninformative
from latentia.data.schema import LABELS
from latentia.data.tokens import Tokeniser

EXCERPT_LENGTH = 240
MAX_TOKENS = 2**31 - 1
MANY_WORDS = 20  # beside fewer columns, a column of sentences is the text and not its title
_KINDS = "Give a list of strings, a list of token lists or a matrix of counts."


@dataclass(frozen=True)
class Corpus:
    """Documents as `read_documents` returns them, to be given to a topic model.

    `len(corpus)` is the number of documents. The fields listed here are public.

    Attributes
    ----------
    counts : sparse array of shape (n_documents, n_words)
        How often each document has each word, before a model leaves any out.
    words : list of str or None
        The word of each column, or None if the file only numbers them.
    names : list of str or None
        The names of the documents, if they have any.
    embeddings : ndarray of shape (n_documents, width) or None
        The documents' embeddings, if any were read.
    """

    counts: sparse.csr_array  # (documents, words): int32, with sorted indices and no stored zeros
    words: list[str] | None = None  # None for a matrix whose columns have no names
    names: list[str] | None = None  # of the documents
    excerpts: list[str] | None = None  # how each document begins
    kind: str = "counts"  # or "text", "tokens", or "pairs", whose last columns may be absent
    left_out: dict[str, str] = field(default_factory=dict)  # a table's other columns, and why
    documents: list[Any] | None = None  # the strings or lists of tokens that were counted
    tokeniser: Tokeniser | None = None  # and how they were cut
    # If documents were cut into passages, those are the rows, and this is each one's document.
    owners: NDArray[np.int64] | None = None
    embeddings: NDArray[np.floating] | None = None  # (rows, width)

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    def counts_of(self, vocabulary: Sequence[str]) -> sparse.csr_array:
        """The counts of these words, in this order."""
        column = pd.Index(vocabulary, dtype=object).get_indexer(self.words)
        cells = self.counts.tocoo()
        known = column[cells.col] >= 0
        where = (cells.row[known], column[cells.col[known]])
        return _tidy(sparse.coo_array((cells.data[known], where), (len(self), len(vocabulary))))


def token_arrays(counts: sparse.csr_array) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Each token's word, and where each document starts. A word's repeats are neighbours."""
    ends = np.concatenate([[0], np.cumsum(counts.data, dtype=np.int64)])
    return np.repeat(counts.indices, counts.data).astype(np.int32), ends[counts.indptr]


def _not_documents(cause: str, **place: Any) -> InputError:
    return InputError(f"{cause} {_KINDS}", code="not_documents", **place)


def as_corpus(X: Any, tokeniser: Tokeniser | None = None) -> Corpus:
    """Any documents as counts. Strings are cut by `tokeniser`, or by the usual rule."""
    corpus, tokeniser = collect(X), tokeniser or Tokeniser()
    if corpus.documents is None or corpus.tokeniser == tokeniser:
        return corpus
    counts, words = tokeniser.count(corpus.documents)
    return replace(corpus, counts=_tidy(counts), words=words, tokeniser=tokeniser)


def collect(X: Any) -> Corpus:
    """Like `as_corpus`, but strings and tokens are not yet counted."""
    if isinstance(X, Corpus):
        return X
    if isinstance(X, str | bytes | PathLike):
        raise _not_documents(f"The documents are one {type(X).__name__}.")
    if isinstance(X, Mapping) and not sparse.issparse(X):
        X = pd.Series(X)
    if hasattr(X, "to_pandas"):  # polars and Arrow
        X = X.to_pandas()
    elif hasattr(X, "__dask_graph__"):
        X = X.compute()
    if isinstance(X, pd.DataFrame):
        return _from_frame(X)
    if isinstance(X, pd.Series):
        return replace(_from_documents(X.tolist()), names=_row_names(X.index))
    if sparse.issparse(X):
        return Corpus(as_counts(X))
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.dtype.kind not in "OUST" or X.ndim == 0:
            return Corpus(as_counts(X))
        X = (
            X[:, 0] if X.shape[1:] == (1,) and any(isinstance(x, str) for x in X.flat) else X
        ).tolist()
    if not isinstance(X, Iterable):
        raise _not_documents(f"The documents cannot be {type(X).__name__}.")
    return _from_documents(list(X))


def as_counts(X: Any) -> sparse.csr_array:
    """A checked copy of a table of counts. A missing count is no sighting of the word."""
    table = tables.as_table(X)
    try:
        counts = tables.counts(table, range(table.shape[1]))
    except InputError as error:
        if error.code != "bad_value":
            raise
        lead = "Negative values in data. " * bool(np.any(table.min() < 0))  # as scikit-learn says
        advice = " Topic models need counts of words, not weights such as tf-idf."
        raise InputError(lead, error.message, advice, code=error.code, **error.fields) from None
    check_size(np.nan_to_num(counts.data, copy=False).sum())
    return _tidy(counts)


def check_size(n_tokens: float) -> None:
    if n_tokens > MAX_TOKENS:
        cause = f"There are {n_tokens:,.0f} words in all; the limit is {MAX_TOKENS:,}."
        raise InputError(cause, code="too_large")


def _tidy(cells: Any) -> sparse.csr_array:
    counts = cells.tocsr().astype(np.int32)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def _row_names(index: pd.Index) -> list[str] | None:
    return None if index.equals(pd.RangeIndex(len(index))) else [str(name) for name in index]


def _label_columns(frame: pd.DataFrame) -> dict[str, str]:
    """The identifiers and dates among the columns. "id" and "index" can also be words."""
    if frame.shape[1] < 2 or not tables.has_names(frame) or frame.columns.has_duplicates:
        return {}
    suspects = [
        name
        for name, dtype in frame.dtypes.items()
        if not pd.api.types.is_numeric_dtype(dtype)
        or (not isinstance(dtype, pd.SparseDtype) and frame[name].is_unique)
    ]
    if frame.shape[1] < MANY_WORDS:
        sentences = frame[suspects].head(100).astype(str).map(lambda cell: str(cell).count(" "))
        suspects = [name for name in suspects if not sentences[name].mean() > 1]
    found = uninformative(frame[suspects].assign(**{"": 0}), LABELS)
    labels = {suspects[j]: reason for reason, columns in found.items() for j in columns}
    return labels if len(labels) < frame.shape[1] else {}


def _from_frame(frame: pd.DataFrame) -> Corpus:
    left_out, names = _label_columns(frame), _row_names(frame.index)
    frame = frame.drop(columns=list(left_out))
    text = [i for i, t in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(t)]
    if text and frame.shape[1] == 1:
        return replace(_from_documents(frame.iloc[:, 0].tolist()), names=names, left_out=left_out)
    if text:
        name = frame.columns[text[0]]
        raise InputError(
            f"Column {name!r} does not hold counts. If it holds the documents, give it alone, "
            f"as table[{name!r}]; if it names them, make it the index.",
            code="not_counts",
            column=name,
        )
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    words = [str(word) for word in frame.columns] if named else None
    cells: Any = frame.to_numpy() if frame.columns.has_duplicates else frame  # repeats add up
    if frame.shape[1] and all(_is_sparse_about_nothing(dtype) for dtype in frame.dtypes):
        cells = frame.sparse.to_coo()
    return Corpus(as_counts(cells), words, names, left_out=left_out)


def _is_sparse_about_nothing(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and (
        pd.isna(dtype.fill_value) or dtype.fill_value == 0
    )


def _is_missing(document: Any) -> bool:
    return pd.api.types.is_scalar(document) and bool(pd.isna(document))


def _from_documents(documents: list[Any]) -> Corpus:
    if all(isinstance(d, str) or _is_missing(d) for d in documents):
        texts = [d if isinstance(d, str) else "" for d in documents]
        return _uncounted(texts, texts, "text")
    rows: list[list[Any] | None] = []
    for i, document in enumerate(documents):
        if _is_missing(document) or isinstance(document, str):
            rows.append([] if _is_missing(document) else None)
        elif isinstance(document, Iterable) and not isinstance(document, bytes | Mapping):
            rows.append(list(document))
        else:
            raise _not_documents(f"Document {i + 1} is of type {type(document).__name__}.", row=i)
    lists = [row for row in rows if row is not None]
    if len(lists) < len(rows):
        i = rows.index(None)
        raise _not_documents(f"Document {i + 1} is a string, unlike others.", row=i)
    if all(isinstance(token, str) for row in lists for token in row):
        return _uncounted(lists, [" ".join(row[:EXCERPT_LENGTH]) for row in lists], "tokens")
    if any(_is_pair(row[0]) for row in lists if row):
        return _from_pairs(lists)
    try:
        matrix = np.array(lists, dtype=np.float64)
    except (TypeError, ValueError):
        i = next(i for i, row in enumerate(lists) if not all(isinstance(t, str) for t in row))
        cause = f"Document {i + 1} is neither all strings nor a row of a matrix of counts."
        raise _not_documents(cause, row=i) from None
    return Corpus(as_counts(matrix))


def _uncounted(documents: list[Any], texts: list[str], kind: str) -> Corpus:
    nothing = sparse.csr_array((len(documents), 0), dtype=np.int32)
    return Corpus(nothing, [], None, [*map(_excerpt, texts)], kind, documents=documents)


def _from_pairs(documents: list[list[Any]]) -> Corpus:
    """gensim's form, in which a document lists (word number, count)."""
    for i, pairs in enumerate(documents):
        if not all(_is_pair(pair) for pair in pairs):
            raise _not_documents(f"Document {i + 1} is not all (word number, count).", row=i)
    columns, counts = zip(*(pair for pairs in documents for pair in pairs), strict=True)
    rows = np.repeat(np.arange(len(documents)), [len(pairs) for pairs in documents])
    cells = sparse.coo_array((counts, (rows, columns)), (len(documents), max(columns) + 1))
    return Corpus(as_counts(cells), kind="pairs")


def _is_pair(pair: Any) -> bool:
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return False
    return (
        isinstance(pair[0], Integral)
        and 0 <= int(pair[0]) < MAX_TOKENS
        and isinstance(pair[1], Real)
    )


def _excerpt(text: str) -> str:
    line = " ".join(text[: 4 * EXCERPT_LENGTH].split())
    return line if len(line) <= EXCERPT_LENGTH else line[:EXCERPT_LENGTH].rsplit(" ", 1)[0] + "…"
