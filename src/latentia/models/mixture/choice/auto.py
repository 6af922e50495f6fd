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
from latentia.data.column_kinds import (
    CATEGORY,
    COUNT,
    NUMBER,
    ORDINAL,
    derived,
)
from latentia.data.schema import LABELS, Schema
from latentia.data.typed_columns import TypedColumn, TypedColumns
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.conjugate.bernoulli import Bernoulli
from latentia.likelihoods.conjugate.categorical import Categorical
from latentia.likelihoods.conjugate.diagonal import DiagonalGaussian
from latentia.likelihoods.conjugate.dirichlet_multinomial import DirichletMultinomial
from latentia.likelihoods.conjugate.discrete import Discrete
from latentia.likelihoods.conjugate.gaussian import Gaussian
from latentia.likelihoods.conjugate.multinomial import Multinomial
from latentia.likelihoods.conjugate.poisson import Poisson
from latentia.likelihoods.latent.column_shapes import has_few_values, ordered_columns
from latentia.likelihoods.latent.low_rank import LowRankGaussian, columns_and_scores
from latentia.likelihoods.latent.parts import LatentGaussian
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Likelihood
from latentia.likelihoods.registry import BY_NAME
from latentia.models.mixture.chain.tied_mixture import tied_mixture
from latentia.models.mixture.choice.counts import fits_of_counts

READ_AS = {
    Bernoulli: "yes/no",
    Categorical: "categories",
    Multinomial: "counts",
    Gaussian: "measurements",
    DiagonalGaussian: "measurements",
    Poisson: "counts, each at its own rate",
    Discrete: "categories or yes/no",
    DirichletMultinomial: "counts whose shares vary from row to row",
    LatentGaussian: "amounts or ratings",
    LowRankGaussian: "many measurements with a few common factors",
}
MAX_CORRELATED = 64
ROWS_PER_CORRELATED = 5
ROWS_PER_RELATED = (12, 32)  # too few, and enough
FEW_COLUMNS = 8  # which have a full covariance however few the rows
_CODE = re.compile(r"(^|[\W_])(zip|(zip|post)?code)$", re.IGNORECASE)
MIN_RATING_LEVELS = 4
MAX_RATING_SHARE = 0.6  # a column with a commoner value says little more than whether it is that
SPARSE_SHARE = 0.75  # of zeros
MAX_DENSIFIED = 10**7  # cells

Groups = dict[type[Likelihood], list[int]]


class Choice(NamedTuple):
    likelihood: Likelihood
    layout: Layout
    notices: list[Message]


def bind(
    option: Any, table: tables.Table, *, is_stream: bool = False, is_plain: bool = False
) -> Choice:
    """The likelihood that the option stands for, bound to the table.

    A stream's table is only its first rows, so columns that are constant or empty so far are kept
    wherever their kind can be known. `is_plain` says that its measurements are Gaussian.
    """
    if not isinstance(option, Likelihood) and option not in ("auto", *BY_NAME):
        wanted = f"'auto', {', '.join(map(repr, BY_NAME))} or an object from latentia.likelihoods"
        raise bad_option("likelihood", wanted, option)
    empty = tables.empty_columns(table).tolist() if is_stream else []
    table = _with_zeros(table, empty)
    typed = TypedColumns(table)
    if isinstance(option, Likelihood):
        likelihood, schema, notices = option, None, list[Message]()
    elif option == "auto" and len(empty) == table.shape[1] and not sparse.issparse(table):
        likelihood, schema, notices = Categorical(), None, []
    else:
        tables.refuse_empty_columns(table, range(len(typed)))
        schema = Schema.fit(table, (*LABELS, "constant"))
        typed = schema.typed(table)
        likelihood, schema, notices = _choose(option, typed, schema, empty, is_stream, is_plain)
    layout = Layout.bind(likelihood, typed, schema)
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
    option: str,
    typed: TypedColumns,
    schema: Schema,
    empty: list[int],
    is_stream: bool,
    is_plain: bool,
) -> tuple[Likelihood, Schema, list[Message]]:
    if option != "auto":
        groups = {BY_NAME[option]: schema.used}
    elif typed.is_sparse:
        groups = _group_sparse(typed.table, is_stream)
    else:
        schema = replace(schema, left_out=schema.left_out | dict.fromkeys(empty, "empty"))
        groups = _group(typed, schema.used, is_stream)
    if is_plain:
        groups = {Gaussian if kind is LatentGaussian else kind: g for kind, g in groups.items()}
    # Every cluster would have no variance in some direction, and the largest would gain most by it.
    for kind in groups.keys() & {Gaussian, LatentGaussian}:
        reals = [j for j in groups[kind] if not typed[j].in_words]
        if 1 < len(reals) <= MAX_CORRELATED:
            found = derived(typed.numbers(reals))
            schema = schema.without((reals[j] for j in found), "derived")
            groups[kind] = [j for j in groups[kind] if j not in schema.left_out]
    names = schema.names
    notices = _readings(groups, names) if option == "auto" else []
    if kept := [j for j, why in schema.left_out.items() if is_stream and why == "constant"]:
        kinds = [*groups]
        for j in kept:
            kind = _kind_of_constant(typed[j].categories, kinds) if option == "auto" else kinds[0]
            groups[kind] = sorted([*groups.get(kind, []), j])
        schema = replace(
            schema, left_out={j: r for j, r in schema.left_out.items() if j not in kept}
        )
        listed = [names[j] for j in kept]
        text = f"Constant in the first {typed.n_rows:,} rows, and kept: {list_names(listed)}."
        notices.append(Message(text, code="constant_so_far", columns=listed))
    if len(groups) == 1 and not schema.left_out:
        return next(iter(groups))(), schema, notices
    parts = {tuple(names[j] for j in group): kind() for kind, group in groups.items()}
    return Columns(parts), schema, notices


def _readings(groups: Groups, names: list[Any]) -> list[Message]:
    """What was chosen for which columns, and how to choose otherwise if one name fits them all."""
    others = {
        Multinomial: "poisson",
        DirichletMultinomial: "multinomial",
        LatentGaussian: "gaussian",
    }
    others |= {Gaussian: "diagonal", LowRankGaussian: "diagonal"}
    other = next((others[kind] for kind in groups if kind in others), "categorical")
    advice = [" To choose otherwise, name one, as in ", Option("likelihood", other), "."]
    notices = []
    for kind, group in groups.items():
        listed = [names[j] for j in group]
        which = (
            f"all {len(group):,} columns" if len(group) == len(names) > 1 else list_names(listed)
        )
        parts = [f"Read as {READ_AS[kind]} ({kind.__name__}): {which}."]
        parts += advice if len(groups) == 1 else []  # type: ignore[arg-type]
        notices.append(Message(*parts, code="read_as", likelihood=kind.__name__, columns=listed))
    return notices


def _kind_of_constant(cells: pd.Series, kinds: list[type[Likelihood]]) -> type[Likelihood]:
    value = cells.dropna().tolist()[0]
    is_counted = kinds in ([Multinomial], [DirichletMultinomial], [Poisson])
    if is_counted and not isinstance(value, str | bool) and value % 1 == 0 <= value:
        return kinds[0]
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


def _real_kind(n_rows: int, n_columns: int, is_stream: bool) -> type[Likelihood]:
    """Factors measured on a stream's first rows would be blind to the clusters that come later."""
    fits = n_columns <= min(MAX_CORRELATED, max(FEW_COLUMNS, n_rows / ROWS_PER_CORRELATED))
    return LatentGaussian if fits else DiagonalGaussian if is_stream else LowRankGaussian


def _needs_factors(typed: TypedColumns, ordered: list[int]) -> bool:
    """Whether the rows are too few to pay for a cluster's mean in every related column.

    In doubt, quick mixtures of the columns and of their factors decide. A column that is stated
    to be a rating or a count needs `LatentGaussian`.
    """
    sure, doubtful = (max(FEW_COLUMNS, typed.n_rows / rows) for rows in ROWS_PER_RELATED)
    if len(ordered) <= doubtful or any(typed[j].stated_kind in (ORDINAL, COUNT) for j in ordered):
        return False
    n_related = len(ordered_columns(typed, ordered)[0])
    if not doubtful < n_related <= sure:
        return n_related > sure
    numbers, rng = [j for j in ordered if not typed[j].in_words], np.random.default_rng(0)
    if len(numbers) <= doubtful:
        return False
    z, scores = columns_and_scores(typed, numbers)
    return not tied_mixture(rng, z).any() and bool(tied_mixture(rng, scores).any())


def _count_kind(counts: Any, is_stream: bool) -> type[Likelihood]:
    """Shares of a total, unless counts that are mostly not zero are better taken one by one."""
    fits, totals = fits_of_counts(counts), counts.sum(axis=1)
    may_be_separate = (
        counts.nnz > (1 - SPARSE_SHARE) * np.prod(counts.shape) and np.ptp(totals) != 0
    )
    if may_be_separate and fits.separate == max(fits):
        kind = _real_kind(counts.shape[0], counts.shape[1], is_stream)
        return Poisson if kind is DiagonalGaussian else kind
    return Multinomial if fits.multinomial >= fits.dirichlet_multinomial else DirichletMultinomial


def _is_ordered(column: TypedColumn, is_stream: bool) -> bool:
    """Numbers are, unless they are codes, or have few values that do not look like a scale's."""
    if column.stated_kind:
        return column.stated_kind in (NUMBER, COUNT, ORDINAL)
    if not column.is_numeric or _CODE.search(str(column.name)):
        return False
    cells = column.seen
    if np.isin(cells[:100], [0, 1]).all() and np.isin(cells, [0, 1]).all():
        return False
    if not has_few_values(cells):
        return True
    shares = np.unique(cells, return_counts=True)[1] / len(cells)
    is_spread = len(shares) >= MIN_RATING_LEVELS and shares.max() <= MAX_RATING_SHARE
    is_bipolar = len(shares) > 2 and cells.min() == -cells.max()
    return not is_stream and (is_spread or is_bipolar)


def _group(typed: TypedColumns, columns: list[int], is_stream: bool) -> Groups:
    """A stream's categories are open-ended, so no prior can be centred on their shares."""
    may_count = (
        typed[j].is_numeric
        and not _CODE.search(str(typed[j].name))
        and typed[j].stated_kind in (None, COUNT)
        for j in columns
    )
    is_stated = all(typed[j].stated_kind for j in columns)
    if (
        len(columns) > 1
        and all(may_count)
        and (is_stated or _look_like_counts(typed.numbers(columns)))
    ):
        kind = _count_kind(typed.counts(columns), is_stream)
        if kind in (Multinomial, DirichletMultinomial, Poisson):
            return {kind: columns}
    ordered = [j for j in columns if _is_ordered(typed[j], is_stream)]
    rest = sorted(set(columns) - set(ordered))
    groups: Groups = {LatentGaussian: ordered}
    wide = _real_kind(typed.n_rows, len(ordered), is_stream)
    if wide is LatentGaussian and not is_stream and _needs_factors(typed, ordered):
        wide = LowRankGaussian
    if wide is not LatentGaussian:
        worded = [j for j in ordered if typed[j].in_words]
        groups = {wide: sorted(set(ordered) - set(worded)), LatentGaussian: worded}
    if is_stream:
        groups[Bernoulli] = [j for j in rest if typed[j].is_yes_no]
        groups[Categorical] = sorted(set(rest) - set(groups[Bernoulli]))
    else:
        groups[Discrete] = rest
    return {kind: group for kind, group in groups.items() if group}


def _group_sparse(table: Any, is_stream: bool) -> Groups:
    values, (n_rows, n_columns) = table.data[~np.isnan(table.data)], table.shape
    if (values < 0).any() or (values > np.floor(values)).any():
        kind = _real_kind(n_rows, n_columns, is_stream)
    elif (values == 1).all() and n_rows * n_columns <= MAX_DENSIFIED:
        kind = Bernoulli if is_stream else Discrete
    else:
        kind = _count_kind(table, is_stream)
    return {kind: list(range(n_columns))}
