"""Repeated rows are handled once, with the result of handling each."""

import numpy as np
import pandas as pd
import pytest

from latentia import CRPMixture
from latentia.datasets import make_clusters
from latentia.models.mixture.answer import consensus, scored_rows
from latentia.models.mixture.answer.scored_rows import ScoredRows
from latentia.models.mixture.chain.repeated_rows import distinct_patterns


def test_patterns_are_the_distinct_rows(rng):
    table = rng.integers(3, size=(500, 4))
    examples, patterns = distinct_patterns(list(table.T))
    assert len(examples) == len(np.unique(table, axis=0))
    assert np.array_equal(table[examples][patterns], table)


def test_copies_count_in_the_least_loss_partition():
    """Row 2 is with row 0 in six draws of ten, so copies of the rows change nothing."""
    draws = [np.array([0, 1, 0])] * 6 + [np.array([0, 1, 1])] * 4
    copies = [50, 50, 3]
    best = consensus.least_loss_partition([z.repeat(copies) for z in draws])
    assert np.array_equal(best, np.array([0, 1, 0]).repeat(copies))


@pytest.mark.parametrize("room", [2**26, 20_000])
def test_kept_scores_place_rows_as_fresh_ones_do(monkeypatch, room):
    """With rows that are sure, doubtful, repeated, and in a cluster that is of no kind."""
    monkeypatch.setattr(scored_rows, "MAX_KEPT", room)
    monkeypatch.setattr(scored_rows.chunks, "__defaults__", (100,))
    table = make_clusters(300, 5, n_reals=4, separation=10, random_state=0)[0]
    table = pd.concat([table, table.head(50)])
    model = CRPMixture(likelihood="gaussian", n_sweeps=15, random_state=0).fit(table)
    k, data = len(model.components_) - 1, (model._layout, model._table.rows, model._snapshots)
    for snapshot in model._snapshots:
        snapshot.to_answer = np.minimum(snapshot.to_answer, k)
    fresh, scored = ScoredRows(*data).probabilities(k), ScoredRows(*data)
    assert np.array_equal(ScoredRows(*data).classify(), scored.classify(n_threads=2))
    assert any(0 < len(shares.doubtful) < 100 for shares in scored._kept.values())
    assert scored.probabilities(k) == pytest.approx(fresh, abs=1e-8)
    kinds, tops = scored.place(k)
    assert np.array_equal(kinds, fresh.argmax(axis=1))
    assert tops == pytest.approx(fresh.max(axis=1))
