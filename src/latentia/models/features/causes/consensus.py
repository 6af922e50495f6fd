"""One graph from many draws: the links that most of them have, where the data bear them out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from latentia.inference.matching import overlaps, recurrence
from latentia.models.features.causes.moves import MISSING
from latentia.models.features.causes.sampler import standardised

MAX_DRAWS = 1000
CANDIDATES = 40
FALSE_ALARM = 0.01  # for all pairs of independent signs together


class Consensus(NamedTuple):
    draw: int  # the most typical draw
    shared: NDArray[np.bool_]  # (signs, causes): its shared causes, with the consensus links
    groups: NDArray[np.int64]  # (causes,): each one's column in the answer, or -1
    own: NDArray[np.int64]  # (signs,)
    links: NDArray[np.float64]  # (signs, reported causes): shared causes first
    existence: NDArray[np.float64]  # (reported causes,)


def split_own(Z: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """The shared causes, and each sign's number of own causes."""
    alone = Z.sum(axis=0) == 1
    return Z[:, ~alone], Z[:, alone].sum(axis=1)


def spread_out(n: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.int64)


def _distinct(Z: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return Z[:, list({column.tobytes(): k for k, column in enumerate(Z.T)}.values())]


def _likeness(a: NDArray[np.bool_], b: NDArray[np.bool_]) -> float:
    """The mean overlap of each column with the nearest column of the other matrix."""
    overlap = overlaps(a, b)
    nearest = np.concatenate([overlap.max(axis=axis, initial=0.0) for axis in (0, 1)])
    return float(nearest.mean()) if len(nearest) else 1.0


def _go_together(values: NDArray[np.uint8], n_signs: int) -> bool:
    """Is the sum of these signs' pairwise correlations too high for independent signs?

    All causes share one prevalence, so the model gives a common sign its rate by piling up causes.
    When those are weak, sharing them costs nothing, and their links mean nothing.
    """
    scores, seen = standardised(values).astype(np.float64), (values != MISSING).sum(axis=1)
    total = (scores.sum(axis=1) ** 2 - (scores**2).sum(axis=1)).sum() / 2
    error = math.sqrt((seen * (seen - 1)).sum() / 2)
    return bool(total > -ndtri(FALSE_ALARM / math.comb(n_signs, 2)) * error)


def consensus(matrices: Sequence[NDArray[np.bool_]], values: NDArray[np.uint8]) -> Consensus:
    used = spread_out(len(matrices), MAX_DRAWS)
    shared, own = zip(*(split_own(matrices[d]) for d in used), strict=True)
    distinct = [_distinct(Z) for Z in shared]
    few = spread_out(len(used), CANDIDATES)
    best = max(few, key=lambda c: sum(_likeness(distinct[c], distinct[d]) for d in few))

    reference = distinct[best]
    found = recurrence(recurrence(reference, distinct).membership >= 0.5, distinct)
    links = found.membership * found.existence
    linked, n_signs = links >= 0.5, len(links)
    columns: dict[bytes, int] = {}
    for k in np.lexsort((-found.existence, -linked.sum(axis=0))):
        if linked[:, k].sum() > 1 and _go_together(values[:, linked[:, k]], n_signs):
            columns.setdefault(linked[:, k].tobytes(), k)
    reported = list(columns.values())

    graph, groups = shared[best].copy(), np.full(shared[best].shape[1], -1)
    for column, k in enumerate(reported):
        copies = (shared[best] == reference[:, [k]]).all(axis=0)
        graph[:, copies], groups[copies] = linked[:, [k]], column
    has_own = np.mean(np.array(own) > 0, axis=0)
    alone = np.flatnonzero(has_own > 0.5)
    own_links = (np.arange(n_signs)[:, None] == alone) * has_own[alone]
    order = np.argsort(groups, kind="stable")
    return Consensus(
        draw=int(used[best]),
        shared=graph[:, order],
        groups=groups[order],
        own=np.maximum(own[best], has_own > 0.5),
        links=np.hstack([links[:, reported], own_links]),
        existence=np.concatenate([found.existence[reported], has_own[alone]]),
    )
