"""Explain similarities by an unknown number of shared, weighted features."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option
from latentia.core.options import bad_option, check_choice, check_positive
from latentia.data.labels import respelled
from latentia.data.schema import Schema
from latentia.data.similarities import FORMS, Similarities, as_judgments
from latentia.data.tables import as_table
from latentia.data.triplets import ANCHORED, ODD_ONE_OUT, Triplets, as_triplets
from latentia.inference.sampler import Draw
from latentia.inference.summaries import best_overlaps, spaced
from latentia.models.features.similarity.choice_sampler import ChoiceSampler, offered_pairs
from latentia.models.features.similarity.consensus import exact_sets, tabulate
from latentia.models.features.similarity.heldout import (
    beats_guessing,
    held_out_chances,
    held_out_predictions,
    judge_held_out,
    share_predicted,
)
from latentia.models.features.similarity.hyperparameters import PRIOR_NAMES
from latentia.models.features.similarity.sampler import AdditiveSampler
from latentia.models.features.similarity.summaries import (
    fit_of,
    least_squares,
    mean_chances,
    mean_fit,
    r_squared,
)
from latentia.models.features.similarity.tempering import SIGMA_FRACTION
from latentia.models.sampled import SampledModel
from latentia.models.shared_entries import with_shared_entries
from latentia.results.similarity import SURE, ChoiceResult, MatrixResult, SimilarityResult
from latentia.store.model_file import Document

CONSTANT_QUANTILE = 0.1  # the least alike pairs share little but the constant
SIGMA_RANGE = 1e6  # sigma may lie this far from the similarities' standard deviation, either way
_SIGMA_SOURCES = {
    "given": "as given",
    "learned": "learned from the matrix, which says little about it",
    "participants": "the standard error between participants",
    "spread": "a third of the similarities' standard deviation",
}


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveClustering(SampledModel):
    """Explain the similarities of items by the weighted features that they share.

    This is the model of Navarro and Griffiths (2007): the similarity of two items is a constant
    plus the weights of their shared features. `fit` takes any of these forms.

    - A square or triangular matrix, with NaN for missing pairs. Its diagonal is ignored.
    - A condensed vector of the pairs, or a sequence of matrices with one for each participant.
    - A data frame of pairs, with two items, a value, and perhaps a participant.
    - A data frame of triplets, with `anchor`, `chosen` and `other`, or three items and the `odd`.
    - A data frame of free sorts, with a row for each item and a column of labels for each person.

    Parameters
    ----------
    alpha : float, optional
        The concentration of the Indian buffet process. A larger value favours more features. It is
        learned by default.
    sigma : "auto", float or None, default="auto"
        The standard deviation of the noise. A larger value gives fewer features. "auto" is the
        standard error between participants or, for one matrix, a third of the similarities'
        standard deviation. None learns it. It does not apply to triplets.
    weight_shape : float, optional
        The shape of the Gamma prior on the weights. It is learned by default.
    weight_scale : float, optional
        The scale of the Gamma prior on the weights. It is learned by default.
    constant : bool, default=True
        Whether all pairs share a constant.
    dissimilar : bool, default=False
        Whether larger values mean less alike. Each value d then becomes max(d) - d.
    absent : "zero" or "missing", optional
        What the pairs that a list leaves out are. By default they are zero in a column of counts,
        and whole numbers that might be counts are refused.
    form : "values", "triplets", "odd-one-out" or "sorts", optional
        The form of the data. By default it is found from the table.
    $run_options

    Attributes
    ----------
    features_ : ndarray of bool of shape (n_items, n_features)
        The best set of features, which are those that are more likely than not. Identical features
        are merged here, but are kept apart in `posterior_.features`.
    membership_ : ndarray of shape (n_items, n_features)
        Each item's probability of having each feature, given that the feature exists.
    weights_ : ndarray of shape (n_features,)
        The least-squares weights of the best set. For triplets they are the posterior mean weights,
        in log odds.
    constant_ : float
        The least-squares constant of the best set. It is 0 for triplets.
    stability_ : ndarray of shape (n_features,)
        From 0 to 1, how well each chain's own best set has each feature.
    fitted_ : ndarray of shape (n_items, n_items)
        The posterior mean of the similarities, missing pairs included.
    similarities_ : ndarray of shape (n_items, n_items) or None
        The matrix that was fitted. It is None for triplets.
    item_names_ : list of str
        The names of the items, in the order of these arrays.
    sigma_ : float or None
        The `sigma` that was used, or its posterior mean if it was learned. It is None for triplets.
    r2_ : float
        The share of the similarities' variance that `fitted_` accounts for. It is NaN for triplets,
        as are the next two.
    best_r2_ : float
        The share that the best set accounts for.
    held_out_r2_ : float
        The share that is accounted for in pairs that were left out, by cross-validation. It is NaN
        if a time limit or Ctrl-C cut that short.
    held_out_accuracy_ : float
        For triplets, the share of held-out choices that are predicted. It is NaN for other data.
    $run_attributes

    Examples
    --------
    The run is kept short here. For real work, leave out `n_sweeps` and `n_chains`.

    >>> from latentia import AdditiveClustering
    >>> from latentia.datasets import make_similarities
    >>> similarities, features, weights = make_similarities(10, 2, size=4, random_state=0)
    >>> model = AdditiveClustering(n_sweeps=60, n_chains=2, random_state=0, verbose=False)
    >>> model = model.fit(similarities)
    >>> model.features_.shape  # which item has which of the two features
    (10, 2)
    >>> bool(model.best_r2_ > 0.8)
    True
    """

    alpha: float | None = None
    sigma: float | str | None = "auto"
    weight_shape: float | None = None
    weight_scale: float | None = None
    constant: bool = True
    dissimilar: bool = False
    absent: str | None = None
    form: str | None = None

    _unit: ClassVar[str] = "features"

    def _check_options(self) -> None:
        for name in ("alpha", "weight_shape", "weight_scale"):
            check_positive(name, getattr(self, name), optional=True)
        if not isinstance(self.sigma, str):
            check_positive("sigma", self.sigma, optional=True)
        elif self.sigma != "auto":
            raise bad_option("sigma", "a number above 0, 'auto' or None", self.sigma)
        if self.absent is not None:
            check_choice("absent", self.absent, ("zero", "missing"))
        if self.form is not None:
            check_choice("form", self.form, FORMS)
        for name in ("constant", "dissimilar"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise bad_option(name, "True or False", value)

    def _prepare(self, X: Any) -> None:
        self._check_options()
        found = as_judgments(X, self.form, self.dissimilar, self._notify, self.absent)
        n = len(found.names)
        require_memory(64.0 * (self.n_chains + 2) * n**2, f"a model of {n:,} items")
        is_numbered = found.names == [*map(str, range(n))]
        self._set_schema(Schema.of(range(n) if is_numbered else found.names))
        if isinstance(found, Triplets):
            self._keep_triplets(found)
        else:
            self._keep_matrix(found)

    def _keep_triplets(self, found: Triplets) -> None:
        if self.sigma != "auto":
            cause = " is the noise of ratings, and does not apply to choices among triplets."
            raise InputError(Option("sigma"), cause, code="bad_option", option="sigma")
        self._task: str | None = ODD_ONE_OUT if found.odd_one_out else ANCHORED
        self._trials: NDArray[np.int64] | None = found.trials
        self.similarities_: NDArray[np.float64] | None = None
        self.sigma_: float | None = None
        self._sigma_source: str | None = None

    def _keep_matrix(self, found: Similarities) -> None:
        self._task = self._trials = None
        self.similarities_, spread = found.values, float(np.nanstd(found.values))
        if self.sigma is None:
            self._sigma_source = "learned"
        elif not isinstance(self.sigma, str):
            self.sigma_, self._sigma_source = float(self.sigma), "given"
            if not 1 / SIGMA_RANGE < self.sigma_ / spread < SIGMA_RANGE:
                cause = (
                    " is out of all proportion to the similarities, whose standard deviation is "
                    f"{spread:.3g}."
                )
                sigma = Option("sigma", self.sigma_)
                raise InputError(sigma, cause, code="bad_option", option="sigma")
        elif found.standard_error and found.standard_error > spread / SIGMA_RANGE:
            self.sigma_, self._sigma_source = found.standard_error, "participants"
        else:
            self.sigma_, self._sigma_source = SIGMA_FRACTION * spread, "spread"

    def _set_schema(self, schema: Schema) -> None:
        super()._set_schema(schema)
        self.item_names_ = [*map(str, schema.names)]

    def _given(self) -> dict[str, float]:
        given = {name: getattr(self, name) for name in PRIOR_NAMES}
        return {name: float(value) for name, value in given.items() if value is not None}

    def _sampler(self) -> AdditiveSampler | ChoiceSampler:
        if self._trials is not None:
            return ChoiceSampler(self._offered(self._trials), len(self.item_names_), self._given())
        assert self.similarities_ is not None
        values, fixed = self.similarities_, self._given()
        if self._sigma_source != "learned":
            assert self.sigma_ is not None
            fixed["sigma"] = self.sigma_
        centre = float(np.nanquantile(values, CONSTANT_QUANTILE)) if self.constant else None
        return AdditiveSampler(values, fixed, centre, float(np.nanstd(values)))

    def _offered(self, trials: NDArray[np.int64]) -> NDArray[np.int64]:
        return offered_pairs(trials, len(self.item_names_), self._task == ODD_ONE_OUT)

    @property
    def _hides_universal(self) -> bool:
        """A feature of every item is part of a constant, and has no bearing on any choice."""
        return self.constant or self._task is not None

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        self.fitted_, sampler = mean_fit(draws), self._sampler()
        if isinstance(sampler, ChoiceSampler):
            self._summarise_choices(sampler, draws, rng)
        else:
            self._summarise_matrix(sampler, draws, rng)
        self.__dict__.pop("_stabilities", None)
        self._renew_notices()

    def _summarise_choices(self, sampler: ChoiceSampler, draws: list[Draw], rng: Generator) -> None:
        table = tabulate(draws, constant=True)
        self._table = table._asdict()
        self.features_, self.weights_ = table.members[:, table.best], table.weight[table.best]
        self.constant_ = 0.0
        self.r2_ = self.best_r2_ = self.held_out_r2_ = math.nan
        self._held_out = held_out_chances(sampler, rng, self._run.sweeps, self._n_threads())
        self.held_out_accuracy_ = share_predicted(self._held_out)
        self._found = beats_guessing(self._held_out)

    def _summarise_matrix(
        self, sampler: AdditiveSampler, draws: list[Draw], rng: Generator
    ) -> None:
        values = sampler.similarities
        if self._sigma_source == "learned":
            self.sigma_ = float(np.mean([draw.hyperparameters["sigma"] for draw in draws]))
        table = tabulate(draws, self.constant)
        weights, self.constant_ = least_squares(values, table.members[:, table.best], self.constant)
        needed = weights > 1e-6 * np.nanstd(values)
        table.best[table.best] = needed
        self._table = table._asdict()
        self.features_, self.weights_ = table.members[:, table.best], weights[needed]
        self.r2_ = r_squared(values, self.fitted_)
        self.best_r2_ = r_squared(values, self.constant_ + fit_of(self.features_, self.weights_))

        n_sweeps = self._run.sweeps
        self._held_out = held_out_predictions(sampler, rng, n_sweeps, self._n_threads())
        self.held_out_r2_, self._found = judge_held_out(values, self._held_out)
        self.held_out_accuracy_ = math.nan

    @cached_property
    def _stabilities(self) -> NDArray[np.float64]:
        """Of each row of the summary: the mean over chains of its best Jaccard overlap."""
        chains = self._draws_by_chain()
        tables = [tabulate(spaced(chain, 250), self._hides_universal) for chain in chains]
        listed = self._table["members"]
        return np.mean([best_overlaps(listed, t.members[:, t.best]) for t in tables], axis=0)

    @property
    def stability_(self) -> NDArray[np.float64]:
        """From 0 to 1, how well each chain's own best set has each feature of `features_`."""
        check_is_fitted(self)
        return self._stabilities[self._table["best"]]

    @property
    def membership_(self) -> NDArray[np.float64]:
        """Each item's probability of having each feature of `features_`, if that exists."""
        check_is_fitted(self)
        return self._table["membership"][:, self._table["best"]]

    def _parts(self) -> pd.DataFrame:
        """A feature weighs as much as it adds to all pairs."""
        sizes = self.features_.sum(axis=0)
        columns = {"stability": self.stability_, "weight": self.weights_ * sizes * (sizes - 1)}
        return pd.DataFrame(columns, np.flatnonzero(self._table["best"]))

    def _renew_notices(self) -> None:
        """Those from before a resume are out of date."""
        stale = ("sigma", "nothing_found", "not_tested")
        self.notices_ = [notice for notice in self.notices_ if notice.code not in stale]
        if self._sigma_source is not None:
            noise = f"The noise is sigma = {self.sigma_:.3g}, {_SIGMA_SOURCES[self._sigma_source]}."
            self._notify(Message(noise, " A larger one gives fewer features.", code="sigma"))
        if self._found is None:
            what = "choices" if self._task else "pairs"
            text = f"There was no time to test the features on held-out {what}: they may fit noise."
            self._notify(Message(text, code="not_tested"))
        elif not self._found and self._task:
            text = "Nothing was found that predicts held-out choices better than a guess does."
            self._notify(Message(text, code="nothing_found"))
        elif not self._found:
            text = (
                f"Nothing was found that predicts held-out pairs (r² {self.held_out_r2_:z.2f}). "
                "Features of these data may be fits to noise, which a larger "
            )
            self._notify(Message(text, Option("sigma"), " would ignore.", code="nothing_found"))

    def _fit_to_pairs(self) -> dict[str, Any]:
        return {
            "constant": self.constant_,
            "fitted": self.fitted_,
            "held_out": self._held_out,
            "found": self._found,
            "r2": self.r2_,
            "best_r2": self.best_r2_,
            "held_out_r2": self.held_out_r2_,
        }

    def _sections(self, with_data: bool) -> Document:
        answer = None
        if self._is_summarised:
            answer = self._table | self._fit_to_pairs() | {"weights": self.weights_}
        sigma = getattr(self, "sigma_", None)  # a learned one comes with the answer
        data = {"similarities": self.similarities_, "trials": self._trials}
        return {
            "encoding": {"sigma": sigma, "sigma_source": self._sigma_source, "task": self._task},
            "data": data if with_data else None,
            "answer": answer,
        }

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self.sigma_, self._sigma_source = encoding["sigma"], encoding["sigma_source"]
        self.similarities_ = data and data["similarities"]
        self._task, self._trials = encoding.get("task"), data and data.get("trials")
        if answer is not None:
            for name in ("weights", "constant", "fitted", "r2", "best_r2", "held_out_r2"):
                setattr(self, f"{name}_", answer.pop(name))
            self._held_out, self._found = answer.pop("held_out"), answer.pop("found")
            self.held_out_accuracy_ = share_predicted(self._held_out) if self._task else math.nan
            # A file without this lists exact sets, whose members are certain.
            answer.setdefault("membership", answer["members"].astype(np.float64))
            self._table, self.features_ = answer, answer["members"][:, answer["best"]]

    def summary(self, exact: bool = False) -> pd.DataFrame:
        """Summarise the features that recur in the draws, beginning with the best set.

        Parameters
        ----------
        exact : bool, default=False
            By default a feature and its near copies share one line, which is listed from
            probability 0.1. True lists each exact set of members whose probability is 0.05 or more.

        Returns
        -------
        DataFrame
            A line for each feature, with its `members`, its `probability`, and its expected
            `weight` given that it exists. Unless `exact` is True, it also has `best`, which marks
            the columns of `features_` (the weightiest first), the `stability`, and the `doubtful`
            items, whose probability of belonging is between 0.1 and 0.9.
        """
        check_is_fitted(self)
        names = np.array(self.item_names_, dtype=object)
        if exact:
            sets = exact_sets(self._draws(), self._hides_universal)
            rows = [(names[members].tolist(), *figures) for members, *figures in sets]
            frame = pd.DataFrame(rows, columns=["members", "probability", "weight"])
            return frame.rename_axis("feature")

        def named(matrix: NDArray[np.bool_]) -> pd.Series:
            return pd.Series([names[column].tolist() for column in matrix.T], dtype=object)

        table = self._table
        columns = {"members": named(table["members"])}
        columns |= {name: table[name] for name in ("probability", "weight", "best")}
        columns["stability"] = self._stabilities
        columns["doubtful"] = named(np.abs(table["membership"] - 0.5) < SURE - 0.5)
        return pd.DataFrame(columns).rename_axis("feature")

    def _simulate(self, rng: Generator) -> NDArray[np.float64]:
        """A matrix from the posterior predictive distribution."""
        draws = self._draws()
        draw = draws[rng.integers(len(draws))]
        noise = np.triu(rng.normal(0, draw.hyperparameters["sigma"], self.fitted_.shape), 1)
        return mean_fit([draw]) + noise + noise.T

    def choice_probabilities(self, triplets: object) -> NDArray[np.float64]:
        """Compute the probability of each recorded choice, under a model fitted to triplets.

        Parameters
        ----------
        triplets : DataFrame or array-like
            Trials of the fitted kind among the fitted items, in any layout that `fit` takes.

        Returns
        -------
        ndarray of shape (n_trials,)
            The probabilities, averaged over the draws. A trial that has no answer, or that shows
            one item twice, gets NaN.
        """
        check_is_fitted(self)
        if self._task is None:
            raise InputError("This model was not fitted to triplets.", code="not_triplets")
        table = as_table(triplets)
        found = as_triplets(table, self._task, lambda notice: None)
        assert found is not None
        places = pd.Index(self.item_names_).get_indexer(respelled(found.names, self.item_names_))
        for row, j in np.argwhere(places[found.trials] < 0)[:1].tolist():
            name, row = found.names[found.trials[row, j]], int(found.rows[row])
            cause = f"Trial {row + 1} names {name!r}, which is not one of the model's items."
            raise InputError(cause, code="unknown_item", row=row)
        chances = np.full(len(table), np.nan)
        chances[found.rows] = mean_chances(self._draws(), self._offered(places[found.trials]))[:, 0]
        return chances

    def result(self) -> SimilarityResult:
        shared = self._shared_results() | {
            name: self._table[name] for name in ("members", "membership")
        }
        if self._task is not None:
            return ChoiceResult(
                **shared,
                fitted=self.fitted_,
                found=self._found,
                held_out=self._held_out,
                held_out_accuracy=self.held_out_accuracy_,
            )
        assert self.sigma_ is not None
        return MatrixResult(
            **shared,
            **self._fit_to_pairs(),
            observed=self.similarities_,
            simulate=self._simulate,
            sigma=self.sigma_,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.pairwise = True
        return tags
