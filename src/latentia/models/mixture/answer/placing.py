"""Placing the rows: first in each draw's clusters, and then in the clusters of the answer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from latentia.inference.sampler import Draw
from latentia.inference.summaries import contingency
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.answer.scored_rows import ScoredRows
from latentia.models.mixture.cases import Cases
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.snapshot import Snapshot
from latentia.models.mixture.shards.local import Shards, on_each_shard

Compact = NDArray[np.integer]  # labels, in the smallest type that holds them


class Placement(NamedTuple):
    labels: Ints
    certainty: Floats  # each row's probability of its label
    is_outlier: NDArray[np.bool_]
    n_clusters: int


def _classify(
    model: MixtureModel, rows: Rows, _: None, snapshots: list[Snapshot], n_threads: int
) -> tuple[ScoredRows, Compact]:
    scored = ScoredRows(model.layout, rows, snapshots)
    return scored, scored.classify(n_threads)


def _place(
    _: MixtureModel, __: Rows, scored: ScoredRows, to_answer: list[Ints], k: int
) -> tuple[None, tuple[Compact, Floats]]:
    return None, scored.matched(to_answer).place(k)


def _to_answer(
    sampled: Ints, classified: Ints, reported: Ints, k: int, n_clusters: int, n_asked: int | None
) -> Ints:
    """For each cluster of a draw, the reported cluster of most of its rows, or k for none.

    Sampled rows speak only for a cluster that is no row's likeliest. Where both have the number
    of classes that was asked for they are paired off, or a large one could take its neighbour too.
    """
    votes = np.zeros((n_clusters, k + 1))
    for labels, weight in ((classified, 1.0), (sampled, 0.5 / len(sampled))):
        counted = contingency(labels, reported)
        votes[: len(counted), : counted.shape[1]] += weight * counted
    if n_asked == k == n_clusters:
        return linear_sum_assignment(-votes[:, :k])[1].astype(np.int64)
    found = votes.argmax(axis=1)
    if (found == k).all():
        cluster, nearest = divmod(int(votes[:, :k].argmax()), k)
        found[cluster] = nearest
    return found


def _with_its_kind(to_answer: Ints, classified: Ints, joined: Ints, reported: Ints, k: int) -> Ints:
    """A draw's kind that holds most of just one reported cluster takes all its pieces there.

    A piece that the draws join now to one side and now to the other thus leaves its rows in doubt.
    """
    shared = contingency(joined, reported)[:, :k]
    holds = shared > shared.sum(axis=0) / 2
    is_taken = holds.sum(axis=1)[joined] == 1
    found = to_answer.copy()
    found[classified[is_taken]] = holds.argmax(axis=1)[joined[is_taken]]
    return found


def _only(labels: Ints, is_kept: NDArray[np.bool_]) -> tuple[Ints, int]:
    """Labels that number only the k kept clusters, with k for the other rows."""
    k = int(is_kept.sum())
    return np.where(is_kept, np.cumsum(is_kept) - 1, k)[labels], k


class ClassifiedRows:
    """The user's rows, each in its likeliest cluster of each snapshot."""

    def __init__(self, shards: Shards, snapshots: list[Snapshot], n_threads: int) -> None:
        self.shards, self.snapshots = shards, snapshots
        calls = [(s, None, (snapshots, n_threads)) for s in range(len(shards.sizes))]
        self._scored, replies = zip(*shards.run(_classify, calls), strict=True)
        # Both are (snapshots, rows). A class is probable if it has over half of the row.
        self.classes, self.is_probable = np.concatenate(replies, axis=2)

    @property
    def _matches(self) -> list[Ints]:
        return [snapshot.to_answer for snapshot in self.snapshots]

    def place(
        self,
        draws: list[Draw],
        joined: list[Ints],
        cases: Cases,
        consensus: Ints,
        least: int,
        n_asked: int | None,
    ) -> Placement:
        """Match each snapshot's clusters with those of the consensus, and place every row.

        `joined` has each snapshot's kinds of the sampler's rows. A cluster that fewer than
        `least` rows then prefer is dropped.
        """
        n = self.classes.shape[1]
        reported, k = _only(consensus, np.bincount(consensus) >= least)
        while True:
            elsewhere = np.zeros(n)
            each = zip(self.snapshots, draws, self.classes, joined, strict=True)
            for snapshot, draw, classes, kinds in each:
                sampled, repeated = draw.structure["assignments"], cases.repeat(classes)
                snapshot.to_answer = _to_answer(sampled, repeated, reported, k, draw.size, n_asked)
                if (kinds != repeated).any():
                    matches = snapshot.to_answer, repeated, kinds, reported, k
                    snapshot.to_answer = _with_its_kind(*matches)
                elsewhere += (snapshot.to_answer[classes] == k) / len(draws)
            placed = on_each_shard(self.shards, _place, self._matches, k, at=self._scored)
            places, probabilities = zip(*placed, strict=True)
            labels, is_outlier = np.concatenate(places).astype(np.int64), elsewhere > 0.5
            sizes = np.bincount(labels, cases.counts(n) * ~is_outlier, minlength=k)
            if k == 1 or (sizes >= least).all():
                break
            is_kept = np.append((sizes >= least) | (np.arange(k) == sizes.argmax()), False)
            reported, k = _only(cases.repeat(np.where(is_outlier, k, labels)), is_kept)
        certainty = (np.concatenate(probabilities) * (1 - elsewhere)).clip(0, 1)
        return Placement(labels, certainty, is_outlier & sizes.all(), k)

    def largest_first(self, placement: Placement, weights: Floats) -> Placement:
        """Renumber the clusters by their weights, in the snapshots too."""
        labels, k = placement.labels, placement.n_clusters
        shares = np.bincount(labels, weights, minlength=k)
        order = np.lexsort((np.unique(labels, return_index=True)[1], -shares))
        renumbered = np.append(np.argsort(order), k)
        for snapshot in self.snapshots:
            snapshot.to_answer = renumbered[snapshot.to_answer]
        return placement._replace(labels=renumbered[labels])


def sampled_labels(draws: list[Draw], snapshots: list[Snapshot], labels: Ints, k: int) -> Compact:
    """(draws, rows): where each draw put each row, among the answer's k clusters.

    A draw that lacks a row's cluster says nothing of how it differs from the others, and nor does
    one that has the row in a passing cluster. There the row keeps its label.
    """
    found = np.empty((len(draws), len(labels)), np.min_scalar_type(k))
    for own, draw, snapshot in zip(found, draws, snapshots, strict=True):
        sampled = snapshot.to_answer[draw.structure["assignments"]]
        is_present = np.isin(np.arange(k), snapshot.to_answer)
        own[:] = np.where(is_present[labels] & (sampled < k), sampled, labels)
    return found
