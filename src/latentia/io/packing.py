"""Turn plain data and records into JSON and a list of arrays, and back. No code is ever stored.

JSON's own null, booleans, finite numbers, strings and lists stand for themselves. Everything else
is an object with one key, which names its kind.
"""

import hashlib
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import latentia
from latentia.core.records import RECORDS
from latentia.io.kinds import KINDS

_KINDS_BY_NAME = {kind.name: kind for kind in KINDS}


class UnknownKind(Exception):
    """The file holds something that this release has no name for."""


class Packer:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._names = {cls: name for name, cls in RECORDS.items()}
        self._seen: dict[int, tuple[int, Any]] = {}  # holding each object keeps its id its own

    def pack(self, value: Any) -> Any:
        cls = type(value)
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [self.pack(item) for item in value]
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        if cls in self._names:
            number = self._remember(value)
            state = value._asdict() if issubclass(cls, tuple) else value.__getstate__()
            return {"record": [number, self._names[cls], self.pack(state)]}
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
            self.arrays.append(np.asarray(value))
            return {"array": [self._remember(value), len(self.arrays) - 1]}
        for kind in KINDS:
            if kind.matches(value):
                if kind.shared:
                    return {"shared": [self._remember(value), kind.name, self._parts(kind, value)]}
                return {kind.name: self._parts(kind, value)}
        raise TypeError(f"A model file cannot hold {cls.__module__}.{cls.__qualname__} objects.")

    def _parts(self, kind: Any, value: Any) -> list[Any]:
        return [self.pack(part) for part in kind.split(value)]

    def _remember(self, value: Any) -> int:
        self._seen[id(value)] = (len(self._seen), value)
        return len(self._seen) - 1


class Unpacker:
    def __init__(self, read_array: Callable[[int], NDArray[Any]]) -> None:
        self._read_array = read_array
        self._seen: dict[int, Any] = {}

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return [self.unpack(item) for item in packed]
        if not isinstance(packed, dict):
            return packed
        ((name, parts),) = packed.items()
        if name == "same":
            return self._seen[parts]
        if name == "array":
            return self._seen.setdefault(parts[0], self._read_array(parts[1]))
        if name == "shared":
            return self._seen.setdefault(parts[0], self.unpack({parts[1]: parts[2]}))
        if name == "record":
            return self._record(*parts)
        if name not in _KINDS_BY_NAME:
            raise UnknownKind(name)
        return _KINDS_BY_NAME[name].join(*self.unpack(parts))

    def _record(self, number: int, name: str, packed_state: Any) -> Any:
        cls = _record_class(name)
        if issubclass(cls, tuple):
            return self._seen.setdefault(number, cls(**self.unpack(packed_state)))
        made = self._seen[number] = object.__new__(cls)
        state = self.unpack(packed_state)
        if hasattr(made, "__setstate__"):
            made.__setstate__(state or {})
        else:
            vars(made).update(state or {})
        return made


def _record_class(name: str) -> type:
    """A record is registered when its module is imported, which a public name sets off."""
    homes = [name] if name in latentia.__all__ else ["likelihoods", "priors", *latentia.__all__]
    for public in homes:
        if name not in RECORDS:
            getattr(latentia, public)
    if name not in RECORDS:
        raise UnknownKind(name)
    return RECORDS[name]


def digest(value: Any) -> str:
    """A fingerprint of anything that a model file could hold."""
    packer = Packer()
    hashed = hashlib.sha256(json.dumps(packer.pack(value)).encode())
    for array in packer.arrays:
        hashed.update(f"{array.dtype.str}{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()[:16]
