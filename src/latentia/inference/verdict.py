"""How far a sampler's answer can be trusted, and what to do about it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from latentia.core.messages import Message, Option, list_names

STABLE = 0.8  # the least stability of a part that is called stable
MINOR_SHARE = 0.05  # unstable parts that hold no more than this leave the answer stable
LIKELY_COUNT = 0.5  # the least probability of a count that is called stable, or STABLE for one part
SLOW_R_HAT = 1.2  # below this, chains are in one mode and more sweeps bring them together
_CUTS = {"max_time": " The time limit cut the run.", "interrupt": " The run was interrupted."}


@dataclass(frozen=True)
class Verdict:
    code: str  # "stable", "partly_stable", "different_answers" or "too_short"
    finding: str
    advice: Message | None

    @property
    def in_doubt(self) -> bool:
        return self.code != "stable"

    @property
    def message(self) -> Message:
        return Message(self.finding, *([" ", self.advice] if self.advice else []), code=self.code)


def describe_agreement(diagnostics: Mapping[str, Any]) -> str:
    """Whether the chains agreed on the posterior's probabilities, in plain words."""
    chains, sweeps = diagnostics["n_chains"], diagnostics["n_sweeps"]
    subject = f"The {chains} chains" if chains > 1 else "The two halves of the chain"
    r_hat, ess = max(diagnostics["r_hat"].values()), min(diagnostics["ess"].values())
    ending = _CUTS.get(diagnostics["stopped_by"], "")
    if math.isnan(r_hat):
        return f"{sweeps:,} sweeps are too few to tell whether the chains agree.{ending}"
    figures = f"R-hat {r_hat:.2f}" if r_hat < 10 else "R-hat over 10"
    figures += f", {ess:,.0f} effective draws"
    if diagnostics["converged"]:
        return f"{subject} agree after {sweeps:,} sweeps ({figures}).{ending}"
    figures += f", probabilities up to {diagnostics['pair_gap']:.2f} apart"
    return (
        f"{subject} do not fully agree after {sweeps:,} sweeps ({figures}), "
        f"so the posterior's probabilities are rough.{ending}"
    )


def _longer_run(diagnostics: Mapping[str, Any]) -> Message:
    if diagnostics["stopped_by"] in _CUTS:
        how = Option("resume", True, call="resume()")
        return Message("Give it more time: a saved run goes on with ", how, ".", code="finish_run")
    sweeps = 3 * max(diagnostics["n_sweeps"], 100)
    how = Option("n_sweeps", sweeps, call=f"resume({sweeps - diagnostics['n_sweeps']})")
    return Message("A longer run would help: ", how, ".", code="run_longer")


def judge(
    diagnostics: Mapping[str, Any], parts: pd.DataFrame, unit: str, in_burn_in: bool
) -> Verdict:
    """`parts` has each reported part's `stability` and `weight`. `unit` names them: "clusters"."""
    r_hat = max(diagnostics["r_hat"].values())
    if in_burn_in or math.isnan(r_hat):
        finding = "The run was too short to tell how far to trust the answer."
        early = "Burn-in had not ended, so this answer is only a first sketch."
        return Verdict("too_short", early if in_burn_in else finding, _longer_run(diagnostics))
    is_stable, is_converged = parts["stability"] >= STABLE, diagnostics["converged"]
    total = parts["weight"].sum()
    unstable_share = parts["weight"][~is_stable].sum() / total if total else 0.0
    unstable = list_names(parts.index[~is_stable].tolist(), 12)
    would_help = not is_converged and (r_hat < SLOW_R_HAT or diagnostics["stopped_by"] in _CUTS)
    advice = _longer_run(diagnostics) if would_help else None
    who = "the chains" if diagnostics["n_chains"] > 1 else "both halves of the one chain"
    if parts.empty and not is_converged and diagnostics["pair_gap"] > 1 - STABLE:
        unstable_share = 1.0  # nothing is reported because the chains found different things
    if unstable_share <= MINOR_SHARE:
        but = f", apart from minor ones ({unstable})" if unstable else ""
        found = "none" if parts.empty else f"the same {unit}{but}"
        return Verdict("stable", f"The answer is stable: {who} found {found}.", advice)
    if is_converged:
        advice = Message("The data leave them open, so a longer run would not help.", code="open")
    elif advice is None:
        more = Option("n_chains", 2 * max(2, diagnostics["n_chains"]))
        words = "More sweeps are unlikely to settle it; more chains steady the answer: "
        advice = Message(words, more, ".", code="more_chains")
    if unstable_share <= 0.5:
        finding = (
            f"Of the {len(parts):,} {unit}, these are not stable across chains: {unstable}. "
            f"The other {f'{is_stable.sum():,} recur' if is_stable.sum() > 1 else 'recurs'}."
        )
        return Verdict("partly_stable", finding, advice)
    stable = list_names(parts.index[is_stable].tolist(), 12)
    rest = f"Only these {unit} recur: {stable}." if stable else f"No {unit} recur in all of them."
    return Verdict("different_answers", f"The chains found different answers. {rest}", advice)


def with_doubt_about_count(
    verdict: Verdict, count: int, probabilities: Mapping[int, float], unit: str
) -> Verdict:
    """No answer is stable against its own draws.

    Any two chains reproduce a single part, so that answer rests on the count's probability alone.
    """
    probability = probabilities.get(count, 0.0)
    if verdict.in_doubt or probability >= (STABLE if count == 1 else LIKELY_COUNT):
        return verdict
    rival = max(probabilities.keys() - {count}, key=probabilities.__getitem__)
    finding = (
        f"The number of {unit} is in doubt: {count:,} has the probability {probability:.2f}, and "
        f"{rival:,} has {probabilities[rival]:.2f}."
    )
    finding += f" The chains agree on the {unit} that are shown." * (count > 1)
    return Verdict("partly_stable", finding, verdict.advice)
