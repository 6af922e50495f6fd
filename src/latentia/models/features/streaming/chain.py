"""The batch sampler's moves, applied to one particle."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from latentia.inference.particle_filter import Particle
from latentia.inference.particles import UNNAMED, Ints
from latentia.models.features.linear.state import LinearState, Problem
from latentia.models.features.linear.sampler import LinearSampler
from latentia.models.features.linear.start import fit_scales, improve
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.moves import sweep
from latentia.models.features.linear.symmetry import better_turned
from latentia.models.features.streaming.window import sweep_window

SAME_IMAGE = 0.6  # the least cosine between two images of one feature
FIRST_SWEEPS = 20
CLEAR_MAJORITY = 3.0  # standard errors


class Diner(NamedTuple):
    """One particle. Each array starts with the background's slot, if there is one."""

    gram: Matrix
    cross: Matrix
    scatter: float
    sizes: Ints
    images: Matrix
    names: Ints
    turned: NDArray[np.bool_]

    @property
    def named_images(self) -> Matrix:
        return np.where(self.turned[:, None], -self.images, self.images)


def to_bits(values: NDArray[Any]) -> Ints:
    """From (features, rows)."""
    return (1 << np.arange(len(values))) @ (values != 0)


def from_bits(bits: NDArray[Any], count: int) -> NDArray[np.bool_]:
    """(rows, features)."""
    Z = np.empty((len(bits), count), dtype=bool)
    for j in range(count):
        Z[:, j] = bits.astype(np.int64) >> j & 1
    return Z


def match_images(old: Matrix, new: Matrix, may_turn: bool) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """Pairs of an old and a new feature that look alike, and whether their signs differ."""
    old, new = (a / (np.linalg.norm(a, axis=1, keepdims=True) + 1e-300) for a in (old, new))
    cosines = old @ new.T
    likeness = np.abs(cosines) if may_turn else cosines
    i, j = linear_sum_assignment(-np.where(likeness >= SAME_IMAGE, likeness, 0.0))
    i, j = (places[likeness[i, j] >= SAME_IMAGE] for places in (i, j))
    return i, j, cosines[i, j] < 0


def first_hyper(rng: Generator, problem: Problem) -> Vector:
    """Posterior medians, given the first rows."""
    if len(problem.x) < 4 or not problem.learned.any() or not problem.x.any():
        return problem.hyper
    sampler, visited = LinearSampler(problem), []
    chain = sampler.open(sampler.start(rng, 0), rng)
    for _ in range(FIRST_SWEEPS):
        chain.sweep(1.0)
        visited.append(chain.current.s.hyper.copy())
    return np.median(visited, axis=0)


class FeatureRejuvenator:
    """Rows that have left the window stay in the statistics, with the features that they had."""

    def __init__(
        self, rng: Generator, problem: Problem, n_rows: int, origin: Vector, start: Particle
    ) -> None:
        self.rng, self.n_rows, self.origin, self.start = rng, n_rows, origin, start.state
        d, first, k = self.start, int(problem.offset), len(self.start.sizes)
        imputed = start.fills[len(start.fills) - problem.missing.sum() :]
        p = self.position = LinearState(problem, np.zeros((0, len(problem.x))), problem.hyper, imputed)
        p.c.values[first:k] = from_bits(start.choices, k - first).T
        p.s.used[0], p.s.scatter[0], p.s.sizes[:k] = k, d.scatter, d.sizes
        p.s.gram[:k, :k], p.s.cross[:k] = d.gram, d.cross
        self.has_searched = False

    @property
    def hyper(self) -> Vector:
        return self.position.s.hyper

    @hyper.setter
    def hyper(self, hyper: Vector) -> None:
        self.position.s.hyper[:] = hyper

    def sweep(self, learns: bool) -> None:
        p = self.position
        learned = p.problem.learned & learns
        if len(p.rows) < self.n_rows:
            sweep_window(self.rng, p.s, p.c, self.n_rows, learned)
            return
        if learns and not self.has_searched:
            improve(self.rng, p)
            fit_scales(p)
            self.has_searched = True
        sweep(self.rng, p.s, p.c, p.rows, learned)

    def _name(self, images: Matrix) -> tuple[Ints, NDArray[np.bool_]]:
        """With a background, a name follows its feature through a turn to the complement.

        A name that is plainly on the wrong side is given up.
        """
        s, first, k = self.position.s, self.position.s.first, len(images)
        names, turned = np.full(k, UNNAMED), np.zeros(k, dtype=bool)
        i, j, opposed = match_images(self.start.named_images[first:], images[first:], bool(first))
        names[first + j], turned[first + j] = self.start.names[first + i], opposed
        if first and k > 1:
            lead = np.where(turned, -1, 1) * (2 * s.sizes[:k] - self.n_rows)
            turned[1:] ^= (lead > (names != UNNAMED) * CLEAR_MAJORITY * self.n_rows**0.5)[1:]
            values = np.abs(self.position.values.T - turned[1:])
            facing = np.where(turned[:, None], -images, images)[1:]
            turned[1:] ^= better_turned(
                values, facing, images[0] + self.origin + turned @ images, 1
            )
            names[first + j[turned[first + j] != opposed]] = UNNAMED
        return names, turned

    def particle(self) -> Particle:
        p, s, images = self.position, self.position.s, self.position.images()
        k = len(images)
        sums = s.gram[:k, :k].copy(), s.cross[:k].copy(), float(s.scatter[0]), s.sizes[:k].copy()
        return Particle(to_bits(p.values), p.imputed, Diner(*sums, images, *self._name(images)))
