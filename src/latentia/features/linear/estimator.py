"""The linear-Gaussian model of latent features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.errors import InputError
from latentia.core.memory import require_memory
from latentia.core.options import as_generator, check_choice, check_positive, check_whole
from latentia.core.records import record
from latentia.features.linear.inputs import Objects, as_objects, refuse_unobserved
from latentia.features.linear.position import MAX_FEATURES, Problem
from latentia.features.linear.prediction import Predictor
from latentia.features.linear.sampler import LinearSampler
from latentia.features.linear.statistics import CONTINUOUS, SIGMA_BACKGROUND, Matrix, Vector
from latentia.features.linear.summary import Summariser
from latentia.features.linear.units import fold, measure
from latentia.inference.sampled_model import SampledModel
from latentia.inference.sampler import Draw

MAX_LEVELS = 50
MAX_RATIO = 1e6  # between scales; beyond it, their squares are lost in rounding
BACKGROUND_WIDTH = 1e4
UNEVEN_SPREAD = 20.0
_FULL = f"The chains reached the limit of {MAX_FEATURES} features"


@record("LatentFeatures")
@dataclass(kw_only=True, repr=False, eq=False)
class LatentFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SampledModel):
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
        for name in ("alpha", "beta", "sigma_x", "sigma_a"):
            check_positive(name, getattr(self, name), optional=True)
        for name in ("alpha", "beta"):
            if not 1e-9 <= (value := getattr(self, name) or 1.0) <= 1e9:
                raise InputError(f"{name} must be between 1e-9 and 1e9, not {value!r}.")
        for name in ("offset", "standardise"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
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
        given = [sigma for sigma in (self.sigma_x, self.sigma_a) if sigma is not None]
        if max([self._units.unit, *given]) > MAX_RATIO * min([self._units.unit, *given]):
            raise InputError(
                f"sigma_x ({self.sigma_x}), sigma_a ({self.sigma_a}) and the spread of the data "
                f"({self._units.unit:.3g}) must lie within a factor of {MAX_RATIO:,.0f}."
            )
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

    def _hyper(self) -> Vector:
        """The given hyperparameters and first values of the rest, in the sampler's units."""
        unit = self._units.unit
        scales = [(self.sigma_x or unit) / unit, (self.sigma_a or unit) / unit]
        background = BACKGROUND_WIDTH * max(1.0, *scales)
        return np.array([self.alpha or 1.0, self.beta or 1.0, *scales, background], dtype=float)

    def _top_level(self) -> int:
        return {"binary": 1, "levels": int(self.n_levels), "continuous": CONTINUOUS}[self.values]

    def _sampler(self) -> LinearSampler:
        x, n_folded = fold(self._X, self._units, self._modelled())
        missing = np.isnan(x)
        x[missing] = 0.0
        problem = Problem(
            x=x,
            missing=missing if missing.any() else missing[:0].copy(),
            hyper=self._hyper(),
            learned=np.array(
                [h is None for h in (self.alpha, self.beta, self.sigma_x, self.sigma_a)]
            ),
            offset=bool(self.offset),
            n_levels=self._top_level(),
            n_folded=n_folded,
        )
        return LinearSampler(problem, self._units.unit)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        background = self._hyper()[SIGMA_BACKGROUND] if self.offset else None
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

    @property
    def _n_features_out(self) -> int:
        return self.features_.shape[1]

    def _encode(self, X: Any) -> Objects:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        objects = as_objects(X, None if names is None else list(names))
        ours, theirs = self.image_shape_, objects.image_shape
        if ours is not None and theirs is not None and tuple(ours) != theirs:
            raise InputError(f"The images have shape {theirs}, but those fitted had {tuple(ours)}.")
        if objects.matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {objects.matrix.shape[1]} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input: one for each column fitted."
            )
        return objects

    def transform(self, X: Any) -> Matrix:
        """Each row's expected value of each feature of the best answer."""
        matrix = self._encode(X).matrix
        return Predictor([self._best], self._units).expected_values(matrix, presence=False)

    def predict_proba(self, X: Any) -> Matrix:
        """Each row's probability of having each feature. Rows need not sum to 1."""
        matrix = self._encode(X).matrix
        return Predictor([self._best], self._units).expected_values(matrix, presence=True)

    def inverse_transform(self, X: Any) -> NDArray[np.float64]:
        """The rows, or images, that these values of the features make, without noise."""
        check_is_fitted(self)
        shape, k = np.shape(X), self._n_features_out
        if len(shape) != 2 or shape[1] != k:
            raise InputError(f"Expected a column for each of {k} features, not shape {shape}.")
        values = as_objects(X).matrix if k else np.zeros(shape)
        rows = self.background_ + values @ self.components_
        return rows.reshape(len(rows), *(self.image_shape_ or rows.shape[1:]))

    def _density_and_novelty(self, X: Any) -> tuple[Vector, Vector]:
        matrix = self._encode(X).matrix
        return Predictor(self._averaged, self._units).density_and_novelty(matrix)

    def score_samples(self, X: Any) -> Vector:
        """The log density of each row's observed cells, averaged over the draws."""
        return self._density_and_novelty(X)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def novelty(self, X: Any) -> Vector:
        """Each row's probability of having a feature that no fitted row has."""
        return self._density_and_novelty(X)[1]

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """X with each missing cell at its predictive mean; if asked, with standard deviations."""
        objects = self._encode(X)
        filled = objects.matrix.astype(np.float64)
        missing, std = np.isnan(filled), np.zeros(filled.shape)
        rows = missing.any(axis=1)
        found = Predictor(self._averaged, self._units).moments(filled[rows], with_std=return_std)
        filled[missing], std[missing] = (moment[missing[rows]] for moment in found)
        results: list[Any] = [
            a.reshape(len(a), *objects.image_shape or [-1]) for a in (filled, std)
        ]
        if isinstance(X, pd.DataFrame):
            results = [pd.DataFrame(a, X.index, objects.column_names or X.columns) for a in results]
        return tuple(results) if return_std else results[0]

    def sample(
        self, n: int = 1, given: Mapping[Any, float] | None = None, random_state: Any = None
    ) -> Any:
        """New rows or images. `given` fixes columns, by name or by position."""
        check_is_fitted(self)
        check_whole("n", n)
        require_memory(40.0 * n * self.n_features_in_, f"a sample of {n:,} rows")
        names = list(getattr(self, "feature_names_in_", ()))
        known = np.full(self.n_features_in_, np.nan)
        for column, value in (given or {}).items():
            if column not in names and column not in range(len(known)):
                raise InputError(f"given names {column!r}, which is not a column of the model.")
            j = names.index(column) if column in names else int(column)
            known[j] = as_objects(pd.DataFrame({column: [value]}, ["given"])).matrix[0, 0]
        rows = Predictor(self._averaged, self._units).sample(as_generator(random_state), n, known)
        if names:
            return pd.DataFrame(rows, columns=names)
        return rows.reshape(n, *self.image_shape_ or [-1])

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.three_d_array = True
        return tags
