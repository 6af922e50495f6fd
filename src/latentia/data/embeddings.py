"""Documents' embeddings: the forms in which they come, and the few dimensions that are modelled."""

from dataclasses import replace
from os import PathLike
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus, collect

Matrix = NDArray[np.floating]
GivenEmbeddings = ArrayLike | str | PathLike[str]  # or a file of them, or the name of a column

DIMENSIONS = 48
SHUFFLES = 30
# The mean product of the points of two documents that share a word, where embeddings are of use
USUAL_AGREEMENT = 0.15
_PUNCTUATION = str.maketrans("[](){},;", " " * 8)


def _refusal(cause: str, row: int | None = None) -> InputError:
    place = {} if row is None else {"row": row}
    return InputError(Option("embeddings"), cause, code="bad_embeddings", **place)


def _vector(cell: object, row: int) -> Matrix:
    """A cell of a column: a list of numbers, perhaps spelled as text. A blank has no numbers."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return np.zeros(0)
    try:
        numbers = cell.translate(_PUNCTUATION).split() if isinstance(cell, str) else cell
        return np.array(numbers, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        cause = f": row {row + 1} is not a list of numbers. It begins {str(cell)[:40]!r}."
        raise _refusal(cause, row) from None


def _from_cells(cells: list[object]) -> Matrix:
    vectors = [_vector(cell, row) for row, cell in enumerate(cells)]
    width = next(filter(None, map(len, vectors)), 0)
    matrix = np.full((len(vectors), width), np.nan)
    for row, vector in enumerate(vectors):
        if len(vector) not in (0, width):
            cause = f": row {row + 1} has {len(vector):,} numbers, and earlier rows have {width:,}."
            raise _refusal(cause, row)
        matrix[row, : len(vector)] = vector
    return matrix


def _as_matrix(given: object) -> Matrix:
    if isinstance(given, pd.DataFrame):
        words = given.select_dtypes(exclude="number").columns
        if len(words) and given.shape[1] > 1:
            cause = f": column {words[0]!r} does not hold numbers. Leave it out."
            raise _refusal(cause)
        given = given.iloc[:, 0] if len(words) else given.to_numpy(np.float64, na_value=np.nan)
    if isinstance(given, list | tuple | pd.Series):
        return _from_cells(list(given))
    values = np.asarray(
        given.toarray() if isinstance(given, sparse.sparray | sparse.spmatrix) else given
    )
    if values.ndim == 1 and values.dtype.kind in "OU":
        return _from_cells(values.tolist())
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        cause = " must be numbers, with a row for each document, "
        raise _refusal(f"{cause}not {values.dtype} of shape {values.shape}.")
    return values.astype(np.float64)


def as_embeddings(given: object, n_rows: int, names: list[str] | None = None) -> Matrix:
    """A checked (rows, width) copy, in which a row of NaN is a missing embedding.

    A table whose index holds the documents' `names` is matched by them, and any other by position.
    """
    if isinstance(given, pd.DataFrame | pd.Series) and names is not None:
        index = given.index.astype(str)
        is_named = index.is_unique and not isinstance(given.index, pd.RangeIndex)
        if is_named and (places := index.get_indexer(names)).min() >= 0:
            given = given.iloc[places]
    matrix = _as_matrix(given)
    if len(matrix) != n_rows:
        raise _refusal(f" has {len(matrix):,} rows, for {n_rows:,} documents.")
    if matrix.shape[1] == 0:
        raise _refusal(" holds no numbers.")
    is_broken = ~np.isfinite(matrix).all(axis=1) & ~np.isnan(matrix).all(axis=1)
    if is_broken.any():
        row = int(is_broken.argmax())
        raise _refusal(f": row {row + 1} has a number that is missing or infinite.", row)
    return matrix


def with_embeddings(X: object, embeddings: GivenEmbeddings | None = None) -> Corpus:
    """The documents with their embeddings: an array, a file, or the name of a column of X."""
    if (given := embeddings) is None:
        return collect(X)
    if isinstance(given, str) and isinstance(X, pd.DataFrame) and given in X:
        table: pd.DataFrame = X
        X, given = table.drop(columns=given), table[given].tolist()
    corpus = collect(X)
    if not isinstance(given, str | PathLike):
        return replace(corpus, embeddings=as_embeddings(given, len(corpus), corpus.names))
    from latentia.data.readers.reader import read

    try:
        return with_embeddings(corpus, read(given))
    except InputError as error:
        raise error.in_file(str(given)) from None


def _directions(rows: Matrix) -> Matrix:
    """Rows of unit length. A row of zeros has no direction, and becomes a missing one."""
    with np.errstate(invalid="ignore"):
        rows = rows / np.abs(rows).max(axis=1, keepdims=True)  # so that squares stay in range
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class Projection(NamedTuple):
    """From embeddings to points: leading principal scores, each of variance 1 on average.

    An encoder's long vectors mean by their direction, so they and their scores are scaled to one
    length. Short ones, such as a user's own reduction, keep their lengths.
    """

    centre: Matrix  # (width,)
    axes: Matrix  # (width, dimensions)

    @classmethod
    def fit(cls, embeddings: Matrix) -> Self | None:
        """None if the embeddings are all alike, or all missing."""
        from sklearn.utils.extmath import randomized_svd

        rows = _directions(embeddings) if embeddings.shape[1] > DIMENSIONS else embeddings
        rows = rows[~np.isnan(rows[:, 0])]
        if len(rows) < 2:
            return None
        centre, rank = rows.mean(axis=0), min(DIMENSIONS, *rows.shape)
        _, values, axes = randomized_svd(rows - centre, rank, n_oversamples=rank, random_state=0)
        varies = values > 1e-6 * np.linalg.norm(rows)  # more than single precision's rounding
        if not varies.any():
            return None
        return cls(centre, axes[varies].T / np.sqrt(np.mean(values[varies] ** 2) / len(rows)))

    def points(self, embeddings: Matrix) -> NDArray[np.float64]:
        """(rows, dimensions), with a row of NaN for a missing embedding."""
        width, n_dimensions = self.axes.shape
        if embeddings.shape[1] != width:
            cause = f" has {embeddings.shape[1]:,} numbers in a row, and the model's had {width:,}."
            raise _refusal(cause)
        if width <= DIMENSIONS:
            return np.asarray((embeddings - self.centre) @ self.axes, dtype=np.float64)
        scores = (_directions(embeddings) - self.centre) @ self.axes
        return np.sqrt(n_dimensions) * _directions(scores).astype(np.float64)


def are_unrelated(points: Matrix, counts: sparse.csr_array) -> bool:
    """Whether documents that share a word are evidently no nearer each other than any two are.

    Shuffles of the points show what chance gives. The Bayes factor is against an agreement that is
    half-normal about chance, so too few shared words to tell leave the points in use.
    """
    from scipy.stats import norm

    is_known = ~np.isnan(points[:, 0])
    points, holders = points[is_known], sparse.csr_array(counts[is_known].T > 0, dtype=np.float64)
    holders = holders[holders.sum(axis=1) > 1]
    if not holders.shape[0]:
        return False
    sizes = holders.sum(axis=1)

    def agreement(rows: Matrix) -> float:
        pairs = ((holders @ rows) ** 2).sum(axis=1) - holders @ (rows**2).sum(axis=1)
        return float((pairs / (sizes - 1)).sum() / sizes.sum() / rows.shape[1])

    rng = np.random.default_rng(0)
    by_chance = [agreement(rng.permutation(points)) for _ in range(SHUFFLES)]
    excess, error = agreement(points) - np.mean(by_chance), np.std(by_chance, ddof=1) + 1e-9
    spread = np.hypot(error, USUAL_AGREEMENT)
    log_related = np.log(2) + norm.logpdf(excess, scale=spread)
    log_related += norm.logcdf(excess / error * USUAL_AGREEMENT / spread)
    return bool(norm.logpdf(excess, scale=error) - log_related > np.log(3))
