"""Latentia finds latent structure when nobody knows how much of it there is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from latentia import datasets, likelihoods, plot, priors
    from latentia.core.messages import InputError
    from latentia.data.readers.documents import read_documents
    from latentia.data.readers.folders import read_metadata
    from latentia.data.readers.reader import read
    from latentia.loading import load
    from latentia.models.features.causes.estimator import HiddenCauses
    from latentia.models.features.linear.estimator import LatentFeatures
    from latentia.models.features.similarity.estimator import AdditiveClustering
    from latentia.models.features.streaming.estimator import StreamingFeatures
    from latentia.models.mixture.estimator import CRPMixture
    from latentia.models.mixture.streaming.estimator import StreamingMixture
    from latentia.models.topics.flat.estimator import LDA
    from latentia.models.topics.tree.estimator import HierarchicalLDA

# Names load on first use, so that `latentia --help` does not wait for Numba.
_HOMES = {
    "AdditiveClustering": "models.features.similarity.estimator",
    "CRPMixture": "models.mixture.estimator",
    "HiddenCauses": "models.features.causes.estimator",
    "HierarchicalLDA": "models.topics.tree.estimator",
    "InputError": "core.messages",
    "LDA": "models.topics.flat.estimator",
    "LatentFeatures": "models.features.linear.estimator",
    "StreamingFeatures": "models.features.streaming.estimator",
    "StreamingMixture": "models.mixture.streaming.estimator",
    "load": "loading",
    "read": "data.readers.reader",
    "read_documents": "data.readers.documents",
    "read_metadata": "data.readers.folders",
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
    "read_metadata",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"latentia.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"latentia.{name}")
    raise AttributeError(f"module 'latentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
