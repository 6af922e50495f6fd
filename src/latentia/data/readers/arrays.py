"""Binary tables and matrices: the reader of each format, and NumPy's and MATLAB's arrays."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.data.readers.parquet import read_parquet
from latentia.data.readers.settings import Settings
from latentia.data.readers.surveys import read_survey
from latentia.data.tables import in_native_order

_USUAL_NAMES = ("X", "x", "data")
_SINGULARS = {"rows": "row", "cols": "col", "values": "data"}
_SPARSE_PARTS = ({"indices", "indptr"}, {"row", "col"}, {"rows", "cols"})


def _feather(data: bytes, settings: Settings) -> pd.DataFrame:
    import pyarrow.feather

    is_stream = data.startswith(b"\xff")
    source = pyarrow.BufferReader(data)
    table = (
        pyarrow.ipc.open_stream(source).read_all()
        if is_stream
        else pyarrow.feather.read_table(source)
    )
    return table.to_pandas()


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


def _assembled(arrays: Mapping[str, np.ndarray], settings: Settings) -> sparse.sparray:
    """A sparse matrix that was saved as its arrays, if they leave no doubt of its layout."""
    parts = {_SINGULARS.get(name, name): np.ravel(arrays[name]) for name in arrays}
    shape, values = tuple(map(int, parts.get("shape", ()))), parts.get("data")
    if len(shape) == 2 and values is not None:
        if "indptr" not in parts:
            return sparse.coo_array((values, (parts["row"], parts["col"])), shape)
        if shape.count(n_lines := len(parts["indptr"]) - 1) == 1:
            layout = sparse.csr_array if n_lines == shape[0] else sparse.csc_array
            return layout((values, parts["indices"], parts["indptr"]), shape)
    raise settings.error(
        "it holds the arrays of a sparse matrix, but they do not say which are its rows and "
        "which its columns. Save the matrix with scipy.sparse.save_npz.",
        code="two_readings",
    )


def _choose(arrays: Mapping[str, Any], settings: Settings) -> Any:
    def likely() -> list[str]:
        matrices = (name for name in arrays if sum(n > 1 for n in arrays[name].shape) > 1)
        return [name for name in _USUAL_NAMES if name in arrays] or list(matrices)

    if settings.sheet is None and any(pair <= {*arrays} for pair in _SPARSE_PARTS):
        return _assembled(arrays, settings)
    return arrays[settings.choose_part("array", list(arrays), likely)]


FORMATS: dict[str, Callable[[Any, Settings], Any]] = {
    "Parquet": read_parquet,
    "Feather": _feather,
    "SAS": partial(read_survey, "read_sas7bdat"),
    "SAS transport": partial(read_survey, "read_xport"),
    "SPSS portable": partial(read_survey, "read_por"),
    "SPSS": partial(read_survey, "read_sav"),
    "Stata": partial(read_survey, "read_dta"),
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
            values.data = in_native_order(values.data)
            if hasattr(values, "check_format"):
                values.check_format()  # a wrong index would crash compiled code
            values = sparse.csr_matrix(values)
    if not math.prod(values.shape) or not values.ndim:
        cause = f"there are no rows or no columns: its shape is {values.shape}."
        raise settings.error(cause, code="no_rows")
    if isinstance(values, pd.DataFrame):
        return values
    values = values if sparse.issparse(values) else in_native_order(values)
    if values.dtype.names and values.ndim == 1:
        return pd.DataFrame(values)
    if values.dtype.kind not in "biufU":
        cause = f"it holds values of type {values.dtype}, and not real numbers."
        raise settings.error(cause, code="bad_cell_type")
    return values[:, None] if values.ndim == 1 else values
