"""Categories, yes/no columns and dummy columns, of which only some need tell clusters apart."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

from latentia.data import tables
from latentia.data.column_kinds import CATEGORY, YES_NO
from latentia.data.schema import Schema
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.conjugate.discrete_kernels import FLOOR, RELEVANT, STRENGTH
from latentia.likelihoods.protocol import (
    SWITCH,
    Components,
    Floats,
    Hyper,
    Ints,
    Likelihood,
    Part,
    fixed_or_log_normal,
    log_gammas,
)

MAX_STRENGTH = 20.0  # beyond it, clusters that hardly differ could be had for nothing
MIN_ROWS_FOR_DUMMIES = 20
# The floor is the prior rows that a column's categories share evenly (Perks 1947). Without it, a
# rare answer's prior has a spike at zero, and a large class falls into pieces that each lack some
# answer. But some tables do have such classes, so it is learned.
MEDIAN_FLOOR = 0.5
# See `for_given_count`. Twice as much would bias a rare class less, but all but empty the third
# class of McCutcheon's survey.
FIXED_FLOOR = 1.0


@dataclass(frozen=True, repr=False, eq=False)
class Discrete(Likelihood):
    """Categories or yes/no answers, in columns that may or may not tell the clusters apart.

    In a relevant column, a cluster's shares of the categories are Dirichlet(strength * the table's
    shares). In any other column, all clusters have the table's shares. Which columns are relevant
    is learned. Neighbouring dummy columns are read as one category.

    Parameters
    ----------
    strength : float, optional
        How closely clusters follow the whole table, as a number of prior rows. It is learned by
        default. A column's categories then also share a few prior rows evenly. Their number, the
        floor, is learned too, or is 1 under `n_components`.
    """

    strength: float | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        self._check_positive("strength", limit=1e9)
        yes_no = [j for j in columns if typed[j].is_yes_no]
        others = sorted(set(columns) - set(yes_no))
        schema = Schema.of(typed.names).with_kind(yes_no, YES_NO, typed.table)
        parts: list[Part] = []
        floor = None if self.strength is None else 0.0
        if yes_no:
            x = schema.numbers(typed.table, yes_no)
            counts = np.nansum(x, axis=0), (~np.isnan(x)).sum(axis=0)
            sizes = dummy_runs(x, [schema.names[j] for j in yes_no])
            parts.append(YesNoPart(self, yes_no, sizes, *counts, floor=floor))
        if others:
            found = [typed[j].categories.value_counts() for j in others]
            tallies = [{str(level): int(n) for level, n in counted.items()} for counted in found]
            ratings = [typed[j].rating_values for j in others]
            parts.append(CategoriesPart(self, others, tallies, ratings, floor=floor))
        return parts


def dummy_runs(x: Floats, names: list[Any]) -> list[int]:
    """The sizes of the runs of columns that code one category each; 1 for any other column.

    No row has two yeses in a run, and either every row has one or the names have one stem.
    """
    stems = [re.split(r"[_=:.](?=[^_=:.]*$)", str(name))[:-1] for name in names]
    shared = [n for stem, run in groupby(stems) for n in _countdown(len([*run]), bool(stem))]
    yes, sizes, first = np.nan_to_num(x), [], 0
    while first < len(names):
        size, total = 1, yes[:, first].copy()
        for last in range(first + 1, len(names) if len(x) >= MIN_ROWS_FOR_DUMMIES else 0):
            total += yes[:, last]
            if total.max() > 1:
                break
            if (total[~np.isnan(x[:, last])] == 1).all() or last < first + shared[first]:
                size = last + 1 - first
        sizes.append(size)
        first += size
    return sizes


def _countdown(n: int, has_stem: bool) -> list[int]:
    return list(range(n, 0, -1)) if has_stem else [1] * n


class Shares:
    """`discrete_kernels` in NumPy. `counts` has the table's count of each column's categories."""

    def __init__(self, counts: list[Floats], floor: float | None = 0.0) -> None:
        sizes = [len(levels) for levels in counts]
        self.n = len(sizes)
        self.starts = np.cumsum([0, *sizes])
        self.column_of = np.repeat(np.arange(self.n), sizes)
        self.overall = np.concatenate(
            [[], *((levels + 0.5) / (levels + 0.5).sum() for levels in counts)]
        )
        self.n_statistics = self.n + len(self.overall)
        self.floor, self._even = floor, 1 / np.diff(self.starts)[self.column_of]
        self.n_hyper = 3 + 2 * self.n + len(self.overall)

    def hyperparameters(self, strength: float | None, first_column: int = 0) -> list[Hyper]:
        return [
            fixed_or_log_normal(strength if self.n else 1.0, 2.0, 1.0, ceiling=MAX_STRENGTH),
            fixed_or_log_normal(self.floor, MEDIAN_FLOOR, 1.5, ceiling=MAX_STRENGTH),
            *(Hyper(1.0, SWITCH, column=first_column + j) for j in range(self.n)),
            *map(Hyper, [*self.starts, *self.overall]),
        ]

    def named(self, hyper: Floats) -> dict[str, Any]:
        learned = {"floor": hyper[FLOOR]} if self.floor is None else {}
        return {"strength": hyper[STRENGTH]} | learned if self.n else {}

    def relevant(self, hyper: Floats) -> Floats:
        return hyper[RELEVANT : RELEVANT + self.n]

    def prior_counts(self, hyper: Floats) -> Floats:
        return hyper[STRENGTH] * self.overall + hyper[FLOOR] * self._even

    def _posterior(self, c: Components) -> Floats:
        return c.stats[:, self.n : self.n_statistics] + self.prior_counts(c.hyper)

    def means(self, c: Components) -> Floats:
        """(clusters, all categories)."""
        of_cluster = self._posterior(c) / (
            c.stats[:, self.column_of] + c.hyper[STRENGTH] + c.hyper[FLOOR]
        )
        return np.where(self.relevant(c.hyper)[self.column_of], of_cluster, self.overall)

    def draw_natural(self, rng: Generator, c: Components) -> Floats:
        if not self.n:
            return c.stats[:, :0]
        logs = log_gammas(rng, self._posterior(c))
        logs -= np.logaddexp.reduceat(logs, self.starts[:-1], axis=1)[:, self.column_of]
        logs = np.where(self.relevant(c.hyper)[self.column_of], logs, np.log(self.overall))
        return np.hstack([np.zeros((len(logs), self.n)), logs])

    def draw(self, rng: Generator, c: Components, k: Ints) -> Floats:
        """(rows, columns) of encoded cells."""
        keys = np.log(self.means(c))[k] + rng.gumbel(size=(len(k), len(self.overall)))
        spans = zip(self.starts, self.starts[1:], strict=False)
        return (
            np.array([a + keys[:, a:b].argmax(axis=1) for a, b in spans], float)
            .reshape(self.n, len(k))
            .T
        )


@dataclass
class DiscretePart(Part):
    """Profiles and moments are of the categories that are `shown`."""

    floor: float | None = field(default=0.0, kw_only=True)  # None if it is learned

    is_share = True

    def for_given_count(self) -> Self:
        """Classes that are known to be there may overlap, and a low floor would pull them apart."""
        return replace(self, floor=FIXED_FLOOR) if self.likelihood.strength is None else self

    @cached_property
    def shares(self) -> Shares:
        raise NotImplementedError

    @cached_property
    def shown(self) -> Ints:
        return np.arange(len(self.shares.overall))

    @property
    def width(self) -> int:
        return len(self.shown)

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.shares.n, 0

    @property
    def n_encoded(self) -> int:
        return self.shares.n

    @property
    def n_statistics(self) -> int:
        return self.shares.n_statistics

    def hyperparameters(self) -> list[Hyper]:
        return self.shares.hyperparameters(self.likelihood.strength)

    def named(self, hyper: Floats) -> dict[str, Any]:
        return self.shares.named(hyper)

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        return self.shares.draw_natural(rng, c), 0 * c.sizes

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        p = self.shares.means(c)[:, self.shown][k]
        return p, p * (1 - p)

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        return self.shares.draw(rng, c, k)

    def profile(self, x: Floats, members: Any) -> tuple[Floats, Floats, Floats]:
        seen = ~np.isnan(x)
        cells = (np.ones(seen.sum()), (np.nonzero(seen)[0], x[seen].astype(np.int64)))
        ones = sparse.csr_array(cells, shape=(len(x), len(self.shares.overall)))
        sums = (members @ ones).toarray()[:, self.shown]
        return sums, sums, (members @ seen.astype(np.float64))[:, self.shares.column_of[self.shown]]


@dataclass
class CategoriesPart(DiscretePart):
    tallies: list[dict[str, int]]  # each column's counts, by the category's text
    ratings: list[dict[str, float] | None] = field(default_factory=list)  # a scale's numbers

    kind = CATEGORY

    @cached_property
    def shares(self) -> Shares:
        each = zip(self.columns, self.tallies, strict=True)
        return Shares(
            [np.array([tally.get(str(v), 0) for v in self.schema.levels[j]]) for j, tally in each],
            self.floor,
        )

    def encode(self, table: tables.Table) -> Floats:
        codes = np.column_stack([self.schema.codes(table, j) for j in self.columns])
        return codes + self.shares.starts[:-1]

    def decode(self, x: Floats) -> list[Any]:
        codes = (x - self.shares.starts[:-1]).T
        return [self.schema.decode(j, cells) for j, cells in zip(self.columns, codes, strict=True)]

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        """The likeliest category, and the probability that it is wrong."""
        each = np.split(mean, self.shares.starts[1:-1], axis=1)
        best = np.column_stack([p.argmax(axis=1) for p in each]) + self.shares.starts[:-1]
        return self.decode(best), 1 - np.take_along_axis(mean, best, axis=1)

    def relevance(self, c: Components) -> Floats:
        return self.shares.relevant(c.hyper)

    def level_numbers(self) -> dict[int, list[float]]:
        return {
            j: [numbers.get(str(level), 0.0) for level in self.schema.levels[j]]
            for j, numbers in zip(self.columns, self.ratings, strict=False)
            if numbers
        }

    def profile_names(self) -> list[Any]:
        return [name for j in self.columns for name in self.schema.level_names(j)]


@dataclass
class YesNoPart(DiscretePart):
    """A run of columns is one variable, whose categories are "none" and then each column."""

    sizes: list[int]  # of the runs
    yeses: Floats
    n_values: Floats

    kind = YES_NO

    @cached_property
    def _firsts(self) -> Ints:
        return np.cumsum([0, *self.sizes[:-1]])

    @cached_property
    def shares(self) -> Shares:
        runs = zip(np.split(self.yeses, self._firsts[1:]), self.n_values[self._firsts], strict=True)
        return Shares([np.append(max(n - yeses.sum(), 0), yeses) for yeses, n in runs], self.floor)

    @cached_property
    def shown(self) -> Ints:
        return np.delete(np.arange(len(self.shares.overall)), self.shares.starts[:-1])

    def encode(self, table: tables.Table) -> Floats:
        """A run with two yeses, or with gaps and none, is missing."""
        x = self.schema.numbers(table, self.columns)
        n_yes, places, gaps = (
            np.add.reduceat(cells, self._firsts, axis=1)
            for cells in (1.0 * (x == 1), (x == 1) * self.shown, 1.0 * np.isnan(x))
        )
        none = np.where(n_yes + gaps == 0, self.shares.starts[:-1], np.nan)
        return np.where(n_yes == 1, places, none)

    def decode(self, x: Floats) -> list[Any]:
        yes = x[:, self.shares.column_of[self.shown]] == self.shown
        return [self.schema.decode(j, cells) for j, cells in zip(self.columns, yes.T, strict=True)]

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        """Dummies that always had a yes keep one."""
        drawn, starts = self.shares.draw(rng, c, k), self.shares.starts[:-1]
        never = np.add.reduceat(self.yeses, self._firsts) >= self.n_values[self._firsts]
        while (again := ((drawn == starts) & never & (np.array(self.sizes) > 1))).any():
            drawn[again] = self.shares.draw(rng, c, k)[again]
        return drawn

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        """Columns of 0 and 1 get the probability of 1; others get the likeliest word."""
        runs = np.split(mean, self._firsts[1:], axis=1)
        best = [np.column_stack([1 - p.sum(axis=1), p]).argmax(axis=1) for p in runs]
        words = self.decode(np.column_stack(best) + self.shares.starts[:-1])
        choices = zip((self.schema.levels[j][0] for j in self.columns), mean.T, words, strict=True)
        columns = [word if isinstance(no, str | bool) else p for no, p, word in choices]
        return columns, np.sqrt(variance)

    def relevance(self, c: Components) -> Floats:
        return np.repeat(self.shares.relevant(c.hyper), self.sizes)
