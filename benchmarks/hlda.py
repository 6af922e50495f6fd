"""Beside tomotopy, the classic model, as the peer has it: one thread each, depth 3, eta = 0.1, and
every tenth document held out. Ours runs one chain, whose time includes its start and its summaries;
tomotopy then gets at least as long. With its default gamma tomotopy grows only a few nodes, so it
is given the gamma and alpha that ours learned, which yields a tree of like size and a better score.
Sweeps are timed at the end of those runs; ours includes its subtree, split and merge moves.
Perplexity is that of the last tree of each, new branches included, by the same particle filter.
NIPS is run with one seed. Growth is that of the default model.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import SEEDS, Result, growth, race, summary_job, sweeps_job, timed
from benchmarks.lda import CLASSIC, ONE_CHAIN, token_lists
from latentia import HierarchicalLDA
from latentia.data.readers.documents import read_documents
from latentia.datasets import make_topic_tree
from latentia.models.topics.heldout import TopicSet, perplexity
from latentia.models.topics.tree.predict import topic_set

TITLE = "Hierarchical LDA"
ETA = 0.1


def compile_kernels() -> None:
    for run in (CLASSIC, ONE_CHAIN):
        HierarchicalLDA(n_sweeps=10, **run).fit(X := np.eye(20)).partial_fit(X).score(X)


def run(data: Path) -> Iterator[Result]:
    abstracts = read_documents(data / "text" / "docword.psychreview.txt").counts
    yield from _beside_tomotopy("Psychological Review", abstracts, SEEDS, 150, 20)
    papers = read_documents(data / "text" / "docword.nips.txt.gz").counts
    yield from _beside_tomotopy("NIPS", papers, SEEDS[:1], 10, 1)
    models = {
        scale: HierarchicalLDA(n_sweeps=30, random_state=0, **ONE_CHAIN).fit(
            make_topic_tree(1000 * scale, random_state=0)[0]
        )
        for scale in (1, 10)
    }
    work = "hLDA, planted tree, 1,000 and 10,000 documents"
    yield from growth(f"{work}: sweeps", lambda scale: sweeps_job(models[scale], 10))
    yield from growth(f"{work}: summaries", lambda scale: summary_job(models[scale]))


def _peer(counts: sparse.csr_array, like: dict[str, Any], seconds: float, seed: int) -> Any:
    import tomotopy

    options = {"alpha": like["alpha"].tolist(), "gamma": like["gamma"], "eta": ETA}
    peer = tomotopy.HLDAModel(depth=3, seed=seed + 1, **options)
    for words in token_lists(counts):
        peer.add_doc(words)
    while seconds > 0:
        seconds -= timed(lambda: peer.train(max(1, peer.global_step // 10), workers=1))[0]
    return peer


def _tree_of(peer: Any) -> TopicSet:
    nodes = sorted(filter(peer.is_live_topic, range(peer.k)), key=peer.level)
    in_our_order = np.argsort([int(word) for word in peer.used_vocabs])
    topics = np.array([peer.get_topic_word_dist(k) for k in nodes], dtype=float)[:, in_our_order]
    parents = np.array([-1, *(nodes.index(peer.parent_topic(k)) for k in nodes[1:])])
    sizes = np.array([peer.num_docs_of_topic(k) for k in nodes])
    return topic_set(topics, parents, sizes, np.array(peer.alpha, dtype=float), peer.gamma)


def _beside_tomotopy(
    name: str, counts: sparse.csr_array, seeds: tuple[int, ...], n_sweeps: int, n_timed: int
) -> Iterator[Result]:
    held_out = np.arange(counts.shape[0]) % 10 == 0
    counts = counts[:, np.flatnonzero(counts[~held_out].sum(axis=0))]  # all that the peer knows
    times, scores, nodes = [], [], []
    for seed in seeds:
        model = HierarchicalLDA(eta=ETA, n_sweeps=n_sweeps, random_state=seed, **CLASSIC)
        seconds = timed(lambda model=model: model.fit(counts[~held_out]))[0]
        peer = _peer(counts[~held_out], model._run.chains[0].state, seconds, seed)
        trees = [model._topic_sets()[0], _tree_of(peer)]
        scores.append([perplexity(counts[held_out], tree) for tree in trees])
        nodes.append([len(tree.paths) for tree in trees])
        jobs = [sweeps_job(model, n_timed), lambda peer=peer: peer.train(n_timed, workers=1)]
        times.append([1000 * timed(job)[0] / n_timed for job in jobs])

    work, note = f"hLDA on {name}", "{:.0f} nodes against {:.0f}".format(*np.median(nodes, axis=0))
    ours, theirs = np.transpose(times).tolist()
    yield race(work, "time per sweep", ours, "tomotopy", theirs, 2, unit="ms", note=note)
    ours, theirs = np.transpose(scores).tolist()
    met = bool(np.median(ours) < np.median(theirs))
    yield Result(
        work, "held-out perplexity in equal time", "", ours, "lower", met, "tomotopy", theirs
    )
