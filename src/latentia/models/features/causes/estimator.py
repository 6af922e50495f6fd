"""Explain yes/no signs by an unknown number of hidden causes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option, list_names, warn
from latentia.core.options import bad_option, check_choice, check_fraction, check_positive
from latentia.data import sign_codes
from latentia.data.column_kinds import YES_NO
from latentia.data.marks import Marked, as_signs, marked_columns, marks_notice
from latentia.data.no_answer import with_gaps
from latentia.data.schema import Schema
from latentia.data.tables import Table, as_table, row_names
from latentia.inference.halting import out_of_time
from latentia.inference.sampler import Draw
from latentia.inference.summaries import spaced, spaced_indices
from latentia.inference.three_step import describe_parts
from latentia.models.features.causes.cases import CauseGraph
from latentia.models.features.causes.consensus import MAX_DRAWS, consensus, stability
from latentia.models.features.causes.predict import (
    BEAM_WIDTH,
    Network,
    activations,
    distinct_cases,
    draw_cases,
    explain,
    graph_of,
    network_of,
)
from latentia.models.features.causes.sampler import HYPERPARAMETERS, CauseSampler
from latentia.models.features.causes.state import ABSENT, MISSING, PRESENT
from latentia.models.findings import Effects, Memberships
from latentia.models.predictions import TablePredictions
from latentia.models.sampled import SampledModel
from latentia.models.shared_entries import with_shared_entries
from latentia.results.causes import CauseResult
from latentia.store.model_file import Document

AVERAGED_DRAWS = 32
DESCRIBED_DRAWS = 16
RARE_RATE = 0.02
ACTIVATION_EFFORT = 200_000  # draws times distinct cases, so that large tables average fewer draws
HURRIED_EFFORT = 5_000_000  # combinations of causes times distinct cases, once time is up
BEAM_EFFORT, LEAST_BEAM_WIDTH = 2**21, 256  # combinations of causes times cases, and for each


def _beam_width(n_cases: int) -> int:
    """For activations, whose errors of thinning average out over the draws."""
    return int(np.clip(BEAM_EFFORT // n_cases, LEAST_BEAM_WIDTH, BEAM_WIDTH))


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class HiddenCauses(Effects, TransformerMixin, TablePredictions, SampledModel):
    """Explain yes/no signs by hidden causes, and find how many causes there are.

    This is the noisy-OR network of Wood, Griffiths and Ghahramani (2006). The data are a table of
    shape (n_cases, n_signs), in which each cell is a yes, a no or a gap. A sign is absent with
    probability (1 - leak) times the product of (1 - strength) over its links to the causes that are
    on.

    Parameters
    ----------
    alpha : float, optional
        The concentration. Under the Indian buffet process it is the mean number of causes of a
        sign. It is learned by default.
    strength : float, optional
        The probability that a cause which is on produces a sign that it is linked to. A number is
        shared by all links. By default each link has its own, around a learned typical value.
    leak : float, optional
        The probability of a sign when no cause is on. A number is shared by all signs. By default
        each sign has its own, around a learned typical value.
    prevalence : float, optional
        The probability that a cause is on in a case. A number is shared by all causes. By default
        each cause has its own, around a learned typical value.
    prior : "ibp" or "crp", default="ibp"
        Under "ibp" a sign may have any number of causes. Under "crp" it has exactly one.
    presence : bool, default=False
        Whether any number above 0, such as a count, is a yes.
    yes : 1 or 2, optional
        Which code means yes in answers that are coded 1 and 2. By default it is the rarer, and a
        notice says so.
    $run_options

    Attributes
    ----------
    features_ : ndarray of bool of shape (n_signs, n_causes)
        The links whose probability is one half or more. Causes of several signs come first, and
        then any of one sign alone, which need a given `leak` or `prior="crp"`. Identical causes are
        merged here, but are kept apart in `posterior_.features`.
    components_ : ndarray of shape (n_causes, n_signs)
        The probability of each link.
    activations_ : ndarray of shape (n_cases, n_causes)
        The probability that each cause is on in each fitted case.
    stability_ : ndarray of shape (n_causes,)
        From 0 to 1, how well each chain reproduces each cause.
    $run_attributes

    Examples
    --------
    The run is kept short here. For real work, leave out `n_sweeps` and `n_chains`.

    >>> from latentia import HiddenCauses
    >>> from latentia.datasets import make_causes
    >>> cases, graph, active = make_causes(200, 12, 2, size=5, random_state=0)
    >>> model = HiddenCauses(n_sweeps=60, n_chains=2, random_state=0, verbose=False).fit(cases)
    >>> model.features_.shape  # which sign is linked to which of the two causes
    (12, 2)
    >>> model.predict_proba(cases[:5]).shape  # which causes are on in these cases
    (5, 2)
    """

    alpha: float | None = None
    strength: float | None = None
    leak: float | None = None
    prevalence: float | None = None
    prior: str = "ibp"
    presence: bool = False
    yes: int | None = None

    _unit: ClassVar[str] = "causes"

    def _check_options(self) -> None:
        check_positive("alpha", self.alpha, optional=True)
        check_fraction("strength", self.strength, optional=True)
        check_fraction("leak", self.leak, optional=True, zero=True)
        check_fraction("prevalence", self.prevalence, optional=True)
        check_choice("prior", self.prior, ("ibp", "crp"))
        if not isinstance(self.presence, bool | np.bool_):
            raise bad_option("presence", "True or False", self.presence)
        if self.yes not in (None, 1, 2):
            raise bad_option("yes", "1, 2 or None", self.yes)
        if self.presence and self.yes:
            cause = (
                Option("presence"),
                " makes a yes of both 1 and 2, so leave out ",
                Option("yes"),
            )
            raise InputError(*cause, ".", code="bad_option", option="yes")

    def _prepare(self, X: Any) -> None:
        self._check_options()
        table = with_gaps(as_table(X))
        n_cases, n_signs = table.shape
        sizes = 24.0 * n_signs**2 + (12 + 8 * min(self.n_chains, self._n_threads())) * n_cases * (
            n_signs + 40.0
        )
        require_memory(sizes, f"a model of {n_cases:,} cases and {n_signs:,} signs")
        schema = Schema.fit(table)
        self._marked = marked_columns(table, schema.used)
        table = as_signs(table, self._marked)
        schema = schema.with_kind(schema.used, YES_NO, table)
        codings = {} if self.presence else sign_codes.find_codings(table, schema.used, self.yes)
        self._set_schema(replace(schema, levels=schema.levels | codings))
        self._values = self._coded(table)
        if (self._values == MISSING).all():
            raise InputError("Every value is missing.", code="no_values")
        cases = row_names(table)
        self._case_names = None if cases.equals(pd.RangeIndex(n_cases)) else cases.tolist()
        self._individual = [name for name in HYPERPARAMETERS[1:] if getattr(self, name) is None]
        self._notify(*schema.notices(), *marks_notice(self._marked, schema.names))
        if codings and self.yes is None:
            self._notify(sign_codes.codings_notice(codings, schema.names))
        self._notice_unwritten_noes()

    def _notice_unwritten_noes(self) -> None:
        has = {value: (self._values == value).any(axis=0) for value in (ABSENT, PRESENT, MISSING)}
        never_absent = np.flatnonzero(has[PRESENT] & has[MISSING] & ~has[ABSENT])
        if len(never_absent) and (has[PRESENT] & ~has[ABSENT]).mean() >= 0.25:
            names = [self._schema.used_names[i] for i in never_absent]
            text = (
                f"These signs are only ever present or missing, so they say nothing of causes: "
                f"{list_names(names)}. If a gap means no, fill it with 0."
            )
            self._notify(Message(text, code="never_absent", columns=names))

    def _aligned(self, X: Any) -> Table:
        if isinstance(X, pd.DataFrame) and X.attrs.get("baskets"):
            X = self._with_every_item(X)
        return as_signs(super()._aligned(X), self._marked)

    def _with_every_item(self, baskets: pd.DataFrame) -> pd.DataFrame:
        """An item that is in none of the new baskets is absent from all of them."""
        check_is_fitted(self)
        found = self._schema.positions(baskets.columns, loosely=True)
        if (found < 0).all():
            raise InputError("The baskets hold none of the model's items.", code="absent_columns")
        if unseen := baskets.columns[found < 0].tolist():
            warn(f"Not used by the model: {list_names(unseen)}.", code="unseen_items")
        known = baskets.loc[:, found >= 0].set_axis(found[found >= 0], axis=1)
        known = known.reindex(columns=range(len(self._schema.names)), fill_value=False)
        return known.set_axis(self._schema.names, axis=1)

    @property
    def _codings(self) -> dict[int, list[int]]:
        """The no and the yes of each column that is coded 1 and 2."""
        return {j: pair for j, pair in self._schema.levels.items() if pair in sign_codes.CODINGS}

    def _coded(self, table: Table) -> NDArray[np.uint8]:
        """(cases, signs): ABSENT, PRESENT or MISSING."""
        table = sign_codes.decoded(table, self._codings)
        if self.presence:
            table = sign_codes.as_presence(table, self._schema.used)
        sign_codes.refuse_counts(table, self._schema.used)
        return np.nan_to_num(self._schema.numbers(table), copy=False, nan=MISSING).astype(np.uint8)

    def _sampler(self) -> CauseSampler:
        given = {name: getattr(self, name) for name in HYPERPARAMETERS}
        fixed = {name: float(value) for name, value in given.items() if value is not None}
        return CauseSampler(self._values, fixed, self.prior == "crp", self._individual)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        networks = [network_of(draw) for draw in spaced(draws, MAX_DRAWS)]
        n_cases, width = len(distinct_cases(self._values)[0]), _beam_width(len(self._values))
        n_kept = min(max(ACTIVATION_EFFORT // n_cases, self.n_chains), AVERAGED_DRAWS)
        if out_of_time():
            n_kept, width = 1, int(np.clip(HURRIED_EFFORT // n_cases, 32, width))
        best = consensus(networks, n_kept)
        self.components_, self.features_ = best.links.T.copy(), best.links >= 0.5
        self._strengths, self._existence = best.strengths.T.copy(), best.existence
        self._leaks = np.mean([1 - (1 - n.leaks) * n.own_spared for n in networks], axis=0)
        self._networks, self._averaged = best.networks, spaced_indices(len(draws), AVERAGED_DRAWS)
        self.activations_ = activations(self._networks, self.features_, self._values, width)
        self.__dict__.pop("stability_", None)
        self.notices_ = [notice for notice in self.notices_ if notice.code != "vague_cause"]
        for existence, signs in best.vague:
            names = [self._schema.used_names[i] for i in signs]
            text = (
                f"{existence:.0%} of the draws have a cause of some of {list_names(names, 12)}. "
                "It is not listed, as no two of its links are more likely than not."
            )
            self._notify(Message(text, code="vague_cause", columns=names))

    @cached_property
    def stability_(self) -> NDArray[np.float64]:
        """From 0 to 1, how well each chain reproduces each cause."""
        check_is_fitted(self)
        chains = self._draws_by_chain()
        networks = [[*map(network_of, spaced(c, MAX_DRAWS / len(chains) + 1))] for c in chains]
        return stability(self.components_.T, self._strengths.T, networks)

    def _parts(self) -> pd.DataFrame:
        """A cause weighs as many signs as it produces."""
        shown = (self.components_ * self._strengths).sum(axis=1) * self.activations_.mean(axis=0)
        return pd.DataFrame({"stability": self.stability_, "weight": shown})

    def _sections(self, with_data: bool) -> Document:
        answer = None
        if self._is_summarised:
            answer = {
                "links": self.components_,
                "strengths": self._strengths,
                "leaks": self._leaks,
                "existence": self._existence,
                "activations": self.activations_,
                "networks": [network._asdict() for network in self._networks],
                "averaged_draws": self._averaged,
            }
        data = {"values": self._values, "case_names": self._case_names} if with_data else None
        encoding = {"individual": self._individual, "marked": self._marked._asdict()}
        return {"encoding": encoding, "data": data, "answer": answer}

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._individual, self._marked = encoding["individual"], Marked(**encoding["marked"])
        self._values, self._case_names = data and data["values"], data and data["case_names"]
        if answer is not None:
            self.components_, self.activations_ = answer["links"], answer["activations"]
            self.features_, self._existence = self.components_.T >= 0.5, answer["existence"]
            self._strengths, self._leaks = answer["strengths"], answer["leaks"]
            self._networks = [Network(**network) for network in answer["networks"]]
            self._averaged = answer["averaged_draws"]

    def _graphs(self) -> Iterator[CauseGraph]:
        draws = self._draws()
        return (graph_of(network_of(draws[d])) for d in self._averaged)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Compute the probability that each cause is on in each case, as `predict_proba` does.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_cases, n_signs)
            Cases with the fitted signs. They may have gaps.

        Returns
        -------
        ndarray of shape (n_cases, n_causes)
            A column for each cause of `features_`.
        """
        return self.predict_proba(X)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Compute the probability that each cause is on in each case.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_cases, n_signs)
            Cases with the fitted signs. They may have gaps.

        Returns
        -------
        ndarray of shape (n_cases, n_causes)
            A column for each cause of `features_`. Causes do not exclude each other, so a row need
            not sum to 1.
        """
        values = self._coded(self._aligned(X))
        return activations(
            self._networks, self.features_, values, _beam_width(len(self.activations_))
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        ndarray of str of shape (n_causes,)
            The names "cause_0", "cause_1", and so on.
        """
        check_is_fitted(self)
        return np.array([f"cause_{k}" for k in range(self.features_.shape[1])], dtype=object)

    def _log_density(self, table: Table) -> NDArray[np.float64]:
        cases, which = distinct_cases(self._coded(table))
        each = [explain(graph, cases).log_p for graph in self._graphs()]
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
                found = explain(graph, cases, signs=True)
                log_total = np.logaddexp(log_total, found.log_p[:, None])
                mean += np.exp(found.log_p[:, None] - log_total) * (found.signs - mean)
            filled[missing] = mean[which][missing[gaps]].clip(0, 1)
        return filled, np.sqrt(filled * (1 - filled))

    def _draw_rows(self, rng: Generator, n: int, given: Table) -> NDArray[np.int64]:
        known = self._coded(as_signs(given, self._marked, fill_gaps=False))[0]
        rows = self._simulate(rng, n, known)
        for j, pair in self._codings.items():
            place = self._schema.used.index(j)
            rows[:, place] = np.take(pair, rows[:, place])
        return rows

    def _simulate(self, rng: Generator, n: int, known: NDArray[np.uint8]) -> NDArray[np.int64]:
        graphs = list(self._graphs())
        chances = softmax([explain(graph, known[None]).log_p[0] for graph in graphs])
        shares = zip(graphs, rng.multinomial(n, chances), strict=True)
        drawn = np.vstack([draw_cases(rng, g, known, m) for g, m in shares if m])
        return np.where(known == MISSING, rng.permutation(drawn), known).astype(np.int64)

    def _rates(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(causes, signs): each sign's probability with the cause off, and with it on."""
        n_shared = int((self.features_.sum(axis=0) > 1).sum())
        effects = self.components_ * self._strengths
        spared = 1 - effects * self.activations_.mean(axis=0)[:, None]
        absent = (1 - self._leaks) * spared[:n_shared].prod(axis=0)
        absent_if_off = (absent / spared.clip(min=1e-12)).clip(max=1.0)
        return 1 - absent_if_off, 1 - absent_if_off * (1 - effects)

    def _ranked_signs(self) -> list[NDArray[np.intp]]:
        """Each cause's signs, by the factor by which it raises them.

        By strength, the commonest signs would head every cause. By the bare factor, signs that
        were seen once or twice would, so both rates are raised by a little.
        """
        if_off, if_on = self._rates()
        orders = np.argsort(-(if_on + RARE_RATE) / (if_off + RARE_RATE), axis=1, kind="stable")
        return [
            order[linked[order]] for order, linked in zip(orders, self.features_.T, strict=True)
        ]

    def summary(self) -> pd.DataFrame:
        """Summarise the causes in a table.

        Returns
        -------
        DataFrame
            A line for each cause. It has its `signs`, beginning with the one that it raises most,
            the `probability` that it exists, its `prevalence` among the cases, and its `stability`.
        """
        check_is_fitted(self)
        names = self._schema.used_names
        signs = [[str(names[i]) for i in ranked] for ranked in self._ranked_signs()]
        columns = {
            "signs": pd.Series(signs, dtype=object),
            "probability": self._existence,
            "prevalence": self.activations_.mean(axis=0),
            "stability": self.stability_,
        }
        return pd.DataFrame(columns).rename_axis("cause")

    def describe(self, table: Any) -> pd.DataFrame:
        """Estimate what other columns are like among the cases in which each cause is on.

        Parameters
        ----------
        table : DataFrame or array-like of shape (n_fitted_cases, n_other_columns)
            Columns that were not fitted, with a row for each fitted case. Rows are matched by name
            if both tables have names, and otherwise by position.

        Returns
        -------
        DataFrame
            A line for each `part` (a cause), `column` and `value`, with the `estimate` of a mean or
            a share, corrected for doubtful cases, and its 95% interval from `lower` to `upper`.
        """
        check_is_fitted(self)
        return describe_parts(table, **self._fitted_parts())

    def _fitted_parts(self) -> Memberships:
        mean, names = self.activations_, self._case_names
        networks = spaced(self._networks, DESCRIBED_DRAWS) if self._has_data else []
        width = _beam_width(len(mean))
        each = (activations([network], self.features_, self._values, width) for network in networks)
        draws = (np.where(on.any(axis=0), on, mean) for on in each)  # a draw may lack a cause
        cases = pd.RangeIndex(len(mean)) if names is None else pd.Index(names)
        return Memberships(row_names=cases, memberships=mean, draws=draws, overlapping=True)

    def result(self) -> CauseResult:
        shared = self._shared_results()
        if_off, if_on = self._rates()
        return CauseResult(
            **shared,
            features=self.features_,
            links=self.components_,
            strengths=self._strengths,
            if_off=if_off,
            if_on=if_on,
            ranked_signs=self._ranked_signs(),
            leaks=self._leaks,
            activations=self.activations_,
            values=self._values,
            simulate=partial(
                self._simulate, known=np.full(len(self._schema.used), MISSING, np.uint8)
            ),
            case_names=self._case_names and [*map(str, self._case_names)],
        )
