"""How probable a tree is."""

import math

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64, uint64
from latentia.models.topics.tree.diffusion import log_embeddings
from latentia.models.topics.tree.levels import add_in_turn
from latentia.models.topics.tree.state import TreeState, count_words, link_groups, log_seating


@kernel(allocates=False, inline=True)
def _log_rising(x: float, n: int) -> float:
    return math.lgamma(x + n) - math.lgamma(x)


@subroutine
def _log_tree_prior(t: TreeState) -> float:
    """log p(paths | gamma)."""
    total = -_log_rising(t.gamma[0], len(t.paths))
    for k in range(1, len(t.sizes)):
        if t.sizes[k] > 0:
            total += log_seating(int64(0), t.sizes[k], t.gamma[0], k < t.first[-2])
    return total


@kernel(allocates=False)
def log_joint(t: TreeState) -> float:
    """log p(paths, levels, words, any embeddings | hyperparameters)."""
    total, concentration = _log_tree_prior(t) + log_embeddings(t), 0.0
    for alpha in t.alpha:
        concentration += alpha
    for d in range(len(t.paths)):
        total -= _log_rising(concentration, t.starts[d + 1] - t.starts[d])
    for level in range(len(t.alpha)):
        eta, singles = t.eta[level], 0
        low, high = uint64(t.first[level]), uint64(t.blank[level])
        for d in range(len(t.paths)):
            total += _log_rising(t.alpha[level], t.usage[d, level])
        for k in range(low, high):
            total -= _log_rising(len(t.counts) * eta, t.totals[k])
        for word in range(len(t.counts)):
            for k in range(low, high):
                singles += t.counts[word, k] == 1
                if t.counts[word, k] > 1:
                    total += _log_rising(eta, int64(t.counts[word, k]))
        total += singles * math.log(eta)
    return total


@kernel(allocates=False)
def log_evidence(rng: Generator, t: TreeState) -> float:
    """An estimate of log p(paths, words, any embeddings), with the levels summed out.

    The log joint itself rewards a tree for emptying a level, which makes the levels predictable.
    The tree is left as it was.
    """
    link_groups(t, int64(0), int64(0), int64(0))
    count_words(t, t.groups[0], int64(-1))
    log_words = add_in_turn(rng, t, t.groups[0], np.bool_(False))
    return _log_tree_prior(t) + log_words + log_embeddings(t)
