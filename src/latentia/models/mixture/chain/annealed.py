"""Splits and merges in which a part's shared hyperparameters follow the new clusters.

A shared covariance adapts to the clusters that a chain has: it takes the gap between two merged
clusters for a dimension. So a plain split or merge, which holds it fixed, is nearly always refused.
Here it moves while the old clusters fade out and the new ones fade in, and the weight of that path
enters the Metropolis ratio (Karagiannis and Andrieu 2013).
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from latentia.compute.simd import WIDTH
from latentia.likelihoods.protocol import SIZE, Floats, Ints, Labels, Regrouping, Rows
from latentia.models.mixture.chain.restaurant import Restaurant, count_statistics

MIN_ROWS = 10  # of a cluster that the search tries to split


def relative_cost(n_merged: int) -> int:
    """The groups of SIMD lanes that hold so many clusters, two halves of one, and the prior."""
    return (n_merged + 2) // WIDTH + 1


def _log_allocation(log_odds: Floats, second: NDArray[np.bool_]) -> float:
    """The probability of these two halves, whichever of them is called the second."""
    signed = np.where(second, log_odds, -log_odds)
    return float(np.logaddexp(log_expit(signed).sum(), log_expit(-signed).sum()))


class AnnealedMoves:
    """A move that is taken changes the restaurant and the labels, and closes up empty slots."""

    def __init__(
        self, rng: Generator, part: Regrouping, r: Restaurant, rows: Rows, labels: Labels
    ) -> None:
        self.rng, self.part, self.restaurant, self.rows = rng, part, r, rows
        self._chain_labels = labels
        self.labels, self.stats = r.compact(labels).astype(np.int32), r.stats[r.sizes > 0]

    def step(self) -> None:
        """One exact attempt: to split any cluster, or to merge any pair that is near.

        Among many clusters it costs more, and is made less often. A split and the merge that
        undoes it pass through the same clusters, so both are skipped with the same probability.
        """
        is_split, count = self.rng.random() < 0.5, len(self.stats)
        if self.rng.random() * relative_cost(count if is_split else count - 1) > 1:
            return
        if is_split:
            self._split(int(self.rng.integers(count)), is_exact=True)
        elif len(pairs := self.part.near_pairs(self.stats)):
            self._merge(self.rng.choice(pairs), len(pairs), is_exact=True)

    def search(self, attempts: int) -> None:
        """For a start: try so many merges, and then splits, and take those that seem to gain."""
        for _ in range(min(attempts, len(self.stats) - 1)):
            if len(pairs := self.part.near_pairs(self.stats)):
                self._merge(self.rng.choice(pairs), len(pairs), is_exact=False)
        large = np.flatnonzero(self.stats[:, SIZE] >= MIN_ROWS)
        for k in self.rng.permutation(large)[:attempts].tolist():
            self._split(k, is_exact=False)

    def adapt(self) -> None:
        """For a start: the shared hyperparameters follow the clusters, and nothing else moves."""
        self.part.guess(self.restaurant.clusters.hyper, self.stats)
        self.move_to(self.labels, self.stats, np.inf, is_exact=False)

    def _split(self, k: int, is_exact: bool) -> None:
        count, model = len(self.stats), self.restaurant.model
        members = np.flatnonzero(self.labels == k)
        if len(members) < 2 or count == model.n_components:
            return
        log_odds = self.part.log_odds_of_halves(self.rng, self.stats, self.rows, members, None)
        second = self.rng.random(len(members)) < expit(log_odds)
        if second.all() or not second.any():
            return
        halves = np.full(len(self.labels), -1, dtype=np.int32)
        halves[members] = second
        stats = np.vstack([self.stats, self.stats[k]])
        stats[[k, count]] = count_statistics(model.layout, self.rows, halves, 2)
        log_ratio = -_log_allocation(log_odds, second)
        if is_exact:
            pairs = self.part.near_pairs(stats)
            if [k, count] not in pairs.tolist():
                return  # no merge could undo it
            log_ratio += np.log(count / len(pairs))
        labels = np.where(halves == 1, count, self.labels)
        self.move_to(labels, stats, log_ratio, is_exact)

    def _merge(self, pair: Ints, n_pairs: int, is_exact: bool) -> None:
        a, b = pair.tolist()  # a has the lower number, which the merged cluster keeps
        members = np.flatnonzero((self.labels == a) | (self.labels == b))
        second = self.labels[members] == b
        stats = np.delete(self.stats, b, axis=0)
        stats[a] += self.stats[b]
        guess = None if is_exact else second
        log_odds = self.part.log_odds_of_halves(self.rng, stats, self.rows, members, guess)
        log_ratio = _log_allocation(log_odds, second) + is_exact * np.log(n_pairs / len(stats))
        labels = np.where(self.labels == b, a, self.labels - (self.labels > b))
        self.move_to(labels, stats, log_ratio, is_exact)

    def move_to(self, labels: Labels, stats: Floats, log_ratio: float, is_exact: bool) -> None:
        """Take this partition or leave it. `log_ratio` is that of the proposals' probabilities."""
        r = self.restaurant
        proposed = Restaurant(r.model, r.seating.alpha, r.learned, stats)
        log_ratio += proposed.log_fit() - r.log_fit()
        log_ratio += self.part.anneal(self.rng, proposed.clusters.hyper, self.stats, stats)
        if not log_ratio > (-self.rng.standard_exponential() if is_exact else 0.0):
            return
        self.labels, self.stats = labels, stats
        r.clusters.hyper[:], self._chain_labels[:] = proposed.clusters.hyper, labels
        r.set_stats(stats)
