"""Features under correlated noise, as the chain runner sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.inference.sampler import Budget, Draw, State
from latentia.models.features.correlated.gaps import redraw_incomplete_rows
from latentia.models.features.correlated.pilot import PLAIN_RATIO
from latentia.models.features.correlated.state import CorrelatedProblem, CorrelatedState
from latentia.models.features.linear.sampler import (
    LinearChain,
    LinearSampler,
    budget_for,
    feature_probes,
)
from latentia.models.features.linear.statistics import SIGMA_X, Matrix


def _with_scores(state: State, imputed: Matrix) -> State:
    """Sigma is no part of a state, as each sweep begins by drawing it."""
    kept = {name: state[name] for name in ("values", "hyper", "scales", "scale_spread")}
    return kept | {"imputed": imputed}


class CorrelatedChain(LinearChain):
    current: CorrelatedState

    def __init__(self, sampler: "CorrelatedSampler", state: State, rng: Generator) -> None:
        unit = sampler.sigma_x / sampler.problem.hyper[SIGMA_X]
        super().__init__(CorrelatedState(sampler.problem, **state), rng, float(unit))
        self.originals = sampler.originals

    def sweep(self, warm_up: float) -> None:
        p, rng = self.current, self.rng
        p.redraw_covariance(rng)
        if len(p.model.scores.incomplete):
            redraw_incomplete_rows(rng, p)
        super().sweep(warm_up)

    def draw(self) -> Draw:
        draw = super().draw()
        if self.originals is not None:
            for name in draw.structure.keys() & {"features", "values"}:
                draw.structure[name] = draw.structure[name][self.originals]
        return draw

    def state(self) -> State:
        p = self.current
        return _with_scores(super().state(), p.y[p.model.scores.incomplete])


@dataclass(frozen=True, eq=False)
class CorrelatedSampler:
    problem: CorrelatedProblem
    sigma_x: float = 1.0  # of the plain noise, in the user's units
    originals: NDArray[np.int64] | None = None  # as in `NoisePrior`

    def budget(self) -> Budget:
        scores = self.problem.scores
        count = scores.values.shape[1]
        work = self.problem.whitened(scores.values).sweep_work(count // 2 + 3)
        return budget_for(work + len(scores.incomplete) * (count + 10) ** 3)

    def start(self, rng: Generator, index: int) -> State:
        """The search of the independent model, on scores that the prior's centre has whitened."""
        model, y = self.problem, self.problem.scores.expected
        whitened = y @ np.linalg.inv(np.linalg.cholesky(model.scale / model.dof)).T
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(whitened.T)))
        rank = int((variances > PLAIN_RATIO).sum())
        problem = model.whitened(whitened * model.hyper[SIGMA_X])
        state = LinearSampler(problem, rank=rank).start(rng, index)
        return _with_scores(state, y[model.scores.incomplete])

    def open(self, state: State, rng: Generator) -> CorrelatedChain:
        return CorrelatedChain(self, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        return feature_probes(draws, self.problem.offset, self.problem.n_levels)
