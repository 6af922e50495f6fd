"""What a fitted model of linear features says about new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.core.options import as_generator, check_whole
from latentia.data.images import Objects, as_objects
from latentia.models.features.linear.prediction import Predictor
from latentia.models.features.linear.predictive import Explanation
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import Units


class FeaturePredictions(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """It only reads these attributes, and `feature_names_in_` if the columns had names."""

    _best: Explanation
    _averaged: list[Explanation]
    _units: Units
    features_: NDArray[np.bool_]
    components_: Matrix
    background_: Vector
    image_shape_: tuple[int, ...] | None
    n_features_in_: int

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.three_d_array = True
        return tags
