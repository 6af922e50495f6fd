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
from latentia.core.errors import InputError
from latentia.core.memory import require_memory
from latentia.io.atomic import replacing
from latentia.io.packing import Packer, UnknownKind, Unpacker

FORMAT_VERSION = 1
_HEADER, _CONTENTS = "latentia", "model"


def _json_array(document: Any) -> NDArray[np.uint8]:
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    return np.frombuffer(text.encode("ascii"), dtype=np.uint8)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, fitted or in mid-run. The file is replaced whole or not at all."""
    packer = Packer()
    header = {"format": FORMAT_VERSION, "written_by": __version__, "model": type(model).__name__}
    members = {_HEADER: _json_array(header), _CONTENTS: _json_array(packer.pack(model))}
    members |= {str(number): array for number, array in enumerate(packer.arrays)}
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model written by `save`, by `--out`, or as a checkpoint. No code in it is run.

    Call `resume()` on a checkpoint to finish its run.
    """
    name = os.fspath(path)
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from None
    with file:
        if file.read(2) != b"PK":
            raise InputError(f"{name} is not a Latentia model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                model = _read(archive, name)
        except (InputError, ImportError):
            raise
        except UnknownKind as unknown:
            raise InputError(
                f"{name} holds a {unknown.args[0]!r}, which Latentia {__version__} does not know. "
                "A newer release may have written it."
            ) from None
        except Exception as error:  # damage can trip any layer: zip, zlib, NumPy or JSON
            raise InputError(f"{name} is damaged or incomplete ({error}).") from error
    if getattr(model, "checkpoint", None) is not None:
        # A file from elsewhere must not choose where this machine writes.
        model.checkpoint = None if model.__sklearn_is_fitted__() else path
    return model


def _read(archive: zipfile.ZipFile, name: str) -> Any:
    def member(key: str | int) -> NDArray[Any]:
        with archive.open(f"{key}.npy") as file:
            array = read_array(file, allow_pickle=False)
            if file.read(1):  # the checksum is tested only at the end
                raise ValueError(f"array {key} is longer than its header says")
            return array

    if f"{_HEADER}.npy" not in archive.namelist():
        raise InputError(f"{name} is not a Latentia model file.")
    header = json.loads(member(_HEADER).tobytes())
    if header["format"] > FORMAT_VERSION:
        raise InputError(
            f"{name} was written by Latentia {header['written_by']} in format {header['format']}. "
            f"This is {__version__}, which reads format {FORMAT_VERSION}: upgrade to open it."
        )
    require_memory(sum(item.file_size for item in archive.infolist()), f"the model in {name}")
    return Unpacker(member).unpack(json.loads(member(_CONTENTS).tobytes()))
