"""A methods paragraph that is true of one run, and ready to paste."""

import math
from collections.abc import Sized
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latentia import __version__
from latentia.report.answer import Answer
from latentia.report.references import cited_in
from latentia.report.specifications import specification_of
from latentia.report.words import counted, listed, number_text
from latentia.results.base import Result
from latentia.results.streams import StreamResult

MAX_VALUE_LENGTH = 80
# The paragraph says these in its own words, or the draws do not depend on them.
_NOT_LISTED = {"n_sweeps", "n_chains", "burn_in", "thin", "n_particles", "random_state"}
_NOT_LISTED |= {"n_jobs", "verbose", "checkpoint", "scheduler", "max_time"}
_ENDINGS = {
    "agreement": ", until they agreed",
    "budget": ", the most that the default allows",
    "max_time": ", until a time limit",
    "interrupt": ", until they were interrupted",
}


class Methods(NamedTuple):
    paragraph: str
    references: list[str]

    def __str__(self) -> str:
        return "\n".join([self.paragraph, "", *self.references])


def methods_of(answer: Answer) -> Methods:
    result, specification = answer.result, specification_of(answer.result)
    sizes = dict(zip(answer.shape_units, answer.shape(), strict=True))
    data = (" of " if "values each" in sizes else " and ").join(
        f"{n:,} {unit}" for unit, n in sizes.items()
    )
    sentences = [
        f"We analysed {data} in Latentia {__version__}, with {specification.model}.",
        specification.details,
        _priors(result, specification.priors),
        _choices(result),
        _run(result, specification.method),
        _diagnostics(result),
        specification.answer,
        _stability(result),
    ]
    paragraph = " ".join(filter(None, sentences))
    return Methods(paragraph, cited_in(paragraph))


def _priors(result: Result, priors: dict[str, str]) -> str:
    """A hyperparameter was fixed if its draws do not vary, whoever chose it."""
    if isinstance(result, StreamResult):
        return "Hyperparameters that were not given were estimated from the rows."
    draws, each = result.posterior.hyperparameters, []
    for name, prior in priors.items():
        if name not in draws:
            continue
        if result.options.get(name) is None and (len(draws[name]) == 1 or _varies(draws[name])):
            each.append(f"{name} ~ {prior}")
        else:
            values = np.ravel(draws[name][0])
            shown = listed(map(number_text, values[:1] if np.ptp(values) == 0 else values))
            is_automatic = result.options.get(name) is None or isinstance(result.options[name], str)
            each.append(f"{name} fixed at {shown}" + ", by a rule of the data" * is_automatic)
    has_others = any(_varies(draws[name]) for name in draws.keys() - priors.keys())
    others = " The other hyperparameters were learned, under the default weak priors." * has_others
    return f"The priors were: {'; '.join(each)}.{others}" if each else others.strip()


def _varies(draws: np.ndarray) -> bool:
    return bool((draws != draws[0]).any())


def _value_text(value: Any) -> str:
    """Short, and without the folders of a path."""
    if isinstance(value, PathLike) or (isinstance(value, str) and Path(value).is_absolute()):
        return Path(value).name
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    if len(text := str(value)) > MAX_VALUE_LENGTH and isinstance(value, Sized):
        return f"a list of {len(value):,}"
    return text


def _choices(result: Result) -> str:
    given = [name for name in result.given_options if name not in _NOT_LISTED]
    if not given:
        return "The model's options were left at their defaults."
    each = [f"{name} = {_value_text(result.options[name])}" for name in given]
    return f"We set {listed(each)}, and left the model's other options at their defaults."


def _run(result: Result, method: str) -> str:
    seed = result.options.get("random_state")
    seeded = f" (seed {seed})" if isinstance(seed, Integral) else ""
    if isinstance(result, StreamResult):
        revised = "revised from time to time" if result.is_rejuvenated else "never revised"
        return (
            f"The rows were taken in order by {method} with up to "
            f"{counted(result.n_particles, 'particle')}{seeded}, and past rows were {revised}. "
            f"The final effective number of particles was {result.effective_size:,.0f}."
        )
    run = result.diagnostics or {}
    sentence = (
        f"The posterior was explored by {method}, in {counted(run['n_chains'], 'chain')} of "
        f"{counted(run['n_sweeps'], 'sweep')}{seeded}{_ENDINGS.get(run['stopped_by'], '')}."
    )
    if result.first_kept_sweep is None:
        return f"{sentence} Burn-in had not ended, so only the chains' last states were used."
    thinned = f", one sweep in {run['thin']}" * (run["thin"] > 1)
    return (
        f"{sentence} We discarded the first {result.first_kept_sweep - 1:,} of each, and kept "
        f"{counted(len(result.posterior), 'draw')} in all{thinned}."
    )


def _diagnostics(result: Result) -> str:
    if (run := result.diagnostics) is None:
        return ""
    r_hat, ess = max(run["r_hat"].values()), min(run["ess"].values())
    if math.isnan(r_hat):
        return "The draws were too few to assess convergence."
    met = "met" if run["converged"] else "did not meet"
    return (
        f"The largest rank-normalised split R-hat (Vehtari et al. 2021) was "
        f"{f'{r_hat:.2f}' if r_hat < 10 else 'over 10'}, the smallest bulk effective sample size "
        f"{ess:,.0f}, and the largest gap between the chains' probabilities {run['pair_gap']:.2f}. "
        f"This {met} the limits for convergence"
        + ("." if run["converged"] else ", so posterior probabilities are approximate.")
    )


def _stability(result: Result) -> str:
    if (verdict := result.verdict) is None or not (verdict.stable or verdict.unstable):
        return ""
    where = "across chains" if verdict.has_several_chains else "across the halves of the chain"
    total = len(verdict.stable) + len(verdict.unstable)
    return f"Of the reported {verdict.unit}, {len(verdict.stable):,} of {total:,} recurred {where}."
