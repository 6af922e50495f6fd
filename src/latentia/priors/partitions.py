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
        """Draw a partition of n objects.

        Parameters
        ----------
        n : int
            The number of objects.
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.

        Returns
        -------
        ndarray of int of shape (n,)
            Each object's class. Classes are numbered from 0 in order of first appearance.
        """
        check_whole("n", n, least=0)
        labels, sizes = np.zeros(n, dtype=np.int64), np.zeros(n + 1)
        draw_seats(as_generator(random_state), self._seating(), labels, sizes)
        return labels

    def log_prob(self, structure: ArrayLike) -> float:
        """Compute the log probability of a partition.

        Parameters
        ----------
        structure : array-like of shape (n_objects,)
            Each object's label. Only which objects share a label matters.

        Returns
        -------
        float
            The log probability of the partition that the labels make.
        """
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
        """Compute the mean number of classes that n objects fill.

        Parameters
        ----------
        n : int
            The number of objects.

        Returns
        -------
        float
            The expected number of classes that are not empty.
        """
        check_whole("n", n, least=0)
        return expected_tables(self._seating(), int(n))


@dataclass(frozen=True)
class CRP(_PartitionPrior):
    """The Chinese restaurant process, a prior on partitions into any number of classes.

    When K tables are taken, customer i joins a table of m customers with probability (m -
    discount)/(i - 1 + alpha), and opens a new one with probability (alpha + discount K)/(i - 1 +
    alpha).

    Parameters
    ----------
    alpha : float
        The concentration, which is above 0. A larger value gives more classes.
    discount : float, default=0.0
        At least 0 and below 1. Above 0, this is the Pitman-Yor process.

    Examples
    --------
    >>> from latentia.priors import CRP
    >>> prior = CRP(alpha=1.0)
    >>> round(prior.expected_count(100), 2)
    5.19
    >>> prior.sample(100, random_state=0).shape
    (100,)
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
    """A prior on partitions into at most k classes, with weights from Dirichlet(alpha/k).

    It tends to `CRP(alpha)` as k grows.

    Parameters
    ----------
    alpha : float
        The concentration, which is above 0. A larger value makes the weights more even.
    k : int
        The number of classes, some of which may stay empty.
    """

    alpha: float
    k: int

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)
        check_whole("k", self.k)

    def _seating(self) -> Seating:
        return Seating(float(self.alpha), 0.0, float(self.k))
