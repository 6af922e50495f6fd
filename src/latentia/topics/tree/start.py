"""Where a chain begins. Random trees get stuck, so rough trees of several widths compete."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.topics.corpus import token_arrays
from latentia.topics.tree.clustering import SMALLEST_BRANCH, embed, top_down_paths
from latentia.topics.tree.hyperparameters import draw_gamma
from latentia.topics.tree.joint import log_evidence
from latentia.topics.tree.regraft import admit_documents
from latentia.topics.tree.state import (
    Position,
    Tokens,
    TreeState,
    build_tree,
    position_of,
    with_more_room,
)
from latentia.topics.tree.sweep import draw_all_levels, sweep

WIDTHS = (2, 3, 4, 5, 6, 8, 10)
LEAF_WIDTH = 8  # more than most nodes need: merging leaves is easy
SEARCHED_LEVELS = 3
TRIAL_SWEEPS = 10
# A larger corpus holds its trials on a sample: this many tokens, but no fewer documents than this.
TRIAL_TOKENS, TRIAL_DOCUMENTS = 200_000, 400


def tokens_of(counts: sparse.csr_array) -> Tokens:
    words, starts = token_arrays(counts)
    return Tokens(starts, words.astype(np.uint32), counts.shape[1])


def _with_new_levels(
    rng: Generator, tokens: Tokens, paths: NDArray[np.integer], values: Position
) -> TreeState:
    levels = rng.integers(paths.shape[1], size=len(tokens.words), dtype=np.uint8)
    tree = build_tree(tokens, values | {"paths": paths, "levels": levels})
    for _ in range(TRIAL_SWEEPS):
        draw_all_levels(rng, tree)
    return tree


def _best_trial(
    rng: Generator, counts: sparse.csr_array, values: Position, learn_gamma: bool
) -> Position:
    """Choose each inner level's width in turn. Alpha is held, so that no trial empties a level."""
    tokens, depth = tokens_of(counts), len(values["alpha"])
    widest = counts.shape[0] // SMALLEST_BRANCH
    if widest < 2:
        paths = np.zeros((counts.shape[0], depth), dtype=np.int64)
        return position_of(_with_new_levels(rng, tokens, paths, values))
    points = embed(counts, rng)
    best_score, best, widths = -np.inf, values, [LEAF_WIDTH] * (depth - 1)
    n_inner = max(1, depth - 2)
    for level in range(min(n_inner, SEARCHED_LEVELS)):
        for width in sorted({min(width, widest) for width in WIDTHS}):
            tried = widths[:level] + [width] * (n_inner - level) + widths[n_inner:]
            tree = _with_new_levels(rng, tokens, top_down_paths(points, tried, rng), values)
            for _ in range(TRIAL_SWEEPS):
                tree = sweep(rng, tree)
                if learn_gamma:
                    draw_gamma(rng, tree)
            if (score := log_evidence(rng, tree)) > best_score:
                best_score, best, widths = score, position_of(tree), tried
    return best


def first_position(
    rng: Generator, counts: sparse.csr_array, values: Position, learn_gamma: bool
) -> Position:
    """`values` has the alpha, eta and gamma to begin with."""
    n_documents = counts.shape[0]
    n_tried = max(TRIAL_DOCUMENTS, n_documents * TRIAL_TOKENS // int(counts.sum()))
    if n_tried >= n_documents:
        return _best_trial(rng, counts, values, learn_gamma)
    order = rng.permutation(n_documents)
    sample = _best_trial(rng, counts[order[:n_tried]], values, learn_gamma)
    whole = extended(rng, tokens_of(counts[order]), sample)
    paths = whole["paths"][np.argsort(order)]
    return position_of(_with_new_levels(rng, tokens_of(counts), paths, whole))


def extended(rng: Generator, tokens: Tokens, position: Position) -> Position:
    """A position that places the first documents only, with the others added one by one."""
    placed, n_documents = len(position["paths"]), len(tokens.starts) - 1
    padded = {
        "paths": np.pad(position["paths"], ((0, n_documents - placed), (0, 0)), mode="edge"),
        "levels": np.pad(position["levels"], (0, len(tokens.words) - len(position["levels"]))),
    }
    tree = build_tree(tokens, position | padded)
    while (placed := admit_documents(rng, tree, placed)) < n_documents:
        tree.paths[placed:] = tree.paths[0]
        tree = with_more_room(tree)
    return position_of(tree)
