"""A likelihood for rows that have not all been seen, and rows in the filter's form."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.messages import InputError, list_names
from latentia.data import tables
from latentia.data.column_kinds import uninformative
from latentia.inference.backlog import Batch
from latentia.likelihoods import auto
from latentia.likelihoods.bernoulli import Bernoulli, as_yes_no
from latentia.likelihoods.categorical import Categorical, CategoricalPart, category_cells
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.multinomial import Multinomial
from latentia.likelihoods.protocol import Floats, Ints, Likelihood, Rows

MAX_CATEGORIES = 1000  # in a column; any more count as missing, so that memory stays bounded


class StreamLayout(Layout):
    """Rounded values are taken as they stand, above the floor on a learned variance."""

    @cached_property
    def rounding(self) -> Floats:
        return np.zeros(sum(len(part.columns) for part in self.parts if not part.is_sparse))

    def with_categories_of(self, table: tables.Table) -> "StreamLayout":
        """New categories come after the old, in the order of their first rows."""
        parts, grows = [*self.parts], False
        for p, part in enumerate(self.parts):
            if isinstance(part, CategoricalPart) and part.width < MAX_CATEGORIES:
                cells = category_cells(table, part.columns[0])
                unknown = np.isnan(part.encode(table)[:, 0]) & cells.notna().to_numpy()
                if unknown.any():
                    new = {str(value): value for value in cells[unknown].drop_duplicates().tolist()}
                    categories = [*part.categories, *new.values()][:MAX_CATEGORIES]
                    parts[p], grows = replace(part, categories=categories), True
        return StreamLayout(parts, self.names) if grows else self


def _empty_columns(table: tables.Table) -> Ints:
    if sparse.issparse(table):
        gaps = np.bincount(table.indices[np.isnan(table.data)], minlength=table.shape[1])
        return np.flatnonzero(gaps == table.shape[0])
    return np.flatnonzero(table.isna().all().to_numpy())


def _zeros_in(table: tables.Table, columns: Ints) -> tables.Table:
    table = table.copy()
    if sparse.issparse(table):
        table.data[np.isin(table.indices, columns)] = 0.0
    for column in () if sparse.issparse(table) else columns:
        table.isetitem(column, np.zeros(len(table)))
    return table


def _kind_of_constant(value: Any, kinds: list[type[Likelihood]]) -> type[Likelihood]:
    if kinds == [Multinomial] and not isinstance(value, str | bool) and value % 1 == 0 <= value:
        return Multinomial
    return Bernoulli if as_yes_no(value) in (0, 1) else Categorical


def _choose(likelihood: Any, table: pd.DataFrame) -> tuple[Likelihood, list[str]]:
    """As for a whole table, except that a column that has not varied yet is kept."""
    chosen, notices = auto.choose(likelihood, table)
    constants = uninformative(table).get("as constant", [])
    if not constants:
        return chosen, notices
    assert isinstance(chosen, Columns)
    groups = {type(kind): [*names] for names, kind in chosen.parts.items()}
    kinds = [*groups]
    for column in constants:
        value = table.iloc[:, column].dropna().tolist()[0]
        kind = _kind_of_constant(value, kinds) if likelihood == "auto" else kinds[0]
        groups.setdefault(kind, []).append(table.columns[column])
    listed = list_names(table.columns[constants].tolist())
    notices = [notice for notice in notices if not notice.startswith("Left out as constant")]
    notices = [notice.replace("): all ", "): ") for notice in notices]
    notices.append(f"Constant in the first {len(table):,} rows, and kept: {listed}.")
    order = {name: place for place, name in enumerate(table.columns)}
    return Columns(
        {tuple(sorted(g, key=order.__getitem__)): kind() for kind, g in groups.items()}
    ), notices


def bind(likelihood: Any, table: tables.Table) -> tuple[Likelihood, StreamLayout, list[str]]:
    """The likelihood that suits the first rows, its layout, and notices for the user."""
    empty, notices = _empty_columns(table), list[str]()
    sample = _zeros_in(table, empty) if len(empty) else table
    if isinstance(likelihood, Likelihood) or sparse.issparse(table):
        chosen, notices = auto.choose(likelihood, sample)
    elif likelihood != "auto" or not len(empty):
        chosen, notices = _choose(likelihood, sample)
    elif len(empty) == table.shape[1]:
        chosen = Categorical()
    else:
        known = table.drop(columns=table.columns[empty])
        chosen, notices = _choose(likelihood, known)
        chosen = chosen if isinstance(chosen, Columns) else Columns({tuple(known.columns): chosen})
        listed = list_names(table.columns[empty].tolist())
        notices.append(f"Left out as missing from the first {len(table):,} rows: {listed}.")
    parts = StreamLayout.bind(chosen, sample).parts
    for p, part in enumerate(parts):
        if isinstance(part, CategoricalPart) and part.columns[0] in empty:
            parts[p] = replace(part, categories=[])
    if not parts:
        raise InputError("No column is left to learn from.")
    return chosen, StreamLayout(parts, tables.column_names(table)), notices


def as_batch(rows: Rows, width: int) -> Batch:
    """`width` is the number of sparse columns."""
    if not width:
        return [rows.x, rows.gappy]
    counts = sparse.csr_array((rows.values, rows.indices, rows.indptr), (len(rows.x), width))
    return [rows.x, rows.gappy, counts]


def as_rows(batch: Batch) -> Rows:
    x, gappy = np.ascontiguousarray(batch[0]), batch[1]
    if len(batch) == 2:
        return Rows(x, np.zeros(len(x) + 1, np.int64), np.zeros(0, np.int64), np.zeros(0), gappy)
    counts = batch[2]
    indptr, indices = counts.indptr.astype(np.int64), counts.indices.astype(np.int64)
    return Rows(x, indptr, indices, counts.data, gappy)


def rows_of_gaps(rows: Rows) -> Ints:
    """The row of each cell that a chain fills in, in the order of `latent.latent_values`."""
    if not rows.gappy.any():
        return np.zeros(0, np.int64)
    dense = np.nonzero(np.isnan(rows.x) & rows.gappy[:, None])[0]
    entries = np.flatnonzero(np.isnan(rows.values))
    return np.concatenate([dense, np.searchsorted(rows.indptr, entries, side="right") - 1])
