"""The classic topic models beside tomotopy, which samples the same posteriors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import ONE_THREAD, load_kernels, measure, scored
from benchmarks.rows import Race, Row, Run
from latentia import LDA, HierarchicalLDA, read_documents
from latentia.models.topics.flat.predict import settle
from latentia.models.topics.flat.sampler import FlatChain, FlatSampler, Options
from latentia.models.topics.heldout import TopicSet, perplexity
from latentia.models.topics.tree.predict import topic_set

ALPHA, ETA, TREE_ETA = 0.1, 0.01, 0.1
TURNS, SWEEPS_A_TURN = 10, 10  # taking turns, both meet the same load on the machine
ONE_CHAIN = ONE_THREAD | {"n_chains": 1, "classic": True}


def _with_documents(peer: Any, counts: sparse.csr_array) -> Any:
    rng, words = np.random.default_rng(0), np.arange(counts.shape[1]).astype(str).astype(object)
    for row in (counts[[d]] for d in range(counts.shape[0])):
        if row.nnz:
            peer.add_doc(words[rng.permutation(np.repeat(row.indices, row.data))].tolist())
    peer.train(0, workers=1)
    return peer


def _topics_of(peer: Any, topics: list[int]) -> np.ndarray:
    in_our_order = np.argsort([int(word) for word in peer.used_vocabs])
    return np.array([peer.get_topic_word_dist(k) for k in topics], float)[:, in_our_order]


def _sweep(chain: FlatChain, n_sweeps: int) -> None:
    for _ in range(n_sweeps):
        chain.sweep(1.0)


def lda_sweeps(data: Path) -> Iterator[Row]:
    """One chain of classic LDA on the 1,740 NIPS papers, with alpha = 0.1 and eta = 0.01 fixed.
    Both tools start from uniformly random topics, and only the sweeps are timed. *Fit* is the
    log probability of the words and their topics at the end, for each token."""
    import tomotopy

    counts = read_documents(data / "text" / "docword.nips.txt.gz").counts
    counts = counts[:, np.flatnonzero(counts.sum(axis=0))]  # the peer knows only words in use
    n_tokens, rng = counts.sum(), np.random.default_rng(0)
    load_kernels(LDA, np.eye(3), n_topics=2, classic=True)
    for k in (20, 100, 500):
        peer = _with_documents(tomotopy.LDAModel(k=k, alpha=ALPHA, eta=ETA, seed=1), counts)
        peer.optim_interval = 0
        priors = {"alpha": np.full(k, ALPHA), "eta": ETA, "gamma": 1.0, "unseen": 0.0}
        sampler = FlatSampler(counts, Options(k, ALPHA, ETA, None))
        chain = sampler.open(priors | {"z": rng.integers(k, size=n_tokens)}, rng)
        jobs = partial(_sweep, chain), partial(peer.train, workers=1)
        turns = [
            [measure(partial(job, SWEEPS_A_TURN))[0].seconds for job in jobs] for _ in range(TURNS)
        ]
        seconds = np.sum(turns, axis=0).tolist()
        ours = Run(seconds[0], score=float(chain.log_likelihood() / n_tokens))
        theirs = Run(seconds[1], score=peer.ll_per_word)
        work = f"{TURNS * SWEEPS_A_TURN} sweeps of classic LDA, {k} topics"
        yield Race(work, ours, "tomotopy", theirs, "fit")


def _abstracts(data: Path) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Those to fit, and every tenth, in the words that the first have."""
    counts = read_documents(data / "text" / "docword.psychreview.txt").counts
    held_out = np.arange(counts.shape[0]) % 10 == 0
    counts = counts[:, np.flatnonzero(counts[~held_out].sum(axis=0))]
    return counts[~held_out], counts[held_out]


def lda_abstracts(data: Path) -> Iterator[Row]:
    """One chain of 600 sweeps with 50 topics on Psychological Review, where both tools learn alpha.
    Perplexity is that of every tenth abstract, held out, under each tool's last draw, by the same
    particle filter. Latentia's time includes its summaries."""
    import tomotopy

    (training, unseen), k, n_sweeps = _abstracts(data), 50, 600

    def last_draw(model: LDA) -> float:
        chain = model._sampler().open(model._run.chains[0].state, np.random.default_rng(0))
        return perplexity(unseen, settle(chain, 0)[0].with_unseen())

    load_kernels(LDA, training, n_topics=k, classic=True)
    ours = scored(lambda: LDA(n_topics=k, n_sweeps=n_sweeps, **ONE_CHAIN).fit(training), last_draw)
    peer = _with_documents(tomotopy.LDAModel(k=k, seed=1), training)
    theirs = scored(
        lambda: peer.train(n_sweeps, workers=1),
        lambda _: perplexity(unseen, TopicSet.flat(_topics_of(peer, [*range(k)]), peer.alpha)),
    )
    yield Race("Classic LDA of abstracts", ours, "tomotopy", theirs, "perplexity")


def _tree_of(peer: Any) -> TopicSet:
    nodes = sorted(filter(peer.is_live_topic, range(peer.k)), key=peer.level)
    parents = np.array([-1, *(nodes.index(peer.parent_topic(k)) for k in nodes[1:])])
    sizes = np.array([peer.num_docs_of_topic(k) for k in nodes])
    alpha = np.array(peer.alpha, dtype=float)
    return topic_set(_topics_of(peer, nodes), parents, sizes, alpha, peer.gamma)


def tree_abstracts(data: Path) -> Iterator[Row]:
    """One chain of 150 sweeps at depth 3 with eta = 0.1, on the same abstracts and scored in the
    same way. Latentia's time includes its start and its summaries. With its default gamma tomotopy
    grows only a few nodes, so it is given the gamma and alpha that Latentia learned."""
    import tomotopy

    (training, unseen), n_sweeps = _abstracts(data), 150
    load_kernels(HierarchicalLDA, training[:100], classic=True)
    model = HierarchicalLDA(eta=TREE_ETA, n_sweeps=n_sweeps, **ONE_CHAIN)
    ours = measure(lambda: model.fit(training))[0]
    learned = model._run.chains[0].state
    priors = {"alpha": learned["alpha"].tolist(), "gamma": learned["gamma"], "eta": TREE_ETA}
    peer = _with_documents(tomotopy.HLDAModel(depth=3, seed=1, **priors), training)
    theirs = measure(lambda: peer.train(n_sweeps, workers=1))[0]
    trees = model._topic_sets()[0], _tree_of(peer)
    ours, theirs = (
        replace(run, score=float(perplexity(unseen, tree)))
        for run, tree in zip((ours, theirs), trees, strict=True)
    )
    note = "{} nodes against {}".format(*(len(tree.paths) for tree in trees))
    yield Race("A classic tree of abstracts", ours, "tomotopy", theirs, "perplexity", note)


BENCHMARKS = (lda_sweeps, lda_abstracts, tree_abstracts)
