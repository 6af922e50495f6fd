"""The best answer and the predictions that the feature model's particles imply."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from latentia.inference.particle_filter import named_in_order
from latentia.inference.particles import Ints
from latentia.models.features.linear.predict import Explanation
from latentia.models.features.linear.statistics import ALPHA, BETA, SIGMA_A, SIGMA_X, Vector
from latentia.models.features.streaming.filter import FeatureFilter
from latentia.models.features.streaming.rejuvenation import from_bits, match_images
from latentia.models.streamed import ParticlePosterior

AVERAGED = 16
FOLLOWED = 200


class FeatureView:
    """It works things out when they are wanted, and is dropped at the next row."""

    def __init__(self, state: FeatureFilter) -> None:
        self.state = state

    @cached_property
    def hyper(self) -> dict[str, float]:
        hyper, unit = self.state.hyper.tolist(), self.state.units.unit
        if (whitening := self.state.whitening) is not None:
            unit *= whitening.typical_noise / whitening.sigma_x
        scales = {"sigma_x": hyper[SIGMA_X] * unit, "sigma_a": hyper[SIGMA_A] * unit}
        return {"alpha": hyper[ALPHA], "beta": hyper[BETA]} | scales

    @cached_property
    def posterior(self) -> ParticlePosterior:
        return ParticlePosterior(self.state, self.hyper, "features", from_bits)

    @cached_property
    def _groups(self) -> tuple[Ints, Ints, NDArray[np.bool_]]:
        """The answer's names, the slot of each, and which slots are copies of each.

        On wide data the posterior likes copies of a strong feature, which say nothing more.
        """
        f, first, sign = self.state, int(self.state.offset), 1 - 2 * self._flipped
        particle, flipped = f.particle(f.best), 1.0 * self._flipped
        names, order = named_in_order(particle.names[first:], f.n_names)
        cross = np.outer(flipped, sign * particle.sizes[first:])
        both = np.outer(sign, sign) * particle.gram[first:, first:] + cross + cross.T
        both += f.n_rows * np.outer(flipped, flipped)
        same = ((both == both.diagonal()) & (both.diagonal()[:, None] == both.T))[order]
        is_first = ~np.tril(same[:, order], -1).any(axis=1) & (both.diagonal() > 0)[order]
        return names[is_first], order[is_first], same[is_first]

    @property
    def names(self) -> Ints:
        return self._groups[0]

    @cached_property
    def _flipped(self) -> NDArray[np.bool_]:
        return self.state.particle(self.state.best).flipped[int(self.state.offset) :]

    @cached_property
    def sizes(self) -> Ints:
        f = self.state
        sizes = f.particle(f.best).sizes[int(f.offset) :]
        return np.where(self._flipped, f.n_rows - sizes, sizes)[self._groups[1]]

    @cached_property
    def features(self) -> NDArray[np.bool_]:
        bits = self.state.ancestry.paths(np.array([self.state.best]))[0][0]
        return (from_bits(bits, len(self._flipped)) ^ self._flipped)[:, self._groups[1]]

    def _explain(self, p: int) -> Explanation:
        f, particle, first = self.state, self.state.particle(p), int(self.state.offset)
        alpha, beta, k = self.hyper["alpha"], self.hyper["beta"], len(particle.sizes)
        sigma_x, sigma_a = (self.hyper[name] / f.units.unit for name in ("sigma_x", "sigma_a"))
        e = Explanation(
            images=np.pad(f.images(p), ((1 - first, 0), (0, 0))),
            covariance=sigma_x**2 * np.pad(f.particles.inverse[p, :k, :k], (1 - first, 0)),
            rates=(particle.sizes[first:] / (beta + f.n_rows)).clip(1e-12, 1 - 1e-12),
            new_rate=alpha * beta / (beta + f.n_rows),
            sigma_x=sigma_x,
            sigma_a=sigma_a,
            n_levels=1,
        )
        if (w := f.whitening) is None:
            return e
        # A new feature is as long as the others, but it may lie in any direction of the columns.
        sigma_a *= (len(w.basis) / len(w.noise)) ** 0.5
        return e._replace(
            sigma_a=sigma_a, noise=w.noise / w.typical_noise, loadings=w.loadings, n_rows=w.n_rows
        )

    @cached_property
    def best(self) -> Explanation:
        """The heaviest particle. A flipped feature's image joins the background, and is negated."""
        e, order, flipped = self._explain(self.state.best), self._groups[1], self._flipped
        change = np.diag(np.append(1.0, 1.0 - 2.0 * flipped))
        change[0, 1:] = flipped
        change = np.vstack([change[0], self._groups[2] @ change[1:]])
        rates = np.where(flipped, 1 - e.rates, e.rates)[order]
        return e._replace(
            images=change @ e.images, covariance=change @ e.covariance @ change.T, rates=rates
        )

    @cached_property
    def averaged(self) -> list[Explanation]:
        n = min(AVERAGED, 2 * len(self.state.counts) - 1)
        return [*map(self._explain, self.state.resampled(n, np.random.default_rng(0)))]

    @cached_property
    def existence(self) -> Vector:
        """The share of the particles that have an image like each of the best answer's."""
        f, found = self.state, np.zeros(len(self.names))
        drawn = f.resampled(FOLLOWED, np.random.default_rng(0))
        for p, repeats in zip(*np.unique(drawn, return_counts=True), strict=True):
            images = f.images(p)[int(f.offset) :]
            found[match_images(self.best.images[1:], images, f.offset)[0]] += repeats
        return found / FOLLOWED
