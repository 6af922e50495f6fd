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
    """Infinitely many atoms, whose weights sum to `alpha` on average.

    Each row has each atom with the probability that is its weight. The larger `beta`, the more
    evenly the total is spread.
    """

    alpha: float
    beta: float = 1.0

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)
        check_positive("beta", self.beta)

    def sample_weights(
        self, random_state: Any = None, *, method: str = "size_biased", tolerance: float = TOLERANCE
    ) -> NDArray[np.float64]:
        """The atoms' weights, by "size_biased" or "stick_breaking" rounds.

        The atoms left out weigh at most `tolerance` in all, on average. So the chance that any of
        n rows would have had one of them is at most n * tolerance.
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
        """n Bernoulli-process rows from one draw of the weights, without the unused atoms."""
        check_whole("n", n, least=0)
        rng = as_generator(random_state)
        Z = bernoulli_rows(rng, n, self.sample_weights(rng))
        return Z[:, Z.any(axis=0)]

    def log_prob(self, Z: Any) -> float:
        """The log probability of the left-ordered class of Z, with the weights summed out."""
        matrix = left_order(Z)
        n, sizes = len(matrix), matrix.sum(axis=0)
        rates = math.log(self.alpha * self.beta) + betaln(sizes, n - sizes + self.beta)
        return float(rates.sum()) - log_repeats(matrix) - self.expected_count(n)

    def expected_count(self, n: int) -> float:
        """The mean number of atoms that n rows use: alpha sum_i beta/(beta + i - 1)."""
        check_whole("n", n, least=0)
        return float(self.alpha * self.beta * (digamma(self.beta + n) - digamma(self.beta)))

    def posterior(self, Z: Any) -> "BetaProcessPosterior":
        """The process given these rows. Every column of Z that is not empty is a known atom."""
        matrix = as_feature_matrix(Z)
        sizes, concentration = matrix.sum(axis=0), self.beta + len(matrix)
        unseen = BetaProcess(self.alpha * self.beta / concentration, concentration)
        return BetaProcessPosterior(sizes[sizes > 0], unseen)


@dataclass(frozen=True, eq=False)
class BetaProcessPosterior:
    """A known atom that m of N rows have weighs Beta(m, N - m + beta). The rest are `unseen`."""

    sizes: NDArray[np.int64]
    unseen: BetaProcess

    @property
    def expected_weights(self) -> NDArray[np.float64]:
        """Each known atom's probability in the next row: m/(N + beta)."""
        return self.sizes / self.unseen.beta

    def sample_weights(self, random_state: Any = None, **options: Any) -> NDArray[np.float64]:
        """The known atoms' weights, then unseen ones', with the options of `BetaProcess`."""
        rng = as_generator(random_state)
        known = rng.beta(self.sizes, self.unseen.beta - self.sizes)
        return np.concatenate([known, self.unseen.sample_weights(rng, **options)])

    def sample(self, n: int, random_state: Any = None) -> NDArray[np.bool_]:
        """n further rows: a column for every known atom, then one for each new atom they use."""
        check_whole("n", n, least=0)
        rng = as_generator(random_state)
        known = bernoulli_rows(rng, n, rng.beta(self.sizes, self.unseen.beta - self.sizes))
        return np.hstack([known, self.unseen.sample(n, rng)])
