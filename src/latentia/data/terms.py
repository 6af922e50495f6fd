"""A table's columns as the terms of a regression."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import InputError, list_names, warn
from latentia.data import no_answer, tables, times
from latentia.data.column_kinds import CATEGORY
from latentia.data.schema import Schema

MAX_LEVELS = 50
_DAYS = {"year": 365.25, "month": 365.25 / 12, "day": 1.0}


class Terms(NamedTuple):
    names: list[Hashable]
    values: NDArray[np.float64]  # (rows, terms), with NaN where a column has a gap
    baselines: dict[Hashable, object]  # for each column of categories, the one without a term


def further_columns(table: object) -> tuple[pd.DataFrame, Schema]:
    """Columns that did not define a structure, without their codes for no answer, and their kinds.

    The schema leaves out the dates, and no others.
    """
    frame = tables.as_table(table)
    tables.refuse_empty_columns(frame, range(frame.shape[1]))
    frame = no_answer.with_gaps(frame)
    # A schema needs one column to use, so it is given an empty one under a new name.
    spare = frame.assign(**{"_".join(map(str, ["", *frame.columns])): np.nan})
    schema = Schema.fit(spare, leave_out=["date"])
    for notice in schema.notices():
        if notice.code == "no_answer":
            warn(notice, code=notice.code, **notice.fields)
    return frame, schema


def terms_of(frame: pd.DataFrame, schema: Schema) -> Terms:
    """A term for each number, yes/no column and date, and for each category but the first."""
    names: list[Hashable] = []
    values: list[NDArray[np.float64]] = []
    baselines: dict[Hashable, object] = {}
    for j, (name, cells) in enumerate(frame.items()):
        is_date = j in schema.left_out
        hours = times.hours_of_day(cells) if is_date else None
        if is_date and hours is None:
            unit, elapsed = _trend(times.as_dates(cells))
            names.append(f"{name} (per {unit})")
            values.append(elapsed)
        elif is_date or schema.kinds[j] == CATEGORY:
            cells = cells if hours is None else hours
            baselines[name], *others = _levels(name, cells)
            names += [
                f"{name}={level:g}" if isinstance(level, float) else f"{name}={level}"
                for level in others
            ]
            values += [np.where(cells.isna(), np.nan, cells.isin([level])) for level in others]
        else:
            names.append(name)
            values.append(schema.numbers(frame, [j])[:, 0])
    return Terms(names, np.column_stack(values), baselines)


def _trend(dates: pd.Series) -> tuple[str, NDArray[np.float64]]:
    """The time since the first date, in the longest unit of which the dates span two."""
    days = ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy(np.float64)
    unit = next((unit for unit in _DAYS if np.nanmax(days) >= 2 * _DAYS[unit]), "day")
    return unit, days / _DAYS[unit]


def _levels(name: Hashable, cells: pd.Series) -> list[object]:
    is_declared = isinstance(cells.dtype, pd.CategoricalDtype)
    levels = (
        cells.cat.remove_unused_categories().cat.categories.tolist()
        if is_declared
        else tables.distinct_values(cells)
    )
    if not 1 < len(levels) <= MAX_LEVELS:
        raise InputError(
            f"An effect needs 2 to {MAX_LEVELS} categories, and {name!r} has {len(levels):,}: "
            f"{list_names(levels, 3)}.",
            " If it says where rows come from, give it as the source." * (len(levels) > 1),
            code="bad_term",
            column=name,
        )
    return levels
