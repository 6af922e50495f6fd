"""How far a sampler's answer can be trusted, and what to do about it."""

import math
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from latentia.core.messages import Message, Option

STABLE = 0.8  # the least stability of a part that is called stable
MINOR_SHARE = 0.05  # unstable parts that hold no more than this leave the answer stable
LIKELY_COUNT = 0.5  # the least probability of a count that is called stable, or STABLE for one part
SLOW_R_HAT = 1.2  # below this, chains are in one mode and more sweeps bring them together
MAX_NAMED = 12  # parts in one statement
_CUTS = {"max_time": " The time limit cut the run.", "interrupt": " The run was interrupted."}
HEADINGS = ("Rely on", "Do not rely on", "Next")


class Statements(NamedTuple):
    """A verdict in words. Each statement follows its heading."""

    reliable: str
    unreliable: str
    next_step: str  # a `Message`, if it names an option

    def lines(self) -> list[tuple[str, str]]:
        return list(zip(HEADINGS, self, strict=True))


@dataclass(frozen=True, kw_only=True)
class Verdict:
    code: str  # "stable", "partly_stable", "different_answers" or "too_short"
    advice: Message | None  # None if no further run would help
    unit: str  # what the parts are, in the plural
    stable: Sequence[Hashable] = ()  # the parts' labels
    unstable: Sequence[Hashable] = ()
    has_several_chains: bool = True
    is_converged: bool = False
    doubt: str = ""  # what else is in doubt, as in "the number of clusters, for ..."
    cut: str = ""  # a sentence on what cut the run short, if anything did

    @property
    def in_doubt(self) -> bool:
        return self.code != "stable"

    @property
    def message(self) -> Message:
        """The three statements in one paragraph."""
        lines = self.statements().lines()
        parts = [part for heading, text in lines for part in (" ", f"{heading}: ", text)]
        return Message(*parts[1:], code=self.code)

    def statements(self, listed: Container[Hashable] | None = None) -> Statements:
        """Only the `listed` parts, which the reader has in a table, are named. By default, all."""
        if self.code == "too_short":
            assert self.advice is not None
            sketch = f"any of it, which is a first sketch: {self.doubt}.{self.cut}"
            return Statements("nothing yet.", sketch, self.advice)
        return Statements(self._reliable(listed), self._unreliable(listed), self._next_step())

    def _reliable(self, listed: Container[Hashable] | None) -> str:
        who = "the chains" if self.has_several_chains else "both halves of the one chain"
        n_stable = len(self.stable)
        if not n_stable and (self.unstable or self.code == "different_answers"):
            return f"none of the {self.unit} by itself."
        if self.doubt and n_stable == 1:
            return "what is said of all rows together."
        if not n_stable:
            return f"there being no {self.unit}: {who} found none."
        if self.unstable and self.code == "different_answers":
            return f"only {self._named(self.stable, listed)}, which {who} found alike."
        which = f"all {n_stable:,} {self.unit}"
        if self.unstable:
            which = f"{n_stable:,} of the {n_stable + len(self.unstable):,} {self.unit}"
        elif n_stable < 3:
            which = f"both {self.unit}" if n_stable == 2 else f"the one {self.unit[:-1]}"
        probabilities = " The probabilities agree too." * (self.is_converged and not self.doubt)
        return f"{which}, which {who} found alike.{probabilities}"

    def _unreliable(self, listed: Container[Hashable] | None) -> str:
        doubts = [self.doubt] if self.doubt else []
        if self.code == "different_answers":
            which = f"the {'other ' * bool(self.stable)}{self.unit}"
            doubts.append(f"{which}, for the chains found different answers")
        elif self.unstable:
            doubts.append(f"{self._named(self.unstable, listed)}, on which the chains differ")
        if not self.is_converged:
            doubts.append("exact probabilities and intervals, which are rough")
        doubts = doubts or ["new data giving the same, which is not tested"]
        return f"{'; nor on '.join(doubts)}.{self.cut}"

    def _next_step(self) -> str:
        if self.in_doubt:
            return self.advice or "report that doubt. The data leave it open."
        if self.advice is None:
            return "use the answer."
        sharper = "use the answer. For sharper probabilities, "
        return Message(sharper, self.advice, code=self.advice.code)

    def _named(self, parts: Sequence[Hashable], listed: Container[Hashable] | None) -> str:
        """ "cluster 3", "clusters 1 and 4", or "topic 2 and 15 more"."""
        named = [str(part) for part in parts if listed is None or part in listed]
        noun = self.unit if (len(named) or len(parts)) > 1 else self.unit[:-1]
        if not named:
            return f"{len(parts):,} {noun} that the table does not list"
        if n_more := len(parts) - len(named := named[:MAX_NAMED]):
            named.append(f"{n_more:,} more")
        *others, last = named
        return f"{noun} {', '.join(others)} and {last}" if others else f"{noun} {last}"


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
        return Message("give it more time. A saved run goes on with ", how, ".", code="finish_run")
    sweeps = 3 * max(diagnostics["n_sweeps"], 100)
    how = Option("n_sweeps", sweeps, call=f"resume({sweeps - diagnostics['n_sweeps']})")
    return Message("run longer, with ", how, ".", code="run_longer")


def judge(
    diagnostics: Mapping[str, Any], parts: pd.DataFrame, unit: str, in_burn_in: bool
) -> Verdict:
    """`parts` has each reported part's `stability` and `weight`. `unit` names them: "clusters"."""
    r_hat = max(diagnostics["r_hat"].values())
    cut = _CUTS.get(diagnostics["stopped_by"], "")
    if in_burn_in or math.isnan(r_hat):
        why = "burn-in had not ended" if in_burn_in else "the run was too short to compare chains"
        return Verdict(
            code="too_short", advice=_longer_run(diagnostics), unit=unit, doubt=why, cut=cut
        )
    is_stable, is_converged = parts["stability"] >= STABLE, diagnostics["converged"]
    total = parts["weight"].sum()
    unstable_share = parts["weight"][~is_stable].sum() / total if total else 0.0
    if parts.empty and not is_converged and diagnostics["pair_gap"] > 1 - STABLE:
        unstable_share = 1.0  # nothing is reported because the chains found different things
    code = "partly_stable" if unstable_share <= 0.5 else "different_answers"
    code = "stable" if unstable_share <= MINOR_SHARE else code
    if not is_converged and (r_hat < SLOW_R_HAT or cut):
        advice = _longer_run(diagnostics)
    elif code == "stable":
        advice = None
    elif is_converged:
        words = f"use the {unit} that recur. The data leave the others open, however long the run."
        advice = Message(words, code="open")
    else:
        more = Option("n_chains", 2 * max(2, diagnostics["n_chains"]))
        words = "more sweeps are unlikely to settle it, so run more chains: "
        advice = Message(words, more, ".", code="more_chains")
    return Verdict(
        code=code,
        advice=advice,
        unit=unit,
        stable=parts.index[is_stable].tolist(),
        unstable=parts.index[~is_stable].tolist(),
        has_several_chains=diagnostics["n_chains"] > 1,
        is_converged=bool(is_converged),
        cut=cut,
    )


def with_doubt_about_count(
    verdict: Verdict, count: int, probabilities: Mapping[int, float]
) -> Verdict:
    """No answer is stable against its own draws.

    Any two chains reproduce a single part, so that answer rests on the count's probability alone.
    """
    probability = probabilities.get(count, 0.0)
    if verdict.in_doubt or probability >= (STABLE if count == 1 else LIKELY_COUNT):
        return verdict
    rival = max(probabilities.keys() - {count}, key=probabilities.__getitem__)
    doubt = (
        f"the number of {verdict.unit}, for {count:,} has the probability {probability:.2f} and "
        f"{rival:,} has {probabilities[rival]:.2f}"
    )
    return replace(verdict, code="partly_stable", doubt=doubt)
