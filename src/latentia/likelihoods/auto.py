"""`likelihood="auto"`: choose a likelihood from a table's columns, and say what was chosen."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.messages import InputError, list_names
from latentia.data import tables
from latentia.data.column_kinds import FEW_VALUES, as_numbers, derived, uninformative
from latentia.likelihoods.bernoulli import Bernoulli, as_yes_no
from latentia.likelihoods.categorical import Categorical
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.diagonal import DiagonalGaussian
from latentia.likelihoods.gaussian import Gaussian
from latentia.likelihoods.multinomial import Multinomial
from latentia.likelihoods.poisson import Poisson
from latentia.likelihoods.protocol import Floats, Likelihood
from latentia.likelihoods.spherical import SphericalGaussian

BY_NAME: dict[str, type[Likelihood]] = {
    "bernoulli": Bernoulli,
    "categorical": Categorical,
    "diagonal": DiagonalGaussian,
    "gaussian": Gaussian,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "spherical": SphericalGaussian,
}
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


def choose(likelihood: Any, table: tables.Table) -> tuple[Likelihood, list[str]]:
    """The likelihood that the option stands for, and notices for the user."""
    if isinstance(likelihood, Likelihood):
        return likelihood, []
    if not isinstance(likelihood, str) or likelihood not in ("auto", *BY_NAME):
        raise InputError(
            f"likelihood must be 'auto', {', '.join(map(repr, BY_NAME))} or an object from "
            f"latentia.likelihoods, not {likelihood!r}."
        )
    columns = list(range(table.shape[1]))
    tables.refuse_empty_columns(table, columns)
    names, notices = tables.column_names(table), []
    if not sparse.issparse(table):
        for reason, left_out in uninformative(table).items():
            notices.append(f"Left out {reason}: {list_names([names[j] for j in left_out])}.")
            columns = sorted(set(columns) - set(left_out))
    if likelihood != "auto":
        groups = {BY_NAME[likelihood]: columns}
    else:
        groups = _group_sparse(table) if sparse.issparse(table) else _group(table, columns)
    # Every cluster would have no variance in some direction, and the largest would gain most by it.
    if 1 < len(reals := groups.get(Gaussian, [])) <= MAX_CORRELATED:
        left_out = [reals[j] for j in derived(tables.numbers(table, reals))]
        groups[Gaussian] = [j for j in reals if j not in left_out]
        if listed := list_names([names[j] for j in left_out]):
            notices.append(f"Left out as they follow from other columns: {listed}.")
    n_used = sum(map(len, groups.values()))
    if likelihood == "auto":
        for kind, group in groups.items():
            listed = list_names([names[j] for j in group])
            which = f"all {len(group):,} columns" if len(groups) == 1 < len(group) else listed
            notices.append(f"Read as {READ_AS[kind]} ({kind.__name__}): {which}.")
        other = "poisson" if Multinomial in groups else "diagonal"
        other = other if groups.keys() & {Multinomial, Gaussian} else "categorical"
        notices[-1] += f" To choose otherwise, name one, as in `likelihood={other!r}`."
    if len(groups) == 1 and n_used == len(names):
        return next(iter(groups))(), notices
    return Columns({tuple(names[j] for j in g): kind() for kind, g in groups.items()}), notices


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


def _group(table: pd.DataFrame, columns: list[int]) -> dict[type[Likelihood], list[int]]:
    groups: dict[type[Likelihood], list[int]] = {Gaussian: [], Bernoulli: [], Categorical: []}
    numeric = []
    for column in columns:
        cells = as_numbers(table.iloc[:, column]).dropna()
        distinct = cells.unique()
        is_number = pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells)
        is_code = bool(_CODE.search(str(cells.name)))
        numeric.append(is_number and not is_code)
        if len(distinct) <= FEW_VALUES and {as_yes_no(value) for value in distinct} <= {0, 1}:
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


def _group_sparse(table: Any) -> dict[type[Likelihood], list[int]]:
    values, (n_rows, n_columns) = table.data[~np.isnan(table.data)], table.shape
    if (values < 0).any() or (values > np.floor(values)).any():
        kind = _real_kind(n_rows, n_columns)
    elif (values == 1).all() and n_rows * n_columns <= MAX_DENSIFIED:
        kind = Bernoulli
    else:
        kind = Multinomial
    return {kind: list(range(n_columns))}
