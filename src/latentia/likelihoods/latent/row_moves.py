"""The latent values that a row would have in each cluster, for a Gibbs step that moves them too.

A yes/no answer leaves its latent value much room, so the value follows the row's cluster and then
holds the row there. Here each cluster offers values of its own, one column after another, each
within its interval and given those before it (as in the simulator of Geweke, Hajivassiliou and
Keane). A value has the same quantile in every cluster's offer, so like clusters make like offers.

The offers are truncated logistics, whose quantiles have a closed form. A cluster's weight is the
model's density at its offer over the logistics' density, so the step is exact however they fit.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.compute.compiled import implements, kernel, subroutine
from latentia.compute.references import by_reference
from latentia.compute.simd import (
    WIDTH,
    Simd,
    aligned_zeros,
    exp,
    if_positive,
    lane,
    load,
    log,
    maximum,
    one_hot,
    spread,
    store,
)
from latentia.likelihoods.clusters import Clusters, take_offer, weigh_offers
from latentia.likelihoods.conjugate.gaussian_kernels import packed
from latentia.likelihoods.conjugate.reals import KAPPA, SPARE_DOF
from latentia.likelihoods.latent.joint import JointPart
from latentia.likelihoods.protocol import SIZE, Block, Floats, Ints, Rows

RATE = 1.75  # of the logistic that is nearest to a standard normal
REACH = 100.0  # in a logistic's units. An offer beyond it could overflow, and is never taken.
NARROW = 0.05  # standard deviations. A value in a narrower interval stays as it is.


@by_reference
class LatentOffers(NamedTuple):
    """The shared covariance, as regressions of each column on those before it, and working memory.

    Columns are in the `order` of their offers, in which those that say most come first.
    """

    first: int  # the part's first column, and then its weight's among its own
    at_weight: int
    at_mass: int  # the places in a table of the rows' total weight, and of the cached mean
    at_mean: int
    at_kappa: int  # among the hyperparameters
    order: Ints
    steps: Floats  # each column's rounding
    slopes: Floats  # (d, d): on the earlier columns' residuals
    sds: Floats  # of the residuals
    odds: Floats  # (d,): of the quantiles of the row's present values
    residuals: Floats  # (d, WIDTH)
    gaps: Floats  # (2 d, WIDTH): from the means, of the offered values and then the present ones
    values: Floats  # (groups, d, WIDTH): the offers, in the part's own order

    @classmethod
    def of(cls, part: JointPart, b: Block, c: Clusters, steps: Floats) -> "LatentOffers":
        order = part.finest_first
        d, (first, at_weight, at_stats) = part.width, part.places(b).tolist()
        root = np.linalg.cholesky(part.shared_covariance(c.hyper[b.hyper :])[np.ix_(order, order)])
        return cls(
            first,
            at_weight,
            at_mass=at_stats + d * (d + 3) // 2,
            at_mean=int(b.cache),
            at_kappa=int(b.hyper + part.sides.n_hyper + KAPPA),
            order=order,
            steps=steps,
            slopes=root / np.diag(root),
            sds=np.diag(root).astype(np.float64),
            odds=np.zeros(d),
            residuals=aligned_zeros(d),
            gaps=aligned_zeros(2 * d),
            values=aligned_zeros(len(c.tables), d),
        )


@subroutine
def _bounded_exp(x: Simd) -> Simd:
    return exp(if_positive(REACH - x, x, REACH + 1.0))


@subroutine
def _offer(
    o: LatentOffers, z: Floats, table: Floats, own: int, kappa_n: Simd, values: Floats
) -> Simd:
    """Fill `values` for one group of clusters, and return minus the log density of each offer.

    If lane `own` holds the row, its mean is taken without the row, and it sets `odds`.
    """
    d, w, result = len(o.order), z[o.at_weight], spread(0.0)
    without = kappa_n - w * one_hot(own)
    per_scale = exp(-0.5 * log(1.0 / w + 1.0 / without))
    leaving = w * one_hot(own) / without
    for place in range(d):
        a = o.order[place]
        centre = load(table, o.at_mean + a)
        centre += leaving * (centre - z[a])
        for before in range(place):
            centre += o.slopes[place, before] * load(o.residuals, before)
        low, high, value = z[o.at_weight + 1 + a], z[o.at_weight + 1 + d + a], spread(z[a])
        if math.isnan(low):  # a gap
            low, high = -math.inf, math.inf
        if o.steps[a] > 0 and high - low > NARROW * o.sds[place]:
            per_sd = per_scale * (1.0 / o.sds[place])
            # In its tail, a normal falls as fast as its distance from the centre.
            rate = per_sd * maximum(0.5 + per_sd * maximum(low - centre, centre - high), RATE)
            below, above = _bounded_exp(rate * (low - centre)), _bounded_exp(rate * (centre - high))
            tilt = (1.0 + below) / (1.0 + above)
            if 0 <= own < WIDTH:
                present = _bounded_exp(rate * (z[a] - centre))
                room = tilt * maximum(1.0 - present * above, 1e-15)
                o.odds[place] = lane(maximum(present - below, 1e-15 * present) / room, own)
            tilted = o.odds[place] * tilt
            grown = (below + tilted) / (1.0 + tilted * above)
            x = log(maximum(grown, 1e-300))
            value = maximum(centre + x / rate, low)
            value = if_positive(high - value, value, high)
            mass = (1.0 - below * above) / ((1.0 + below) * (1.0 + above))
            result += log(mass * (1.0 + grown) * (1.0 + grown) / rate) - x
            result = if_positive(REACH - maximum(x, -1.0 * x), result, -math.inf)
        store(o.residuals, place, value - centre)
        store(values, a, value)
    return result


@subroutine
def _log_density_ratio(
    o: LatentOffers, z: Floats, table: Floats, dof: Simd, kappa_n: Simd, values: Floats
) -> Simd:
    """Of each cluster's Student t at its offer, over that at the row's present values."""
    d, offered, present = len(o.order), spread(0.0), spread(0.0)
    for a in range(d):
        mean, at_inverse = load(table, o.at_mean + a), o.at_mean + d + packed(a)
        new, old = load(values, a) - mean, z[a] - mean
        store(o.gaps, a, new)
        store(o.gaps, d + a, old)
        new_pull, old_pull = spread(0.0), spread(0.0)
        for c in range(a):
            new_pull += load(table, at_inverse + c) * load(o.gaps, c)
            old_pull += load(table, at_inverse + c) * load(o.gaps, d + c)
        offered += new * (2.0 * new_pull + load(table, at_inverse + a) * new)
        present += old * (2.0 * old_pull + load(table, at_inverse + a) * old)
    size = 1.0 / z[o.at_weight] + 1.0 / kappa_n
    return -0.5 * (dof + d) * log((size + offered) / (size + present))


@implements(weigh_offers, LatentOffers)
@kernel(allocates=False)
def _weigh(
    o: LatentOffers, c: Clusters, rows: Rows, i: int, n_groups: int, holder: int, scores: Floats
) -> None:
    z, can_return = rows.x[i, o.first :], True
    for turn in range(n_groups):
        g = (holder // WIDTH + turn) % n_groups  # the holder's comes first, as it sets the odds
        table, own = c.tables[g], holder - g * WIDTH
        kappa_n = load(table, o.at_mass) + c.hyper[o.at_kappa]
        dof = load(table, SIZE) + c.hyper[o.at_kappa + SPARE_DOF - KAPPA]
        change = _offer(o, z, table, own, kappa_n, o.values[g])
        if turn == 0:
            can_return = lane(change, own) > -math.inf
        ratio = _log_density_ratio(o, z, table, dof, kappa_n, o.values[g])
        change += if_positive(one_hot(own), 0.0, ratio)
        store(scores, g, load(scores, g) + change if can_return else spread(-math.inf))


@implements(take_offer, LatentOffers)
@kernel(allocates=False)
def _take(o: LatentOffers, rows: Rows, i: int, k: int) -> None:
    for a in range(len(o.order)):
        rows.x[i, o.first + a] = o.values[k // WIDTH, a, k % WIDTH]
