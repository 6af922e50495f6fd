"""The batch sampler's moves, applied to one particle."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from latentia.compute.compiled import kernel
from latentia.inference.particle_filter import Particle
from latentia.inference.particles import UNNAMED, Ints
from latentia.models.features.correlated.sides import Mask, varies_more_without
from latentia.models.features.linear.hyperparameters import redraw_hyperparameters
from latentia.models.features.linear.moves import sweep
from latentia.models.features.linear.row_moves import redraw_row
from latentia.models.features.linear.sampler import LinearSampler
from latentia.models.features.linear.start import fit_scales, improve
from latentia.models.features.linear.state import LinearColumns, LinearState, Problem, drop_empty
from latentia.models.features.linear.statistics import (
    LinearStatistics,
    Matrix,
    Vector,
    count_row,
    refactorise,
)
from latentia.models.features.linear.symmetry import better_turned, edges_of
from latentia.models.features.streaming.whitening import Whitening, cell_images

SAME_IMAGE = 0.6  # the least cosine between two images of one feature
FIRST_SWEEPS = 20
CLEAR_MAJORITY = 3.0  # standard errors


class FeatureParticle(NamedTuple):
    """One particle. Each array starts with the background's slot, if there is one."""

    gram: Matrix
    cross: Matrix
    scatter: float
    sizes: Ints
    images: Matrix
    names: Ints
    flipped: NDArray[np.bool_]

    @property
    def named_images(self) -> Matrix:
        return np.where(self.flipped[:, None], -self.images, self.images)


class Naming(NamedTuple):
    """What is needed to see a particle's images as the user will."""

    origin: Vector  # (columns,): the centre of the first rows, in the filter's units
    whitening: Whitening | None
    image_shape: tuple[int, ...] | None

    def turns(self, values: Matrix, images: Matrix, residuals: Matrix) -> Mask:
        """Which features read better when they are turned over. The background's image is first."""
        w, cells = self.whitening, cell_images(self.whitening, images, offset=True)
        shown = edges_of(np.vstack([cells[0] + self.origin, cells[1:]]), self.image_shape)
        turns = better_turned(values, shown[1:], shown[0], 1)
        if w is None or self.image_shape is None:
            return turns
        scores = w.along_basis(residuals), w.basis, np.ones(len(w.basis))
        return varies_more_without(*scores, values.T, cells[1:], turns)


def to_bits(values: NDArray[Any]) -> Ints:
    """From (features, rows)."""
    return (1 << np.arange(len(values))) @ (values != 0)


def from_bits(bits: NDArray[Any], count: int) -> NDArray[np.bool_]:
    """(rows, features)."""
    Z = np.empty((len(bits), count), dtype=bool)
    for j in range(count):
        Z[:, j] = bits.astype(np.int64) >> j & 1
    return Z


def match_images(old: Matrix, new: Matrix, may_flip: bool) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """Pairs of an old and a new feature that look alike, and whether their signs differ."""
    old, new = (a / (np.linalg.norm(a, axis=1, keepdims=True) + 1e-300) for a in (old, new))
    cosines = old @ new.T
    likeness = np.abs(cosines) if may_flip else cosines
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


@kernel(allocates=False)
def sweep_window(
    rng: Generator, s: LinearStatistics, c: LinearColumns, n: int, learned: NDArray[np.bool_]
) -> None:
    """`c` holds some of the n rows that `s` counts."""
    refactorise(s)
    for i in range(len(c.x)):
        for j in range(s.used[0]):
            c.w[j] = c.values[j, i]
        for d in range(len(c.seen) if len(c.missing) else 0):
            c.seen[d] = not c.missing[i, d]
        count_row(s, c.w, c.x[i], -1.0)
        redraw_row(rng, s, c.w, c.x[i], c.seen, n)
        count_row(s, c.w, c.x[i], 1.0)
        for j in range(s.used[0]):
            c.values[j, i] = c.w[j]
    drop_empty(s, c)
    redraw_hyperparameters(rng, s, n, learned)


class FeatureRejuvenator:
    """Rows that have left the window stay in the statistics, with the features that they had."""

    def __init__(
        self, rng: Generator, problem: Problem, n_rows: int, naming: Naming, start: Particle
    ) -> None:
        self.rng, self.n_rows, self.naming, self.start = rng, n_rows, naming, start.state
        d, first, k = self.start, int(problem.offset), len(self.start.sizes)
        imputed = start.fills[len(start.fills) - problem.missing.sum() :]
        p = self.state = LinearState(problem, np.zeros((0, len(problem.x))), problem.hyper, imputed)
        p.c.values[first:k] = from_bits(start.choices, k - first).T
        p.s.used[0], p.s.scatter[0], p.s.sizes[:k] = k, d.scatter, d.sizes
        p.s.gram[:k, :k], p.s.cross[:k] = d.gram, d.cross
        self.has_searched = False

    @property
    def hyper(self) -> Vector:
        return self.state.s.hyper

    @hyper.setter
    def hyper(self, hyper: Vector) -> None:
        self.state.s.hyper[:] = hyper

    def sweep(self, learns: bool) -> None:
        p = self.state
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
        """With a background, a name follows its feature through a flip to the complement.

        A name that is plainly nearer the complement is given up.
        """
        s, first, k = self.state.s, self.state.s.first, len(images)
        names, flipped = np.full(k, UNNAMED), np.zeros(k, dtype=bool)
        i, j, opposed = match_images(self.start.named_images[first:], images[first:], bool(first))
        names[first + j], flipped[first + j] = self.start.names[first + i], opposed
        if first and k > 1:
            lead = np.where(flipped, -1, 1) * (2 * s.sizes[:k] - self.n_rows)
            flipped[1:] ^= (lead > (names != UNNAMED) * CLEAR_MAJORITY * self.n_rows**0.5)[1:]
            values = np.abs(self.state.values.T - flipped[1:])
            facing = np.where(flipped[:, None], -images, images)[1:]
            residuals = self.state.c.x - self.state.c.values[:k].T @ images
            shown = np.vstack([images[0] + flipped @ images, facing])
            flipped[1:] ^= self.naming.turns(values, shown, residuals)
            names[first + j[flipped[first + j] != opposed]] = UNNAMED
        return names, flipped

    def particle(self) -> Particle:
        p, s, images = self.state, self.state.s, self.state.images()
        k = len(images)
        sums = s.gram[:k, :k].copy(), s.cross[:k].copy(), float(s.scatter[0]), s.sizes[:k].copy()
        return Particle(
            to_bits(p.values), p.imputed, FeatureParticle(*sums, images, *self._name(images))
        )
