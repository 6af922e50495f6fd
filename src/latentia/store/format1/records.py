"""Format 1's JSON as plain values, in which an object of ours is a dict that knows its class."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from latentia.store.kinds import join_likelihood
from latentia.store.packing import join

_LIKELIHOODS = [
    "Bernoulli",
    "Categorical",
    "Columns",
    "DiagonalGaussian",
    "Gaussian",
    "Multinomial",
    "Poisson",
    "SphericalGaussian",
]


class Record(dict[str, Any]):
    """An object's attributes. `name` is the one under which its class was registered."""

    name: str


class Unpacker:
    def __init__(self, read_array: Callable[[int], NDArray[Any]]) -> None:
        self._read_array = read_array
        self._seen: dict[int, Any] = {}

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return [self.unpack(item) for item in packed]
        if not isinstance(packed, dict):
            return packed
        ((kind, parts),) = packed.items()
        if kind == "same":
            return self._seen[parts]
        if kind == "array":
            return self._seen.setdefault(parts[0], self._read_array(parts[1]))
        if kind == "shared":
            return self._seen.setdefault(parts[0], join(parts[1], self.unpack(parts[2])))
        if kind == "record":
            return self._record(*parts)
        return join(kind, self.unpack(parts))

    def _record(self, number: int, name: str, state: Any) -> Any:
        if name in _LIKELIHOODS:
            return self._seen.setdefault(number, join_likelihood(name, self.unpack(state)))
        made = self._seen[number] = Record()
        made.name = name
        made.update(self.unpack(state) or {})
        return made
