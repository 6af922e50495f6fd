"""A first state from independent components, and greedy steps towards a better mode.

The steps are not exact, and run only in the warm-up. Each is kept only if it raises an estimate of
the posterior's mass.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.inference.halting import out_of_time
from latentia.models.features.linear.moves import propose_levels, try_proposed
from latentia.models.features.linear.new_rows import log_slab
from latentia.models.features.linear.row_moves import sweep_rows
from latentia.models.features.linear.state import MIN_SIGMA_X, LinearState, Problem
from latentia.models.features.linear.statistics import (
    BETA,
    CONTINUOUS,
    SIGMA_A,
    SIGMA_X,
    Matrix,
    Vector,
)

MAX_RANK = 60
ROTATIONS = 60
NOISE_ROUNDS = 5
FILLING_ROUNDS = 2  # in each of those
NEGLIGIBLE = 1e-4  # of the largest singular value
MAX_TRIES = 8  # of each kind of step, in one round
MAX_FAILED_BIRTHS = 2
MAX_SURPRISE = 12.0  # a value less likely than exp(-this), given the rest, has not settled
WORK_PER_STEP = 1.5e8  # costly steps get fewer tries


def principal_scores(x: Matrix) -> tuple[Vector, Matrix]:
    """The singular values of the centred rows, and each one's scores at unit variance."""
    centred = x - x.mean(axis=0)
    is_wide = x.shape[1] > len(x)
    squares, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    singular = np.sqrt(squares[::-1].clip(min=0.0))
    vectors = vectors[:, ::-1][:, : min(MAX_RANK, (singular > NEGLIGIBLE * singular[0]).sum())]
    scores = vectors if is_wide else centred @ vectors
    return singular, (scores / np.maximum(scores.std(axis=0), 1e-300)).T


def signal_rank(singular: Vector, n: int, n_columns: int, *, faint: bool = False) -> int:
    """How many singular values stand above noise of unknown size (Gavish and Donoho 2014).

    With `faint`, all count that pass the edge of the noise's own spectrum, which is lower.
    It counts too few if more than half of them are signal.
    """
    aspect = min(n, n_columns) / max(n, n_columns)
    edge = np.polyval([0.56, -0.95, 1.82, 1.43], aspect) * np.median(singular)
    if faint:
        root = math.sqrt(aspect**2 + 14 * aspect + 1)
        edge *= (1 + math.sqrt(aspect)) / math.sqrt(
            2 * (aspect + 1) + 8 * aspect / (aspect + 1 + root)
        )
    return min(int((singular > max(edge, NEGLIGIBLE * singular[0])).sum()), MAX_RANK)


def first_noise(x: Matrix, floors: Vector, missing: NDArray[np.bool_]) -> Vector:
    """Each column's noise: what the leading components leave, once the columns are divided by it.

    As in factor analysis, a column keeps the share of its last estimate that the components may
    have taken from it, so estimates fall from above and none collapses. They are shrunk towards
    each other as far as chance explains their differences. Gaps are filled from the components.
    """
    n, seen = len(x), (~missing).mean(axis=0).clip(min=1 / len(x)) if len(missing) else 1.0
    x = x - x.mean(axis=0)
    squares = np.einsum("nd,nd->d", x, x)
    noise = np.maximum(np.sqrt(squares / (n * seen)), floors)
    for _ in range(NOISE_ROUNDS):
        singular, scores = principal_scores(x / noise)
        rank = min(signal_rank(singular, *x.shape, faint=True), len(scores))
        for _ in range(FILLING_ROUNDS if missing.any() else 0):
            whitened = x / noise
            directions = np.linalg.qr(whitened.T @ scores[:rank].T)[0]
            np.copyto(x, whitened @ directions @ directions.T * noise, where=missing)
            singular, scores = principal_scores(x / noise)
        squares, explained = np.einsum("nd,nd->d", x, x), np.square(scores[:rank] @ x) / n
        freedom = np.maximum(np.ones(len(noise)) * (n * seen - 1 - rank), 1.0)
        left = (squares - explained.sum(axis=0)) / freedom
        variances = np.maximum(left + singular[:rank] ** -2 @ explained, floors**2)
        logs, chance = np.log(variances), 2 / freedom
        real = max(logs.var() - chance.mean(), 0.0)
        logs += chance / (chance + real) * (logs.mean() - logs)
        noise, last = np.maximum(np.exp(logs / 2), floors), noise
        if np.std(np.log(noise / last)) < 0.02 or out_of_time():
            break
    return noise


def independent_sources(rng: Generator, scores: Matrix) -> Matrix:
    """FastICA on skewness and kurtosis together: a 0/1 source can lack either, but not both."""
    rotation = rng.normal(size=(len(scores), len(scores)))
    for _ in range(ROTATIONS):
        left, _, right = np.linalg.svd(rotation)
        rotation = left @ right
        sources = rotation @ scores
        squares = sources * sources
        skew = (squares * sources).mean(axis=1, keepdims=True)
        kurtosis = (squares * squares).mean(axis=1, keepdims=True) - 3
        pull = squares * (skew + kurtosis / 3 * sources)
        rotation = pull @ scores.T / scores.shape[1] - kurtosis * rotation
        if out_of_time():
            break
    return sources


def to_values(source: Vector, n_levels: int) -> Vector:
    """The nearest allowed values, up to a shift and a stretch, with zero the commoner end."""
    if n_levels == CONTINUOUS:
        centred = source - np.median(source)
        is_on = np.abs(centred) > min(3.7 * np.median(np.abs(centred)), 0.5 * centred.std())
        return centred * is_on / np.sqrt(np.mean(centred[is_on] ** 2)) if is_on.any() else centred
    base, step = source.min(), np.ptp(source) / n_levels
    values = np.zeros_like(source)
    for _ in range(8):  # Lloyd's algorithm, on evenly spaced levels
        if not step > 0:
            break
        values = np.clip(np.round((source - base) / step), 0, n_levels)
        step = np.mean((values - values.mean()) * source) / max(values.var(), 1e-300)
        base = source.mean() - step * values.mean()
    return n_levels - values if (values == n_levels).sum() > (values == 0).sum() else values


def first_values(rng: Generator, problem: Problem, scores: Matrix) -> Matrix:
    """(features, rows): a feature for each of these principal components."""
    x, n_levels, scores = problem.x, problem.n_levels, scores[: problem.max_features]
    if len(scores) == 0:
        return scores
    values = np.array([to_values(source, n_levels) for source in independent_sources(rng, scores)])
    if not problem.offset and n_levels != CONTINUOUS:
        # With no background to absorb it, a feature the wrong way up enters the mean negatively.
        images = np.linalg.lstsq((values - values.mean(axis=1, keepdims=True)).T, x)[0]
        upside_down = np.linalg.lstsq(images.T, x.mean(axis=0))[0] < 0
        values[upside_down] = n_levels - values[upside_down]
    return values


def decode(x: Matrix, images: Matrix, sigma_x: float, n_levels: int) -> Matrix:
    """(features, rows): ridge regression of each row on the images, rounded."""
    covariance = np.linalg.pinv(images @ images.T + sigma_x**2 * np.eye(len(images)))
    values = covariance @ (images @ x.T)
    if n_levels != CONTINUOUS:
        return np.clip(np.round(values), 0, n_levels)
    return values * (np.abs(values) > 2.5 * sigma_x * np.sqrt(np.diag(covariance))[:, None])


def _tries(p: LinearState) -> int:
    return int(np.clip(WORK_PER_STEP / p.problem.sweep_work(len(p.values)), 1, MAX_TRIES))


def _fit_feature_scales(p: LinearState) -> None:
    """Move each feature's scale towards its mode, by MacKay's (1992) iteration with a prior."""
    s, scales = p.s, p.scales
    for _ in range(3 if s.scale_spread[0] else 0):
        squares = np.square(p.images()[s.first :]).sum(axis=1)
        variances = (s.hyper[SIGMA_A] * scales) ** 2
        inverse = s.inverse.diagonal()[s.first : s.used[0]]
        determined = (1 - inverse * s.hyper[SIGMA_X] ** 2 / variances).clip(min=0.0)
        pull = np.log(scales) / s.scale_spread[0] ** 2
        above = squares / variances + 1 - pull.clip(max=0.0)
        scales *= np.sqrt(above / (p.problem.n_columns * determined + 1 + pull.clip(min=0.0)))


def _fit_column_noise(p: LinearState) -> None:
    c, cross = p.c, p.s.cross[: p.s.used[0]]
    unexplained = np.einsum("nd,nd->d", c.x, c.x) - np.einsum("kd,kd->d", cross, p.images())
    noise = np.maximum(c.noise * np.sqrt(unexplained.clip(min=0.0) / len(p.rows)), c.noise_floor)
    cross *= c.noise / noise
    c.x[:] *= c.noise / noise
    c.noise[:], p.s.scatter[0] = noise, np.vdot(c.x, c.x)


def fit_scales(p: LinearState) -> None:
    """Jump to the scales that suit W. On large data their posterior is too narrow to walk far."""
    if len(p.c.noise):
        _fit_feature_scales(p)
        _fit_column_noise(p)
    _fit_feature_scales(p)
    s, images, d = p.s, p.images(), p.problem.n_columns
    k, n = len(images), len(p.rows)
    if p.problem.learned[SIGMA_A] and not s.scale_spread[0]:
        variance = d * s.hyper[SIGMA_X] ** 2 * np.trace(s.inverse[s.first : k, s.first : k])
        squares = np.square(images[s.first :]).sum() + variance
        s.hyper[SIGMA_A] = math.sqrt((squares + 2) / ((k - s.first) * d + 2))
    if p.problem.learned[SIGMA_X] and n > k:
        squares = s.scatter[0] + np.vdot(images, s.gram[:k, :k] @ images - 2 * s.cross[:k])
        freedom = n - (np.vdot(s.inverse[:k, :k], s.gram[:k, :k]) if s.scale_spread[0] else k)
        s.hyper[SIGMA_X] = max(math.sqrt(max(squares, 0.0) / (freedom * d)), MIN_SIGMA_X * 1.001)


@kernel(allocates=False)
def _surprise(values: Matrix, pulls: Matrix, lengths: Vector, odds: Vector, n_levels: int) -> float:
    """Sum -log p(value | all else), where w has the likelihood exp(pull w - length w^2/2)."""
    total = 0.0
    for j in range(len(values)):
        for i in range(values.shape[1]):
            w, pull = values[j, i], pulls[j, i]
            log_on = odds[j] + log_slab(pull, lengths[j], n_levels)
            surprise = max(log_on, 0.0) + math.log1p(math.exp(-abs(log_on)))
            if w != 0.0:
                surprise -= odds[j] + w * (pull - 0.5 * lengths[j] * w)
                is_real = n_levels == CONTINUOUS
                surprise += 0.5 * (w**2 + math.log(2 * math.pi)) if is_real else math.log(n_levels)
            total += min(surprise, MAX_SURPRISE)
    return total


def log_mass(p: LinearState) -> float:
    """Roughly the log posterior mass of the states like this one, in which rows' values differ.

    It is the joint density over the values' conditional density, as in Chib (1995). The joint
    density alone undervalues a feature of which it is uncertain who has it, or how much.
    """
    s, images, n = p.s, p.images(), len(p.rows)
    weighed = images[s.first :] / s.hyper[SIGMA_X] ** 2
    likeness = weighed @ images.T
    lengths, sizes = likeness.diagonal(s.first).copy(), s.sizes[s.first : s.used[0]]
    pulls = weighed @ p.c.x.T - likeness @ p.c.values[: s.used[0]] + lengths[:, None] * p.values
    odds = np.log(sizes / (s.hyper[BETA] + n - sizes))
    return p.log_joint() + _surprise(p.values, pulls, lengths, odds, s.n_levels)


def _try_values(
    rng: Generator, p: LinearState, values: Matrix, scales: Vector, rows: NDArray[np.int64]
) -> bool:
    """Take these values, let some rows settle, and go back unless the mass has risen."""
    if out_of_time():
        return False
    before, old = log_mass(p), (p.values.copy(), p.scales.copy())
    # New imputations would blur the comparison.
    as_complete = p.c._replace(missing=p.c.missing[:0], seen=np.ones_like(p.c.seen))
    p.load(values, scales)
    _fit_feature_scales(p)
    for _ in range(2):
        sweep_rows(rng, p.s, as_complete, rows)
    _fit_feature_scales(p)
    if log_mass(p) > before:
        return True
    p.load(*old)
    return False


def _recombine(p: LinearState) -> None:
    """Try complements, and the pairs that are nested or disjoint: only they keep their fit."""
    s, c, n = p.s, p.c, len(p.rows)
    has = (p.values != 0).astype(np.float64)
    sizes, both = has.sum(axis=1), has @ has.T
    only = sizes[:, None] - both
    rarest = np.minimum.reduce([both, only, only.T, n - both - only - only.T])
    side = np.minimum(sizes, n - sizes)
    expected = np.outer(side, side) / n
    lack = np.triu(expected - 2 * rarest, 1)
    tries = [(j, j, 0.0, True) for j in np.flatnonzero((sizes > n / 2) | (s.first == 0))]
    for pair in np.argsort(-lack, axis=None)[: min(MAX_TRIES, (lack > 0).sum())]:
        a, b = divmod(pair, len(has))
        ways = [(-1.0, False), (1.0, s.n_levels == 1)]
        tries += [(j, other, *way) for j, other in ((a, b), (b, a)) for way in ways]
    for j, other, step, mirror in tries:
        propose_levels(s, c, s.first + int(j), s.first + int(other), step, mirror)
        try_proposed(s, c, s.first + int(j), 0.0)


def _unmix(rng: Generator, p: LinearState) -> None:
    """Real values: where most rows of one feature have another too, take its share out of that."""
    has = (p.values != 0).astype(np.float64)
    sizes = has.sum(axis=1)
    excess = np.sqrt(sizes) * (has @ has.T / sizes - sizes[:, None] / len(p.rows))
    np.fill_diagonal(excess, 0.0)
    for pair in np.argsort(-excess, axis=None)[: min(_tries(p), (excess > 1).sum())]:
        values, (j, other) = p.values.copy(), divmod(pair, len(has))
        if len(values) != len(has):
            break
        rows = np.flatnonzero(values[other])
        values[j] -= np.median(values[j, rows] / values[other, rows]) * values[other]
        _try_values(rng, p, values, p.scales.copy(), rows)


def _prune(rng: Generator, p: LinearState) -> bool:
    """Drop a feature and let its rows find others: first those that others could stand in for."""
    failures, has_gained = 0, False
    for _ in range(3 * _tries(p)):
        values, images = p.values, p.images()[p.s.first :]
        if failures >= min(len(values), MAX_TRIES) or out_of_time():
            break
        likeness = images @ images.T + p.s.hyper[SIGMA_X] ** 2 * np.eye(len(images))
        loss = np.square(values).sum(axis=1) / np.diag(np.linalg.pinv(likeness)).clip(min=1e-300)
        j = np.argsort(loss)[failures]
        others = np.arange(len(values)) != j
        if _try_values(rng, p, values[others], p.scales[others], np.flatnonzero(values[j])):
            has_gained = True
        else:
            failures += 1
    return has_gained


def _grow(rng: Generator, p: LinearState) -> bool:
    """Add a feature along a direction in which the residuals fall into groups."""
    failures, has_gained = 0, False
    for _ in range(_tries(p)):
        if (
            failures == MAX_FAILED_BIRTHS
            or len(p.values) == p.problem.max_features
            or out_of_time()
        ):
            break
        residuals = p.c.x - p.c.values[: p.s.used[0]].T @ p.images()
        squares = np.einsum("nd,nd->n", residuals, residuals) + 1e-300
        column = residuals @ residuals[rng.choice(len(squares), p=squares / squares.sum())]
        for step in range(8):
            if step >= 3:
                column = to_values(column, p.problem.n_levels)
            if step < 7:
                column = residuals @ ((column - column.mean()) @ residuals)
                column /= np.abs(column).max() + 1e-300
        if p.s.first == 0 and failures and p.problem.n_levels != CONTINUOUS:
            column = np.ones_like(column)  # a background, which no direction can reveal
        if _try_values(rng, p, np.vstack([p.values, column]), np.append(p.scales, 1.0), p.rows):
            has_gained = True
            fit_scales(p)
        else:
            failures += 1
    return has_gained


def copy_strongest(p: LinearState) -> None:
    """If all features have one scale, copies give a strong one the wider prior that it needs.

    On wide data the posterior then prefers them by far, and no exact move could propose one.
    """
    while 0 < len(p.values) < p.problem.max_features and not out_of_time():
        values, before = p.values.copy(), p.log_joint()
        strongest = values[np.square(p.images()[p.s.first :]).sum(axis=1).argmax()]
        p.load(np.vstack([values, strongest]))
        # The log joint tells equal columns apart, and so counts a state once for each order.
        if p.log_joint() - math.log((p.values == strongest).all(axis=1).sum()) <= before:
            return p.load(values)
    return None


def improve(rng: Generator, p: LinearState) -> bool:
    """One round of every step. Returns whether a feature was added or dropped."""
    if p.problem.n_levels == CONTINUOUS:
        _unmix(rng, p)
    else:
        _recombine(p)
    return _prune(rng, p) | _grow(rng, p)
