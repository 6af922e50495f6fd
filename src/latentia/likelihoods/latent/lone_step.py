"""Values within intervals, for the columns of a `LonePart`, given the partition."""

import math

from numpy.random import Generator

from latentia.compute.compiled import kernel
from latentia.compute.simd import WIDTH
from latentia.likelihoods.conjugate.reals import KAPPA, SPARE_DOF
from latentia.likelihoods.latent.kernels import VARIANCES, within
from latentia.likelihoods.protocol import Floats, Ints, Labels


@kernel(allocates=False)
def update_lone(
    rng: Generator,
    tables: Floats,
    hyper: Floats,
    seen: Floats,
    x: Floats,
    steps: Floats,
    labels: Labels,
    places: Ints,
) -> None:
    """Each value given its cluster's others, whose t is a normal of random variance.

    The arguments are as for `update_joint`.
    """
    first, lower, d = places[0], places[0] + places[1] + 1, len(steps)
    kappa, dof = hyper[KAPPA], hyper[SPARE_DOF]
    for a in range(d):
        for i in range(len(labels) if steps[a] > 0 else 0):
            if math.isnan(seen[i, first + a]):
                continue
            moments = tables[labels[i] // WIDTH, places[2] + 3 * a :, labels[i] % WIDTH]
            old, mean, variance = x[i, first + a], 0.0, 1.0
            if hyper[VARIANCES + d + a]:
                mass = moments[0] + kappa
                scale = dof * hyper[VARIANCES + a] + max(moments[2] - moments[1] ** 2 / mass, 0.0)
                variance = scale / (2.0 * rng.standard_gamma((moments[0] + dof) / 2))
                mean, variance = (moments[1] - old) / (mass - 1.0), variance * mass / (mass - 1.0)
            new = within(rng, old, mean, math.sqrt(variance), x[i, lower + a], x[i, lower + d + a])
            x[i, first + a] = new
            moments[1] += new - old
            moments[2] += new * new - old * old
