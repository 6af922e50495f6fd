"""Compare draws of a feature matrix, whose columns come in no fixed order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

MAX_PAIRS = 200
SAME_FEATURE = 0.5  # the least Jaccard overlap of two columns that count as one feature


def pair_probes(matrices: Sequence[NDArray[np.bool_]]) -> NDArray[np.float64]:
    """(draws, pairs): of the features that either row of a pair has, the share that both have.

    The pairs depend only on the number of rows.
    """
    n = len(matrices[0])
    if n * (n - 1) // 2 <= MAX_PAIRS:
        first, second = np.triu_indices(n, 1)
    else:
        rng = np.random.default_rng(0)
        first = rng.integers(n, size=MAX_PAIRS)
        second = (first + rng.integers(1, n, size=MAX_PAIRS)) % n
    probes = np.empty((len(matrices), len(first)))
    for probe, Z in zip(probes, matrices, strict=True):
        a, b = Z[first], Z[second]
        probe[:] = (a & b).sum(axis=1) / np.maximum((a | b).sum(axis=1), 1)
    return probes


def overlaps(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """The Jaccard overlap of each column of `first` with each column of `second`.

    For columns of weights it is Tanimoto's, a.b/(a.a + b.b - a.b).
    """
    counting: Any = np.float32 if len(first) < 2**24 else np.float64
    a, b = np.asarray(first, dtype=counting), np.asarray(second, dtype=counting)
    both = (a.T @ b).astype(np.float64)
    either = (a * a).sum(axis=0)[:, None] + (b * b).sum(axis=0) - both
    return both / np.maximum(either, 1e-30)


def match_columns(
    reference: NDArray[Any], Z: NDArray[Any], min_overlap: float = SAME_FEATURE
) -> NDArray[np.int64]:
    """For each column of `reference`, its own column of Z, or -1 if none overlaps enough."""
    overlap = overlaps(reference, Z)
    overlap[overlap < min_overlap] = 0.0
    ours, theirs = linear_sum_assignment(-overlap)
    found = overlap[ours, theirs] > 0
    partner = np.full(reference.shape[1], -1, dtype=np.int64)
    partner[ours[found]] = theirs[found]
    return partner


class Recurrence(NamedTuple):
    existence: NDArray[np.float64]  # (features,): the share of draws that have the feature
    membership: NDArray[np.float64]  # (rows, features): P(the row has it | it exists)
    partners: NDArray[np.int64]  # (draws, features): its column in each draw, or -1


def recurrence(
    reference: NDArray[Any],
    matrices: Sequence[NDArray[Any]],
    weights: NDArray[np.float64] | None = None,
    min_overlap: float = SAME_FEATURE,
) -> Recurrence:
    """Follow each column of `reference` through the draws. `weights` sum to 1."""
    if weights is None:
        weights = np.full(len(matrices), 1 / len(matrices))
    partners = np.empty((len(matrices), reference.shape[1]), dtype=np.int64)
    held = np.zeros(reference.shape[::-1])
    for partner, Z, weight in zip(partners, matrices, weights, strict=True):
        partner[:] = match_columns(reference, Z, min_overlap)
        held[partner >= 0] += weight * Z.T[partner[partner >= 0]]
    existence = weights @ (partners >= 0)
    membership = np.divide(held.T, existence, out=reference.astype(float), where=existence > 0)
    return Recurrence(existence.clip(max=1.0), membership.clip(max=1.0), partners)
