"""The one front end for new rows: they are checked, aligned and given back in the user's terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.options import check_whole
from latentia.data.tables import Table, as_table
from latentia.models.base import Model

Floats = NDArray[np.float64]


class TablePredictions(Model):
    """For models of tables. The hooks that raise take tables that the schema has aligned."""

    def _log_density(self, table: Table) -> Floats:
        raise NotImplementedError

    def _fill_gaps(self, table: Table, with_std: bool) -> tuple[Any, Any]:
        """The used columns with their gaps filled, and each cell's uncertainty."""
        raise NotImplementedError

    def _draw_rows(self, rng: Generator, n: int, given: Table) -> Any:
        """n rows of the used columns, as an array or a frame, that agree with the row `given`."""
        raise NotImplementedError

    def _as_table(self, X: Any) -> Table:
        return as_table(X)

    def _aligned(self, X: Any) -> Table:
        check_is_fitted(self)
        table = self._schema.with_gaps(self._schema.align(self._as_table(X), type(self).__name__))
        self._schema.warn_of_unseen(table)
        return table

    def _in_form_of(self, X: Any, cells: Any) -> Any:
        """What `_fill_gaps` gave, as a frame for a frame and as images for images."""
        if isinstance(X, pd.DataFrame):
            keeps_labels = not self._schema.is_named and X.shape[1] == cells.shape[1]
            return pd.DataFrame(
                cells, X.index, X.columns if keeps_labels else self._schema.used_names
            )
        shape = self._schema.image_shape
        return cells.reshape(len(cells), *shape) if shape and np.ndim(X[0][0]) else cells

    def score_samples(self, X: Any) -> Floats:
        """Compute the log posterior predictive density of each row.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log density of each row's observed cells. Unusual rows have low values.
        """
        return self._log_density(self._aligned(X))

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean log posterior predictive density of the rows.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.
        y : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        float
            The mean of `score_samples(X)`. Higher is better.
        """
        return float(self.score_samples(X).mean())

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """Fill each gap with its predictive mean, given the rest of its row.

        The mean of a yes/no column is the probability of a yes. Columns that the model left out are
        not returned.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.
        return_std : bool, default=False
            Whether also to return how uncertain each cell is.

        Returns
        -------
        filled : DataFrame or ndarray of shape (n_rows, n_used_columns)
            The rows without gaps. A data frame gives a data frame, and images give images.
        std : DataFrame or ndarray of shape (n_rows, n_used_columns)
            The predictive standard deviation of each cell, which is 0 if it was observed. It is
            returned only if `return_std` is True.
        """
        filled, std = self._fill_gaps(self._aligned(X), return_std)
        filled = self._in_form_of(X, filled)
        return (filled, self._in_form_of(X, std)) if return_std else filled

    def sample(
        self, n: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None
    ) -> Any:
        """Draw new rows from the posterior predictive distribution.

        Parameters
        ----------
        n : int, default=1
            The number of rows.
        given : dict, optional
            Values to hold fixed, by column. The other columns are drawn given these.
        random_state : int, Generator or RandomState, optional
            The seed. By default, successive calls give different results that follow from the
            model's own seed.

        Returns
        -------
        DataFrame or ndarray of shape (n, n_used_columns)
            A data frame, unless the model was fitted to all the columns of an array. A model of
            images returns n images.
        """
        check_is_fitted(self)
        check_whole("n", n)
        schema = self._schema
        require_memory(40.0 * n * len(schema.names), f"a sample of {n:,} rows")
        rng = self._sampling_generator(random_state)
        rows = self._draw_rows(rng, n, schema.row_of(given or {}))
        if schema.used_names == list(range(len(schema.names))):
            return np.asarray(rows).reshape(n, *schema.image_shape or [-1])
        return pd.DataFrame(rows).set_axis(schema.used_names, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
