"""The linear-Gaussian model, as the chain runner sees it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.inference.halting import out_of_time
from latentia.inference.matching import pair_probes
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.features.linear.given_images import sweep_given_images
from latentia.models.features.linear.moves import sweep
from latentia.models.features.linear.start import (
    copy_strongest,
    decode,
    first_noise,
    first_values,
    fit_scales,
    improve,
    log_mass,
    principal_scores,
    signal_rank,
)
from latentia.models.features.linear.state import LinearState, Problem
from latentia.models.features.linear.statistics import (
    ALPHA,
    BETA,
    CONTINUOUS,
    SIGMA_A,
    SIGMA_X,
    Matrix,
    Vector,
)
from latentia.models.features.linear.symmetry import on_rarer_side

START_ROWS = 2000  # the search for a first mode looks at no more rows than this
START_ROUNDS = 3
COLLAPSED_ROWS = 4000  # of many rows, a sample gets the collapsed move, which can open features
WORK_PER_CHAIN = 8e9
MAX_SWEEPS_TIMES_COUNT = 20_000  # chains with dozens of features that differ so long never agree


def values_of(draw: Draw) -> Matrix:
    """(rows, features): Z times its values."""
    return draw.structure.get("values", draw.structure["features"]).astype(np.float64)


def feature_probes(draws: Sequence[Draw], offset: bool, n_levels: int) -> NDArray[np.floating]:
    if offset and n_levels == 1:
        return pair_probes([on_rarer_side(draw.structure["features"]) for draw in draws])
    return pair_probes([draw.structure["features"] for draw in draws])


def budget_for(sweep_work: float, least: int = 90, sweeps_times_count: float = math.inf) -> Budget:
    """As many sweeps as a chain's work allows, but `least` or more."""
    most = int(np.clip(WORK_PER_CHAIN / sweep_work, least, 2000))
    warm_up = int(np.clip(most // 6, 15, 50))
    return Budget(
        warm_up=warm_up,
        min_sweeps=min(4 * warm_up, most),
        max_sweeps=most,
        max_sweeps_times_count=min(sweeps_times_count, MAX_SWEEPS_TIMES_COUNT),
    )


class LinearChain:
    def __init__(self, current: LinearState, rng: Generator, unit: float) -> None:
        self.current, self.rng, self.unit = current, rng, unit

    def sweep(self, warm_up: float) -> None:
        p = self.current
        if warm_up < 0.7:
            fit_scales(p)
            if self.rng.random() < 0.15 * min(1.0, 10 * START_ROWS / len(p.rows)):
                _search(self.rng, p)
        rows, n = p.rows, len(p.rows)
        if n > 2 * COLLAPSED_ROWS and p.problem.may_draw_images:
            sweep_given_images(self.rng, p)
            rows = np.sort(self.rng.choice(n, max(COLLAPSED_ROWS, n // 32), replace=False))
        sweep(self.rng, p.s, p.c, rows, p.problem.learned)

    def draw(self) -> Draw:
        p = self.current
        hyper, values = p.s.hyper.tolist(), p.values.T
        unit, structure = self.unit, {"features": values != 0}
        if p.problem.has_scales:
            structure["scales"] = p.scales.astype(np.float32)
            structure["scale_spread"] = p.s.scale_spread.copy()
        if len(p.c.noise):
            typical = math.exp(p.c.noise_prior[0])
            unit, structure["noise"] = unit * typical, (p.c.noise / typical).astype(np.float32)
        hyperparameters = {
            "alpha": hyper[ALPHA],
            "beta": hyper[BETA],
            "sigma_x": hyper[SIGMA_X] * unit,
            "sigma_a": hyper[SIGMA_A] * unit,
        }
        if p.problem.n_levels != 1:
            kind = np.float32 if p.problem.n_levels == CONTINUOUS else np.uint8
            structure["values"] = values.astype(kind)
        return Draw(p.log_joint(), values.shape[1], hyperparameters, structure)

    def state(self) -> State:
        p = self.current
        values = p.values.astype(np.float64 if p.problem.n_levels == CONTINUOUS else np.uint8)
        return {
            "values": values,
            "hyper": p.s.hyper.copy(),
            "imputed": p.imputed,
            "scales": p.scales.copy(),
            "scale_spread": float(p.s.scale_spread[0]),
            "noise": p.c.noise.copy(),
            "noise_prior": p.c.noise_prior.copy(),
        }


def _search(rng: Generator, p: LinearState) -> bool:
    has_gained = improve(rng, p)
    if not p.problem.has_scales and not p.problem.learned[SIGMA_A]:
        copy_strongest(p)
    return has_gained


def _settled(rng: Generator, problem: Problem, scores: Matrix, noise: Vector | None) -> LinearState:
    p = LinearState(problem, first_values(rng, problem, scores), problem.hyper, noise=noise)
    for _ in range(START_ROUNDS):
        for _ in range(3):
            fit_scales(p)
            if out_of_time():
                return p
            sweep(rng, p.s, p.c, p.rows, problem.learned)
        if not _search(rng, p):
            break
    return p


def _whitened(problem: Problem) -> tuple[Matrix, Vector | None]:
    """The cells over a first estimate of each column's noise, if each has its own."""
    if len(problem.noise_floor) == 0:
        return problem.x, None
    noise = first_noise(problem.x, problem.noise_floor, problem.missing)
    return problem.x / noise, noise


@dataclass(frozen=True, eq=False)
class LinearSampler:
    problem: Problem
    unit: float = 1.0  # what 1 in the problem's data is in the user's
    rank: int | None = None  # how many principal components exceed the noise, if that is known

    @cached_property
    def _budget(self) -> Budget:
        n = len(self.problem.x)
        rows = _whitened(self.problem.of_rows(np.arange(0, n, -(-n // START_ROWS))))[0]
        singular = principal_scores(rows)[0]
        rank = signal_rank(singular, len(rows), self.problem.n_columns)
        # Features show as a step in the spectrum. Data without one take very many, and mix slowly.
        k, least, counted = rank + 3, 90, math.inf
        if rank and singular[rank - 1] < 1.5 * singular[rank]:
            k, least = min(10 * k, n, self.problem.max_features), 45
            counted = WORK_PER_CHAIN / 3 * k / self.problem.sweep_work(k)
        return budget_for(self.problem.sweep_work(k), least, counted)

    def budget(self) -> Budget:
        return self._budget

    def start(self, rng: Generator, index: int) -> State:
        whole = part = self.problem
        if len(whole.x) > START_ROWS:
            part = whole.of_rows(rng.choice(len(whole.x), START_ROWS, replace=False))
        x, noise = _whitened(part)
        singular, scores = principal_scores(x)
        estimate = signal_rank(singular, len(x), part.n_columns, faint=True)
        rank = (estimate if self.rank is None else self.rank) + index % 2
        p = _settled(rng, part, scores[:rank], noise)
        if min(len(p.values), len(scores)) > rank + 1:  # the noise was overrated, so start wider
            p = max(p, _settled(rng, part, scores[: len(p.values)], noise), key=log_mass)
        if part is not whole:
            images, first, c = p.images(), p.s.first, p.c
            x = whole.x / c.noise if len(c.noise) else whole.x
            x = x - images[0] if first else x
            values = decode(x, images[first:], p.s.hyper[SIGMA_X], whole.n_levels)
            carried: State = LinearChain(p, rng, self.unit).state() | {
                "values": values,
                "imputed": None,
            }
            p = LinearState(whole, **carried)
        return LinearChain(p, rng, self.unit).state()

    def open(self, state: State, rng: Generator) -> LinearChain:
        return LinearChain(LinearState(self.problem, **state), rng, self.unit)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        return feature_probes(draws, self.problem.offset, self.problem.n_levels)
