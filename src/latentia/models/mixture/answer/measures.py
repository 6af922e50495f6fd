"""The lines of a profile as people read it.

A likelihood describes a cluster by quantities: means, and a share for each category. Measures are
the same, but a rating that was fitted as categories has one mean in place of its levels' shares.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.data.column_kinds import CATEGORY, YES_NO
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Part


class Measure(NamedTuple):
    name: Hashable  # "age", or "party=Labour"
    position: int  # of its column in the table
    value: Hashable  # "mean", or that of which it is the share
    is_share: bool
    is_one_of_many: bool  # whether its column, or its table of counts, has other shares
    numbers: list[float]  # by which its quantities are multiplied, and then added up


def _measures_of(part: Part) -> Iterator[Measure]:
    schema, ratings, names = part.schema, part.level_numbers(), iter(part.profile_names())
    for j in part.columns:
        if part.kind == CATEGORY:
            levels = [(next(names), level) for level in schema.levels[j]]
            if j in ratings:
                yield Measure(schema.names[j], j, "mean", False, False, ratings[j])
            else:
                yield from (Measure(name, j, level, True, True, [1.0]) for name, level in levels)
        elif schema.kinds[j] == YES_NO:
            yield Measure(next(names), j, schema.levels[j][1], True, False, [1.0])
        else:
            value = "share" if part.is_sparse else "mean"
            yield Measure(next(names), j, value, part.is_share, part.is_sparse, [1.0])


class Measures:
    """Those of a layout, in the order of their quantities."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.each = [measure for part in layout.parts for measure in _measures_of(part)]
        sizes = np.array([len(measure.numbers) for measure in self.each])
        self.firsts, self.is_rating = np.cumsum(sizes) - sizes, sizes > 1
        numbers = np.concatenate([measure.numbers for measure in self.each])
        owners = np.repeat(np.arange(len(sizes)), sizes)
        self._numbers = sparse.csr_array((numbers, (np.arange(len(owners)), owners)))

    def of(self, quantities: Floats, power: int = 1) -> Floats:
        """From (lines, quantities) to (lines, measures). With `power` 2, ratings are squared."""
        return quantities @ self._numbers.power(power)

    def in_units(self, means: Floats) -> Floats:
        """Means of measures as the likelihood holds them, in the table's own units."""
        widths = [part.width for part in self.layout.parts]
        quantities = np.zeros((len(means), sum(widths)))
        quantities[:, self.firsts] = means
        each = zip(self.layout.parts, np.split(quantities, np.cumsum(widths)[:-1], 1), strict=True)
        return np.hstack([part.in_units(values) for part, values in each])[:, self.firsts]

    def contrasts(self, means: pd.DataFrame, contrasts: pd.DataFrame, overall: Floats) -> Floats:
        """(clusters, measures): standardised differences from all rows, given the quantities'."""
        centre = self.of(overall[None])
        variance = (self.of(overall[None], 2) - centre**2).clip(1e-18)
        of_ratings = np.nan_to_num((self.of(means.to_numpy()) - centre) / np.sqrt(variance))
        return np.where(self.is_rating, of_ratings, contrasts.to_numpy()[:, self.firsts])
