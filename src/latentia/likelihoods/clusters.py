"""Clusters' statistics, and what samplers do with them, for any mixture of likelihoods.

One compiled copy serves every table: each block is sent to its family at run time, and a family
is compiled when a table first needs it. Cluster k is lane k % 8 of table k // 8. An empty lane
scores as the prior.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.random import Generator

from latentia.compute.compiled import kernel, operation, subroutine
from latentia.compute.integers import int64, uint64
from latentia.compute.references import by_reference
from latentia.compute.simd import (
    SIMD,
    WIDTH,
    Simd,
    if_positive,
    load,
    one_hot,
    spread,
    store,
    total,
)
from latentia.compute.switch import switch
from latentia.likelihoods.protocol import SIZE, Block, Floats, Ints, Kernels, Labels, Rows
from latentia.likelihoods.registry import FAMILIES

FAMILY = Block._fields.index("family")


@by_reference
class Clusters(NamedTuple):
    blocks: Ints  # (parts, the fields of Block)
    n_stats: int  # rows of a table that are sums over the cluster; caches follow them
    hyper: Floats
    tables: Floats  # (groups, rows, WIDTH)
    scratch: Floats  # (rows, WIDTH)
    entry: Ints  # one row's statistics: their places
    value: Floats  # and their values, with two lanes' width to spare


@subroutine
def _block(c: Clusters, p: int) -> Block:
    b = c.blocks[p]
    return Block(b[0], b[1], b[2], b[3], b[4], b[5], b[6])


def _by_family(result: Any = types.none) -> Callable[[Callable[[Kernels], Any]], Any]:
    """Turn a maker of one family's function into a switch, whose first argument is the family."""

    def for_all(make: Callable[[Kernels], Any]) -> Any:
        bodies = {family.kernels: make(family.kernels) for family in FAMILIES.values()}
        in_order = [bodies[family.kernels] for family in FAMILIES.values()]
        return switch(__name__, make.__name__, in_order, result)

    return for_all


@_by_family(types.int64)
def _emit(family: Kernels) -> Any:
    emit = family.emit
    return lambda c, p, rows, i, n: emit(_block(c, p), rows, i, c.entry, c.value, n)


@_by_family()
def _add_scores(family: Kernels) -> Any:
    score = family.score

    def add(c: Clusters, p: int, rows: Rows, i: int, n: int, holder: int, scores: Floats) -> None:
        b = _block(c, p)
        for g in range(n):
            holds_row = one_hot(holder - g * WIDTH)
            term = score(b, c.hyper, rows, i, c.tables[g], holds_row, c.scratch)
            store(scores, g, load(scores, g) + term if p else term)

    return add


@_by_family(SIMD)
def _log_marginal(family: Kernels) -> Any:
    log_marginal = family.log_marginal

    def of_group(c: Clusters, p: int, g: int, column: int) -> Simd:
        b = _block(c, p)
        first, last = max(column, 0), b.width if column < 0 else column + 1
        return log_marginal(b, c.hyper, c.tables[g], first, last, c.scratch)

    return of_group


@_by_family()
def _refresh(family: Kernels) -> Any:
    if family.cache is None:
        return None
    refresh = family.cache[0]
    return lambda c, p, g: refresh(_block(c, p), c.hyper, c.tables[g], c.scratch)


@_by_family(types.boolean)
def _lose_track(family: Kernels) -> Any:
    if family.cache is None:
        return None
    track = family.cache[1]

    def fails(c: Clusters, p: int, rows: Rows, i: int, k: int, sign: float) -> bool:
        change = sign * one_hot(k % WIDTH)
        return not track(_block(c, p), c.hyper, rows, i, c.tables[k // WIDTH], change, c.scratch)

    return fails


@_by_family()
def _fill_gaps(family: Kernels) -> Any:
    if (fill := family.fill_gaps) is None:
        return None
    return lambda rng, c, p, rows, i, k: fill(
        _block(c, p), rng, c.hyper, rows, i, c.tables[k // WIDTH], k % WIDTH, c.scratch
    )


@_by_family()
def _redraw_cells(family: Kernels) -> Any:
    if (redraw := family.redraw_cells) is None:
        return None
    return lambda rng, c, p, seen, rows, i, steps, eta, k: redraw(
        _block(c, p), rng, seen, rows, i, steps, eta[k // WIDTH], k % WIDTH
    )


@subroutine
def size_of(c: Clusters, k: int) -> float:
    return c.tables[k // WIDTH, SIZE, k % WIDTH]


@subroutine
def list_statistics(c: Clusters, rows: Rows, i: int) -> int:
    """Write row i's statistics to `entry` and `value`, and return how many there are."""
    c.entry[0], c.value[0] = SIZE, 1.0
    n = int64(1)
    for p in range(len(c.blocks)):
        n = _emit(c.blocks[p, FAMILY], c, p, rows, i, n)
    return n


@subroutine
def add_listed(c: Clusters, n: int, k: int, sign: float) -> None:
    """Add the listed statistics to cluster k. The caches go stale."""
    sums = c.tables[k // WIDTH, :, k % WIDTH]
    for e in range(n):
        sums[uint64(c.entry[e])] += sign * c.value[e]


@subroutine
def score_row(c: Clusters, rows: Rows, i: int, n_groups: int, holder: int, scores: Floats) -> None:
    """scores[g] = log p(row i | each cluster of group g), up to the row's base measure.

    `holder` is the cluster whose statistics include the row, or -1. Rows with open gaps have none.
    """
    for p in range(len(c.blocks)):
        _add_scores(c.blocks[p, FAMILY], c, p, rows, i, n_groups, holder, scores)


@operation
def weigh_offers(
    offers: Any, c: Clusters, rows: Rows, i: int, n_groups: int, holder: int, scores: Floats
) -> None:
    """Let each cluster offer row i new latent values, and correct `score_row`'s result for them.

    The holder offers those that the row has.
    """
    raise NotImplementedError


@operation
def take_offer(offers: Any, rows: Rows, i: int, k: int) -> None:
    """Give row i the values that cluster k offered. No cluster's statistics may hold the row."""
    raise NotImplementedError


@subroutine
def log_marginals(c: Clusters, g: int, part: int, column: int) -> Simd:
    """log p(rows) of group g's clusters: of one part or all (-1), of one column or all (-1)."""
    table, result = c.tables[g], spread(0.0)
    for p in range(max(part, 0), len(c.blocks) if part < 0 else part + 1):
        result += _log_marginal(c.blocks[p, FAMILY], c, p, g, column)
    return if_positive(load(table, SIZE), result, 0.0)


@kernel(allocates=False)
def log_evidence(c: Clusters, part: int, column: int) -> float:
    """The sum of `log_marginals` over all clusters."""
    result = 0.0
    for g in range(len(c.tables)):
        if total(load(c.tables[g], SIZE)) > 0:
            result += total(log_marginals(c, g, part, column))
    return result


@kernel(allocates=False)
def refresh(c: Clusters, first_group: int, last_group: int) -> None:
    """Bring caches up to date with the statistics and the hyperparameters."""
    for p in range(len(c.blocks)):
        for g in range(first_group, last_group):
            _refresh(c.blocks[p, FAMILY], c, p, g)


@subroutine
def move_row(c: Clusters, rows: Rows, i: int, k: int, sign: float) -> None:
    """Add row i to cluster k (sign 1) or take it out (-1), and keep the caches in step."""
    g, table = k // WIDTH, c.tables[k // WIDTH]
    add_listed(c, list_statistics(c, rows, i), k, sign)
    tracked = size_of(c, k) > 0
    if not tracked:
        for s in range(c.n_stats):
            table[s, k % WIDTH] = 0.0  # not the rounding error of the rows that have left
    for p in range(len(c.blocks)):
        tracked = tracked and not _lose_track(c.blocks[p, FAMILY], c, p, rows, i, k, sign)
    if not tracked:
        refresh(c, g, g + 1)


@subroutine
def open_gaps(seen: Rows, rows: Rows, i: int) -> None:
    """Forget what was filled into row i's gaps."""
    for j in range(seen.x.shape[1]):
        if np.isnan(seen.x[i, j]):
            rows.x[i, j] = np.nan
    for entry in range(seen.indptr[i], seen.indptr[i + 1]):
        rows.values[entry] = seen.values[entry]


@subroutine
def fill_gaps(rng: Generator, c: Clusters, rows: Rows, i: int, k: int) -> None:
    """Draw the gaps that cannot be summed out, given cluster k, which must not hold the row."""
    for p in range(len(c.blocks)):
        _fill_gaps(c.blocks[p, FAMILY], rng, c, p, rows, i, k)


@subroutine
def redraw_cells(
    rng: Generator, c: Clusters, seen: Rows, rows: Rows, i: int, steps: Floats, eta: Floats, k: int
) -> None:
    """Redraw row i's latent reals, given the natural parameters of cluster k."""
    for p in range(len(c.blocks)):
        _redraw_cells(c.blocks[p, FAMILY], rng, c, p, seen, rows, i, steps, eta, k)


@kernel(allocates=False)
def add_rows(c: Clusters, rows: Rows, labels: Labels) -> None:
    """Add each row to its cluster, or to none if its label is -1. The caches go stale."""
    for i in range(len(labels)):
        if labels[i] >= 0:
            add_listed(c, list_statistics(c, rows, i), int64(labels[i]), 1.0)


@kernel(allocates=False)
def score_rows(c: Clusters, rows: Rows, scores: Floats) -> None:
    """scores[i] = `score_row` of a row that no cluster holds."""
    for i in range(len(scores)):
        score_row(c, rows, i, len(c.tables), int64(-1), scores[i])
