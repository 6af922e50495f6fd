"""Binary tables and matrices: Parquet, SPSS, Stata, .npy, .npz, .mat and Matrix Market."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.data.readers.settings import Settings
from latentia.data.readers.surveys import read_survey
from latentia.data.tables import in_native_order

_USUAL_NAMES = ("X", "x", "data")


def parquet_files(folder: Path) -> list[str]:
    """Not those under names that start with _ or a dot, where writers keep unfinished work."""
    paths = sorted(folder.rglob("*.parquet")) if folder.is_dir() else []
    shown = (p for p in paths if not any(n[0] in "_." for n in p.relative_to(folder).parts))
    return [str(path) for path in shown if path.is_file()]


def parquet_dataset(folder: Path, settings: Settings) -> Any:
    """Arrow's view of a folder, in which a subfolder named as year=2020 gives a column."""
    import pyarrow as pa
    import pyarrow.dataset

    with settings.parsing("Parquet"):
        files = parquet_files(folder)
        dataset = pa.dataset.dataset(files, partitioning="hive", partition_base_dir=str(folder))
        schemas = [part.physical_schema for part in dataset.get_fragments()]
        for name, schema in zip(files, schemas, strict=True):
            if {*schema.names} != {*schemas[0].names}:
                cause = f"{name} does not have the same columns as {files[0]}."
                raise settings.error(cause, code="different_columns")
        schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
        return pa.dataset.dataset(
            files, schema, partitioning="hive", partition_base_dir=str(folder)
        )


def _parquet(data: bytes | Path, settings: Settings) -> pd.DataFrame:
    import pyarrow.parquet

    if isinstance(data, Path):
        dataset = parquet_dataset(data, settings)
        n_cells, whole = dataset.count_rows() * len(dataset.schema), dataset.to_table
    else:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        n_cells, whole = file.metadata.num_rows * len(file.schema_arrow), file.read
    require_memory(16 * n_cells, f"reading {settings.name}")
    return whole().to_pandas()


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
