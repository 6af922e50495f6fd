"""The models of overlapping sets: latent features, hidden causes and additive clustering."""

import gzip
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.decomposition import NMF, FastICA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.preprocessing import MultiLabelBinarizer

import latentia
from benchmarks.harness import ONE_THREAD, OVERLAP, load_kernels, measure, scored
from benchmarks.rows import Growth, Job, Race, Row, Run
from latentia import AdditiveClustering, HiddenCauses, LatentFeatures, StreamingFeatures
from latentia.datasets import make_blocks, make_causes, make_scenes, make_similarities
from latentia.inference.matching import overlaps


def _overlap(planted: NDArray[np.bool_], found: NDArray[np.bool_]) -> float:
    """Jaccard's, with a spare or missing set scoring 0."""
    pairs = overlaps(planted, found)
    return float(pairs.max(axis=1, initial=0).sum() / max(pairs.shape))


def _recovery(estimator: type, X: NDArray, planted: NDArray[np.bool_]) -> Run:
    return scored(lambda: estimator(**ONE_THREAD).fit(X).features_, partial(_overlap, planted))


def _growth(work: str, estimator: type, make: Callable, sizes: tuple[int, int]) -> Growth:
    """`make` gives data of a size, and then the planted sets."""
    load_kernels(estimator, make(sizes[0])[0])
    return Growth(work, *(_recovery(estimator, *make(size)[:2]) for size in sizes), OVERLAP)


def large_features(data: Path) -> Iterator[Row]:
    """Generated rows of 100 columns have each of 10 features with probability 0.25. Features and
    noise are standard normal. scikit-learn's `FastICA` is told the number."""
    rng = np.random.default_rng(0)
    Z = rng.random((100_000, 10)) < 0.25
    X = Z @ rng.normal(size=(10, 100)) + rng.normal(size=(100_000, 100))
    work = "Features, from 10,000 generated rows"
    yield (growth := _growth(work, LatentFeatures, lambda n: (X[:n], Z[:n]), (10_000, 100_000)))
    theirs = measure(lambda: FastICA(10, random_state=0).fit(X))[0]
    yield Race("Features of 100,000 generated rows", Run(growth.large.seconds), "FastICA", theirs)


def scenes(data: Path) -> Iterator[Row]:
    """`make_scenes`, at 320 × 240 pixels."""
    images, truth = make_scenes(random_state=0)
    load_kernels(LatentFeatures, images[:20])
    run = _recovery(LatentFeatures, images, truth.features)
    yield Job("Features of 100 colour images", run, OVERLAP)


def _imputation(name: str, X: NDArray[np.float64]) -> Race:
    hidden = np.random.default_rng(0).random(X.shape) < 0.1
    gappy = np.where(hidden, np.nan, X)

    def error(filled: NDArray[np.float64]) -> float:
        return np.sqrt(np.mean((filled - X)[hidden] ** 2))

    load_kernels(LatentFeatures, gappy, values="continuous")
    model = LatentFeatures(values="continuous", **ONE_THREAD)
    ours = scored(lambda: model.fit(gappy).impute(gappy), error)
    theirs = scored(lambda: IterativeImputer(random_state=0).fit_transform(gappy), error)
    note = f"column means {error(np.nanmean(gappy, axis=0)):.2f}"
    return Race(f"Missing cells of {name}", ours, "IterativeImputer", theirs, "error", note)


def missing_cells(data: Path) -> Iterator[Row]:
    """A tenth of the cells are hidden in 400 of scikit-learn's digits and in 600 people's ratings
    (bfi), and filled by `LatentFeatures(values="continuous")`. The error is the root mean square.
    """
    ratings = pd.read_csv(data / "grouped" / "bfi.csv.gz").drop(columns="truth").dropna()
    yield _imputation("digits", load_digits().data[:400])
    yield _imputation("ratings", ratings.to_numpy(float)[:600])


def feature_stream(data: Path) -> Iterator[Row]:
    """The 6 × 6 images of `make_blocks`."""
    stream, runs = partial(StreamingFeatures, random_state=0, verbose=False), []
    for n_images in (1000, 10_000):
        images, truth = make_blocks(n_images, random_state=0)
        stream().fit(images[:100])
        score = partial(_overlap, truth.features)
        runs.append(scored(lambda images=images: stream().fit(images).features_, score))
    yield Growth("A stream's features, from 1,000 images", *runs, OVERLAP)


def baskets(data: Path) -> Iterator[Row]:
    """Grocery baskets of 169 items, beside 200 steps of scikit-learn's NMF with 10 parts and the
    Kullback-Leibler loss."""
    lines = gzip.decompress((data / "binary/groceries.txt.gz").read_bytes()).decode().splitlines()
    X = MultiLabelBinarizer().fit_transform([line.split(",") for line in lines])
    nmf = NMF(10, beta_loss="kullback-leibler", solver="mu", init="nndsvda", tol=0, max_iter=200)
    load_kernels(HiddenCauses, X[:500])
    ours, theirs = (measure(partial(m.fit, X))[0] for m in (HiddenCauses(**ONE_THREAD), nmf))
    yield Race(f"Causes of {len(X):,} baskets", ours, "NMF", theirs)


def planted_causes(data: Path) -> Iterator[Row]:
    """`make_causes` with 24 signs and 5 causes."""
    make = partial(make_causes, n_signs=24, n_causes=5, random_state=0)
    yield _growth("Causes, from 2,000 cases", HiddenCauses, make, (2000, 20_000))


def planted_similarities(data: Path) -> Iterator[Row]:
    """`make_similarities` with 6 features. From 30 to 94 items is ten times the pairs."""
    make = partial(make_similarities, n_features=6, random_state=0)
    yield _growth("Similarities, from 435 pairs", AdditiveClustering, make, (30, 94))


def judgments(data: Path) -> Iterator[Row]:
    """The published matrices of `similarity/`. Additive clustering has no maintained peer in
    Python, so the answer is judged by how far a second seed moves any feature's probability."""

    def probabilities(model: AdditiveClustering) -> pd.Series:
        table = model.summary(exact=True)
        return table["probability"].set_axis(table["members"].map(" ".join))

    for name in ("numbers", "countries"):
        S = latentia.read(data / "similarity" / f"{name}.csv")
        other = AdditiveClustering(**ONE_THREAD | {"random_state": 1}).fit(S)
        run, model = measure(partial(AdditiveClustering(**ONE_THREAD).fit, S))
        gap = probabilities(model).sub(probabilities(other), fill_value=0).abs().max()
        yield Job(f"Similarities of {len(S)} {name}", run, note=f"seeds differ by {gap:.2f}")


BENCHMARKS = (
    large_features,
    scenes,
    missing_cells,
    feature_stream,
    baskets,
    planted_causes,
    planted_similarities,
    judgments,
)
