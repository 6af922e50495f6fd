"""A stack of images as a table, with a row for each image."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.data.tables import LARGEST_VALUE, Table, as_table

NARROW_TYPES = (np.uint8, np.uint16, np.float32)  # pixels of these are not widened to doubles


class Images(NamedTuple):
    """Images of one size, with their files' names."""

    pixels: NDArray[Any]  # (images, height, width), or (images, height, width, colours)
    names: list[str]


def table_and_image_shape(X: Any) -> tuple[Table, tuple[int, ...] | None]:
    """Images, flattened but not copied, and the shape of one; or any other table, and None."""
    pixels, names = X if isinstance(X, Images) else (_stacked(X), None)
    if not isinstance(pixels, np.ndarray) or pixels.ndim <= 2:
        return as_table(pixels), None
    if pixels.ndim > 4 or pixels.size == 0 or pixels.dtype.kind not in "biuf":
        raise InputError(
            "Images must be numbers of shape (images, height, width) or (images, height, width, "
            f"colours), not {pixels.dtype.name} of shape {pixels.shape}.",
            code="not_images",
        )
    kind = pixels.dtype if pixels.dtype in NARROW_TYPES else np.dtype(float)
    require_memory(2.0 * kind.itemsize * pixels.size, f"{len(pixels):,} images of this size")
    if np.ma.is_masked(pixels):
        pixels, kind = np.ma.filled(pixels.astype(float), np.nan), np.dtype(float)
    matrix = np.asarray(pixels, dtype=kind).reshape(len(pixels), -1)
    for i, row in enumerate(matrix if kind.kind == "f" else ()):
        if (huge := np.abs(row, dtype=np.float64) > LARGEST_VALUE).any():
            raise InputError(
                f"Image {names[i] if names else i + 1} is {row[huge.argmax()]:g} at "
                f"{pixel_place(int(huge.argmax()), pixels.shape[1:])}, but values must be finite "
                f"and below {LARGEST_VALUE:g}; use NaN for a missing one.",
                code="bad_value",
                row=i,
            )
    return pd.DataFrame(matrix, names, copy=False), pixels.shape[1:]


def pixel_place(column: int, image_shape: tuple[int, ...]) -> str:
    y, x, *_ = np.unravel_index(column, image_shape)
    return f"x={x}, y={y}"


def _stacked(X: Any) -> Any:
    """A list of images as one array. Other input is left alone."""
    if not (isinstance(X, list | tuple) and X and all(getattr(x, "ndim", 0) > 1 for x in X)):
        return X
    for i, image in enumerate(X):
        if image.shape != X[0].shape:
            text = f"Image {i + 1} has shape {image.shape}, but the first has {X[0].shape}."
            raise InputError(text, code="wrong_image_shape", row=i)
    return np.stack(X)
