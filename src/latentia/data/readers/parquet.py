"""A Parquet file, or a folder whose files together are one table."""

import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from latentia.core.memory import require_memory
from latentia.data.readers.settings import Settings, some_of

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset

_SUFFIXES = (".parquet", ".parq", ".pq", ".pqt")
# These keep files of deleted and rewritten rows, and only their own logs say which.
_LOGGED_TABLES = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__")


def _shown_files(folder: Path) -> list[Path]:
    """In counting order, and not under _ or a dot, where writers keep unfinished work."""

    def is_hidden(name: str) -> bool:
        return name[0] == "." or (name[0] == "_" and "=" not in name)

    def counting_order(path: Path) -> list[list[str | int]]:
        pieces = (enumerate(re.split(r"([0-9]+)", name)) for name in path.parts)
        return [[int(piece) if k % 2 else piece for k, piece in name] for name in pieces]

    paths = [path for path in folder.rglob("*") if path.is_file()] if folder.is_dir() else []
    shown = (path for path in paths if not any(map(is_hidden, path.relative_to(folder).parts)))
    return sorted(shown, key=counting_order)


def _is_parquet(path: Path) -> bool:
    """Hive and Athena give their files no suffix, and Dask's may end in a number."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    if path.suffix[1:].isalpha() and path.suffix not in (".snappy", ".gzip", ".zstd"):
        return False
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def parquet_files(folder: Path) -> list[str]:
    """The folder's Parquet files, with part.2 before part.10."""
    return [str(path) for path in _shown_files(folder) if _is_parquet(path)]


def parquet_dataset(folder: Path, settings: Settings) -> "Dataset":
    """Arrow's view of a folder, in which a subfolder named as year=2020 gives a column."""

    import pyarrow.dataset as ds

    files = parquet_files(folder)
    _check_rows_are_plain(folder, files, settings)
    with settings.parsing("Parquet"):
        schemas = [part.physical_schema for part in ds.dataset(files).get_fragments()]
        for name, schema in zip(files, schemas, strict=True):
            if {*schema.names} != {*schemas[0].names}:
                cause = f"{name} does not have the same columns as {files[0]}."
                raise settings.error(cause, code="different_columns")
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        keys = pa.schema([key for key in _keys(folder, files) if key.name not in stored.names])
        return ds.dataset(
            files,
            pa.unify_schemas([stored, keys]),
            partitioning=ds.partitioning(keys, flavor="hive"),
            partition_base_dir=str(folder),
        )


def _check_rows_are_plain(folder: Path, files: list[str], settings: Settings) -> None:
    for root in (folder, folder.resolve().parent):
        for pattern, name in _LOGGED_TABLES.items():
            is_part = root == folder or folder.resolve().name == "data" or "=" in folder.name
            if is_part and any(root.glob(pattern)):
                raise settings.error(
                    f"it is {name} table, whose files also hold deleted and earlier rows. Read it "
                    "with its own library, and save the result as plain Parquet.",
                    code="unknown_format",
                )
    if others := sorted({*map(str, _shown_files(folder))} - {*files}):
        names = [Path(name).relative_to(folder).as_posix() for name in others]
        settings.notice(f"left out, as not Parquet: {some_of(names, 3)}.", code="left_out")


def _keys(folder: Path, files: list[str]) -> list[pa.Field]:
    """The columns in the subfolders' names. Arrow would read the text 01234 as the number 1234."""
    values: dict[str, set[str]] = {}
    for name in dict.fromkeys(Path(file).relative_to(folder).parent for file in files):
        for key, equals, value in (part.partition("=") for part in name.parts):
            if equals:
                values.setdefault(unquote(key), set()).add(value)
    return [
        pa.field(key, pa.int64() if all(map(_WHOLE_NUMBER.fullmatch, found)) else pa.string())
        for key, found in values.items()
    ]


def read_parquet(data: bytes | Path, settings: Settings) -> pd.DataFrame:
    """From a file's bytes, or from a folder."""

    from pyarrow.parquet import ParquetFile

    if isinstance(data, Path):
        dataset = parquet_dataset(data, settings)
        n_cells, whole = dataset.count_rows() * len(dataset.schema), dataset.to_table
    else:
        file = ParquetFile(pa.BufferReader(data))
        n_cells, whole = file.metadata.num_rows * len(file.schema_arrow), file.read
    require_memory(16 * n_cells, f"reading {settings.name}")
    return whole().to_pandas()
