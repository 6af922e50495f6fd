"""A frame's columns in the few types that the models know, whichever library made it."""

import re
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa

from latentia.core.messages import InputError, Option

_WRITTEN_VECTOR = re.compile(r"\[\s*-?\d(?:[-+\d.,\se]|nan)*+\]", re.IGNORECASE)


def plain_types(frame: pd.DataFrame) -> pd.DataFrame:
    """With NumPy's types in place of Arrow's, and in this machine's byte order."""
    odd = {
        dtype
        for dtype in set(frame.dtypes)
        if isinstance(dtype, pd.ArrowDtype) or (isinstance(dtype, np.dtype) and not dtype.isnative)
    }
    if not odd:
        return frame
    frame = frame.copy(deep=False)
    for j, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            frame.isetitem(j, pa.chunked_array(pa.array(frame.iloc[:, j])).to_pandas().array)
        elif dtype in odd:
            frame.isetitem(j, frame.iloc[:, j].astype(dtype.newbyteorder("=")))
    return frame


def plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Also with durations in seconds, and a column for each place of a column of vectors."""
    frame = plain_types(frame)
    kinds = [dtype.kind for dtype in frame.dtypes]
    changed: dict[int, pd.DataFrame] = {}
    for j in (j for j, kind in enumerate(kinds) if kind in "mO"):
        cells = frame.iloc[:, j]
        if kinds[j] == "m":
            changed[j] = cells.dt.total_seconds().to_frame()
        elif holds_vectors(cells):
            changed[j] = _spread(cells)
    if not changed:
        return frame
    plain = pd.concat([changed.get(j, frame.iloc[:, [j]]) for j in range(len(kinds))], axis=1)
    plain.attrs = frame.attrs
    return plain


def _is_vector(cell: object) -> bool:
    if isinstance(cell, str):
        return len(cell) > 2 and cell[0] == "[" and _WRITTEN_VECTOR.fullmatch(cell) is not None
    if isinstance(cell, np.ndarray):
        return cell.ndim == 1 and cell.dtype.kind in "iuf"
    return isinstance(cell, list | tuple) and all(isinstance(item, Real) for item in cell)


def holds_vectors(cells: pd.Series) -> bool:
    """Whether each cell is a list of numbers, such as an embedding, or the text of one."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    first = cells.iloc[0] if len(cells) else None
    if pd.api.types.is_scalar(first) and pd.notna(first) and not _is_vector(first):
        return False
    return bool(cells.count()) and all(map(_is_vector, cells.dropna()))


def _spread(cells: pd.Series) -> pd.DataFrame:
    vectors = [
        cell[1:-1].replace(",", " ").split() if isinstance(cell, str) else cell
        for cell in cells.dropna()
    ]
    try:
        values = np.array(vectors, dtype=np.float64)
    except ValueError:
        raise InputError(
            f"Column {cells.name!r} holds lists of numbers that differ in length or are cut "
            "short, so they cannot become columns. Leave it out with ",
            *(Option("drop", [cells.name], f"drop(columns={cells.name!r})"), "."),
            code="bad_cell_type",
            column=cells.name,
        ) from None
    spread = np.full((len(cells), values.shape[1]), np.nan)
    spread[cells.notna().to_numpy()] = values
    return pd.DataFrame(spread, cells.index, [f"{cells.name}[{k}]" for k in range(len(spread.T))])
