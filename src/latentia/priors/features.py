"""Priors on which rows have which features: the Indian buffet process and its finite relative."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betaln, gammaln

from latentia.core.memory import require_memory
from latentia.core.options import as_generator, check_choice, check_positive, check_whole
from latentia.priors.beta_process import BetaProcess, bernoulli_rows
from latentia.priors.histories import left_order, log_repeats


@dataclass(frozen=True)
class IBP:
    """The Indian buffet process, a prior on which rows have which of any number of features.

    Parameters
    ----------
    alpha : float
        The mean number of features of a row, which is above 0.
    beta : float, default=1.0
        Above 0. The larger it is, the less the rows share their features.

    Examples
    --------
    >>> from latentia.priors import IBP
    >>> prior = IBP(alpha=2.0)
    >>> round(prior.expected_count(100), 2)
    10.37
    >>> len(prior.sample(100, random_state=0))
    100
    """

    alpha: float
    beta: float = 1.0

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)
        check_positive("beta", self.beta)

    @property
    def _process(self) -> BetaProcess:
        return BetaProcess(self.alpha, self.beta)

    def sample(
        self, n: int, random_state: Any = None, *, method: str = "buffet"
    ) -> NDArray[np.bool_]:
        """Draw the features of n rows.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.
        method : "buffet", "histories" or "beta_process", default="buffet"
            The construction. All give `left_order(Z)` the same distribution, but they order the
            columns differently. "beta_process" is truncated, and loses a feature with probability
            at most n/10^9.

        Returns
        -------
        ndarray of bool of shape (n, n_features)
            Which row has which feature. No column is empty.
        """
        check_choice("method", method, ("buffet", "histories", "beta_process"))
        count = self.expected_count(n)
        require_memory(n * (count + 8), f"a draw of {n:,} rows by about {count:,.0f} features")
        rng = as_generator(random_state)
        if method == "beta_process":
            return self._process.sample(n, rng)
        return self._by_buffet(n, rng) if method == "buffet" else self._by_histories(n, rng)

    def _by_buffet(self, n: int, rng: Generator) -> NDArray[np.bool_]:
        new_dishes = rng.poisson(self.alpha * self.beta / (self.beta + np.arange(n)))
        Z = np.zeros((n, new_dishes.sum()), dtype=bool)
        sizes = np.zeros(Z.shape[1])
        k = 0
        for i, new in enumerate(new_dishes):
            Z[i, :k] = rng.random(k) < sizes[:k] / (self.beta + i)
            Z[i, k : k + new] = True
            sizes += Z[i]
            k += new
        return Z

    def _by_histories(self, n: int, rng: Generator) -> NDArray[np.bool_]:
        """The C(n, m) histories with m ones have one rate, so one Poisson draw counts them all."""
        m = np.arange(1, n + 1)
        log_histories = gammaln(n + 1) - gammaln(m + 1) - gammaln(n - m + 1)
        rates = self.alpha * self.beta * np.exp(log_histories + betaln(m, n - m + self.beta))
        sizes = np.repeat(m, rng.poisson(rates))
        return left_order(rng.permuted(np.arange(n)[:, None] < sizes, axis=0))

    def log_prob(self, Z: Any) -> float:
        """Compute the log probability of a feature matrix, whatever the order of its columns.

        Parameters
        ----------
        Z : array-like of shape (n_rows, n_features)
            A matrix of 0 and 1, or of bool, that says which row has which feature.

        Returns
        -------
        float
            The log probability of all matrices that have the same `left_order` as Z.
        """
        return self._process.log_prob(Z)

    def expected_count(self, n: int) -> float:
        """Compute the mean number of features among n rows.

        Parameters
        ----------
        n : int
            The number of rows.

        Returns
        -------
        float
            The expected number of features that some row has.
        """
        return self._process.expected_count(n)


@dataclass(frozen=True)
class FiniteFeatures:
    """A prior on k features, each of which has a probability from Beta(alpha beta/k, beta).

    It tends to `IBP(alpha, beta)` as k grows.

    Parameters
    ----------
    alpha : float
        Above 0. As k grows, it becomes the mean number of features of a row.
    k : int
        The number of features, some of which may go unused.
    beta : float, default=1.0
        Above 0. The larger it is, the less the rows share their features.
    """

    alpha: float
    k: int
    beta: float = 1.0

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)
        check_whole("k", self.k)
        check_positive("beta", self.beta)

    @property
    def _shape(self) -> float:
        return self.alpha * self.beta / self.k

    def _log_column(self, m: Any, n: int) -> Any:
        return betaln(self._shape + m, self.beta + n - m) - betaln(self._shape, self.beta)

    def sample(self, n: int, random_state: Any = None) -> NDArray[np.bool_]:
        """Draw the features of n rows.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.

        Returns
        -------
        ndarray of bool of shape (n, k)
            Which row has which feature, empty columns included.
        """
        check_whole("n", n, least=0)
        require_memory(8.0 * self.k, f"a draw of {self.k:,} features")
        rng = as_generator(random_state)
        return bernoulli_rows(rng, n, rng.beta(self._shape, self.beta, self.k))

    def log_prob(self, Z: Any) -> float:
        """Compute the log probability of a feature matrix, whatever the order of its columns.

        Empty columns are ignored. A matrix that uses more than k features gets minus infinity.

        Parameters
        ----------
        Z : array-like of shape (n_rows, n_features)
            A matrix of 0 and 1, or of bool, that says which row has which feature.

        Returns
        -------
        float
            The log probability of all matrices that have the same `left_order` as Z.
        """
        matrix = left_order(Z)
        n, used = matrix.shape
        if used > self.k:
            return -math.inf
        orderings = np.log(self.k - np.arange(used)).sum() - log_repeats(matrix)
        columns = self._log_column(matrix.sum(axis=0), n).sum()
        return float(orderings + columns + (self.k - used) * self._log_column(0, n))

    def expected_count(self, n: int) -> float:
        """Compute the mean number of features among n rows.

        Parameters
        ----------
        n : int
            The number of rows.

        Returns
        -------
        float
            The expected number of columns that are not empty.
        """
        check_whole("n", n, least=0)
        return -self.k * math.expm1(self._log_column(0, n))
