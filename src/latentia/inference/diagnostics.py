"""Do the chains agree? R-hat and effective draws of their traces, and probes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.inference.convergence import bulk_ess, rank_r_hat
from latentia.inference.sampler import Budget, Draw, Sampler

UNMIXED_R_HAT = 1000  # beyond this, the variance within chains is rounding error
MIN_DRAWS = 8
MAX_PROBED_DRAWS = 1000


def r_hat_and_ess(trace: NDArray[Any]) -> tuple[float, float]:
    """For a (chains, draws) trace. One that never changes shows no disagreement."""
    trace = np.asarray(trace, dtype=np.float64)
    if trace.shape[1] < MIN_DRAWS:
        return math.nan, math.nan
    if np.ptp(trace) <= 1e-9 * max(1.0, np.abs(trace).max()):
        return 1.0, float(trace.size)
    compared = trace if len(trace) > 1 else _halves(trace[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat, ess = rank_r_hat(compared), bulk_ess(trace)
    return (r_hat if r_hat < UNMIXED_R_HAT else math.inf), ess


def _halves(values: NDArray[Any]) -> NDArray[Any]:
    half = len(values) // 2
    return np.stack([values[:half], values[half : 2 * half]])


def _probe_gap(sampler: Sampler, chains: Sequence[Sequence[Draw]]) -> float:
    stride = math.ceil(len(chains[0]) / MAX_PROBED_DRAWS)
    probes = sampler.probes([draw for chain in chains for draw in chain[::stride]])
    if probes.size == 0 or len(probes) < 2:
        return 0.0
    by_chain = probes.reshape(len(chains), -1, probes.shape[1]) if chains[1:] else _halves(probes)
    return float(np.ptp(by_chain.mean(axis=1), axis=0).max())


def _traces(draws: Sequence[Draw], each_value: bool) -> dict[str, NDArray[Any]]:
    """The log joint, the count and each learned hyperparameter, each as (values, draws).

    Unless `each_value` is to be tested, one with a value for each column or level is tested by the
    mean of their standard scores: the worst of hundreds of R-hats would fail by chance.
    """
    traces = {
        "log_joint": np.array([[draw.log_joint for draw in draws]]),
        "count": np.array([[draw.size for draw in draws]]),
    }
    scores: dict[str, list[NDArray[Any]]] = {}
    for name in draws[0].hyperparameters:
        values = np.array([draw.hyperparameters[name] for draw in draws], dtype=np.float64)
        values = values.reshape(len(draws), -1)
        learned = values[:, np.ptp(values, axis=0) > 1e-9 * np.abs(values).max(axis=0)]
        if learned.size:
            learned = learned / np.abs(learned).max(axis=0)  # so that squares stay in range
            standard = (learned - learned.mean(axis=0)) / learned.std(axis=0)
            scores.setdefault(name.partition("[")[0], []).append(standard)
    for name, each in scores.items():
        standard = np.hstack(each)
        traces[name] = standard.T if each_value else standard.mean(axis=1)[None]
    return traces


def diagnose(
    sampler: Sampler, chains: Sequence[Sequence[Draw]], budget: Budget, *, is_brief: bool = False
) -> dict[str, Any]:
    """Compare the chains' latest draws. A lone chain is compared with itself, half against half.

    `is_brief` passes over the hyperparameters once too few effective draws have settled it.
    """
    chains = [chain for chain in chains if chain]
    length = min(map(len, chains))
    chains = [chain[-length:] for chain in chains]
    r_hat, ess = {}, {}
    draws = [draw for chain in chains for draw in chain]
    for name, traces in _traces(draws, budget.tests_each_value).items():
        r_hats, sizes = zip(
            *map(r_hat_and_ess, traces.reshape(-1, len(chains), length)), strict=True
        )
        r_hat[name], ess[name] = max(r_hats), min(sizes)
        if is_brief and "count" in ess and min(ess.values()) < budget.min_ess:
            break
    gap = _probe_gap(sampler, chains)
    converged = (
        all(value <= budget.max_r_hat for value in r_hat.values())
        and all(value >= budget.min_ess for value in ess.values())
        and gap <= budget.max_probe_gap
    )
    return {"converged": converged, "r_hat": r_hat, "ess": ess, "pair_gap": gap}
