"""The mixture's particles, as the filter's loop sees them."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import gammaln

from latentia.compute.simd import WIDTH
from latentia.core.memory import require_memory
from latentia.inference.ancestry import Steps
from latentia.inference.backlog import Batch, cut, join, length
from latentia.inference.particle_filter import Particle, ParticleFilter, Plan, Rejuvenator, inherit
from latentia.inference.particles import SURPRISE, UNNAMED
from latentia.inference.summaries import contingency
from latentia.likelihoods.conjugate.categorical import CategoricalPart
from latentia.likelihoods.layout import statistics_of
from latentia.likelihoods.protocol import Floats, Ints
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.streaming.encoding import StreamLayout, as_batch, as_rows, rows_of_gaps
from latentia.models.mixture.streaming.rejuvenation import (
    MixtureRejuvenator,
    first_hyper,
    inherited,
    typical_hyper,
)
from latentia.models.mixture.streaming.search import MIN_HALVED
from latentia.models.mixture.streaming.step import (
    ALIVE,
    N_NAMES,
    MixtureParticles,
    MixtureScratch,
    advance,
)

_WORKING = ("clusters", "particles", "scratch", "coming")
SEARCH_EFFORT = 2  # sweeps of a search, over those of each chain


class MixtureFilter(ParticleFilter):
    """`hyper` is alpha, and then the likelihood's learned hyperparameters."""

    def __init__(
        self, plan: Plan, rng: Generator, layout: StreamLayout, alpha: float | None
    ) -> None:
        super().__init__(plan, rng)
        self.layout, self.coming, self.alpha = layout, layout, alpha

    def start(self, table: Any) -> None:
        self.hyper = first_hyper(
            self.rng, self._model(), self.layout.dithered(self.layout.encode(table), 0)
        )
        self._install([(np.zeros((0, self.layout.n_stats)), np.zeros(0, np.int64))])

    def _model(self) -> MixtureModel:
        return MixtureModel(self.layout, self.alpha)

    def _typical_hyper(self, visited: list[Floats]) -> Floats:
        return typical_hyper(self.layout, visited)

    def _learn(self, chains: list[Rejuvenator], n_sweeps: int) -> list[Rejuvenator]:
        """A shared covariance suits only its own clusters, so then one chain works for all."""
        leader = chains[0]
        assert isinstance(leader, MixtureRejuvenator)
        if not leader.chain.regroupings:
            return super()._learn(chains, n_sweeps)
        self.hyper = leader.search(SEARCH_EFFORT * self.plan.n_sweeps)
        return self._chains_from(leader.particle())

    def _n_sweeps(self, learns: bool) -> int:
        """A restart replays the first rows without learning, and `succeed` then does the work."""
        is_replay = self.learns and not learns
        return self.plan.n_sweeps if is_replay else super()._n_sweeps(learns)

    def _chains_from(self, start: Particle) -> list[Rejuvenator]:
        model, seen, n = self._model(), as_rows(self.backlog.rows()), self.plan.n_chains
        return [MixtureRejuvenator(self.rng, model, self.hyper, seen, start) for _ in range(n)]

    @property
    def learns(self) -> bool:
        return self.alpha is None or len(self.layout.learned) > 0

    @property
    def log_weights(self) -> Floats:  # type: ignore[override]
        return self.particles.log_weights[: self.particles.tally[ALIVE]]

    @property
    def counts(self) -> Ints:
        return self.particles.counts[: self.particles.tally[ALIVE]]

    def slots_of(self, p: int) -> NDArray[np.uint32]:
        return self.particles.members[: self.particles.counts[p], p]

    def clusters_of(self, p: int) -> tuple[Floats, Ints]:
        """A particle's statistics and names, by label."""
        slots = self.slots_of(p)
        stats = self.clusters.tables[slots // WIDTH, : self.layout.n_stats, slots % WIDTH]
        return stats, self.particles.names[slots]

    def _particle_fields(self) -> dict[str, Any]:
        members = self.particles.members[: self.counts.max(), : len(self.counts)]
        n_slots = int(members.max(initial=0)) + 1
        return {
            "stats": statistics_of(self.clusters)[:n_slots],
            "names": self.particles.names[:n_slots].copy(),
            "members": members.copy(),
            "log_weights": self.log_weights.copy(),
        }

    def _restore_particles(self, fields: dict[str, Any]) -> None:
        self._allocate(**fields)

    def _allocate(self, stats: Floats, names: Ints, members: Any, log_weights: Floats) -> None:
        """Caches follow from the statistics alone, so this changes no later result."""
        n, (depth, alive), layout = self.plan.n_particles, members.shape, self.layout
        room, height = len(stats) // 4 + min(n, 2 * len(stats)) + WIDTH, depth + depth // 2 + 4
        n_bytes = 48.0 * (len(stats) + room) * layout.n_stats + (12.0 * height + 120) * n
        require_memory(n_bytes, f"a filter of {n:,} particles")
        self.clusters = layout.clusters(layout.with_learned(self.hyper[1:]), stats, room)
        slots = len(self.clusters.tables) * WIDTH
        s = self.particles = MixtureParticles(
            np.zeros((height, n), np.uint32),
            np.zeros(n, np.int64),
            np.zeros(n),
            np.full(slots, UNNAMED),
            np.array([alive, self.n_names, self.n_rows, depth]),
        )
        s.members[:depth, :alive], s.counts[:alive] = members, np.count_nonzero(members, axis=0)
        s.log_weights[:alive], s.names[: len(names)] = log_weights, names
        vectors = np.zeros((3, slots // WIDTH, WIDTH))
        self.scratch = MixtureScratch(
            weights=np.zeros(n),
            held=vectors[1].reshape(-1),
            scores=vectors[0].reshape(-1),
            vectors=vectors,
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
        rows = self.coming.dithered(self.coming.encode(table), self.n_rows)
        return as_batch(rows, self.layout.n_sparse)

    def take(self, batch: Batch, *, may_learn: bool = True) -> Batch:
        arrivals = []
        for p, (b, part) in enumerate(zip(self.layout.blocks, self.coming.parts, strict=True)):
            if isinstance(part, CategoricalPart) and part.width > b.width:
                codes, firsts = np.unique(batch["x"][:, b.first], return_index=True)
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
        b, part, pool = self.layout.blocks[p], self.coming.parts[p], self._particle_fields()
        assert isinstance(part, CategoricalPart)
        if b.width:
            n, beta = pool["stats"][:, b.stats], self.clusters.hyper[b.hyper]
            old, new = (gammaln(w * beta) - gammaln(w * beta + n) for w in (b.width, b.width + 1))
            log_weights = pool["log_weights"] + (new - old)[pool["members"]].sum(axis=0)
            change = np.logaddexp.reduce(log_weights)
            pool["log_weights"] = np.maximum(log_weights - change, -230.0)
            self.log_evidence += float(change)
        pool["stats"] = np.insert(pool["stats"], b.stats + 1 + b.width, 0.0, axis=1)
        self.layout = self.layout.with_levels({part.columns[0]: part.categories[: b.width + 1]})
        self._restore_particles(pool)

    def _step(self, batch: Batch) -> tuple[Steps, Batch, Floats]:
        seen, n = as_rows(batch), length(batch)
        rows, log_slope = self.layout.warped(self.clusters.hyper, seen)
        rows = latent_cells.writable_copy(self.layout, seen, rows)
        core = (
            self.layout.without_tails(rows)
            if self.layout.has_tails
            else rows._replace(x=rows.x[:0])
        )
        steps = Steps.blank(self.plan.n_particles, np.bincount(rows_of_gaps(seen), minlength=n))
        figures, named, done = np.zeros((n, 3)), np.zeros((n, 2)), 0
        while True:
            state = (self.rng, self.clusters, self.particles, self.scratch, self.hyper[0])
            done = advance(*state, self.plan.greedy, seen, rows, core, done, steps, figures, named)
            self.n_names = int(self.particles.tally[N_NAMES])
            if done == n:
                break
            tally = self.particles.tally
            self._allocate(**self._particle_fields())
            self.particles.tally[:] = tally
        figures[:, SURPRISE] -= self.layout.log_base(seen) + log_slope
        return steps, {"cluster": named[:, 0].astype(np.int64), "probability": named[:, 1]}, figures

    def _chain(
        self, p: int, rows: Batch, choices: NDArray[Any], fills: Floats
    ) -> MixtureRejuvenator:
        start = Particle(choices, fills, self.clusters_of(p))
        return MixtureRejuvenator(self.rng, self._model(), self.hyper, as_rows(rows), start)

    def succeed(self, earlier: "MixtureFilter") -> None:
        """Where all rows can be rejuvenated, its clusters are taken over with their names."""
        labels = earlier.ancestry.paths(np.array([earlier.best]))[0][0]
        names = earlier.clusters_of(earlier.best)[1]
        if not (self.plan.n_sweeps and len(labels) == self.n_rows >= MIN_HALVED):
            return self._inherit_names(labels, names, earlier.n_names)
        fills, self.n_names = self.ancestry.paths(np.array([self.best]))[1][0], earlier.n_names
        start = Particle(labels, fills, (None, names))
        return self._run(self._chains_from(start), self.learns)

    def _inherit_names(self, labels: Ints, names: Ints, n_names: int) -> None:
        found = inherited(
            contingency(labels, self.ancestry.paths(np.array([self.best]))[0][0]), names
        )
        ours = self.clusters_of(self.best)[1][: len(found)]
        self.particles.names[:] = inherit(self.particles.names, self.n_names, ours, found)
        self.n_names = self.particles.tally[N_NAMES] = n_names

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in _WORKING}
        return kept | {"pool": self._particle_fields()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in saved.items() if name != "pool"})
        self.coming = self.layout
        self._allocate(**saved["pool"])
