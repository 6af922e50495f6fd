"""One reader for every verb, and for Python."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.data.readers.arrays import read_array
from latentia.data.readers.baskets import baskets_from_records, baskets_from_table, item_separator
from latentia.data.readers.cells import spelled, trimmed
from latentia.data.readers.delimited import HEAD_LINES, Record, find_separator, records
from latentia.data.readers.formats import binary_format
from latentia.data.readers.json_lines import json_table, looks_like_json
from latentia.data.readers.parquet import parquet_files
from latentia.data.readers.sequences import event_counts, looks_like_sequences
from latentia.data.readers.settings import Settings
from latentia.data.readers.sources import Source, decode, read_bytes, source_name, suffix_of
from latentia.data.readers.table import adjusted, delimited_table, table_from
from latentia.data.readers.workbook import sheet_records

_MEMORY_PER_BYTE = 10  # of text, at the peak of reading it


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
    baskets: bool = False,
) -> Any:
    """Read a file as people save it, into the table or array that it holds.

    It reads delimited text, workbooks (.xlsx, .xls, .ods), SPSS, Stata, SAS, Parquet, Feather,
    JSON, event sequences (.seq), .npy, .npz, .mat and Matrix Market, compressed or not. It also
    reads the pages of a TIFF, and folders of Parquet files or of images. An option that is not
    given is found from the file, and a guess is reported by a warning.

    Parameters
    ----------
    source : str or path-like
        A file or a folder, or "-" for standard input.
    columns : list of str, optional
        The columns to keep, in this order.
    drop : list of str, optional
        The columns to leave out.
    types : dict from str to str, optional
        The types of some columns, each "number", "count", "ordinal", "category", "yes/no" or
        "text".
    row_names : str, optional
        The column that names the rows. By default it is a first column that has no name.
    missing : list of str, optional
        Further spellings of a missing value, such as "-999".
    separator : str, optional
        What separates the cells: one character, "tab" or "space".
    decimal : "." or ",", optional
        The decimal mark.
    header : bool, optional
        Whether the first row names the columns. If it does not, they are called column1, column2,
        and so on.
    skip_rows : int, optional
        The number of lines above the table.
    sheet : str or int, optional
        A sheet's name or its number from 1, or the name of an array in a .npz or .mat file.
    encoding : str, optional
        The encoding of the text. It is needed only if that is neither Unicode nor Windows-1252.
    baskets : bool, default=False
        Whether the file has a basket on each line, or a row for each basket and item. The result
        then has a yes/no column for each item, `columns` names the basket's column and the item's,
        and `drop` names items.

    Returns
    -------
    DataFrame, ndarray or sparse matrix
        A data frame of shape (n_rows, n_columns), unless the file holds an array, a sparse matrix
        or images.

    Raises
    ------
    InputError
        If the file cannot be read, or can be read in two ways.
    """
    options = {name: value for name, value in locals().items() if name not in ("source", "baskets")}
    settings = Settings(name=source_name(source), **options)
    return _read_baskets(source, settings) if baskets else read_with(source, settings)


def _read_baskets(source: Source, settings: Settings) -> pd.DataFrame:
    is_folder = source != "-" and Path(source).expanduser().is_dir()
    if not is_folder and (found := text_records(source, settings, item_separator)) is not None:
        return baskets_from_records(found, settings)
    table = read_with(source, replace(settings, drop=None))
    if not isinstance(table, pd.DataFrame):
        raise settings.error("it holds an array, and no baskets.", code="not_a_table")
    return baskets_from_table(table, settings)


def read_with(source: Source, settings: Settings) -> Any:
    folder = Path(source).expanduser()
    if source != "-" and parquet_files(folder):
        return _with_options(read_array(folder, "Parquet", settings), settings)
    if source != "-" and (folder.is_dir() or folder.suffix.lower() in (".tif", ".tiff")):
        from latentia.data.readers.images import read_images

        return read_images(folder)
    data, suffix = read_bytes(source), suffix_of(source)
    form = binary_format(data, suffix, settings)
    if form == "workbook":
        found, spans = sheet_records(data, settings)
        return table_from(iter(found), settings, spans)
    if form is not None:
        return _with_options(read_array(data, form, settings), settings)
    require_memory(_MEMORY_PER_BYTE * len(data), f"reading {settings.name}")
    text = decode(data, settings)
    first = next(filter(str.strip, _lines(text[: 2**20], settings)), "")
    if looks_like_sequences(first, suffix):
        return adjusted(event_counts(_lines(text, settings), settings), settings)
    if looks_like_json(first, suffix):
        return json_table(_lines(text, settings), settings)
    is_same = text.isascii() and len(text) == len(data) and b"\r" not in data
    file = io.BytesIO(data if is_same else text.encode(errors="replace"))
    del data, text
    return delimited_table(file, settings)


def text_records(
    source: Source,
    settings: Settings,
    separator_of: Callable[[Sequence[str], Settings], str] = find_separator,
) -> list[Record] | None:
    """A text file's or a sheet's rows, of any lengths, as text. None for any other format."""
    data, suffix = read_bytes(source), suffix_of(source)
    form = binary_format(data, suffix, settings)
    if form == "workbook":
        found = sheet_records(data, settings)[0]
    elif form or suffix in (".json", ".jsonl", ".ndjson"):
        return None
    else:
        lines = [line + "\n" for line in _lines(decode(data, settings), settings)]
        found = list(records(lines, separator_of(lines[:HEAD_LINES], settings), settings))
    return [(line, [normalize("NFC", trimmed(spelled(c))) for c in cells]) for line, cells in found]


def _lines(text: str, settings: Settings) -> list[str]:
    return text.split("\n")[settings.skip_rows :]


def _with_options(values: Any, settings: Settings) -> Any:
    """An array stays one, unless it holds text or an option speaks of its columns."""
    if isinstance(values, pd.DataFrame):
        return adjusted(values, settings)
    retyped = settings.types or settings.row_names or settings.missing or values.dtype.kind == "U"
    if not (retyped or settings.columns or settings.drop):
        return values
    if values.ndim != 2 or (retyped and sparse.issparse(values)):
        raise settings.error(
            "these options need a dense table of rows and columns.", code="not_a_table"
        )
    places = {f"column{j + 1}": j for j in range(values.shape[1])}
    if sparse.issparse(values):
        return values[:, [places[name] for name in settings.choose(list(places))[0]]]
    return adjusted(pd.DataFrame(values, columns=list(places)), settings)
