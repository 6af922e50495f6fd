"""The sharded chain: its moves against the exact posterior, and its draws on threads or workers."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from exactness import assert_geweke, assert_visits_match, canonical, partitions
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari
from topics_flat import test_sources as tiny
from topics_flat.prior import draw_urn_documents, draw_urn_prior
from topics_flat.test_exact import log_polya, table

import latentia
from latentia import LDA, InputError
from latentia.datasets import make_topic_tree
from latentia.inference.pools import Shards, ThreadPool
from latentia.models.topics.flat import estimator
from latentia.models.topics.flat import sampler as collapsed
from latentia.models.topics.flat.model import Options
from latentia.models.topics.flat.sampler import FlatSampler
from latentia.models.topics.flat.shards import blocked, chain, tasks
from latentia.models.topics.flat.shards.chain import ShardedChain, ShardedSampler

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 12, "n_chains": 2, "random_state": 0, "verbose": False}
ALPHA = np.array([0.4, 1.2])


def in_two(counts, options, seeds=None):
    pieces = [counts[:1], counts[1:]]
    lengths = [piece.sum(axis=1) for piece in pieces]
    return ShardedSampler.of(Shards(ThreadPool(), pieces), lengths, options, seeds or {})


def opened(rng, options, seeds=None):
    state = FlatSampler(tiny.COUNTS, options, seeds).start(rng, 0) | tiny.VALUES
    return in_two(tiny.COUNTS, options, seeds).open(state, rng)


def labels_of(sharded):
    return np.concatenate(sharded.labels)


def log_finite(z, classic):
    log_topics = log_polya(table(tiny.DOCUMENT[z >= 0], z[z >= 0], (3, 2)), ALPHA)
    return log_topics + tiny.log_words(z, 2) + (0 if classic else tiny.log_sources(z))


@pytest.mark.slow
@pytest.mark.parametrize(("classic", "seeded"), [(False, False), (False, True), (True, False)])
def test_the_blocked_step_alone(rng, monkeypatch, classic, seeded):
    """It keeps the topics and the background in use, so it is exact among such labellings."""
    monkeypatch.setattr(chain, "ANCHOR_STRIDE", 2)
    sharded = opened(rng, Options(2, ALPHA, tiny.ETA, None, classic), {1: 0} if seeded else {})
    used = {0, 1} if classic else {0, 1, tiny.GENERAL}
    while set(labels_of(sharded)) - {tiny.COPY} != used:
        sharded.reseat_window()
    exact = {
        tuple(z): log_finite(z, classic)
        for z in tiny.every_labelling(range(2), seeded)
        if set(z) == used or (set(z) - {tiny.COPY} == used and not classic)
    }
    visited = []
    for _ in range(8000):
        sharded.blocked_gibbs()
        visited.append(tuple(labels_of(sharded).tolist()))
    assert_visits_match(visited, exact, min_ess=200)


def test_the_blocked_step_among_many_topics(rng):
    """Given the topics, two tokens have a posterior that can be listed."""
    k, alpha = 2 * blocked.BLOCK + 3, rng.uniform(0.01, 0.1, 2 * blocked.BLOCK + 3)
    told = {"takes_part": np.arange(k + 1) < k, "alpha": alpha, "unseen": 0.7, "tied": []}
    gammas = rng.gamma(1.0, size=(2, k + 1)).astype(np.float32)
    topics = blocked.join_topics(gammas, weights=chain.ONLY_TOPICS, **told)
    text = tasks.Documents.of(sparse.csr_array(np.ones((1, 2), int))).text
    joint = np.outer(*topics.phi[:, :k]) * (np.outer(alpha, alpha) + np.diag(alpha))
    labels, visited = np.zeros(2, np.int32), []
    for _ in range(30_000):
        blocked.gibbs_given_topics(rng, topics, text, labels, -1, 1)
        visited.append(int(labels[0]))
    assert_visits_match(visited, dict(enumerate(np.log(joint.sum(axis=1)))))


@pytest.mark.slow
@pytest.mark.parametrize("seeded", [False, True])
def test_the_window_and_the_weights_of_the_process(rng, monkeypatch, seeded):
    def named(labels):
        labels = labels.copy()
        labels[labels >= 0] = canonical(labels[labels >= 0])
        return tuple(labels.tolist())

    exact = {}
    for sources in tiny.every_labelling([0], seeded):
        for z in partitions(int((sources == 0).sum())):
            labels = sources.copy()
            labels[sources == 0] = z
            log_p = tiny.log_franchise(labels) + tiny.log_words(labels, max(z) + 1)
            exact[named(labels)] = log_p + tiny.log_sources(labels)
    monkeypatch.setattr(tasks, "SPARE_SLOTS", 1)
    options = Options(None, tiny.ALPHA, tiny.ETA, tiny.GAMMA, False)
    sharded, visited = opened(rng, options, {1: 0} if seeded else {}), []
    for _ in range(8000):
        sharded.redraw_tokens()
        sharded.redraw_weights()
        visited.append(named(labels_of(sharded)))
    assert_visits_match(visited, exact)


@pytest.mark.slow
@pytest.mark.parametrize("n_topics", [3, None])
def test_geweke_with_every_hyperparameter_learned(rng, monkeypatch, n_topics):
    monkeypatch.setattr(chain, "ANCHOR_STRIDE", 3)
    lengths = [7, 0, 4]

    def documents(rng, state):
        while not (drawn := draw_urn_documents(rng, state, lengths, 3)):
            pass
        return drawn

    def step(rng, _, data):
        sharded = in_two(data[0], Options(n_topics, None, None, None, False)).open(data[1], rng)
        sharded.sweep(1.0)
        return sharded.state()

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

    assert_geweke(rng, prior, documents, step, statistics, n=6000)


@pytest.mark.parametrize("classic", [False, True])
@pytest.mark.parametrize("n_topics", [None, 1, 20])
def test_it_records_what_the_collapsed_chain_does(rng, monkeypatch, n_topics, classic):
    monkeypatch.setattr(tasks, "WINDOW_TOKENS", 40)
    counts = sparse.csr_array(rng.negative_binomial(0.2, 0.1, (12, 15)))
    options = Options(n_topics, None, None, None, classic)
    sampler = in_two(counts, options)
    sharded = sampler.open(sampler.start(rng, 0), rng)
    for _ in range(10):
        sharded.sweep(1.0)
    sharded.reseat_window()
    whole = FlatSampler(counts, options).open(sharded.state(), rng)
    assert sharded.draw().log_joint == pytest.approx(whole.draw().log_joint)
    assert sharded.draw().hyperparameters == pytest.approx(whole.draw().hyperparameters)


@pytest.fixture(scope="module")
def planted():
    counts, paths, _ = make_topic_tree(300, branches=(4,), length=30, random_state=0)
    words = np.array(["".join("bcdfgklmnp"[int(d)] + "o" for d in f"{w:03}") for w in range(500)])
    texts = [" ".join(np.repeat(words, row)) for row in counts]
    texts[:3], texts[200:208] = ["the colour of it"] * 3, ["the color of it"] * 8
    return pd.Series(texts), paths[:, 1]


@pytest.fixture
def three_shards(monkeypatch):
    monkeypatch.setattr(estimator, "shard_ends", lambda *_: [100, 200, 300])


def test_only_a_large_corpus_is_cut_into_shards():
    options, lengths = Options(None, None, None, None, False), np.full(100_000, 100)
    assert len(chain.shard_ends(lengths[:10_000], 5000, options)) == 1
    assert len(chain.shard_ends(lengths, 100_000, options)) == 1
    assert np.diff(chain.shard_ends(lengths, 5000, options), prepend=0).tolist() == [5000] * 20


def test_threads_change_no_draw(planted, three_shards, monkeypatch, tmp_path):
    monkeypatch.setattr(chain, "CELLS_PER_TASK", 4000)
    one, three = (LDA(n_jobs=n, **QUICK).fit(planted[0]) for n in (1, 3))
    assert isinstance(one._sampler(), ShardedSampler)
    np.testing.assert_array_equal(one.posterior_.log_joint, three.posterior_.log_joint)
    np.testing.assert_array_equal(one.document_topics_, three.document_topics_)
    assert ari(planted[1], one.document_topics_.argmax(axis=1)) > 0.85

    three.save(tmp_path / "model.npz")
    monkeypatch.setattr(estimator, "shard_ends", lambda lengths, *_: [150, len(lengths)])
    grown = latentia.load(tmp_path / "model.npz").resume(2).partial_fit(planted[0][:50])
    assert ari(planted[1], grown.document_topics_[:300].argmax(axis=1)) > 0.85


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_start_on_a_sample_keeps_a_rare_seed_word(rng, monkeypatch, is_sharded):
    monkeypatch.setattr(collapsed, "SAMPLED_TOKENS", 200)
    monkeypatch.setattr(chain, "PILOT_TOKENS", 300)
    counts = rng.poisson(0.5, (200, 20))
    counts[:, :2], counts[150, 0], counts[170, 1] = 0, 1, 1
    counts, options = sparse.csr_array(counts), Options(None, None, None, None, False)
    whole = FlatSampler(counts, options, {0: 0, 1: 1})
    sampler = in_two(counts, options, whole.seeds) if is_sharded else whole
    labels = tasks.labels_of(sampler.start(rng, 0))
    assert [labels[whole.text.words == w].item() for w in (0, 1)] == [0, 1]
    assert not (labels[whole.text.earlier == 0] == blocked.COPIED).any()


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    place = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, **place
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def on_workers(texts):
    return pytest.importorskip("dask.dataframe").from_pandas(texts, npartitions=3)


@pytest.mark.slow
def test_documents_on_workers_give_the_draws_of_the_same_shards_here(
    client, planted, three_shards, tmp_path
):
    options = QUICK | {"n_sweeps": 4, "n_chains": 1}
    away = LDA(scheduler=client, **options).fit(on_workers(planted[0]))
    home = LDA(**options).fit(planted[0])
    assert away.vocabulary_ == home.vocabulary_
    assert "color" in away.vocabulary_
    assert [*map(str, away.notices_)] == [*map(str, home.notices_)]
    np.testing.assert_array_equal(away.posterior_.log_joint, home.posterior_.log_joint)
    pd.testing.assert_frame_equal(away.summary(), home.summary())
    np.testing.assert_allclose(away.hierarchy_, home.hierarchy_)

    away.save(tmp_path / "model.npz")
    assert latentia.load(tmp_path / "model.npz").score(planted[0]) == home.score(planted[0])
    with pytest.raises(InputError, match="stayed on the Dask workers"):
        away.resume(5)
    with pytest.raises(InputError, match="phrases.* cannot be used"):
        LDA(scheduler=client, phrases=True).fit(on_workers(planted[0]))


@pytest.mark.slow
def test_long_documents_in_a_bag_are_cut_on_the_workers(client, planted):
    speeches = [" ".join(planted[0][planted[1] == k]).split() for k in set(planted[1])]
    bag = pytest.importorskip("dask.bag").from_sequence([*speeches, []], npartitions=5)
    options = QUICK | {"n_sweeps": 2, "n_chains": 1}
    away, home = LDA(scheduler=client, **options).fit(bag), LDA(**options).fit([*speeches, []])
    columns = ["document", "passage"]
    pd.testing.assert_frame_equal(away.passages_[columns], home.passages_[columns])
    assert len(set(away.document_topics_[:4].argmax(axis=1))) == 4


@pytest.mark.slow
def test_a_killed_worker_changes_no_draw(client, planted, monkeypatch):
    options = QUICK | {"n_sweeps": 6, "n_chains": 1, "scheduler": client}
    unbroken = LDA(**options).fit(on_workers(planted[0]))
    usual, calls = ShardedChain.blocked_gibbs, []

    def with_a_kill(self):
        calls.append(None)
        if len(calls) == 4:
            [holder, *_] = client.who_has(self.labels[:1])[self.labels[0].key] or client.has_what()
            pid = client.run(os.getpid, workers=[holder])[holder]
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        usual(self)

    monkeypatch.setattr(ShardedChain, "blocked_gibbs", with_a_kill)
    broken = LDA(**options).fit(on_workers(planted[0]))
    assert len(calls) >= 6
    np.testing.assert_array_equal(broken.posterior_.log_joint, unbroken.posterior_.log_joint)
    np.testing.assert_array_equal(broken.document_topics_, unbroken.document_topics_)
