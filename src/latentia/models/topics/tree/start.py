"""Where a chain begins. Random trees get stuck, so rough trees of several widths compete."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.data.corpus import token_arrays
from latentia.models.topics.tree.clustering import (
    SMALLEST_BRANCH,
    bottom_up_paths,
    embed,
    top_down_paths,
)
from latentia.models.topics.tree.hyperparameters import draw_gamma
from latentia.models.topics.tree.joint import log_evidence
from latentia.models.topics.tree.regraft import admit_documents
from latentia.models.topics.tree.state import (
    Position,
    Tokens,
    TreeState,
    build_tree,
    position_of,
    with_more_room,
)
from latentia.models.topics.tree.sweep import draw_all_levels, sweep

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


def _with_later_documents(rng: Generator, tokens: Tokens, position: Position) -> TreeState:
    """From a position that places only the first documents. The others are added one by one."""
    placed, n_documents = len(position["paths"]), len(tokens.starts) - 1
    padded = {
        "paths": np.pad(position["paths"], ((0, n_documents - placed), (0, 0)), mode="edge"),
        "levels": np.pad(position["levels"], (0, len(tokens.words) - len(position["levels"]))),
    }
    tree = build_tree(tokens, position | padded)
    while (placed := admit_documents(rng, tree, placed)) < n_documents:
        tree.paths[placed:] = tree.paths[0]
        tree = with_more_room(tree)
    return tree


class _Contest:
    """Keeps the best of the trees entered. Alpha is held, so that none wins by emptying a level."""

    def __init__(
        self, rng: Generator, counts: sparse.csr_array, values: Position, learn_gamma: bool
    ) -> None:
        self.rng, self.values, self.learn_gamma = rng, values, learn_gamma
        self.tokens, self.points = tokens_of(counts), embed(counts, rng)
        self.best, self.best_score = values, -np.inf

    def enter(self, tree: TreeState) -> bool:
        """Whether the tree, after a few sweeps, takes the lead."""
        for _ in range(TRIAL_SWEEPS):
            tree = sweep(self.rng, tree)
            if self.learn_gamma:
                draw_gamma(self.rng, tree)
        score = log_evidence(self.rng, tree)
        if leads := score > self.best_score:
            self.best, self.best_score = position_of(tree), score
        return leads

    def enter_paths(self, paths: NDArray[np.integer]) -> bool:
        return self.enter(_with_new_levels(self.rng, self.tokens, paths, self.values))

    def enter_top_down(self) -> None:
        """Choose each inner level's width in turn."""
        depth, widest = len(self.values["alpha"]), max(1, len(self.points) // SMALLEST_BRANCH)
        widths, n_inner = [LEAF_WIDTH] * (depth - 1), max(1, depth - 2)
        for level in range(min(n_inner, SEARCHED_LEVELS)):
            for width in sorted({min(width, widest) for width in WIDTHS}):
                tried = widths[:level] + [width] * (n_inner - level) + widths[n_inner:]
                if self.enter_paths(top_down_paths(self.points, tried, self.rng)):
                    widths = tried

    def enter_bottom_up(self) -> None:
        """Sweeps soon find the leaves, but seldom mend a wrong grouping of them."""
        for paths in bottom_up_paths(self.points, self.best["paths"]):
            self.enter_paths(paths)


def first_position(
    rng: Generator, counts: sparse.csr_array, values: Position, learn_gamma: bool
) -> Position:
    """`values` has the alpha, eta and gamma to begin with."""
    n_documents = counts.shape[0]
    n_tried = max(TRIAL_DOCUMENTS, n_documents * TRIAL_TOKENS // int(counts.sum()))
    order = rng.permutation(n_documents) if n_tried < n_documents else np.arange(n_documents)
    contest = _Contest(rng, counts[order[:n_tried]], values, learn_gamma)
    contest.enter_top_down()
    contest.enter_bottom_up()
    if n_tried >= n_documents:
        return contest.best
    whole = position_of(_with_later_documents(rng, tokens_of(counts[order]), contest.best))
    paths = whole["paths"][np.argsort(order)]
    return position_of(_with_new_levels(rng, tokens_of(counts), paths, whole))


def extended_position(
    rng: Generator, counts: sparse.csr_array, position: Position, learn_gamma: bool
) -> Position:
    """Where a chain goes on from, when `counts` has gained documents and words at its ends."""
    contest = _Contest(rng, counts, position, learn_gamma)
    contest.enter(_with_later_documents(rng, contest.tokens, position))
    contest.enter_bottom_up()
    return contest.best
