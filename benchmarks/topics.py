"""Flat topics and trees of topics, from strings and at default settings."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import ARI, ONE_THREAD, load_kernels, scored, together
from benchmarks.local_cluster import two_workers
from benchmarks.peers import by_nmf
from benchmarks.rows import Growth, Job, Race, Row, Run, Traffic
from latentia import LDA, HierarchicalLDA

N_WORDS, N_TOPICS = 20_000, 40


def _generated(n: int) -> tuple[list[str], NDArray[np.int64]]:
    """Short documents, and their topics."""
    rng, syllables = np.random.default_rng(0), [*map("".join, product("bdgkpvz", "aiou"))]
    words = np.array([*map("".join, islice(product(syllables, repeat=3), N_WORDS))], object)
    truth, lengths = rng.integers(N_TOPICS, size=n), 2 + rng.poisson(10, n)
    sources = np.where(rng.random(lengths.sum()) < 0.3, N_TOPICS, np.repeat(truth, lengths))
    zipf, tokens = 1 / (np.arange(N_WORDS) + 5), np.empty(len(sources), np.int32)
    for k in range(N_TOPICS + 1):
        tokens[sources == k] = rng.choice(
            N_WORDS, np.sum(sources == k), p=rng.permutation(zipf) / zipf.sum()
        )
    ends = np.cumsum(lengths)
    return [" ".join(words[tokens[a:b]]) for a, b in zip(ends - lengths, ends, strict=True)], truth


def _labelled(path: Path) -> tuple[list[str], NDArray[np.int64]]:
    table = pd.read_csv(path)
    return table["text"].fillna("").tolist(), pd.factorize(table["truth"])[0]


def _flat(texts: list[str], truth: NDArray[np.int64], k: int = 0, **options: object) -> Run:
    """Documents go to their leading topic, or to one of k groups of topics."""

    def score(model: LDA) -> float:
        labels = model.cut(k) if k else model.document_topics_.argmax(axis=1)
        return adjusted_rand_score(truth, labels)

    return scored(lambda: LDA(**ONE_THREAD | options).fit(texts), score)


def _tree(texts: list[str], truth: NDArray[np.int64]) -> Run:
    return scored(
        lambda: HierarchicalLDA(**ONE_THREAD).fit(texts).paths_[:, 1],
        partial(adjusted_rand_score, truth),
    )


def _nmf(texts: list[str], truth: NDArray[np.int64]) -> Run:
    return scored(lambda: by_nmf(texts, len(set(truth))), partial(adjusted_rand_score, truth))


def _load_kernels() -> None:
    for estimator in (LDA, HierarchicalLDA):
        load_kernels(estimator, _generated(100)[0])


def corpora(data: Path) -> Iterator[Row]:
    """The 4 corpora of `corpora/`, beside scikit-learn's NMF of tf-idf weights, which is told the
    number of sections. Flat topics are cut to that number, and a tree is scored by its first level.
    Times include cutting the text and are totals; scores are means. These corpora helped to tune
    the defaults."""
    _load_kernels()
    flat, trees, theirs = [], [], []
    for texts, truth in map(_labelled, sorted((data / "corpora").glob("*.csv.gz"))):
        flat.append(_flat(texts, truth, len(set(truth))))
        trees.append(_tree(texts, truth))
        theirs.append(_nmf(texts, truth))
    for name, runs in (("Flat topics", flat), ("Trees", trees)):
        yield Race(f"{name} of 4 real corpora", together(runs), "NMF", together(theirs), ARI)


def posts(data: Path) -> Iterator[Row]:
    """20 Newsgroups, beside NMF of tf-idf weights, which is told the 20 groups. A post is scored
    by its leading topic, or by its branch at the first level. Times include cutting the text. The
    smaller runs take the first tenth."""
    _load_kernels()
    texts, truth = _labelled(data / "large" / "newsgroups.csv.gz")
    theirs, n = _nmf(texts, truth), len(texts) // 10
    for name, fit in (("Flat topics", _flat), ("A tree", _tree)):
        tenth, whole = fit(texts[:n], truth[:n]), fit(texts, truth)
        yield Race(f"{name} of {len(texts):,} posts", whole, "NMF", theirs, ARI)
        yield Growth(f"{name}, from {n:,} posts", tenth, whole, ARI)


def million_documents(data: Path) -> Iterator[Row]:
    """Generated documents average 12 words of 20,000, from one of 40 topics and a background. They
    are fitted from strings on two threads, with the progress bar."""
    load_kernels(LDA, _generated(100)[0])
    tenth, whole = (_flat(*_generated(n), n_jobs=2, verbose=True) for n in (10**5, 10**6))
    yield Job("Flat topics of a million short documents", whole, ARI)
    yield Growth("Flat topics, from 100,000 short documents", tenth, whole, ARI)


def documents_on_workers(data: Path) -> Iterator[Row]:
    """The same kind of documents, in four partitions on two workers."""
    import dask.dataframe as dd

    texts = dd.from_pandas(pd.Series(_generated(100_000)[0]), npartitions=4)
    with two_workers() as client:
        model, rng = LDA(scheduler=client, verbose=False), np.random.default_rng(0)
        model.notices_ = []
        model._prepare(texts)
        sampler = model._sampler()
        chain = sampler.open(sampler.start(rng, 0), rng)
        before = chain.pool.bytes_sent
        chain.sweep(1.0)
        pairs = f"{chain.counts.nnz:,} pairs of a word and a topic in use"
        work = f"Flat topics of 100,000 short documents, with {pairs}"
        yield Traffic(work, chain.pool.bytes_sent - before)


BENCHMARKS = (corpora, posts, million_documents, documents_on_workers)
