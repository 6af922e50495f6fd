"""Priors on partitions: the Chinese restaurant process and its finite relative."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from latentia.core.messages import InputError
from latentia.core.options import as_generator, check_fraction, check_positive, check_whole
from latentia.priors.seating import Seating, draw_seats, expected_tables, log_partition


class _PartitionPrior:
    def _seating(self) -> Seating:
        raise NotImplementedError

    def sample(self, n: int, random_state: Any = None) -> NDArray[np.int64]:
        """Labels for n objects, numbered from 0 in order of first appearance."""
        check_whole("n", n, least=0)
        labels, sizes = np.zeros(n, dtype=np.int64), np.zeros(n + 1)
        draw_seats(as_generator(random_state), self._seating(), labels, sizes)
        return labels

    def log_prob(self, structure: ArrayLike) -> float:
        """The log probability of the partition that these labels make, whatever their names."""
        labels = np.asarray(structure)
        if labels.ndim != 1:
            raise InputError(
                f"Labels must have shape (N,), not {labels.shape}.", code="bad_structure"
            )
        if labels.dtype.kind == "f" and np.isnan(labels).any():
            raise InputError(
                f"The label of object {np.isnan(labels).argmax()} is missing.", code="bad_structure"
            )
        sizes = np.unique(labels, return_counts=True)[1]
        return log_partition(self._seating(), sizes.astype(np.float64))

    def expected_count(self, n: int) -> float:
        """The mean number of non-empty classes among n objects."""
        check_whole("n", n, least=0)
        return expected_tables(self._seating(), int(n))


@dataclass(frozen=True)
class CRP(_PartitionPrior):
    """The Chinese restaurant process; with 0 < discount < 1, the Pitman-Yor process.

    Customer i joins a table of m with probability (m - discount)/(i - 1 + alpha), and opens
    table K + 1 with probability (alpha + discount K)/(i - 1 + alpha).
    """

    alpha: float
    discount: float = 0.0

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)
        check_fraction("discount", self.discount, zero=True)

    def _seating(self) -> Seating:
        return Seating(float(self.alpha), float(self.discount), 0.0)


@dataclass(frozen=True)
class FiniteClasses(_PartitionPrior):
    """k classes with weights from Dirichlet(alpha/k). It tends to CRP(alpha) as k grows."""

    alpha: float
    k: int

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)
        check_whole("k", self.k)

    def _seating(self) -> Seating:
        return Seating(float(self.alpha), 0.0, float(self.k))
