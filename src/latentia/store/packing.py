"""Plain data to JSON and a list of arrays, and back. No code and no class of ours is stored.

JSON's null, booleans, finite numbers, strings and lists stand for themselves, and so does a dict
with names for keys. Anything else is an object with one key, "$" and the name of its kind.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.store.kinds import KINDS, UnknownKind

_KINDS_BY_NAME = {kind.name: kind for kind in KINDS}


def pack(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """The value as JSON can hold it. Its arrays are appended to `arrays`."""
    cls = type(value)
    if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
        return value
    if cls is list:
        return [pack(item, arrays) for item in value]
    if cls is dict and all(type(key) is str and not key.startswith("$") for key in value):
        return {key: pack(item, arrays) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
        arrays.append(np.asarray(value))
        return {"$array": len(arrays) - 1}
    for kind in KINDS:
        if kind.matches(value):
            return {f"${kind.name}": [pack(part, arrays) for part in kind.split(value)]}
    raise TypeError(f"A model file cannot hold {cls.__module__}.{cls.__qualname__} objects.")


def unpack(packed: Any, read_array: Callable[[int], NDArray[Any]]) -> Any:
    if isinstance(packed, list):
        return [unpack(item, read_array) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if not (first := next(iter(packed), "")).startswith("$"):
        return {key: unpack(item, read_array) for key, item in packed.items()}
    if first == "$array":
        return read_array(packed[first])
    return join(first[1:], unpack(packed[first], read_array))


def join(kind: str, parts: list[Any]) -> Any:
    if kind not in _KINDS_BY_NAME:
        raise UnknownKind(kind)
    return _KINDS_BY_NAME[kind].join(*parts)
