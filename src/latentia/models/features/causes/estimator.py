"""Explain yes/no signs by an unknown number of hidden causes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, list_names
from latentia.core.options import (
    as_generator,
    check_choice,
    check_fraction,
    check_positive,
    check_whole,
)
from latentia.data.column_kinds import uninformative
from latentia.data.tables import (
    Table,
    as_table,
    column_names,
    has_names,
    numbers,
    refuse_cells,
    row_names,
)
from latentia.inference.sampler import Draw
from latentia.models.features.causes.cases import CauseGraph
from latentia.models.features.causes.consensus import consensus, split_own, spread_out
from latentia.models.features.causes.moves import MISSING
from latentia.models.features.causes.prediction import distinct_cases, draw_cases, explain, graph_of
from latentia.models.features.causes.sampler import HYPERPARAMETERS, CauseSampler
from latentia.models.sampled import SampledModel

AVERAGED_DRAWS = 32
NARROW_BEAM = 128  # combinations of causes kept for a case, where draws are averaged
WIDE_BEAM = 1024  # and where one graph gives the answer


def _coded(table: Table) -> NDArray[np.uint8]:
    """(cases, signs): ABSENT, PRESENT or MISSING."""
    x = numbers(table)
    missing = np.isnan(x)
    cause = "a sign must be 0, 1 or missing. Recode the column as yes/no, or drop it"
    refuse_cells(table, range(x.shape[1]), x, ~(missing | (x == 0) | (x == 1)), cause)
    x[missing] = MISSING
    return x.astype(np.uint8)


@dataclass(kw_only=True, repr=False, eq=False)
class HiddenCauses(TransformerMixin, SampledModel):
    """A noisy-OR network with an unknown number of causes (Wood, Griffiths and Ghahramani 2006).

    X is cases by signs, with values 0, 1 or NaN. A sign with n of its causes on is present with
    probability 1 - (1 - leak) (1 - strength)^n. A hyperparameter left as None is learned.

    Parameters
    ----------
    alpha : the concentration. Under the IBP, the mean number of causes of a sign.
    strength : the probability that a cause which is on produces a sign that it is linked to.
    leak : the probability of a sign when no cause is on.
    prevalence : the probability that a cause is on in a case.
    prior : "ibp" for any number of causes of each sign, or "crp" for exactly one.

    The options of the run, from `n_sweeps` to `scheduler`, are those of every sampler.

    Attributes
    ----------
    features_ : (signs, causes) bool, the links of probability one half or more. Causes of several
        signs come first, then causes of one sign alone.
    components_ : (causes, signs), the probability of each link.
    activations_ : (cases, causes), the probability that each cause is on in each case.
    posterior_ : the draws. Its `features` keep identical causes apart; `features_` merges them.
    """

    alpha: float | None = None
    strength: float | None = None
    leak: float | None = None
    prevalence: float | None = None
    prior: str = "ibp"

    def _prepare(self, X: Any) -> None:
        check_positive("alpha", self.alpha, optional=True)
        check_fraction("strength", self.strength, optional=True)
        check_fraction("leak", self.leak, optional=True, zero=True)
        check_fraction("prevalence", self.prevalence, optional=True)
        check_choice("prior", self.prior, ("ibp", "crp"))
        table = self._without_labels(as_table(X))
        n_cases, n_signs = table.shape
        sizes = 24.0 * n_signs**2 + (12 + 2 * self.n_chains) * n_cases * (n_signs + 40.0)
        require_memory(sizes, f"a model of {n_cases:,} cases and {n_signs:,} signs")
        self._values = _coded(table)
        if (self._values == MISSING).all():
            raise InputError("Every value is missing.")
        self._sign_names = [str(name) for name in column_names(table)]
        cases = row_names(table)
        self._case_names = None if cases.equals(pd.RangeIndex(n_cases)) else [*map(str, cases)]
        self.n_features_in_ = n_signs
        if has_names(table):
            self.feature_names_in_ = np.array(self._sign_names, dtype=object)

    def _without_labels(self, table: Table) -> Table:
        if has_names(table):
            for reason, columns in uninformative(table).items():
                if reason != "as constant":
                    self._notify(f"Left out {reason}: {list_names([*table.columns[columns]])}.")
                    return self._without_labels(table.drop(columns=table.columns[columns]))
        return table

    def _sampler(self) -> CauseSampler:
        given = {name: getattr(self, name) for name in HYPERPARAMETERS}
        fixed = {name: float(value) for name, value in given.items() if value is not None}
        return CauseSampler(self._values, fixed, exclusive=self.prior == "crp")

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        best = consensus([draw.structure["features"] for draw in draws], self._values)
        self.components_ = best.links.T.copy()
        self.features_ = best.links >= 0.5
        self._existence = best.existence
        self._graph = {
            "shared": best.shared,
            "own": best.own,
            "groups": best.groups,
            "hyperparameters": {k: float(v) for k, v in draws[best.draw].hyperparameters.items()},
        }
        self.activations_ = self._activations(self._values)

    def _activations(self, values: NDArray[np.uint8]) -> NDArray[np.float64]:
        graph = graph_of(**self._graph)  # type: ignore[arg-type]
        cases, which = distinct_cases(values)
        alone = self.features_[:, self.features_.sum(axis=0) == 1].argmax(axis=0)
        found = explain(graph, cases, WIDE_BEAM, signs=len(alone) > 0)
        unseen = 1 - (1 - graph.prevalence) ** graph.own[alone]
        own_on = np.where(cases[:, alone] == MISSING, unseen, found.signs[:, alone])
        return np.hstack([found.groups_on, own_on]).clip(0, 1)[which]

    def _encode(self, X: Any) -> NDArray[np.uint8]:
        check_is_fitted(self)
        table = as_table(X)
        if hasattr(self, "feature_names_in_") and has_names(table):
            if absent := [name for name in self._sign_names if name not in table.columns]:
                raise InputError(f"There is no column {absent[0]!r}, which is a sign of the model.")
            table = table[self._sign_names]
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} columns, but the model has {self.n_features_in_} signs."
            )
        return _coded(table)

    def _graphs(self) -> Iterator[CauseGraph]:
        draws = self._draws()
        for d in spread_out(len(draws), AVERAGED_DRAWS):
            yield graph_of(*split_own(draws[d].structure["features"]), draws[d].hyperparameters)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """(cases, causes): the probability that each cause of `features_` is on."""
        return self._activations(self._encode(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The same as `transform`. Causes do not exclude each other, so rows need not sum to 1."""
        return self._activations(self._encode(X))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array([f"cause_{k}" for k in range(self.features_.shape[1])], dtype=object)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """The log probability of each case's observed signs, averaged over the draws."""
        cases, which = distinct_cases(self._encode(X))
        each = [explain(graph, cases, NARROW_BEAM).log_p for graph in self._graphs()]
        mean = logsumexp(each, axis=0) - np.log(len(each))
        return mean.clip(max=0.0)[which]  # a thinned estimate can stray above 1

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """X with each missing sign replaced by its probability of being present."""
        values = self._encode(X)
        missing, filled = values == MISSING, values.astype(np.float64)
        if (gaps := missing.any(axis=1)).any():
            cases, which = distinct_cases(values[gaps])
            log_total, mean = np.full((len(cases), 1), -np.inf), np.zeros(cases.shape)
            for graph in self._graphs():  # each draw weighs as it explains the signs that were seen
                found = explain(graph, cases, NARROW_BEAM, signs=True)
                log_total = np.logaddexp(log_total, found.log_p[:, None])
                mean += np.exp(found.log_p[:, None] - log_total) * (found.signs - mean)
            filled[missing] = mean[which][missing[gaps]].clip(0, 1)
        results = [filled, np.sqrt(filled * (1 - filled))]
        if isinstance(X, pd.DataFrame):
            named = hasattr(self, "feature_names_in_")
            columns = self._sign_names if named else X.columns
            results = [pd.DataFrame(result, X.index, columns) for result in results]
        return tuple(results) if return_std else results[0]

    def sample(
        self, n: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None
    ) -> Any:
        """New cases, as 0 and 1. `given` fixes signs, by name or by position."""
        check_is_fitted(self)
        check_whole("n", n)
        require_memory(32.0 * n * self.n_features_in_, f"a sample of {n:,} cases")
        rng, known = as_generator(random_state), np.full(self.n_features_in_, MISSING, np.uint8)
        places: dict[Any, int] = {i: i for i in range(self.n_features_in_)}
        places |= {name: i for i, name in enumerate(self._sign_names)}
        for sign, value in (given or {}).items():
            if sign not in places:
                raise InputError(f"given names {sign!r}, which is not a sign of the model.")
            known[places[sign]] = _coded(pd.DataFrame({sign: [value]}))[0, 0]
        graphs = list(self._graphs())
        chances = softmax([explain(graph, known[None], WIDE_BEAM).log_p[0] for graph in graphs])
        shares = zip(graphs, rng.multinomial(n, chances), strict=True)
        drawn = np.vstack([draw_cases(rng, g, known, m, WIDE_BEAM) for g, m in shares if m])
        cases = np.where(known == MISSING, rng.permutation(drawn), known).astype(np.int64)
        if hasattr(self, "feature_names_in_"):
            return pd.DataFrame(cases, columns=self._sign_names)
        return cases

    def summary(self) -> pd.DataFrame:
        """Each cause's signs, surest first, its probability, and its share of the cases."""
        check_is_fitted(self)
        signs = [
            [self._sign_names[i] for i in np.argsort(-links, kind="stable")[: linked.sum()]]
            for links, linked in zip(self.components_, self.features_.T, strict=True)
        ]
        columns = {
            "signs": pd.Series(signs, dtype=object),
            "probability": self._existence,
            "prevalence": self.activations_.mean(axis=0),
        }
        return pd.DataFrame(columns).rename_axis("cause")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
