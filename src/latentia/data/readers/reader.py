"""One reader for every verb, and for Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.data.readers.arrays import read_array
from latentia.data.readers.delimited import HEAD_LINES, find_separator, records
from latentia.data.readers.formats import binary_format, text_lines
from latentia.data.readers.json_lines import json_records, looks_like_json
from latentia.data.readers.sequences import event_counts, looks_like_sequences
from latentia.data.readers.settings import Settings
from latentia.data.readers.sources import Source, read_bytes, source_name, suffix_of
from latentia.data.readers.table import adjusted, table_from
from latentia.data.readers.workbook import sheet_records

_MEMORY_PER_BYTE = 8  # of text, at the peak of reading it


def read(
    source: Source,
    *,
    columns: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    row_names: str | None = None,
    missing: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Any:
    """Read a file as people save it: a data frame, or the array or sparse matrix that it holds.

    It reads delimited text, Excel, Parquet, JSON Lines, event sequences (.seq), .npy, .npz, .mat
    and Matrix Market, compressed or not, and folders of Parquet files or of images. What is left
    as None is found from the file. A guess is reported by a warning, and a file that can be read
    in two ways raises `InputError`.

    Parameters
    ----------
    source : path, or "-" for standard input
    columns, drop : the columns to keep, in this order, and those to leave out
    types : {column: "number", "category", "yes/no" or "text"}
    row_names : the column that names the rows; by default, a first column that has no name
    missing : further spellings of a missing value, such as "-999"
    separator : one character, "tab" or "space"
    decimal : "." or ","
    header : whether the first row names the columns; if not, they are column1, column2, ...
    skip_rows : the number of lines above the table
    sheet : an Excel sheet's name or number (from 1), or an array's name in a .npz or .mat file
    encoding : needed only for text that is neither Unicode nor Windows-1252
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    return read_with(source, Settings(name=source_name(source), **options))


def read_with(source: Source, settings: Settings) -> Any:
    folder = Path(source).expanduser()
    if folder.is_dir() and any(folder.rglob("*.parquet")):
        return _with_options(read_array(str(folder), "Parquet", settings), settings)
    if folder.is_dir():
        from latentia.data.readers.images import read_images

        return read_images(source)
    data, suffix = read_bytes(source), suffix_of(source)
    form = binary_format(data, suffix, settings)
    if form == "Excel":
        return table_from(iter(sheet_records(data, settings)), settings)
    if form is not None:
        return _with_options(read_array(data, form, settings), settings)
    require_memory(_MEMORY_PER_BYTE * len(data), f"reading {settings.name}")
    lines = text_lines(data, settings)
    del data
    start = next(filter(str.strip, lines), "")
    if looks_like_sequences(start, suffix):
        return adjusted(event_counts(lines, settings), settings)
    if looks_like_json(start, suffix):
        names, rows = json_records(lines, settings)
        return table_from(rows, settings, names=names)
    separator = find_separator(lines[:HEAD_LINES], settings)
    return table_from(records(lines, separator, settings), settings, separator)


def _with_options(values: Any, settings: Settings) -> Any:
    """An array stays one, unless it holds text or an option speaks of its columns."""
    if isinstance(values, pd.DataFrame):
        return adjusted(values, settings)
    retyped = settings.types or settings.row_names or settings.missing or values.dtype.kind == "U"
    if not (retyped or settings.columns or settings.drop):
        return values
    if values.ndim != 2 or (retyped and sparse.issparse(values)):
        raise settings.error("these options need a dense table of rows and columns.")
    places = {f"column{j + 1}": j for j in range(values.shape[1])}
    if sparse.issparse(values):
        return values[:, [places[name] for name in settings.choose(list(places))[0]]]
    return adjusted(pd.DataFrame(values, columns=list(places)), settings)
