"""What a fitted mixture says about new rows, in the user's own columns."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, list_names
from latentia.core.options import as_generator, check_whole
from latentia.data import tables
from latentia.likelihoods.categorical import CategoricalPart, category_cells
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Rows, plain_values
from latentia.models.mixture import predictive


class MixturePredictions:
    """For estimators that set a layout, snapshots, `components_` and a generator for `sample`."""

    _layout: Layout
    _snapshots: list[predictive.Snapshot]
    _sampling_rng: Generator
    components_: pd.DataFrame

    def _note_columns(self, table: tables.Table) -> None:
        self.n_features_in_ = table.shape[1]
        if tables.has_names(table):
            self.feature_names_in_ = np.array(tables.column_names(table), dtype=object)

    def _aligned(self, X: Any) -> tables.Table:
        """X with the fitted table's columns: by label if it has them, else by position."""
        table, names = tables.as_table(X), self._layout.names
        if not sparse.issparse(table) and hasattr(X, "columns"):
            absent = [names[j] for j in self._layout.used_columns if names[j] not in table]
            if not absent:
                return table.reindex(columns=names)
            if hasattr(self, "feature_names_in_") and tables.has_names(table):
                raise InputError(f"These fitted columns are not here: {list_names(absent)}.")
        if table.shape[1] != len(names):
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input."
            )
        return table

    def _encode(self, X: Any) -> Rows:
        check_is_fitted(self)
        table = self._aligned(X)
        rows = self._layout.encode(table)
        for part, x in self._layout.split(rows):
            if isinstance(part, CategoricalPart):
                cells = category_cells(table, part.columns[0])
                if unseen := plain_values(cells[np.isnan(x[:, 0])]):
                    name, listed = self._layout.names[part.columns[0]], list_names(unseen)
                    notice = f"Column {name!r} has unseen categories, taken as missing: {listed}."
                    warnings.warn(notice, stacklevel=3)
        return rows

    def _memberships(self, X: Any) -> Floats:
        rows = self._encode(X)
        return predictive.memberships(self._layout, self._snapshots, rows, len(self.components_))

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each cluster of `labels_`, if it does not open a new one."""
        known = self._memberships(X)[:, :-1] + 1e-300  # even odds for a row unlike every cluster
        return known / known.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Each row's likeliest cluster of `labels_`."""
        return self.predict_proba(X).argmax(axis=1)

    def novelty(self, X: Any) -> Floats:
        """Each row's probability of needing a new cluster."""
        return self._memberships(X)[:, -1]

    def score_samples(self, X: Any) -> Floats:
        """Each row's log posterior predictive density. Missing cells are summed out."""
        rows = self._encode(X)
        return predictive.log_density(self._layout, self._snapshots, rows)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def impute(self, X: Any, *, return_std: bool = False) -> Any:
        """X with its gaps filled by predictive means, or by the likeliest categories.

        With `return_std`, also each cell's predictive standard deviation (0 if it was observed);
        for a category, the probability that it is wrong.
        """
        check_is_fitted(self)
        given, table = tables.as_table(X), self._aligned(X)
        rows, layout = self._layout.encode(table), self._layout
        in_sparse = np.repeat(np.arange(len(rows.x)), np.diff(rows.indptr))[np.isnan(rows.values)]
        gappy = np.union1d(np.flatnonzero(np.isnan(rows.x).any(axis=1)), in_sparse)
        estimates: dict[int, tuple[Any, Floats]] = {}
        if len(gappy):
            found = predictive.moments(layout, self._snapshots, layout.take(rows, gappy))
            for part, (mean, variance) in zip(layout.parts, found, strict=True):
                values, spreads = part.estimates(mean, variance)
                estimates.update(
                    zip(part.columns, zip(values, spreads.T, strict=True), strict=True)
                )
        if sparse.issparse(given):
            filled, std = _fill_sparse(given, gappy, estimates)
        else:
            places = {given.columns.get_loc(table.columns[j]): e for j, e in estimates.items()}
            filled, std = _fill_frame(given, gappy, places)
            if not isinstance(X, pd.DataFrame):
                filled, std = filled.to_numpy(), std.to_numpy()
        return (filled, std) if return_std else filled

    def sample(
        self, n: int = 1, *, given: Mapping[Any, Any] | None = None, random_state: Any = None
    ) -> Any:
        """n new rows from the posterior predictive, with the columns in `given` held as given.

        They are a data frame, unless the model was fitted to every column of an array.
        """
        check_is_fitted(self)
        check_whole("n", n)
        layout, given = self._layout, dict(given or {})
        require_memory(40.0 * n * len(layout.names), f"a sample of {n:,} rows")
        used = [layout.names[j] for j in layout.used_columns]
        if unknown := [name for name in given if name not in used]:
            raise InputError(f"given names {unknown[0]!r}, not one of {list_names(used)}.")
        template = pd.DataFrame({name: [given.get(name, np.nan)] for name in layout.names})
        row = layout.encode(template)
        for part, x in layout.split(row):
            name = layout.names[part.columns[0]]
            if not part.is_sparse and np.isnan(x[0, 0]) and not pd.isna(value := given.get(name)):
                raise InputError(f"given sets {name!r} to {value!r}, a category never seen.")
        rng = self._sampling_rng if random_state is None else as_generator(random_state)
        columns: dict[Any, Any] = {}
        for part, x in zip(
            layout.parts, predictive.draw_rows(rng, layout, self._snapshots, row, n), strict=True
        ):
            columns.update(
                zip((layout.names[j] for j in part.columns), part.decode(x), strict=True)
            )
        columns |= {name: [value] * n for name, value in given.items() if not pd.isna(value)}
        frame = pd.DataFrame({name: columns[name] for name in used})
        return frame.to_numpy() if used == list(range(len(layout.names))) else frame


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
