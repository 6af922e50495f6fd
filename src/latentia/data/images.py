"""Tables and stacks of images, as one matrix with a row for each object."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.data.tables import (
    LARGEST_VALUE,
    as_table,
    column_names,
    has_names,
    numbers,
    row_names,
)


class Images(NamedTuple):
    """Images of one size, with their files' names."""

    pixels: NDArray[Any]  # (images, height, width), or (images, height, width, colours)
    names: list[str]


class Objects(NamedTuple):
    matrix: NDArray[Any]  # pixels keep a narrow type; anything else becomes doubles
    row_names: list[Any] | None
    column_names: list[str] | None
    image_shape: tuple[int, ...] | None


def _as_images(pixels: NDArray[Any], names: list[str] | None) -> Objects:
    if pixels.ndim > 4 or pixels.size == 0 or pixels.dtype.kind not in "biuf":
        raise InputError(
            "Images must be numbers of shape (images, height, width) or (images, height, width, "
            f"colours), not {pixels.dtype.name} of shape {pixels.shape}."
        )
    kind = pixels.dtype if pixels.dtype in (np.uint8, np.uint16, np.float32) else np.dtype(float)
    require_memory(2.0 * kind.itemsize * pixels.size, f"{len(pixels):,} images of this size")
    matrix = np.ma.filled(pixels.astype(float), np.nan) if np.ma.is_masked(pixels) else pixels
    matrix = np.array(matrix, dtype=kind, order="C").reshape(len(pixels), -1)
    for i, row in enumerate(matrix if kind.kind == "f" else ()):
        if (huge := np.abs(row, dtype=np.float64) > LARGEST_VALUE).any():
            y, x, *_ = np.unravel_index(huge.argmax(), pixels.shape[1:])
            raise InputError(
                f"Image {names[i] if names else i + 1} is {row[huge.argmax()]:g} at x={x}, y={y}, "
                f"but values must be finite and below {LARGEST_VALUE:g}; use NaN for a missing one."
            )
    return Objects(matrix, names, None, pixels.shape[1:])


def _stacked(X: Any) -> Any:
    """A list of images as one array. Other input is left alone."""
    if not (isinstance(X, list | tuple) and X and all(getattr(x, "ndim", 0) > 1 for x in X)):
        return X
    for i, image in enumerate(X):
        if image.shape != X[0].shape:
            raise InputError(
                f"Image {i + 1} has shape {image.shape}, but the first has {X[0].shape}."
            )
    return np.stack(X)


def as_objects(X: Any, wanted: list[str] | None = None) -> Objects:
    """A copy of the data. A table with named columns gives the `wanted` ones, in that order."""
    if isinstance(X, Images):
        return _as_images(X.pixels, X.names)
    X = _stacked(X)
    if isinstance(X, np.ndarray) and X.ndim > 2:
        return _as_images(X, None)
    table = as_table(X)
    if wanted is not None and has_names(table):
        if absent := [name for name in wanted if name not in table.columns]:
            raise InputError(f"There is no column {absent[0]!r}, which the model was fitted on.")
        table = table[wanted]
    index = row_names(table)
    is_named = not index.equals(pd.RangeIndex(len(index)))
    rows = [n if isinstance(n, int | str) else str(n) for n in index] if is_named else None
    return Objects(numbers(table), rows, column_names(table) if has_names(table) else None, None)


def refuse_unobserved(objects: Objects) -> None:
    empty = np.isnan(objects.matrix).all(axis=0)
    if not empty.any():
        return
    j = int(empty.argmax())
    if objects.image_shape is None:
        name = objects.column_names[j] if objects.column_names else j
        raise InputError(f"Column {name!r} has no values: every cell is missing. Drop it.")
    y, x = divmod(j // math.prod(objects.image_shape[2:]), objects.image_shape[1])
    raise InputError(f"The pixel at x={x}, y={y} is missing in every image.")
