"""Clusters, of tables and of streams."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import latentia
from benchmarks import real_tables
from benchmarks.harness import ARI, ONE_THREAD, load_kernels, reset_peak, scored
from benchmarks.local_cluster import two_workers
from benchmarks.rows import Growth, Job, Race, Row, Run, Traffic
from latentia import CRPMixture, StreamingMixture
from latentia.datasets import make_clusters

LATENTIA = (sys.executable, "-c", "from latentia.cli.main import main; raise SystemExit(main())")
IRIS = (
    "from sklearn.datasets import load_iris; from sklearn.mixture import GaussianMixture\n"
    "GaussianMixture(3).fit_predict(load_iris().data)"
)


def _command(*command: object, **environment: str) -> Run:
    reset_peak()  # which a child inherits
    began = time.perf_counter()
    process = subprocess.Popen(
        [*map(str, command)], stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = usage.ru_utime + usage.ru_stime
    return Run(seconds, time.perf_counter() - began, usage.ru_maxrss / 1024)


def example(data: Path) -> Iterator[Row]:
    """The whole command, beside a script that imports scikit-learn and fits a `GaussianMixture`
    to the same irises. Both may use every core."""
    commands = (*LATENTIA, "cluster", "--example", "--quiet"), (sys.executable, "-c", IRIS)
    ours, theirs = ([_command(*command) for _ in range(2)][-1] for command in commands)
    yield Race("`latentia cluster --example`", ours, "scikit-learn", theirs)


def tables(data: Path) -> Iterator[Row]:
    """The 19 tables of `grouped/`, beside scikit-learn's `GaussianMixture` with the covariance and
    the number of clusters chosen by BIC (up to 9, or 20 where there are more groups). Times are
    totals and scores are means. These tables helped to tune the defaults."""
    every = real_tables.print_table(data, seed=0)
    ours = Run(float(every["seconds"].sum()), score=float(every["Ours"].mean()))
    theirs = Run(float(every["peer seconds"].sum()), score=float(every["By BIC"].mean()))
    yield Race(f"Clusters of {len(every)} real tables", ours, "mixtures by BIC", theirs, ARI)


def gaussians(data: Path) -> Iterator[Row]:
    """`make_clusters` with 10 reals and 20 clusters, beside scikit-learn's
    `BayesianGaussianMixture` with 30 components."""
    runs = []
    for n_rows in (10_000, 100_000):
        X, truth = make_clusters(n_rows, 20, n_reals=10, random_state=0)
        load_kernels(CRPMixture, X[:500])
        score = partial(adjusted_rand_score, truth)
        runs.append(scored(lambda X=X: CRPMixture(**ONE_THREAD).fit(X).labels_, score))
    yield Growth("Clusters, from 10,000 generated rows", *runs, ARI)
    peer = BayesianGaussianMixture(n_components=30, random_state=0)
    theirs = scored(lambda: peer.fit_predict(X), score)
    yield Race("Clusters of 100,000 generated rows", runs[1], "scikit-learn", theirs, ARI)


def visitors(data: Path) -> Iterator[Row]:
    """The whole of `latentia cluster` on every core, from MSNBC's compressed log to the printed
    answer. If `EARLIER_SOURCE` names the `src` folder of an earlier release, that runs too."""

    def cluster(**environment: str) -> Run:
        command, folder = (*LATENTIA, "cluster", "--seed", 0, "--quiet"), data / "counts"
        # A log of this size takes the sharded sampler, which only the same log will compile.
        _command(
            *command, folder / "msnbc990928.seq.gz", "--sweeps", 2, "--chains", 1, **environment
        )
        return _command(*command, folder / "msnbc990928.seq.gz", **environment)

    ours, note = cluster(), ""
    if earlier := os.environ.get("EARLIER_SOURCE"):
        ratio = ours.seconds / cluster(PYTHONPATH=earlier).seconds
        note = f"in {ratio:.0%} of the earlier release's CPU time"
    yield Job("Clusters of 989,818 visitors", ours, note=note)


def _stream_growth(work: str, n_rows: int, **options: int) -> Growth:
    runs = []
    for n in (n_rows, 10 * n_rows):
        X, truth = make_clusters(n, 10, random_state=0)
        stream = partial(StreamingMixture, random_state=0, verbose=False, **options)
        stream().fit(X[:200])
        runs.append(
            scored(
                lambda X=X, stream=stream: stream().fit(X).labels_,
                lambda labels, truth=truth: adjusted_rand_score(truth[-len(labels) :], labels),
            )
        )
    return Growth(f"{work}, from {n_rows:,} rows", *runs, ARI)


def cluster_stream(data: Path) -> Iterator[Row]:
    """`make_clusters` with 4 reals and 10 clusters. With `window=2000`, only the rows that are
    still kept are scored."""
    yield _stream_growth("A stream's clusters", 5_000)
    yield _stream_growth("The same with a window", 20_000, window=2000)


def one_pass(data: Path) -> Iterator[Row]:
    """`StreamingMixture` beside `CRPMixture` on the 16 yes/no answers of NLTCS. The score is the
    mean log probability of its 3,236 test rows."""
    train, test = (latentia.read(data / f"binary/nltcs_{s}.csv.gz") for s in ("train", "test"))
    stream = partial(StreamingMixture, random_state=0, verbose=False)
    stream().fit(train[:200])
    load_kernels(CRPMixture, train[:200])
    ours, theirs = (
        scored(partial(model.fit, train), lambda fitted: fitted.score(test))
        for model in (stream(), CRPMixture(**ONE_THREAD))
    )
    yield Race("A stream of 16,181 people", ours, "its batch sampler", theirs, "log probability")


def rows_on_workers(data: Path) -> Iterator[Row]:
    """`make_clusters` with 10 reals and 20 clusters, in four Parquet files on two workers."""
    table = make_clusters(100_000, 20, n_reals=10, random_state=0)[0]
    with tempfile.TemporaryDirectory() as folder, two_workers() as client:
        for part in range(4):
            table[part::4].to_parquet(Path(folder) / f"{part}.parquet")
        model = CRPMixture(n_sweeps=3, n_chains=1, scheduler=client, **ONE_THREAD).fit(folder)
        sampler = model._sampler()
        chain = sampler.open(model._run.chains[0].state, np.random.default_rng(0))
        before = sampler.shards.bytes_sent
        for _ in range(10):
            chain.sweep(1.0)
        yield Traffic("Clusters of 100,000 rows", (sampler.shards.bytes_sent - before) / 10)


BENCHMARKS = (example, tables, gaussians, visitors, cluster_stream, one_pass, rows_on_workers)
