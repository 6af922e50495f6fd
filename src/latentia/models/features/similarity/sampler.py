"""Additive clustering for the chain runner. One chain is a whole set of replicas."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.inference.sampler import Budget, Draw, State
from latentia.models.features.similarity import tempering
from latentia.models.features.similarity.hyperparameters import (
    PRIOR_NAMES,
    log_prior_of_features,
    log_rates_by_size,
)
from latentia.models.features.similarity.tempering import Replicas

HYPERPARAMETERS = (*PRIOR_NAMES, "sigma")
HOTTEST_SIGMA = 0.52  # in standard deviations: at this noise, features come and go freely
LEVEL_SPACING = 3.0  # the log ratio of neighbouring powers, times the root of the number of pairs
ANNEALED_SHARE = 0.7  # of the warm-up
MAX_PROBES = 100


def feature_keys(features: NDArray[np.bool_]) -> list[bytes]:
    """A hashable name for each column, the same for the same members."""
    packed = np.packbits(features.T, axis=1)
    joined, width = packed.tobytes(), packed.shape[1]
    return [joined[start : start + width] for start in range(0, len(joined), width)]


@dataclass(frozen=True)
class AdditiveSampler:
    similarities: NDArray[np.float64]  # symmetric; NaN on the diagonal and where missing
    fixed: dict[str, float]  # the hyperparameters that are not learned
    centre: float | None  # the constant's prior mean; None for no constant
    unit: float  # the scale of the priors
    tempered: bool = True

    @cached_property
    def observed(self) -> NDArray[np.float64]:
        return np.ascontiguousarray(~np.isnan(self.similarities), dtype=np.float64)

    @cached_property
    def scaled(self) -> NDArray[np.float64]:
        return np.nan_to_num((self.similarities - (self.centre or 0.0)) / self.unit)

    @cached_property
    def log_rates(self) -> NDArray[np.float64]:
        return log_rates_by_size(len(self.similarities))

    @cached_property
    def units(self) -> NDArray[np.float64]:
        return np.array([1.0, 1.0, self.unit, self.unit])

    @cached_property
    def first_hyperparameters(self) -> NDArray[np.float64]:
        medians = [1.0, 1.0, 1.0, tempering.SIGMA_FRACTION]
        given = np.array([self.fixed.get(name, np.nan) for name in HYPERPARAMETERS])
        return np.where(np.isnan(given), medians, given / self.units)

    @cached_property
    def log_heat(self) -> float:
        """Minus the log of the power at which the replicas mix with ease."""
        return max(0.0, 2 * math.log(HOTTEST_SIGMA / self.first_hyperparameters[tempering.SIGMA]))

    @cached_property
    def powers(self) -> NDArray[np.float64]:
        """Many temperatures are of no use to a large matrix: replicas would never cross them."""
        n = len(self.similarities)
        spacing = LEVEL_SPACING / math.sqrt(max(1.0, self.observed.sum() / 2))
        most = 1 if not self.tempered else 16 if n <= 24 else 8 if n <= 48 else 3
        return np.exp(-spacing * np.arange(min(most, 1 + round(self.log_heat / spacing))))

    @property
    def rounds(self) -> int:
        """In each sweep: enough that a call from Python costs little beside them."""
        return 16 if 6 <= len(self.similarities) <= 24 else 2

    @property
    def exchanges(self) -> int:
        """For each replica in each round."""
        return min(max(6, len(self.similarities) // 3), 32)

    def budget(self) -> Budget:
        n = len(self.similarities)
        work = self.rounds * len(self.powers) * n * (1 + (n / 24) ** 2)
        most = int(np.clip(max(1e7 / work, min(800, 3e7 / n**2)), 150, 8000))
        warm_up, least = min(max(most // 12, 75), 200), min(max(most // 4, 120), 600)
        return Budget(warm_up, least, most, draws=1000, max_probe_gap=0.1)

    def start(self, rng: Generator, index: int) -> State:
        """No features. Annealing in the warm-up takes each replica its own way."""
        levels = len(self.powers)
        return {
            "members": np.zeros((0, len(self.similarities)), dtype=np.bool_),
            "weights": np.zeros(0),
            "counts": np.zeros(levels, dtype=np.int64),
            "hyperparameters": np.tile(self.first_hyperparameters, (levels, 1)),
            "constant": 0.0,
        }

    def open(self, state: State, rng: Generator) -> "AdditiveChain":
        return AdditiveChain(self, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.float64]:
        """Whether each of the commonest features is present."""
        present = [dict.fromkeys(feature_keys(draw.structure["features"])) for draw in draws]
        common = Counter(key for keys in present for key in keys).most_common(MAX_PROBES)
        return np.array([[key in keys for key, _ in common] for keys in present], dtype=np.float64)


class AdditiveChain:
    def __init__(self, sampler: AdditiveSampler, state: State, rng: Generator) -> None:
        self.sampler, self.rng, self.constant = sampler, rng, float(state["constant"])
        self.spare = sampler.rounds * sampler.exchanges + 2
        self.replicas = self._build(state)

    def _build(self, state: State) -> Replicas:
        sampler, counts = self.sampler, np.array(state["counts"], dtype=np.int64)
        n, levels, slots = len(sampler.observed), len(counts), 2 * (counts.max() + self.spare)
        used = np.arange(slots) < counts[:, None]
        members, weights = np.zeros((levels, slots, n), dtype=np.bool_), np.zeros((levels, slots))
        members[used], weights[used] = state["members"], state["weights"]
        residuals = np.empty((levels, n, n))
        for r, count in enumerate(counts):
            fit = (members[r, :count].T * weights[r, :count]) @ members[r, :count]
            residuals[r] = (sampler.scaled - fit) * sampler.observed
        return Replicas(
            observed=sampler.observed.copy(),
            residuals=residuals,
            sums=np.column_stack([residuals.sum(axis=(1, 2)), (residuals**2).sum(axis=(1, 2))]) / 2,
            members=members,
            weights=weights,
            counts=counts.reshape(levels, 1),
            hyper=np.array(state["hyperparameters"], dtype=np.float64),
            learned=np.array([name not in sampler.fixed for name in HYPERPARAMETERS]),
            by_level=np.arange(levels, dtype=np.int64),
            powers=sampler.powers.copy(),
            log_rates=sampler.log_rates.copy(),
            links=np.zeros((2, n)),
            listed=np.zeros(n, dtype=np.uint32),
            order=np.zeros(slots, dtype=np.int64),
            n_pairs=float(sampler.observed.sum() / 2),
            constant_variance=0.0 if sampler.centre is None else tempering.CONSTANT_SD**2,
        )

    def sweep(self, warm_up: float) -> None:
        if self.replicas.counts.max() + self.spare > len(self.replicas.order):
            self.replicas = self._build(self.state())
        floor = math.exp(-self.sampler.log_heat * max(0.0, 1 - warm_up / ANNEALED_SHARE))
        np.minimum(self.sampler.powers, floor, out=self.replicas.powers)
        self.constant = tempering.sweep(
            self.rng, self.replicas, self.sampler.rounds, self.sampler.exchanges
        )

    def draw(self) -> Draw:
        sampler, replicas = self.sampler, self.replicas
        cold = replicas.by_level[0]
        count = int(replicas.counts[cold, 0])
        members, weights = replicas.members[cold, :count], replicas.weights[cold, :count]
        sigma = float(replicas.hyper[cold, tempering.SIGMA])
        log_joint = tempering.log_likelihood(replicas, cold, 1.0, sigma)
        log_joint += log_prior_of_features(members, weights, replicas.hyper[cold])
        values = (replicas.hyper[cold] * sampler.units).tolist()
        hyperparameters = dict(zip(HYPERPARAMETERS, values, strict=True)) | sampler.fixed
        hyperparameters["constant"] = (sampler.centre or 0.0) + self.constant * sampler.unit
        structure = {"features": members.T.copy(), "weights": weights * sampler.unit}
        return Draw(float(log_joint), count, hyperparameters, structure)

    def state(self) -> State:
        """The replicas from the coldest up, with their features end to end."""
        replicas, levels = self.replicas, self.replicas.by_level
        used = np.arange(len(replicas.order)) < replicas.counts[levels]
        return {
            "members": replicas.members[levels][used],
            "weights": replicas.weights[levels][used],
            "counts": replicas.counts[levels, 0],
            "hyperparameters": replicas.hyper[levels],
            "constant": self.constant,
        }
