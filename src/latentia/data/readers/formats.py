"""Which format a file has. Its first bytes count for more than its name."""

import re

from latentia.data.readers.settings import Settings

_READ = {
    rb"PAR1(?=.*\0)": "Parquet",
    rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff.{2}\0\0\x10\0": "Feather",
    rb"\x93NUMPY": ".npy",
    rb"MATLAB (5\.0|7\.3)": "MATLAB",
    rb"\$FL[23]": "SPSS",
    rb".{40}ASCII SPSS PORT FILE|.{400,520}SPSSPORT": "SPSS portable",
    rb"<stata_dta>": "Stata",
    rb"\0{12}\xc2\xea\x81\x60": "SAS",
    rb"HEADER RECORD\*{7}LIB": "SAS transport",
    rb"%%MatrixMarket": "Matrix Market",
    rb"\xd0\xcf\x11\xe0": "workbook",
}
_SUFFIXES = {
    ".mat": "MATLAB",
    ".mtx": "Matrix Market",
    ".npy": ".npy",
    ".parquet": "Parquet",
    ".feather": "Feather",
    ".dta": "Stata",
    ".sas7bdat": "SAS",
}
_EXPORT, _UNPACK = "Export the table as CSV or Parquet.", "Unpack it first."
_NOT_READ = {
    rb"(\s*%[^\n]*\n)*+\s*(?i:@relation)\s": ("Weka's ARFF", _EXPORT),
    rb"RD[ABX][23]\n|[BX]\n\0\0\0[\x02\x03]": ("R's RDS or RData", "In R, use write.csv."),
    rb"\x89HDF\r\n": ("HDF5", _EXPORT),
    rb"CDF[\x01\x02\x05]": ("NetCDF", _EXPORT),
    rb"SIMPLE  = +T": ("FITS", _EXPORT),
    rb"SQLite format 3\0": ("SQLite", _EXPORT),
    rb".{8}DUCK.\0": ("DuckDB", _EXPORT),
    rb"\0\x01\0\0Standard (Jet|ACE)": ("Access", _EXPORT),
    rb"ORC[\0-\x08\x11\x1a\n](?=.*\0)": ("ORC", _EXPORT),
    rb"Obj\x01": ("Avro", _EXPORT),
    rb"\x80[\x02-\x05]": ("Python's pickle", f"It is unsafe to load. {_EXPORT}"),
    rb"%PDF-": ("PDF", _EXPORT),
    rb"\{\\rtf": ("RTF", "Save it as plain text."),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": ("an image's", "Give the folder that holds the images."),
    rb"\x28\xb5\x2f\xfd": ("Zstandard", _UNPACK),
    rb"7z\xbc\xaf": ("7-Zip", _UNPACK),
    rb"Rar!\x1a": ("RAR", _UNPACK),
    rb".{257}ustar[\0 ](?=.*\0)": ("tar", _UNPACK),
}
_MARKUP = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html|table)\b")
_ARCHIVES = {".docx": "Word", ".pptx": "PowerPoint", ".omv": "jamovi", ".jasp": "JASP"}
_ARCHIVES |= {".numbers": "Numbers"}


def binary_format(data: bytes, suffix: str, settings: Settings) -> str | None:
    """The name of a format that is read, or None for text. Other known formats are refused."""

    def refusal(name: str, cure: str) -> Exception:
        cause = f"it is in {name} format, which is not read. {cure}"
        return settings.error(cause, code="unknown_format")

    if data.startswith(b"PK\3\4"):
        if suffix in _ARCHIVES:
            raise refusal(_ARCHIVES[suffix], _EXPORT)
        if suffix in (".xlsx", ".xlsm") or re.search(rb"xl/workbook|opendocument.spread", data):
            return "workbook"
        if suffix == ".npz" or b".npy" in data[:300]:
            return ".npz"
        cause = "this archive is not a workbook or an .npz file. Unpack it, or save a CSV."
        raise settings.error(cause, code="unknown_format")
    head = data[: 2**16]
    for opening, form in _READ.items():
        if re.match(opening, head, re.DOTALL):
            return form
    for opening, (name, cure) in _NOT_READ.items():
        if re.match(opening, head, re.DOTALL):
            raise refusal(name, cure)
    if _MARKUP.match(head) and not settings.for_documents:
        raise refusal("HTML or XML", _EXPORT)
    return _SUFFIXES.get(suffix) if data else None
