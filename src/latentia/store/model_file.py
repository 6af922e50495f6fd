"""Model files: a NumPy .npz archive of arrays and one JSON document, with no pickle."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

from latentia import __version__
from latentia.core.atomic import replacing
from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.store import format1, format2
from latentia.store.kinds import UnknownKind
from latentia.store.packing import pack, unpack

FORMAT_VERSION = 3
_HEADER, _CONTENTS = "latentia", "model"

Document = dict[str, Any]  # by section, as docs/model-files.md lists them


def _json_array(document: Any) -> NDArray[np.uint8]:
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    return np.frombuffer(text.encode("ascii"), dtype=np.uint8)


def write(path: str | os.PathLike[str], model: str, document: Document) -> None:
    """The file is replaced whole or not at all."""
    arrays: list[NDArray[Any]] = []
    header = {"format": FORMAT_VERSION, "written_by": __version__, "model": model}
    members = {_HEADER: _json_array(header), _CONTENTS: _json_array(pack(document, arrays))}
    members |= {str(number): array for number, array in enumerate(arrays)}
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> tuple[str, Document]:
    """The model's name, and its document in the present format."""
    name = os.fspath(path)
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.", code="unreadable", file=name) from None
    with file:
        if file.read(2) != b"PK":
            raise _not_a_model(name)
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, name)
        except (InputError, ImportError):
            raise
        except UnknownKind as unknown:
            raise from_the_future(name, unknown.args[0]) from None
        except Exception as error:  # damage can trip any layer: zip, zlib, NumPy or JSON
            raise damaged(name, error) from error


def damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} is damaged or incomplete ({error}).", code="damaged", file=name)


def from_the_future(name: str, what: str) -> InputError:
    return InputError(
        f"{name} holds a {what!r}, which Latentia {__version__} does not know. "
        "A newer release may have written it.",
        code="newer_file",
        file=name,
    )


def _not_a_model(name: str) -> InputError:
    return InputError(f"{name} is not a Latentia model file.", code="not_a_model", file=name)


def _read(archive: zipfile.ZipFile, name: str) -> tuple[str, Document]:
    def member(key: str | int) -> NDArray[Any]:
        with archive.open(f"{key}.npy") as file:
            array = read_array(file, allow_pickle=False)
            if file.read(1):  # the checksum is tested only at the end
                raise ValueError(f"array {key} is longer than its header says")
            return array

    if f"{_HEADER}.npy" not in archive.namelist():
        raise _not_a_model(name)
    header = json.loads(member(_HEADER).tobytes())
    if header["format"] > FORMAT_VERSION:
        raise InputError(
            f"{name} was written by Latentia {header['written_by']} in format {header['format']}. "
            f"This is {__version__}, which reads format {FORMAT_VERSION}: upgrade to open it.",
            code="newer_file",
            file=name,
        )
    require_memory(sum(item.file_size for item in archive.infolist()), f"the model in {name}")
    contents = json.loads(member(_CONTENTS).tobytes())
    if header["format"] == 1:
        model, document = format1.convert(contents, member)
    else:
        model, document = header["model"], unpack(contents, member)
    return model, format2.convert(model, document) if header["format"] < 3 else document
