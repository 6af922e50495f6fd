"""The feature model's particles, as the filter's loop sees them."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.data.schema import Schema
from latentia.data.tables import Table, refuse_cells
from latentia.inference.ancestry import Steps
from latentia.inference.backlog import Batch
from latentia.inference.particle_filter import Particle, ParticleFilter, Plan, inherit
from latentia.inference.particles import SURPRISE, UNNAMED, Ints
from latentia.models.features.linear.state import Problem
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    SIGMA_X,
    LinearStatistics,
    Matrix,
    Vector,
    empty_statistics,
    refactorise,
)
from latentia.models.features.linear.units import Units, scaled
from latentia.models.features.streaming.rejuvenation import (
    FeatureParticle,
    FeatureRejuvenator,
    Naming,
    first_hyper,
    from_bits,
    match_images,
)
from latentia.models.features.streaming.step import (
    MAX_SLOTS,
    FeatureParticles,
    FeatureScratch,
    advance,
    most_new,
    statistics_of,
)
from latentia.models.features.streaming.whitening import Whitening, cell_images

LEAST_WINDOW = 100  # rows; a shorter one leaves the noise as the earlier rows set it
MAX_DISTANCE = 1e7  # in units of the first rows' spread; beyond it, squares lose the noise
MAX_NAMES = 2**31 - 1
_SLOT_AXES = {"gram": 2, "inverse": 2, "cross": 1, "mean": 1, "sizes": 1, "names": 1, "flipped": 1}


def _resized(particles: FeatureParticles, slots: int) -> FeatureParticles:
    changed = {}
    for name, n_axes in _SLOT_AXES.items():
        old = getattr(particles, name)
        new = np.zeros((len(old), *[slots] * n_axes, *old.shape[1 + n_axes :]), old.dtype)
        both = (slice(None), *[slice(min(slots, old.shape[1]))] * n_axes)
        new[both] = old[both]
        changed[name] = new
    return particles._replace(**changed)


def _scores(whitening: Whitening | None, x: Matrix) -> Matrix:
    return x if whitening is None else whitening.scores(x)


class FeatureFilter(ParticleFilter):
    """`hyper` is as in `LinearStatistics`, in the units that the first rows set.

    Once there is a `whitening`, the particles and `hyper` are those of its scores. The backlog
    holds the rows as they were.
    """

    def __init__(
        self,
        plan: Plan,
        rng: Generator,
        schema: Schema,
        units: Units,
        hyper: Vector,
        learned: NDArray[np.bool_],
        offset: bool,
        is_correlated: bool,
    ) -> None:
        super().__init__(plan, rng)
        self.schema, self.units = schema, units
        self.hyper, self.learned, self.offset = hyper, learned, offset
        self.is_correlated = is_correlated
        self.whitening: Whitening | None = None
        self._particles_whitening: Whitening | None = None  # the two differ during a rejuvenation

    def _revise_noise(self, x: Matrix) -> None:
        """The noise counts as independent until some rows show that it is not."""
        is_table = self.schema.image_shape is None
        found = Whitening.estimate(x, is_table=is_table, offset=self.offset)
        if found is not None and (len(found.loadings) or self.whitening is not None):
            self.whitening, self.hyper = found, self.hyper.copy()
            self.hyper[SIGMA_X] = found.sigma_x

    @property
    def _width(self) -> int:
        return len(self.units.centre if self.whitening is None else self.whitening.basis)

    def images(self, p: int) -> Matrix:
        """A particle's images, in the filter's units, after the background if there is one."""
        return cell_images(self.whitening, self.particle(p).images, self.offset)

    def start(self, table: Table) -> None:
        x = self.encode(table)["x"]
        if self.is_correlated:
            self._revise_noise(x)
        self.hyper = first_hyper(self.rng, self._problem(x))
        k, width = int(self.offset), self._width
        sums = np.zeros((k, k)), np.zeros((k, width)), 0.0, np.zeros(k, np.int64)
        self._install([FeatureParticle(*sums, sums[1], np.full(k, UNNAMED), np.zeros(k, bool))])

    def _problem(self, x: Matrix) -> Problem:
        x, learned = _scores(self.whitening, x), self.learned.copy()
        learned[SIGMA_X] &= self.whitening is None
        missing = np.isnan(x)
        return Problem(
            x=np.where(missing, 0.0, x),
            missing=missing if missing.any() else missing[:0].copy(),
            hyper=self.hyper,
            learned=learned,
            offset=self.offset,
            n_levels=1,
            max_features=MAX_SLOTS - self.offset,
        )

    @property
    def learns(self) -> bool:
        return bool(self.learned.any())

    @property
    def log_weights(self) -> Vector:  # type: ignore[override]
        return self.particles.log_weights

    @property
    def counts(self) -> Ints:
        return self.particles.used[:, 0] - self.offset

    def particle(self, p: int) -> FeatureParticle:
        d, k = self.particles, self.particles.used[p, 0]
        sums = d.gram[p, :k, :k], d.cross[p, :k], d.scatter[p, 0], d.sizes[p, :k]
        return FeatureParticle(*sums, d.mean[p, :k], d.names[p, :k], d.flipped[p, :k])

    def _shared(self) -> LinearStatistics:
        _, slots, width = self.particles.cross.shape
        return empty_statistics(slots, width, self.hyper, offset=self.offset)

    def _slots(self, used: int) -> int:
        """Room for the next row's new features, if there is memory for it."""
        rate = self.hyper[ALPHA] * self.hyper[BETA] / (self.hyper[BETA] + self.n_rows)
        slots, n = min(used + most_new(rate) + 2, MAX_SLOTS), self.plan.n_particles
        width = self._width
        require_memory(32.0 * n * slots * (slots + width), f"{n:,} particles of {width:,} columns")
        return slots

    def _install(self, states: list[Any]) -> None:
        """Each is repeated to fill the places, and its copies share its weight."""
        width, slots = self._width, self._slots(max(len(s.sizes) for s in states))
        n, copies = len(states), np.arange(self.plan.n_particles) % len(states)
        d = self.particles = FeatureParticles(
            **{name: np.zeros((n, slots, slots)) for name in ("gram", "inverse")},
            **{name: np.zeros((n, slots, width)) for name in ("cross", "mean")},
            scatter=np.array([[state.scatter] for state in states]),
            sizes=np.zeros((n, slots), np.int64),
            used=np.array([[len(state.sizes)] for state in states]),
            names=np.full((n, slots), UNNAMED),
            flipped=np.zeros((n, slots), bool),
            log_weights=-np.log(n * np.bincount(copies)),
        )
        shared = self._shared()
        for p, state in enumerate(states):
            k = len(state.sizes)
            d.gram[p, :k, :k], d.cross[p, :k], d.sizes[p, :k] = state.gram, state.cross, state.sizes
            d.names[p, :k], d.flipped[p, :k] = state.names, state.flipped
            refactorise(statistics_of(d, shared, p))
        self.particles = FeatureParticles._make(array[copies] for array in d)

    def _rejuvenate(self, learns: bool) -> None:
        self._particles_whitening = self.whitening
        if learns and self.is_correlated:
            x = self.backlog.rows()["x"]
            if len(x) >= min(self.n_rows, LEAST_WINDOW):
                self._revise_noise(x)
        super()._rejuvenate(learns)
        roots = self.ancestry.segments[0]
        copies = np.arange(self.plan.n_particles) % len(roots.origins)
        self.ancestry.segments[0] = roots.only(copies)

    def encode(self, table: Table) -> Batch:
        cells = self.schema.numbers(table)
        x = scaled(cells, self.units)
        cause = f"that is over {MAX_DISTANCE:g} times the spread of the first rows away from them"
        refuse_cells(table, self.schema.used, cells, np.abs(x) > MAX_DISTANCE, cause)
        return {"x": x}

    def _step(self, batch: Batch) -> tuple[Steps, Batch, Matrix]:
        x, n = _scores(self.whitening, batch["x"]), self.plan.n_particles
        steps, n_names = Steps.blank(n, np.isnan(x).sum(axis=1)), np.array([self.n_names])
        figures, named, done = np.zeros((len(x), 3)), np.full((len(x), MAX_SLOTS), UNNAMED), 0
        while True:
            slots, width = self.particles.cross.shape[1:]
            scratch = FeatureScratch(
                *(np.zeros((n, slots)), np.zeros(n), np.zeros(n), np.zeros(n, np.int64)),
                *(np.zeros((slots, slots)), np.zeros(slots), np.zeros(slots + 1)),
                *np.zeros((3, width)),
            )
            state = (self.rng, self.particles, self._shared(), scratch, self.plan.greedy)
            done = advance(*state, x, self.n_rows, done, n_names, steps, figures, named)
            if done == len(x):
                break
            self.particles = _resized(self.particles, self._slots(int(self.particles.used.max())))
        self.n_names = int(n_names[0])
        figures[:, SURPRISE] += (~np.isnan(batch["x"]) * np.log(self.units.steps)).sum(axis=1)
        if self.whitening is not None:
            figures[:, SURPRISE] += self.whitening.surprise(batch["x"])
        rows, places = np.nonzero(named != UNNAMED)
        entries = np.ones(len(rows), bool), (rows, named[rows, places])
        return steps, {"features": sparse.csr_array(entries, shape=(len(x), MAX_NAMES))}, figures

    def _chain(self, p: int, rows: Batch, choices: Any, fills: Vector) -> FeatureRejuvenator:
        start = Particle(choices, fills, self.particle(p))
        if self.whitening is not None and self.whitening is not self._particles_whitening:
            start = self._whitened_anew(start, rows["x"], self.whitening)
        problem, origin = self._problem(rows["x"]), self.units.centre / self.units.steps
        naming = Naming(origin, self.whitening, self.schema.image_shape)
        return FeatureRejuvenator(self.rng, problem, self.n_rows, naming, start)

    def _whitened_anew(self, start: Particle, x: Matrix, new: Whitening) -> Particle:
        """The maps are affine, so they also carry the sums of rows that have left the window."""
        old, state = self._particles_whitening, start.state
        before, after = _scores(old, x).copy(), new.scores(x)
        before[np.isnan(before)] = start.fills[len(start.fills) - np.isnan(before).sum() :]
        features = from_bits(start.choices, len(state.sizes) - self.offset)
        values = np.hstack([np.ones((len(x), int(self.offset))), features]).T
        sums, counts = state.cross - values @ before, state.sizes - values.sum(axis=1)
        if old is not None:
            sums = old.changes(sums) + np.outer(counts, old.mean)
        cross = new.scores(sums - np.outer(counts - 1, new.mean)) + values @ after
        images = new.scores(cell_images(old, state.images, offset=False) + new.mean)
        scatter = (
            np.vdot(after, after) * self.n_rows / len(x)
        )  # no move reads it, as sigma_x is fixed
        state = state._replace(cross=cross, images=images, scatter=scatter)
        return Particle(start.choices, np.zeros(0), state)

    def succeed(self, earlier: "FeatureFilter") -> None:
        """Images are compared on the columns that both use."""
        first, theirs, ours = (
            int(self.offset),
            earlier.particle(earlier.best),
            self.particle(self.best),
        )
        _, was, now = np.intersect1d(earlier.schema.used, self.schema.used, return_indices=True)
        old = cell_images(earlier.whitening, theirs.named_images[first:], offset=False)[:, was]
        old *= earlier.units.steps[was] / self.units.steps[now]
        new = cell_images(self.whitening, ours.named_images[first:], offset=False)[:, now]
        i, j, _ = match_images(old, new, may_flip=False)
        names = self.particles.names
        names[:] = inherit(names, self.n_names, ours.names[first + j], theirs.names[first + i])
        self.n_names = earlier.n_names

    def sections(self, with_data: bool) -> dict[str, Any]:
        sections = super().sections(with_data)
        sections["filter"]["whitening"] = self.whitening and self.whitening._asdict()
        return sections

    def restore(self, sections: dict[str, Any], rows: Batch) -> None:
        super().restore(sections, rows)
        if saved := sections["filter"].get("whitening"):
            self.whitening = Whitening(**saved)

    def _particle_fields(self) -> dict[str, Any]:
        return _resized(self.particles, int(self.particles.used.max()))._asdict()

    def _restore_particles(self, fields: dict[str, Any]) -> None:
        self.particles = FeatureParticles(**fields)
