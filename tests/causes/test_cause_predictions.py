"""Inference about one case, against a sum over every combination of causes."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentia.models.features.causes.moves import MISSING
from latentia.models.features.causes.predict import draw_cases, explain, graph_of

RATES = {"strength": 0.7, "leak": 0.05, "prevalence": 0.25}


def by_enumeration(graph, case):
    """The combinations, each one's joint probability with the case, and each sign's chance."""
    on = np.array([*product((0, 1), repeat=graph.shape[1])])
    prior = np.where(on, RATES["prevalence"], 1 - RATES["prevalence"]).prod(axis=1)
    present = 1 - (1 - RATES["leak"]) * (1 - RATES["strength"]) ** (on @ graph.T)
    cells = np.choose(case, [1 - present, present, np.ones_like(present)])
    return on, prior * cells.prod(axis=1), present


@given(st.integers(0, 10**6))
def test_a_wide_beam_is_exact(seed):
    rng = np.random.default_rng(seed)
    shared, own = rng.random((5, 4)) < 0.5, np.array([2, 1, 0, 0, 1])
    case = rng.integers(3, size=5).astype(np.uint8)
    owners = np.repeat(np.arange(5), own)
    on, joint, present = by_enumeration(np.hstack([shared, np.arange(5)[:, None] == owners]), case)
    posterior = joint / joint.sum()

    graph = graph_of(shared, own, RATES, groups=np.array([-1, 0, 0, 1]))
    found = explain(graph, case[None].copy(), width=16, signs=True)
    assert found.log_p[0] == pytest.approx(np.log(joint.sum()))
    assert found.groups_on[0] == pytest.approx(
        [posterior @ on[:, 1:3].any(1), posterior @ on[:, 3]]
    )
    own_on = [posterior @ on[:, 4:][:, owners == i].any(axis=1) for i in range(5)]
    assert found.signs[0] == pytest.approx(np.where(case == MISSING, posterior @ present, own_on))


def test_a_narrow_beam_is_unbiased(rng):
    shared, case = rng.random((8, 10)) < 0.35, np.array([1, 1, 0, 1, 2, 1, 0, 1], dtype=np.uint8)
    graph, estimates = graph_of(shared, np.zeros(8), RATES), []
    for _ in range(3000):
        graph.offsets[:] = rng.random(10)
        estimates.append(np.exp(explain(graph, case[None].copy(), width=4).log_p[0]))
    error = np.std(estimates) / np.sqrt(len(estimates))
    assert 0 < error < 0.02 * np.mean(estimates)
    assert abs(np.mean(estimates) - by_enumeration(shared, case)[1].sum()) < 4.5 * error


def test_drawn_cases_follow_the_conditional(rng):
    shared = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]], dtype=bool)
    given_signs = np.array([1, MISSING, MISSING, MISSING], dtype=np.uint8)
    _, joint, present = by_enumeration(shared, given_signs)
    drawn = draw_cases(rng, graph_of(shared, np.zeros(4), RATES), given_signs, 20_000, width=8)
    assert drawn.mean(axis=0)[1:] == pytest.approx((joint @ present / joint.sum())[1:], abs=0.015)
