"""The baseline is `benchmarks/numpy_ibp.py`: collapsed Gibbs sampling in plain NumPy, with Z'Z
and Z'X kept up to date. Both samplers run on one thread, at the four features of `blocks.npz`. Our
sweep also has a background, moves on whole features and hyperparameter updates; the baseline's has
none of these. The other lines are whole fits with default options. The scenes' memory is the peak
of the arrays allocated, the images included. For imputation, a tenth of the cells are hidden in 400
of scikit-learn's digits and in 600 people's ratings (bfi); the values are continuous, and the
error is the root mean square. The largest table is fitted on one thread, beside scikit-learn's
FastICA, which is told the number of features.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import FastICA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

from benchmarks import numpy_ibp
from benchmarks.defaults import on_one_thread
from benchmarks.harness import (
    SEEDS,
    Result,
    at_least,
    at_most,
    growth,
    peak_megabytes,
    race,
    sweeps_job,
    timed,
)
from latentia import LatentFeatures
from latentia.datasets import make_features, make_scenes
from latentia.inference.matching import overlaps

TITLE = "Latent features"
OVERLAP = "overlap with the true features"


def _fit(X, seed=0, **options):
    return LatentFeatures(random_state=seed, verbose=False, **options).fit(X)


def _overlap(model, Z) -> float:
    """Jaccard's, with a spare or missing feature scoring 0."""
    found = overlaps(Z, model.features_)
    return float(found.max(axis=1, initial=0).sum() / max(found.shape))


def compile_kernels() -> None:
    _fit(make_features(30, 8, 2, random_state=0)[0], n_sweeps=6, n_chains=1)


def _against_numpy(data: Path) -> Iterator[Result]:
    X = np.load(data / "images" / "blocks.npz")["X"].astype(float)
    ours, theirs = [], []
    for seed in SEEDS:
        model, rng = _fit(X, seed, n_sweeps=30, n_chains=1), np.random.default_rng(seed)
        given = (
            X - model.background_,
            model.features_,
            model.alpha_,
            model.sigma_x_,
            model.sigma_a_,
        )
        with threadpool_limits(1):
            ours.append(timed(sweeps_job(model, 1000))[0])
            theirs.append(1000 * timed(lambda g=given, r=rng: numpy_ibp.sweep(r, *g))[0])
    yield race("IBP on 1,000 x 36", "time of a sweep", ours, "plain NumPy", theirs, 200, "ms")


def _scenes() -> Iterator[Result]:
    work, times, found = "100 colour scenes of 320 x 240", [], []
    for seed in SEEDS:
        images, truth = make_scenes(random_state=seed)
        seconds, model = timed(lambda images=images, seed=seed: _fit(images, seed))
        times.append(seconds)
        found.append(_overlap(model, truth.features))
    yield at_most(work, "time of the fit", times, 10, "s")
    peak = peak_megabytes(lambda: _fit(images)) + images.nbytes / 2**20
    yield at_most(work, "peak memory", [peak], 1000, "MB")
    yield at_least(work, OVERLAP, found, 0.99)


def _imputation(data: Path) -> Iterator[Result]:
    ratings = pd.read_csv(data / "grouped" / "bfi.csv.gz").drop(columns="truth").dropna()
    for name, X in (("digits", load_digits().data[:400]), ("bfi", ratings.to_numpy(float)[:600])):
        hidden = np.random.default_rng(0).random(X.shape) < 0.1
        gappy = np.where(hidden, np.nan, X)
        ours, theirs, means = (
            float(np.sqrt(np.mean((filled - X)[hidden] ** 2)))
            for filled in (
                _fit(gappy, values="continuous").impute(gappy),
                IterativeImputer(random_state=0).fit_transform(gappy),
                np.nanmean(gappy, axis=0),
            )
        )
        peer = {"peer": "IterativeImputer", "theirs": [theirs]}
        note = f"the columns' means give {means:.2f}"
        yield Result(f"Missing cells of {name}", "error", "", [ours], **peer, note=note)


def _growth() -> Iterator[Result]:
    run = {"n_sweeps": 60, "n_chains": 1}
    models = {k: _fit(make_features(2000 * k, random_state=0)[0], **run) for k in (1, 10)}
    work = "LatentFeatures, 2,000 to 20,000 rows"
    yield from growth(f"{work}: sweeps", lambda scale: sweeps_job(models[scale], 20))


def _large() -> Iterator[Result]:
    work = "100,000 x 100, 10 features"
    rng = np.random.default_rng(0)
    Z = rng.random((100_000, 10)) < 0.25
    X = Z @ rng.normal(size=(10, 100)) + rng.normal(size=(100_000, 100))
    peer = on_one_thread(lambda: FastICA(10, random_state=0).fit(X))[0]
    seconds, model = on_one_thread(lambda: _fit(X, n_jobs=1))
    result = race(work, "CPU time of the fit", [seconds], "FastICA", [peer], 1 / 30)
    agreed = "agreed" if model.converged_ else "did not fully agree"
    result.note = f"the chains {agreed} after {model.diagnostics_['n_sweeps']} sweeps"
    yield result
    count = model.features_.shape[1]
    yield Result(work, "features found", "", [count], "10", count == 10)


def run(data: Path) -> Iterator[Result]:
    yield from _against_numpy(data)
    yield from _scenes()
    yield from _imputation(data)
    yield from _growth()
    yield from _large()
