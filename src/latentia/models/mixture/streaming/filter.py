"""The mixture's particles, as the filter's loop sees them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import gammaln

from latentia.compute.simd import WIDTH
from latentia.core.memory import require_memory
from latentia.inference.ancestry import Steps
from latentia.inference.backlog import Batch, cut, join, length
from latentia.inference.particle_filter import Particle, ParticleFilter, Plan
from latentia.inference.particles import SURPRISE, UNNAMED
from latentia.likelihoods.categorical import CategoricalPart
from latentia.likelihoods.layout import statistics_of
from latentia.likelihoods.protocol import Floats, Ints
from latentia.models.mixture import latent
from latentia.models.mixture.consensus import contingency
from latentia.models.mixture.restaurant import MixtureModel
from latentia.models.mixture.streaming.chain import MixtureRejuvenator, first_hyper, inherited
from latentia.models.mixture.streaming.encoding import StreamLayout, as_batch, as_rows, rows_of_gaps
from latentia.models.mixture.streaming.step import ALIVE, N_NAMES, Swarm, SwarmScratch, advance

_WORKING = ("clusters", "swarm", "scratch", "coming")


class MixtureFilter(ParticleFilter):
    """`hyper` is alpha, and then the likelihood's learned hyperparameters."""

    def __init__(
        self, plan: Plan, rng: Generator, layout: StreamLayout, alpha: float | None, table: Any
    ) -> None:
        super().__init__(plan, rng)
        self.layout, self.coming, self.alpha = layout, layout, alpha
        self.hyper = first_hyper(rng, self._model(), layout.encode(table))
        self._install([(np.zeros((0, layout.n_stats)), np.zeros(0, np.int64))])

    def _model(self) -> MixtureModel:
        return MixtureModel(self.layout, self.alpha)

    @property
    def learns(self) -> bool:
        return self.alpha is None or len(self.layout.learned) > 0

    @property
    def log_weights(self) -> Floats:  # type: ignore[override]
        return self.swarm.log_weights[: self.swarm.tally[ALIVE]]

    @property
    def counts(self) -> Ints:
        return self.swarm.counts[: self.swarm.tally[ALIVE]]

    def slots_of(self, p: int) -> NDArray[np.uint32]:
        return self.swarm.members[: self.swarm.counts[p], p]

    def clusters_of(self, p: int) -> tuple[Floats, Ints]:
        """A particle's statistics and names, by label."""
        slots = self.slots_of(p)
        stats = self.clusters.tables[slots // WIDTH, : self.layout.n_stats, slots % WIDTH]
        return stats, self.swarm.names[slots]

    def _pool(self) -> dict[str, Any]:
        """The particles, with no spare room."""
        members = self.swarm.members[: self.counts.max(), : len(self.counts)]
        n_slots = int(members.max(initial=0)) + 1
        return {
            "stats": statistics_of(self.clusters)[:n_slots],
            "names": self.swarm.names[:n_slots].copy(),
            "members": members.copy(),
            "log_weights": self.log_weights.copy(),
        }

    def _allocate(self, stats: Floats, names: Ints, members: Any, log_weights: Floats) -> None:
        """Caches follow from the statistics alone, so this changes no later result."""
        n, (depth, alive), layout = self.plan.n_particles, members.shape, self.layout
        room, height = len(stats) // 4 + min(n, 2 * len(stats)) + WIDTH, depth + depth // 2 + 4
        n_bytes = 48.0 * (len(stats) + room) * layout.n_stats + (12.0 * height + 120) * n
        require_memory(n_bytes, f"a filter of {n:,} particles")
        self.clusters = layout.clusters(layout.with_learned(self.hyper[1:]), stats, room)
        slots = len(self.clusters.tables) * WIDTH
        s = self.swarm = Swarm(
            np.zeros((height, n), np.uint32),
            np.zeros(n, np.int64),
            np.zeros(n),
            np.full(slots, UNNAMED),
            np.array([alive, self.n_names, self.n_rows, depth]),
        )
        s.members[:depth, :alive], s.counts[:alive] = members, np.count_nonzero(members, axis=0)
        s.log_weights[:alive], s.names[: len(names)] = log_weights, names
        lanes = np.zeros((2, slots // WIDTH, WIDTH))
        self.scratch = SwarmScratch(
            weights=np.zeros(n),
            held=lanes[1].reshape(-1),
            scores=lanes[0].reshape(-1),
            lanes=lanes,
            successor=np.full(slots, -1),
            votes=np.zeros(slots),
            candidates=np.zeros(height * n + WIDTH),
            members=np.zeros(n, np.uint32),
            **{name: np.zeros(n, np.int64) for name in ("chosen", "sources", "targets", "counts")},
        )

    def _install(self, states: list[Any]) -> None:
        stats, names = zip(*states, strict=True)
        counts = np.array([len(each) for each in names])
        members = np.zeros((len(counts), counts.max()), np.uint32)
        members[np.arange(counts.max()) < counts[:, None]] = 1 + np.arange(counts.sum())
        self._allocate(
            np.vstack([np.zeros(self.layout.n_stats), *stats]),
            np.concatenate([[UNNAMED], *names]),
            members.T,
            np.full(len(counts), -np.log(len(counts))),
        )

    def encode(self, table: Any) -> Batch:
        """`coming` knows the new categories, which join `layout` when their rows are reached."""
        self.coming = self.layout.with_categories_of(table)
        width = sum(part.width for part in self.layout.parts if part.is_sparse)
        return as_batch(self.coming.encode(table), width)

    def take(self, batch: Batch, *, may_learn: bool = True) -> Batch:
        arrivals = []
        for p, (b, part) in enumerate(zip(self.layout.blocks, self.coming.parts, strict=True)):
            if part.width > b.width:
                codes, firsts = np.unique(batch[0][:, b.first], return_index=True)
                arrivals += [(int(i), p) for i in firsts[codes >= b.width]]
        reports, done = [], 0
        for i, p in [*sorted(arrivals), (length(batch), -1)]:
            if i > done:
                reports.append(super().take(cut(batch, done, done := i), may_learn=may_learn))
            if p >= 0:
                self._add_category(p)
        return join(reports)

    def _add_category(self, p: int) -> None:
        """Reweigh the particles, as if the category had been known from the start.

        With w categories, a cluster with n values has the factor Gamma(w beta)/Gamma(w beta + n).
        """
        b, part, pool = self.layout.blocks[p], self.coming.parts[p], self._pool()
        assert isinstance(part, CategoricalPart)
        if b.width:
            n, beta = pool["stats"][:, b.stats], self.clusters.hyper[b.hyper]
            old, new = (gammaln(w * beta) - gammaln(w * beta + n) for w in (b.width, b.width + 1))
            log_weights = pool["log_weights"] + (new - old)[pool["members"]].sum(axis=0)
            change = np.logaddexp.reduce(log_weights)
            pool["log_weights"] = np.maximum(log_weights - change, -230.0)
            self.log_evidence += float(change)
        pool["stats"] = np.insert(pool["stats"], b.stats + 1 + b.width, 0.0, axis=1)
        parts = [*self.layout.parts]
        parts[p] = replace(part, categories=part.categories[: b.width + 1])
        self.layout = StreamLayout(parts, self.layout.names)
        self._allocate(**pool)

    def _step(self, batch: Batch) -> tuple[Steps, Batch]:
        seen, n = as_rows(batch), length(batch)
        rows = latent.own_copy(self.layout, seen, seen)
        steps = Steps.blank(self.plan.n_particles, np.bincount(rows_of_gaps(seen), minlength=n))
        figures, named, done = np.zeros((n, 3)), np.zeros((n, 2)), 0
        while True:
            state = (self.rng, self.clusters, self.swarm, self.scratch, self.hyper[0])
            done = advance(*state, self.plan.greedy, seen, rows, done, steps, figures, named)
            self.n_names = int(self.swarm.tally[N_NAMES])
            if done == n:
                break
            tally = self.swarm.tally
            self._allocate(**self._pool())
            self.swarm.tally[:] = tally
        figures[:, SURPRISE] -= self.layout.log_base(seen)
        return steps, [figures, named]

    def _chain(
        self, p: int, rows: Batch, choices: NDArray[Any], fills: Floats
    ) -> MixtureRejuvenator:
        start = Particle(choices, fills, self.clusters_of(p))
        return MixtureRejuvenator(self.rng, self._model(), self.hyper, as_rows(rows), start)

    def inherit_names(self, earlier: "MixtureFilter") -> None:
        theirs, ours = (f.ancestry.lines(np.array([f.best]))[0][0] for f in (earlier, self))
        found = inherited(contingency(theirs, ours), earlier.clusters_of(earlier.best)[1])
        renamed = np.full(self.n_names + 1, UNNAMED)  # the last entry is for UNNAMED itself
        renamed[self.clusters_of(self.best)[1][: len(found)]] = found
        renamed[UNNAMED] = UNNAMED
        self.swarm.names[:] = renamed[self.swarm.names]
        self.n_names = self.swarm.tally[N_NAMES] = earlier.n_names

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in _WORKING}
        return kept | {"pool": self._pool()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in saved.items() if name != "pool"})
        self.coming = self.layout
        self._allocate(**saved["pool"])
