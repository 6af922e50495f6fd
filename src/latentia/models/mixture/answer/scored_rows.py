"""Rows scored under each snapshot: first to classify them, and then to place them in the answer."""

from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.answer.predictive import NEGLIGIBLE
from latentia.models.mixture.chain.repeated_rows import distinct_rows
from latentia.models.mixture.chain.snapshot import Snapshot, chunks, cluster_shares

MAX_KEPT = 2**26  # bytes of probabilities that are kept, so as not to score their rows again
MIN_MASS = 1e-200  # of the reported clusters. Below it, their shares may have underflowed


class Shares(NamedTuple):
    """Some rows' probabilities of one snapshot's clusters."""

    likeliest: NDArray[np.unsignedinteger]
    doubtful: Ints  # the rows whose other clusters are not negligible
    probabilities: Floats  # of those rows


class ScoredRows:
    def __init__(self, layout: Layout, rows: Rows, snapshots: list[Snapshot]) -> None:
        self.layout, self.snapshots = layout, snapshots
        distinct, self.places = distinct_rows(layout, rows)
        self.chunks = list(chunks(layout, distinct))
        self._kept: dict[tuple[int, int], Shares] = {}

    def matched(self, to_answer: list[Ints]) -> Self:
        """With these places in the answer for each snapshot's clusters. The scores are shared."""
        twin, pairs = copy(self), zip(self.snapshots, to_answer, strict=True)
        twin.snapshots = [replace(snapshot, to_answer=places) for snapshot, places in pairs]
        return twin

    def _among(self, rows: Rows, snapshot: Snapshot, among: NDArray[np.bool_]) -> Floats:
        """Each row's probability of each cluster, given that it is in one `among` them."""
        only = replace(snapshot, weights=snapshot.weights * np.append(among, False))
        return cluster_shares(self.layout, only, rows)[0][:, :-1]

    def classify(self, n_threads: int = 1) -> NDArray[np.unsignedinteger]:
        """(2, snapshots, rows): a row's likeliest cluster, and whether that has over half."""
        dtype = np.min_scalar_type(max(len(s.weights) for s in self.snapshots))

        def score(task: tuple[int, int]) -> tuple[Shares, NDArray[np.bool_]]:
            s = self.snapshots[task[1]]
            P = self._among(self.chunks[task[0]], s, np.ones(len(s.to_answer), bool))
            likeliest = P.argmax(axis=1).astype(dtype)
            top = P[np.arange(len(P)), likeliest]
            doubtful = np.flatnonzero(~(top > 1 - NEGLIGIBLE))
            return Shares(likeliest, doubtful, P[doubtful]), top > 0.5

        found = [np.zeros((2, len(self.snapshots), len(chunk.x)), dtype) for chunk in self.chunks]
        tasks, room = [*product(range(len(found)), range(len(self.snapshots)))], MAX_KEPT
        with ThreadPoolExecutor(n_threads) as pool:
            scored = pool.map(score, tasks) if n_threads > 1 else map(score, tasks)
            for (c, m), (shares, is_probable) in zip(tasks, scored, strict=True):
                found[c][:, m] = shares.likeliest, is_probable
                if (room := room - shares.probabilities.nbytes) >= 0:
                    self._kept[c, m] = shares
        return np.concatenate(found, axis=2)[:, :, self.places]

    def _of_reported(self, c: int, k: int) -> Floats:
        chunk = self.chunks[c]
        total = np.zeros((len(chunk.x), k))
        for m, s in enumerate(self.snapshots):
            pooling, is_left = 1.0 * (s.to_answer[:, None] == range(k)), np.ones(len(total), bool)
            if (shares := self._kept.get((c, m))) is None:
                total += self._among(chunk, s, s.to_answer < k) @ pooling
                continue
            reported = s.to_answer[shares.likeliest]
            reported[shares.doubtful] = k
            sure, P = np.flatnonzero(reported < k), shares.probabilities @ pooling
            mass = P.sum(axis=1, keepdims=True)
            is_known = mass[:, 0] > MIN_MASS
            known = shares.doubtful[is_known]
            total[sure, reported[sure]] += 1.0
            total[known] += P[is_known] / mass[is_known]
            is_left[sure] = is_left[known] = False
            if len(left := np.flatnonzero(is_left)):
                rows = self.layout.take(chunk, left)
                total[left] += self._among(rows, s, s.to_answer < k) @ pooling
        return total / len(self.snapshots)

    def probabilities(self, k: int) -> Floats:
        """(rows, k): the probability of each reported cluster, given that the row is in one.

        Snapshots weigh alike.
        """
        return np.vstack([self._of_reported(c, k) for c in range(len(self.chunks))])[self.places]

    def place(self, k: int) -> tuple[NDArray[np.unsignedinteger], Floats]:
        """Each row's likeliest cluster of k, and its probability."""
        reported, tops = [], []
        for c in range(len(self.chunks)):
            P = self._of_reported(c, k)
            reported.append(P.argmax(axis=1).astype(np.min_scalar_type(k)))
            tops.append(P[np.arange(len(P)), reported[-1]])
        return np.concatenate(reported)[self.places], np.concatenate(tops)[self.places]
