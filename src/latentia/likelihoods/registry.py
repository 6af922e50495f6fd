"""The likelihoods. A new one is its own file, and a line at the end of `FAMILIES`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba.extending import register_jitable

from latentia.likelihoods import (
    bernoulli,
    categorical,
    diagonal,
    dirichlet_multinomial,
    dirichlet_multinomial_kernels,
    discrete,
    discrete_kernels,
    gaussian,
    gaussian_kernels,
    latent_gaussian,
    latent_kernels,
    low_rank,
    multinomial,
    poisson,
    spherical,
)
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
    "latent": Family(
        latent_gaussian.LatentGaussian, latent_gaussian.JointPart, latent_kernels.JOINT
    ),
    "latent alone": Family(
        latent_gaussian.LatentGaussian, latent_gaussian.LonePart, latent_kernels.LONE
    ),
    "low-rank": Family(low_rank.LowRankGaussian, low_rank.LowRankPart, latent_kernels.JOINT),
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


def _switch(name: str, bodies: Sequence[Callable[..., Any] | None], idle: Any = None) -> Any:
    """A subroutine that calls the body of its first argument's family, or returns `idle` for None.

    Numba can neither index nor cache a tuple of functions, so the branches are written out.
    """
    lines = [f"def {name}(b, *rest):"]
    for body in dict.fromkeys(bodies):
        own = [family for family, other in enumerate(bodies) if other is body]
        result = repr(idle) if body is None else f"body{own[0]}(b, *rest)"
        lines.append(f"    if {' or '.join(f'b.family == {k}' for k in own)}: return {result}")
    lines.append("    raise LookupError('A block belongs to no registered likelihood.')")
    scope: dict[str, Any] = {f"body{family}": body for family, body in enumerate(bodies)}
    scope["__name__"] = __name__
    exec("\n".join(lines), scope)
    return register_jitable(_nrt=False, forceinline=True)(scope[name])


_ALL = [family.kernels for family in FAMILIES.values()]
emit = _switch("emit", [k.emit for k in _ALL])
score = _switch("score", [k.score for k in _ALL])
log_marginal = _switch("log_marginal", [k.log_marginal for k in _ALL])
refresh = _switch("refresh", [k.cache[0] if k.cache else None for k in _ALL])
track = _switch("track", [k.cache[1] if k.cache else None for k in _ALL], idle=True)
fill_gaps = _switch("fill_gaps", [k.fill_gaps for k in _ALL])
redraw_cells = _switch("redraw_cells", [k.redraw_cells for k in _ALL])
