"""The beta process: the random measure under which the buffet's rows are independent."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betaln, digamma

from latentia.core.memory import require_memory
from latentia.core.options import as_generator, check_choice, check_positive, check_whole
from latentia.priors.histories import as_feature_matrix, left_order, log_repeats

TOLERANCE = 1e-9


def bernoulli_rows(rng: Generator, n: int, weights: NDArray[np.float64]) -> NDArray[np.bool_]:
    require_memory(9.0 * n * len(weights), f"a draw of {n:,} rows by {len(weights):,} features")
    return rng.random((n, len(weights))) < weights


@dataclass(frozen=True)
class BetaProcess:
    """The beta process, a prior on the weights of infinitely many atoms.

    Each row has each atom, independently, with the probability that is the atom's weight. With the
    weights summed out, the rows follow `IBP(alpha, beta)`.

    Parameters
    ----------
    alpha : float
        The mean of the sum of all weights, which is above 0.
    beta : float, default=1.0
        Above 0. The larger it is, the more evenly that sum is spread over the atoms.
    """

    alpha: float
    beta: float = 1.0

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)
        check_positive("beta", self.beta)

    def sample_weights(
        self, random_state: Any = None, *, method: str = "size_biased", tolerance: float = TOLERANCE
    ) -> NDArray[np.float64]:
        """Draw the atoms' weights, leaving out those that are negligible.

        Parameters
        ----------
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.
        method : "size_biased" or "stick_breaking", default="size_biased"
            The construction. Both give the same process.
        tolerance : float, default=1e-09
            The most that the atoms left out weigh in all, on average. The chance that any of n rows
            would have had one of them is therefore at most n times this.

        Returns
        -------
        ndarray of shape (n_atoms,)
            The weights, each between 0 and 1.
        """
        check_choice("method", method, ("size_biased", "stick_breaking"))
        check_positive("tolerance", tolerance)
        rng = as_generator(random_state)
        atoms = self.alpha * (1 + (1 + self.beta) * math.log1p(self.alpha / tolerance))
        require_memory(32.0 * atoms, f"a beta process of about {atoms:,.0f} atoms")
        build = self._size_biased if method == "size_biased" else self._stick_breaking
        return build(rng, tolerance)

    def _size_biased(self, rng: Generator, tolerance: float) -> NDArray[np.float64]:
        """Round j = 0, 1, ... has Poisson(alpha beta/(beta + j)) atoms of weight Beta(1, beta + j).

        Rounds from R on weigh alpha beta/(beta + R) (Thibaux and Jordan 2007). R is huge, so the
        later rounds come from thinning a Poisson process of rate alpha beta/(beta + t).
        """
        alpha, beta = self.alpha, self.beta
        span = math.log1p(math.ceil(alpha * beta / tolerance) / beta)
        t = beta * np.expm1(rng.uniform(0, span, rng.poisson(alpha * beta * span)))
        later = np.ceil(t)[rng.random(len(t)) < (beta + t) / (beta + np.ceil(t))]
        rounds = np.concatenate([np.zeros(rng.poisson(alpha)), np.sort(later)])
        return rng.beta(1.0, beta + rounds)

    def _stick_breaking(self, rng: Generator, tolerance: float) -> NDArray[np.float64]:
        """Round j has Poisson(alpha) atoms, each the piece after j Beta(1, beta) breaks of a stick.

        Rounds from R on weigh alpha (beta/(1 + beta))^R (Paisley et al. 2010).
        """
        n_rounds = max(1, math.ceil(math.log(self.alpha / tolerance) / math.log1p(1 / self.beta)))
        rounds = np.sort(rng.integers(n_rounds, size=rng.poisson(self.alpha * n_rounds)))
        stick_left = np.exp(-rng.standard_gamma(rounds) / self.beta)
        return stick_left * rng.beta(1.0, self.beta, len(rounds))

    def sample(self, n: int, random_state: Any = None) -> NDArray[np.bool_]:
        """Draw the weights once, and then draw n rows from them.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.

        Returns
        -------
        ndarray of bool of shape (n, n_used_atoms)
            Which row has which atom. Atoms that no row has are left out.
        """
        check_whole("n", n, least=0)
        rng = as_generator(random_state)
        Z = bernoulli_rows(rng, n, self.sample_weights(rng))
        return Z[:, Z.any(axis=0)]

    def log_prob(self, Z: Any) -> float:
        """Compute the log probability of a feature matrix, with the weights summed out.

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
        n, sizes = len(matrix), matrix.sum(axis=0)
        rates = math.log(self.alpha * self.beta) + betaln(sizes, n - sizes + self.beta)
        return float(rates.sum()) - log_repeats(matrix) - self.expected_count(n)

    def expected_count(self, n: int) -> float:
        """Compute the mean number of atoms that n rows use.

        Parameters
        ----------
        n : int
            The number of rows.

        Returns
        -------
        float
            The sum over i from 1 to n of alpha beta/(beta + i - 1).
        """
        check_whole("n", n, least=0)
        return float(self.alpha * self.beta * (digamma(self.beta + n) - digamma(self.beta)))

    def posterior(self, Z: Any) -> "BetaProcessPosterior":
        """Condition the process on some rows.

        Parameters
        ----------
        Z : array-like of shape (n_rows, n_features)
            A matrix of 0 and 1, or of bool, that says which row has which feature.

        Returns
        -------
        BetaProcessPosterior
            The process given these rows. Each column of Z that is not empty is a known atom.
        """
        matrix = as_feature_matrix(Z)
        sizes, concentration = matrix.sum(axis=0), self.beta + len(matrix)
        unseen = BetaProcess(self.alpha * self.beta / concentration, concentration)
        return BetaProcessPosterior(sizes[sizes > 0], unseen)


@dataclass(frozen=True, eq=False)
class BetaProcessPosterior:
    """A beta process given N rows, as `BetaProcess.posterior` returns it.

    A known atom that m of the rows have has a weight from Beta(m, N - m + beta).

    Attributes
    ----------
    sizes : ndarray of int of shape (n_known_atoms,)
        The number of rows, m, that have each known atom.
    expected_weights : ndarray of shape (n_known_atoms,)
        Each known atom's probability in the next row, which is m/(N + beta).
    unseen : BetaProcess
        The process of the atoms that no row has had.
    """

    sizes: NDArray[np.int64]
    unseen: BetaProcess

    @property
    def expected_weights(self) -> NDArray[np.float64]:
        """Each known atom's probability in the next row: m/(N + beta)."""
        return self.sizes / self.unseen.beta

    def sample_weights(self, random_state: Any = None, **options: Any) -> NDArray[np.float64]:
        """Draw the weights of the known atoms, and then those of unseen ones.

        Parameters
        ----------
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.
        **options : dict
            The `method` and `tolerance` of `BetaProcess.sample_weights`, for the unseen atoms.

        Returns
        -------
        ndarray of shape (n_atoms,)
            The weights, beginning with those of the known atoms.
        """
        rng = as_generator(random_state)
        known = rng.beta(self.sizes, self.unseen.beta - self.sizes)
        return np.concatenate([known, self.unseen.sample_weights(rng, **options)])

    def sample(self, n: int, random_state: Any = None) -> NDArray[np.bool_]:
        """Draw n further rows.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.

        Returns
        -------
        ndarray of bool of shape (n, n_atoms)
            A column for every known atom, and then one for each new atom that these rows use.
        """
        check_whole("n", n, least=0)
        rng = as_generator(random_state)
        known = bernoulli_rows(rng, n, rng.beta(self.sizes, self.unseen.beta - self.sizes))
        return np.hstack([known, self.unseen.sample(n, rng)])
