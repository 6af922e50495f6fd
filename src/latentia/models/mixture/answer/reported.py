"""Which clusters are reported, and how well single chains reproduce them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from latentia.inference.summaries import contingency, spaced
from latentia.likelihoods.protocol import Floats, Ints
from latentia.models.mixture.answer.consensus import by_size, expected_loss, least_loss_partition

ENOUGH_ROWS = 10  # for a cluster to be reported, however large the table
MAX_OUTLYING_SHARE = 0.1
UNLIKELY = 0.05  # the posterior's lower tail of counts, which the answer stays out of
N_JUDGES = 32


def least_rows(sizes: Ints) -> int:
    """The rows that a cluster needs to be reported.

    They are a third of the root of all rows, up to 10; and fewer, if smaller clusters are the rule.
    """
    least = min(math.isqrt(int(sizes.sum())) // 3, ENOUGH_ROWS)
    while least > 1 and sizes[sizes < least].sum() > MAX_OUTLYING_SHARE * sizes.sum():
        least -= 1
    return max(least, 1)


def count_clusters(labels: Ints, least: int) -> int:
    """Those with `least` rows or more."""
    return max(1, int((np.bincount(labels) >= least).sum()))


def stability(
    labels: Ints, by_chain: Sequence[Ints], counted: NDArray[np.bool_] | slice = slice(None)
) -> Floats:
    """Each cluster's best Jaccard overlap within each chain's own consensus, averaged."""
    found = np.zeros(labels.max() + 1)
    for of_chain in by_chain:
        both = contingency(labels[counted], of_chain[counted])
        either = both.sum(axis=0) + both.sum(axis=1)[:, None] - both
        found[: len(both)] += (both / np.maximum(either, 1)).max(axis=1) / len(by_chain)
    return found


def consensus_of(
    partitions: Sequence[Ints], by_chain: Sequence[Ints], n_components: int | None = None
) -> Ints:
    """The least-loss partition, unless the posterior rules out its number of clusters.

    Draws that divide the rows differently may have only a coarser division in common, or a finer
    one than a finite mixture can hold. The chain or draw that is nearest to them all then speaks
    for them.
    """
    pooled = least_loss_partition(partitions)
    least = least_rows(np.bincount(pooled))
    counts = [count_clusters(z, least) for z in partitions]
    rare, median = np.quantile(counts, [UNLIKELY, 0.5], method="lower")
    fewest = max(rare, min(median, 2))  # "no separate kinds" needs half of the draws behind it

    def is_allowed(z: Ints) -> bool:
        if n_components and count_clusters(z, least_rows(np.bincount(z))) > n_components:
            return False
        return bool(count_clusters(z, least) >= fewest)

    if is_allowed(pooled):
        return pooled
    judges = spaced(partitions, N_JUDGES)
    allowed = [z for z in (*by_chain, *spaced(partitions, N_JUDGES - 1)) if is_allowed(z)]
    return by_size(min(allowed or partitions, key=lambda z: expected_loss(z, judges)))
