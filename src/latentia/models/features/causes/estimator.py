"""Explain yes/no signs by an unknown number of hidden causes."""

from collections.abc import Iterator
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
from latentia.core.messages import InputError
from latentia.core.options import check_choice, check_fraction, check_positive
from latentia.data.column_kinds import YES_NO
from latentia.data.schema import Schema
from latentia.data.tables import Table, as_table, row_names
from latentia.inference.sampler import Draw
from latentia.models.features.causes.cases import CauseGraph
from latentia.models.features.causes.consensus import consensus, split_own, spread_out
from latentia.models.features.causes.moves import MISSING
from latentia.models.features.causes.predict import distinct_cases, draw_cases, explain, graph_of
from latentia.models.features.causes.sampler import HYPERPARAMETERS, CauseSampler
from latentia.models.predictions import TablePredictions
from latentia.models.sampled import SampledModel
from latentia.results.causes import CauseResult
from latentia.store.model_file import Document

AVERAGED_DRAWS = 32
NARROW_BEAM = 128  # combinations of causes kept for a case, where draws are averaged
WIDE_BEAM = 1024  # and where one graph gives the answer


@dataclass(kw_only=True, repr=False, eq=False)
class HiddenCauses(TransformerMixin, TablePredictions, SampledModel):
    """A noisy-OR network with an unknown number of causes (Wood, Griffiths and Ghahramani 2006).

    X is cases by signs, each a yes, a no or a gap. A sign with n of its causes on is present with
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
        table = as_table(X)
        n_cases, n_signs = table.shape
        sizes = 24.0 * n_signs**2 + (12 + 2 * self.n_chains) * n_cases * (n_signs + 40.0)
        require_memory(sizes, f"a model of {n_cases:,} cases and {n_signs:,} signs")
        schema = Schema.fit(table)
        self._set_schema(schema.with_kind(schema.used, YES_NO, table))
        self._values = self._coded(table)
        if (self._values == MISSING).all():
            raise InputError("Every value is missing.", code="no_values")
        cases = row_names(table)
        self._case_names = None if cases.equals(pd.RangeIndex(n_cases)) else [*map(str, cases)]
        self._notify(*schema.notices())

    def _coded(self, table: Table) -> NDArray[np.uint8]:
        """(cases, signs): ABSENT, PRESENT or MISSING."""
        return np.nan_to_num(self._schema.numbers(table), copy=False, nan=MISSING).astype(np.uint8)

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

    def _sections(self, with_data: bool) -> Document:
        answer = None
        if self._is_summarised:
            answer = self._graph | {
                "links": self.components_,
                "existence": self._existence,
                "activations": self.activations_,
            }
        data = {"values": self._values, "case_names": self._case_names} if with_data else None
        return {"encoding": {}, "data": data, "answer": answer}

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._values, self._case_names = data and data["values"], data and data["case_names"]
        if answer is not None:
            self.components_, self.activations_ = answer.pop("links"), answer.pop("activations")
            self.features_ = self.components_.T >= 0.5
            self._existence, self._graph = answer.pop("existence"), answer

    def _activations(self, values: NDArray[np.uint8]) -> NDArray[np.float64]:
        graph = graph_of(**self._graph)  # type: ignore[arg-type]
        cases, which = distinct_cases(values)
        alone = self.features_[:, self.features_.sum(axis=0) == 1].argmax(axis=0)
        found = explain(graph, cases, WIDE_BEAM, signs=len(alone) > 0)
        unseen = 1 - (1 - graph.prevalence) ** graph.own[alone]
        own_on = np.where(cases[:, alone] == MISSING, unseen, found.signs[:, alone])
        return np.hstack([found.groups_on, own_on]).clip(0, 1)[which]

    def _graphs(self) -> Iterator[CauseGraph]:
        draws = self._draws()
        for d in spread_out(len(draws), AVERAGED_DRAWS):
            yield graph_of(*split_own(draws[d].structure["features"]), draws[d].hyperparameters)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """(cases, causes): the probability that each cause of `features_` is on."""
        return self._activations(self._coded(self._aligned(X)))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The same as `transform`. Causes do not exclude each other, so rows need not sum to 1."""
        return self._activations(self._coded(self._aligned(X)))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array([f"cause_{k}" for k in range(self.features_.shape[1])], dtype=object)

    def _log_density(self, table: Table) -> NDArray[np.float64]:
        cases, which = distinct_cases(self._coded(table))
        each = [explain(graph, cases, NARROW_BEAM).log_p for graph in self._graphs()]
        mean = logsumexp(each, axis=0) - np.log(len(each))
        return mean.clip(max=0.0)[which]  # a thinned estimate can stray above 1

    def _fill_gaps(self, table: Table, with_std: bool) -> tuple[Any, Any]:
        """A missing sign becomes its probability of being present."""
        values = self._coded(table)
        missing, filled = values == MISSING, values.astype(np.float64)
        if (gaps := missing.any(axis=1)).any():
            cases, which = distinct_cases(values[gaps])
            log_total, mean = np.full((len(cases), 1), -np.inf), np.zeros(cases.shape)
            for graph in self._graphs():  # each draw weighs as it explains the signs that were seen
                found = explain(graph, cases, NARROW_BEAM, signs=True)
                log_total = np.logaddexp(log_total, found.log_p[:, None])
                mean += np.exp(found.log_p[:, None] - log_total) * (found.signs - mean)
            filled[missing] = mean[which][missing[gaps]].clip(0, 1)
        return filled, np.sqrt(filled * (1 - filled))

    def _draw_rows(self, rng: Generator, n: int, given: Table) -> NDArray[np.int64]:
        known, graphs = self._coded(given)[0], list(self._graphs())
        chances = softmax([explain(graph, known[None], WIDE_BEAM).log_p[0] for graph in graphs])
        shares = zip(graphs, rng.multinomial(n, chances), strict=True)
        drawn = np.vstack([draw_cases(rng, g, known, m, WIDE_BEAM) for g, m in shares if m])
        return np.where(known == MISSING, rng.permutation(drawn), known).astype(np.int64)

    def summary(self) -> pd.DataFrame:
        """Each cause's signs, surest first, its probability, and its share of the cases."""
        check_is_fitted(self)
        names = self._schema.used_names
        signs = [
            [str(names[i]) for i in np.argsort(-links, kind="stable")[: linked.sum()]]
            for links, linked in zip(self.components_, self.features_.T, strict=True)
        ]
        columns = {
            "signs": pd.Series(signs, dtype=object),
            "probability": self._existence,
            "prevalence": self.activations_.mean(axis=0),
        }
        return pd.DataFrame(columns).rename_axis("cause")

    def result(self) -> CauseResult:
        return CauseResult(
            **self._shared_results(),
            features=self.features_,
            links=self.components_,
            activations=self.activations_,
            case_names=self._case_names,
        )
