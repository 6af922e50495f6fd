"""The batch sampler's moves, applied to one particle."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from latentia.inference.particle_filter import Particle
from latentia.inference.particles import UNNAMED
from latentia.inference.summaries import contingency
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import SIZE, SPECIAL, SWITCH, Floats, Ints, Rows
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.start import staged_start
from latentia.models.mixture.streaming.encoding import rows_of_gaps
from latentia.models.mixture.streaming.search import catch_up_factors, halve_clusters

SAME_CLUSTER = 0.2  # the least Jaccard overlap with which a cluster inherits a name
FIRST_SWEEPS = 40
# Among few rows, splits are hard to find and sweeps are cheap, so a search does more.
FEW_ROWS, FEW_ROWS_BOOST = 600, 4


def _hyper_of(chain: CollapsedChain) -> Floats:
    """Alpha, and then the likelihood's learned hyperparameters."""
    return np.append(chain.restaurant.seating.alpha, chain.restaurant.learned)


def first_hyper(rng: Generator, model: MixtureModel, seen: Rows) -> Floats:
    """Given the first rows."""
    layout = model.layout
    if len(seen.x) < 2 or (model.alpha is not None and not len(layout.learned)):
        return np.append(model.alpha or 1.0, layout.start[layout.learned])
    chain, visited = CollapsedChain(model, seen, staged_start(rng, model, seen, 0), rng), []
    for _ in range(FIRST_SWEEPS):
        chain.sweep(1.0)
        visited.append(_hyper_of(chain))
    return typical_hyper(layout, visited[FIRST_SWEEPS // 2 :])


def typical_hyper(layout: Layout, visited: list[Floats]) -> Floats:
    """Medians, but the last draw of a switch or a matrix, whose medians may be no such thing."""
    priors = [h.prior for of_part in layout.priors for h in of_part if h.prior is not None]
    has_median = [True, *(prior not in (SWITCH, SPECIAL) for prior in priors)]
    return np.where(has_median, np.median(visited, axis=0), visited[-1])


def inherited(shared: NDArray[Any], names: Ints) -> Ints:
    """Names for new clusters, where shared[old, new] counts the rows that two have in common."""
    overlap = shared / np.maximum(shared.sum(axis=0) + shared.sum(axis=1)[:, None] - shared, 1)
    overlap[overlap < SAME_CLUSTER] = 0.0
    old, new = linear_sum_assignment(-overlap)
    found = np.full(shared.shape[1], UNNAMED)
    found[new] = np.where(overlap[old, new] > 0, names[old], UNNAMED)
    return found


class MixtureRejuvenator:
    """Rows that have left the window stay in the start's statistics, and in their clusters.

    A start without statistics has no such rows.
    """

    def __init__(
        self,
        rng: Generator,
        model: MixtureModel,
        hyper: Floats,
        seen: Rows,
        start: Particle,
    ) -> None:
        (stats, self.names), self.labels = start.state, start.choices
        self.by_row = np.argsort(rows_of_gaps(seen), kind="stable")
        values = np.empty(len(self.by_row))
        values[self.by_row] = start.fills[len(start.fills) - len(values) :]
        state = {"labels": self.labels, "alpha": hyper[0], "learned": hyper[1:], "latent": values}
        self.chain = CollapsedChain(model, seen, state, rng)
        self.frozen = np.zeros(len(self.names))
        if stats is not None:
            self.frozen = stats[:, SIZE] - np.bincount(self.labels, minlength=len(stats))
        if self.frozen.any():
            self.chain.restaurant.set_stats(stats)

    @property
    def hyper(self) -> Floats:
        return _hyper_of(self.chain)

    @hyper.setter
    def hyper(self, hyper: Floats) -> None:
        r = self.chain.restaurant
        r.seating, r.clusters.hyper[r.model.layout.learned] = r.model.seating(hyper[0]), hyper[1:]

    def sweep(self, learns: bool) -> None:
        self.chain.gibbs()
        if not self.frozen.any():  # a split has to deal every row of its cluster
            self.chain.split_merge()
        if self.chain.redraws:
            self.chain.redraw_cells()
        if learns:
            self.chain.restaurant.update_hyperparameters(self.chain.rng)

    def search(self, n_sweeps: int) -> Floats:
        """Move the clusters and the hyperparameters together, and return typical ones."""
        if len(self.labels) <= FEW_ROWS and not self.frozen.any():
            n_sweeps *= FEW_ROWS_BOOST
            halve_clusters(self.chain)
        else:
            catch_up_factors(self.chain)
        visited = []
        for sweep in range(n_sweeps):
            if self.frozen.any():
                self.sweep(True)
            else:
                self.chain.sweep(min(1.0, 2 * sweep / n_sweeps))
            visited.append(self.hyper)
        return typical_hyper(self.chain.layout, visited[n_sweeps // 2 :])

    def particle(self) -> Particle:
        chain, r, k = self.chain, self.chain.restaurant, len(self.frozen)
        used, counted = r.sizes > 0, contingency(self.labels, chain.labels)
        shared = np.zeros((k, max(k, len(used))))
        shared[: len(counted), : counted.shape[1]] = counted
        shared[range(k), range(k)] += self.frozen
        names = inherited(shared[:, np.flatnonzero(used)], self.names)
        fills = latent_cells.latent_values(chain.layout, chain.seen, chain.rows)[self.by_row]
        return Particle(r.compact(chain.labels), fills, (r.stats[used], names))
