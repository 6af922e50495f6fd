"""Nothing is tuned in these runs, which have one seed each. *Real tables*: the 19 of `grouped/`, on
one thread, beside scikit-learn's `GaussianMixture` with the covariance and the number (up to 9, or
20 where there are more groups) chosen by BIC. *Gaussians*: `make_clusters` with 20 clusters, on one
thread, beside `BayesianGaussianMixture` with 30 components. *The example*: beside a script that
imports scikit-learn and fits a `GaussianMixture` to the same irises."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.harness import Result, race, timed
from benchmarks.mixture import compile_kernels, fit, gaussians

__all__ = ["compile_kernels", "run"]

TITLE = "Default runs"

IRIS = (
    "from sklearn.datasets import load_iris; from sklearn.mixture import GaussianMixture\n"
    "GaussianMixture(3).fit_predict(load_iris().data)"
)


def on_one_thread(job: Callable[[], object]) -> tuple[float, object]:
    """CPU seconds, and what the job returned."""
    with threadpool_limits(1):
        began = time.process_time()
        value = job()
        return time.process_time() - began, value


def by_bic(table: pd.DataFrame, most: int):
    numbers = table.select_dtypes("number").loc[:, lambda t: t.std() > 0]
    Z = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    if len(words := table.select_dtypes(exclude="number").columns):
        Z = Z.join(pd.get_dummies(table[words].astype("string")))
    Z = Z.to_numpy(float)
    fits = (
        GaussianMixture(k, covariance_type=shape, random_state=0).fit(Z)
        for shape in ("full", "tied", "diag", "spherical")
        for k in range(1, most + 1)
    )
    return min(fits, key=lambda fitted: fitted.bic(Z)).predict(Z)


def beside(work: str, peer: str, factor: float, ours: list, theirs: list) -> Iterator[Result]:
    """Each list has the CPU seconds and the adjusted Rand index of each data set."""
    (seconds, scores), (peer_seconds, peer_scores) = (zip(*r, strict=True) for r in (ours, theirs))
    yield race(work, "CPU time", [sum(seconds)], peer, [sum(peer_seconds)], factor)
    means = [[sum(each) / len(each)] for each in (scores, peer_scores)]
    yield Result(work, "adjusted Rand index", "", means[0], peer=peer, theirs=means[1])


def scored(job: Callable[[], object], truth) -> tuple[float, float]:
    seconds, labels = on_one_thread(job)
    return seconds, adjusted_rand_score(truth, labels)


def real_tables(data: Path) -> Iterator[Result]:
    ours, theirs = [], []
    for path in sorted((data / "grouped").glob("*.csv.gz")):
        table = pd.read_csv(path)
        truth = table.pop("truth")
        most = 9 if truth.nunique() < 9 else 20
        ours.append(scored(lambda X=table: fit(X, n_jobs=1).labels_, truth))
        theirs.append(scored(lambda X=table, most=most: by_bic(X, most), truth))
    yield from beside("19 real tables", "mixtures by BIC", 0.25, ours, theirs)


def large_table() -> Iterator[Result]:
    X, truth = gaussians(100_000)
    peer = BayesianGaussianMixture(n_components=30, random_state=0)
    ours = scored(lambda: fit(X, n_jobs=1).labels_, truth)
    theirs = scored(lambda: peer.fit_predict(X), truth)
    yield from beside("100,000 x 10 Gaussians", "scikit-learn", 10, [ours], [theirs])


def the_example() -> Iterator[Result]:
    def seconds(*command: str) -> list[float]:
        runs = [
            timed(lambda: subprocess.run(command, capture_output=True, check=True))
            for _ in range(4)
        ]
        return [took for took, _ in runs[1:]]  # the first may compile

    ours = seconds(str(Path(sys.executable).with_name("latentia")), "cluster", "--example")
    theirs = seconds(sys.executable, "-c", IRIS)
    yield race("`latentia cluster --example`", "time", ours, "scikit-learn", theirs, 1 / 1.5)


def run(data: Path) -> Iterator[Result]:
    yield from real_tables(data)
    yield from large_table()
    yield from the_example()
