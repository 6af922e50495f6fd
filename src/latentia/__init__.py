"""Latentia finds latent structure when nobody knows how much of it there is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from latentia import datasets, likelihoods, plot, priors
    from latentia.core.errors import InputError
    from latentia.features.causes.estimator import HiddenCauses
    from latentia.features.linear.estimator import LatentFeatures
    from latentia.features.similarity.estimator import AdditiveClustering
    from latentia.features.streaming.estimator import StreamingFeatures
    from latentia.io.documents import read_documents
    from latentia.io.model_file import load
    from latentia.io.reader import read
    from latentia.mixture.estimator import CRPMixture
    from latentia.mixture.streaming.estimator import StreamingMixture
    from latentia.topics.flat.estimator import LDA
    from latentia.topics.tree.estimator import HierarchicalLDA

# Names load on first use, so that `latentia --help` does not wait for Numba.
_HOMES = {
    "AdditiveClustering": "features.similarity.estimator",
    "CRPMixture": "mixture.estimator",
    "HiddenCauses": "features.causes.estimator",
    "HierarchicalLDA": "topics.tree.estimator",
    "InputError": "core.errors",
    "LDA": "topics.flat.estimator",
    "LatentFeatures": "features.linear.estimator",
    "StreamingFeatures": "features.streaming.estimator",
    "StreamingMixture": "mixture.streaming.estimator",
    "load": "io.model_file",
    "read": "io.reader",
    "read_documents": "io.documents",
}

__all__ = [
    "LDA",
    "AdditiveClustering",
    "CRPMixture",
    "HiddenCauses",
    "HierarchicalLDA",
    "InputError",
    "LatentFeatures",
    "StreamingFeatures",
    "StreamingMixture",
    "datasets",
    "likelihoods",
    "load",
    "plot",
    "priors",
    "read",
    "read_documents",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"latentia.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"latentia.{name}")
    raise AttributeError(f"module 'latentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
