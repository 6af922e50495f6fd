"""Filters run on one core, with 100 particles unless a line says otherwise. *NLTCS*: the baseline
is the same filter in plain NumPy with a loop over particles, on the same rows and priors, for
one seed; the held-out scores take no options. *A million rows*: `make_clusters` with 4 reals and 10
clusters, in ten batches, of which the second and the ninth are timed, and the third and the tenth
are weighed: the saved state, plus the most that the batch allocates."""

import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import latentia
from benchmarks import harness, plain_filter
from benchmarks.harness import SEEDS, Result, at_most, peak_megabytes, race, timed
from latentia import CRPMixture, StreamingFeatures, StreamingMixture
from latentia.datasets import make_blocks, make_clusters
from latentia.likelihoods import Bernoulli

TITLE = "Streams"
QUIET = {"random_state": 0, "verbose": False}


def compile_kernels() -> None:
    table = make_clusters(200, random_state=0)[0]
    StreamingMixture(**QUIET).fit(table).score(table)
    StreamingFeatures(n_particles=4, window=50, **QUIET).fit(make_blocks(random_state=0)[0])


def nltcs(data: Path) -> Iterator[Result]:
    train, test = (latentia.read(data / f"binary/nltcs_{s}.csv.gz") for s in ("train", "test"))
    fixed = {"likelihood": Bernoulli(1, 1), "alpha": 1, "rejuvenation": 0}
    models, per_row = [StreamingMixture(random_state=s, **fixed) for s in SEEDS], 1e6 / len(train)
    ours = [timed(lambda model=model: model.fit(train))[0] * per_row for model in models]
    theirs = timed(lambda: plain_filter.log_evidence(train.to_numpy(bool), 100, 0))[0] * per_row
    yield race("NLTCS, no rejuvenation", "time a row", ours, "plain NumPy", [theirs], 100, "µs")

    batch = CRPMixture(**QUIET).fit(train).score(test)
    models = [StreamingMixture(random_state=seed, verbose=False) for seed in SEEDS]
    seconds = [timed(lambda model=model: model.fit(train))[0] for model in models]
    gaps = [batch - model.score(test) for model in models]
    result = at_most("NLTCS, one pass", "held-out gap to the batch sampler", gaps, 0.05, "nats")
    result.note = f"the batch sampler scores {batch:.3f} a row"
    yield result
    yield Result("NLTCS, one pass", "time a row", "µs", [s * per_row for s in seconds])


def million(work: str, **options) -> Iterator[Result]:
    X = make_clusters(10**6, 10, random_state=0)[0].to_numpy()
    model, seconds, counts, megabytes = StreamingMixture(**options, **QUIET), {}, {}, {}
    for b, batch in enumerate(np.split(X, 10), start=1):
        if b in (3, 10):
            peak = peak_megabytes(lambda batch=batch: model.partial_fit(batch))
            megabytes[b] = peak + len(pickle.dumps(model)) / 2**20
        else:
            seconds[b] = timed(lambda batch=batch: model.partial_fit(batch))[0]
        counts[b] = model.posterior_.counts.mean()
    ratio = seconds[9] / seconds[2] / max(1.0, counts[9] / counts[2])
    result = at_most(work, "growth of time a row, over that of the clusters", [ratio], 1.2, "times")
    result.note = (
        f"{10 * seconds[2]:.0f} to {10 * seconds[9]:.0f} µs; "
        f"{counts[2]:.0f} to {counts[9]:.0f} clusters"
    )
    yield result
    result = at_most(work, "growth of memory", [megabytes[10] / megabytes[3]], 1.2, "times")
    result.note = f"{megabytes[3]:.1f} to {megabytes[10]:.1f} MB"
    yield result


def blocks(data: Path) -> Iterator[Result]:
    file, errors, seconds = np.load(data / "images" / "blocks.npz"), [], []
    for seed in SEEDS:
        took, model = timed(lambda seed=seed: StreamingFeatures(random_state=seed).fit(file["X"]))
        distances = np.abs(model.components_ - file["A"][:, None]).max(axis=2)
        errors.append(distances.min(axis=1).max())
        seconds.append(took)
    yield at_most("1,000 block images", "worst pixel of the four features", errors, 0.1, "")
    yield Result("1,000 block images", "time", "s", seconds)


def run(data: Path) -> Iterator[Result]:
    yield from nltcs(data)
    yield from blocks(data)
    yield from million("A million rows, window of 2,000", window=2000)

    def mixture(scale: int):
        X = make_clusters(5000 * scale, 10, random_state=0)[0]
        return lambda: StreamingMixture(**QUIET).fit(X).summary()

    def features(scale: int):
        X = make_blocks(1000 * scale, random_state=0)[0]
        return lambda: StreamingFeatures(n_particles=25, **QUIET).fit(X).summary()

    yield from harness.growth("Clusters of 5,000 and 50,000 rows", mixture)
    yield from harness.growth("Features of 1,000 and 10,000 images, 25 particles", features)
