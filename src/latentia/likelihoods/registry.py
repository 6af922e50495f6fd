"""The likelihoods. A new one is its own file, and a line at the end of `FAMILIES`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba.extending import register_jitable

from latentia.likelihoods import (
    bernoulli,
    categorical,
    diagonal,
    gaussian,
    gaussian_kernels,
    multinomial,
    poisson,
    spherical,
)
from latentia.likelihoods.protocol import Kernels, Likelihood, Part


class Family(NamedTuple):
    likelihood: type[Likelihood]
    part: type[Part]
    kernels: Kernels


# By the name that `likelihood=` and model files use.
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
}


def name_of(part: Part) -> str:
    return {family.part: name for name, family in FAMILIES.items()}[type(part)]


def _switch(name: str, bodies: Sequence[Callable[..., Any] | None], idle: Any = None) -> Any:
    """A subroutine that calls the body of its first argument's family, or returns `idle` for None.

    Numba can neither index nor cache a tuple of functions, so the branches are written out.
    """
    lines = [f"def {name}(b, *rest):"]
    for family, body in enumerate(bodies):
        result = repr(idle) if body is None else f"body{family}(b, *rest)"
        lines.append(f"    if b.family == {family}: return {result}")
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
