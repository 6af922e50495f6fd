"""What a model gives the chain runner: a state, a step and a way to record a draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

# The least that fixes a chain's position: arrays and numbers, with no caches or scratch space.
# It is saved in model files and sent to Dask workers.
State = dict[str, Any]


class Draw(NamedTuple):
    """One kept draw. It owns its arrays. All draws of a run have the same keys and ranks."""

    log_joint: float
    size: int  # clusters, topics, nodes or features
    hyperparameters: dict[str, Any]
    structure: dict[str, NDArray[Any]]  # "assignments", "paths" or "features", and any others

    @property
    def nbytes(self) -> int:
        values = (*self.structure.values(), *self.hyperparameters.values())
        return sum(getattr(value, "nbytes", 8) for value in values)


@dataclass(frozen=True)
class Budget:
    """How long a run that is left alone takes, per chain.

    It follows from the size of the data and never from the clock, so that a seed fixes the draws.
    """

    warm_up: int  # sweeps that may use inexact moves, and are never kept
    min_sweeps: int  # the first test of agreement comes here
    max_sweeps: int
    draws: int = 250  # thinning keeps between half this number and this number
    max_probe_gap: float = 0.3
    max_r_hat: float = 1.05
    min_ess: float = 100.0
    max_sweeps_times_count: float = math.inf  # for a model whose sweeps cost more as it finds more
    max_sweeps_needed: float = math.inf  # a run stops once its effective draws call for more
    patient_sweeps: int = 0  # but not before these
    tests_each_value: bool = False  # of a hyperparameter that has one for each column or level

    def with_limits(self, max_r_hat: float | None, min_ess: float | None) -> "Budget":
        """Under the user's limits. Stricter ones bring the sweeps and the draws to reach them.

        R-hat exceeds 1 by about the inverse of the effective draws, so both limits scale alike.
        """
        is_stated = bool(max_r_hat or min_ess)
        max_r_hat, min_ess = max_r_hat or self.max_r_hat, min_ess or self.min_ess
        stricter = max(1.0, min_ess / self.min_ess, (self.max_r_hat - 1) / (max_r_hat - 1))
        return replace(
            self,
            max_r_hat=max_r_hat,
            min_ess=min_ess,
            tests_each_value=is_stated,
            draws=round(self.draws * stricter),
            max_sweeps=round(self.max_sweeps * (2 * stricter - 1)),
            max_sweeps_times_count=self.max_sweeps_times_count * (2 * stricter - 1),
            max_sweeps_needed=self.max_sweeps_needed * (2 * stricter - 1),
        )


class Chain(Protocol):
    """A state with its working memory. It is rebuilt every few sweeps, which also ends drift."""

    def sweep(self, warm_up: float) -> None:
        """Step once. `warm_up` is the share of the warm-up done: from 1 on, moves are exact."""

    def draw(self) -> Draw:
        """Record the present position, without using the generator or changing the chain."""

    def state(self) -> State: ...


class Sampler(Protocol):
    """A model with its data. Threads share it, so it never changes, and it can be pickled."""

    def budget(self) -> Budget: ...

    def start(self, rng: Generator, index: int) -> State:
        """A first state for chain number `index`. Chains should start in different places."""

    def open(self, state: State, rng: Generator) -> Chain:
        """A chain at this state, which it must not change in place."""

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        """(draws, probes): label-free values from 0 to 1, such as "rows i and j are together".

        The chains agree only if their means of each probe do.
        """
