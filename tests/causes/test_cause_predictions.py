"""Inference about one case, against a sum over every combination of causes."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from latentia import HiddenCauses
from latentia.datasets import make_causes
from latentia.inference.sampler import Draw
from latentia.models.features.causes.predict import draw_cases, explain, graph_of, network_of
from latentia.models.features.causes.state import MISSING

TYPICAL = {"strength": 0.7, "leak": 0.05, "prevalence": 0.25}


def by_enumeration(strengths, prevalences, leaks, case):
    """The combinations, each one's joint probability with the case, and each sign's chance."""
    on = np.array([*product((0, 1), repeat=len(prevalences))]).reshape(-1, len(prevalences))
    prior = np.where(on, prevalences, 1 - prevalences).prod(axis=1)
    present = 1 - (1 - leaks) * (1 - on[:, None, :] * strengths).prod(axis=2)
    cells = np.choose(case, [1 - present, present, np.ones_like(present)])
    return on, prior * cells.prod(axis=1), present


def random_network(rng, n_signs, n_causes, density=0.5, owners=()):
    """Each link has its own strength and each cause its own prevalence."""
    shared = rng.random((n_signs, n_causes)) < density
    for column in shared.T:
        column[rng.choice(n_signs, 2, replace=False)] = True
    structure = {
        "features": np.hstack([shared, np.arange(n_signs)[:, None] == owners]),
        "strength": rng.uniform(0.1, 0.99, shared.sum()),
        "prevalence": rng.uniform(0.05, 0.6, n_causes),
    }
    return network_of(Draw(0.0, 0, TYPICAL, structure))


@given(st.integers(0, 10**6))
def test_a_wide_beam_is_exact(seed):
    rng, owners = np.random.default_rng(seed), np.array([0, 0, 1, 4])
    network = random_network(rng, 5, 4, owners=owners)._replace(groups=np.array([-1, 0, 0, 1]))
    case = rng.integers(3, size=5).astype(np.uint8)
    strengths = np.hstack([network.strengths, 0.7 * (np.arange(5)[:, None] == owners)])
    prevalences = np.append(network.prevalences, [0.25] * 4)
    on, joint, present = by_enumeration(strengths, prevalences, 0.05, case)
    posterior = joint / joint.sum()

    found = explain(graph_of(network), case[None].copy(), width=16, signs=True)
    assert found.log_p[0] == pytest.approx(np.log(joint.sum()))
    assert found.groups_on[0] == pytest.approx(
        [posterior @ on[:, 1:3].any(1), posterior @ on[:, 3]]
    )
    own_on = [posterior @ on[:, 4:][:, owners == i].any(axis=1) for i in range(5)]
    assert found.signs[0] == pytest.approx(np.where(case == MISSING, posterior @ present, own_on))


def test_a_narrow_beam_is_unbiased(rng):
    network, case = random_network(rng, 8, 10, 0.15), np.array([1, 1, 0, 1, 2, 1, 0, 1], np.uint8)
    graph, estimates = graph_of(network), []
    for _ in range(3000):
        graph.offsets[:] = rng.random(10)
        estimates.append(np.exp(explain(graph, case[None].copy(), width=4).log_p[0]))
    error = np.std(estimates) / np.sqrt(len(estimates))
    assert 0 < error < 0.03 * np.mean(estimates)
    assert abs(np.mean(estimates) - by_enumeration(*network[:3], case)[1].sum()) < 4.5 * error


def test_the_default_beam_is_close_with_more_causes_than_it_can_list(rng):
    network = random_network(rng, 16, 14, 0.3)._replace(groups=np.arange(14))
    network = network._replace(prevalences=network.prevalences / 2)
    cases = draw_cases(rng, graph_of(network), np.full(16, MISSING, np.uint8), 12).astype(np.uint8)
    cases[:, :2] = MISSING
    found = explain(graph_of(network), cases, signs=True)
    for case, log_p, groups_on, signs in zip(cases, *found, strict=True):
        on, joint, present = by_enumeration(*network[:3], case)
        assert log_p == pytest.approx(np.log(joint.sum()), abs=0.03)
        assert groups_on == pytest.approx(joint @ on / joint.sum(), abs=0.02)
        assert signs[:2] == pytest.approx(joint @ present[:, :2] / joint.sum(), abs=0.02)


def test_a_case_of_a_thousand_signs_does_not_overflow():
    structure = {"features": np.ones((1000, 2), dtype=bool)}
    graph = graph_of(network_of(Draw(0.0, 2, TYPICAL | {"leak": 1e-6}, structure)))
    cases = np.repeat([[0], [1]], 1000, axis=1).astype(np.uint8)
    expected = [2 * np.log(0.75) + 1000 * np.log1p(-1e-6), 2 * np.log(0.25) + 1000 * np.log(0.91)]
    assert explain(graph, cases).log_p == pytest.approx(expected, rel=1e-5)


def test_drawn_cases_follow_the_conditional(rng):
    network = random_network(rng, 4, 3, 0.2)
    given_signs = np.array([1, MISSING, MISSING, MISSING], dtype=np.uint8)
    _, joint, present = by_enumeration(*network[:3], given_signs)
    drawn = draw_cases(rng, graph_of(network), given_signs, 20_000, width=8)
    assert drawn.mean(axis=0)[1:] == pytest.approx((joint @ present / joint.sum())[1:], abs=0.015)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_model_scores_imputes_and_transforms_as_its_draws_do_by_enumeration(rng):
    X, _, _ = make_causes(300, 8, 2, size=4, random_state=0)
    run = {"n_sweeps": 260, "burn_in": 100, "thin": 10, "n_chains": 2, "verbose": False}
    model = HiddenCauses(random_state=0, **run).fit(X)
    networks = [network_of(draw) for draw in model._draws()]
    for case in np.where(rng.random((6, 8)) < 0.3, MISSING, X[:6]):
        each = [by_enumeration(*network[:3], case) for network in networks]
        totals = np.array([joint.sum() for _, joint, _ in each])
        filled = sum(joint @ present for _, joint, present in each) / totals.sum()
        on = [
            (joint @ on / joint.sum())[(model.features_.T @ network.strengths).argmax(axis=1)]
            for (on, joint, _), network in zip(each, networks, strict=True)
        ]
        row = np.where(case == MISSING, np.nan, case)[None]
        assert model.score(row) == pytest.approx(logsumexp(np.log(totals), b=1 / len(totals)))
        assert model.impute(row)[0] == pytest.approx(np.where(case == MISSING, filled, case))
        assert model.transform(row)[0] == pytest.approx(np.mean(on, axis=0), abs=0.01)
