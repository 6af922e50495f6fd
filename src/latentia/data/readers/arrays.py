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
from latentia.data.readers.settings import Settings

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
        raise settings.error(
            "this is a saved model, and data are needed here.", code="unknown_format"
        )
    if {"format", "shape", "data"} <= set(archive):
        return sparse.load_npz(io.BytesIO(data))
    return _choose(archive, settings)


def _mat(data: bytes, settings: Settings) -> Any:
    from scipy.io import loadmat

    if data.startswith(b"MATLAB 7.3"):
        raise settings.error(
            "MATLAB's format 7.3 is not read. Save it with -v7.", code="unknown_format"
        )
    variables = loadmat(io.BytesIO(data)).items()
    return _choose({k: v for k, v in variables if not k.startswith("__")}, settings)


def _matrix_market(data: bytes, settings: Settings) -> Any:
    from scipy.io import mminfo, mmread

    n_rows, n_columns, n_entries, *_ = mminfo(io.BytesIO(data))
    require_memory(8 * (n_rows + n_columns + 3 * n_entries), f"reading {settings.name}")
    return mmread(io.BytesIO(data.rstrip() + b"\n"))


def _choose(arrays: Mapping[str, Any], settings: Settings) -> Any:
    def likely() -> list[str]:
        matrices = (name for name in arrays if sum(n > 1 for n in arrays[name].shape) > 1)
        return [name for name in _USUAL_NAMES if name in arrays] or list(matrices)

    return arrays[settings.choose_part("array", list(arrays), likely)]


FORMATS: dict[str, Callable[[Any, Settings], Any]] = {
    "Parquet": _parquet,
    ".npy": _npy,
    ".npz": _npz,
    "MATLAB": _mat,
    "Matrix Market": _matrix_market,
}


def read_array(data: Any, form: str, settings: Settings) -> Any:
    """A data frame, an array or a CSR matrix."""
    with settings.parsing(form):
        try:
            values = FORMATS[form](data, settings)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            cause = "it holds Python objects, which are unsafe to load. Save numbers, or a CSV."
            raise settings.error(cause, code="unsafe") from None
        if sparse.issparse(values):
            if hasattr(values, "check_format"):
                values.check_format()  # a wrong index would crash compiled code
            values = sparse.csr_matrix(values)
    if not math.prod(values.shape) or not values.ndim:
        cause = f"there are no rows or no columns: its shape is {values.shape}."
        raise settings.error(cause, code="no_rows")
    if isinstance(values, pd.DataFrame):
        return values
    if values.dtype.names and values.ndim == 1:
        return pd.DataFrame(values)
    if values.dtype.kind not in "biufU":
        cause = f"it holds values of type {values.dtype}, and not real numbers."
        raise settings.error(cause, code="bad_cell_type")
    return values[:, None] if values.ndim == 1 else values
