"""Nothing is tuned in these runs, which have one seed each. *Real tables*: the 19 of `grouped/`, on
one thread, beside scikit-learn's `GaussianMixture` with the covariance and the number (up to 9, or
20 where there are more groups) chosen by BIC. *Real corpora*: the 4 of `corpora/`, on one thread,
beside NMF of tf-idf weights, which is told the number of sections; flat topics are cut to that
number, and the tree's first level is not. *Gaussians*: `make_clusters` with 20 clusters, on one
thread, beside `BayesianGaussianMixture` with 30 components. *The example*: beside a script that
imports scikit-learn and fits a `GaussianMixture` to the same irises. *MSNBC*: the whole command,
from the compressed log to the printed answer."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.harness import Result, at_most, race, timed
from benchmarks.mixture import fit, gaussians
from latentia import LDA, HierarchicalLDA

TITLE = "Default runs"

LATENTIA = str(Path(sys.executable).with_name("latentia"))
ONE_THREAD = {"n_jobs": 1, "random_state": 0, "verbose": False}
IRIS = (
    "from sklearn.datasets import load_iris; from sklearn.mixture import GaussianMixture\n"
    "GaussianMixture(3).fit_predict(load_iris().data)"
)


def compile_kernels() -> None:
    subprocess.run([LATENTIA, "compile", "cluster", "topics"], capture_output=True, check=True)


def on_one_thread(job: Callable[[], object]) -> tuple[float, object]:
    """CPU seconds, and what the job returned."""
    with threadpool_limits(1):
        began = time.process_time()
        value = job()
        return time.process_time() - began, value


def standardised(table: pd.DataFrame):
    numbers = table.select_dtypes("number").loc[:, lambda t: t.std() > 0]
    Z = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    if len(words := table.select_dtypes(exclude="number").columns):
        Z = Z.join(pd.get_dummies(table[words].astype("string")))
    return Z.to_numpy(float)


def by_bic(table: pd.DataFrame, most: int):
    Z = standardised(table)
    fits = (
        GaussianMixture(k, covariance_type=shape, random_state=0).fit(Z)
        for shape in ("full", "tied", "diag", "spherical")
        for k in range(1, most + 1)
    )
    return min(fits, key=lambda fitted: fitted.bic(Z)).predict(Z)


def by_nmf(texts: list[str], k: int):
    is_spaced = sum(text.count(" ") for text in texts) > 3 * len(texts)
    words = {"stop_words": "english"} if is_spaced else {"analyzer": "char", "ngram_range": (1, 2)}
    weights = TfidfVectorizer(min_df=3, max_df=0.3, sublinear_tf=True, **words).fit_transform(texts)
    return NMF(k, init="nndsvda", max_iter=400, random_state=0).fit_transform(weights).argmax(1)


def beside(
    work: str, peer: str, factor: float | None, ours: list, theirs: list
) -> Iterator[Result]:
    """Each list has the CPU seconds and the adjusted Rand index of each data set."""
    (seconds, scores), (peer_seconds, peer_scores) = (zip(*r, strict=True) for r in (ours, theirs))
    if factor:
        yield race(work, "CPU time", [sum(seconds)], peer, [sum(peer_seconds)], factor)
    else:
        yield Result(work, "CPU time", "s", [sum(seconds)], peer=peer, theirs=[sum(peer_seconds)])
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


def real_corpora(data: Path) -> Iterator[Result]:
    trees, flat, theirs = [], [], []
    for path in sorted((data / "corpora").glob("*.csv.gz")):
        table = pd.read_csv(path)
        texts, truth, k = table.text.fillna("").tolist(), table.truth, table.truth.nunique()
        trees.append(
            scored(lambda X=texts: HierarchicalLDA(**ONE_THREAD).fit(X).paths_[:, 1], truth)
        )
        flat.append(scored(lambda X=texts, k=k: LDA(**ONE_THREAD).fit(X).cut(k), truth))
        theirs.append(scored(lambda X=texts, k=k: by_nmf(X, k), truth))
    yield from beside("4 real corpora, as trees", "NMF", None, trees, theirs)
    yield from beside("4 real corpora, as flat topics", "NMF", None, flat, theirs)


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

    ours = seconds(LATENTIA, "cluster", "--example")
    theirs = seconds(sys.executable, "-c", IRIS)
    yield race("`latentia cluster --example`", "time", ours, "scikit-learn", theirs, 1 / 1.5)


def whole_log(data: Path) -> Iterator[Result]:
    work, log = "989,818 MSNBC visitors", data / "counts" / "msnbc990928.seq.gz"
    command = [LATENTIA, "cluster", log, "--seed", "0"]
    seconds, _ = timed(lambda: subprocess.run(command, capture_output=True, check=True))
    yield at_most(work, "time", [seconds], 180, "s")
    kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss  # of the largest child
    yield at_most(work, "peak memory", [kilobytes / 1024], 2048, "MB")


def run(data: Path) -> Iterator[Result]:
    yield from real_tables(data)
    yield from real_corpora(data)
    yield from large_table()
    yield from the_example()
    yield from whole_log(data)
