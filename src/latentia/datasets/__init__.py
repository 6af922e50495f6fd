"""Generators of data with known structure, and small examples."""

from latentia.datasets.bars import make_bars
from latentia.datasets.docstrings import load_docstrings
from latentia.datasets.features import make_blocks, make_features
from latentia.datasets.scenes import make_scenes
from latentia.datasets.trees import make_topic_tree

__all__ = [
    "load_docstrings",
    "make_bars",
    "make_blocks",
    "make_features",
    "make_scenes",
    "make_topic_tree",
]
