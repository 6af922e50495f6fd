"""Format 1, converted to format 2. Nothing outside this package knows of it.

A file of that format holds every attribute of an estimator, and of the objects within it.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from latentia.store.format1.records import Unpacker
from latentia.store.kinds import UnknownKind

# Each estimator's module and function.
_CONVERTERS = {
    "AdditiveClustering": ("overlapping", "additive_clustering"),
    "CRPMixture": ("mixture", "crp_mixture"),
    "HiddenCauses": ("overlapping", "hidden_causes"),
    "HierarchicalLDA": ("topics", "hierarchical_lda"),
    "LDA": ("topics", "lda"),
    "LatentFeatures": ("features", "latent_features"),
    "StreamingFeatures": ("streams", "streaming_features"),
    "StreamingMixture": ("streams", "streaming_mixture"),
}


def convert(contents: Any, read_array: Callable[[int], NDArray[Any]]) -> tuple[str, dict[str, Any]]:
    """The model's name and its document."""
    old = Unpacker(read_array).unpack(contents)
    if old.name not in _CONVERTERS:
        raise UnknownKind(old.name)
    module, function = _CONVERTERS[old.name]
    return old.name, getattr(import_module(f"{__name__}.{module}"), function)(old)
