"""Strings, token lists and count matrices, brought to one form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import InputError
from latentia.data.tokens import tokenise

EXCERPT_LENGTH = 240
MAX_TOKENS = 2**31 - 1
_KINDS = "Give a list of strings, a list of token lists or a matrix of counts."


@dataclass(frozen=True)
class Corpus:
    """Documents as counts of words."""

    counts: sparse.csr_array  # (documents, words): int32, with sorted indices and no stored zeros
    words: list[str] | None = None  # None for a matrix whose columns have no names
    names: list[str] | None = None
    excerpts: list[str] | None = None  # how each document begins
    kind: str = "counts"  # or "text" or "tokens"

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


def as_corpus(X: Any) -> Corpus:
    if isinstance(X, Corpus):
        return X
    if isinstance(X, str | bytes | PathLike):
        raise InputError(f"The documents are one {type(X).__name__}. {_KINDS}")
    if isinstance(X, Mapping) and not sparse.issparse(X):
        X = pd.Series(X)
    if isinstance(X, pd.DataFrame | pd.Series):
        names = None if X.index.equals(pd.RangeIndex(len(X))) else [str(name) for name in X.index]
        found = _from_frame(X) if isinstance(X, pd.DataFrame) else _from_documents(X.tolist())
        return replace(found, names=names)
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
        raise InputError(f"The documents cannot be {type(X).__name__}. {_KINDS}")
    return _from_documents(list(X))


def as_counts(X: Any, words: Sequence[str] | None = None) -> sparse.csr_array:
    """A checked copy of a count matrix. A missing count is no sighting of the word."""
    if X.ndim != 2:
        raise InputError(
            f"Counts need 2 dimensions, documents by words, not {X.ndim}. Reshape your data."
        )
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: counts are whole numbers.")
    cells = sparse.coo_array(X if sparse.issparse(X) else X.astype(np.float64, copy=False))
    values = np.nan_to_num(cells.data.astype(np.float64), posinf=np.inf, neginf=-np.inf)
    bad = (values < 0) | np.isinf(values) | (values != np.floor(values))
    if bad.any():
        i = int(bad.argmax())
        column = repr(words[cells.col[i]]) if words else cells.col[i] + 1
        place = f"ow {cells.row[i] + 1}, column {column} holds {values[i]:g}"
        lead = "Negative values in data: r" if values.min() < 0 else "R"
        raise InputError(
            f"{lead}{place}. Topic models need whole counts of words, not weights such as tf-idf."
        )
    if values.sum() > MAX_TOKENS:
        raise InputError(f"The counts add up to {values.sum():.3g}; the limit is {MAX_TOKENS:,}.")
    return _tidy(sparse.coo_array((values, (cells.row, cells.col)), cells.shape))


def _tidy(cells: sparse.coo_array) -> sparse.csr_array:
    counts = cells.tocsr().astype(np.int32)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def _from_frame(frame: pd.DataFrame) -> Corpus:
    text = [i for i, t in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(t)]
    if text and frame.shape[1] == 1:
        return _from_documents(frame.iloc[:, 0].tolist())
    if text:
        name = frame.columns[text[0]]
        raise InputError(
            f"Column {name!r} does not hold counts. If it holds the documents, give it alone, "
            f"as table[{name!r}]; if it names them, make it the index."
        )
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    words = [str(word) for word in frame.columns] if named else None
    if frame.shape[1] and all(_is_sparse_about_nothing(dtype) for dtype in frame.dtypes):
        return Corpus(as_counts(frame.sparse.to_coo(), words), words)
    return Corpus(as_counts(frame.to_numpy(np.float64, na_value=np.nan), words), words)


def _is_sparse_about_nothing(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and (
        pd.isna(dtype.fill_value) or dtype.fill_value == 0
    )


def _is_missing(document: Any) -> bool:
    return pd.api.types.is_scalar(document) and bool(pd.isna(document))


def _from_documents(documents: list[Any]) -> Corpus:
    if all(isinstance(d, str) or _is_missing(d) for d in documents):
        texts = [d if isinstance(d, str) else "" for d in documents]
        return _from_tokens(map(tokenise, texts), texts, "text")
    rows: list[list[Any] | None] = []
    for i, document in enumerate(documents):
        if _is_missing(document) or isinstance(document, str):
            rows.append([] if _is_missing(document) else None)
        elif isinstance(document, Iterable) and not isinstance(document, bytes | Mapping):
            rows.append(list(document))
        else:
            raise InputError(f"Document {i + 1} is of type {type(document).__name__}. {_KINDS}")
    lists = [row for row in rows if row is not None]
    if len(lists) < len(rows):
        raise InputError(f"Document {rows.index(None) + 1} is a string, unlike others. {_KINDS}")
    if all(isinstance(token, str) for row in lists for token in row):
        return _from_tokens(lists, [" ".join(row[:EXCERPT_LENGTH]) for row in lists], "tokens")
    try:
        matrix = np.array(lists, dtype=np.float64)
    except (TypeError, ValueError):
        i = next(i for i, row in enumerate(lists) if not all(isinstance(t, str) for t in row))
        raise InputError(
            f"Document {i + 1} is neither all strings nor a row of a matrix of counts. {_KINDS}"
        ) from None
    return Corpus(as_counts(matrix))


def _from_tokens(documents: Iterable[list[str]], texts: list[str], kind: str) -> Corpus:
    column: dict[str, int] = {}
    rows = [
        np.array([column.setdefault(token, len(column)) for token in tokens], dtype=np.int32)
        for tokens in documents
    ]
    tokens = np.concatenate([np.zeros(0, np.int32), *rows])
    owner = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    counts = _tidy(
        sparse.coo_array((np.ones_like(tokens), (owner, tokens)), (len(rows), len(column)))
    )
    return Corpus(counts, [str(word) for word in column], None, [_excerpt(t) for t in texts], kind)


def _excerpt(text: str) -> str:
    line = " ".join(text[: 4 * EXCERPT_LENGTH].split())
    return line if len(line) <= EXCERPT_LENGTH else line[:EXCERPT_LENGTH].rsplit(" ", 1)[0] + "…"
