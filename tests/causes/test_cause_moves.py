"""Each move of the noisy-OR sampler leaves the posterior alone, under both priors."""

from itertools import product

import numpy as np
import pytest
from exactness import assert_geweke, assert_visits_match, canonical, partitions
from feature_moves import assert_keeps_the_joint

from latentia import HiddenCauses
from latentia.models.features.causes import sweep as steps
from latentia.models.features.causes.consensus import split_own
from latentia.models.features.causes.moves import MISSING, choose_trades, revisit_cause
from latentia.models.features.causes.regroup import regroup, transfer
from latentia.models.features.causes.sampler import CauseSampler
from latentia.models.features.exchange import exchange
from latentia.priors import CRP, IBP

CASES, SIGNS = 6, 5


def draw_state(rng, exclusive, alpha=None):
    alpha = alpha or rng.exponential()
    hyper = np.array([alpha, *(rng.beta(a, b) for a, b in steps.BETA_PRIORS[1:])])
    if exclusive:
        labels = CRP(alpha).sample(SIGNS, rng)
        graph = labels[:, None] == np.unique(labels)
    else:
        graph = IBP(alpha).sample(SIGNS, rng)
    shared, own = split_own(graph)
    active = rng.random((shared.shape[1], CASES)) < hyper[3]
    return {"members": shared.T, "active": active, "own": own, "hyperparameters": hyper}


def draw_signs(rng, state):
    _, strength, leak, prevalence = state["hyperparameters"]
    on = state["active"].T.astype(int) @ state["members"]
    on += rng.binomial(state["own"], prevalence, on.shape)
    values = (rng.random(on.shape) > (1 - leak) * (1 - strength) ** on).astype(np.uint8)
    values[0, :2] = MISSING
    return values


def describe(state):
    alpha, strength, leak, prevalence = state["hyperparameters"]
    sizes = state["members"].sum(axis=1)
    return {
        "shared": len(sizes),
        "links": sizes.sum(),
        "squared sizes": (sizes**2).sum(),
        "overlap": (state["members"].sum(axis=0) ** 2).sum(),
        "own": state["own"].sum(),
        "on": state["active"].sum(),
        "log alpha": np.log(alpha),
        "strength": strength,
        "leak": leak,
        "prevalence": prevalence,
    }


def describe_with_fit(chain):
    steps.count_cells(chain.graph, chain.tally)
    return describe(chain.state()) | {"fit": steps.log_likelihood(chain.tally)}


def either_way(move):
    def step(rng, chain):
        choose_trades(rng, chain.graph)
        move(rng, chain.graph, rng.random() < 0.5)

    return step


def exchanging(*kind):
    return either_way(lambda rng, s, forward: exchange(rng, s, *(kind if forward else kind[::-1])))


def revisit(rng, chain):
    for k in rng.permutation(chain.graph.count[0]):
        revisit_cause(rng, chain.graph, k, 1.0)


MOVES = {
    "birth and death": exchanging(0, 1),
    "replacement": exchanging(1, 1),
    "one for two": exchanging(1, 2),
    "split and merge": either_way(regroup),
    "transfer": lambda rng, chain: [transfer(rng, chain.graph) for _ in range(3)],
    "links": revisit,
    "own causes": lambda rng, chain: steps.recount_own_causes(rng, chain.graph, chain.tally),
    "rates": lambda rng, chain: steps.redraw_rates(rng, chain.graph, chain.tally),
}
CHECKED = [(m, p) for m, p in product(MOVES, ("ibp", "crp")) if (m, p) != ("own causes", "crp")]


@pytest.mark.parametrize(("move", "prior"), CHECKED)
def test_a_move_alone_keeps_the_joint(rng, move, prior):
    def draw_chain(rng):
        state = draw_state(rng, prior == "crp", alpha=1.5)
        return CauseSampler(draw_signs(rng, state), {}, prior == "crp").open(state, rng)

    assert_keeps_the_joint(rng, draw_chain, MOVES[move], describe_with_fit, n=1500)


@pytest.mark.parametrize("exclusive", [False, True], ids=["ibp", "crp"])
def test_whole_sweeps_keep_the_prior_with_everything_learned(rng, exclusive):
    def step(rng, state, values):
        chain = CauseSampler(values, {}, exclusive).open(state, rng)
        chain.sweep(1.0)
        chain.sweep(1.0)
        return chain.state()

    assert_geweke(rng, lambda rng: draw_state(rng, exclusive), draw_signs, step, describe, n=5000)


def test_the_crp_gives_the_exact_posterior_over_partitions():
    X = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0], [0, np.nan, 1, 1], [1, 0, 1, 1]])
    alpha, strength, leak, prevalence = 1.2, 0.8, 0.1, 0.3

    def log_block(signs):
        absent = (1 - leak) * (1 - strength) ** np.arange(2)[:, None, None]
        cells = np.where(np.isnan(signs), 1, np.where(signs == 1, 1 - absent, absent))
        return np.log([1 - prevalence, prevalence] @ cells.prod(axis=2)).sum()

    exact = {
        z: CRP(alpha).log_prob(z) + sum(log_block(X[:, np.equal(z, k)]) for k in set(z))
        for z in partitions(4)
    }
    rates = {"alpha": alpha, "strength": strength, "leak": leak, "prevalence": prevalence}
    run = {"n_sweeps": 15_000, "burn_in": 100, "thin": 1, "n_chains": 1, "random_state": 0}
    drawn = HiddenCauses(prior="crp", verbose=False, **rates, **run).fit(X).posterior_.features
    assert all((Z.sum(axis=1) == 1).all() for Z in drawn)
    assert_visits_match([canonical(Z.argmax(axis=1)) for Z in drawn], exact)


def test_the_warm_up_dissolves_a_cause_that_is_the_union_of_two_others(rng):
    on, members = rng.random((2, 200)) < 0.3, np.repeat(np.eye(2, dtype=bool), 6, axis=1)
    values = (rng.random((200, 12)) < np.where(on.T @ members, 0.9, 0.02)).astype(np.uint8)
    state = {
        "members": np.vstack([members, members.any(axis=0)]),
        "active": np.vstack([on & ~on.all(axis=0), on.all(axis=0)]),
        "own": np.zeros(12, dtype=int),
        "hyperparameters": np.array([1.0, 0.9, 0.02, 0.2]),
    }
    chain = CauseSampler(values, {}, exclusive=False).open(state, rng)
    for sweep in range(20):
        chain.sweep(sweep / 20)
    assert sorted(chain.state()["members"].tolist()) == sorted(members.tolist())


def test_copies_of_a_cause_that_share_its_cases_are_merged(rng):
    on = rng.random(400) < 0.2
    values = (rng.random((400, 6)) < np.where(on, 0.9, 0.02)[:, None]).astype(np.uint8)
    # With a free prevalence, several rare copies would fit as well as one cause.
    sampler = CauseSampler(values, {"prevalence": 0.2}, exclusive=False)
    seen, half = sampler.cells.sum(axis=0) > 2, np.arange(400) % 2 == 0
    state = {
        "members": np.ones((2, 6), dtype=bool),
        "active": np.array([seen & half, seen & ~half]),
        "own": np.zeros(6, dtype=int),
        "hyperparameters": np.array([1.0, 0.9, 0.02, 0.2]),
    }
    chain = sampler.open(state, rng)
    for _ in range(200):
        chain.sweep(1.0)
    assert chain.state()["members"].tolist() == [[True] * 6]
