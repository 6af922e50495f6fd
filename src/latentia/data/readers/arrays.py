"""Binary tables and matrices: Parquet, .npy, .npz, .mat and Matrix Market."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.data.readers.settings import Settings, notice, quoted, some_of

_USUAL_NAMES = ("X", "x", "data")


def _parquet(data: Any, settings: Settings) -> pd.DataFrame:
    import pyarrow.parquet

    dataset = pyarrow.parquet.ParquetDataset(
        pyarrow.BufferReader(data) if isinstance(data, bytes) else data
    )
    n_rows = sum(fragment.metadata.num_rows for fragment in dataset.fragments)
    require_memory(16 * n_rows * len(dataset.schema), f"reading {settings.name}")
    return dataset.read(use_pandas_metadata=True).to_pandas()


def _npy(data: bytes, settings: Settings) -> Any:
    return np.load(io.BytesIO(data), allow_pickle=False)


def _npz(data: bytes, settings: Settings) -> Any:
    sizes = [item.file_size for item in zipfile.ZipFile(io.BytesIO(data)).infolist()]
    require_memory(max(sizes, default=0), f"reading {settings.name}")
    archive = np.load(io.BytesIO(data), allow_pickle=False)
    if "latentia" in archive:
        raise settings.error("this is a saved model, and data are needed here.")
    if {"format", "shape", "data"} <= set(archive):
        return sparse.load_npz(io.BytesIO(data))
    return _choose(archive, settings)


def _mat(data: bytes, settings: Settings) -> Any:
    from scipy.io import loadmat

    if data.startswith(b"MATLAB 7.3"):
        raise settings.error("MATLAB's format 7.3 is not read. Save it with -v7.")
    variables = loadmat(io.BytesIO(data)).items()
    return _choose({k: v for k, v in variables if not k.startswith("__")}, settings)


def _matrix_market(data: bytes, settings: Settings) -> Any:
    from scipy.io import mminfo, mmread

    n_rows, n_columns, n_entries, *_ = mminfo(io.BytesIO(data))
    require_memory(8 * (n_rows + n_columns + 3 * n_entries), f"reading {settings.name}")
    return mmread(io.BytesIO(data.rstrip() + b"\n"))


def _choose(arrays: Mapping[str, Any], settings: Settings) -> Any:
    names = list(arrays)
    if settings.sheet is not None:
        if settings.sheet not in names:
            wanted = quoted(str(settings.sheet))
            raise settings.error(f"there is no array {wanted}. It has {some_of(names)}.")
        return arrays[str(settings.sheet)]
    if len(names) == 1:
        return arrays[names[0]]
    if not names:
        raise settings.error("it holds no arrays.")
    likely = [name for name in _USUAL_NAMES if name in names] or [
        name for name in names if sum(length > 1 for length in arrays[name].shape) > 1
    ]
    if len(likely) != 1:
        first = quoted((likely or names)[0])
        raise settings.error(
            f"it has the arrays {some_of(names)}. Choose one, as in `sheet={first}`."
        )
    notice(f"{settings.name}: reading the array {quoted(likely[0])}. `sheet` picks another.")
    return arrays[likely[0]]


FORMATS: dict[str, Callable[[Any, Settings], Any]] = {
    "Parquet": _parquet,
    ".npy": _npy,
    ".npz": _npz,
    "MATLAB": _mat,
    "Matrix Market": _matrix_market,
}


def read_array(data: Any, form: str, settings: Settings) -> Any:
    """A data frame, an array or a CSR matrix."""
    try:
        values = FORMATS[form](data, settings)
        if sparse.issparse(values):
            if hasattr(values, "check_format"):
                values.check_format()  # a wrong index would crash compiled code
            values = sparse.csr_matrix(values)
    except InputError:
        raise
    except Exception as error:  # each library has its own, and many
        if "allow_pickle" in str(error):
            cause = "it holds Python objects, which are unsafe to load. Save numbers, or a CSV."
            raise settings.error(cause) from None
        raise settings.error(f"it is not a whole {form} file ({error}).") from None
    if not math.prod(values.shape) or not values.ndim:
        raise settings.error(f"there are no rows or no columns: its shape is {values.shape}.")
    if isinstance(values, pd.DataFrame):
        return values
    if values.dtype.names and values.ndim == 1:
        return pd.DataFrame(values)
    if values.dtype.kind not in "biufU":
        raise settings.error(f"it holds values of type {values.dtype}, and not real numbers.")
    return values[:, None] if values.ndim == 1 else values
