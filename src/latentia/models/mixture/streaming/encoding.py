"""A likelihood for rows that have not all been seen, and rows in the filter's form."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.data.tables import Table
from latentia.inference.backlog import Batch
from latentia.likelihoods.latent.joint import JointPart
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Rows

MAX_CATEGORIES = 1000  # in a column; any more count as missing, so that memory stays bounded


class StreamLayout(Layout):
    """No value is redrawn within its interval. `Gaussian` takes them as they stand."""

    @cached_property
    def rounding(self) -> Floats:
        return np.zeros(sum(part.n_encoded for part in self.parts if not part.is_sparse))

    def dithered(self, rows: Rows, first: int) -> Rows:
        """With `LatentGaussian`'s values somewhere in their intervals, by the rows' numbers."""
        for part, b in zip(self.parts, self.blocks, strict=True):
            if isinstance(part, OrderedPart) and part.has_limits:
                cells = first * part.width + np.arange(len(rows.x) * part.width)
                shares = pd.util.hash_array(cells).reshape(-1, part.width) / 2.0**64
                part.move_within_intervals(rows.x[:, b.first : b.first + part.n_encoded], shares)
        return rows

    @cached_property
    def _weight_columns(self) -> list[int]:
        each = zip(self.parts, self.blocks, strict=True)
        return [b.first + part.at_weight for part, b in each if isinstance(part, JointPart)]

    @property
    def has_tails(self) -> bool:
        return bool(self._weight_columns)

    def without_tails(self, rows: Rows) -> Rows:
        """For novelty: the rows as ordinary members of a cluster, with a weight of 1.

        Heavy tails would explain any row, so that none was ever new.
        """
        x = rows.x.copy()
        x[:, self._weight_columns] = 1.0
        return rows._replace(x=x)

    def with_levels(self, levels: dict[int, list[Any]]) -> "StreamLayout":
        return StreamLayout(self.parts, replace(self.schema, levels=self.schema.levels | levels))

    def with_categories_of(self, table: Table) -> "StreamLayout":
        """New categories come after the old, in the order of their first rows."""
        known, grown = self.schema.levels, {}
        for j, values in self.schema.unseen(table).items():
            if len(known[j]) < MAX_CATEGORIES:
                grown[j] = [*known[j], *{str(v): v for v in values}.values()][:MAX_CATEGORIES]
        return self.with_levels(grown) if grown else self


def as_batch(rows: Rows, width: int) -> Batch:
    """`width` is the number of sparse columns."""
    batch: Batch = {"x": rows.x, "gappy": rows.gappy}
    if width:
        entries = rows.values, rows.indices, rows.indptr
        batch["counts"] = sparse.csr_array(entries, (len(rows.x), width))
    return batch


def as_rows(batch: Batch) -> Rows:
    x, gappy = np.ascontiguousarray(batch["x"]), batch["gappy"]
    if (counts := batch.get("counts")) is None:
        return Rows(x, np.zeros(len(x) + 1, np.int64), np.zeros(0, np.int64), np.zeros(0), gappy)
    indptr, indices = counts.indptr.astype(np.int64), counts.indices.astype(np.int64)
    return Rows(x, indptr, indices, counts.data, gappy)


def rows_of_gaps(rows: Rows) -> Ints:
    """The row of each cell that a chain fills in, in the order of `latent.latent_values`."""
    if not rows.gappy.any():
        return np.zeros(0, np.int64)
    dense = np.nonzero(np.isnan(rows.x) & rows.gappy[:, None])[0]
    entries = np.flatnonzero(np.isnan(rows.values))
    return np.concatenate([dense, np.searchsorted(rows.indptr, entries, side="right") - 1])
