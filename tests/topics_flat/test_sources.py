"""The default model's moves, and seeded topics, against the posterior found by listing."""

from itertools import product

import numpy as np
import pytest
from exactness import assert_geweke, assert_visits_match, canonical, partitions
from scipy import sparse
from scipy.special import betaln, gammaln, logsumexp
from topics_flat.prior import draw_urn_documents, draw_urn_prior
from topics_flat.test_exact import STIRLING, log_polya, table

from latentia.models.topics.flat import background
from latentia.models.topics.flat.sampler import FlatSampler, Options
from latentia.models.topics.flat.state import word_counts
from latentia.models.topics.heldout import TopicSet, level_counts, log_likelihoods
from latentia.models.topics.repeats import draw_concentration

COUNTS = sparse.csr_array(np.array([[3, 0], [0, 0], [1, 1]]))
DOCUMENT, WORD, EARLIER = np.array([[0, 0, 0, 2, 2], [0, 0, 0, 0, 1], [0, 1, 2, 0, 0]])
ALPHA, ETA, GAMMA, C, SHARE, GENERAL_ETA = 1.7, 0.4, 1.3, 2.5, 0.3, 0.8
VALUES = {"repeat_concentration": C, "background_share": SHARE, "background_eta": GENERAL_ETA}
GENERAL, COPY = -1, -2


def log_sources(labels):
    general = table(0 * WORD[labels == GENERAL], WORD[labels == GENERAL], (1, 2))
    weights = np.select([labels == COPY, labels == GENERAL], [EARLIER, C * SHARE], C * (1 - SHARE))
    return np.log(weights).sum() + log_polya(general, GENERAL_ETA)


def log_words(labels, k):
    return log_polya(table(labels[labels >= 0], WORD[labels >= 0], (k, 2)), ETA)


def log_franchise(labels):
    k = max(labels.max(), 0) + 1
    n, terms = table(DOCUMENT[labels >= 0], labels[labels >= 0], (3, k)), []
    for m in product(*(range(min(1, count), count + 1) for count in n.flat)):
        seatings = np.prod([STIRLING[a][b] for a, b in zip(n.flat, m, strict=True)])
        served = np.reshape(m, n.shape).sum(0)
        dishes = k * np.log(GAMMA) + gammaln(served).sum() - gammaln(GAMMA + served.sum())
        terms.append(np.log(seatings * ALPHA ** sum(m)) + dishes)
    return logsumexp(terms) - gammaln(ALPHA + n.sum(1)).sum()


def opened(rng, options, seeded):
    sampler = FlatSampler(
        COUNTS, options, {1: 0} if seeded else {}
    )  # the last token is tied to topic 0
    return sampler.open(sampler.start(rng, 0) | VALUES, rng)


def labels_of(chain):
    labels = -chain.source.astype(int)
    labels[labels == 0] = chain.topics.tables.z
    return labels


def named(labels):
    labels = labels.copy()
    labels[labels >= 0] = canonical(labels[labels >= 0])
    return tuple(labels.tolist())


def every_labelling(topics, seeded):
    choices = [[*topics, GENERAL] + [COPY] * bool(j) for j in EARLIER]
    choices[-1] = [0] if seeded else choices[-1]
    return [labels for labels in map(np.array, product(*choices)) if labels.max() >= 0]


@pytest.mark.parametrize("seeded", [False, True])
def test_sources_with_a_given_number_of_topics(rng, seeded):
    alpha = np.array([0.4, 1.2])
    chain, visited, exact = opened(rng, Options(2, alpha, ETA, None, False), seeded), [], {}
    for z in every_labelling(range(2), seeded):
        log_topics = log_polya(table(DOCUMENT[z >= 0], z[z >= 0], (3, 2)), alpha)
        exact[tuple(z)] = log_sources(z) + log_topics + log_words(z, 2)
    for _ in range(15_000):
        chain.redraw_tokens()
        if seeded:
            chain.topics.redeal()
        visited.append(tuple(labels_of(chain).tolist()))
    assert_visits_match(visited, exact)
    joints = []
    for _ in range(20):
        chain.redraw_tokens()
        joints.append(chain.draw().log_joint - exact[tuple(labels_of(chain))])
    assert np.ptp(joints) < 1e-9


@pytest.mark.parametrize("seeded", [False, True])
def test_sources_among_the_moves_of_the_process(rng, seeded):
    exact = {}
    for sources in every_labelling([0], seeded):
        for z in partitions(int((sources == 0).sum())):
            labels = sources.copy()
            labels[sources == 0] = z
            log_p = log_franchise(labels) + log_words(labels, max(z) + 1)
            exact[named(labels)] = log_p + log_sources(labels)
    chain, visited = opened(rng, Options(None, ALPHA, ETA, GAMMA, False), seeded), []
    for _ in range(15_000):
        chain.redraw_tokens()
        for _ in range(3):
            chain.topics.split_or_merge()
        chain.topics.redraw_weights()
        visited.append(named(labels_of(chain)))
    assert_visits_match(visited, exact)


@pytest.mark.parametrize("seeded", [False, True])
def test_a_fresh_deal_with_the_background(rng, monkeypatch, seeded):
    monkeypatch.setattr(background, "USUAL_ETA", GENERAL_ETA)  # which holds it fixed
    monkeypatch.setattr(background, "ETA_SPREAD", 0.0)
    alpha = np.array([0.4, 1.2])
    chain, visited, exact = opened(rng, Options(2, alpha, ETA, None, False), seeded), [], {}
    for z in every_labelling(range(2), seeded):
        if np.array_equal(z == COPY, labels_of(chain) == COPY):
            log_topics = log_polya(table(DOCUMENT[z >= 0], z[z >= 0], (3, 2)), alpha)
            exact[tuple(z)] = log_sources(z) + log_topics + log_words(z, 2)
    for _ in range(10_000):
        chain.redeal_background()
        visited.append(tuple(labels_of(chain).tolist()))
    assert_visits_match(visited, exact)


@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.parametrize("n_topics", [2, None])
def test_an_exchange_with_the_background(rng, n_topics, seeded):
    """The share is summed out. Several exchanges follow each scan, so that their errors show."""
    alpha = np.array([0.4, 1.2]) if n_topics else ALPHA
    chain, visited = opened(rng, Options(n_topics, alpha, ETA, GAMMA, False), seeded), []
    exact = {}
    for z in every_labelling(range(n_topics or len(WORD)), seeded and n_topics):
        if seeded and z[-1] < 0:
            continue
        n_general, n_topical = np.sum(z == GENERAL), np.sum(z >= 0)
        log_p = log_sources(z) + betaln(1 + n_general, 1 + n_topical)
        log_p -= n_general * np.log(SHARE) + n_topical * np.log1p(-SHARE)
        if n_topics:
            log_p += log_polya(table(DOCUMENT[z >= 0], z[z >= 0], (3, 2)), alpha)
            exact[tuple(z)] = log_p + log_words(z, 2)
        elif tuple(z) == named(z):
            exact[tuple(z)] = log_p + log_franchise(z) + log_words(z, z.max() + 1)
    for _ in range(6_000):
        chain.redraw_tokens()
        chain.topics.redraw_weights()
        n_general, n_topical = np.bincount(chain.source, minlength=2)[[1, 0]]
        chain.values["background_share"] = rng.beta(1 + n_general, 1 + n_topical)
        for _ in range(3):
            chain.exchange_with_background()
        visited.append(tuple(labels_of(chain).tolist()) if n_topics else named(labels_of(chain)))
    assert_visits_match(visited, exact)


def test_a_lone_topic_and_the_background_trade_places(rng):
    """With one topic the model is symmetric, so the share is as often low as high."""
    common, rare = rng.multinomial(13, [1 / 3] * 3, 30), rng.multinomial(2, [1 / 20] * 20, 30)
    counts = sparse.csr_array(np.hstack([common, rare, np.zeros((30, 17), int)]))
    sampler = FlatSampler(counts, Options(1, None, None, None, False))
    chain, is_high = sampler.open(sampler.start(rng, 0), rng), []
    for _ in range(400):
        chain.sweep(1.0)
        is_high.append(chain.values["background_share"] > 0.5)
    assert np.mean(is_high) == pytest.approx(0.5, abs=0.1)
    assert np.diff(is_high).sum() > 100


@pytest.mark.slow
@pytest.mark.parametrize("move", ["sweep", "redeal_background", "exchange_with_background"])
@pytest.mark.parametrize("n_topics", [3, None])
def test_geweke_with_every_hyperparameter_learned(rng, n_topics, move):
    """For the whole sweep, and with one move of the background made many times."""
    lengths = [7, 0, 4]

    def documents(rng, state):
        while not (drawn := draw_urn_documents(rng, state, lengths, 3)):
            pass
        return drawn

    def step(rng, _, data):
        chain = FlatSampler(data[0], Options(n_topics, None, None, None, False)).open(data[1], rng)
        if move == "sweep":
            chain.sweep(1.0)
        else:
            chain.redraw_tokens()
            chain.topics.redraw_topics()
            c = draw_concentration(
                rng, chain.text, chain.source, chain.values["repeat_concentration"]
            )
            chain.values["repeat_concentration"] = c
            for _ in range(12):
                getattr(chain, move)()
        return chain.state()

    def statistics(state):
        logged = ("eta", "background_eta", "repeat_concentration")
        return {name: np.log(state[name]) for name in logged} | {
            "share": state["background_share"],
            "alpha": state["alpha"].sum() + state["unseen"],
            "gamma": state["gamma"],
            "topics": len(set(state["z"])),
            "topical": np.mean(state["sources"] == 0),
            "copies": np.mean(state["sources"] == 2),
        }

    def prior(rng):
        return draw_urn_prior(rng, lengths, n_topics, 3)[1]

    assert_geweke(rng, prior, documents, step, statistics, n=4000)


@pytest.mark.parametrize("n_topics", [None, 1, 9])
def test_the_tables_stay_in_step_with_the_tokens(rng, n_topics):
    counts = sparse.csr_array(rng.negative_binomial(0.2, 0.1, (12, 15)))
    sampler = FlatSampler(counts, Options(n_topics, None, None, None, False))
    chain = sampler.open(sampler.start(rng, 0), rng)
    for _ in range(30):
        chain.sweep(1.0)
    chain.redraw_tokens()
    s = chain.topics.tables
    assert np.array_equal(word_counts(s).T.toarray(), table(s.z, s.words, (len(s.sizes), 15)))
    assert np.array_equal(
        chain.background, np.bincount(sampler.text.words[chain.source == 1], minlength=15)
    )
    assert not s.in_document.any()


def test_an_unseen_document_against_enumeration():
    topics, alpha, general = np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([0.5, 0.9]), [0.2, 0.1]
    model = TopicSet.flat(topics, alpha)._replace(concentration=C, background=np.array(general))
    words, earlier, log_p, used = [0, 0, 0, 1, 1], [0, 1, 2, 0, 1], [], []
    for z in map(np.array, product(*[[0, 1, GENERAL] + [COPY] * bool(j) for j in earlier])):
        chances = np.vstack(
            [0.7 * topics[:, words], np.divide(earlier, C), np.take(general, words)]
        )
        used.append(np.bincount(z[z >= 0], minlength=2))
        log_p.append(
            np.log(chances[z, range(5)] * C / (C + np.arange(5))).sum()
            + log_polya(used[-1][None], alpha)
        )
    document = sparse.csr_array(np.array([[3, 2]]))
    assert log_likelihoods(document, model, 20_000)[0] == pytest.approx(logsumexp(log_p), abs=0.01)
    mean = np.exp(log_p - logsumexp(log_p)) @ used
    assert level_counts(document, model)[0] == pytest.approx(mean, abs=0.15)
