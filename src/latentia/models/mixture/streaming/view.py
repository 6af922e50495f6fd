"""The best answer and the predictions that a mixture's particles imply."""

from functools import cached_property

import numpy as np

from latentia.inference.particle_filter import named_in_order
from latentia.inference.summaries import contingency
from latentia.likelihoods.protocol import SIZE, Floats, Ints
from latentia.models.mixture.answer import profiles
from latentia.models.mixture.chain.snapshot import Snapshot
from latentia.models.mixture.streaming.filter import MixtureFilter
from latentia.models.streamed import ParticlePosterior
from latentia.priors.seating import Seating

MAX_SNAPSHOTS = 100
MATCHED_ROWS = 20_000  # the latest, by which particles' clusters are matched with the answer's


class MixtureView:
    """It works things out when they are wanted, and is dropped at the next row."""

    def __init__(self, state: MixtureFilter) -> None:
        self.state = state

    @cached_property
    def posterior(self) -> ParticlePosterior:
        f = self.state
        hyper = {"alpha": f.hyper[0]} | f.layout.named(f.clusters.hyper.copy())
        return ParticlePosterior(f, hyper, "assignments", lambda labels, _: labels)

    @cached_property
    def _best(self) -> tuple[Floats, Ints, Ints]:
        """The heaviest particle's statistics and names in order, and each label's place there."""
        stats, names = self.state.clusters_of(self.state.best)
        names, order = named_in_order(names, self.state.n_names)
        return stats[order], names, np.argsort(order)

    @property
    def names(self) -> Ints:
        return self._best[1]

    @property
    def sizes(self) -> Ints:
        return self._best[0][:, SIZE].astype(np.int64)

    @cached_property
    def places(self) -> Ints:
        """For each kept row, its cluster's place among `names`."""
        return self._best[2][self.state.ancestry.paths(np.array([self.state.best]))[0][0]]

    @cached_property
    def labels(self) -> Ints:
        return self.names[self.places]

    @cached_property
    def snapshots(self) -> list[Snapshot]:
        f, chosen, weights = self.state, np.arange(len(self.state.counts)), self.state.weights
        if len(chosen) > MAX_SNAPSHOTS:
            drawn = f.resampled(MAX_SNAPSHOTS, np.random.default_rng(0))
            chosen, repeats = np.unique(drawn, return_counts=True)
            weights = repeats / MAX_SNAPSHOTS
        seating, found = Seating(float(f.hyper[0]), 0.0, 0.0), []
        paths = f.ancestry.paths(chosen, MATCHED_ROWS)[0]
        for p, weight, labels in zip(chosen.tolist(), weights, paths, strict=True):
            stats, names = f.clusters_of(p)
            shared = (names[:, None] == self.names) * stats[:, SIZE, None] + 1e-9 * self.sizes
            counted = contingency(labels, self.places[-len(labels) :])
            shared[: len(counted), : counted.shape[1]] += counted
            found.append(Snapshot.of(stats, f.hyper[1:], seating, shared.argmax(axis=1), weight))
        return found

    @cached_property
    def profile(self) -> profiles.Profile:
        """From each cluster's predictive moments, since its rows may have left the window."""
        layout, stats, n = self.state.layout, self._best[0], self.sizes[:, None]
        sums = []
        for part, c in zip(
            layout.parts, layout.components(self.state.clusters.hyper, stats), strict=True
        ):
            unknown = np.full((len(n), part.n_encoded), np.nan)
            mean, variance = part.moments(c, unknown, np.arange(len(n)))
            whole = mean.sum(axis=1, keepdims=True) if part.is_sparse else 1.0
            sums.append([n * mean, n * (variance + mean**2), n * whole + 0 * mean])
        profile = profiles.describe(layout, np.concatenate(sums, axis=2))
        for name in ("means", "contrasts"):
            profile[name] = profile[name].set_axis(self.names).rename_axis("cluster")
        return profile
