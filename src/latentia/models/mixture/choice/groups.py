"""Sorting a table's columns into groups, each for one likelihood. All thresholds are here."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from latentia.data import tables
from latentia.data.column_kinds import (
    COUNT,
    NUMBER,
    ORDINAL,
    YES_NO,
)
from latentia.data.typed_columns import TypedColumn, TypedColumns
from latentia.likelihoods.conjugate.bernoulli import Bernoulli
from latentia.likelihoods.conjugate.categorical import Categorical
from latentia.likelihoods.conjugate.diagonal import DiagonalGaussian
from latentia.likelihoods.conjugate.dirichlet_multinomial import DirichletMultinomial
from latentia.likelihoods.conjugate.discrete import Discrete, dummy_runs
from latentia.likelihoods.conjugate.multinomial import Multinomial
from latentia.likelihoods.conjugate.poisson import Poisson
from latentia.likelihoods.latent.column_shapes import are_related, has_few_values
from latentia.likelihoods.latent.gaussian import LatentGaussian, LowRankGaussian
from latentia.likelihoods.protocol import Likelihood
from latentia.models.mixture.choice.counts import fits_of_counts, look_like_counts

MAX_CORRELATED = 64  # columns. A row costs their square, so more are first reduced to components.
SPARSE_SHARE = 0.75  # of zeros, beyond which counts are taken as shares of a total
MAX_DENSIFIED = 10**7  # cells of a sparse matrix

Groups = dict[type[Likelihood], list[int]]


class Grouping(NamedTuple):
    """`items` are the yes/no columns and short scales that could also be `LatentGaussian`."""

    groups: Groups
    items: list[int]

    def with_thresholds(self, items: list[int]) -> Groups:
        latent = sorted(self.groups.get(LatentGaussian, []) + items)
        rest = sorted(set(self.groups[Discrete]) - set(items))
        return _filled(self.groups | {LatentGaussian: latent, Discrete: rest})


def _filled(groups: Groups) -> Groups:
    return {likelihood: columns for likelihood, columns in groups.items() if columns}


def _for_measurements(n_columns: int, is_stream: bool) -> type[Likelihood]:
    """Components measured on a stream's first rows would be blind to clusters that come later."""
    if n_columns <= MAX_CORRELATED:
        return LatentGaussian
    return DiagonalGaussian if is_stream else LowRankGaussian


def _for_counts(counts: sparse.csr_array, is_stream: bool) -> type[Likelihood]:
    """Shares of a total, unless counts that are mostly not zero are better taken one by one."""
    fits, totals = fits_of_counts(counts), counts.sum(axis=1)
    is_full = counts.nnz > (1 - SPARSE_SHARE) * np.prod(counts.shape)
    if is_full and np.ptp(totals) != 0 and fits.separate == max(fits):
        likelihood = _for_measurements(counts.shape[1], is_stream)
        return Poisson if likelihood is DiagonalGaussian else likelihood
    return Multinomial if fits.multinomial >= fits.dirichlet_multinomial else DirichletMultinomial


def is_measurement(column: TypedColumn) -> bool:
    """Whether it holds numbers with too many values to be a scale's."""
    if column.stated_kind:
        return column.stated_kind in (NUMBER, COUNT)
    if not column.is_numeric or column.is_code or has_few_values(column.seen):
        return False
    return not np.isin(column.seen, [0, 1]).all()


def may_be_counts(typed: TypedColumns, columns: list[int]) -> bool:
    each = [typed[j] for j in columns]
    if len(each) < 2 or not all(c.is_numeric and c.stated_kind in (None, COUNT) for c in each):
        return False
    if any(c.is_code for c in each):
        return False
    return all(c.stated_kind for c in each) or look_like_counts(typed.numbers(columns))


def _items(typed: TypedColumns, columns: list[int]) -> list[int]:
    """Of columns with few values, those whose values have an order. Dummies are one category."""
    each = [typed[j] for j in columns if typed[j].stated_kind in (None, YES_NO)]
    scales = [c.position for c in each if c.in_words or (c.is_numeric and not c.is_code)]
    if not (answers := [c.position for c in each if c.is_yes_no]):
        return scales
    x = np.column_stack([typed[j].values for j in answers])
    runs = dummy_runs(x, [typed[j].name for j in answers])
    alone = np.array(answers)[np.repeat(runs, runs) == 1]
    return sorted(set(scales) - set(answers) | set(alone.tolist()))


def group_columns(typed: TypedColumns, columns: list[int], is_stream: bool) -> Grouping:
    """A stream's categories are open-ended, so neither shares nor thresholds can be measured."""
    if typed.is_sparse:
        return Grouping({_for_sparse(typed.table, is_stream): columns}, [])
    if may_be_counts(typed, columns):
        likelihood = _for_counts(typed.counts(columns), is_stream)
        if likelihood in (Multinomial, DirichletMultinomial, Poisson):
            return Grouping({likelihood: columns}, [])
    ordered = [j for j in columns if is_measurement(typed[j]) or typed[j].stated_kind == ORDINAL]
    rest = sorted(set(columns) - set(ordered))
    items = [] if is_stream else _items(typed, rest)
    if len(ordered) + len(items) > MAX_CORRELATED:
        scales = [j for j in items if not typed[j].is_yes_no and not typed[j].in_words]
        ordered, rest, items = sorted(ordered + scales), sorted(set(rest) - set(scales)), []
    if items:  # one that goes with no other column needs no threshold
        items = np.array(items)[are_related(typed, ordered + items)[len(ordered) :]].tolist()
    groups: Groups = {LatentGaussian: ordered}
    if (wide := _for_measurements(len(ordered), is_stream)) is not LatentGaussian:
        worded = [j for j in ordered if typed[j].in_words]
        groups = {wide: sorted(set(ordered) - set(worded)), LatentGaussian: worded}
    if is_stream:
        groups[Bernoulli] = [j for j in rest if typed[j].is_yes_no]
        groups[Categorical] = sorted(set(rest) - set(groups[Bernoulli]))
    else:
        groups[Discrete] = rest
    return Grouping(_filled(groups), items if len(ordered) + len(items) > 1 else [])


def _for_sparse(matrix: sparse.csr_array, is_stream: bool) -> type[Likelihood]:
    values, (n_rows, n_columns) = matrix.data[~np.isnan(matrix.data)], matrix.shape
    if (values < 0).any() or (values > np.floor(values)).any():
        return _for_measurements(n_columns, is_stream)
    if (values == 1).all() and n_rows * n_columns <= MAX_DENSIFIED:
        return Bernoulli if is_stream else Discrete
    return _for_counts(matrix, is_stream)


def for_constant(column: TypedColumn, chosen: list[type[Likelihood]]) -> type[Likelihood]:
    """The likelihood of a column that has had one value in a stream's first rows."""
    value = column.categories.dropna().tolist()[0]
    is_counted = chosen in ([Multinomial], [DirichletMultinomial], [Poisson])
    if is_counted and not isinstance(value, str | bool) and value % 1 == 0 <= value:
        return chosen[0]
    return Bernoulli if tables.as_yes_no(value) in (0, 1) else Categorical
