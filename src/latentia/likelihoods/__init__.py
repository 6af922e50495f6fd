"""What a row of a mixture's cluster looks like. Component parameters are summed out."""

from latentia.likelihoods.bernoulli import Bernoulli
from latentia.likelihoods.categorical import Categorical
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.diagonal import DiagonalGaussian
from latentia.likelihoods.gaussian import Gaussian
from latentia.likelihoods.multinomial import Multinomial
from latentia.likelihoods.poisson import Poisson
from latentia.likelihoods.spherical import SphericalGaussian

__all__ = [
    "Bernoulli",
    "Categorical",
    "Columns",
    "DiagonalGaussian",
    "Gaussian",
    "Multinomial",
    "Poisson",
    "SphericalGaussian",
]
