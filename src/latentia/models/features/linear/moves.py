"""The exact moves on whole features, and one sweep of all moves.

Recombinations cross between descriptions that fit alike, such as a feature and its complement.
Splits and merges use sequential allocation (after Dahl 2003): each row of the feature hands its
value to the first part, the second, or both. Proposals look only at the merged state, so that a
merge can score the split that would undo it.
"""

# np.int64(...) stands for an int, so that Numba does not compile again for each literal.
# mypy: disable-error-code="arg-type"

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.variates import accept, draw_index, shuffle
from latentia.models.features.buffet import expected_per_alpha
from latentia.models.features.linear.hyperparameters import (
    redraw_column_noise,
    redraw_hyperparameters,
)
from latentia.models.features.linear.row_moves import prior_scale, prior_value, sweep_rows
from latentia.models.features.linear.state import (
    LinearColumns,
    append_slot,
    drop_empty,
    install,
    log_column_prior,
    restore,
)
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    CONTINUOUS,
    SIGMA_X,
    LinearStatistics,
    Matrix,
    Vector,
    add_multiple,
    dot,
    log_evidence,
    refactorise,
    ridge,
    set_multiple,
    set_zero,
)

RECOMBINATIONS = 4
BIRTHS_OR_DEATHS = 6


@kernel(allocates=False)
def propose_levels(
    s: LinearStatistics, c: LinearColumns, j: int, other: int, step: float, mirror: bool
) -> None:
    """Add `step` times another feature, modulo the levels, or mirror the levels.

    For binary values these are exclusive or, and the complement.
    """
    top = float(s.n_levels)
    for i in range(c.x.shape[0]):
        value = c.values[j, i] + step * c.values[other, i]
        value += (top + 1.0) * (int(value < 0.0) - int(value > top))
        c.proposed[0, i] = top - value if mirror else value


@kernel(allocates=False)
def _propose_reals(
    rng: Generator, s: LinearStatistics, c: LinearColumns, j: int, other: int
) -> float:
    """Stretch a feature's values, or shear them along another's. Returns the log Jacobian."""
    step = rng.standard_normal() / math.sqrt(s.sizes[j])
    stretch = 1.0 if other != j else math.exp(step)
    shear = step if other != j else 0.0
    for i in range(c.x.shape[0]):
        value = c.values[j, i]
        c.proposed[0, i] = stretch * value + shear * c.values[other, i] if value != 0.0 else 0.0
    return s.sizes[j] * math.log(stretch)


@kernel(allocates=False)
def try_proposed(s: LinearStatistics, c: LinearColumns, j: int, least_gain: float) -> bool:
    """Put `proposed[0]` in slot j if the log joint gains more than `least_gain`."""
    n, which = c.x.shape[0], np.int64(0)
    gain = log_column_prior(s, c.proposed[which], 0.0) - log_column_prior(s, c.values[j], 0.0)
    if math.isinf(gain):
        return False
    gain -= log_evidence(s, n)
    install(s, c, j, which)
    if gain + log_evidence(s, n) > least_gain:
        return True
    restore(s, c, j, which)
    return False


@kernel(allocates=False)
def recombine(rng: Generator, s: LinearStatistics, c: LinearColumns, n_tries: int) -> None:
    """Each proposal is as likely as its inverse."""
    k = s.used[0] - s.first
    for _ in range(n_tries if k else 0):
        j = other = s.first + draw_index(rng, k)
        if rng.random() < 0.5:
            other = s.first + draw_index(rng, k)
        log_jacobian = 0.0
        if s.n_levels == CONTINUOUS:
            log_jacobian = _propose_reals(rng, s, c, j, other)
        else:
            step = 0.0 if other == j else 2.0 * draw_index(rng, np.int64(2)) - 1.0
            propose_levels(s, c, j, other, step, other == j or rng.random() < 0.25)
        try_proposed(s, c, j, -rng.standard_exponential() - log_jacobian)


@kernel(allocates=False)
def _allocate(
    rng: Generator, s: LinearStatistics, c: LinearColumns, j: int, parts: Matrix, draws: bool
) -> float:
    """Draw `parts`, a split of feature j, or score the one given. Returns its log probability.

    The rows come in random order, and feed a model of two features that explains what the other
    features leave. The first row opens the first part alone, and the next opens the second.
    """
    (n, width), y, h = c.x.shape, s.residual, c.sums
    refactorise(s)
    m = np.int64(0)
    for i in range(n):
        if c.values[j, i] != 0.0:
            c.members[m] = i
            m += 1
    shuffle(rng, c.members, m)
    set_zero(h[0], width)
    set_zero(h[1], width)
    p00 = p11 = ridge(s, j)  # the two features' W'W + L; h is their W'Y
    p01 = h00 = h01 = h11 = log_q = 0.0
    n_first = n_second = n_both = 0.5
    for position in range(m):
        i = c.members[position]
        set_multiple(y, 1.0, c.x[i], width)
        for other in range(s.used[0]):
            if other != j and c.values[other, i] != 0.0:
                add_multiple(y, -c.values[other, i], s.mean[other], width)
        v, yy, y0, y1 = c.values[j, i], dot(y, y, width), dot(y, h[0], width), dot(y, h[1], width)
        determinant = max(p00 * p11 - p01**2, ridge(s, j) ** 2)
        log_total = log_chosen = -math.inf
        a = b = 0.0
        for option in range(3):
            u0, u1 = (0.0 if option == 1 else v), (0.0 if option == 0 else v)
            if (position == 0 and option > 0) or (position == 1 and option == 0):
                continue
            if option == 2 and s.n_levels == CONTINUOUS:  # two equal reals have no probability
                continue
            g0, g1 = (p11 * u0 - p01 * u1) / determinant, (p00 * u1 - p01 * u0) / determinant
            spread = 1.0 + max(u0 * g0 + u1 * g1, 0.0)
            squares = yy + g0 * (g0 * h00 + 2 * (g1 * h01 - y0)) + g1 * (g1 * h11 - 2 * y1)
            log_weight = math.log(n_first if option == 0 else n_second if option == 1 else n_both)
            log_weight -= 0.5 * (width + s.n_folded) * math.log(spread)
            log_weight -= 0.5 * squares / (spread * s.hyper[SIGMA_X] ** 2)
            gap = log_weight - log_total
            log_total = max(log_total, log_weight) + math.log1p(math.exp(-abs(gap)))
            if rng.logistic() < gap if draws else parts[0, i] == u0 and parts[1, i] == u1:
                a, b, log_chosen = u0, u1, log_weight
        log_q += log_chosen - log_total
        if not log_q > -math.inf:
            return -math.inf
        parts[0, i], parts[1, i] = a, b
        n_first, n_second, n_both = n_first + (b == 0), n_second + (a == 0), n_both + (a == b)
        p00, p01, p11 = p00 + a * a, p01 + a * b, p11 + b * b
        h00, h11 = h00 + a * (2 * y0 + a * yy), h11 + b * (2 * y1 + b * yy)
        h01 += a * y1 + b * y0 + a * b * yy
        add_multiple(h[0], a, y, width)
        add_multiple(h[1], b, y, width)
    return log_q


@kernel(allocates=False)
def _install_both(s: LinearStatistics, c: LinearColumns, j: int, other: int) -> float:
    """Put the two proposed columns in these slots, and return the gain in log p(X | W)."""
    before = log_evidence(s, c.x.shape[0])
    install(s, c, j, np.int64(0))
    install(s, c, other, np.int64(1))
    return log_evidence(s, c.x.shape[0]) - before


@kernel(allocates=False)
def split_or_merge(rng: Generator, s: LinearStatistics, c: LinearColumns) -> None:
    """Splitting one of k features has the ratio joint' / (joint (k + 1) q(split)).

    The first part keeps the scale. The second draws one from the prior, which then cancels.
    """
    n, k = c.x.shape[0], s.used[0] - s.first
    splits = rng.random() < 0.5
    if k < (1 if splits else 2):
        return
    j = s.first + draw_index(rng, k)
    first, second = c.proposed[0], c.proposed[1]
    set_zero(first, n)
    set_zero(second, n)
    if splits:
        if s.sizes[j] < 2 or s.used[0] == len(s.sizes):
            return
        log_q = _allocate(rng, s, c, j, c.proposed, splits)
        if math.isinf(log_q):
            return
        log_ratio = log_column_prior(s, first, 0.0) + log_column_prior(s, second, 0.0)
        log_ratio -= log_column_prior(s, c.values[j], 0.0) + math.log(k + 1) + log_q
        other = append_slot(s)
        s.scales[other] = prior_scale(rng, s)
        is_accepted = accept(rng, log_ratio + _install_both(s, c, j, other))
    else:
        other = s.first + draw_index(rng, k - 1)
        other += other >= j
        for i in range(n):
            a, b = c.values[j, i], c.values[other, i]
            if a != 0.0 and b != 0.0 and a != b:
                return
            first[i] = a if a != 0.0 else b
        log_ratio = log_column_prior(s, first, 0.0) + math.log(k)
        log_ratio -= log_column_prior(s, c.values[j], 0.0) + log_column_prior(
            s, c.values[other], 0.0
        )
        margin = log_ratio + _install_both(s, c, j, other) + rng.standard_exponential()
        # q is at most 1, so most merges fail without it.
        is_accepted = (
            margin > 0.0
            and s.sizes[j] > 1
            and margin + _allocate(rng, s, c, j, c.old_values, splits) > 0.0
        )
    if not is_accepted:
        restore(s, c, other, np.int64(1))
        restore(s, c, j, np.int64(0))
    drop_empty(s, c)


@kernel(allocates=False)
def _prior_column(rng: Generator, s: LinearStatistics, column: Vector, total: float) -> None:
    """One of the buffet's dishes: row i is its first with probability beta/(beta + i)/total."""
    beta, m, remaining = s.hyper[BETA], 0, total * rng.random()
    for i in range(len(column)):
        remaining -= beta / (beta + i)
        is_first = remaining < 0.0 or i == len(column) - 1
        has = rng.random() * (beta + i) < m if m else is_first
        column[i] = prior_value(rng, s.n_levels) if has else 0.0
        m += has


@kernel(allocates=False)
def birth_or_death(rng: Generator, s: LinearStatistics, c: LinearColumns) -> None:
    """Add a whole feature from the prior, or drop one: faint ones would linger under row moves.

    A birth has the ratio likelihood' E[K]/(likelihood (k + 1)).
    """
    n, k, which = c.x.shape[0], s.used[0] - s.first, np.int64(0)
    per_alpha = expected_per_alpha(n, s.hyper[BETA], np.int64(1))
    log_ratio = -log_evidence(s, n)
    if rng.random() < 0.5:
        if s.used[0] == len(s.sizes):
            return
        _prior_column(rng, s, c.proposed[which], per_alpha)
        j = append_slot(s)
        s.scales[j] = prior_scale(rng, s)
        log_ratio += math.log(s.hyper[ALPHA] * per_alpha / (k + 1))
    else:
        if k == 0:
            return
        set_zero(c.proposed[which], n)
        j = s.first + draw_index(rng, k)
        log_ratio -= math.log(s.hyper[ALPHA] * per_alpha / k)
    install(s, c, j, which)
    if not accept(rng, log_ratio + log_evidence(s, n)):
        restore(s, c, j, which)
    drop_empty(s, c)


@kernel(allocates=False)
def _sweep_features(
    rng: Generator, s: LinearStatistics, c: LinearColumns, learned: NDArray[np.bool_]
) -> None:
    recombine(rng, s, c, np.int64(RECOMBINATIONS))
    split_or_merge(rng, s, c)
    for _ in range(BIRTHS_OR_DEATHS if s.scale_spread[0] else 0):
        birth_or_death(rng, s, c)
    redraw_hyperparameters(rng, s, c.x.shape[0], learned)


def sweep(
    rng: Generator,
    s: LinearStatistics,
    c: LinearColumns,
    rows: NDArray[np.int64],
    learned: NDArray[np.bool_],
) -> None:
    """In Python, so that each part is compiled once, and only if the data need it."""
    sweep_rows(rng, s, c, rows)
    _sweep_features(rng, s, c, learned)
    if len(c.noise):
        redraw_column_noise(rng, s, c)
