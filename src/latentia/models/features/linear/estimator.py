"""The linear-Gaussian model of latent features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.core.options import check_choice, check_whole
from latentia.data.images import as_objects, refuse_unobserved
from latentia.inference.sampler import Draw
from latentia.models.features.linear.options import (
    check_hyperparameters,
    check_scales,
    check_switch,
    first_hyper,
)
from latentia.models.features.linear.position import MAX_FEATURES, Problem
from latentia.models.features.linear.predictions_mixin import FeaturePredictions
from latentia.models.features.linear.sampler import LinearSampler
from latentia.models.features.linear.statistics import CONTINUOUS, SIGMA_BACKGROUND
from latentia.models.features.linear.summary import Summariser
from latentia.models.features.linear.units import fold, measure
from latentia.models.sampled import SampledModel

MAX_LEVELS = 50
UNEVEN_SPREAD = 20.0
_FULL = f"The chains reached the limit of {MAX_FEATURES} features"


@dataclass(kw_only=True, repr=False, eq=False)
class LatentFeatures(FeaturePredictions, SampledModel):
    """Each row is the sum of some features, plus noise: X = (Z * V) A + E, with Z ~ IBP.

    X is a table, in which NaN is missing, or images of shape (n, height, width[, colours]).
    A hyperparameter that is None is learned.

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
        check_hyperparameters(self)
        check_switch("standardise", self.standardise)
        check_choice("values", self.values, ("binary", "levels", "continuous"))
        check_whole("n_levels", self.n_levels)
        if self.n_levels > MAX_LEVELS:
            raise InputError(
                f"n_levels may be {MAX_LEVELS} at most, not {self.n_levels}. "
                'For finer steps, use `values="continuous"`.'
            )

    def _prepare(self, X: Any) -> None:
        self._check_options()
        objects = as_objects(X)
        self._X, self.row_names_, names, self.image_shape_ = objects
        n, self.n_features_in_ = self._X.shape
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        if self.offset and n == 1:
            raise InputError("With 1 sample, features cannot be told from the background.")
        refuse_unobserved(objects)
        copies = 4 + 2 * self.n_chains * np.isnan(self._X).any()
        width = self._X.shape[1] if copies > 4 else min(self._X.shape)
        require_memory(8.0 * n * (copies * width + 30 * self.n_chains), f"features of {n:,} rows")
        self._units = measure(self._X, self.offset, self.standardise)
        check_scales(self, self._units.unit)
        self._tell_of_columns()

    def _tell_of_columns(self) -> None:
        spreads, is_table = self._units.spreads, self.image_shape_ is None
        if is_table and (constant := int((~self._modelled()).sum())):
            self._notify(f"Columns that never vary ({constant:,}) count only in the background.")
        if (
            is_table
            and spreads.any()
            and spreads.max() > UNEVEN_SPREAD * np.median(spreads[spreads > 0])
        ):
            self._notify(
                "Some columns vary far more than the rest, and will decide the features, for all "
                "columns share one noise level. If their units differ, use `standardise=True`."
            )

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
            hyper=first_hyper(self, self._units.unit),
            learned=np.array(
                [h is None for h in (self.alpha, self.beta, self.sigma_x, self.sigma_a)]
            ),
            offset=bool(self.offset),
            n_levels=self._top_level(),
            n_folded=n_folded,
        )
        return LinearSampler(problem, self._units.unit)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        background = first_hyper(self, self._units.unit)[SIGMA_BACKGROUND] if self.offset else None
        summariser = Summariser(self._X, self._units, background, self._top_level())
        hyper = {name: float(np.median(v)) for name, v in self.posterior_.hyperparameters.items()}
        self.alpha_, self.beta_ = hyper["alpha"], hyper["beta"]
        self.sigma_x_, self.sigma_a_ = hyper["sigma_x"], hyper["sigma_a"]
        self.values_ = summariser.best_values(draws, self.posterior_.chain, hyper)
        self.features_ = self.values_ != 0
        _, self.existence_, self.membership_ = summariser.follow(self.values_, draws)
        self._best, *self._averaged = summariser.explain(
            [(self.values_, hyper), *summariser.some_settings(draws)]
        )
        self.components_ = self._units.steps * self._best.images[1:]
        self.background_ = self._units.centre + self._units.steps * self._best.images[0]
        if self.posterior_.counts.max() >= MAX_FEATURES and _FULL not in "".join(self.notices_):
            self._notify(f"{_FULL}. A larger `sigma_x` asks for fewer.")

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
