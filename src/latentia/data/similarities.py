"""Turn similarities, in the forms that people keep them, into one symmetric matrix or triplets."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option, list_names
from latentia.data import tables
from latentia.data.labels import label_text, respelled
from latentia.data.sorts import SORTS, find_sorts, sorted_together
from latentia.data.triplets import ANCHORED, ODD_ONE_OUT, Triplets, as_triplets

Notify = Callable[[Message], None]
VALUES = "values"
FORMS = (VALUES, ANCHORED, ODD_ONE_OUT, SORTS)
MAX_TRIAL_COLUMNS = 60
PAIR_WIDTHS = (3, 4)  # item, item, value and perhaps a participant
_COUNT_HEADING = re.compile(r"n|(.*[ _.])?(counts?|freq|frequency|co-?occurrences?)", re.IGNORECASE)


class Similarities(NamedTuple):
    names: list[str]
    values: NDArray[np.float64]  # symmetric; NaN on the diagonal and where missing
    standard_error: float | None  # between participants


def _is_text(column: pd.Series) -> bool:
    """Labels, rather than numbers with a stray word among them."""
    return pd.to_numeric(column, errors="coerce").notna().sum() * 2 < column.notna().sum()


def _malformed(cause: str, **place: Any) -> InputError:
    return InputError(cause, code="bad_similarities", **place)


def pair_columns(frame: pd.DataFrame) -> int | None:
    """The first of two neighbouring columns that name the same items over and over, if any do."""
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


def _in_one_case(pairs: pd.DataFrame, notify: Notify) -> NDArray[np.object_]:
    """Spellings that differ only in case are one item, unless the list ever compares two such."""
    spelled, folded = pairs.to_numpy(), pairs.map(str.casefold).to_numpy()
    if ((folded[:, 0] == folded[:, 1]) & (spelled[:, 0] != spelled[:, 1])).any():
        return spelled.ravel()
    first = pd.Series(spelled.ravel()).groupby(folded.ravel()).transform("first").to_numpy()
    if changed := sorted({*spelled.ravel()} - {*first}):
        text = f"Labels that differ only in case were read as one item: {list_names(changed)}."
        notify(Message(text, code="label_case"))
    return first


def _from_pairs(
    frame: pd.DataFrame, first: int, absent: str | None, notify: Notify
) -> tuple[list[str], NDArray[np.float64]]:
    """Rows of item, item and value; a fourth column, or a repeat of a pair, marks a participant."""
    items = frame.iloc[:, first : first + 2]
    others = [*range(first), *range(first + 2, frame.shape[1])]
    for row in np.flatnonzero(items.isna().any(axis=1))[:1].tolist():
        raise _malformed(f"Pair {row + 1} lacks one of its items.", row=row)
    if len(others) == 2 and _is_text(frame.iloc[:, others[1]]):
        others.reverse()
    values = tables.numbers(frame, others[-1:])[:, 0]
    codes, names = pd.factorize(_in_one_case(items.map(label_text), notify))
    mentions = np.bincount(codes)
    if np.median(mentions) >= 4 and (lone := [*names[mentions == 1]]):
        text = f"These items are in only one pair, and may be misspelled: {list_names(lone)}."
        notify(Message(text, code="lone_items"))
    cells = pd.DataFrame({"i": codes[::2], "j": codes[1::2], "value": values})
    if len(others) == 2:
        cells["who"] = pd.factorize(frame.iloc[:, others[0]], use_na_sentinel=False)[0]
    else:
        cells["who"] = cells.groupby(["i", "j"]).cumcount()
    cells = cells.groupby(["who", "i", "j"], as_index=False).mean()
    stack = _empty_stack(cells["who"].max() + 1, len(names))
    stack[cells["who"], cells["i"], cells["j"]] = cells["value"]
    _settle_absent_pairs(stack, cells, str(frame.columns[others[-1]]), absent, notify)
    return list(names), stack


def _settle_absent_pairs(
    stack: NDArray[np.float64],
    cells: pd.DataFrame,
    heading: str,
    absent: str | None,
    notify: Notify,
) -> None:
    """A list of counts leaves out its zeros, and a list of ratings the pairs that no one judged."""
    n = stack.shape[1]
    is_listed = np.tile(np.eye(n, dtype=np.bool_), (len(stack), 1, 1))
    is_listed[cells["who"], cells["i"], cells["j"]] = True
    is_listed |= is_listed.transpose(0, 2, 1)
    values, n_absent = cells["value"].dropna(), np.count_nonzero(~is_listed.any(axis=0)) // 2
    finding = f"{n_absent:,} of the {math.comb(n, 2):,} pairs are not listed"
    if absent is None and ((values >= 1) & (values % 1 == 0)).all():
        if _COUNT_HEADING.fullmatch(heading.strip()):
            absent = "zero"
        elif n_absent and len(stack) == 1:
            raise InputError(
                f"{finding}, and the values may be counts or ratings. Use ",
                *(Option("absent", "zero"), " if those pairs never occurred, or "),
                *(Option("absent", "missing"), " if they were not judged."),
                code="absent_pairs",
                option="absent",
            )
    if absent == "zero":
        stack[~is_listed] = 0.0
    if n_absent:
        taken, other = ("0", "missing") if absent == "zero" else ("missing", "zero")
        text = f"{finding}, and were taken as {taken}. The other way is "
        notify(Message(text, Option("absent", other), ".", code="absent_pairs"))


def _empty_stack(participants: int, n: int) -> NDArray[np.float64]:
    require_memory(48.0 * participants * n**2, f"the similarities of {n:,} items")
    return np.full((participants, n, n), np.nan)


def triangle_side(rows: Sequence[Sequence[Any]]) -> str | None:
    """Whether the rows grow by one, as a "lower" triangle's do, or shrink, as an "upper" one's."""
    steps = {*np.diff([len(row) for row in rows])}
    if steps == {1} and len(rows[0]) <= 1:
        return "lower"
    return "upper" if steps == {-1} and len(rows[-1]) <= 1 else None


def padded(rows: Sequence[Sequence[Any]], width: int) -> list[list[Any]]:
    """With NaN after short rows, or before those of an upper triangle."""
    if triangle_side(rows) == "upper":
        return [[math.nan] * (width - len(row)) + [*row] for row in rows]
    return [[*row] + [math.nan] * (width - len(row)) for row in rows]


def _as_frame(X: Any) -> pd.DataFrame:
    """Any table, a ragged triangle, or a condensed vector as from SciPy's pdist."""
    is_vector = getattr(X, "ndim", 2) == 1
    if isinstance(X, list | tuple):
        is_vector = all(map(np.isscalar, X))
        if all(np.ndim(row) == 1 for row in X) and len({*map(len, X)}) > 1:
            if not triangle_side(X):
                raise _malformed("The rows differ in length, and do not form a triangle.")
            X = padded(X, len(X))
    if is_vector and math.comb(n := math.isqrt(2 * len(X)) + 1, 2) == len(X) > 0:
        X, pairs = np.full((n, n), None), pd.Series(X).to_numpy()
        X[np.triu_indices(n, 1)] = pairs
    table = tables.as_table(X)
    return pd.DataFrame(tables.numbers(table)) if sparse.issparse(table) else table


def _from_matrix(frame: pd.DataFrame) -> tuple[list[str], NDArray[np.float64]]:
    numbered = frame.index.equals(pd.RangeIndex(len(frame)))
    if numbered and frame.shape[1] > 1:
        last = _is_text(frame.iloc[:, -1]) and not _is_text(frame.iloc[:, 0])
        lead, rest = (
            (frame.iloc[:, -1], frame.iloc[:, :-1])
            if last
            else (frame.iloc[:, 0], frame.iloc[:, 1:])
        )
        repeats_header = [*map(label_text, lead)] == [*map(label_text, rest.columns)]
        if _is_text(lead) or (repeats_header and isinstance(frame.columns[0], str)):
            frame, numbered = rest.set_axis(lead), False
    if len(frame) != frame.shape[1]:
        raise _malformed(
            f"A matrix of similarities must be square, and this one has {len(frame):,} rows and "
            f"{frame.shape[1]:,} columns. A list of pairs has three columns: item, item and value. "
            "Triplets have the columns anchor, chosen and other."
        )
    rows, columns = [*map(label_text, frame.index)], [*map(label_text, frame.columns)]
    if numbered and sorted(rows) != sorted(columns):
        rows = columns
    elif isinstance(frame.columns, pd.RangeIndex) and sorted(rows) != sorted(columns):
        columns = rows
    columns = respelled(columns, rows)
    for labels, side in ((rows, "rows"), (columns, "columns")):
        if (twice := pd.Index(labels).duplicated()).any():
            raise _malformed(f"Two {side} are labelled {labels[twice.argmax()]!r}.")
    frame = frame.set_axis(rows).set_axis(columns, axis=1)
    diagonal = np.array(rows)[:, None] == np.array(columns)
    values = tables.numbers(frame.mask(diagonal & frame.isin([np.inf, -np.inf])))
    names, blank = rows, np.isnan(values)
    if rows[:-1] == columns[1:] and blank[np.triu_indices(len(rows), 1)].all():
        names = list(dict.fromkeys([*columns, *rows]))  # a triangle without its diagonal
    elif rows[1:] == columns[:-1] and blank[np.tril_indices(len(rows), -1)].all():
        names = list(dict.fromkeys([*rows, *columns]))
    elif {*rows} != {*columns}:
        row = next(label for label in rows if label not in columns)
        column = next(label for label in columns if label not in rows)
        raise _malformed(
            f"The labels of the rows and columns do not match: there is a row {row!r} with no "
            f"column, and a column {column!r} with no row."
        )
    return names, pd.DataFrame(values, rows, columns).reindex(index=names, columns=names).to_numpy()


def _stacked(X: Any, absent: str | None, notify: Notify) -> tuple[list[str], NDArray[np.float64]]:
    """The items, and (participants, items, items)."""
    listed = isinstance(X, list | tuple) and len(X) > 0 and all(_is_matrix(part) for part in X)
    if not listed and getattr(X, "ndim", 2) != 3:
        frame = _as_frame(X)
        may_list_pairs = frame.shape[1] in PAIR_WIDTHS and not isinstance(X, np.ndarray)
        if may_list_pairs and (first := pair_columns(frame)) is not None:
            names, stack = _from_pairs(frame, first, absent, notify)
            notify(Message(f"Read as a list of pairs among {len(names):,} items.", code="pairs"))
            return names, stack
        names, matrix = _from_matrix(frame)
        return names, matrix[None].copy()
    if len(X) == 0:
        raise _malformed("There are no similarities.")
    for who, part in enumerate(X):
        try:
            labels, matrix = _from_matrix(_as_frame(part))
        except InputError as error:
            raise InputError(f"Matrix {who + 1}: ", error.message, code=error.code) from None
        if who == 0:
            names, stack = labels, _empty_stack(len(X), len(labels))
        labels = respelled(labels, names)
        if odd := sorted({*labels} ^ {*names}):
            raise _malformed(f"Matrices 1 and {who + 1} differ: only one has the item {odd[0]!r}.")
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
            text = "One triangle of the matrix is all zeros, and was taken as not filled in."
            notify(Message(text, code="empty_triangle"))
            break
    mirrored = stack.transpose(0, 2, 1)
    gap = np.nan_to_num(np.abs(stack - mirrored)).max()
    if gap > 1e-9 * np.nan_to_num(np.abs(stack)).max():
        text = f"The matrix is not symmetric: a pair's two values differ by up to {gap:.3g}."
        notify(Message(text, " They were averaged.", code="asymmetric"))
    return _mean(np.stack([stack, mirrored]))


def _with_gaps(X: Any) -> Any:
    """A sparse matrix with NaN for the pairs that it does not store."""
    if not sparse.issparse(X) or X.ndim != 2:
        return X
    values, stored = _as_frame(X).to_numpy(), sparse.coo_array(X)
    is_stored = np.zeros(X.shape, dtype=np.bool_)
    is_stored[stored.row, stored.col] = True
    return np.where(is_stored, values, np.nan)


def _table_of_labels(X: object, form: str | None) -> pd.DataFrame | None:
    """X as one table, if it might hold triplets or sorts. Each participant may have a table."""
    if form == VALUES:
        return None
    if isinstance(X, list | tuple) and X and all(isinstance(part, pd.DataFrame) for part in X):
        is_alike = all(part.columns.equals(X[0].columns) for part in X)
        is_long = all(
            isinstance(part.index, pd.RangeIndex) and len(part) > part.shape[1] for part in X
        )
        return pd.concat(X, ignore_index=True) if is_alike and (is_long or form) else None
    are_rows = isinstance(X, list | tuple) and len(X) > 0 and not any(map(_is_matrix, X))
    are_rows = are_rows and {*map(np.shape, X)} in ({(3,)}, {(4,)})  # type: ignore[call-overload]
    is_table = getattr(X, "ndim", 0) == 2 or hasattr(X, "columns")
    if form is None and (sparse.issparse(X) or not (are_rows or is_table)):
        return None
    frame = _as_frame(X)
    for j in range(frame.shape[1]):
        tables.check_cell_types(frame, j)
    is_measured = [c.dtype.kind == "f" and (c.dropna() % 1).any() for _, c in frame.items()]
    return (
        frame if form or frame.shape[1] - sum(is_measured) >= max(3, frame.shape[1] / 4) else None
    )


def as_judgments(
    X: object, form: str | None, dissimilar: bool, notify: Notify, absent: str | None
) -> Similarities | Triplets:
    """Whichever X holds. `form` is one of FORMS, or None to find it from the data."""
    X = list(X.values()) if isinstance(X, Mapping) and not sparse.issparse(X) else X
    if (table := _table_of_labels(X, form)) is not None:
        may_be_trials = form != SORTS and (form or table.shape[1] <= MAX_TRIAL_COLUMNS)
        if may_be_trials and (triplets := as_triplets(table, form, notify)) is not None:
            _refuse_distances(dissimilar, "triplets")
            return triplets
        if (groups := find_sorts(table, form == SORTS)) is not None:
            _refuse_distances(dissimilar, "free sorts")
            return _averaged(*sorted_together(groups, notify), False, notify)
    return as_similarities(X, dissimilar, notify, absent)


def _refuse_distances(dissimilar: bool, what: str) -> None:
    if dissimilar:
        cause = (Option("dissimilar"), f" is for numbers, and these data are {what}.")
        raise InputError(*cause, code="bad_option", option="dissimilar")


def as_similarities(
    X: Any, dissimilar: bool, notify: Notify, absent: str | None = None
) -> Similarities:
    """`absent` is what the pairs that a list leaves out are: "zero", "missing", or not known."""
    X = list(X.values()) if isinstance(X, Mapping) and not sparse.issparse(X) else X
    is_list = isinstance(X, list | tuple)
    if dissimilar and any(map(sparse.issparse, X if is_list else [X])):
        X = [*map(_with_gaps, X)] if is_list else _with_gaps(X)
        text = "Pairs that the sparse matrix of distances does not store were taken as missing."
        notify(Message(text, code="absent_pairs"))
    names, stack = _stacked(X, absent or ("missing" if dissimilar else None), notify)
    return _averaged(names, stack, dissimilar, notify)


def _averaged(
    names: list[str], stack: NDArray[np.float64], dissimilar: bool, notify: Notify
) -> Similarities:
    """From (participants, items, items)."""
    if len(names) < 3:
        raise _malformed(f"Features need at least 3 items, and there are {len(names)}.")
    items = np.arange(len(names))
    zero_diagonal = (stack[:, items, items] == 0).all()
    stack[:, items, items] = np.nan
    stack = _symmetrised(stack, notify)
    values = _mean(stack)
    seen = values[~np.isnan(values)]
    if len(seen) == 0:
        raise _malformed("No pair of different items has a value.")
    if np.ptp(seen) <= 1e-12 * np.abs(seen).max() or seen.std() < 1e-150:
        raise _malformed(f"Every pair has the value {seen[0]:g}, so there is nothing to explain.")
    judges = (~np.isnan(stack)).sum(axis=0)
    standard_error = None
    if (several := judges > 1).sum() * 2 >= len(seen):
        variances = np.nansum((stack - values) ** 2, axis=0)[several] / (judges[several] - 1)
        standard_error = math.sqrt(variances.mean() * np.mean(1 / judges[judges > 0]))
    if dissimilar:
        values = seen.max() - values
        text = f"Each dissimilarity d was turned into the similarity {seen.max():g} - d."
        notify(Message(text, code="dissimilar"))
    elif zero_diagonal and seen.min() >= 0 and np.median(seen) > 0:
        text = (
            "The diagonal is zero and smaller than the rest, as in a table of distances. The "
            "values were read as similarities: if larger means less alike, use "
        )
        notify(Message(text, Option("dissimilar", True), ".", code="zero_diagonal"))
    return Similarities(names, values, standard_error)


def locate_pairs(X: Any, names: list[str]) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """The items that a table's first two columns name, and their places among `names`."""
    pairs = _as_frame(X).iloc[:, :2].map(label_text)
    advice = "The first two columns must name the two items of each pair."
    if pairs.shape[1] < 2:
        raise _malformed(advice)
    spelled = {label: respelled([label], names)[0] for label in {*pairs.to_numpy().ravel()}}
    places = pd.Index(names).get_indexer(pairs.map(spelled.get).to_numpy().ravel()).reshape(-1, 2)
    for row, j in np.argwhere(places < 0)[:1].tolist():
        cause = f"names {pairs.iloc[row, j]!r}, which is not one of the model's items. {advice}"
        raise tables.cell_error(pairs, row, j, cause, "unknown_item")
    return pairs.set_axis(["first", "second"], axis=1), places
