"""Peers get both cores, as we do. *Gaussians*: `make_clusters` with 10 reals and 20 clusters.
*NLTCS*: StepMix fits 1, 2, ... classes at its defaults until BIC has not improved for three in a
row. *Mixed table*: 10,000 rows in 10
clusters, with 4 uncorrelated reals and 8 categories, and a twentieth of the first real hidden; Lace
runs two states, with split-merge transitions, doubling its iterations until its best view matches
our adjusted Rand index to within 0.01, or it has used a minute.
In the races we run two chains, doubling the sweeps from 10 until the target is reached,
and the last fit is timed, summaries included. The lines marked "defaults" take no options."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks import harness
from benchmarks.harness import SEEDS, Result, at_least, at_most, race, timed
from latentia import CRPMixture
from latentia.datasets import make_clusters

TITLE = "Mixtures"


def fit(X, seed: int = 0, **options) -> CRPMixture:
    return CRPMixture(random_state=seed, verbose=False, **options).fit(X)


def gaussians(n_rows: int, seed: int = 0):
    return make_clusters(n_rows, 20, n_reals=10, random_state=seed)


def compile_kernels() -> None:
    table = make_clusters(100, random_state=0)[0].round()
    fit(table, n_sweeps=12).score(table)


def until(X, seed: int, quality: Callable[[CRPMixture], float], goal: float) -> tuple[float, float]:
    for n_sweeps in (10, 20, 40, 80, 160):
        seconds, model = timed(lambda n=n_sweeps: fit(X, seed, n_sweeps=n, n_chains=2))
        if (reached := quality(model)) >= goal:
            break
    return seconds, reached


def _stepmix(train, test, seed: int) -> float:
    from stepmix.stepmix import StepMix

    fits = []
    while len(fits) < 4 or min(fits, key=lambda f: f[0]) in fits[-3:]:
        quiet = {"verbose": 0, "progress_bar": 0}
        model = StepMix(len(fits) + 1, measurement="binary", random_state=seed, **quiet).fit(train)
        fits.append((model.bic(train), model.score(test)))
    return min(fits)[1]


def against_stepmix(data: Path) -> Iterator[Result]:
    train, test = (pd.read_csv(data / "binary" / f"nltcs_{s}.csv.gz") for s in ("train", "test"))
    seconds, score = timed(lambda: _stepmix(train, test, 0))
    times, scores = np.transpose([until(train, s, lambda m: m.score(test), score) for s in SEEDS])
    yield race("NLTCS", "time to a better held-out score", times, "StepMix", [seconds], 10)
    measure, better = "held-out log-likelihood", bool(np.median(scores) > score)
    yield Result("NLTCS", measure, "", [*scores], "higher", better, "StepMix", [score])
    seconds, model = timed(lambda: fit(train))
    result = at_least("NLTCS", f"{measure} at defaults", [model.score(test)], -6.005)
    result.note = f"{seconds:.0f} s"
    yield result


def _lace(table, labels, hidden, truth, seed: int, goal: float) -> tuple[float, float, float]:
    import lace
    from lace import ColumnKernel, RowKernel, StateTransition

    transitions = [
        StateTransition.view_prior_process_params(),
        StateTransition.row_assignment(RowKernel.sams()),
        StateTransition.view_prior_process_params(),
        StateTransition.row_assignment(RowKernel.slice()),
        StateTransition.component_parameters(),
        StateTransition.column_assignment(ColumnKernel.gibbs()),
        StateTransition.state_prior_process_params(),
        StateTransition.feature_priors(),
    ]
    frame = table.rename_axis("id")
    seconds, engine = timed(lambda: lace.Engine.from_df(frame, n_states=2, rng_seed=seed))
    done, score = 0, 0.0
    while score < goal and seconds < 60:
        more = max(10, done)
        seconds += timed(lambda n=more: engine.update(n, transitions=transitions, quiet=True))[0]
        done += more
        views = [z for state in range(2) for z in engine.row_assignments(state)]
        score = max(adjusted_rand_score(labels, z) for z in views)
    filled = engine.impute("real1", rows=hidden.tolist(), with_uncertainty=False)["real1"]
    return seconds, score, float(np.sqrt(np.mean((filled.to_numpy() - truth) ** 2)))


def against_lace() -> Iterator[Result]:
    work, ours, theirs = "Mixed table", [], []
    for seed in SEEDS:
        table, labels = make_clusters(10_000, 10, n_categorical=8, random_state=seed)
        rng = np.random.default_rng(seed)  # Lace's model has no correlations within a cluster
        table.iloc[:, :4] = rng.normal(rng.normal(0, 4, (10, 4))[labels])
        hidden = np.arange(0, 10_000, 20)
        truth = table["real1"].to_numpy()[hidden]
        table.loc[hidden, "real1"] = np.nan
        seconds, model = timed(lambda X=table, seed=seed: fit(X, seed, n_sweeps=10, n_chains=2))
        error = model.impute(table.iloc[hidden])["real1"].to_numpy() - truth
        score = adjusted_rand_score(labels, model.labels_)
        ours.append((seconds, score, np.sqrt(np.mean(error**2))))
        theirs.append(_lace(table, labels, hidden, truth, seed, score - 0.01))
    (seconds, *scores), (peer_seconds, *peer_scores) = np.transpose(ours), np.transpose(theirs)
    yield race(work, "time", seconds, "Lace", peer_seconds, 10)
    measures = {"adjusted Rand index": 1, "imputation error": -1}
    for (measure, sign), a, b in zip(measures.items(), scores, peer_scores, strict=True):
        no_worse = bool(sign * (np.median(a) - np.median(b)) >= -0.01)
        yield Result(work, measure, "", [*a], "no worse, to 0.01", no_worse, "Lace", [*b])


def a_million() -> Iterator[Result]:
    work, (X, labels) = "1,000,000 x 10 Gaussians", gaussians(1_000_000)
    seconds, megabytes, model = harness.timed_with_resident_peak(lambda: fit(X))
    yield at_most(work, "time at defaults", [seconds], 120, "s")
    yield at_most(work, "peak memory of the process", [megabytes], 2048, "MB")
    yield at_least(work, "adjusted Rand index", [adjusted_rand_score(labels, model.labels_)], 0.99)
    one, two = (
        timed(harness.sweeps_job(model.set_params(n_chains=1, n_jobs=n), 5))[0] / 5 for n in (1, 2)
    )
    yield Result(
        work, "a sweep of one chain on two threads", "s", [two], note=f"{one:.2f} s on one"
    )


def on_dask() -> Iterator[Result]:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
        table = gaussians(1_000_000)[0]
        for p in range(4):
            table[p::4].to_parquet(Path(folder) / f"{p}.parquet")
        sampler = (model := fit(folder, n_sweeps=3, n_chains=1, scheduler=client))._sampler()
        chain = sampler.open(model._run.chains[0].state, np.random.default_rng(0))
        before = sampler.shards.bytes_sent
        seconds = timed(lambda: [chain.sweep(1.0) for _ in range(10)])[0] / 10
        work, sent = (
            "1,000,000 x 10 in 4 Parquet files, 2 workers",
            sampler.shards.bytes_sent - before,
        )
    yield Result(work, "a sweep", "s", [seconds])
    yield Result(work, "sent in a sweep, per shard", "kB", [sent / 10 / 4 / 1000])


def run(data: Path) -> Iterator[Result]:
    yield from a_million()
    yield from against_lace()
    yield from against_stepmix(data)
    fits = {scale: fit(gaussians(20_000 * scale)[0], n_sweeps=12, n_chains=2) for scale in (1, 10)}
    yield from harness.growth("Sweeps, from 20,000 rows", lambda s: harness.sweeps_job(fits[s], 10))
    yield from harness.growth("Summaries, from 20,000 rows", lambda s: harness.summary_job(fits[s]))
    yield from on_dask()
