"""The level of each token, given the paths.

P(level l | rest) is proportional to (n_dl + alpha_l) (n_kw + eta_l) / (n_k + V eta_l), where k is
the document's node at level l.
"""

import math

import numpy as np
from numpy.random import Generator

from latentia.core.compiled import kernel
from latentia.topics.tree.state import END, TreeState, safe_run


@kernel(allocates=False, inline=True)
def _count_token(t: TreeState, d: int, word: int, level: int, sign: int) -> None:
    """Also keeps, in by_level[0], the part of the level's weight that all words share."""
    node = np.uint64(t.paths[d, level])
    t.counts[word, node] += sign
    t.totals[node] += sign
    t.usage[d, level] += sign
    mass = t.totals[node] + len(t.counts) * t.eta[level]
    t.by_level[0, level] = (t.usage[d, level] + t.alpha[level]) / mass


@kernel(allocates=False)
def draw_levels(rng: Generator, t: TreeState, group: int, counted: bool, redraw: bool) -> float:
    """Visit a group's tokens in order, and leave them all counted.

    If they are `counted` already, this is a Gibbs scan. If not, each is added given those before
    it, at a level drawn afresh if `redraw`. The result is then the log importance weight,
    log p(words, levels | rest) - log q(levels): an estimate of log p(words | paths, rest).
    """
    depth, concentration, run = np.uint64(len(t.alpha)), 0.0, safe_run(t)
    for alpha in t.alpha:
        concentration += alpha
    log_weight, product, unlogged, d = 0.0, 1.0, 0, group
    while d != END:
        for level in range(depth):
            _count_token(t, d, np.uint32(0), level, np.int64(0))
        for i in range(t.starts[d], t.starts[d + 1]):
            word, chosen = t.words[i], np.uint64(t.levels[i])
            if counted:
                _count_token(t, d, word, chosen, np.int64(-1))
            total = 0.0
            for level in range(depth):
                count = t.counts[word, np.uint64(t.paths[d, level])]
                total += t.by_level[0, level] * (count + t.eta[level])
                t.by_level[1, level] = total
            if redraw:
                target, chosen = rng.random() * total, np.uint64(0)
                for level in range(depth - np.uint64(1)):
                    chosen += np.uint64(t.by_level[1, level] <= target)
                t.levels[i] = chosen
            _count_token(t, d, word, chosen, np.int64(1))
            if not counted:
                product *= total / (concentration + (i - t.starts[d]))
                unlogged += 1
                if unlogged == run:
                    log_weight, product, unlogged = log_weight + math.log(product), 1.0, 0
        d = t.following[d]
    return log_weight + math.log(product)
