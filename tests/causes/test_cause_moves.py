"""Each move of the noisy-OR sampler leaves the posterior alone, under both priors."""

from itertools import product

import numpy as np
import pytest
from exactness import assert_geweke, assert_visits_match, canonical, partitions
from feature_moves import assert_keeps_the_joint
from scipy.special import expit, logit

from latentia import HiddenCauses
from latentia.models.features.causes import hyperparameters as hyper_moves
from latentia.models.features.causes.blocks import revisit_block, split_or_merge, transfer
from latentia.models.features.causes.moves import choose_trades, revisit_cause
from latentia.models.features.causes.sampler import HYPERPARAMETERS, CauseSampler
from latentia.models.features.causes.state import LARGEST_LOGIT, MISSING, log_likelihood, rebuild
from latentia.models.features.exchange import exchange
from latentia.priors import CRP, IBP

CASES, SIGNS = 6, 5
MODELS = {
    "shared": (),
    "individual": ("strength", "leak", "prevalence"),
    "one leak": ("strength", "prevalence"),
}


def draw_state(rng, exclusive, individual, alpha=None):
    alpha = alpha or rng.exponential()
    hyper = np.array([alpha, *(rng.beta(a, b) for a, b in hyper_moves.BETA_PRIORS[1:])])
    spreads = rng.lognormal(np.log(hyper_moves.MEDIAN_SPREAD), hyper_moves.LOG_SPREAD_SD, 4)
    spreads *= [name in individual for name in HYPERPARAMETERS]
    if exclusive:
        labels = CRP(alpha).sample(SIGNS, rng)
        graph = labels[:, None] == np.unique(labels)
    else:
        graph = IBP(alpha).sample(SIGNS, rng)
    alone = graph.sum(axis=0) == 1
    members = graph[:, ~alone].T
    strengths, leaks, prevalences = (
        (logit(hyper[j]) + spreads[j] * rng.logistic(size=size)).clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        for j, size in enumerate([members.shape, SIGNS, len(members)], start=1)
    )
    return {
        "members": members,
        "strengths": strengths,
        "prevalences": prevalences,
        "active": rng.random((len(members), CASES)) < expit(prevalences)[:, None],
        "leaks": leaks,
        "own": graph[:, alone].sum(axis=1) * (exclusive or "leak" not in individual),
        "hyperparameters": hyper,
        "spreads": spreads,
    }


def draw_signs(rng, state):
    _, strength, _, prevalence = state["hyperparameters"]
    log_misses = np.log(expit(-state["strengths"])) * state["members"]
    absent = expit(-state["leaks"]) * np.exp(state["active"].T @ log_misses)
    if not state["spreads"][2]:
        absent *= (1 - strength) ** rng.binomial(state["own"], prevalence, absent.shape)
    values = (rng.random(absent.shape) > absent).astype(np.uint8)
    values[0, :2] = MISSING
    return values


def describe(state):
    members, (alpha, *typical) = state["members"], state["hyperparameters"]
    sizes, strengths = members.sum(axis=1), expit(state["strengths"]) * members
    return {
        "shared": len(sizes),
        "links": sizes.sum(),
        "squared sizes": (sizes**2).sum(),
        "overlap": (members.sum(axis=0) ** 2).sum(),
        "own": state["own"].sum(),
        "on": state["active"].sum(),
        "strengths": strengths.sum(),
        "squared strengths": (strengths**2).sum(),
        "prevalences": expit(state["prevalences"]).sum(),
        "effects": expit(state["prevalences"]) @ strengths.sum(axis=1),
        "leaks": state["leaks"].sum(),
        "log alpha": np.log(alpha),
        **dict(zip(HYPERPARAMETERS[1:], typical, strict=True)),
        **{f"spread {j}": state["spreads"][j] for j in (1, 2, 3)},
    }


def describe_with_fit(chain):
    priors = {f"prior {j}": hyper_moves.log_priors(chain.graph, j) for j in (1, 2, 3)}
    return describe(chain.state()) | priors | {"fit": log_likelihood(chain.graph)}


def either_way(move):
    def step(rng, chain):
        choose_trades(rng, chain.graph)
        move(rng, chain.graph, rng.random() < 0.5)

    return step


def exchanging(*kind):
    return either_way(lambda rng, s, forward: exchange(rng, s, *(kind if forward else kind[::-1])))


def revisit(rng, chain):
    for k in rng.permutation(chain.graph.count[0]):
        revisit_cause(rng, chain.graph, k, False)


def revisit_in_blocks(rng, chain):
    for k in rng.permutation(chain.graph.count[0]):
        revisit_block(rng, chain.graph, k, chain.scratch[1], False)


MOVES = {
    "birth and death": exchanging(0, 1),
    "replacement": exchanging(1, 1),
    "one for two": exchanging(1, 2),
    "split and merge": lambda rng, chain: [
        split_or_merge(rng, chain.graph, rng.random() < 0.5) for _ in range(3)
    ],
    "transfer": lambda rng, chain: [transfer(rng, chain.graph) for _ in range(3)],
    "links": revisit,
    "blocks": revisit_in_blocks,
    "backgrounds": lambda rng, chain: hyper_moves.redraw_backgrounds(rng, chain.graph),
    "typical values": lambda rng, chain: hyper_moves.redraw_typical(
        rng, chain.graph, int(rng.integers(1, 4))
    ),
}
CHECKED = [*product(MOVES, ("ibp", "crp"), ("shared", "individual"))]
CHECKED.remove(("backgrounds", "crp", "shared"))  # it has nothing to move


@pytest.mark.parametrize(("move", "prior", "model"), CHECKED)
def test_a_move_alone_keeps_the_joint(rng, move, prior, model):
    kind = prior == "crp", MODELS[model]

    def draw_chain(rng):
        state = draw_state(rng, *kind, alpha=1.5)
        chain = CauseSampler(draw_signs(rng, state), {}, *kind).open(state, rng)
        rebuild(chain.graph)
        return chain

    assert_keeps_the_joint(rng, draw_chain, MOVES[move], describe_with_fit, n=1000)


SWEPT = [("ibp", "individual"), ("crp", "individual"), ("ibp", "shared")]
SWEPT += [
    pytest.param(*kind, marks=pytest.mark.slow)
    for kind in product(("ibp", "crp"), MODELS)
    if kind not in SWEPT
]


@pytest.mark.parametrize(("prior", "model"), SWEPT)
def test_whole_sweeps_keep_the_prior_with_everything_learned(rng, prior, model):
    kind = prior == "crp", MODELS[model]

    def step(rng, state, values):
        chain = CauseSampler(values, {}, *kind).open(state, rng)
        for _ in range(3):
            chain.sweep(1.0)
        return chain.state()

    assert_geweke(rng, lambda rng: draw_state(rng, *kind), draw_signs, step, describe, n=5000)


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


def chain_at(rng, values, members, active, fixed, individual):
    """With the true strengths and leaks, and each cause's share of the cases as its prevalence."""
    sampler = CauseSampler(values, fixed, False, individual)
    state = sampler.start(rng, 0) | {
        "members": members,
        "strengths": np.full(members.shape, logit(0.9)),
        "prevalences": logit(active.mean(axis=1)),
        "active": active,
        "leaks": np.full(members.shape[1], logit(0.02)),
        "own": np.zeros(members.shape[1], dtype=int),
        "hyperparameters": np.array([1.0, 0.9, 0.02, 0.2]),
    }
    return sampler.open(state, rng)


def test_the_warm_up_prunes_a_cause_that_is_the_union_of_two_others(rng):
    on, members = rng.random((2, 200)) < 0.3, np.repeat(np.eye(2, dtype=bool), 6, axis=1)
    values = (rng.random((200, 12)) < np.where(on.T @ members, 0.9, 0.02)).astype(np.uint8)
    with_union = np.vstack([members, members.any(axis=0)])
    active = np.vstack([on & ~on.all(axis=0), on.all(axis=0)])
    chain = chain_at(rng, values, with_union, active, {}, MODELS["individual"])
    for sweep in range(60):
        chain.sweep(sweep / 60)
    assert sorted(chain.state()["members"].tolist()) == sorted(members.tolist())


@pytest.mark.parametrize("model", ["shared", "individual"])
def test_copies_of_a_cause_that_share_its_cases_are_merged(rng, model):
    on = rng.random(200) < 0.2
    values = (rng.random((200, 6)) < np.where(on, 0.9, 0.02)[:, None]).astype(np.uint8)
    half = np.arange(200) % 2 == 0
    # With one free prevalence, several rare copies would fit as well as one cause.
    fixed = {"prevalence": 0.2} if model == "shared" else {}
    copies, active = np.ones((2, 6), dtype=bool), np.array([on & half, on & ~half])
    chain, counts = chain_at(rng, values, copies, active, fixed, MODELS[model]), []
    for _ in range(300):
        chain.sweep(1.0)
        counts.append((chain.state()["members"].sum(axis=1) == 6).sum())
    assert np.mean(np.array(counts[100:]) == 1) > 0.7
