"""Repeated rows are handled once, with the result of handling each."""

import numpy as np

from latentia.models.mixture import consensus
from latentia.models.mixture.repeated_rows import distinct_patterns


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
