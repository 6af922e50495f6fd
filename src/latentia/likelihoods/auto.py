"""`likelihood="auto"`: choose a likelihood from a table's columns, and say what was chosen."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.messages import Message, Option, list_names
from latentia.core.options import bad_option
from latentia.data import tables
from latentia.data.column_kinds import CATEGORY, FEW_VALUES, as_numbers, derived
from latentia.data.schema import LABELS, Schema
from latentia.likelihoods.bernoulli import Bernoulli
from latentia.likelihoods.categorical import Categorical
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.diagonal import DiagonalGaussian
from latentia.likelihoods.gaussian import Gaussian
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.multinomial import Multinomial
from latentia.likelihoods.protocol import Floats, Likelihood
from latentia.likelihoods.registry import FAMILIES

READ_AS = {
    Bernoulli: "yes/no",
    Categorical: "categories",
    Multinomial: "counts",
    Gaussian: "measurements",
    DiagonalGaussian: "measurements, too many for their correlations to be learned",
}
MAX_CORRELATED = 64
ROWS_PER_CORRELATED = 5
_CODE = re.compile(r"(^|[\W_])(zip|(zip|post)?code)$", re.IGNORECASE)
MAX_DENSIFIED = 10**7  # cells

Groups = dict[type[Likelihood], list[int]]


class Choice(NamedTuple):
    likelihood: Likelihood
    layout: Layout
    notices: list[Message]


def bind(option: Any, table: tables.Table, *, is_stream: bool = False) -> Choice:
    """The likelihood that the option stands for, bound to the table.

    A stream's table is only its first rows, so columns that are constant or empty so far are kept
    wherever their kind can be known.
    """
    if not isinstance(option, Likelihood) and option not in ("auto", *FAMILIES):
        wanted = f"'auto', {', '.join(map(repr, FAMILIES))} or an object from latentia.likelihoods"
        raise bad_option("likelihood", wanted, option)
    empty = tables.empty_columns(table).tolist() if is_stream else []
    table = _with_zeros(table, empty)
    if isinstance(option, Likelihood):
        likelihood, schema, notices = option, None, list[Message]()
    elif option == "auto" and len(empty) == table.shape[1] and not sparse.issparse(table):
        likelihood, schema, notices = Categorical(), None, []
    else:
        likelihood, schema, notices = _choose(option, table, empty, is_stream)
    layout = Layout.bind(likelihood, table, schema)
    if unseen := {j: [] for j in empty if layout.schema.kinds[j] == CATEGORY}:  # type: ignore[var-annotated]
        layout = Layout(layout.parts, replace(layout.schema, levels=layout.schema.levels | unseen))
    return Choice(likelihood, layout, layout.schema.notices() + notices)


def _with_zeros(table: tables.Table, columns: list[int]) -> tables.Table:
    table = table.copy() if columns else table
    for column in columns:
        if sparse.issparse(table):
            table.data[table.indices == column] = 0.0
        else:
            table.isetitem(column, np.zeros(len(table)))
    return table


def _choose(
    option: str, table: tables.Table, empty: list[int], is_stream: bool
) -> tuple[Likelihood, Schema, list[Message]]:
    tables.refuse_empty_columns(table, range(table.shape[1]))
    schema = Schema.fit(table, (*LABELS, "constant"))
    if option != "auto":
        groups = {FAMILIES[option].likelihood: schema.used}
    elif sparse.issparse(table):
        groups = _group_sparse(table)
    else:
        schema = replace(schema, left_out=schema.left_out | dict.fromkeys(empty, "empty"))
        groups = _group(table, schema.used)
    # Every cluster would have no variance in some direction, and the largest would gain most by it.
    if 1 < len(reals := groups.get(Gaussian, [])) <= MAX_CORRELATED:
        schema = schema.without(
            (reals[j] for j in derived(tables.numbers(table, reals))), "derived"
        )
        groups[Gaussian] = [j for j in reals if j not in schema.left_out]
    names = schema.names
    notices = _readings(groups, names) if option == "auto" else []
    if kept := [j for j, why in schema.left_out.items() if is_stream and why == "constant"]:
        kinds = [*groups]
        for j in kept:
            kind = _kind_of_constant(table.iloc[:, j], kinds) if option == "auto" else kinds[0]
            groups[kind] = sorted([*groups.get(kind, []), j])
        schema = replace(
            schema, left_out={j: r for j, r in schema.left_out.items() if j not in kept}
        )
        listed = [names[j] for j in kept]
        text = f"Constant in the first {len(table):,} rows, and kept: {list_names(listed)}."
        notices.append(Message(text, code="constant_so_far", columns=listed))
    if len(groups) == 1 and not schema.left_out:
        return next(iter(groups))(), schema, notices
    parts = {tuple(names[j] for j in group): kind() for kind, group in groups.items()}
    return Columns(parts), schema, notices


def _readings(groups: Groups, names: list[Any]) -> list[Message]:
    """What was chosen for which columns, and how to choose otherwise."""
    other = "poisson" if Multinomial in groups else "diagonal"
    other = other if groups.keys() & {Multinomial, Gaussian} else "categorical"
    advice = [" To choose otherwise, name one, as in ", Option("likelihood", other), "."]
    notices = []
    for place, (kind, group) in enumerate(groups.items(), 1):
        listed = [names[j] for j in group]
        which = (
            f"all {len(group):,} columns" if len(group) == len(names) > 1 else list_names(listed)
        )
        parts = [f"Read as {READ_AS[kind]} ({kind.__name__}): {which}."]
        parts += advice if place == len(groups) else []  # type: ignore[arg-type]
        notices.append(Message(*parts, code="read_as", likelihood=kind.__name__, columns=listed))
    return notices


def _kind_of_constant(cells: pd.Series, kinds: list[type[Likelihood]]) -> type[Likelihood]:
    value = cells.dropna().tolist()[0]
    if kinds == [Multinomial] and not isinstance(value, str | bool) and value % 1 == 0 <= value:
        return Multinomial
    return Bernoulli if tables.as_yes_no(value) in (0, 1) else Categorical


def _look_like_counts(x: Floats) -> bool:
    """Whole numbers from 0 up are counts if they have one total, or zeros and no ceiling."""
    if x.shape[1] < 2 or np.nanmin(x) < 0 or (x > np.floor(x)).any() or np.nanmax(x) < 2:
        return False
    totals, tops = x.sum(axis=1), np.nanmax(x, axis=0)
    if len(x) > 2 and np.ptp(totals) == 0 and np.nanmin(x, axis=0).sum() < totals[0]:
        return True
    lows, sums = np.nanmin(x, axis=0), np.nansum(x, axis=0)
    if (lows > np.maximum(5, np.nanstd(x, axis=0))).any() or sums.max() > 0.98 * sums.sum():
        return False  # an age or an income, beside a few counts
    # A count with this many ones would show twos as well: about n p^2/2 of them.
    yes_no = (tops == 1) & (sums**2 / (2 * len(x)) > 4)
    at_ceiling = (tops == tops.max()).sum()
    is_scale = at_ceiling >= max(2, x.shape[1] / 2) and (x == tops.max()).sum() > 2 * at_ceiling
    return bool((lows == 0).mean() > 0.5 and yes_no.mean() < 0.2 and not is_scale)


def _real_kind(n_rows: int, n_columns: int) -> type[Likelihood]:
    fits = n_columns == 1 or n_columns <= min(MAX_CORRELATED, n_rows / ROWS_PER_CORRELATED)
    return Gaussian if fits else DiagonalGaussian


def _group(table: pd.DataFrame, columns: list[int]) -> Groups:
    groups: Groups = {Gaussian: [], Bernoulli: [], Categorical: []}
    numeric = []
    for column in columns:
        cells = as_numbers(table.iloc[:, column]).dropna()
        distinct = cells.unique()
        is_number = pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells)
        is_code = bool(_CODE.search(str(cells.name)))
        numeric.append(is_number and not is_code)
        if len(distinct) <= FEW_VALUES and set(map(tables.as_yes_no, distinct)) <= {0, 1}:
            groups[Bernoulli].append(column)
        elif not is_number or is_code or len(distinct) <= min(FEW_VALUES, len(cells) / 3):
            groups[Categorical].append(column)
        else:
            groups[Gaussian].append(column)
    if all(numeric) and _look_like_counts(tables.numbers(table, columns)):
        return {Multinomial: columns}
    reals = groups.pop(Gaussian)
    groups = {_real_kind(len(table), len(reals)): reals} | groups
    return {kind: group for kind, group in groups.items() if group}


def _group_sparse(table: Any) -> Groups:
    values, (n_rows, n_columns) = table.data[~np.isnan(table.data)], table.shape
    if (values < 0).any() or (values > np.floor(values)).any():
        kind = _real_kind(n_rows, n_columns)
    elif (values == 1).all() and n_rows * n_columns <= MAX_DENSIFIED:
        kind = Bernoulli
    else:
        kind = Multinomial
    return {kind: list(range(n_columns))}
