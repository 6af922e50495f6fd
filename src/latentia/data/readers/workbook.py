"""Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.data.readers.cells import as_cell
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings, notice, quoted, some_of


def sheet_records(data: bytes, settings: Settings) -> list[Record]:
    """The rows of the sheet that are not blank, all of one width."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            unpacked = sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(data)).infolist())
            require_memory(3 * unpacked, f"reading {settings.name}")
            sheet = _choose(_open(data, values=True), settings)
            rows = dict(_rows(sheet, settings))
            width = max(map(len, rows.values()), default=0)
            records = [(line, row + [""] * (width - len(row))) for line, row in rows.items()]
            if any("" in row for _, row in records):
                _refuse_uncomputed(data, sheet, settings)
            return records
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip or XML raised
        raise settings.error(f"it is not a whole Excel workbook ({error}).") from None


def _open(data: bytes, *, values: bool) -> Any:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    return book


def _rows(sheet: Any, settings: Settings) -> Iterator[Record]:
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = [as_cell(value, settings.decimal) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and line > (settings.skip_rows or 0):
            yield line, cells


def _choose(book: Any, settings: Settings) -> Any:
    titles = [sheet.title for sheet in book.worksheets]
    if settings.sheet is not None:
        numbered = {str(number): title for number, title in enumerate(titles, start=1)}
        wanted = str(settings.sheet)
        title = wanted if wanted in titles else numbered.get(wanted)
        if title is None:
            raise settings.error(f"there is no sheet {quoted(wanted)}. It has {some_of(titles)}.")
        return book[title]
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    used = [sheet for sheet in visible if any(_rows(sheet, settings))]
    if len(used) <= 1:
        return (used or book.worksheets)[0]
    tables = [sheet for sheet in used if _holds_table(sheet, settings)]
    if len(tables) != 1:
        names = [sheet.title for sheet in tables or used]
        raise settings.error(
            f"it has the sheets {some_of(names)}. Choose one, as in `sheet={quoted(names[0])}`."
        )
    notice(f"{settings.name}: reading the sheet {quoted(tables[0].title)}. `sheet` picks another.")
    return tables[0]


def _holds_table(sheet: Any, settings: Settings) -> bool:
    """Rather than a few lines of notes."""
    wide = (cells for _, cells in _rows(sheet, settings) if sum(map(bool, cells)) > 1)
    return all(next(wide, None) for _ in range(3))


def _refuse_uncomputed(data: bytes, sheet: Any, settings: Settings) -> None:
    """A formula that no spreadsheet has computed yet would pass for a missing value."""
    formulas = _open(data, values=False)[sheet.title]
    for written, computed in zip(formulas.iter_rows(), sheet.iter_rows(), strict=True):
        for cell, result in zip(written, computed, strict=True):
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                raise settings.error(
                    f"the formula in {cell.coordinate} has no value yet. "
                    "Open the workbook in a spreadsheet, and save it again."
                )
