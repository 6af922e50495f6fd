"""The noisy-OR model for the chain runner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betaln, gammaln

from latentia.inference.concentration import draw_concentration
from latentia.inference.matching import pair_probes
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.features.buffet import draw_alpha, expected_per_alpha
from latentia.models.features.causes import sweep as steps
from latentia.models.features.causes.moves import (
    ALPHA,
    LEAK,
    MISSING,
    PRESENT,
    PREVALENCE,
    STRENGTH,
    STRIDE,
    CauseState,
    revisit_cause,
)
from latentia.models.features.causes.sweep import EDGE, CauseTally
from latentia.priors.seating import Seating

HYPERPARAMETERS = ("alpha", "strength", "leak", "prevalence")
FIRST_CASES = 200  # the warm-up starts on this many cases, and adds the rest by stages
GROWTH = 1.5
GROWING_SHARE = 0.85  # of the warm-up
DISSOLVING_SHARE = 0.5
HELD_SHARE = 0.05  # of the warm-up: the rates stay put until some causes have formed
SPARE_SLOTS = 2 * steps.EXCHANGES + 3


def standardised(values: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Each sign with mean 0 and variance 1, and 0 where it is missing or never varies."""
    seen = values != MISSING
    rates = ((values == PRESENT).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)).astype(np.float32)
    return ((values == PRESENT) - rates) * seen / np.sqrt(np.maximum(rates * (1 - rates), 1e-12))


@dataclass(frozen=True)
class CauseSampler:
    values: NDArray[np.uint8]  # (cases, signs): ABSENT, PRESENT or MISSING
    fixed: dict[str, float]  # the hyperparameters that are not learned
    exclusive: bool

    @cached_property
    def cells(self) -> NDArray[np.uint8]:
        """(signs, cases), shuffled so that the first cases are a fair sample of a sorted file."""
        order = np.arange(len(self.values))
        if len(order) > FIRST_CASES:
            np.random.default_rng(0).shuffle(order)
        return np.ascontiguousarray(self.values[order].T)

    @cached_property
    def log_rates(self) -> NDArray[np.float64]:
        """A CRP is the Poisson process of rates alpha (m - 1)!, given one cause for each sign."""
        n = self.values.shape[1]
        sizes = np.arange(n + 1).clip(min=1)
        return gammaln(sizes) if self.exclusive else betaln(sizes, n - sizes + 1)

    @cached_property
    def affinity(self) -> NDArray[np.float64]:
        """Rows sum to 1, and favour the signs that are correlated with the row's."""
        scores = standardised(self.cells.T[:20_000])
        correlations = (scores.T @ scores).astype(np.float64) / len(scores)
        pull = correlations.clip(min=0).round(3) ** 2 + 0.002
        np.fill_diagonal(pull, 0.0)
        return pull / pull.sum(axis=1, keepdims=True).clip(min=1e-300)

    def budget(self) -> Budget:
        n_cases, n_signs = self.values.shape
        most = int(np.clip(3e8 / ((n_cases + 100) * (n_signs + 20)), 160, 8000))
        warm_up = max(most // 10, 120)
        return Budget(warm_up, max(most // 4, 150), most, draws=500, max_probe_gap=0.2)

    def start(self, rng: Generator, index: int) -> State:
        """No shared causes: each sign has the own causes that give it its rate."""
        n_cases, n_signs = self.values.shape
        seen = (self.values != MISSING).sum(axis=0)
        rates = ((self.values == PRESENT).sum(axis=0) + 0.5) / (seen + 1)
        prevalence = np.clip(np.median(rates), 0.02, 0.3) * rng.uniform(0.4, 0.9)
        guesses = (1.0, rng.uniform(0.7, 0.95), rates.min() * rng.uniform(0.1, 0.5), prevalence)
        hyper = np.array([*map(self.fixed.get, HYPERPARAMETERS, guesses)], dtype=np.float64)
        hyper[STRENGTH:] = hyper[STRENGTH:].clip(EDGE, 1 - EDGE)
        each = math.log1p(-hyper[PREVALENCE] * hyper[STRENGTH])
        own = ((np.log1p(-rates) - math.log1p(-hyper[LEAK])) / each).round().clip(0, 20)
        return {
            "members": np.zeros((0, n_signs), dtype=np.bool_),
            "active": np.zeros((0, 0), dtype=np.bool_),
            "own": np.ones(n_signs, dtype=np.int64) if self.exclusive else own.astype(np.int64),
            "hyperparameters": hyper,
        }

    def open(self, state: State, rng: Generator) -> "CauseChain":
        return CauseChain(self, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.float64]:
        return pair_probes([draw.structure["features"] for draw in draws])


class CauseChain:
    def __init__(self, sampler: CauseSampler, state: State, rng: Generator) -> None:
        self.sampler, self.rng = sampler, rng
        self._build(state)

    def _build(self, state: State) -> None:
        sampler = self.sampler
        (n_signs, all_cases), (count, n_cases) = sampler.cells.shape, state["active"].shape
        slots = count + 2 * SPARE_SLOTS
        members = np.zeros((slots, n_signs), dtype=np.bool_)
        active = np.zeros((slots, all_cases), dtype=np.bool_)
        members[:count], active[:count, :n_cases] = state["members"], state["active"]
        cells = sampler.cells.astype(np.uint16)
        for signs, cases in zip(members[:count], active[:count], strict=True):
            cells[signs] += np.uint16(STRIDE) * cases
        hyper = np.array(state["hyperparameters"], dtype=np.float64)
        self.graph = CauseState(
            cells=cells,
            members=members,
            active=active,
            count=np.array([count], dtype=np.int64),
            own=np.array(state["own"], dtype=np.int64),
            degrees=members.sum(axis=0, dtype=np.int64),
            hyper=hyper,
            spared=np.cumprod([1.0] + [1 - hyper[STRENGTH]] * (slots + 1)),
            log_rates=sampler.log_rates.copy(),
            affinity=np.require(sampler.affinity, requirements=["C", "W"]),
            trades=np.zeros(n_signs, dtype=np.bool_),
            belief=np.zeros((4, all_cases)),
            factors=np.zeros((3, STRIDE * (slots + 1))),
            n_cases=n_cases,
            exclusive=sampler.exclusive,
        )
        self.learned = np.array([name not in sampler.fixed for name in HYPERPARAMETERS])
        self.tally = CauseTally(
            cells=np.zeros((n_signs, STRIDE * (slots + 1)), dtype=np.int64),
            switches=np.zeros(2, dtype=np.int64),
            own=self.graph.own,
            degrees=self.graph.degrees,
            hyper=hyper,
            learned=self.learned.copy(),
            order=np.zeros(slots, dtype=np.int64),
        )
        steps.count_cells(self.graph, self.tally)

    def _admit_cases(self, warm_up: float) -> None:
        """Few cases flatten the posterior as a high temperature would, and cost less."""
        everyone = len(self.sampler.values)
        stages = max(0, math.floor(math.log(everyone / FIRST_CASES, GROWTH)))
        to_come = math.ceil(stages * max(0.0, 1 - warm_up / GROWING_SHARE))
        n_cases = round(everyone / GROWTH**to_come)
        if n_cases > self.graph.n_cases:
            self.graph = self.graph._replace(n_cases=n_cases)
            for k in [*range(self.graph.count[0])] * 4:
                revisit_cause(self.rng, self.graph, k, 0.0)

    def _dissolve_a_union(self) -> None:
        """A cause with the signs of several others holds the cases in which they are on together.

        Exact moves cannot remove it, so the warm-up does. If it is real, it is born again.
        """
        members = self.graph.members[: self.graph.count[0]]
        sizes = members.sum(axis=1)
        inside = (members.astype(np.float32) @ members.T == sizes) & (sizes < sizes[:, None])
        covered = (inside.astype(np.float32) @ members > 0).sum(axis=1)
        for k in np.flatnonzero((covered >= 0.8 * sizes) & (inside.sum(axis=1) > 1))[:1]:
            state = self.state()
            state["active"][inside[k]] |= state["active"][k]
            self._build(state | {n: np.delete(state[n], k, 0) for n in ("members", "active")})

    def sweep(self, warm_up: float) -> None:
        if warm_up < DISSOLVING_SHARE:
            self._dissolve_a_union()
        if self.graph.count[0] + SPARE_SLOTS > len(self.graph.members):
            self._build(self.state())
        if self.graph.n_cases < len(self.sampler.values):
            self._admit_cases(warm_up)
        np.logical_and(self.learned, warm_up >= HELD_SHARE, out=self.tally.learned)
        count = steps.sweep(self.rng, self.graph, self.tally)
        if self.learned[ALPHA]:
            self.redraw_alpha(count)

    def redraw_alpha(self, count: int) -> None:
        hyper, n_signs = self.graph.hyper, len(self.graph.own)
        if self.graph.exclusive:
            shared = self.graph.members[: self.graph.count[0]].sum(axis=1)
            sizes = np.concatenate([shared, self.graph.own]).astype(np.float64)
            hyper[ALPHA] = draw_concentration(self.rng, Seating(hyper[ALPHA], 0.0, 0.0), sizes)
        else:
            hyper[ALPHA] = draw_alpha(self.rng, count, n_signs, 1.0, 1)

    def draw(self) -> Draw:
        graph = self.graph
        n_signs, alpha = len(graph.own), float(graph.hyper[ALPHA])
        signs = np.arange(n_signs)
        alone = signs[:, None] == np.repeat(signs, graph.own)
        features = np.concatenate([graph.members[: graph.count[0]].T, alone], axis=1)
        count = features.shape[1]
        log_prior = graph.log_rates[features.sum(axis=0)].sum() + count * math.log(alpha)
        if graph.exclusive:
            log_prior += math.lgamma(alpha) - math.lgamma(alpha + n_signs)
        else:
            log_prior -= alpha * expected_per_alpha(n_signs, 1.0, 1) + math.lgamma(count + 1)
        hyperparameters = dict(zip(HYPERPARAMETERS, graph.hyper.tolist(), strict=True))
        log_joint = float(log_prior + steps.log_likelihood(self.tally))
        return Draw(log_joint, count, hyperparameters, {"features": features})

    def state(self) -> State:
        graph, count = self.graph, self.graph.count[0]
        return {
            "members": graph.members[:count].copy(),
            "active": graph.active[:count, : graph.n_cases].copy(),
            "own": graph.own.copy(),
            "hyperparameters": graph.hyper.copy(),
        }
