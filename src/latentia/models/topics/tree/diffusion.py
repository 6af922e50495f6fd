"""Documents' embeddings, about means that diffuse from the root of the tree to its leaves.

    mean_root = 0      mean_k ~ N(mean_parent, noise spread_l I)      x_d ~ N(mean_leaf, noise I)

The means are summed out by passing messages, and the marginal likelihood of all embeddings is
raised to a fixed power. A message (u, q) stands for exp((2 u.m - q |m|^2) / (2 noise)), as a
function of a node's mean m, and is one vector with q in its last place. So a document's message is
(x_d, 1), a missing embedding's is zero, and messages multiply by adding their vectors.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel, subroutine
from latentia.compute.integers import int64, uint64
from latentia.compute.slice import log_density, slice_step
from latentia.models.topics.tree.state import END, Diffusion, TreeState

Vector = NDArray[np.float64]

NOISE_PRIOR = (2.0, 1.0)  # the shape and scale of an inverse Gamma
SPREAD_PRIOR = (0.0, 1.5)  # the mean and standard deviation of the logarithm
# Rows of Diffusion.scratch: the messages of a moving group, and of the two sides of a split
GROUP, SIDE_A, SIDE_B, SIBLINGS = range(4)


@kernel(allocates=False, inline=True)
def has_embeddings(t: TreeState) -> bool:
    return t.diffusion.documents.shape[1] > 0


@kernel(allocates=False, vectorise=True)
def add_message(total: Vector, message: Vector, factor: float) -> None:
    for j in range(len(total)):
        total[j] += factor * message[j]


@kernel(allocates=False, inline=True)
def _clear(message: Vector) -> None:
    for j in range(len(message)):
        message[j] = 0.0


@kernel(allocates=False, inline=True)
def _fading(weight: float, variance: float) -> float:
    """What is left of a message of this weight q after a step of diffusion."""
    return 1.0 / (1.0 + weight * variance)


@kernel(allocates=False, inline=True)
def _log_weight(e: Diffusion, exponent: float, fading: float) -> float:
    return e.power * (exponent * fading / e.noise[0] + e.means.shape[1] * math.log(fading)) / 2


@kernel(allocates=False, vectorise=True)
def _log_expected(e: Diffusion, message: Vector, node: int, further: float) -> float:
    """The power times log E message(m), for an m that diffuses `further` from a node's mean."""
    mean, variance, weight = e.means[node], e.variances[node] + further, message[-1]
    exponent = 0.0
    for j in range(len(mean)):
        exponent += message[j] * (2 * mean[j] + variance * message[j]) - weight * mean[j] ** 2
    return _log_weight(e, exponent, _fading(weight, variance))


@kernel(allocates=False)
def _gather(t: TreeState, left_out: int, also_left_out: int) -> None:
    """Pass messages up from the leaves. Two nodes may keep theirs from their parents."""
    e, depth = t.diffusion, t.paths.shape[1]
    for level in range(depth - 1, 1, -1):
        for k in range(t.first[level - 1], t.blank[level - 1]):
            _clear(e.messages[k])
        for k in range(t.first[level], t.blank[level]):
            if t.sizes[k] > 0 and k != left_out and k != also_left_out:
                fading = _fading(e.messages[k, -1], e.spreads[level])
                add_message(e.messages[t.parents[k]], e.messages[k], fading)


@kernel(allocates=False, vectorise=True)
def _descend(t: TreeState, end: int) -> None:
    """The posterior of each node's mean, at the levels above `end`, from gathered messages."""
    e = t.diffusion
    for level in range(1, end):
        spread = e.spreads[level]
        for k in range(t.first[level], t.blank[level]):
            if t.sizes[k] > 0:
                mean, above, message = e.means[k], e.means[t.parents[k]], e.messages[k]
                fading = _fading(message[-1], spread)
                e.variances[k] = fading * (spread + fading * e.variances[t.parents[k]])
                for j in range(len(mean)):
                    mean[j] = fading * (above[j] + spread * message[j])


@kernel(allocates=False)
def infer_means(t: TreeState) -> None:
    """Fill in the posterior mean and variance of every node's mean."""
    _gather(t, int64(END), int64(END))
    _descend(t, t.paths.shape[1])


@subroutine
def count_embedding(t: TreeState, d: int, sign: float) -> None:
    """Add a document's message to its leaf's, or with sign -1, take it out."""
    add_message(t.diffusion.messages[t.paths[d, -1]], t.diffusion.documents[d], sign)


@subroutine
def _take_message(t: TreeState, group: int, top: int) -> None:
    """Set the GROUP row to the message that a group, whose level is `top`, sends its parent."""
    e = t.diffusion
    _clear(e.scratch[GROUP])
    if top == t.paths.shape[1]:
        add_message(e.scratch[GROUP], e.documents[group], 1.0)
    else:
        message = e.messages[t.paths[group, top]]
        add_message(e.scratch[GROUP], message, _fading(message[-1], e.spreads[top]))


@kernel(allocates=False, vectorise=True)
def _score_last_level(t: TreeState, level: int, score: Vector) -> None:
    """`_descend` and `_log_expected` in one pass that stores no mean: most nodes are here."""
    e, n_dimensions = t.diffusion, uint64(t.diffusion.means.shape[1])
    means, messages, moving = e.means, e.messages, e.scratch[GROUP]
    spread, weight, square = e.spreads[level], moving[-1], 0.0
    for j in range(n_dimensions):
        square += moving[j] ** 2
    for k in range(uint64(t.first[level]), uint64(t.blank[level])):
        if t.sizes[k] > 0:
            parent, product, length = uint64(t.parents[k]), 0.0, 0.0
            for j in range(n_dimensions):
                unfaded = means[parent, j] + spread * messages[k, j]
                product += unfaded * moving[j]
                length += unfaded * unfaded
            kept = _fading(messages[k, n_dimensions], spread)
            variance = kept * (spread + kept * e.variances[parent])
            exponent = 2 * kept * product + variance * square - weight * kept * kept * length
            score[k] += _log_weight(e, exponent, _fading(weight, variance))


@kernel(allocates=False)
def score_places(t: TreeState, group: int, top: int, score: Vector) -> None:
    """Add to each choice of a lifted group the log chance of its embeddings, given the others."""
    e, further = t.diffusion, t.diffusion.spreads[top - 1]
    _gather(t, t.paths[group, top] if top < t.paths.shape[1] else int64(END), int64(END))
    _descend(t, top - 1)
    _take_message(t, group, top)
    _score_last_level(t, top - 1, score)
    for level in range(top - 2, -1, -1):
        for k in range(t.first[level], t.blank[level]):
            if t.sizes[k] > 0 or k == 0:
                score[k] += _log_expected(e, e.scratch[GROUP], k, further)
        further += e.spreads[level]


@kernel(allocates=False)
def begin_sides(t: TreeState, level: int, a: int, b: int) -> None:
    """Empty both sides of a split, and infer their parent's mean without nodes a and b."""
    _gather(t, a, b)
    _descend(t, level)
    _clear(t.diffusion.scratch[SIDE_A])
    _clear(t.diffusion.scratch[SIDE_B])


@subroutine
def _log_siblings(e: Diffusion, level: int, parent: int, a: Vector, b: Vector) -> float:
    """The log chance of the messages of two children of `parent`."""
    total, both = 0.0, e.scratch[SIBLINGS]
    _clear(both)
    for message in (a, b):
        total += _log_expected(e, message, int64(0), e.spreads[level])
        add_message(both, message, _fading(message[-1], e.spreads[level]))
    return total + _log_expected(e, both, parent, 0.0)


@kernel(allocates=False)
def score_sides(t: TreeState, group: int, level: int) -> tuple[float, float]:
    """The log chances of a group's embeddings on each side, given those dealt before."""
    e, parent = t.diffusion, t.paths[group, level - 1]
    message, a, b = e.scratch[GROUP], e.scratch[SIDE_A], e.scratch[SIDE_B]
    _take_message(t, group, level + 1)
    before = _log_siblings(e, level, parent, a, b)
    add_message(a, message, 1.0)
    log_a = _log_siblings(e, level, parent, a, b)
    add_message(a, message, -1.0)
    add_message(b, message, 1.0)
    log_b = _log_siblings(e, level, parent, a, b)
    add_message(b, message, -1.0)
    return log_a - before, log_b - before


@subroutine
def join_side(t: TreeState, second: bool) -> None:
    """Deal the group that was last scored to a side."""
    add_message(t.diffusion.scratch[SIDE_A + second], t.diffusion.scratch[GROUP], 1.0)


@kernel(allocates=False)
def score_merged(t: TreeState, level: int, parent: int) -> float:
    """The log chance of the embeddings of both sides, as one node. This merges the sides."""
    e = t.diffusion
    add_message(e.scratch[SIDE_A], e.scratch[SIDE_B], 1.0)
    return _log_expected(e, e.scratch[SIDE_A], parent, e.spreads[level])


@subroutine
def _scatter_and_cost(t: TreeState) -> tuple[float, float]:
    """S and C in log p(embeddings) = -S / (2 noise) - C - (values / 2) log(2 pi noise)."""
    e, n_dimensions = t.diffusion, t.diffusion.means.shape[1]
    scatter, cost = e.sum_of_squares, 0.0
    _gather(t, int64(END), int64(END))
    for level in range(1, t.paths.shape[1]):
        for k in range(t.first[level], t.blank[level]):
            if t.sizes[k] > 0:
                fading = _fading(e.messages[k, -1], e.spreads[level])
                cost -= n_dimensions * math.log(fading) / 2
                for j in range(n_dimensions):
                    scatter -= fading * e.spreads[level] * e.messages[k, j] ** 2
    return max(scatter, 0.0), cost


@kernel(allocates=False)
def log_embeddings(t: TreeState) -> float:
    """The power times log p(embeddings | paths, noise, spreads)."""
    if not has_embeddings(t):
        return 0.0
    e, (scatter, cost) = t.diffusion, _scatter_and_cost(t)
    noise = e.noise[0]
    return -e.power * (scatter / noise + e.n_values * math.log(2 * math.pi * noise) + 2 * cost) / 2


@subroutine
def _noise_posterior(e: Diffusion, scatter: float) -> tuple[float, float]:
    return NOISE_PRIOR[0] + e.power * e.n_values / 2, NOISE_PRIOR[1] + e.power * scatter / 2


class LevelSpread(NamedTuple):
    tree: TreeState
    level: int


@implements(log_density, LevelSpread)
@subroutine
def _log_spread_density(target: LevelSpread, log_spread: float) -> float:
    """With the noise summed out. The tree's spread is left at this value."""
    e = target.tree.diffusion
    e.spreads[target.level] = math.exp(log_spread)
    scatter, cost = _scatter_and_cost(target.tree)
    shape, scale = _noise_posterior(e, scatter)
    log_prior = -(((log_spread - SPREAD_PRIOR[0]) / SPREAD_PRIOR[1]) ** 2) / 2
    return log_prior - e.power * cost - shape * math.log(scale)


@kernel(allocates=False)
def draw_variances(rng: Generator, t: TreeState) -> None:
    """A slice step for each level's spread, and then the noise from its inverse Gamma."""
    e = t.diffusion
    for level in range(1, t.paths.shape[1]):
        log_spread = slice_step(rng, LevelSpread(t, level), math.log(e.spreads[level]), 1.0)
        e.spreads[level] = math.exp(log_spread)
    shape, scale = _noise_posterior(e, _scatter_and_cost(t)[0])
    e.noise[0] = scale / rng.standard_gamma(shape)
