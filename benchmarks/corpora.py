"""Whole runs from strings, at default settings and seed 0, in CPU time. *Posts*: 20 Newsgroups, on
one thread, beside NMF of tf-idf weights, which is told the 20 groups; both times include cutting
the text. A tenth is the first 1,882 posts. *Generated documents* average 12 words of 20,000,
from one of 40 topics and a background, and are fitted on two threads. Each of those runs has a
process of its own, whose peak memory includes the strings. *On workers*: 100,000 such documents in
four partitions, and one chain; the bytes are all that pass through the client."""

import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score

from benchmarks.defaults import by_nmf, scored
from benchmarks.harness import MAX_GROWTH, Result, at_most, race, timed_with_resident_peak
from latentia import LDA, HierarchicalLDA

TITLE = "Large corpora"
N_WORDS, N_TOPICS = 20_000, 40


class Run(NamedTuple):
    seconds: float
    megabytes: float
    index: float  # adjusted Rand


def compile_kernels() -> None:
    texts = generated(100)[0]
    for model in (LDA, HierarchicalLDA):
        model(n_sweeps=10, n_chains=1, verbose=False).fit(texts)


def generated(n: int) -> tuple[list[str], NDArray[np.int64]]:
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


def posts(path: Path, n: int | None = None) -> tuple[list[str], NDArray[np.int64]]:
    table = pd.read_csv(path, nrows=n)
    return table["text"].tolist(), pd.factorize(table["truth"])[0]


def _fit(model: LDA | HierarchicalLDA, read: Callable, *arguments: object) -> Run:
    warnings.simplefilter("ignore")
    texts, truth = read(*arguments)
    began = time.process_time()
    megabytes = timed_with_resident_peak(lambda: model.fit(texts))[1]
    seconds = time.process_time() - began
    found = model.document_topics_.argmax(axis=1) if isinstance(model, LDA) else model.paths_[:, 1]
    return Run(seconds, megabytes, adjusted_rand_score(truth, found))


def fit_apart(model: LDA | HierarchicalLDA, read: Callable, *arguments: object) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_fit, model, read, *arguments).result()


def beside_a_tenth(work: str, tenth: Run, whole: Run) -> Iterator[Result]:
    for place, measure, unit in ((0, "time", "s"), (1, "peak memory", "MB")):
        small, large = tenth[place], whole[place]
        result = at_most(work, f"growth of {measure}", [large / small], MAX_GROWTH, "times")
        result.note = f"{small:,.0f} to {large:,.0f} {unit}"
        yield result
    target = f"no worse than on a tenth, {tenth.index:.3f}"
    yield Result(work, "adjusted Rand index", "", [whole.index], target, whole.index >= tenth.index)


def newsgroups(path: Path) -> Iterator[Result]:
    texts, truth = posts(path)
    for name, kind, limit in (("flat topics", LDA, 3), ("a tree", HierarchicalLDA, 4)):
        peer = scored(lambda: by_nmf(texts, 20), truth)[0]
        model, work = kind(n_jobs=1, random_state=0, verbose=False), f"18,821 posts, as {name}"
        tenth, whole = (fit_apart(model, posts, path, n) for n in (len(texts) // 10, None))
        yield race(work, "CPU time", [whole.seconds], "NMF", [peer], 1 / limit)
        yield from beside_a_tenth(work, tenth, whole)


def a_million() -> Iterator[Result]:
    model, work = LDA(n_jobs=2, random_state=0, verbose=False), "A million generated documents"
    tenth, whole = (fit_apart(model, generated, n) for n in (100_000, 1_000_000))
    yield Result(work, "CPU time of flat topics", "s", [whole.seconds])
    yield at_most(work, "peak memory", [whole.megabytes], 4096, "MB")
    yield from beside_a_tenth(work, tenth, whole)


def on_workers() -> Iterator[Result]:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    texts = dd.from_pandas(pd.Series(generated(100_000)[0]), npartitions=4)
    place = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **place) as cluster, Client(cluster) as client:
        model, rng = LDA(scheduler=client, verbose=False), np.random.default_rng(0)
        model.notices_ = []
        model._prepare(texts)
        sampler = model._sampler()
        chain = sampler.open(sampler.start(rng, 0), rng)
        before = chain.pool.bytes_sent
        chain.sweep(1.0)
        sent = (chain.pool.bytes_sent - before) / 2**20
    note = f"{chain.counts.nnz:,} pairs of a word and a topic in use"
    yield Result("100,000 documents on workers", "sent in a sweep", "MB", [sent], note=note)


def run(data: Path) -> Iterator[Result]:
    yield from newsgroups(data / "large" / "newsgroups.csv.gz")
    yield from a_million()
    yield from on_workers()
