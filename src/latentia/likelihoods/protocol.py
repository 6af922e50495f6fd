"""What a likelihood provides. This protocol is private.

Every likelihood is an exponential family with a conjugate prior, so a cluster is the sum of its
rows' statistics. A `Likelihood` is what the user writes; bound to columns, it gives `Part`s, which
work in NumPy. Its `Kernels` are compiled, and work on a table of eight clusters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from latentia.compute.references import by_reference
from latentia.compute.simd import WIDTH, aligned_zeros
from latentia.core.messages import InputError
from latentia.core.options import bad_option, check_positive
from latentia.data.column_kinds import NUMBER
from latentia.data.schema import Schema
from latentia.data.tables import Table
from latentia.data.typed_columns import TypedColumns

if TYPE_CHECKING:
    from latentia.likelihoods.clusters import Clusters

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Labels = NDArray[np.int32]  # each row's cluster, as a chain holds it

SIZE = 0  # the row of a table that holds the clusters' sizes
# Hyperpriors. A SWITCH is 0 or 1 with even odds. SPECIAL leaves prior and move to the part.
LOG_NORMAL, EXPONENTIAL, NORMAL, SWITCH, SPECIAL = range(5)


@by_reference
class Rows(NamedTuple):
    """Encoded data: dense columns, and counts in CSR form. NaN is missing in both."""

    x: Floats
    indptr: Ints
    indices: Ints
    values: Floats
    gappy: NDArray[np.bool_]  # rows with gaps that cannot be summed out, and must be filled in


class Block(NamedTuple):
    """Where a part's numbers lie."""

    family: int
    first: int  # column, among the dense or the sparse ones
    width: int  # columns, or categories
    stats: int  # row of the table
    cache: int  # row of the table
    hyper: int
    extra: int  # a second size, if the family needs one


class Kernels(NamedTuple):
    """A likelihood's compiled operations. They leave out `Part.log_base`, the terms of a row alone.

    None has a default, so a likelihood must say which of the last three it does without.
    """

    # (b, rows, i, index, value, n) -> n: append row i's statistics to (index, value)
    emit: Callable[..., int]
    # (b, hyper, rows, i, table, holds_row, scratch): log p(row i | cluster), where `holds_row` is
    # 1 in the lane whose statistics hold row i
    score: Callable[..., Any]
    # (b, hyper, table, first, last, scratch): log p(cluster's rows), for columns first to last
    log_marginal: Callable[..., Any]
    # refresh(b, hyper, table, scratch) computes a cache from the statistics, and
    # track(b, hyper, rows, i, table, change, scratch) follows one row's move, or returns False
    cache: tuple[Callable[..., None], Callable[..., bool]] | None
    # (b, rng, hyper, rows, i, table, lane, scratch): draw the gaps that cannot be summed out
    fill_gaps: Callable[..., None] | None
    # (b, rng, seen, rows, i, steps, eta, lane): redraw latent reals, given natural parameters
    redraw_cells: Callable[..., None] | None


class Hyper(NamedTuple):
    """One number in a part's hyperparameter vector."""

    value: float  # the fixed value, or a start
    prior: int | None = None  # None if it is fixed
    centre: float = 0.0
    spread: float = 1.0
    floor: float = 1e-8
    ceiling: float = 1e100
    column: int = -1  # the only column whose marginal depends on it, or -1
    rate: float = 1.0  # the share of sweeps that update it


def fixed_or_log_normal(value: Any, median: float, spread: float, **rest: Any) -> Hyper:
    if value is not None:
        return Hyper(float(value))
    rest.setdefault("floor", 1e-8 * median)
    return Hyper(median, LOG_NORMAL, math.log(median), spread, **rest)


class Components(NamedTuple):
    """One part's view of some clusters."""

    sizes: Floats  # (clusters,)
    stats: Floats  # (clusters, the part's statistics)
    hyper: Floats


class Drawn(NamedTuple):
    """Parameters that were drawn for some of the clusters, given which rows are independent."""

    eta: Floats  # (groups, statistics, WIDTH): natural parameters, with the log weight in row SIZE
    cluster_of_lane: Ints
    lane_of_cluster: Ints  # -1 for a cluster that takes no part
    rounding: Floats  # as in `Layout`


class Moves(Protocol):
    """What a part adds to each sweep of one collapsed chain."""

    def update(self, rng: Generator, c: "Clusters", rows: Rows, labels: Labels) -> float:
        """Redraw the part's latent values and hyperparameters, given the partition.

        Returns the change in `Part.log_latent_base`. The clusters' caches go stale.
        """


@runtime_checkable
class Regrouping(Protocol):
    """What the moves of a part also do, if its hyperparameters must follow a split or a merge.

    `stats` are those of all parts, for clusters that all have rows.
    """

    work: float  # of one call of `anneal`, in statistics visited
    effort: float  # the work that such calls get, over that of the rest of a sweep
    holds_rows: bool  # whether its latent values hold rows in their clusters

    def offers(self, c: "Clusters") -> Any:
        """What `weigh_offers` and `take_offer` need, under the present hyperparameters."""

    def near_pairs(self, stats: Floats) -> Ints:
        """(pairs, 2): the clusters that might merge, with the lower number first."""

    def log_odds_of_halves(
        self,
        rng: Generator,
        stats: Floats,
        rows: Rows,
        members: Ints,
        guess: NDArray[np.bool_] | None,
    ) -> Floats:
        """For a cluster's members, the log odds of going to the second half if it is split."""

    def guess(self, hyper: Floats, stats: Floats) -> None:
        """For a start: set the hyperparameters from these clusters. `anneal` must follow."""

    def anneal(self, rng: Generator, hyper: Floats, before: Floats, after: Floats) -> float:
        """Carry the hyperparameters from one set of statistics to another, in place.

        Returns what that adds to the log of the Metropolis ratio.
        """


class Dimensions(NamedTuple):
    """How one draw's rows vary within their kinds, in units of each column's spread there."""

    loadings: Floats  # (columns, factors), in any rotation
    unique: Floats  # (columns,): the variance that a column shares with no other
    n_reported: int  # of the dimensions that are large enough to report


@dataclass(frozen=True, repr=False, eq=False)
class Likelihood:
    """A hyperparameter that is a number is fixed, and one that is None is learned."""

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list["Part"]:
        raise NotImplementedError

    def _check_positive(self, *names: str, limit: float = 1e18) -> None:
        """Within the limit, the kernels' products of sixteen factors stay in range."""
        for name in names:
            value = getattr(self, name)
            check_positive(f"{type(self).__name__}'s {name}", value, optional=True)
            if value is not None and not 1 / limit <= value <= limit:
                wanted = f"from {1 / limit:g} to {limit:g}"
                raise bad_option(f"{type(self).__name__}'s {name}", wanted, value)

    def __repr__(self) -> str:
        given = {f.name: getattr(self, f.name) for f in fields(self)}
        shown = (f"{name}={value!r}" for name, value in given.items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


def bind(likelihood: Likelihood, typed: TypedColumns, columns: list[int]) -> list["Part"]:
    """The likelihood's parts for these columns. A user's subclass has no kernels, so is refused."""
    if not type(likelihood).__module__.startswith("latentia."):
        cause = (
            f"{type(likelihood).__name__} is a subclass of a likelihood, and the samplers cannot "
            "run one. Give an object from latentia.likelihoods, or combine several with Columns."
        )
        raise InputError(cause, code="bad_option", option="likelihood")
    return likelihood._bind(typed, columns)


@dataclass
class Part:
    """A likelihood bound to some columns. `x` is always those columns, encoded.

    The fields that a subclass adds are what it measured on the data, and go into model files.
    """

    likelihood: Any
    columns: list[int]  # positions in the user's table
    schema: Schema = field(default=Schema([], []), kw_only=True, repr=False)  # set by `Layout`

    kind: ClassVar[str] = NUMBER  # of its columns, in the schema
    is_sparse: ClassVar[bool] = False
    fills_gaps: ClassVar[bool] = False
    is_share: ClassVar[bool] = False  # whether all of its profile is made of proportions
    is_latent: ClassVar[bool] = False  # whether it has `moves` and `latent_scores`
    sums_out_latents: ClassVar[bool] = (
        False  # whether it has `add_summed_scores` and `redraw_summed`
    )
    redraws_rows: ClassVar[bool] = False  # whether `redraw_rows` stands for `redraw_cells`
    has_shared_factors: ClassVar[bool] = False  # whether it has `dimensions` and `latent_columns`
    may_be_close = False  # whether its prior lets clusters lie close: see `kept_apart`

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def kinds(self) -> list[str]:
        return [self.kind] * len(self.columns)

    @property
    def block_shape(self) -> tuple[int, int]:
        """`Block.width` and `Block.extra`."""
        return self.width, 0

    @property
    def n_encoded(self) -> int:
        """Its columns in `Rows`."""
        return len(self.columns)

    @property
    def n_statistics(self) -> int:
        raise NotImplementedError

    @property
    def n_cached(self) -> int:
        return 0

    @property
    def n_scratch(self) -> int:
        return 0

    @property
    def auxiliary(self) -> slice:
        """Encoded columns that a chain holds fixed while it moves rows, and redraws apart."""
        return slice(0)

    @property
    def summed_out(self) -> slice:
        """Encoded columns whose gaps are filled in, but opened again when a row is reseated."""
        return slice(None if self.fills_gaps else 0)

    @property
    def rounding(self) -> Floats:
        """For each encoded column, the width of the interval that a value stands for, or 0."""
        return np.zeros(self.n_encoded)

    @property
    def n_wide(self) -> int:
        """Its first encoded columns, if they share a covariance too large for splits to find."""
        return 0

    @property
    def has_thresholds(self) -> bool:
        """Whether some cells say so little that their latent values mostly follow the cluster."""
        return False

    @property
    def has_shapes(self) -> bool:
        """Whether its clusters may differ in shape, so that a pilot run must find if they do."""
        return False

    def shapes_differ(self, draws: Floats) -> bool:
        """By these draws of its hyperparameters."""
        return False

    def for_given_count(self) -> Self:
        """With the prior for a user who gives the number of clusters, and wants their profiles."""
        return self

    def kept_apart(self) -> Self:
        """With the prior for clusters that differ in shape, and so must lie far apart."""
        return self

    def moves(self, index: int, b: Block, seen: Rows, rounding: Floats) -> Moves:
        """Its moves in a chain on these rows, in which it is part `index` of the layout."""
        raise NotImplementedError

    def latent_scores(self, x: Floats) -> Floats:
        """Warped rows, as values in which a cluster should be about normal."""
        raise NotImplementedError

    def dimensions(self, c: Components, kinds: Ints) -> Dimensions:
        """Clusters that have one number in `kinds` are one kind."""
        raise NotImplementedError

    def latent_columns(self, hyper: Floats, x: Floats) -> Floats:
        """(rows, columns): the values that `dimensions` speaks of, from encoded rows."""
        raise NotImplementedError

    @property
    def has_log_probabilities(self) -> bool:
        """Whether new rows are scored by `log_probabilities`, and not by the kernels."""
        return False

    def log_probabilities(self, c: Components, x: Floats) -> Floats:
        """(rows, clusters): log p(encoded row | cluster), but for `log_exact_base`."""
        raise NotImplementedError

    def log_exact_base(self, x: Floats) -> Floats:
        raise NotImplementedError

    def encode(self, table: Table) -> Any:
        raise NotImplementedError

    def decode(self, x: Floats) -> list[Any]:
        """The user's columns, from encoded values or from the means of `moments`."""
        return list(x.T)

    def log_base(self, x: Any) -> Floats:
        return np.zeros(x.shape[0])

    def warped(self, hyper: Floats, x: Any) -> tuple[Any, Any]:
        """x as the kernels read it under these hyperparameters, and its log Jacobians."""
        return x, 0.0

    def jitter(self, rng: Generator, x: Floats) -> None:
        """Move warped values to anywhere in their intervals."""
        for j in np.flatnonzero(self.rounding):
            x[:, j] += self.rounding[j] * rng.uniform(-0.5, 0.5, len(x))

    def log_latent_base(self, hyper: Floats, seen: Any, x: Any) -> float:
        """The log joint's terms that no cluster enters, given a chain's filled and warped rows."""
        return float(self.log_base(x).sum())

    def frozen(self, draws: Floats) -> Self:
        """With the hyperparameters whose moves need every row fixed, by these draws of all."""
        return self

    def relevance(self, c: Components) -> Floats:
        """Each column's probability that these clusters differ in it, on even prior odds.

        A cluster's mean is either that of all rows, or about one standard deviation from it.
        """
        blank, n = np.full((len(c.sizes), self.n_encoded), np.nan), c.sizes[:, None]
        mean, variance = self.moments(c, blank, np.arange(len(n)))
        gap = mean - np.average(mean, axis=0, weights=c.sizes)
        within = np.maximum(np.average(variance, axis=0, weights=c.sizes), 1e-300)
        twice = (n**2 / (n + 1) * gap**2 / within - np.log1p(n)).sum(axis=0) + np.log1p(n.sum())
        return expit(twice / 2 if self.width == len(self.columns) else twice.sum(keepdims=True) / 2)

    def update_special(self, rng: Generator, c: Components) -> None:
        """Redraw the SPECIAL hyperparameters that depend on the statistics alone, in `c.hyper`."""

    def log_special_prior(self, hyper: Floats) -> float:
        return 0.0

    def hyperparameters(self) -> list[Hyper]:
        raise NotImplementedError

    def named(self, hyper: Floats) -> dict[str, Any]:
        """Hyperparameters by their public names, in the data's own units."""
        raise NotImplementedError

    def draw_natural(self, rng: Generator, c: Components) -> tuple[Floats, Floats]:
        """Posterior parameters, as (eta, constant): log p(x) = eta . statistics(x) + constant."""
        raise NotImplementedError

    def moments(self, c: Components, x: Floats, k: Ints) -> tuple[Floats, Floats]:
        """Predictive means and variances of row r's missing cells, if it is in cluster k[r]."""
        raise NotImplementedError

    def complete(self, rng: Generator, c: Components, x: Floats, k: Ints) -> Floats:
        """Predictive draws of the same cells. Other cells may hold anything."""
        raise NotImplementedError

    def estimates(self, mean: Floats, variance: Floats) -> tuple[list[Any], Floats]:
        """Imputed columns and their uncertainty, from `moments` averaged over clusters."""
        return self.decode(mean), np.sqrt(variance)

    def redraw_rows(
        self,
        rng: Generator,
        b: Block,
        drawn: Drawn,
        seen: Rows,
        rows: Rows,
        labels: Labels,
        tables: Floats,
    ) -> None:
        """Redraw the latent cells of the drawn clusters' rows, and add the change to `tables`.

        Only the rows that `seen` calls gappy can have gaps outside the auxiliary columns.
        """
        raise NotImplementedError

    def add_summed_scores(self, b: Block, eta: Floats, seen: Rows, scores: Floats) -> None:
        """Add rows' log likelihoods under drawn natural parameters, with no latent value held."""
        raise NotImplementedError

    def redraw_summed(
        self,
        rng: Generator,
        b: Block,
        drawn: Drawn,
        seen: Rows,
        rows: Rows,
        labels: Labels,
        stats: Floats,
    ) -> None:
        """Draw the drawn clusters' latent cells afresh, and add their rows to `stats`, by lane."""
        raise NotImplementedError

    def profile(self, x: Any, members: Any) -> tuple[Floats, Floats, Floats]:
        """For each row of the sparse matrix `members`: sums, sums of squares and their counts."""
        seen = ~np.isnan(x)
        values = np.where(seen, x, 0.0)
        return members @ values, members @ values**2, members @ seen.astype(np.float64)

    def level_numbers(self) -> dict[int, list[float]]:
        """For each column of categories that is a rating, the numbers that its levels stand for."""
        return {}

    def profile_names(self) -> list[Any]:
        return [self.schema.names[column] for column in self.columns]

    def in_units(self, means: Floats) -> Floats:
        return means


def to_simd_tables(matrix: Floats, n_groups: int, n_rows: int) -> Floats:
    """(clusters, statistics) as tables of eight clusters, padded with zeros."""
    padded = np.zeros((n_groups * WIDTH, n_rows))
    padded[: len(matrix), : matrix.shape[1]] = matrix
    lanes = aligned_zeros(n_groups, n_rows)
    lanes[:] = padded.reshape(n_groups, WIDTH, n_rows).transpose(0, 2, 1)
    return lanes


def to_filled_simd_tables(matrix: Floats) -> Floats:
    """Likewise, but lanes to spare repeat clusters, so that they hold valid parameters."""
    n_groups, n_rows = -(-len(matrix) // WIDTH), matrix.shape[1]
    return to_simd_tables(np.resize(matrix, (n_groups * WIDTH, n_rows)), n_groups, n_rows)


def per_column(name: str, value: Any, width: int, *, positive: bool) -> Floats:
    """A hyperparameter given as one number, or as one for each column."""
    try:
        values = np.broadcast_to(np.asarray(value, dtype=np.float64), (width,))
    except (TypeError, ValueError) as error:
        raise bad_option(name, f"a number or {width} numbers", value) from error
    if not np.isfinite(values).all() or (positive and (values <= 0).any()):
        raise bad_option(name, "finite" + " and above 0" * positive, value)
    return values


def log_gammas(rng: Generator, shape: Floats) -> Floats:
    """Logs of Gamma(shape, 1) draws, which small shapes cannot underflow."""
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape


def log_dirichlets(rng: Generator, concentration: Floats) -> Floats:
    """Logs of Dirichlet draws along the last axis."""
    logs = log_gammas(rng, concentration)
    return logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)
