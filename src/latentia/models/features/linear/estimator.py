"""The linear-Gaussian model of latent features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option
from latentia.core.options import bad_option, check_choice, check_whole
from latentia.data import tables
from latentia.data.images import pixel_place, table_and_image_shape
from latentia.inference.sampler import Draw
from latentia.models.features.linear.base import LinearFeatureModel, fit_schema
from latentia.models.features.linear.predict import Explanation
from latentia.models.features.linear.sampler import LinearSampler
from latentia.models.features.linear.state import MAX_FEATURES, Problem
from latentia.models.features.linear.statistics import CONTINUOUS, SIGMA_BACKGROUND
from latentia.models.features.linear.summary import Summariser
from latentia.models.features.linear.units import Units, fold, measure
from latentia.models.sampled import SampledModel
from latentia.results.features import FeatureResult
from latentia.store.model_file import Document

MAX_LEVELS = 50
UNEVEN_SPREAD = 20.0


@dataclass(kw_only=True, repr=False, eq=False)
class LatentFeatures(LinearFeatureModel, SampledModel):
    """Each row is the sum of some features, plus noise: X = (Z * V) A + E, with Z ~ IBP.

    X is a table, in which NaN is missing, or images of shape (n, height, width[, colours]).
    Yes and no count as 1 and 0; identifiers and dates are left out. A hyperparameter that is None
    is learned.

    Parameters
    ----------
    alpha : the mean number of features of a row.
    beta : the larger it is, the less the rows share their features.
    sigma_x, sigma_a : the standard deviations of the noise and of A's entries, in X's units.
    offset : whether every row also has a background, so that shifting a column changes nothing.
    values : V's entries are 1 ("binary"), 1 to `n_levels` ("levels") or N(0, 1) ("continuous").
    n_levels : the highest level, for `values="levels"`.
    standardise : whether to divide each column by its spread, for columns in different units.
        sigma_x and sigma_a are then multiples of a column's spread.
    n_sweeps, burn_in, thin, n_chains, n_jobs, random_state, max_time, verbose, checkpoint,
    scheduler : how the chains run. Left alone, they run until they agree or their budget ends.

    Attributes
    ----------
    features_ : (rows, features) bool. Z of the best answer, the commonest feature first.
    values_ : (rows, features). Z * V of the best answer.
    components_ : (features, columns). The features' images: the mean of A, given `values_`.
    background_ : (columns,). What a row with no features looks like.
    existence_ : (features,). The share of the draws that have each feature.
    membership_ : (rows, features). The probability that a row has a feature, if that exists.
    alpha_, beta_, sigma_x_, sigma_a_ : the medians of the draws.
    image_shape_ : the shape of one image, or None for a table.
    row_names_ : the rows' names, or None.
    posterior_, converged_, diagnostics_, notices_ : the draws, and how far to trust them.
    """

    alpha: float | None = None
    beta: float | None = 1.0
    sigma_x: float | None = None
    sigma_a: float | None = None
    offset: bool = True
    values: str = "binary"
    n_levels: int = 3
    standardise: bool = False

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
        copies = 4 + 2 * self.n_chains * np.isnan(self._X).any()
        width = self._X.shape[1] if copies > 4 else min(self._X.shape)
        require_memory(8.0 * n * (copies * width + 30 * self.n_chains), f"features of {n:,} rows")
        self._units = measure(self._X, self.offset, self.standardise)
        self._check_scales(self._units.unit)
        if image_shape is None:
            self._tell_of_columns()

    def _tell_of_columns(self) -> None:
        self._notify(*self._schema.notices())
        if constant := int((~self._modelled()).sum()):
            text = f"Columns that never vary ({constant:,}) count only in the background."
            self._notify(Message(text, code="constant_columns"))
        spreads = self._units.spreads
        if spreads.any() and spreads.max() > UNEVEN_SPREAD * np.median(spreads[spreads > 0]):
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

    def _sampler(self) -> LinearSampler:
        x, n_folded = fold(self._X, self._units, self._modelled())
        missing = np.isnan(x)
        x[missing] = 0.0
        problem = Problem(
            x=x,
            missing=missing if missing.any() else missing[:0].copy(),
            hyper=self._first_hyper(self._units.unit),
            learned=self._learned(),
            offset=bool(self.offset),
            n_levels=self._top_level(),
            n_folded=n_folded,
        )
        return LinearSampler(problem, self._units.unit)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        background = self._first_hyper(self._units.unit)[SIGMA_BACKGROUND] if self.offset else None
        summariser = Summariser(self._X, self._units, background, self._top_level())
        hyper = self._set_medians()
        self.values_ = summariser.best_values(draws, self.posterior_.chain, hyper)
        self.features_ = self.values_ != 0
        _, self.existence_, self.membership_ = summariser.follow(self.values_, draws)
        self._best, *self._averaged = summariser.explain(
            [(self.values_, hyper), *summariser.some_settings(draws)]
        )
        is_told = any(notice.code == "feature_limit" for notice in self.notices_)
        if self.posterior_.counts.max() >= MAX_FEATURES and not is_told:
            text = f"The chains reached the limit of {MAX_FEATURES} features. A larger "
            self._notify(Message(text, Option("sigma_x"), " asks for fewer.", code="feature_limit"))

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
                "best": self._best._asdict(),
                "averaged": [explanation._asdict() for explanation in self._averaged],
            }
        return {
            "encoding": self._units._asdict() | {"is_8_bit": self._is_8_bit},
            "data": {"cells": self._X, "row_names": self.row_names_} if with_data else None,
            "answer": answer,
        }

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._is_8_bit = encoding.pop("is_8_bit")
        self._units, self.row_names_ = Units(**encoding), data and data["row_names"]
        if data is not None:
            self._X = data["cells"]
        if answer is not None:
            self._set_medians()
            self.values_, self.features_ = answer["values"], answer["values"] != 0
            self.existence_, self.membership_ = answer["existence"], answer["membership"]
            self._best = Explanation(**answer["best"])
            self._averaged = [Explanation(**fields) for fields in answer["averaged"]]

    def result(self) -> FeatureResult:
        return FeatureResult(
            **self._shared_results(),
            values=self.values_,
            membership=self.membership_,
            components=self.components_,
            background=self.background_,
            column_units=self._units.steps,
            sigma_x=self.sigma_x_,
            row_names=self.row_names_,
            is_8_bit=self._is_8_bit,
        )

    def summary(self) -> pd.DataFrame:
        """Each feature: its rows, their share, its probability, and its length over sigma_x."""
        check_is_fitted(self)
        sizes = self.features_.sum(axis=0)
        typical = np.sqrt(np.square(self.values_).sum(axis=0) / sizes)
        columns = {
            "rows": sizes,
            "share": sizes / len(self.features_),
            "probability": self.existence_,
            "strength": typical
            * np.linalg.norm(self._best.images[1:], axis=1)
            / self._best.sigma_x,
        }
        return pd.DataFrame(columns).rename_axis("feature")
