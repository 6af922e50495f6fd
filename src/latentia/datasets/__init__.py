"""Generators of data with known structure, and small examples."""

from latentia.datasets.features import make_blocks, make_features
from latentia.datasets.scenes import make_scenes
from latentia.datasets.trees import make_topic_tree

__all__ = ["make_blocks", "make_features", "make_scenes", "make_topic_tree"]
