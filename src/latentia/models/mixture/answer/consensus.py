"""One partition for many draws: the one of least expected variation of information.

With f(n) = n log n, N times the expected loss is sum_c f(n_c) - 2 E[sum_ck f(n_ck)] plus a
constant, where n_ck counts the rows in cluster c of the answer and cluster k of a draw. So it needs
only one contingency table for each draw, and no N x N matrix (Rastelli and Friel 2018).
Rows that every draw puts together move as one, which has their number of `copies`.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from latentia.compute.compiled import kernel
from latentia.inference.summaries import contingency, spaced
from latentia.likelihoods.protocol import Floats, Ints, Labels
from latentia.models.mixture.chain.repeated_rows import distinct_patterns

WORK = 4e8  # rows times draws times clusters
MAX_TABLE_CELLS = 2**25
MAX_DRAWS = 400
MAX_PASSES = 10
N_STARTS = 4


@kernel(allocates=False)
def _tabulate(
    cells: NDArray[np.int32], copies: Ints, labels: Labels, table: NDArray[np.int32]
) -> None:
    for i in range(len(labels)):
        for cell in cells[i]:
            table[cell, labels[i]] += copies[i]


@kernel(allocates=False)
def _move_rows(
    cells: NDArray[np.int32],
    copies: Ints,
    labels: Labels,
    table: NDArray[np.int32],
    sizes: Ints,
    f: Floats,
    gains: Floats,
) -> int:
    """Give each row in turn its best cluster. Returns the number of rows that moved."""
    moved, weight = 0, 2.0 / cells.shape[1]
    for i in range(len(labels)):
        old, m, agreeing = labels[i], copies[i], 0.0
        for cell in cells[i]:
            agreeing += table[cell, old]
        if agreeing > 0.95 * cells.shape[1] * sizes[old] and sizes[old] > 1000 * m:
            continue  # nearly all of a large cluster is with it in nearly every draw
        sizes[old] -= m
        for c in range(len(sizes)):
            gains[c] = f[sizes[c]] - f[sizes[c] + m]
        for cell in cells[i]:
            table[cell, old] -= m
            for c in range(len(sizes)):
                gains[c] += weight * (
                    f[np.uint32(table[cell, c] + m)] - f[np.uint32(table[cell, c])]
                )
        new = old
        for c in range(len(sizes)):
            if gains[c] > gains[new] + 1e-7 * m:
                new = np.int32(c)
        for cell in cells[i]:
            table[cell, new] += m
        sizes[new] += m
        labels[i] = new
        moved += m * (new != old)
    return moved


@kernel(allocates=False)
def _add_pooling(table: NDArray[np.int32], used: NDArray[np.int64], gains: Floats) -> None:
    """gains[a, b] += f(n_ak + n_bk) - f(n_ak) - f(n_bk), over all k, for b < a."""
    for row in table:
        n_used = 0
        for a in range(len(row)):
            if row[a]:
                for b in used[:n_used]:
                    x, y = float(row[a]), float(row[b])
                    gains[a, b] += x * math.log1p(y / x) + y * math.log1p(x / y)
                used[n_used] = a
                n_used += 1


def _best_merge(table: NDArray[np.int32], sizes: Ints, n_draws: int) -> tuple[int, int] | None:
    k = len(sizes)
    of_sizes, joint, scratch = np.zeros((k, k)), np.zeros((k, k)), np.zeros(k, dtype=np.int64)
    _add_pooling(sizes[None].astype(np.int32), scratch, of_sizes)
    _add_pooling(table, scratch, joint)
    change = of_sizes - 2 * joint / n_draws
    return divmod(int(change.argmin()), k) if change.min() < -1e-9 else None


def _descend(
    cells: NDArray[np.int32], copies: Ints, start: Ints, f: Floats
) -> tuple[float, Labels]:
    """Move rows and merge clusters while the loss falls."""
    labels, n_draws, n = start.astype(np.int32), cells.shape[1], len(f) - 1
    sizes = np.bincount(labels, copies, minlength=int(labels.max()) + 9).astype(np.int64)
    table = np.zeros((cells.max() + 1, len(sizes)), dtype=np.int32)
    _tabulate(cells, copies, labels, table)
    for _ in range(MAX_PASSES):
        moved = _move_rows(cells, copies, labels, table, sizes, f, np.zeros(len(sizes)))
        while moved <= n // 100 and (pair := _best_merge(table, sizes, n_draws)):
            kept, emptied = pair
            labels[labels == emptied] = kept
            table[:, kept] += table[:, emptied]
            sizes[kept] += sizes[emptied]
            table[:, emptied], sizes[emptied], moved = 0, 0, n
        if moved <= n // 10_000:
            break
    filled = table[table > 1]
    return xlogy(sizes, sizes).sum() - 2 * xlogy(filled, filled).sum() / n_draws, labels


def by_size(labels: NDArray[np.integer]) -> NDArray[np.int64]:
    """Renumbered from 0, largest first; ties go to the cluster whose first row comes first."""
    found, first, sizes = np.unique(labels, return_index=True, return_counts=True)
    renumbered = np.zeros(int(found[-1]) + 1, dtype=np.int64)
    renumbered[found[np.lexsort((first, -sizes))]] = np.arange(len(found))
    return renumbered[labels]


def expected_loss(labels: Ints, draws: Sequence[Ints]) -> float:
    """N times the expected variation of information, less a constant."""
    sizes, tables = np.bincount(labels), (contingency(labels, z) for z in draws)
    return xlogy(sizes, sizes).sum() - 2 * np.mean([xlogy(n, n).sum() for n in tables])


def least_loss_partition(draws: Sequence[Ints]) -> NDArray[np.int64]:
    """The best of greedy descents from several draws, and from a single cluster."""
    n, k = len(draws[0]), max(int(z.max()) for z in spaced(draws, 20)) + 9
    draws = spaced(draws, np.clip(min(WORK / (n * k), MAX_TABLE_CELLS / k**2), 8, MAX_DRAWS))
    examples, patterns = distinct_patterns(draws)
    draws, copies = [z[examples] for z in draws], np.bincount(patterns)
    cells, first_cell = np.empty((len(copies), len(draws)), dtype=np.int32), 0
    for m, z in enumerate(draws):
        cells[:, m] = z.astype(np.int32) + first_cell
        first_cell += int(z.max()) + 1
    f = xlogy(np.arange(n + 1.0), np.arange(n + 1.0))
    starts = [*spaced(draws, N_STARTS), np.zeros_like(draws[0])]
    _, best = min((_descend(cells, copies, z, f) for z in starts), key=lambda found: found[0])
    return by_size(best[patterns])
