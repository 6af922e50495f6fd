"""Gibbs steps for gamma, alpha and eta.

Each enters through factors Gamma(c)/Gamma(c + n) and Gamma(c + n)/Gamma(c). Given a Beta(c, n)
variable for each of the first kind, and a CRP's number of tables for each of the second, its
conditional is a Gamma distribution (Teh et al. 2006, appendix A).
"""

import math

import numpy as np
from numpy.random import Generator

from latentia.core.compiled import kernel, subroutine
from latentia.core.variates import draw_log_gamma
from latentia.topics.tree.state import TreeState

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


@kernel(allocates=False)
def draw_alpha(rng: Generator, t: TreeState) -> None:
    concentration, rate = 0.0, ALPHA_PRIOR[1]
    for alpha in t.alpha:
        concentration += alpha
    for d in range(len(t.paths)):
        rate += _draw_minus_log_beta(rng, concentration, t.starts[d + 1] - t.starts[d])
    for level in range(len(t.alpha)):
        shape = ALPHA_PRIOR[0]
        for d in range(len(t.paths)):
            shape += _draw_tables(rng, t.alpha[level], t.usage[d, level])
        t.alpha[level] = rng.standard_gamma(shape) / rate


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
                    shape += _draw_tables(rng, t.eta[level], np.int64(t.counts[word, k]))
        t.eta[level] = rng.standard_gamma(shape) / rate
