"""The likelihoods. A new one is its own file, and a line at the end of `FAMILIES`."""

from typing import NamedTuple

from latentia.likelihoods.conjugate import (
    bernoulli,
    categorical,
    diagonal,
    dirichlet_multinomial,
    dirichlet_multinomial_kernels,
    discrete,
    discrete_kernels,
    gaussian,
    gaussian_kernels,
    multinomial,
    poisson,
    spherical,
)
from latentia.likelihoods.latent import joint, lone, low_rank
from latentia.likelihoods.latent import kernels as latent_kernels
from latentia.likelihoods.latent.gaussian import LatentGaussian, LowRankGaussian
from latentia.likelihoods.protocol import Kernels, Likelihood, Part


class Family(NamedTuple):
    likelihood: type[Likelihood]
    part: type[Part]
    kernels: Kernels


# By the name that model files use. One without a space is also a value of `likelihood=`.
FAMILIES = {
    "bernoulli": Family(bernoulli.Bernoulli, bernoulli.BernoulliPart, bernoulli.KERNELS),
    "categorical": Family(
        categorical.Categorical, categorical.CategoricalPart, categorical.KERNELS
    ),
    "diagonal": Family(diagonal.DiagonalGaussian, diagonal.DiagonalPart, diagonal.KERNELS),
    "gaussian": Family(gaussian.Gaussian, gaussian.GaussianPart, gaussian_kernels.KERNELS),
    "multinomial": Family(
        multinomial.Multinomial, multinomial.MultinomialPart, multinomial.KERNELS
    ),
    "poisson": Family(poisson.Poisson, poisson.PoissonPart, poisson.KERNELS),
    "spherical": Family(spherical.SphericalGaussian, spherical.SphericalPart, spherical.KERNELS),
    "latent": Family(LatentGaussian, joint.JointPart, latent_kernels.JOINT),
    "latent alone": Family(LatentGaussian, lone.LonePart, latent_kernels.LONE),
    "low-rank": Family(LowRankGaussian, low_rank.LowRankPart, latent_kernels.JOINT),
    "discrete": Family(discrete.Discrete, discrete.CategoriesPart, discrete_kernels.KERNELS),
    "discrete yes/no": Family(discrete.Discrete, discrete.YesNoPart, discrete_kernels.KERNELS),
    "dirichlet-multinomial": Family(
        dirichlet_multinomial.DirichletMultinomial,
        dirichlet_multinomial.DirichletMultinomialPart,
        dirichlet_multinomial_kernels.KERNELS,
    ),
}
BY_NAME = {name: family.likelihood for name, family in FAMILIES.items() if " " not in name}


def name_of(part: Part) -> str:
    return {family.part: name for name, family in FAMILIES.items()}[type(part)]
