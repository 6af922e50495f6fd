"""The feature model's particles, as the filter's loop sees them."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.inference.ancestry import Steps
from latentia.inference.backlog import Batch
from latentia.inference.particle_filter import Particle, ParticleFilter, Plan
from latentia.inference.particles import SURPRISE, UNNAMED, Ints
from latentia.models.features.linear.state import Problem
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    LinearStatistics,
    Matrix,
    Vector,
    empty_statistics,
    refactorise,
)
from latentia.models.features.linear.units import Units, scaled
from latentia.models.features.streaming.chain import (
    Diner,
    FeatureRejuvenator,
    first_hyper,
    match_images,
)
from latentia.models.features.streaming.step import (
    MAX_SLOTS,
    Diners,
    DinerScratch,
    advance,
    most_new,
    statistics_of,
)

MAX_DISTANCE = 1e7  # in units of the first rows' spread; beyond it, squares lose the noise
MAX_NAMES = 2**31 - 1
_SLOT_AXES = {"gram": 2, "inverse": 2, "cross": 1, "mean": 1, "sizes": 1, "names": 1, "turned": 1}


def _resized(diners: Diners, slots: int) -> Diners:
    changed = {}
    for name, n_axes in _SLOT_AXES.items():
        old = getattr(diners, name)
        new = np.zeros((len(old), *[slots] * n_axes, *old.shape[1 + n_axes :]), old.dtype)
        both = (slice(None), *[slice(min(slots, old.shape[1]))] * n_axes)
        new[both] = old[both]
        changed[name] = new
    return diners._replace(**changed)


class FeatureFilter(ParticleFilter):
    """`hyper` is as in `LinearStatistics`, in the units that the first rows set."""

    def __init__(
        self,
        plan: Plan,
        rng: Generator,
        units: Units,
        hyper: Vector,
        learned: NDArray[np.bool_],
        offset: bool,
        first_rows: Matrix,
    ) -> None:
        super().__init__(plan, rng)
        self.units, self.hyper, self.learned, self.offset = units, hyper, learned, offset
        self.hyper = first_hyper(rng, self._problem(self.encode(first_rows)[0]))
        k, width = int(offset), len(units.centre)
        sums = np.zeros((k, k)), np.zeros((k, width)), 0.0, np.zeros(k, np.int64)
        self._install([Diner(*sums, sums[1], np.full(k, UNNAMED), np.zeros(k, bool))])

    def _problem(self, x: Matrix) -> Problem:
        missing = np.isnan(x)
        return Problem(
            x=np.where(missing, 0.0, x),
            missing=missing if missing.any() else missing[:0].copy(),
            hyper=self.hyper,
            learned=self.learned,
            offset=self.offset,
            n_levels=1,
            max_features=MAX_SLOTS - self.offset,
        )

    @property
    def learns(self) -> bool:
        return bool(self.learned.any())

    @property
    def log_weights(self) -> Vector:  # type: ignore[override]
        return self.diners.log_weights

    @property
    def counts(self) -> Ints:
        return self.diners.used[:, 0] - self.offset

    def diner(self, p: int) -> Diner:
        d, k = self.diners, self.diners.used[p, 0]
        sums = d.gram[p, :k, :k], d.cross[p, :k], d.scatter[p, 0], d.sizes[p, :k]
        return Diner(*sums, d.mean[p, :k], d.names[p, :k], d.turned[p, :k])

    def _shared(self) -> LinearStatistics:
        _, slots, width = self.diners.cross.shape
        return empty_statistics(slots, width, self.hyper, offset=self.offset)

    def _slots(self, used: int) -> int:
        """Room for the next row's new features, if there is memory for it."""
        rate = self.hyper[ALPHA] * self.hyper[BETA] / (self.hyper[BETA] + self.n_rows)
        slots, n = min(used + most_new(rate) + 2, MAX_SLOTS), self.plan.n_particles
        width = len(self.units.centre)
        require_memory(32.0 * n * slots * (slots + width), f"{n:,} particles of {width:,} columns")
        return slots

    def _install(self, states: list[Any]) -> None:
        """Each is repeated to fill the places, and its copies share its weight."""
        width, slots = len(self.units.centre), self._slots(max(len(s.sizes) for s in states))
        n, copies = len(states), np.arange(self.plan.n_particles) % len(states)
        d = self.diners = Diners(
            **{name: np.zeros((n, slots, slots)) for name in ("gram", "inverse")},
            **{name: np.zeros((n, slots, width)) for name in ("cross", "mean")},
            scatter=np.array([[state.scatter] for state in states]),
            sizes=np.zeros((n, slots), np.int64),
            used=np.array([[len(state.sizes)] for state in states]),
            names=np.full((n, slots), UNNAMED),
            turned=np.zeros((n, slots), bool),
            log_weights=-np.log(n * np.bincount(copies)),
        )
        shared = self._shared()
        for p, state in enumerate(states):
            k = len(state.sizes)
            d.gram[p, :k, :k], d.cross[p, :k], d.sizes[p, :k] = state.gram, state.cross, state.sizes
            d.names[p, :k], d.turned[p, :k] = state.names, state.turned
            refactorise(statistics_of(d, shared, p))
        self.diners = Diners._make(array[copies] for array in d)

    def _rejuvenate(self, learns: bool) -> None:
        super()._rejuvenate(learns)
        roots = self.ancestry.segments[0]
        copies = np.arange(self.plan.n_particles) % len(roots.origins)
        self.ancestry.segments[0] = roots.only(copies)

    def encode(self, table: Matrix) -> Batch:
        x = scaled(table, self.units)
        if (far := np.abs(x) > MAX_DISTANCE).any():
            i, j = np.unravel_index(far.argmax(), far.shape)
            raise InputError(
                f"Column {j + 1} has the value {table[i, j]:g}, which is over {MAX_DISTANCE:g} "
                "times the spread of the first rows away from them."
            )
        return [x]

    def _step(self, batch: Batch) -> tuple[Steps, Batch]:
        x, n, seen = batch[0], self.plan.n_particles, ~np.isnan(batch[0])
        steps, n_names = Steps.blank(n, (~seen).sum(axis=1)), np.array([self.n_names])
        figures, named, done = np.zeros((len(x), 3)), np.full((len(x), MAX_SLOTS), UNNAMED), 0
        while True:
            slots, width = self.diners.cross.shape[1:]
            scratch = DinerScratch(
                *(np.zeros((n, slots)), np.zeros(n), np.zeros(n), np.zeros(n, np.int64)),
                *(np.zeros((slots, slots)), np.zeros(slots), np.zeros(slots + 1)),
                *np.zeros((3, width)),
            )
            state = (self.rng, self.diners, self._shared(), scratch, self.plan.greedy)
            done = advance(*state, x, self.n_rows, done, n_names, steps, figures, named)
            if done == len(x):
                break
            self.diners = _resized(self.diners, self._slots(int(self.diners.used.max())))
        self.n_names = int(n_names[0])
        figures[:, SURPRISE] += (seen * np.log(self.units.steps)).sum(axis=1)
        rows, places = np.nonzero(named != UNNAMED)
        entries = np.ones(len(rows), bool), (rows, named[rows, places])
        return steps, [figures, sparse.csr_array(entries, shape=(len(x), MAX_NAMES))]

    def _chain(self, p: int, rows: Batch, choices: Any, fills: Vector) -> FeatureRejuvenator:
        start, origin = (
            Particle(choices, fills, self.diner(p)),
            self.units.centre / self.units.steps,
        )
        return FeatureRejuvenator(self.rng, self._problem(rows[0]), self.n_rows, origin, start)

    def inherit_names(self, earlier: "FeatureFilter") -> None:
        first, theirs, ours = int(self.offset), earlier.diner(earlier.best), self.diner(self.best)
        old, new = theirs.named_images * (earlier.units.steps / self.units.steps), ours.named_images
        i, j, _ = match_images(old[first:], new[first:], may_turn=False)
        renamed = np.full(self.n_names + 1, UNNAMED)  # the last entry is for UNNAMED itself
        renamed[ours.names[first + j]] = theirs.names[first + i]
        renamed[UNNAMED] = UNNAMED
        self.diners.names[:] = renamed[self.diners.names]
        self.n_names = earlier.n_names

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"diners": _resized(self.diners, int(self.diners.used.max()))._asdict()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved | {"diners": Diners(**saved["diners"])})
