"""Resampling, ancestry and the backlog, each against a plain version."""

import os
import signal

import numpy as np
import pytest
from exactness import LIMIT
from hypothesis import given
from hypothesis import strategies as st

from latentia.inference.ancestry import Ancestry, Steps
from latentia.inference.backlog import Backlog
from latentia.inference.halting import uninterrupted
from latentia.inference.particles import effective_size, normalise, resample, resample_optimally


def test_weights_are_normalised_in_logs():
    log_weights, weights = np.array([-1e4, -1e4 + np.log(3), -np.inf]), np.zeros(3)
    assert normalise(log_weights, weights) == pytest.approx(-1e4 + np.log(4))
    np.testing.assert_allclose(weights, [0.25, 0.75, 0])
    assert effective_size(weights) == pytest.approx(1.6)


def test_systematic_resampling_is_unbiased_and_never_off_by_a_whole_copy(rng):
    weights, chosen, counts = np.append(rng.dirichlet(np.ones(6)), 0), np.zeros(10, np.int64), []
    for _ in range(4000):
        resample(rng, weights, chosen)
        counts.append(np.bincount(chosen, minlength=7))
    assert np.abs(counts - 10 * weights).max() < 1
    assert np.abs(np.mean(counts, axis=0) - 10 * weights).max() < LIMIT * 0.5 / 4000**0.5


def survivors(rng, weights, n):
    chosen, log_weights = np.zeros(n, np.int64), np.zeros(n)
    count = resample_optimally(rng, weights, weights.sum(), chosen, log_weights)
    return chosen[:count], np.exp(log_weights[:count])


def test_optimal_resampling_is_unbiased(rng):
    weights = np.append(rng.gamma(0.5, size=22) + 0.02, [4, 9])
    after = np.array([np.bincount(*survivors(rng, weights, 8), 24) for _ in range(4000)])
    error = after.std(axis=0) / len(after) ** 0.5
    assert (np.abs(after.mean(axis=0) - weights / weights.sum()) <= LIMIT * error + 1e-12).all()
    assert (error < 1e-12).any(), "the heaviest should stay as they are"


@given(st.integers(0, 2**32), st.integers(1, 40), st.sampled_from([0.1, 3.0, 60.0]))
def test_optimal_resampling_keeps_as_many_as_it_can_and_none_twice(seed, n, width):
    rng = np.random.default_rng(seed)
    weights = np.exp(-width * rng.random(32)) * (np.arange(32) % 3 > 0)
    chosen, kept = survivors(rng, weights, n)
    assert len(set(chosen)) == len(chosen) == min(n, np.count_nonzero(weights))
    assert weights[chosen].all()
    assert kept.sum() == pytest.approx(1)


@pytest.mark.parametrize("window", [None, 150])
def test_ancestry_gives_what_copying_would_in_far_less_room(rng, window):
    n, ancestry = 20, Ancestry(window)
    choices, fills = np.zeros((n, 0), np.int64), np.zeros((n, 0))
    for _ in range(600):
        steps = Steps.blank(n, rng.integers(3, size=rng.integers(1, 8)))
        steps.parents[:] = rng.integers(n, size=steps.parents.shape)
        steps.choices[:] = rng.integers(300, size=steps.choices.shape)
        steps.fills[:] = rng.random(steps.fills.shape)
        own_fills = np.split(steps.fills, steps.n_fills.cumsum()[:-1])
        for parents, chosen, filled in zip(steps.parents, steps.choices, own_fills, strict=True):
            choices = np.column_stack([choices[parents], chosen])
            fills = np.hstack([fills[parents], filled.T])
        ancestry.extend(steps)
    found, found_fills = ancestry.paths(np.arange(n))
    np.testing.assert_array_equal(found, choices[:, -(window or 0) :])
    np.testing.assert_array_equal(found_fills, fills[:, -found_fills.shape[1] :])
    assert sum(segment.choices.size for segment in ancestry.segments) < choices.size / 4


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.sampled_from([None, 2, 25]))
def test_the_backlog_holds_the_latest_rows(sizes, window):
    backlog, rows = Backlog(window), np.arange(sum(sizes))
    for batch in np.split(rows, np.cumsum(sizes)[:-1]):
        backlog.append({"x": batch})
    np.testing.assert_array_equal(backlog.rows()["x"], rows[-(window or 0) :])
    assert len(backlog.batches) <= 12
    assert sum(len(batch["x"]) for batch in backlog.batches) < 2 * (window or len(rows))


def test_ctrl_c_waits_for_the_end_of_a_block():
    done = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        os.kill(os.getpid(), signal.SIGINT)
        done.append(True)
    assert done
