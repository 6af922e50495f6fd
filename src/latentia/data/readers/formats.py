"""Which format a file is in. Its first bytes count for more than its name."""

from latentia.data.readers.settings import Settings
from latentia.data.readers.sources import decode

_OPENINGS = {
    b"PAR1": "Parquet",
    b"\x93NUMPY": ".npy",
    b"MATLAB 5.0": "MATLAB",
    b"MATLAB 7.3": "MATLAB",
    b"%%MatrixMarket": "Matrix Market",
}
_SUFFIXES = {".mat": "MATLAB", ".mtx": "Matrix Market", ".npy": ".npy", ".parquet": "Parquet"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def binary_format(data: bytes, suffix: str, settings: Settings) -> str | None:
    """None for text."""
    if data.startswith(_OLD_EXCEL):
        raise settings.error("old or password-protected workbooks are not read. Save it as .xlsx.")
    if data.startswith(b"PK\x03\x04"):
        if suffix in (".xlsx", ".xlsm") or b"xl/workbook.xml" in data:
            return "Excel"
        if suffix == ".npz" or b".npy" in data[:300]:
            return ".npz"
        raise settings.error("this archive is not an .xlsx or .npz file. Unpack it, or save a CSV.")
    for opening, form in _OPENINGS.items():
        if data.startswith(opening) and (form != "Parquet" or b"\0" in data):
            return form
    return _SUFFIXES.get(suffix) if data else None


def text_lines(data: bytes, settings: Settings) -> list[str]:
    """The lines after any that are to be skipped. Only \\n ends one, unlike in `splitlines`."""
    lines = decode(data, settings.name, settings.encoding).split("\n")
    for i in range(len(lines)):
        lines[i] += "\n"
    return lines[settings.skip_rows or 0 :]
