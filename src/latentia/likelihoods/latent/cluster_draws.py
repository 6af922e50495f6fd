"""Draws of `JointPart`'s cluster parameters, and of the mean of their prior.

Statistics and hyperparameters are laid out as in `kernels`.
"""

import math

from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.likelihoods.conjugate.gaussian_kernels import TINY, packed
from latentia.likelihoods.conjugate.reals import KAPPA, MEAN, SPARE_DOF
from latentia.likelihoods.protocol import Floats


@kernel(allocates=False, vectorise=True)
def _dot(x: Floats, y: Floats, n: int) -> float:
    result = 0.0
    for e in range(n):
        result += x[e] * y[e]
    return result


@subroutine
def _cholesky(m: Floats) -> float:
    """Replace a lower triangle by its factor L, and return log|L|."""
    log_det = 0.0
    for a in range(len(m)):
        for c in range(a):
            m[a, c] = (m[a, c] - _dot(m[a], m[c], c)) / m[c, c]
        m[a, a] = math.sqrt(max(m[a, a] - _dot(m[a], m[a], a), TINY * m[a, a], 1e-300))
        log_det += math.log(m[a, a])
    return log_det


@subroutine
def _draw_wishart(rng: Generator, dof: float, inverse_scale: Floats, root: Floats) -> float:
    """root = L'^-1 B, with Bartlett's B and L L' = `inverse_scale`. Returns log|root|."""
    d, log_det = len(root), -_cholesky(inverse_scale)
    for a in range(d - 1, -1, -1):
        for c in range(d):
            root[a, c] = rng.standard_normal() if c < a else 0.0
        root[a, a] = math.sqrt(2.0 * rng.standard_gamma((dof - a) / 2) + 1e-200)
        log_det += math.log(root[a, a])
        for e in range(a + 1, d):
            for c in range(d):
                root[a, c] -= inverse_scale[e, a] * root[e, c]
        for c in range(d):
            root[a, c] /= inverse_scale[a, a]
    return log_det


@subroutine
def draw_cluster(
    rng: Generator, size: float, stats: Floats, hyper: Floats, eta: Floats, work: Floats
) -> None:
    """eta = the natural parameters of w x, w x x' and w, and then log|precision|/2.

    `work` has shape (2 d + 2, d).
    """
    d, kappa = work.shape[1], hyper[KAPPA]
    scale, root, mean, w = work[:d], work[d : 2 * d], work[2 * d], work[2 * d + 1]
    dof, n_moments = hyper[SPARE_DOF] + d - 1, d + packed(d)
    mass = stats[n_moments]
    for a in range(d):
        mean[a] = (stats[a] + kappa * hyper[MEAN + a]) / (mass + kappa)
        gap = (stats[a] / mass - hyper[MEAN + a]) * mass * kappa / (mass + kappa)
        for c in range(a + 1):
            scatter = stats[d + packed(a) + c] - stats[a] * stats[c] / mass
            scale[a, c] = max(scatter, 0.0) if a == c else scatter
            scale[a, c] += gap * (stats[c] / mass - hyper[MEAN + c])
            scale[a, c] += dof * hyper[MEAN + d + packed(a) + c]
    eta[n_moments + 1] = _draw_wishart(rng, dof + size, scale, root)
    for c in range(d):  # w = root' mu
        w[c] = rng.standard_normal() / math.sqrt(mass + kappa)
        for a in range(d):
            w[c] += root[a, c] * mean[a]
    eta[n_moments] = -0.5 * _dot(w, w, d)
    for a in range(d):
        eta[a] = _dot(root[a], w, d)
        for c in range(a + 1):
            eta[d + packed(a) + c] = -_dot(root[a], root[c], d) / (1 + (a == c))


@kernel(allocates=False)
def draw_clusters(
    rng: Generator, sizes: Floats, stats: Floats, hyper: Floats, eta: Floats, work: Floats
) -> None:
    for k in range(len(stats)):
        draw_cluster(rng, sizes[k], stats[k], hyper, eta[k], work)


@kernel(allocates=False)
def draw_prior_mean(rng: Generator, eta: Floats, hyper: Floats, work: Floats) -> None:
    """Given the sum of the clusters' `eta`. Its precision is I + kappa (the sum of theirs)."""
    d, kappa = work.shape[1], hyper[KAPPA]
    m, x = work[:d], work[2 * d]
    for a in range(d):
        for c in range(a + 1):
            m[a, c] = (a == c) - kappa * (1 + (a == c)) * eta[d + packed(a) + c]
    _cholesky(m)
    for a in range(d):
        x[a] = (kappa * eta[a] - _dot(m[a], x, a)) / m[a, a]
    for a in range(d - 1, -1, -1):
        x[a] += rng.standard_normal()
        for e in range(a + 1, d):
            x[a] -= m[e, a] * hyper[MEAN + e]
        hyper[MEAN + a] = x[a] / m[a, a]
