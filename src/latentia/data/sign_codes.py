"""Signs that are written as other numbers than 0 and 1: answers coded 1 and 2, and counts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.messages import InputError, Message, Option, list_names
from latentia.data import tables
from latentia.data.column_kinds import as_numbers
from latentia.data.tables import Table

CODINGS = ([1, 2], [2, 1])  # a no and a yes


def _numeric(table: pd.DataFrame, columns: Sequence[int]) -> dict[int, pd.Series]:
    found = {}
    for j in columns:
        cells = table.iloc[:, j]
        if isinstance(cells.dtype, pd.CategoricalDtype):
            cells = cells.astype(object)
        if (cells := as_numbers(cells)).dtype.kind in "iuf":
            found[j] = cells.astype(np.float64)
    return found


def find_codings(table: Table, columns: Sequence[int], yes: int | None) -> dict[int, list[int]]:
    """The no and the yes of each column that is coded 1 and 2.

    Surveys differ on which is the yes. Unless `yes` says, it is the rarer in all such columns
    together, since signs are mostly absent. A column of only 1s is coded as most others are.
    """
    if sparse.issparse(table):
        return {}
    seen = {j: cells.value_counts() for j, cells in _numeric(table, columns).items()}
    times = {j: counts for j, counts in seen.items() if len(counts) and {*counts.index} <= {1, 2}}
    with_twos = {j: counts for j, counts in times.items() if 2 in counts.index}
    if len(with_twos) <= sum(0 in counts.index for counts in seen.values()):
        times = with_twos
    if not with_twos:
        return {}
    ones, twos = (sum(counts.get(code, 0) for counts in times.values()) for code in (1, 2))
    yes = yes or (1 if ones < twos else 2)
    return {j: [3 - yes, yes] for j in times}


def codings_notice(codings: Mapping[int, list[int]], names: Sequence[object]) -> Message:
    columns, (no, yes) = [names[j] for j in codings], next(iter(codings.values()))
    return Message(
        f"In {list_names(columns)}, {yes} is read as yes, being the rarer, and {no} as no. ",
        *("If it is the other way round, use ", Option("yes", no), "."),
        code="coded_answers",
        columns=columns,
    )


def decoded(table: Table, codings: Mapping[int, list[int]]) -> Table:
    """With those columns as 0, 1 and NaN."""
    if not codings:
        return table
    columns = list(codings)
    x = tables.numbers(table, columns)
    bad = (x != 1) & (x != 2) & ~np.isnan(x)
    tables.refuse_cells(table, columns, x, bad, "this column's answers are coded 1 and 2")
    table = (
        pd.DataFrame(tables.numbers(table)) if sparse.issparse(table) else table.copy(deep=False)
    )
    for j, cells in zip(columns, x.T, strict=True):
        table.isetitem(j, np.abs(cells - codings[j][0]))
    return table


def as_presence(table: Table, columns: Sequence[int]) -> Table:
    """With 1 for any number above 0. A negative one stays, to be refused."""
    if sparse.issparse(table):
        table = table.copy()
        table.data[table.data > 0] = 1.0
        return table
    table = table.copy(deep=False)
    for j, cells in _numeric(table, columns).items():
        table.isetitem(j, cells.mask(cells > 0, 1.0))
    return table


def refuse_counts(table: Table, columns: Sequence[int]) -> None:
    """Name the option that reads counts, if a column seems to hold them."""
    if sparse.issparse(table):
        numbers = {j: table[:, [j]].toarray()[:, 0] for j in table.indices[table.data > 1][:1]}
    else:
        numbers = {j: cells.to_numpy() for j, cells in _numeric(table, columns).items()}
    for j, x in numbers.items():
        for row in np.flatnonzero((x > 1) & np.isfinite(x))[:1].tolist():
            cause = f"is {x[row]:g}, but a yes/no column takes only 0, 1, yes, no or a gap."
            error = tables.cell_error(table, row, int(j), cause, "bad_value")
            advice = (" To take any count above 0 as a yes, use ", Option("presence", True), ".")
            raise InputError(error.message, *advice, code=error.code, **error.fields)
