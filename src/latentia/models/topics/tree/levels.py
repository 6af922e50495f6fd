"""The level of each token, given the paths.

P(level l | rest) is proportional to (n_kw + eta_l) (n_dl + alpha_l) / (n_k + V eta_l), where k is
the document's node at level l. The last two factors are the same for all of a document's words.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.models.topics.repeats import COPY, TOPICAL, Text
from latentia.models.topics.tree.state import END, TreeState, fetch_ahead, safe_run

# Rows of TreeState.by_level: the shared factors, the same with one token fewer, and running sums
SHARED, SHARED_BUT_ONE, CUMULATIVE = range(3)


@kernel(allocates=False, inline=True)
def _count_token(t: TreeState, d: int, word: int, level: int, sign: int) -> None:
    node = uint64(t.paths[d, level])
    t.counts[word, node] += sign
    t.totals[node] += sign
    t.usage[d, level] += sign
    used, total = t.usage[d, level], t.totals[node]
    alpha, mass = t.alpha[level], len(t.counts) * t.eta[level]
    t.by_level[SHARED, level] = (used + alpha) / (total + mass)
    t.by_level[SHARED_BUT_ONE, level] = (used - 1 + alpha) / (total - 1 + mass)


@kernel(allocates=False, inline=True)
def _begin_document(t: TreeState, d: int) -> None:
    """Set the shared factors, by counting any word zero times."""
    for level in range(uint64(len(t.alpha))):
        _count_token(t, d, t.words[0], level, int64(0))


@kernel(allocates=False, inline=True)
def _weigh_levels(t: TreeState, d: int, word: int, counted_at: int) -> float:
    """The total weight of a token's levels, leaving out its own count, if it has one."""
    total = 0.0
    for level in range(uint64(len(t.alpha))):
        own = uint64(level == counted_at)
        count = t.counts[word, uint64(t.paths[d, level])] - int64(own)
        total += t.by_level[own, level] * (count + t.eta[level])
        t.by_level[CUMULATIVE, level] = total
    return total


@kernel(allocates=False, inline=True)
def _level_at(t: TreeState, weight: float) -> int:
    chosen = uint64(0)
    for level in range(uint64(len(t.alpha) - 1)):
        chosen += uint64(t.by_level[CUMULATIVE, level] <= weight)
    return int(chosen)


@kernel(allocates=False)
def redraw_levels(rng: Generator, t: TreeState, d: int) -> None:
    """A Gibbs scan of one document's tokens."""
    _begin_document(t, d)
    for i in range(uint64(t.starts[d]), uint64(t.starts[d + 1])):
        fetch_ahead(t, d, i)
        word, old = t.words[i], uint64(t.levels[i])
        new = uint64(_level_at(t, rng.random() * _weigh_levels(t, d, word, old)))
        if new != old:
            _count_token(t, d, word, old, int64(-1))
            _count_token(t, d, word, new, int64(1))
            t.levels[i] = new


@kernel(allocates=False)
def add_in_turn(rng: Generator, t: TreeState, group: int, redraw: np.bool_) -> float:
    """Count a group's tokens one by one; if `redraw`, at levels drawn given those before.

    Returns the log importance weight, log p(words, levels | rest) - log q(levels), which is an
    estimate of log p(words | paths, rest).
    """
    nowhere, concentration, run = uint64(len(t.alpha)), 0.0, safe_run(t)
    for alpha in t.alpha:
        concentration += alpha
    log_weight, product, unlogged, d = 0.0, 1.0, 0, group
    while d != END:
        _begin_document(t, d)
        for i in range(t.starts[d], t.starts[d + 1]):
            fetch_ahead(t, d, i)
            total = _weigh_levels(t, d, t.words[i], nowhere)
            if redraw:
                t.levels[i] = _level_at(t, rng.random() * total)
            _count_token(t, d, t.words[i], uint64(t.levels[i]), int64(1))
            product *= total / (concentration + (i - t.starts[d]))
            unlogged += 1
            if unlogged == run:
                log_weight, product, unlogged = log_weight + math.log(product), 1.0, 0
        d = t.following[d]
    return log_weight + math.log(product)


@kernel(allocates=False)
def redraw_copies(
    rng: Generator,
    t: TreeState,
    text: Text,
    sources: NDArray[np.uint8],
    levels: NDArray[np.uint8],
    concentration: float,
) -> None:
    """Gibbs: whether each repeat of a word is a copy, and if not, its level.

    `sources` and `levels` cover all tokens. The tree's counts follow, but not its tokens.
    """
    nowhere = uint64(len(t.alpha))
    for d in range(len(t.paths)):
        _begin_document(t, d)
        mass = 0.0
        for level in range(len(t.alpha)):
            mass += t.alpha[level] + t.usage[d, level]
        for i in range(uint64(text.starts[d]), uint64(text.starts[d + 1])):
            if text.earlier[i] == 0:
                continue
            if sources[i] == TOPICAL:
                _count_token(t, d, text.words[i], uint64(levels[i]), int64(-1))
                mass -= 1.0
            fresh = _weigh_levels(t, d, text.words[i], nowhere)
            point = rng.random() * (fresh + mass * text.earlier[i] / concentration)
            sources[i] = TOPICAL if point < fresh else COPY
            if point < fresh:
                levels[i] = _level_at(t, point)
                _count_token(t, d, text.words[i], uint64(levels[i]), int64(1))
                mass += 1.0
