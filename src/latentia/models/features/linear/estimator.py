"""The linear-Gaussian model of latent features."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option
from latentia.core.options import bad_option, check_choice, check_whole
from latentia.data import no_answer, tables
from latentia.data.images import pixel_place, table_and_image_shape
from latentia.inference.sampler import Draw
from latentia.inference.three_step import describe_parts
from latentia.models.features.correlated.noise import NoisePrior, NoiseSummary, settle_noise
from latentia.models.features.correlated.sampler import CorrelatedSampler
from latentia.models.features.correlated.state import CorrelatedProblem
from latentia.models.features.correlated.subspace import Subspace, scores_of
from latentia.models.features.linear.base import LinearFeatureModel, fit_schema
from latentia.models.features.linear.fit_check import check_fit
from latentia.models.features.linear.predict import Explanation
from latentia.models.features.linear.sampler import LinearSampler
from latentia.models.features.linear.start import MAX_RANK
from latentia.models.features.linear.state import MAX_FEATURES, Problem
from latentia.models.features.linear.statistics import CONTINUOUS, SIGMA_BACKGROUND, SIGMA_X, Matrix
from latentia.models.features.linear.summary import Matcher, Summariser
from latentia.models.features.linear.units import (
    Units,
    fold,
    in_units_of_noise,
    measure,
    noise_floors,
    scaled,
)
from latentia.models.findings import Effects, Memberships
from latentia.models.sampled import SampledModel
from latentia.models.shared_entries import with_shared_entries
from latentia.results.features import FeatureResult, FitCheck
from latentia.store.model_file import Document

MAX_LEVELS = 50
UNEVEN_SPREAD = 20.0
MAX_UNFOLDED_CELLS = 10**5  # a wide table with more has its columns' noise estimated beforehand


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class LatentFeatures(Effects, LinearFeatureModel, SampledModel):
    """Find overlapping features that add up to each row or image, and how many there are.

    The model is `X = (Z * V) A + E`. Z says which row has which feature, and has an Indian buffet
    process prior. V holds the features' values, A what each feature adds to each column, and E the
    noise.

    The data are a table, in which NaN is missing, or images of shape (n_images, height, width) or
    (n_images, height, width, n_colours). Yes and no count as 1 and 0, and identifiers and dates are
    left out. If `sigma_a` is learned, each feature has its own, around that typical value. If
    `sigma_x` is learned too, each column of a table has its own noise in the same way.

    Parameters
    ----------
    $feature_options
    values : "binary", "levels" or "continuous", default="binary"
        How much of a feature a row can have: exactly 1, a whole number from 1 to `n_levels`, or a
        draw from N(0, 1). With "continuous" the noise is always independent.
    n_levels : int, default=3
        The highest level for `values="levels"`, which is at most 50.
    $run_options

    Attributes
    ----------
    features_ : ndarray of bool of shape (n_rows, n_features)
        Which row has which feature in the best answer. The commonest feature comes first.
    values_ : ndarray of shape (n_rows, n_features)
        How much of each feature each row has in the best answer, which is `Z * V`.
    $feature_attributes
    existence_ : ndarray of shape (n_features,)
        The share of the draws that have each feature.
    membership_ : ndarray of shape (n_rows, n_features)
        The probability that a row has a feature, given that the feature exists.
    stability_ : ndarray of shape (n_features,)
        From 0 to 1, how well each chain's own answer reproduces each feature.
    alpha_ : float
        The median of `alpha` over the draws.
    beta_ : float
        The median of `beta` over the draws.
    sigma_x_ : float
        The median of `sigma_x` over the draws.
    sigma_a_ : float
        The median of `sigma_a` over the draws.
    row_names_ : list or None
        The names of the fitted rows, if they had any.
    $run_attributes

    Examples
    --------
    The run is kept short here. For real work, leave out `n_sweeps` and `n_chains`.

    >>> from latentia import LatentFeatures
    >>> from latentia.datasets import make_blocks
    >>> images, truth = make_blocks(100, noise=0.2, random_state=0)
    >>> model = LatentFeatures(n_sweeps=60, n_chains=2, random_state=0, verbose=False).fit(images)
    >>> model.features_.shape  # which image has which of the four shapes
    (100, 4)
    >>> model.inverse_transform(model.transform(images)).shape  # the images without their noise
    (100, 6, 6)
    """

    alpha: float | None = None
    beta: float | None = 1.0
    sigma_x: float | None = None
    sigma_a: float | None = None
    offset: bool = True
    values: str = "binary"
    n_levels: int = 3
    standardise: bool = False
    correlated_noise: bool = True

    _unit: ClassVar[str] = "features"

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("values", self.values, ("binary", "levels", "continuous"))
        check_whole("n_levels", self.n_levels)
        if self.n_levels > MAX_LEVELS:
            wanted = f"{MAX_LEVELS} at most (continuous values have finer steps)"
            raise bad_option("n_levels", wanted, self.n_levels)

    def _prepare(self, X: Any) -> None:
        self._check_options()
        table, image_shape = table_and_image_shape(X)
        table = table if image_shape else no_answer.with_gaps(table)
        self._set_schema(fit_schema(table, image_shape))
        self._X, index = np.array(self._cells(table), order="C"), tables.row_names(table)
        n, self._is_8_bit = len(index), bool(self._X.dtype == np.uint8)
        names = [name if isinstance(name, int | str) else str(name) for name in index]
        self.row_names_ = None if index.equals(pd.RangeIndex(n)) else names
        if self.offset and n == 1:
            text = "With 1 sample, features cannot be told from the background."
            raise InputError(text, code="too_few_rows")
        if image_shape is None:
            tables.refuse_empty_columns(table, self._schema.used)
        elif (empty := np.isnan(self._X).all(axis=0)).any():
            place = pixel_place(int(empty.argmax()), image_shape)
            raise InputError(
                f"The pixel at {place} is missing in every image.", code="empty_column"
            )
        self._units = measure(self._X, self.offset, self.standardise)
        self._check_scales(self._units.unit)
        self._has_scales = self.sigma_a is None
        self._noise_prior: NoisePrior | None = None
        self._has_column_noise = False
        # A's prior scales with the noise, so a given sigma_a rules out a richer noise as well.
        is_learned = self.sigma_x is None and self._has_scales and bool(self._units.spreads.any())
        if is_learned and self.correlated_noise and self.values != "continuous":
            self._settle_correlated_noise()
        else:
            self._settle_independent_noise(is_uneven=is_learned and image_shape is None)
        if image_shape is None:
            self._tell_of_columns(shares_noise=not is_learned)

    def _require_memory(self, n_copies: int, width: int, per_row: int = 0) -> None:
        n = len(self._X)
        size = 8.0 * n * (n_copies * width + per_row + 30 * self.n_chains)
        require_memory(size, f"features of {n:,} rows")

    def _settle_independent_noise(self, is_uneven: bool) -> None:
        n, has_gaps = len(self._X), np.isnan(self._X).any(axis=0)
        complete = np.count_nonzero(self._modelled() & ~has_gaps)
        self._has_column_noise = is_uneven and bool(complete <= max(n, MAX_UNFOLDED_CELLS / n))
        if self._has_column_noise or has_gaps.any():
            self._require_memory(4 + 2 * self.n_chains, len(has_gaps))
        else:
            self._require_memory(4, min(self._X.shape))
        if is_uneven and not self._has_column_noise:
            self._units = in_units_of_noise(self._X, self._units)

    def _settle_correlated_noise(self) -> None:
        gaps, count = np.isnan(self._X), min(MAX_RANK, self._X.shape[1])
        errors = round(2 * count**2 * gaps.any(axis=1).mean())
        width = gaps.shape[1] if gaps.any() else min(gaps.shape)
        self._require_memory(4, width, errors + 2 * count * self.n_chains)
        self._units, self._noise_prior = settle_noise(
            self._X,
            self._units,
            is_table=self.image_shape_ is None,
            offset=bool(self.offset),
            n_levels=self._top_level(),
        )
        if (originals := self._noise_prior.originals) is not None:
            copies = len(originals) - originals.max() - 1
            text = f"Exact copies of other rows ({copies:,}) count once, and share their features."
            self._notify(Message(text, code="copied_rows"))

    def _tell_of_columns(self, shares_noise: bool) -> None:
        self._notify(*self._schema.notices())
        if constant := int((~self._modelled()).sum()):
            text = f"Columns that never vary ({constant:,}) count only in the background."
            self._notify(Message(text, code="constant_columns"))
        spreads = self._units.spreads
        if (
            shares_noise
            and spreads.any()
            and spreads.max() > UNEVEN_SPREAD * np.median(spreads[spreads > 0])
        ):
            text = (
                "Some columns vary far more than the rest, and will decide the features, for all "
                "columns share one noise level. If their units differ, use "
            )
            self._notify(Message(text, Option("standardise", True), ".", code="uneven_columns"))

    def _modelled(self) -> NDArray[np.bool_]:
        """Constant columns would pull a learned sigma_x below the noise of the others."""
        varies = self._units.spreads > 0
        return varies | (not self.offset or self.sigma_x is not None or not varies.any())

    def _top_level(self) -> int:
        return {"binary": 1, "levels": int(self.n_levels), "continuous": CONTINUOUS}[self.values]

    def _sampler(self) -> LinearSampler | CorrelatedSampler:
        hyper, learned = self._first_hyper(self._units.unit), self._learned()
        if (prior := self._noise_prior) is not None:
            scores = scores_of(prior.fitted(self._X), self._units, prior.subspace)
            model = CorrelatedProblem.of(
                scores, prior, hyper, learned, bool(self.offset), self._top_level()
            )
            return CorrelatedSampler(
                model, prior.subspace.sigma * self._units.unit, prior.originals
            )
        if self._has_column_noise:
            x, n_folded = scaled(self._X, self._units, self._modelled()), 0
            floors, learned[SIGMA_X] = noise_floors(x), False
        else:
            (x, n_folded), floors = fold(self._X, self._units, self._modelled()), np.zeros(0)
        missing = np.isnan(x)
        x[missing] = 0.0
        problem = Problem(
            x=x,
            missing=missing if missing.any() else missing[:0].copy(),
            hyper=hyper,
            learned=learned,
            offset=bool(self.offset),
            n_levels=self._top_level(),
            n_folded=n_folded,
            has_scales=self._has_scales,
            noise_floor=floors,
        )
        return LinearSampler(problem, self._units.unit)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        matcher, chains = Matcher(self.offset, self._top_level()), self._draws_by_chain()
        background = self._first_hyper(self._units.unit)[SIGMA_BACKGROUND]
        prior = self._noise_prior
        noise = prior and NoiseSummary(self._X, self._units, prior, matcher.n_levels)
        summariser = Summariser(
            self._X, self._units, background, self._modelled(), matcher, self.image_shape_, noise
        )
        answers = [*map(matcher.answer_of, chains)]
        best, found = summariser.best(
            matcher.consensus(chains, answers), draws, self._set_medians()
        )
        self.values_, self.features_ = best.values, best.values != 0
        self.existence_, self.membership_ = found.existence, found.membership
        self.stability_ = matcher.stability(self.values_, answers)
        self._best, *self._averaged = summariser.explain([best, *summariser.some_settings(draws)])
        if noise is not None:
            self._add_correlated_noise(noise.prior, noise.loadings(self.values_))
        is_told = any(notice.code == "feature_limit" for notice in self.notices_)
        if self.posterior_.counts.max() >= MAX_FEATURES and not is_told:
            text = f"The chains reached the limit of {MAX_FEATURES} features. A larger "
            self._notify(Message(text, Option("sigma_x"), " asks for fewer.", code="feature_limit"))

    def _add_correlated_noise(self, prior: NoisePrior, loadings: Matrix) -> None:
        """All explanations share the best answer's loadings."""
        # A new feature is as long as the others, but it may lie in any direction of the columns.
        narrowing = np.sqrt(len(prior.subspace.basis) / self._X.shape[1])
        n_rows = len(prior.fitted(self.values_))
        self._best, *self._averaged = (
            e._replace(loadings=loadings, n_rows=n_rows, sigma_a=e.sigma_a * narrowing)
            for e in (self._best, *self._averaged)
        )

    def _check_fit(self) -> FitCheck:
        if not self._has_data:
            return self._saved_fit_check
        return check_fit(self._X, self._units, self._averaged)

    def _parts(self) -> pd.DataFrame:
        return pd.DataFrame({"stability": self.stability_, "weight": self.features_.sum(axis=0)})

    def _set_medians(self) -> dict[str, float]:
        hyper = {name: float(np.median(v)) for name, v in self.posterior_.hyperparameters.items()}
        self.alpha_, self.beta_ = hyper["alpha"], hyper["beta"]
        self.sigma_x_, self.sigma_a_ = hyper["sigma_x"], hyper["sigma_a"]
        return hyper

    def _sections(self, with_data: bool) -> Document:
        answer = None
        if self._is_summarised:
            answer = {
                "values": self.values_,
                "existence": self.existence_,
                "membership": self.membership_,
                "stability": self.stability_,
                "fit_check": None if with_data else self._check_fit()._asdict(),
                "best": self._best._asdict(),
                "averaged": [e._replace(loadings=None)._asdict() for e in self._averaged],
            }
        return {
            "encoding": self._units._asdict()
            | {
                "is_8_bit": self._is_8_bit,
                "has_scales": self._has_scales,
                "has_column_noise": self._has_column_noise,
            },
            "data": self._data_section() if with_data else None,
            "answer": answer,
        }

    def _data_section(self) -> Document:
        prior = self._noise_prior
        noise = prior and prior._asdict() | {"subspace": prior.subspace._asdict()}
        return {"cells": self._X, "row_names": self.row_names_, "noise_prior": noise}

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._is_8_bit = encoding.pop("is_8_bit")
        self._has_scales = encoding.pop("has_scales")
        self._has_column_noise = encoding.pop("has_column_noise")
        self._units, self.row_names_ = Units(**encoding), data and data["row_names"]
        if data is not None:
            self._X, noise = data["cells"], data.get("noise_prior")
            self._noise_prior = noise and NoisePrior(
                **noise | {"subspace": Subspace(**noise["subspace"])}
            )
        if answer is not None:
            self._set_medians()
            self.values_, self.features_ = answer["values"], answer["values"] != 0
            self.existence_, self.membership_ = answer["existence"], answer["membership"]
            self._best = Explanation(**answer["best"])
            shared = {"loadings": self._best.loadings}
            self._averaged = [Explanation(**fields | shared) for fields in answer["averaged"]]
            if data is None:
                self._saved_fit_check = FitCheck(**answer["fit_check"])
            self.stability_ = answer["stability"]
            if self.stability_ is None:
                matcher = Matcher(self.offset, self._best.n_levels)
                answers = [*map(matcher.answer_of, self._draws_by_chain())]
                self.stability_ = matcher.stability(self.values_, answers)

    def describe(self, table: Any) -> pd.DataFrame:
        """Estimate what other columns are like among the rows that have each feature.

        Parameters
        ----------
        table : DataFrame or array-like of shape (n_fitted_rows, n_other_columns)
            Columns that were not fitted, with a row for each fitted row. Rows are matched by name
            if both tables have names, and otherwise by position.

        Returns
        -------
        DataFrame
            A line for each `part` (a feature), `column` and `value`, with the `estimate` of a mean
            or a share, corrected for uncertain membership, and its 95% interval from `lower` to
            `upper`.
        """
        check_is_fitted(self)
        return describe_parts(table, **self._fitted_parts())

    def _fitted_parts(self) -> Memberships:
        rows = pd.Index(self.row_names_ or range(len(self.values_)))
        return Memberships(row_names=rows, memberships=self.membership_, overlapping=True)

    def result(self) -> FeatureResult:
        return FeatureResult(
            **self._shared_results(),
            values=self.values_,
            membership=self.membership_,
            components=self.components_,
            background=self.background_,
            loadings=self.loadings_.to_numpy().T,
            noise=self._best.sigma_x * self._best.relative_noise * self._units.steps,
            fit_check=self._check_fit,
            sigma_x=self.sigma_x_,
            row_names=self.row_names_,
            is_8_bit=self._is_8_bit,
        )

    def summary(self) -> pd.DataFrame:
        """Summarise the features in a table.

        Returns
        -------
        DataFrame
            A line for each feature. It has the number of its `rows` and their `share`, the
            `probability` that it exists, its `strength` (its length in units of the noise), and its
            `stability`.
        """
        check_is_fitted(self)
        sizes = self.features_.sum(axis=0)
        typical = np.sqrt(np.square(self.values_).sum(axis=0) / sizes)
        noise = self._best.sigma_x * self._best.relative_noise
        columns = {
            "rows": sizes,
            "share": sizes / len(self.features_),
            "probability": self.existence_,
            "strength": typical * np.linalg.norm(self._best.images[1:] / noise, axis=1),
            "stability": self.stability_,
        }
        return pd.DataFrame(columns).rename_axis("feature")
