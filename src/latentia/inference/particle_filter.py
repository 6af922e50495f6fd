"""The loop of every particle filter: steps, ancestry, the window and rejuvenation."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.inference.ancestry import NOTED_CELLS, Ancestry, Steps
from latentia.inference.backlog import Backlog, Batch, cut, join, length
from latentia.inference.particles import COUNT, NOVELTY, SURPRISE, UNNAMED, Floats, Ints, resample

FIRST_REJUVENATION = 32  # rows
GROWTH = 0.25  # of the rows, from one rejuvenation to the next
PARTICLES_PER_CHAIN = 25
FIGURES = {"novelty": NOVELTY, "surprise": SURPRISE, "count": COUNT}
FEW_ROWS, MAX_BOOST = 400, 4  # sweeps of fewer rows are cheap, so there are more of them


class Plan(NamedTuple):
    n_particles: int
    greedy: bool
    n_sweeps: int  # of each rejuvenation; 0 for none
    window: int | None

    @property
    def n_chains(self) -> int:
        return math.ceil(self.n_particles / PARTICLES_PER_CHAIN)


class Particle(NamedTuple):
    """One particle with its past: the state of a rejuvenating chain."""

    choices: NDArray[Any]
    fills: Floats
    state: Any


class Rejuvenator(Protocol):
    """A Markov chain that starts at one particle."""

    hyper: Floats

    def sweep(self, learns: bool) -> None:
        """Leave the posterior at `hyper` invariant, or if it `learns`, move `hyper` as well."""

    def particle(self) -> Particle: ...


def inherit(names: Ints, n_names: int, ours: Ints, theirs: Ints) -> Ints:
    """`names`, with each of `ours` replaced by its match among `theirs`, and the rest unnamed."""
    renamed = np.full(n_names + 1, UNNAMED)
    renamed[ours] = theirs
    renamed[UNNAMED] = UNNAMED  # the last entry
    return renamed[names]


def named_in_order(names: Ints, n_names: int) -> tuple[Ints, Ints]:
    """A particle's names, rising, and their places. The unnamed get the next free ones for now."""
    names, unnamed = names.copy(), names == UNNAMED
    names[unnamed] = n_names + np.arange(unnamed.sum())
    return np.sort(names), np.argsort(names)


class ParticleFilter:
    """All particles share the hyperparameters. A model fills in the methods that raise."""

    hyper: Floats
    log_weights: Floats  # of the living particles; their exponentials sum to 1

    def __init__(self, plan: Plan, rng: Generator) -> None:
        self.plan, self.rng = plan, rng
        self.n_rows, self.n_names, self.log_evidence = 0, 0, 0.0
        self.due = FIRST_REJUVENATION  # when the next rejuvenation is
        self.ancestry, self.backlog = Ancestry(plan.window), Backlog(plan.window)

    @property
    def learns(self) -> bool:
        """Whether any hyperparameter is left to the data."""
        raise NotImplementedError

    def _step(self, batch: Batch) -> tuple[Steps, Batch, Floats]:
        """Move the particles past these rows. Returns their choices, and names and figures."""
        raise NotImplementedError

    def _chain(self, p: int, rows: Batch, choices: NDArray[Any], fills: Floats) -> Rejuvenator:
        raise NotImplementedError

    def _typical_hyper(self, visited: list[Floats]) -> Floats:
        return np.median(visited, axis=0)

    def _learn(self, chains: list[Rejuvenator], n_sweeps: int) -> list[Rejuvenator]:
        """Revise `hyper` with so many sweeps of each chain. Returns the chains to go on."""
        visited = []
        for chain in chains:
            for _ in range(n_sweeps):
                chain.sweep(True)
                visited.append(chain.hyper.copy())
        self.hyper = self._typical_hyper(visited)
        return chains

    def _install(self, states: list[Any]) -> None:
        """Make these the particles, with equal weights."""
        raise NotImplementedError

    def _particle_fields(self) -> dict[str, Any]:
        """The particles as named arrays, with no spare room."""
        raise NotImplementedError

    def _restore_particles(self, fields: dict[str, Any]) -> None:
        raise NotImplementedError

    def start(self, table: Any) -> None:
        """Set `hyper` from the first rows, and begin with particles that have taken none."""
        raise NotImplementedError

    def encode(self, table: Any) -> Batch:
        """Check some rows and put them in the kernels' form, without changing the filter."""
        raise NotImplementedError

    def succeed(self, earlier: Any) -> None:
        """Take over the names of another filter that has seen the same rows."""
        raise NotImplementedError

    def sections(self, with_data: bool) -> dict[str, Any]:
        """Its part of a model file, but for the rows in `backlog`."""
        return {
            "filter": {
                "generator": self.rng,
                "hyperparameters": self.hyper,
                "n_rows": self.n_rows,
                "n_names": self.n_names,
                "log_evidence": self.log_evidence,
                "next_rejuvenation": self.due,
            },
            "particles": self._particle_fields(),
            "ancestry": self.ancestry.fields(with_fills=with_data),
        }

    def restore(self, sections: dict[str, Any], rows: Batch) -> None:
        own = sections["filter"]
        self.hyper, self.log_evidence = own["hyperparameters"], own["log_evidence"]
        self.n_rows, self.n_names = own["n_rows"], own["n_names"]
        self.due = own["next_rejuvenation"]
        self.ancestry = Ancestry.from_fields(self.plan.window, sections["ancestry"])
        self.backlog.batches = [rows] if rows else []
        self._restore_particles(sections["particles"])

    @property
    def weights(self) -> Floats:
        weights = np.exp(self.log_weights)
        return weights / weights.sum()

    @property
    def best(self) -> int:
        return int(self.log_weights.argmax())

    def take(self, batch: Batch, *, may_learn: bool = True) -> Batch:
        """Nothing here depends on where a batch ends."""
        reports, done, plan = [], 0, self.plan
        while done < length(batch):
            size = min(length(batch) - done, max(1, NOTED_CELLS // max(plan.n_particles, 16)))
            if plan.n_sweeps:
                if self.n_rows == self.due:
                    self._rejuvenate(may_learn and self.learns)
                size = min(size, self.due - self.n_rows)
            part = cut(batch, done, done + size)
            steps, report, figures = self._step(part)
            report |= {name: figures[:, j] for name, j in FIGURES.items()}
            self.ancestry.extend(steps)
            if plan.n_sweeps:
                self.backlog.append(part)
            terms = np.append(self.log_evidence, -report["surprise"])
            self.log_evidence = float(terms.cumsum()[-1])  # one by one, unlike `sum`
            self.n_rows, done = self.n_rows + size, done + size
            reports.append(report)
        return join(reports)

    def resampled(self, n: int, rng: Generator) -> Ints:
        """n particles that stand for all, with equal weights."""
        chosen = np.empty(n, np.int64)
        resample(rng, self.weights, chosen)
        return chosen

    def _rejuvenate(self, learns: bool) -> None:
        """The rows grow by a fixed share from one to the next, so each row's work is bounded."""
        rows, starts = self.backlog.rows(), self.resampled(self.plan.n_chains, self.rng)
        paths = zip(starts, *self.ancestry.paths(starts), strict=True)
        self._run([self._chain(p, rows, choices, fills) for p, choices, fills in paths], learns)
        self.due += math.ceil(min(GROWTH * self.n_rows, (self.plan.window or math.inf) / 2))

    def _n_sweeps(self, learns: bool) -> int:
        return self.plan.n_sweeps * int(np.clip(FEW_ROWS // self.n_rows, 1, MAX_BOOST))

    def _run(self, chains: list[Rejuvenator], learns: bool) -> None:
        """Make the chains' later draws the particles.

        A few long chains mix better than many short ones (Dau and Chopin 2022).
        """
        plan, found = self.plan, []
        n_sweeps = self._n_sweeps(learns)
        if learns and n_sweeps > 1:
            chains, n_sweeps = self._learn(chains, n_sweeps // 2), n_sweeps - n_sweeps // 2
        for chain in chains:
            chain.hyper = self.hyper
            for left in reversed(range(n_sweeps)):
                chain.sweep(False)
                if left < min(plan.n_particles // len(chains), max(1, plan.n_sweeps // 2)):
                    found.append(chain.particle())
        choices, fills, states = zip(*found, strict=True)
        self.ancestry.replace(np.array(choices), np.array(fills))
        self._install(list(states))
