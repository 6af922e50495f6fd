"""What a model knows of its columns, and the one way in which new rows are matched to them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import InputError, Message, list_names, warn
from latentia.data import no_answer, tables
from latentia.data.column_kinds import (
    CATEGORY,
    NUMBER,
    ORDINAL,
    YES_NO,
    kind_of,
    ordered_levels,
    uninformative,
)
from latentia.data.tables import Table
from latentia.data.typed_columns import TypedColumns

LABELS = ("identifier", "date")  # what no model learns from
_REASONS = {
    "identifier": "as identifiers",
    "date": "as dates",
    "constant": "as constant",
    "derived": "as they follow from other columns",
    "omitted": "as the likelihood omits them",
    "empty": "as missing from the first rows",
}


@dataclass(frozen=True)
class Schema:
    """Columns are known by their positions in the fitted table, used or not."""

    names: list[Any]  # positions, if the columns had no names
    kinds: list[str]
    levels: dict[int, list[Any]] = field(default_factory=dict)  # categories, or a no and a yes
    left_out: dict[int, str] = field(default_factory=dict)  # and the reason
    image_shape: tuple[int, ...] | None = None
    missing_codes: no_answer.Codes = field(default_factory=dict)  # such as 99 among ratings

    @classmethod
    def fit(cls, table: Table, leave_out: Collection[str] = LABELS) -> Self:
        """Kinds follow the cells' types, so 0 and 1 are numbers until `with_kind` says more."""
        schema = cls.of(tables.column_names(table), missing_codes=no_answer.removed_codes(table))
        if sparse.issparse(table):
            return schema
        tables.warn_of_tags(table)
        for reason, columns in uninformative(table, leave_out).items():
            schema = schema.without(columns, reason)
        numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
        kinds = {j: kind_of(table, j) for j in schema.used if not numeric[j]}
        for kind in (YES_NO, CATEGORY):
            schema = schema.with_kind([j for j in kinds if kinds[j] == kind], kind, table)
        return schema

    @classmethod
    def of(cls, names: Iterable[Any], kind: str = NUMBER, **rest: Any) -> Self:
        """For columns of one kind that need no inspection: pixels, words or items."""
        names = list(names)
        return cls(names, [kind] * len(names), **rest)

    def typed(self, table: Table) -> TypedColumns:
        """The fitted table's columns, with the kinds that `fit` found."""
        return TypedColumns(table, {j: self.kinds[j] for j in self.used})

    def without(self, columns: Iterable[int], reason: str) -> Self:
        return replace(self, left_out=dict.fromkeys(columns, reason) | self.left_out)

    def with_kind(self, columns: Iterable[int], kind: str, table: Table) -> Self:
        """These columns as this kind, with the levels that the table shows."""
        kinds, levels = [*self.kinds], dict(self.levels)
        for j in columns:
            kinds[j] = kind
            levels.pop(j, None)
            if kind == YES_NO:
                levels[j] = tables.yes_no_spelling(table, j)
            elif kind == ORDINAL:
                levels[j] = ordered_levels(table, j) or []
            elif kind == CATEGORY:
                levels[j] = tables.distinct_values(tables.category_cells(table, j))
        return replace(self, kinds=kinds, levels=levels)

    @cached_property
    def used(self) -> list[int]:
        return [j for j in range(len(self.names)) if j not in self.left_out]

    @cached_property
    def used_names(self) -> list[Any]:
        return [self.names[j] for j in self.used]

    @cached_property
    def is_named(self) -> bool:
        return all(isinstance(name, str) for name in self.names)

    def notices(self) -> list[Message]:
        """One for each reason for leaving columns out, and one for any codes for no answer."""
        notices = []
        for reason, words in _REASONS.items():
            if names := [
                self.names[j] for j in sorted(self.left_out) if self.left_out[j] == reason
            ]:
                text = f"Left out {words}: {list_names(names)}."
                notices.append(Message(text, code="left_out", reason=reason, columns=names))
        if codes := {j: found for j, found in self.missing_codes.items() if j not in self.left_out}:
            notices.append(no_answer.codes_notice(codes, self.names))
        return notices

    def positions(self, names: Iterable[Any], *, loosely: bool = False) -> NDArray[np.int64]:
        """Each name's column, or -1. Loosely, "Body mass" will do for an absent body_mass."""
        names = list(names)
        found = [self._positions.get(name, -1) for name in names]
        if loosely and (absent := set(self.used) - set(found)):
            spare = {_plainly(self.names[j]): j for j in absent}
            found = [
                spare.pop(_plainly(n), -1) if j < 0 else j
                for n, j in zip(names, found, strict=True)
            ]
        return np.array(found, dtype=np.int64)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: j for j, name in enumerate(self.names)}

    def locate(self, table: Table, owner: str) -> NDArray[np.int64]:
        """For each of the table's columns, the fitted one that it is, or -1.

        They match by label if they can, and otherwise by position, among all the fitted columns or
        the used ones. `owner` names the model, for a refusal.
        """
        labels, width = tables.column_names(table), len(self.names)
        if labels == self.names:
            return np.arange(width)
        if not tables.is_positional(table):
            found = self.positions(labels, loosely=self.is_named)
            absent = [self.names[j] for j in np.setdiff1d(self.used, found)]
            if not absent:
                return found
            if self.is_named and tables.has_names(table):
                raise InputError(
                    f"The model needs columns that are not here: {list_names(absent)}. "
                    "A column that is there but empty counts as missing values.",
                    code="absent_columns",
                    columns=absent,
                )
        if len(labels) not in (width, len(self.used)):
            raise InputError(  # in the words that scikit-learn's checks expect
                f"X has {len(labels)} features, but {owner} is expecting {width} features "
                "as input.",
                code="wrong_width",
            )
        return np.arange(width) if len(labels) == width else np.array(self.used)

    def align(self, table: Table, owner: str) -> Table:
        """The table with the fitted columns, in their order. Absent, unused ones are empty."""
        found, width = self.locate(table, owner), len(self.names)
        if sparse.issparse(table):
            parts = (table.data, found[table.indices], table.indptr)
            return sparse.csr_array(parts, (table.shape[0], width))
        if not np.array_equal(found, np.arange(width)):
            table = table.loc[:, found >= 0].set_axis(found[found >= 0], axis=1)
            table = table.reindex(columns=range(width))
        return table.set_axis(pd.Index(self.names, tupleize_cols=False), axis=1)

    def with_gaps(self, table: Table) -> Table:
        """An aligned table, with gaps in place of the fitted rows' codes for no answer."""
        return no_answer.with_gaps(table, self.missing_codes)

    def numbers(self, table: Table, columns: Sequence[int] | None = None) -> NDArray[np.float64]:
        """An aligned table's columns, by default the used ones. Yes is 1, no 0, and a gap NaN."""
        columns = self.used if columns is None else columns
        yes_no = [j for j in columns if self.kinds[j] == YES_NO]
        x = tables.numbers(table, columns, yes_no)
        if yes_no:
            bad = (x != 0) & (x != 1) & ~np.isnan(x) & np.isin(columns, yes_no)
            cause = "a yes/no column takes only 0, 1, yes, no or a gap. Recode it, or drop it"
            tables.refuse_cells(table, columns, x, bad, cause)
        return x

    def codes(self, table: Table, column: int) -> NDArray[np.float64]:
        """Each cell's place among the column's levels; NaN for a gap or an unseen category."""
        codes, found = pd.factorize(tables.category_cells(table, column))
        known = {str(level): k for k, level in enumerate(self.levels[column])}
        known |= {level: k for k, level in enumerate(self.levels[column])}
        places = [known.get(value, known.get(str(value), np.nan)) for value in found.tolist()]
        return np.array([*places, np.nan], dtype=np.float64)[codes]

    def decode(self, column: int, codes: NDArray[Any]) -> NDArray[Any]:
        """The levels that these codes stand for."""
        return pd.Series(self.levels[column]).to_numpy()[codes.astype(np.int64)]

    def level_names(self, column: int) -> list[str]:
        """As in "colour=red"."""
        shown = (f"{v:g}" if isinstance(v, float) else v for v in self.levels[column])
        return [f"{self.names[column]}={level}" for level in shown]

    def unseen(self, table: Table) -> dict[int, list[Any]]:
        """By column, an aligned table's categories that are no level, as they first appear."""
        found = {}
        for j in (j for j in self.used if self.kinds[j] in (CATEGORY, ORDINAL)):
            cells = tables.category_cells(table, j)
            if values := cells[np.isnan(self.codes(table, j))].dropna().drop_duplicates().tolist():
                found[j] = values
        return found

    def warn_of_unseen(self, table: Table) -> None:
        for j, values in self.unseen(table).items():
            name, listed = self.names[j], list_names(values)
            text = f"Column {name!r} has unseen categories, taken as missing: {listed}."
            warn(text, code="unseen_categories", column=name)

    def row_of(self, given: Mapping[Any, Any]) -> pd.DataFrame:
        """An aligned table of one row, with these columns, by name or position, and no others."""
        row = pd.DataFrame(np.full((1, len(self.names)), np.nan), ["given"], self.names)
        for key, value in given.items():
            j = self._positions.get(key, key if key in range(len(self.names)) else None)
            if j is None or j in self.left_out:
                text = f"given names {key!r}, not one of {list_names(self.used_names)}."
                raise InputError(text, code="unknown_column", column=key)
            row.isetitem(int(j), pd.Series([value], row.index))
        for j, values in self.unseen(row).items():
            text = f"given sets {self.names[j]!r} to {values[0]!r}, a category never seen."
            raise InputError(text, code="unseen_categories", column=self.names[j])
        return row


def _plainly(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name).casefold())) or str(name)
