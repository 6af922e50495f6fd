"""From a path, or "-" for standard input, to bytes and to text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

from latentia.core.messages import InputError

Source = str | os.PathLike[str]

MAX_BYTES = 2 * 2**30
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def source_name(source: Source) -> str:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not {type(source).__name__}.")
    return "standard input" if source == "-" else os.fspath(source)


def suffix_of(source: Source) -> str:
    """The format's suffix in lower case, whatever the compression: ".csv" for a.CSV.gz."""
    path = PurePath(os.fspath(source).lower())
    return PurePath(path.stem).suffix if path.suffix in _COMPRESSED_SUFFIXES else path.suffix


@contextmanager
def opened(source: Source) -> Iterator[Any]:
    """The decompressed bytes, as a stream that has `peek`."""
    name = source_name(source)
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if source == "-" else stack.enter_context(_open(source))
            if not hasattr(file, "peek"):
                file = io.BufferedReader(file)
            head = file.peek(10)
            for magic, decompress in _DECOMPRESSORS.items():
                if head.startswith(magic):
                    file = stack.enter_context(decompress(file))
            yield file
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{name} is damaged or incomplete ({error}).") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}.") from None


def _open(source: Source) -> IO[bytes]:
    path = Path(os.path.expanduser(source))
    if path.is_dir():
        raise InputError(f"{source_name(source)} is a folder, and a file is needed here.")
    return path.open("rb")


def read_bytes(source: Source) -> bytes:
    pieces, size = [], 0
    with opened(source) as file:
        if source != "-":
            _check_size(os.path.getsize(os.path.expanduser(source)), source)
        while piece := file.read(2**24):
            pieces.append(piece)
            size += len(piece)
            _check_size(size, source)
    return b"".join(pieces)


def _check_size(n_bytes: int, source: Source) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{source_name(source)} holds more than {MAX_BYTES / 2**30:g} GB, the most that is "
            "read at once. Take a sample of its rows, or use `latentia stream`."
        )


def evident_encoding(head: bytes) -> str | None:
    """The encoding that the first bytes show, by a byte-order mark or by UTF-16's zero bytes."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0:400:2], head[1:400:2]
    if odd.count(0) > len(odd) / 2 and 0 not in even:
        return "utf-16-le"
    if even.count(0) > len(even) / 2 and 0 not in odd:
        return "utf-16-be"
    return None


def check_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding called {encoding!r}.") from None
    return encoding


def decode(data: bytes, name: str, encoding: str | None = None, first_line: int = 1) -> str:
    """Text whose lines end in \\n. Unless told or marked, it is UTF-8, or else Windows-1252."""
    stated = check_encoding(encoding) if encoding else evident_encoding(data)
    try:
        try:
            text = data.decode(stated or "utf-8")
        except UnicodeDecodeError:
            if stated:
                raise
            text = data.decode("cp1252")
    except UnicodeDecodeError as error:
        if not stated and b"\0" in data:
            raise InputError(f"{name} is not text, nor in a format that Latentia reads.") from None
        line = data.count(b"\n", 0, error.start) + first_line
        raise InputError(
            f"{name}, line {line}: the text is not in {stated or 'UTF-8 or Windows-1252'}. "
            'Name its encoding, as in `encoding="shift_jis"`.'
        ) from None
    text = text.removeprefix("\ufeff").rstrip("\x1a")
    if text.rstrip("\0")[-1:] in "\r\n":  # padding after the last line
        text = text.rstrip("\0")
    if "\0" in text:
        if text.count("\0") < 3:
            line = text.count("\n", 0, text.index("\0")) + first_line
            raise InputError(f"{name}, line {line}: text cannot hold a zero byte (NUL).")
        raise InputError(f"{name} is not text, nor in a format that Latentia reads.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_text(source: Source, encoding: str | None = None) -> str:
    return decode(read_bytes(source), source_name(source), encoding)
