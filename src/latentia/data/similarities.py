"""Turn similarities, in the forms that people keep them, into one symmetric matrix."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.core.messages import InputError

Notify = Callable[[str], None]


class Similarities(NamedTuple):
    names: list[str]
    values: NDArray[np.float64]  # symmetric; NaN on the diagonal and where missing
    standard_error: float | None  # between participants


def label_text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if whole else value).strip()


def _is_text(column: pd.Series) -> bool:
    """Labels, rather than numbers with a stray word among them."""
    return pd.to_numeric(column, errors="coerce").notna().sum() * 2 < column.notna().sum()


def _numbers(frame: pd.DataFrame) -> NDArray[np.float64]:
    values = np.empty(frame.shape)
    for j, (name, column) in enumerate(frame.items()):
        numbers = pd.to_numeric(
            column.astype(object) if _is_text(column) else column, errors="coerce"
        )
        if numbers.dtype.kind == "c":
            raise InputError("Similarities cannot be complex numbers.")
        values[:, j] = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
        for i in np.flatnonzero(~(np.abs(values[:, j]) < 1e150) & column.notna().to_numpy()):
            if label_text(frame.index[i]) != label_text(name) or isinstance(column.iloc[i], str):
                raise InputError(
                    f"Row {label_text(frame.index[i])!r}, column {label_text(name)!r} holds "
                    f"{column.iloc[[i]].tolist()[0]!r}, which is not a usable number."
                )
    return values


def pair_columns(frame: pd.DataFrame) -> int | None:
    """If this is a list of pairs, the position of the first of its two columns of items."""
    if frame.shape[1] not in (3, 4):
        return None
    likeness = {}
    for j in range(frame.shape[1] - 1):
        a, b = frame.iloc[:, j], frame.iloc[:, j + 1]
        named = _is_text(a) and _is_text(b)
        numbered = a.dtype.kind in "iu" and b.dtype.kind in "iu" and len(frame) > frame.shape[1]
        if named or (numbered and not frame.iloc[:, :-1].duplicated().any()):
            overlap = len({*a} & {*b}) / len({*a} | {*b})
            if named or overlap >= 0.5:
                likeness[j] = overlap + named
    return max(likeness, key=likeness.__getitem__, default=None)


def _from_pairs(frame: pd.DataFrame, first: int) -> tuple[list[str], NDArray[np.float64]]:
    """Rows of item, item and value; a fourth column, or a repeat of a pair, marks a participant."""
    items, others = (
        frame.iloc[:, first : first + 2],
        [*range(first), *range(first + 2, frame.shape[1])],
    )
    if items.isna().any(axis=None):
        raise InputError(f"Pair {items.isna().any(axis=1).argmax() + 1} lacks one of its items.")
    if len(others) == 2 and _is_text(frame.iloc[:, others[1]]):
        others.reverse()
    values = _numbers(frame.iloc[:, others[-1:]].set_axis(range(1, len(frame) + 1)))[:, 0]
    codes, names = pd.factorize(
        np.array([*map(label_text, items.to_numpy().ravel())], dtype=object)
    )
    cells = pd.DataFrame({"i": codes[::2], "j": codes[1::2], "value": values})
    if len(others) == 2:
        cells["who"] = pd.factorize(frame.iloc[:, others[0]], use_na_sentinel=False)[0]
    else:
        cells["who"] = cells.groupby(["i", "j"]).cumcount()
    cells = cells.groupby(["who", "i", "j"], as_index=False).mean()
    stack = _empty_stack(cells["who"].max() + 1, len(names))
    stack[cells["who"], cells["i"], cells["j"]] = cells["value"]
    return list(names), stack


def _empty_stack(participants: int, n: int) -> NDArray[np.float64]:
    require_memory(48.0 * participants * n**2, f"the similarities of {n:,} items")
    return np.full((participants, n, n), np.nan)


def _from_lengths(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Rows that grow or shrink by one: a triangle with its diagonal."""
    n, lengths = len(rows), [len(row) for row in rows]
    if lengths == [*range(n, 0, -1)]:
        rows = [[None] * (n - len(row)) + [*row] for row in rows]
    elif lengths not in ([*range(1, n + 1)], [*range(n)]):
        raise InputError("The rows differ in length, and do not form a triangle.")
    return pd.DataFrame([[*row] + [None] * (n - len(row)) for row in rows])


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        require_memory(8.0 * math.prod(X.shape), "a matrix of this size")
        return pd.DataFrame(X.toarray())
    if isinstance(X, list | tuple) and X and all(np.ndim(row) == 1 for row in X):
        return pd.DataFrame(map(list, X)) if len({*map(len, X)}) == 1 else _from_lengths(X)
    array = np.ma.filled(X.astype(float), np.nan) if np.ma.isMA(X) else np.asarray(X)
    if array.ndim == 1 and math.comb(n := math.isqrt(2 * len(array)) + 1, 2) == len(array) > 0:
        square = np.full((n, n), None)  # condensed, as from SciPy's pdist
        square[np.triu_indices(n, 1)] = array
        return pd.DataFrame(square)
    if array.ndim != 2:
        raise InputError(f"Expected a square matrix, not an array of shape {array.shape}.")
    return pd.DataFrame(array)


def _from_matrix(frame: pd.DataFrame) -> tuple[list[str], NDArray[np.float64]]:
    if frame.empty:
        raise InputError("There are no similarities.")
    numbered = frame.index.equals(pd.RangeIndex(len(frame)))
    if numbered and frame.shape[1] > 1:
        lead, rest = frame.iloc[:, 0], frame.iloc[:, 1:]
        repeats_header = [*map(label_text, lead)] == [*map(label_text, rest.columns)]
        if _is_text(lead) or (repeats_header and isinstance(frame.columns[0], str)):
            frame, numbered = rest.set_axis(lead), False
    if len(frame) != frame.shape[1]:
        raise InputError(
            f"A matrix of similarities must be square, and this one has {len(frame):,} rows and "
            f"{frame.shape[1]:,} columns. A list of pairs has three columns: item, item and value."
        )
    rows, columns = [*map(label_text, frame.index)], [*map(label_text, frame.columns)]
    if numbered and sorted(rows) != sorted(columns):
        rows = columns
    elif isinstance(frame.columns, pd.RangeIndex) and sorted(rows) != sorted(columns):
        columns = rows
    for labels, side in ((rows, "rows"), (columns, "columns")):
        if (twice := pd.Index(labels).duplicated()).any():
            raise InputError(f"Two {side} are labelled {labels[twice.argmax()]!r}.")
    values = _numbers(frame.set_axis(rows).set_axis(columns, axis=1))
    names, blank = rows, np.isnan(values)
    if rows[:-1] == columns[1:] and blank[np.triu_indices(len(rows), 1)].all():
        names = list(dict.fromkeys([*columns, *rows]))  # a triangle without its diagonal
    elif rows[1:] == columns[:-1] and blank[np.tril_indices(len(rows), -1)].all():
        names = list(dict.fromkeys([*rows, *columns]))
    elif {*rows} != {*columns}:
        row = next(label for label in rows if label not in columns)
        column = next(label for label in columns if label not in rows)
        raise InputError(
            f"The labels of the rows and columns do not match: there is a row {row!r} with no "
            f"column, and a column {column!r} with no row."
        )
    return names, pd.DataFrame(values, rows, columns).reindex(index=names, columns=names).to_numpy()


def _stacked(X: Any, notify: Notify) -> tuple[list[str], NDArray[np.float64]]:
    """The items, and (participants, items, items)."""
    if isinstance(X, Mapping):
        X = list(X.values())
    listed = isinstance(X, list | tuple) and len(X) > 0 and all(_is_matrix(part) for part in X)
    if not listed and getattr(X, "ndim", 2) != 3:
        frame = _as_frame(X)
        if not isinstance(X, np.ndarray) and (first := pair_columns(frame)) is not None:
            names, stack = _from_pairs(frame, first)
            notify(f"Read as a list of pairs among {len(names):,} items.")
            return names, stack
        names, matrix = _from_matrix(frame)
        return names, matrix[None].copy()
    if len(X) == 0:
        raise InputError("There are no similarities.")
    for who, part in enumerate(X):
        try:
            labels, matrix = _from_matrix(_as_frame(part))
        except InputError as error:
            raise InputError(f"Matrix {who + 1}: {error}") from None
        if who == 0:
            names, stack = labels, _empty_stack(len(X), len(labels))
        if odd := sorted({*labels} ^ {*names}):
            raise InputError(f"Matrices 1 and {who + 1} differ: only one has the item {odd[0]!r}.")
        order = pd.Index(labels).get_indexer(names)
        stack[who] = matrix[np.ix_(order, order)]
    return names, stack


def _is_matrix(part: Any) -> bool:
    if isinstance(part, list | tuple):
        return len(part) > 0 and isinstance(part[0], list | tuple | np.ndarray)
    return getattr(part, "ndim", 0) == 2


def _mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Over the first axis, and NaN where all are."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


def _symmetrised(stack: NDArray[np.float64], notify: Notify) -> NDArray[np.float64]:
    below = np.tri(stack.shape[1], k=-1, dtype=np.bool_)
    for empty, full in ((below, below.T), (below.T, below)):
        if (stack[:, empty] == 0).all() and np.nan_to_num(stack[:, full]).any():
            stack[:, empty] = np.nan
            notify("One triangle of the matrix is all zeros, and was taken as not filled in.")
            break
    mirrored = stack.transpose(0, 2, 1)
    gap = np.nan_to_num(np.abs(stack - mirrored)).max()
    if gap > 1e-9 * np.nan_to_num(np.abs(stack)).max():
        notify(
            f"The matrix is not symmetric: a pair's two values differ by up to {gap:.3g}. "
            "They were averaged."
        )
    return _mean(np.stack([stack, mirrored]))


def as_similarities(X: Any, dissimilar: bool, notify: Notify) -> Similarities:
    names, stack = _stacked(X, notify)
    if len(names) < 3:
        raise InputError(f"Features need at least 3 items, and there are {len(names)}.")
    items = np.arange(len(names))
    zero_diagonal = (stack[:, items, items] == 0).all()
    stack[:, items, items] = np.nan
    stack = _symmetrised(stack, notify)
    values = _mean(stack)
    seen = values[~np.isnan(values)]
    if len(seen) == 0:
        raise InputError("No pair of different items has a value.")
    if np.ptp(seen) <= 1e-12 * np.abs(seen).max() or seen.std() < 1e-150:
        raise InputError(f"Every pair has the value {seen[0]:g}, so there is nothing to explain.")
    judges = (~np.isnan(stack)).sum(axis=0)
    standard_error = None
    if (several := judges > 1).sum() * 2 >= len(seen):
        variances = np.nansum((stack - values) ** 2, axis=0)[several] / (judges[several] - 1)
        standard_error = math.sqrt(variances.mean() * np.mean(1 / judges[judges > 0]))
    if dissimilar:
        values = seen.max() - values
        notify(f"Each dissimilarity d was turned into the similarity {seen.max():g} - d.")
    elif zero_diagonal and seen.min() >= 0 and np.median(seen) > 0:
        notify(
            "The diagonal is zero and smaller than the rest, as in a table of distances. The "
            "values were read as similarities: if larger means less alike, use `dissimilar=True`."
        )
    return Similarities(names, values, standard_error)
