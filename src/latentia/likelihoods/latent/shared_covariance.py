"""Draws of `JointPart`'s cluster parameters, and of the prior that the clusters share.

Statistics and hyperparameters are laid out as in `latent_kernels`.
"""

import math

from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.simd import WIDTH
from latentia.compute.variates import accept
from latentia.likelihoods.conjugate.gaussian_kernels import TINY, packed
from latentia.likelihoods.conjugate.reals import KAPPA, MEAN, SPARE_DOF
from latentia.likelihoods.protocol import Floats

MEAN_VARIANCE = 0.5  # of the shared covariance's prior
MIN_PIVOT = 1e-7  # the least variance that it leaves a column, given those before
DOF_SPREAD, MIN_SPARE_DOF = 1.0, 1.0  # log(dof - d + 1) is normal about log(d + 2)
DOF_STEPS = 3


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


@subroutine
def _log_density_of_dof(spare: float, eta: Floats, k: int, m: Floats) -> float:
    """Of log(dof - d + 1) given k clusters' precisions, with S summed out."""
    d = len(m)
    dof, prior = spare + d - 1, (math.log(spare / (d + 2.0)) / DOF_SPREAD) ** 2 / 2
    _set_precision(m, eta, dof, (d + 1) / MEAN_VARIANCE)
    result = dof * (eta[d + packed(d) + 1] + k * d * math.log(dof) / 2) - prior
    for a in range(d):
        result += math.lgamma((k * dof + d + 1 - a) / 2) - k * math.lgamma((dof - a) / 2)
    return result - (k * dof + d + 1) * _cholesky(m)


@subroutine
def _draw_spare_dof(rng: Generator, spare: float, eta: Floats, k: int, m: Floats) -> float:
    """Given S alone it hardly moves, where a few large clusters have many columns."""
    fit = -math.inf
    for step in range(DOF_STEPS + 1):
        reach = 2.0 * math.exp(-3.0 * rng.random())
        proposed = spare * math.exp((step > 0) * reach * rng.standard_normal())
        if proposed >= MIN_SPARE_DOF:
            other = _log_density_of_dof(proposed, eta, k, m)
            if accept(rng, other - fit):
                spare, fit = proposed, other
    return spare


@kernel(allocates=False)
def update_prior(rng: Generator, eta: Floats, n_clusters: int, hyper: Floats, work: Floats) -> None:
    """The prior's mean, and then its dof and S together, given the sum of the clusters' `eta`."""
    d, kappa = work.shape[1], hyper[KAPPA]
    m, root, x = work[:d], work[d : 2 * d], work[2 * d]
    _set_precision(m, eta, kappa, 1.0)
    _cholesky(m)
    for a in range(d):
        x[a] = (kappa * eta[a] - _dot(m[a], x, a)) / m[a, a]
    for a in range(d - 1, -1, -1):
        x[a] += rng.standard_normal()
        for e in range(a + 1, d):
            x[a] -= m[e, a] * hyper[MEAN + e]
        hyper[MEAN + a] = x[a] / m[a, a]

    spare = _draw_spare_dof(rng, hyper[SPARE_DOF], eta, n_clusters, m)
    _set_precision(m, eta, spare + d - 1, (d + 1) / MEAN_VARIANCE)
    log_root = _draw_wishart(rng, d + 1 + n_clusters * (spare + d - 1), m, root)
    for a in range(d):
        for c in range(a + 1):
            m[a, c] = _dot(root[a], root[c], d)
    _cholesky(m)
    for a in range(d):
        if not m[a, a] ** 2 >= MIN_PIVOT:
            return
    for a in range(d):
        for c in range(a + 1):
            hyper[MEAN + d + packed(a) + c] = _dot(root[a], root[c], d)
    hyper[SPARE_DOF], hyper[MEAN + d + packed(d) + WIDTH] = spare, 2.0 * log_root


@subroutine
def _set_precision(m: Floats, eta: Floats, factor: float, diagonal: float) -> None:
    """m = diagonal I + factor (the sum of the clusters' precisions)."""
    for a in range(len(m)):
        for c in range(a + 1):
            m[a, c] = -factor * (1 + (a == c)) * eta[len(m) + packed(a) + c] + diagonal * (a == c)
