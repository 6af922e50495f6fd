"""Additive clustering of choices among triplets, for the chain runner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from latentia.inference.matching import pair_probes
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.features.similarity import choice_moves
from latentia.models.features.similarity.choice_moves import ChoiceState
from latentia.models.features.similarity.hyperparameters import (
    PRIOR_NAMES,
    log_prior_of_features,
    log_rates_by_size,
)
from latentia.models.features.similarity.sampler import ANNEALED_SHARE

EXCHANGES = 32  # in each sweep
HOTTEST_OFFERS = 5.0  # The warm-up begins as if each pair had been offered only so many times.


def offered_pairs(trials: NDArray[np.int64], n_items: int, odd_one_out: bool) -> NDArray[np.int64]:
    """(trials, 2 or 3): the numbers of the pairs that each trial offers, the chosen one first."""
    ends = trials[:, [[0, 1], [0, 2], [1, 2]][: 2 + odd_one_out]]
    return ends.min(axis=2) * n_items + ends.max(axis=2)


def choice_probabilities(
    similarities: NDArray[np.float64], pairs: NDArray[np.int64]
) -> NDArray[np.float64]:
    """The probability of each of the `offered_pairs`, under one matrix of similarities."""
    return softmax(similarities.ravel()[pairs], axis=1)


class Offers(NamedTuple):
    """The trials, sorted by the pairs that they offer. `ChoiceState` explains the fields."""

    wins: NDArray[np.float64]
    starts: NDArray[np.uint32]
    rivals: NDArray[np.uint32]


@dataclass(frozen=True)
class ChoiceSampler:
    pairs: NDArray[np.int64]  # from `offered_pairs`
    n_items: int
    fixed: dict[str, float]  # the hyperparameters that are not learned

    @cached_property
    def offers(self) -> Offers:
        n_offered, n_pairs = self.pairs.shape[1], self.n_items**2
        turns = np.vstack([np.roll(self.pairs, -turn, axis=1) for turn in range(n_offered)])
        turns = np.pad(turns[np.argsort(turns[:, 0], kind="stable")], [(0, 0), (0, 3 - n_offered)])
        return Offers(
            wins=np.bincount(self.pairs[:, 0], minlength=n_pairs).astype(np.float64),
            starts=np.searchsorted(turns[:, 0], np.arange(n_pairs + 1)).astype(np.uint32),
            rivals=np.ascontiguousarray(turns[:, 1:], dtype=np.uint32),
        )

    @property
    def log_heat(self) -> float:
        """Minus the log of the likelihood's power at the start of the warm-up."""
        return max(0.0, math.log(self.pairs.size / math.comb(self.n_items, 2) / HOTTEST_OFFERS))

    def budget(self) -> Budget:
        most = int(np.clip(8e7 / (self.pairs.size + self.n_items**2), 300, 6000))
        warm_up = min(most // 2, 250)
        return Budget(warm_up, min(3 * warm_up, most), most, draws=500, max_probe_gap=0.2)

    def start(self, rng: Generator, index: int) -> State:
        """No features. Annealing in the warm-up takes each chain its own way."""
        return {
            "members": np.zeros((0, self.n_items), dtype=np.bool_),
            "weights": np.zeros(0),
            "hyperparameters": np.array([self.fixed.get(name, 1.0) for name in PRIOR_NAMES]),
        }

    def open(self, state: State, rng: Generator) -> "ChoiceChain":
        return ChoiceChain(self, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.float64]:
        return pair_probes([draw.structure["features"] for draw in draws])


class ChoiceChain:
    def __init__(self, sampler: ChoiceSampler, state: State, rng: Generator) -> None:
        self.sampler, self.rng = sampler, rng
        self.position = self._build(state)

    def _build(self, state: State) -> ChoiceState:
        members, weights = np.asarray(state["members"]), np.asarray(state["weights"], np.float64)
        (count, n), spare = members.shape, 2 * EXCHANGES + 2
        appeals = np.exp((members.T * weights) @ members).ravel()
        appeals[0], offers = 0.0, self.sampler.offers
        return ChoiceState(
            wins=offers.wins.copy(),
            starts=offers.starts.copy(),
            rivals=np.require(offers.rivals, requirements=["C", "W"]),
            appeals=appeals,
            members=np.ascontiguousarray(np.pad(members, [(0, spare), (0, 0)])),
            weights=np.pad(weights, (0, spare)),
            count=np.array([count], dtype=np.int64),
            hyper=np.array(state["hyperparameters"], dtype=np.float64),
            learned=np.array([name not in self.sampler.fixed for name in PRIOR_NAMES]),
            log_rates=log_rates_by_size(n),
            listed=np.zeros(n, dtype=np.int64),
            pulls=np.zeros(n),
            order=np.zeros(count + spare, dtype=np.int64),
            power=1.0,
        )

    def sweep(self, warm_up: float) -> None:
        if self.position.count[0] + EXCHANGES + 2 > len(self.position.order):
            self.position = self._build(self.state())
        power = math.exp(-self.sampler.log_heat * max(0.0, 1 - warm_up / ANNEALED_SHARE))
        choice_moves.sweep(self.rng, self.position._replace(power=power), EXCHANGES)

    def log_likelihood(self) -> float:
        appeals = self.position.appeals[self.sampler.pairs]
        return float(np.log(appeals[:, 0] / appeals.sum(axis=1)).sum())

    def draw(self) -> Draw:
        members, weights, hyper = self.state().values()
        log_joint = self.log_likelihood() + log_prior_of_features(members, weights, hyper)
        hyperparameters = dict(zip(PRIOR_NAMES, hyper.tolist(), strict=True))
        structure = {"features": members.T.copy(), "weights": weights}
        return Draw(log_joint, len(weights), hyperparameters, structure)

    def state(self) -> State:
        count = self.position.count[0]
        return {
            "members": self.position.members[:count].copy(),
            "weights": self.position.weights[:count].copy(),
            "hyperparameters": self.position.hyper.copy(),
        }
