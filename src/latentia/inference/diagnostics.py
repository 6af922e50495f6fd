"""Do the chains agree? Rank-normalised R-hat and bulk ESS (Vehtari et al. 2021), and probes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from latentia.inference.sampler import Budget, Draw, Sampler

MAX_R_HAT = 1.05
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
        return float(array_stats.rhat(compared)), float(array_stats.ess(trace))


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


def diagnose(sampler: Sampler, chains: Sequence[Sequence[Draw]], budget: Budget) -> dict[str, Any]:
    """Compare the chains' latest draws. A lone chain is compared with itself, half against half."""
    chains = [chain for chain in chains if chain]
    length = min(map(len, chains))
    chains = [chain[-length:] for chain in chains]
    r_hat, ess = {}, {}
    for name, field in (("log_joint", "log_joint"), ("count", "size")):
        trace = np.array([[getattr(draw, field) for draw in chain] for chain in chains])
        r_hat[name], ess[name] = r_hat_and_ess(trace)
    gap = _probe_gap(sampler, chains)
    converged = (
        all(value <= MAX_R_HAT for value in r_hat.values())
        and all(value >= budget.min_ess for value in ess.values())
        and gap <= budget.max_probe_gap
    )
    return {"converged": converged, "r_hat": r_hat, "ess": ess, "pair_gap": gap}


def describe_agreement(diagnostics: dict[str, Any]) -> str:
    """Whether the chains agreed, in plain words."""
    chains, sweeps = diagnostics["n_chains"], diagnostics["n_sweeps"]
    subject = f"The {chains} chains" if chains > 1 else "The two halves of the chain"
    r_hat, ess = max(diagnostics["r_hat"].values()), min(diagnostics["ess"].values())
    cut = {"max_time": " The time limit cut the run.", "interrupt": " The run was interrupted."}
    ending = cut.get(diagnostics["stopped_by"], "")
    if math.isnan(r_hat):
        return f"{sweeps:,} sweeps are too few to tell whether the chains agree.{ending}"
    figures = f"R-hat {r_hat:.2f}" if r_hat < 10 else "R-hat over 10"
    figures += f", {ess:,.0f} effective draws"
    if diagnostics["converged"]:
        return f"{subject} agree after {sweeps:,} sweeps ({figures}).{ending}"
    figures += f", probabilities up to {diagnostics['pair_gap']:.2f} apart"
    return f"{subject} do not fully agree after {sweeps:,} sweeps ({figures}).{ending}"
