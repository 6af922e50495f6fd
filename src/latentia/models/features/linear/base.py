"""What the sampler and the filter of linear features share: options, input and predictions."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, Option
from latentia.core.options import bad_option, check_positive
from latentia.data import tables
from latentia.data.column_kinds import CATEGORY, NUMBER
from latentia.data.images import NARROW_TYPES, table_and_image_shape
from latentia.data.schema import Schema
from latentia.data.tables import Table
from latentia.models.features.linear.predict import Explanation, Predictor
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import Units
from latentia.models.predictions import TablePredictions

MAX_RATIO = 1e6  # between scales; beyond it, their squares are lost in rounding
BACKGROUND_WIDTH = 1e4
HYPERPARAMETERS = ("alpha", "beta", "sigma_x", "sigma_a")


def fit_schema(table: Table, image_shape: tuple[int, ...] | None) -> Schema:
    """Identifiers and dates are left out. The other columns must hold numbers, or yes and no."""
    if image_shape is not None:
        return Schema.of(range(table.shape[1]), image_shape=image_shape)
    schema = Schema.fit(table)
    return schema.with_kind([j for j in schema.used if schema.kinds[j] == CATEGORY], NUMBER, table)


class LinearFeatureModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TablePredictions):
    """A subclass has these options, sets the schema, and provides the three private attributes."""

    alpha: float | None
    beta: float | None
    sigma_x: float | None
    sigma_a: float | None
    offset: bool
    standardise: bool
    correlated_noise: bool

    _best: Explanation
    _averaged: list[Explanation]
    _units: Units

    def _check_options(self) -> None:
        for name in HYPERPARAMETERS:
            check_positive(name, getattr(self, name), optional=True)
        for name in ("alpha", "beta"):
            if not 1e-9 <= (value := getattr(self, name) or 1.0) <= 1e9:
                raise bad_option(name, "between 1e-9 and 1e9", value)
        for name in ("offset", "standardise", "correlated_noise"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise bad_option(name, "True or False", value)

    def _check_scales(self, unit: float) -> None:
        scales = [unit, self.sigma_x or unit, self.sigma_a or unit]
        if max(scales) > MAX_RATIO * min(scales):
            raise InputError(
                *(Option("sigma_x"), f" ({self.sigma_x}), ", Option("sigma_a")),
                f" ({self.sigma_a}) and the spread of the data ({unit:.3g}) must lie within a "
                f"factor of {MAX_RATIO:,.0f}.",
                code="bad_option",
                option="sigma_x" if self.sigma_x else "sigma_a",
            )

    def _learned(self) -> NDArray[np.bool_]:
        return np.array([getattr(self, name) is None for name in HYPERPARAMETERS])

    def _first_hyper(self, unit: float) -> Vector:
        """The given hyperparameters and first values of the rest, in the sampler's units."""
        scales = [(self.sigma_x or unit) / unit, (self.sigma_a or unit) / unit]
        background = BACKGROUND_WIDTH * max(1.0, *scales)
        return np.array([self.alpha or 1.0, self.beta or 1.0, *scales, background], dtype=float)

    def _as_table(self, X: Any) -> Table:
        (table, theirs), ours = table_and_image_shape(X), self._schema.image_shape
        if ours is not None and theirs is not None and ours != theirs:
            text = f"The images have shape {theirs}, but those fitted had {ours}."
            raise InputError(text, code="wrong_image_shape")
        return table

    def _cells(self, table: Table) -> NDArray[Any]:
        """An aligned table's used columns, as doubles. Narrow pixels come as they are, uncopied."""
        if self._schema.image_shape and isinstance(table, pd.DataFrame):
            pixels = table.to_numpy()
            if pixels.dtype in NARROW_TYPES and not np.isinf(pixels).any():
                return pixels
        return self._schema.numbers(table)

    @property
    def image_shape_(self) -> tuple[int, ...] | None:
        """The shape of one image, or None for a table."""
        return self._schema.image_shape

    @property
    def components_(self) -> Matrix:
        """What each feature adds to each used column, of shape (n_features, n_columns)."""
        return self._units.steps * self._best.images[1:]

    @property
    def background_(self) -> Vector:
        """What a row with no features looks like, of shape (n_columns,)."""
        return self._units.centre + self._units.steps * self._best.images[0]

    @property
    def loadings_(self) -> pd.DataFrame:
        """What one standard deviation of each continuous dimension adds to each column."""
        loadings = self._units.steps * self._best.shared
        frame = pd.DataFrame(loadings.T, pd.Index(self._schema.used_names, name="column"))
        return frame.rename_axis(columns="dimension")

    @property
    def _n_features_out(self) -> int:
        return len(self._best.rates)

    def transform(self, X: Any) -> Matrix:
        """Estimate how much of each feature of the best answer each row has.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns), or images
            Rows with the fitted columns, or images of the fitted shape. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The expected value of each feature. For yes/no features it is their probability.
        """
        cells = self._cells(self._aligned(X))
        return Predictor([self._best], self._units).expected_values(cells, presence=False)

    def predict_proba(self, X: Any) -> Matrix:
        """Compute each row's probability of having each feature of the best answer.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns), or images
            Rows with the fitted columns, or images of the fitted shape. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            Probabilities. A row may have any number of features, so they need not sum to 1.
        """
        cells = self._cells(self._aligned(X))
        return Predictor([self._best], self._units).expected_values(cells, presence=True)

    def inverse_transform(self, X: Any) -> NDArray[np.float64]:
        """Rebuild rows from their features, without noise.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The value of each feature in each row, as `transform` returns it.

        Returns
        -------
        ndarray of shape (n_rows, n_used_columns), or images
            `background_ + X @ components_`. A model of images returns them in the fitted shape.
        """
        check_is_fitted(self)
        shape, k = np.shape(X), self._n_features_out
        if len(shape) != 2 or shape[1] != k:
            text = f"Expected a column for each of {k} features, not shape {shape}."
            raise InputError(text, code="wrong_width")
        values = tables.numbers(tables.as_table(X)) if k else np.zeros(shape)
        rows = self.background_ + values @ self.components_
        return rows.reshape(len(rows), *(self.image_shape_ or rows.shape[1:]))

    def novelty(self, X: Any) -> Vector:
        """Compute each row's probability of having a feature that no fitted row has.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns), or images
            Rows with the fitted columns, or images of the fitted shape. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows,)
            Probabilities, which are near 1 for rows that the known features do not explain.
        """
        cells = self._cells(self._aligned(X))
        return Predictor(self._averaged, self._units).density_and_novelty(cells)[1]

    def _log_density(self, table: Table) -> Vector:
        return Predictor(self._averaged, self._units).density_and_novelty(self._cells(table))[0]

    def _fill_gaps(self, table: Table, with_std: bool) -> tuple[Matrix, Matrix]:
        filled = self._cells(table).astype(np.float64)
        missing, std = np.isnan(filled), np.zeros(filled.shape)
        rows = missing.any(axis=1)
        found = Predictor(self._averaged, self._units).moments(filled[rows], with_std=with_std)
        filled[missing], std[missing] = (moment[missing[rows]] for moment in found)
        return filled, std

    def _draw_rows(self, rng: Generator, n: int, given: Table) -> Matrix:
        return Predictor(self._averaged, self._units).sample(rng, n, self._schema.numbers(given)[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
