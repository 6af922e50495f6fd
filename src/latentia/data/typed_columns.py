"""A table's columns, each typed and converted once. A likelihood is chosen and bound from these."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.data import column_kinds, tables

Floats = NDArray[np.float64]

_CODE = re.compile(r"(^|[\W_])(zip|(zip|post)?code)$", re.IGNORECASE)


@dataclass(frozen=True)
class TypedColumn:
    """One column. Each of its forms is made when it is first read, and kept."""

    table: tables.Table
    position: int
    name: Hashable
    stated_kind: str | None  # what `types=` or a categorical dtype said
    known_kind: str | None  # what the schema found, if it has looked

    @cached_property
    def is_numeric(self) -> bool:
        if sparse.issparse(self.table):
            return True
        kind = self.known_kind or column_kinds.kind_of(self.table, self.position)
        return kind == column_kinds.NUMBER

    @cached_property
    def is_yes_no(self) -> bool:
        return column_kinds.is_yes_no(self.table, self.position)

    @cached_property
    def in_words(self) -> bool:
        """Whether it has ordered levels of which only the order is known."""
        return self._levels_in_words is not None

    @cached_property
    def _levels_in_words(self) -> list[Hashable] | None:
        return column_kinds.ordered_levels(self.table, self.position)

    @cached_property
    def is_code(self) -> bool:
        """Whether it holds whole numbers, under a name such as "zip" or "area_code"."""
        is_named = not self.stated_kind and _CODE.search(str(self.name))
        return bool(is_named and self.is_numeric and (self.seen % 1 == 0).all())

    @cached_property
    def rating_values(self) -> dict[str, float] | None:
        """If it is a short scale of over two levels, the number of each, by the level's text."""
        is_numbered = self.is_numeric and not self.is_code
        if self.stated_kind == column_kinds.CATEGORY or not (self.in_words or is_numbered):
            return None
        if not 2 < len(np.unique(self.seen)) <= column_kinds.FEW_VALUES + 1:
            return None
        firsts = pd.Series(self.values).groupby(self.categories.to_numpy(), sort=False).first()
        return {str(level): float(value) for level, value in firsts.items()}

    @cached_property
    def categories(self) -> pd.Series:
        """The cells, as values that can be levels."""
        return tables.category_cells(self.table, self.position)

    @cached_property
    def values(self) -> Floats:
        """The cells as numbers, with NaN in the gaps. Levels in words count from 1."""
        if (levels := self._levels_in_words) is not None:
            codes = pd.Index(levels).get_indexer(self.categories)
            return np.where(codes < 0, np.nan, codes + 1.0)
        yes_no = [self.position] if not self.is_numeric and self.is_yes_no else []
        return tables.numbers(self.table, [self.position], yes_no)[:, 0]

    @cached_property
    def seen(self) -> Floats:
        """`values` without the gaps."""
        is_gap = np.isnan(self.values)
        return self.values[~is_gap] if is_gap.any() else self.values


class TypedColumns:
    """The columns of one table, by their positions."""

    def __init__(self, table: tables.Table, kinds: Mapping[int, str] | None = None) -> None:
        self.table, self.names = table, tables.column_names(table)
        self.n_rows: int = table.shape[0]
        self.is_sparse: bool = sparse.issparse(table)
        stated, kinds = column_kinds.stated_kinds(table), kinds or {}
        self._columns = [
            TypedColumn(table, j, name, stated.get(j), kinds.get(j))
            for j, name in enumerate(self.names)
        ]
        self._numbers: dict[tuple[int, ...], Floats] = {}
        self._counts: dict[tuple[int, ...], sparse.csr_array] = {}

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int) -> TypedColumn:
        return self._columns[position]

    def numbers(self, columns: Sequence[int]) -> Floats:
        """(rows, columns), with NaN in the gaps. Callers share it, and must not change it."""
        if (key := tuple(columns)) not in self._numbers:
            self._numbers[key] = tables.numbers(self.table, columns)
        return self._numbers[key]

    def counts(self, columns: Sequence[int]) -> sparse.csr_array:
        """(rows, columns) of whole numbers from 0 up, or NaN. Callers share it too."""
        if (key := tuple(columns)) not in self._counts:
            self._counts[key] = tables.counts(self.table, columns)
        return self._counts[key]
