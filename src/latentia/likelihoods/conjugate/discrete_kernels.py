"""Categories whose prior is centred on the whole table's shares, for eight clusters at once.

A block has `width` columns, whose categories are numbered on from one column to the next, so a
cell is its category's place among all of them. Statistics: each column's number of values, then
each category's. Hyperparameters: the strength, the floor, whether each column is relevant, where
each column's categories start (and the last end), and each category's share. Of a column's L
categories, each has the prior count strength share + floor/L.
"""

import math

from latentia.compute.compiled import subroutine
from latentia.compute.integers import uint64
from latentia.compute.simd import Simd, largest, load, log, log_gamma, spread
from latentia.likelihoods.protocol import Block, Floats, Ints, Kernels, Rows

STRENGTH, FLOOR, RELEVANT = range(3)


@subroutine
def emit(b: Block, rows: Rows, i: int, index: Ints, value: Floats, n: int) -> int:
    for j in range(b.width):
        x = rows.x[i, uint64(b.first + j)]
        if not math.isnan(x):
            index[uint64(n)], value[uint64(n)] = b.stats + j, 1.0
            index[uint64(n + 1)], value[uint64(n + 1)] = b.stats + b.width + int(x), 1.0
            n += 2
    return n


@subroutine
def score(
    b: Block, hyper: Floats, rows: Rows, i: int, table: Floats, holds_row: Simd, _: Floats
) -> Simd:
    """prod_j (count of x_j + its prior count)/(the same for its column), with one log per 8."""
    result, row, strength = spread(0.0), rows.x[i, b.first :], hyper[b.hyper + STRENGTH]
    starts, floor = hyper[b.hyper + RELEVANT + b.width :], hyper[b.hyper + FLOOR]
    shares = starts[b.width + 1 :]
    for start in range(0, b.width, 8):
        above, below = spread(1.0), spread(1.0)
        for j in range(start, min(start + 8, b.width)):
            x = row[uint64(j)]
            if math.isnan(x):
                continue
            share = shares[uint64(int(x))]
            if hyper[uint64(b.hyper + RELEVANT + j)]:
                prior = strength * share + floor / (starts[uint64(j + 1)] - starts[uint64(j)])
                above *= load(table, b.stats + b.width + int(x)) - holds_row + prior
                below *= load(table, b.stats + j) - holds_row + (strength + floor)
            else:
                above *= share
        result += log(above / below)
    return result


@subroutine
def log_marginal(b: Block, hyper: Floats, table: Floats, first: int, last: int, _: Floats) -> Simd:
    """Dirichlet-categorical in a relevant column; in another, every cluster has the same shares."""
    result, strength = spread(0.0), hyper[b.hyper + STRENGTH]
    starts, floor = b.hyper + RELEVANT + b.width, hyper[b.hyper + FLOOR]
    total = strength + floor
    for j in range(first, last):
        is_relevant = hyper[b.hyper + RELEVANT + j] > 0
        if is_relevant:
            result += math.lgamma(total) - log_gamma(load(table, b.stats + j) + total)
        for level in range(int(hyper[starts + j]), int(hyper[starts + j + 1])):
            count, share = (
                load(table, b.stats + b.width + level),
                hyper[starts + b.width + 1 + level],
            )
            if not is_relevant:
                result += count * math.log(share)
            elif largest(count) > 0:
                prior = strength * share + floor / (hyper[starts + j + 1] - hyper[starts + j])
                result += log_gamma(count + prior) - math.lgamma(prior)
    return result


KERNELS = Kernels(emit, score, log_marginal, cache=None, fill_gaps=None, redraw_cells=None)
