"""What a row of a mixture's cluster looks like. Component parameters are summed out."""

from latentia.likelihoods.bernoulli import Bernoulli
from latentia.likelihoods.categorical import Categorical
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.diagonal import DiagonalGaussian
from latentia.likelihoods.dirichlet_multinomial import DirichletMultinomial
from latentia.likelihoods.discrete import Discrete
from latentia.likelihoods.gaussian import Gaussian
from latentia.likelihoods.latent_gaussian import LatentGaussian
from latentia.likelihoods.low_rank import LowRankGaussian
from latentia.likelihoods.multinomial import Multinomial
from latentia.likelihoods.poisson import Poisson
from latentia.likelihoods.spherical import SphericalGaussian

__all__ = [
    "Bernoulli",
    "Categorical",
    "Columns",
    "DiagonalGaussian",
    "DirichletMultinomial",
    "Discrete",
    "Gaussian",
    "LatentGaussian",
    "LowRankGaussian",
    "Multinomial",
    "Poisson",
    "SphericalGaussian",
]
