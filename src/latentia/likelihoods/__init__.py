"""What a row of a mixture's cluster looks like. Component parameters are summed out."""

from latentia.likelihoods.columns import Columns
from latentia.likelihoods.conjugate.bernoulli import Bernoulli
from latentia.likelihoods.conjugate.categorical import Categorical
from latentia.likelihoods.conjugate.diagonal import DiagonalGaussian
from latentia.likelihoods.conjugate.dirichlet_multinomial import DirichletMultinomial
from latentia.likelihoods.conjugate.discrete import Discrete
from latentia.likelihoods.conjugate.gaussian import Gaussian
from latentia.likelihoods.conjugate.multinomial import Multinomial
from latentia.likelihoods.conjugate.poisson import Poisson
from latentia.likelihoods.conjugate.spherical import SphericalGaussian
from latentia.likelihoods.latent.gaussian import LatentGaussian, LowRankGaussian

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
