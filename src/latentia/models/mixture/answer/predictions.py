"""What a fitted mixture says about new rows, in the user's own columns."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from latentia.data import tables
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats
from latentia.models.mixture.answer import predictive
from latentia.models.mixture.chain.snapshot import Snapshot, log_density
from latentia.models.predictions import TablePredictions


class MixturePredictions(TablePredictions):
    """For estimators that set a schema, a layout, snapshots and `components_`."""

    _layout: Layout
    _snapshots: list[Snapshot]
    components_: pd.DataFrame

    @property
    def relevance_(self) -> pd.Series:
        """For each used column, the probability that it tells clusters apart."""
        check_is_fitted(self)
        found = predictive.relevance(self._layout, self._snapshots)[self._schema.used]
        return pd.Series(
            found, pd.Index(self._schema.used_names, tupleize_cols=False), name="relevance"
        )

    def _memberships(self, X: Any) -> Floats:
        table = self._aligned(X)
        rows = self._layout.encode(table)
        return predictive.memberships(self._layout, self._snapshots, rows, len(self.components_))

    def predict_proba(self, X: Any) -> Floats:
        """Compute each row's probability of each cluster, given that it opens no new one.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            The columns are in the order of the rows of `components_`, and each row sums to 1.
        """
        known = self._memberships(X)[:, :-1] + 1e-300  # even odds for a row unlike every cluster
        return known / known.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Each row's likeliest cluster of `labels_`, shape (rows,)."""
        return self.predict_proba(X).argmax(axis=1)

    def novelty(self, X: Any) -> Floats:
        """Compute each row's probability of needing a new cluster.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows,)
            Probabilities, which are near 1 for rows that no known cluster explains.
        """
        return self._memberships(X)[:, -1]

    def _log_density(self, table: tables.Table) -> Floats:
        return log_density(self._layout, self._snapshots, self._layout.encode(table))

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """Fill each gap with its predictive mean, or with the likeliest category.

        Columns that the model left out are returned as they came.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.
        return_std : bool, default=False
            Whether also to return how uncertain each cell is.

        Returns
        -------
        filled : DataFrame, ndarray or sparse matrix of shape (n_rows, n_columns)
            The rows with their gaps filled, in the form of X.
        std : DataFrame, ndarray or sparse matrix of shape (n_rows, n_columns)
            The predictive standard deviation of each cell, which is 0 if it was observed. For a
            category it is the probability that the category is wrong. It is returned only if
            `return_std` is True.
        """
        table, given = self._aligned(X), tables.as_table(X)
        rows, layout = self._layout.encode(table), self._layout
        if sparse.issparse(table):
            gappy = np.flatnonzero(np.isnan(table.sum(axis=1)))
        else:
            gappy = np.flatnonzero(table.iloc[:, self._schema.used].isna().any(axis=1))
        estimates: dict[int, tuple[Any, Floats]] = {}
        if len(gappy):
            found = predictive.moments(layout, self._snapshots, layout.take(rows, gappy))
            for part, (mean, variance) in zip(layout.parts, found, strict=True):
                values, spreads = part.estimates(mean, variance)
                estimates.update(
                    zip(part.columns, zip(values, spreads.T, strict=True), strict=True)
                )
        fitted = self._schema.locate(given, type(self).__name__).tolist()
        estimates = {place: estimates[j] for place, j in enumerate(fitted) if j in estimates}
        if sparse.issparse(given):
            filled, std = _fill_sparse(given, gappy, estimates)
        else:
            filled, std = _fill_frame(given, gappy, estimates)
            if not isinstance(X, pd.DataFrame):
                filled, std = filled.to_numpy(), std.to_numpy()
        return (filled, std) if return_std else filled

    def _draw_rows(self, rng: Generator, n: int, given: tables.Table) -> pd.DataFrame:
        layout, columns = self._layout, dict[int, Any]()
        drawn = predictive.draw_rows(rng, layout, self._snapshots, layout.encode(given), n)
        for part, x in zip(layout.parts, drawn, strict=True):
            columns.update(zip(part.columns, part.decode(x), strict=True))
        for j in np.flatnonzero(given.notna()).tolist():
            columns[j] = [given.iloc[0, j]] * n
        return pd.DataFrame({j: columns[j] for j in self._schema.used})


def _fill_frame(table: pd.DataFrame, rows: Any, estimates: dict[int, Any]) -> tuple[Any, Any]:
    filled, std = table.copy(), np.where(table.isna(), np.nan, 0.0)
    for j, (values, spreads) in estimates.items():
        cells = table.iloc[:, j]
        if not (gaps := cells.isna().to_numpy()[rows]).any():
            continue
        column = cells.to_numpy(dtype=object, copy=True)
        column[rows[gaps]], std[rows[gaps], j] = values[gaps], spreads[gaps]
        result = pd.Series(column, index=table.index).infer_objects()
        if isinstance(cells.dtype, pd.CategoricalDtype) and result.isin(cells.cat.categories).all():
            result = result.astype(cells.dtype)
        filled.isetitem(j, result)
    return filled, pd.DataFrame(std, index=table.index, columns=table.columns)


def _fill_sparse(table: Any, rows: Any, estimates: dict[int, Any]) -> tuple[Any, Any]:
    filled, std = table.copy(), table.copy()
    std.data[~np.isnan(table.data)] = 0.0
    for entry in np.flatnonzero(np.isnan(table.data)):
        if table.indices[entry] in estimates:
            place = np.searchsorted(rows, np.searchsorted(table.indptr, entry, side="right") - 1)
            values, spreads = estimates[table.indices[entry]]
            filled.data[entry], std.data[entry] = values[place], spreads[place]
    std.eliminate_zeros()
    return filled, std
