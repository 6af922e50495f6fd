"""The noisy-OR model for the chain runner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betaln, expit, gammaln, logit

from latentia.inference.concentration import draw_concentration
from latentia.inference.matching import pair_probes
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.features.buffet import draw_alpha, expected_per_alpha
from latentia.models.features.causes.hyperparameters import EDGE, MEDIAN_SPREAD, log_given_graph
from latentia.models.features.causes.state import (
    ABSENT,
    ALPHA,
    BLOCK_SIZE,
    LEAK,
    MISSING,
    PRESENT,
    PREVALENCE,
    STRENGTH,
    CauseState,
    rebuild,
)
from latentia.models.features.causes.sweep import PAIR_MOVES, sweep
from latentia.priors.seating import Seating

HYPERPARAMETERS = ("alpha", "strength", "leak", "prevalence")
FIRST_CASES = 200  # the warm-up starts on this many cases, and adds the rest by stages
GROWTH = 1.5
SETTLING = 4  # rounds of the activations alone, after each stage
GROWING_SHARE = 0.85  # of the warm-up
PRUNING_SHARE = 0.95
HELD_SHARE = 0.05  # the typical values stay put until some causes have formed
EXCHANGES, WARM_UP_EXCHANGES = 8, 20  # in each sweep
SPARE_SLOTS = WARM_UP_EXCHANGES + PAIR_MOVES + 3
_BY_CAUSE = ("members", "strengths", "prevalences")


def _standardised(values: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Each sign with mean 0 and variance 1, and 0 where it is missing or never varies."""
    seen = values != MISSING
    rates = ((values == PRESENT).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)).astype(np.float32)
    return ((values == PRESENT) - rates) * seen / np.sqrt(np.maximum(rates * (1 - rates), 1e-12))


@dataclass(frozen=True)
class CauseSampler:
    values: NDArray[np.uint8]  # (cases, signs): ABSENT, PRESENT or MISSING
    fixed: dict[str, float]  # the hyperparameters that are not learned
    exclusive: bool
    individual: Sequence[str] = ()  # those that differ between links, signs or causes

    @cached_property
    def cells(self) -> NDArray[np.uint8]:
        """(signs, cases), shuffled so that the first cases are a fair sample of a sorted file."""
        order = np.arange(len(self.values))
        if len(order) > FIRST_CASES:
            np.random.default_rng(0).shuffle(order)
        return np.ascontiguousarray(self.values[order].T)

    @cached_property
    def listed(self) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """The cases in which each sign is not absent, and where each sign's begin."""
        counts = np.count_nonzero(self.cells != ABSENT, axis=1)
        cases = [np.flatnonzero(cells != ABSENT).astype(np.uint32) for cells in self.cells]
        return np.concatenate(cases), (counts.cumsum() - counts).astype(np.int64)

    def n_listed(self, n_cases: int) -> NDArray[np.int64]:
        return np.array([np.count_nonzero(c[:n_cases] != ABSENT) for c in self.cells], np.int64)

    @cached_property
    def log_rates(self) -> NDArray[np.float64]:
        """A CRP is the Poisson process of rates alpha (m - 1)!, given one cause for each sign."""
        n = self.values.shape[1]
        sizes = np.arange(n + 1).clip(min=1)
        return gammaln(sizes) if self.exclusive else betaln(sizes, n - sizes + 1)

    @cached_property
    def affinity(self) -> NDArray[np.float64]:
        """Rows sum to 1, and favour the signs that are correlated with the row's."""
        scores = _standardised(self.cells.T[:20_000])
        correlations = (scores.T @ scores).astype(np.float64) / len(scores)
        pull = correlations.clip(min=0).round(3) ** 2 + 0.002
        np.fill_diagonal(pull, 0.0)
        return pull / pull.sum(axis=1, keepdims=True).clip(min=1e-300)

    def budget(self) -> Budget:
        n_cases, n_signs = self.values.shape
        most = int(np.clip(3e8 / ((n_cases + 100) * (n_signs + 20)), 160, 8000))
        warm_up = min(max(most // 3, 100), 250)
        return Budget(
            warm_up=warm_up,
            min_sweeps=min(3 * warm_up, most),
            max_sweeps=most,
            draws=500,
            max_probe_gap=0.2,
            max_sweeps_times_count=30_000,
        )

    def start(self, rng: Generator, index: int) -> State:
        """No shared causes: each sign has the leak, or the own causes, that give it its rate."""
        n_signs = self.values.shape[1]
        seen = (self.values != MISSING).sum(axis=0)
        rates = ((self.values == PRESENT).sum(axis=0) + 0.5) / (seen + 1)
        prevalence = np.clip(np.median(rates), 0.02, 0.3) * rng.uniform(0.4, 0.9)
        leak = (np.median if "leak" in self.individual else np.min)(rates) * rng.uniform(0.1, 0.5)
        guesses = (1.0, rng.uniform(0.7, 0.95), leak, prevalence)
        hyper = np.array([*map(self.fixed.get, HYPERPARAMETERS, guesses)], dtype=np.float64)
        hyper[STRENGTH:] = hyper[STRENGTH:].clip(EDGE, 1 - EDGE)
        each = math.log1p(-hyper[PREVALENCE] * hyper[STRENGTH])
        own = ((np.log1p(-rates) - math.log1p(-hyper[LEAK])) / each).round().clip(0, 20)
        if self.exclusive or "leak" in self.individual:
            own[:] = self.exclusive
        return {
            "members": np.zeros((0, n_signs), dtype=np.bool_),
            "strengths": np.zeros((0, n_signs)),
            "prevalences": np.zeros(0),
            "active": np.zeros((0, 0), dtype=np.bool_),
            "leaks": logit(rates),
            "own": own.astype(np.int64),
            "hyperparameters": hyper,
            "spreads": MEDIAN_SPREAD * np.isin(HYPERPARAMETERS, self.individual),
        }

    def open(self, state: State, rng: Generator) -> "CauseChain":
        return CauseChain(self, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.float64]:
        return pair_probes([draw.structure["features"] for draw in draws])


class CauseChain:
    def __init__(self, sampler: CauseSampler, state: State, rng: Generator) -> None:
        self.sampler, self.rng = sampler, rng
        self.learned = np.array([name not in sampler.fixed for name in HYPERPARAMETERS])
        self.log_density: float | None = None
        self._build(state)

    def _build(self, state: State) -> None:
        sampler = self.sampler
        (n_signs, all_cases), (count, n_cases) = sampler.cells.shape, state["active"].shape
        slots = count + SPARE_SLOTS + 8
        spare = [(0, slots - count), (0, 0)]
        self.graph = CauseState(
            **{name: np.pad(state[name], spare[: state[name].ndim]).copy() for name in _BY_CAUSE},
            cells=np.require(sampler.cells, requirements=["C", "W"]),
            listed=np.require(sampler.listed[0], requirements=["C", "W"]),
            starts=sampler.listed[1].copy(),
            n_listed=sampler.n_listed(n_cases),
            spared=np.ones((n_signs, all_cases)),
            active=np.pad(state["active"], [spare[0], (0, all_cases - n_cases)]).copy(),
            count=np.array([count], dtype=np.int64),
            leaks=np.array(state["leaks"], dtype=np.float64),
            own=np.array(state["own"], dtype=np.int64),
            hyper=np.array(state["hyperparameters"], dtype=np.float64),
            spreads=np.array(state["spreads"], dtype=np.float64),
            log_rates=sampler.log_rates.copy(),
            affinity=np.require(sampler.affinity, requirements=["C", "W"]),
            trades=np.zeros(n_signs, dtype=np.bool_),
            odds=np.ones(all_cases),
            chances=np.zeros(all_cases),
            slopes=np.zeros((3, all_cases)),
            factors=np.ones(2**BLOCK_SIZE),
            block=np.zeros(BLOCK_SIZE, dtype=np.int64),
            weights=np.zeros((2**BLOCK_SIZE, all_cases)),
            n_cases=n_cases,
            exclusive=sampler.exclusive,
        )
        self.scratch = np.zeros(slots, dtype=np.int64), np.zeros(slots)

    def _admit_cases(self, warm_up: float) -> bool:
        """Whether any were added. Few cases flatten the posterior, as a high temperature would."""
        everyone = len(self.sampler.values)
        stages = max(0, math.floor(math.log(everyone / FIRST_CASES, GROWTH)))
        to_come = math.ceil(stages * max(0.0, 1 - warm_up / GROWING_SHARE))
        n_cases = round(everyone / GROWTH**to_come)
        if has_grown := n_cases > self.graph.n_cases:
            self.graph = self.graph._replace(
                n_cases=n_cases, n_listed=self.sampler.n_listed(n_cases)
            )
        return has_grown

    def sweep(self, warm_up: float) -> None:
        if self.graph.count[0] + SPARE_SLOTS > len(self.graph.members):
            self._build(self.state())
        has_grown = self.graph.n_cases < len(self.sampler.values) and self._admit_cases(warm_up)
        learned = self.learned & (warm_up >= HELD_SHARE)
        prune = warm_up < PRUNING_SHARE and not self.sampler.exclusive
        exchanges = WARM_UP_EXCHANGES if warm_up < 1 else EXCHANGES
        self.log_density = sweep(
            self.rng, self.graph, learned, *self.scratch, exchanges, prune, SETTLING * has_grown
        )
        if self.learned[ALPHA]:
            self.redraw_alpha()

    @property
    def _min_members(self) -> int:
        """A leak for each sign stands for the causes of that sign alone."""
        return 2 if "leak" in self.sampler.individual else 1

    def redraw_alpha(self) -> None:
        hyper, n_signs = self.graph.hyper, len(self.graph.own)
        if self.graph.exclusive:
            shared = self.graph.members[: self.graph.count[0]].sum(axis=1)
            sizes = np.concatenate([shared, self.graph.own]).astype(np.float64)
            hyper[ALPHA] = draw_concentration(self.rng, Seating(hyper[ALPHA], 0.0, 0.0), sizes)
        else:
            count = int(self.graph.count[0] + self.graph.own.sum())
            hyper[ALPHA] = draw_alpha(self.rng, count, n_signs, 1.0, self._min_members)

    def _log_joint(self, sizes: NDArray[np.int64]) -> float:
        graph = self.graph
        n_signs, alpha = len(graph.own), float(graph.hyper[ALPHA])
        total = graph.log_rates[sizes].sum() + len(sizes) * math.log(alpha)
        if graph.exclusive:
            total += math.lgamma(alpha) - math.lgamma(alpha + n_signs)
        else:
            total -= alpha * expected_per_alpha(n_signs, 1.0, self._min_members)
            total -= math.lgamma(len(sizes) + 1)
        if self.log_density is None:  # no sweep has run since the chain was opened
            rebuild(graph)
            return float(total + log_given_graph(graph))
        return float(total + self.log_density)

    def draw(self) -> Draw:
        """The shared causes come first, by falling effect, which suits inference about cases."""
        graph, individual = self.graph, self.sampler.individual
        members, strengths, prevalences = (getattr(graph, n)[: graph.count[0]] for n in _BY_CAUSE)
        strengths, prevalences = expit(strengths), expit(prevalences)
        order = np.argsort(-(members * strengths).sum(axis=1) * prevalences, kind="stable")
        signs = np.arange(len(graph.own))
        features = np.hstack([members[order].T, signs[:, None] == np.repeat(signs, graph.own)])
        hyperparameters = dict(zip(HYPERPARAMETERS, graph.hyper.tolist(), strict=True))
        values = {
            "strength": strengths[order][members[order]],
            "leak": expit(graph.leaks),
            "prevalence": prevalences[order],
        }
        for name in individual:
            hyperparameters[f"{name}_spread"] = float(graph.spreads[HYPERPARAMETERS.index(name)])
        structure = {"features": features} | {name: values[name] for name in individual}
        log_joint = self._log_joint(features.sum(axis=0))
        return Draw(log_joint, features.shape[1], hyperparameters, structure)

    def state(self) -> State:
        graph, count = self.graph, self.graph.count[0]
        return {name: getattr(graph, name)[:count].copy() for name in _BY_CAUSE} | {
            "active": graph.active[:count, : graph.n_cases].copy(),
            "leaks": graph.leaks.copy(),
            "own": graph.own.copy(),
            "hyperparameters": graph.hyper.copy(),
            "spreads": graph.spreads.copy(),
        }
