"""Beside tomotopy, the classic model, as the peer has it, on one thread each. On NIPS, with one
seed, alpha = 0.1 and eta = 0.01 are fixed. tomotopy runs 100, 60 and 25 sweeps, and ours runs until
it has the same log p(words, assignments). Both start from uniformly random topics, and loading the
corpus is not timed. Our sweep is timed at the end of that run. Perplexity is that of every tenth
abstract under the topics of one last draw after 600 sweeps, by the same particle filter for both;
tomotopy keeps its defaults, which learn alpha. Growth is that of the default model.
"""

import statistics
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.harness import SEEDS, Result, growth, race, summary_job, sweeps_job, timed
from latentia import LDA, read_documents
from latentia.models.topics.flat.predict import settle
from latentia.models.topics.flat.sampler import FlatChain, FlatSampler, Options
from latentia.models.topics.heldout import TopicSet, perplexity

TITLE = "LDA"
ALPHA, ETA = 0.1, 0.01
RACES = {20: (100, 2), 100: (60, 3), 500: (25, 7)}  # topics: the peer's sweeps, and the target
ONE_CHAIN = {"n_chains": 1, "verbose": False}
CLASSIC = ONE_CHAIN | {"classic": True}


def compile_kernels() -> None:
    for n_topics, run in product((2, None), (CLASSIC, ONE_CHAIN)):
        LDA(n_topics=n_topics, n_sweeps=10, **run).fit(np.eye(3)).score(np.eye(3))


def run(data: Path) -> Iterator[Result]:
    nips = read_documents(data / "text" / "docword.nips.txt.gz").counts
    yield from _races(nips)
    yield _held_out((data / "text" / "psychreview.txt").read_text().splitlines())
    for name, n_topics in {"LDA, 100 topics": 100, "LDA, topics learned": None}.items():
        model = partial(LDA, n_topics=n_topics, n_sweeps=20, random_state=0, **ONE_CHAIN)
        models = {scale: model().fit(nips[: 174 * scale]) for scale in (1, 10)}
        work = f"{name}, 174 and 1,740 papers"
        yield from growth(f"{work}: sweeps", lambda scale, m=models: sweeps_job(m[scale], 5))
    yield from growth(f"{work}: summaries", lambda scale: summary_job(models[scale]))


def token_lists(counts: sparse.csr_array) -> list[list[str]]:
    rng, words = np.random.default_rng(0), np.arange(counts.shape[1]).astype(str).astype(object)
    rows = (counts[[d]] for d in range(counts.shape[0]))
    return [words[rng.permutation(np.repeat(r.indices, r.data))].tolist() for r in rows if r.nnz]


def _peer(documents: list[list[str]], **options: float):
    import tomotopy

    model = tomotopy.LDAModel(**options)
    for words in documents:
        model.add_doc(words)
    model.train(0, workers=1)
    return model


def _at_random(sampler: FlatSampler, rng: np.random.Generator) -> dict:
    n_topics = sampler.options.n_topics
    z = rng.integers(n_topics, size=len(sampler.tokens.words))
    return {"z": z, "alpha": np.full(n_topics, ALPHA), "eta": ETA, "gamma": 1.0, "unseen": 0.0}


def _time_to_reach(goal: float, chain: FlatChain) -> float:
    seconds = 0.0
    while chain.log_likelihood() < goal:
        seconds += timed(partial(chain.sweep, 1.0))[0]
    return seconds


def _race(counts: sparse.csr_array, documents: list[list[str]], n_topics: int) -> Iterator[Result]:
    (sweeps, factor), work = RACES[n_topics], f"LDA on NIPS, {n_topics} topics"
    peer = _peer(documents, k=n_topics, alpha=ALPHA, eta=ETA, seed=1)
    peer.optim_interval = 0
    theirs = timed(lambda: peer.train(sweeps, workers=1))[0]
    sampler = FlatSampler(counts, Options(n_topics, ALPHA, ETA, None))
    rng = np.random.default_rng(0)
    chain = sampler.open(_at_random(sampler, rng), rng)
    ours = _time_to_reach(peer.ll_per_word * len(sampler.tokens.words), chain)
    each = [1000 * timed(partial(chain.sweep, 1.0))[0] for _ in range(7)]
    yield race(work, "a sweep", each, "tomotopy", [1000 * theirs / sweeps], factor, unit="ms")
    measure = "time to the same log-likelihood"
    yield Result(work, measure, "s", [ours], peer="tomotopy", theirs=[theirs])


def _races(counts: sparse.csr_array) -> Iterator[Result]:
    counts = counts[:, np.flatnonzero(counts.sum(axis=0))]  # the peer knows only words in use
    documents = token_lists(counts)
    for n_topics in RACES:
        yield from _race(counts, documents, n_topics)


def _held_out(lines: list[str], n_topics: int = 50, sweeps: int = 600) -> Result:
    training, ours, theirs = [line for i, line in enumerate(lines) if i % 10], [], []
    for seed in SEEDS:
        model = LDA(n_topics=n_topics, n_sweeps=sweeps, random_state=seed, **CLASSIC).fit(training)
        unseen = model._encode(lines[::10])[0]
        chain = model._sampler().open(model._run.chains[0].state, np.random.default_rng(seed))
        ours.append(perplexity(unseen, settle(chain, 0)[0].with_unseen()))
        peer = _peer(token_lists(model._counts), k=n_topics, seed=seed + 1)
        peer.train(sweeps, workers=1)
        topics = np.array([peer.get_topic_word_dist(k) for k in range(n_topics)])
        in_our_order = np.argsort([int(word) for word in peer.used_vocabs])
        theirs.append(perplexity(unseen, TopicSet.flat(topics[:, in_our_order], peer.alpha)))
    met = statistics.median(ours) <= 1.01 * statistics.median(theirs)
    work = f"LDA on Psychological Review, {n_topics} topics"
    note = f"{model.perplexity(lines[::10]):,.0f} by `perplexity`, which averages the last sweeps"
    return Result(
        work, "held-out perplexity", "", ours, "at most 1% higher", met, "tomotopy", theirs, note
    )
