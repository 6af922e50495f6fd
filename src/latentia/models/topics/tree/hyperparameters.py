"""Updates of gamma, alpha and eta.

Gamma and eta enter through factors Gamma(c)/Gamma(c + n) and Gamma(c + n)/Gamma(c). Given a
Beta(c, n) variable for each of the first kind, and a CRP's number of tables for each of the second,
their conditionals are Gamma distributions (Teh et al. 2006, appendix A).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.slice import log_density, slice_step
from latentia.compute.variates import draw_log_gamma
from latentia.models.topics.tree.state import TreeState

# The (shape, rate) of each Gamma prior
GAMMA_PRIOR = (1.0, 1.0)
ALPHA_PRIOR = (2.0, 0.5)
ETA_PRIOR = (2.0, 10.0)


@subroutine
def _draw_minus_log_beta(rng: Generator, concentration: float, n: int) -> float:
    if n == 0:
        return 0.0
    gap = math.log(rng.standard_gamma(float(n))) - draw_log_gamma(rng, concentration)
    return max(gap, 0.0) + math.log1p(math.exp(-abs(gap)))


@subroutine
def _draw_tables(rng: Generator, concentration: float, n: int) -> int:
    tables = min(n, 1)
    for seated in range(1, n):
        tables += rng.random() * (concentration + seated) < concentration
    return tables


@kernel(allocates=False)
def draw_gamma(rng: Generator, t: TreeState) -> None:
    """Every inner node is a restaurant, and every node but the root a table."""
    shape, rate = GAMMA_PRIOR
    for k in range(len(t.sizes)):
        shape += k > 0 and t.sizes[k] > 0
        if k < t.first[-2]:
            rate += _draw_minus_log_beta(rng, t.gamma[0], t.sizes[k])
    t.gamma[0] = rng.standard_gamma(shape) / rate


class LevelUsage(NamedTuple):
    documents: NDArray[np.int64]  # [l, n]: those with n tokens at level l; in the last row, in all
    alpha: NDArray[np.float64]
    scaled: int  # the level whose alpha is multiplied by exp(x), or the depth, for every level


@implements(log_density, LevelUsage)
@subroutine
def _log_alpha_density(target: LevelUsage, x: float) -> float:
    depth, total, concentration = len(target.alpha), 0.0, 0.0
    for level in range(depth + 1):
        value, sign = concentration, -1.0
        if level < depth:
            is_scaled = target.scaled == level or target.scaled == depth  # noqa: SIM109
            value, sign = target.alpha[level] * (math.exp(x) if is_scaled else 1.0), 1.0
            concentration += value
            total += ALPHA_PRIOR[0] * math.log(value) - ALPHA_PRIOR[1] * value
        log_gamma = math.lgamma(value)
        for n, documents in enumerate(target.documents[level]):
            if documents:
                total += sign * documents * (math.lgamma(value + n) - log_gamma)
    return total


@kernel
def draw_alpha(rng: Generator, t: TreeState) -> None:
    """Slice sampling, of each level's alpha and of their common scale, which mixes worst."""
    depth, longest = len(t.alpha), 0
    for d in range(len(t.paths)):
        longest = max(longest, t.starts[d + 1] - t.starts[d])
    documents = np.zeros((depth + 1, longest + 1), dtype=np.int64)
    for d in range(len(t.paths)):
        documents[depth, t.starts[d + 1] - t.starts[d]] += 1
        for level in range(depth):
            documents[level, t.usage[d, level]] += 1
    width = 3 / math.sqrt(len(t.paths))
    for scaled in range(depth + 1):
        factor = math.exp(slice_step(rng, LevelUsage(documents, t.alpha, scaled), 0.0, width))
        for level in range(depth):
            if scaled == level or scaled == depth:  # noqa: SIM109
                t.alpha[level] *= factor


@kernel(allocates=False)
def draw_eta(rng: Generator, t: TreeState) -> None:
    n_words = len(t.counts)
    for level in range(len(t.eta)):
        shape, rate = ETA_PRIOR
        for k in range(t.first[level], t.blank[level]):
            rate += n_words * _draw_minus_log_beta(rng, n_words * t.eta[level], t.totals[k])
        for word in range(n_words):
            for k in range(t.first[level], t.blank[level]):
                if t.counts[word, k] > 0:
                    shape += _draw_tables(rng, t.eta[level], int64(t.counts[word, k]))
        t.eta[level] = rng.standard_gamma(shape) / rate
