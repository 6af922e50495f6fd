"""Generators of data with known structure, and small examples."""

from latentia.datasets.bars import make_bars
from latentia.datasets.docstrings import load_docstrings
from latentia.datasets.features import make_blocks, make_features
from latentia.datasets.mixtures import make_clusters
from latentia.datasets.overlapping import (
    load_numbers,
    make_causes,
    make_similarities,
    make_symptoms,
    make_triplets,
)
from latentia.datasets.scenes import make_scenes
from latentia.datasets.streams import make_stream
from latentia.datasets.trees import make_topic_tree

__all__ = [
    "make_clusters",
    "load_docstrings",
    "load_numbers",
    "make_bars",
    "make_blocks",
    "make_causes",
    "make_features",
    "make_scenes",
    "make_similarities",
    "make_stream",
    "make_symptoms",
    "make_topic_tree",
    "make_triplets",
]
