"""On a cluster of separate processes, which these tests start on this machine."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from exactness import assert_visits_match, canonical
from mixture.cases import CASES, exact_posterior
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import latentia
from latentia import CRPMixture, InputError
from latentia.datasets import make_clusters, make_symptoms
from latentia.inference import runner
from latentia.models.mixture.shards.chain import ShardedChain
from latentia.models.mixture.shards.local import LocalShards
from latentia.priors import CRP

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 30, "n_chains": 2, "random_state": 0, "verbose": False}


@pytest.fixture(scope="module")
def client():
    place = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, **place
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def planted():
    table, labels = make_clusters(1200, 3, n_reals=3, n_categorical=1, separation=8, random_state=0)
    table.loc[::50, "real1"] = np.nan
    return table, labels


def kill_a_worker_in_mid_run(monkeypatch, client, owner, name, at_call):
    """Returns the list to which the victim's process id is added."""
    usual, calls, killed = getattr(owner, name), [], []

    def with_a_kill(*arguments):
        calls.append(None)
        if len(calls) == at_call:
            busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            killed.append(client.run(os.getpid, workers=[busiest])[busiest])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))
        return usual(*arguments)

    monkeypatch.setattr(owner, name, with_a_kill)
    return killed


def test_chains_give_the_same_draws_as_at_home(client, planted):
    options = QUICK | {"n_sweeps": 45, "thin": 2}
    home = CRPMixture(**options).fit(planted[0])
    for scheduler in (client, client.scheduler.address):
        away = clone(CRPMixture(scheduler=scheduler, **options)).fit(planted[0])
        np.testing.assert_array_equal(away.posterior_.assignments, home.posterior_.assignments)
        np.testing.assert_array_equal(away.posterior_.log_joint, home.posterior_.log_joint)


def test_another_models_chains(client):
    signs = make_symptoms(random_state=0)[0]
    home, away = (latentia.HiddenCauses(scheduler=s, **QUICK).fit(signs) for s in (None, client))
    np.testing.assert_array_equal(away.posterior_.log_joint, home.posterior_.log_joint)


def fit_three_rows(client, n_sweeps):
    X, likelihood, _ = CASES["gaussian"]
    options = QUICK | {"n_sweeps": n_sweeps, "burn_in": 5, "thin": 1}
    model = CRPMixture(likelihood=likelihood, alpha=1.3, scheduler=client, **options)
    return model.fit(da.from_array(X[:3], chunks=((1, 2), 1))), X[:3]


@pytest.mark.slow
def test_rows_on_workers_against_the_exact_posterior(client):
    model, _ = fit_three_rows(client, 180)
    visited = [canonical(z) for z in model.posterior_.assignments]
    assert_visits_match(visited, exact_posterior("gaussian", CRP(1.3), n_rows=3), min_ess=100)


def test_rows_on_workers_give_the_chain_that_is_tested_for_exactness(client):
    model, X = fit_three_rows(client, 6)
    sampler, state = model._sampler(), model._run.chains[0].state
    here = LocalShards(sampler.model, model._layout.encode(pd.DataFrame(X)), 2)
    chains = [
        ShardedChain(sampler.model, s, state, np.random.default_rng(1))
        for s in (here, sampler.shards)
    ]
    for _ in range(15):
        for chain in chains:
            chain.sweep(1.0)
        assert chains[0].draw().log_joint == chains[1].draw().log_joint


def test_parquet_folder(client, planted, tmp_path):
    table, labels = planted
    for p in range(3):
        table[400 * p : 400 * (p + 1)].to_parquet(tmp_path / f"part{p}.parquet")
    model = CRPMixture(scheduler=client, **QUICK | {"n_sweeps": 6}).fit(tmp_path)
    assert adjusted_rand_score(labels, model.labels_) > 0.99
    means = table.groupby(model.labels_)["real1"].mean()
    np.testing.assert_allclose(model.components_["real1"], means)
    model.save(tmp_path / "model.npz")
    loaded = latentia.load(tmp_path / "model.npz")
    assert (loaded.predict(table) == model.labels_).mean() > 0.99
    with pytest.raises(InputError, match="stayed on the Dask workers"):
        loaded.resume(5)
    table.drop(columns="real2").to_parquet(tmp_path / "part3.parquet")
    with pytest.raises(InputError, match="part3.parquet does not have the same columns"):
        model.fit(tmp_path)


def test_a_killed_worker_changes_no_draw_of_sharded_rows(client, planted, monkeypatch):
    frame = dd.from_pandas(planted[0], npartitions=4)
    options = QUICK | {"n_sweeps": 8, "n_chains": 1, "scheduler": client}
    unbroken = CRPMixture(**options).fit(frame).posterior_
    killed = kill_a_worker_in_mid_run(monkeypatch, client, ShardedChain, "blocked_gibbs", 5)
    broken = CRPMixture(**options).fit(frame).posterior_
    assert killed
    np.testing.assert_array_equal(broken.assignments, unbroken.assignments)


def test_a_killed_worker_changes_no_draw_of_chains(client, planted, monkeypatch):
    home = CRPMixture(**QUICK).fit(planted[0])
    killed = kill_a_worker_in_mid_run(monkeypatch, client, runner, "_reason_to_stop", 1)
    away = CRPMixture(scheduler=client, **QUICK).fit(planted[0])
    assert killed
    np.testing.assert_array_equal(away.posterior_.log_joint, home.posterior_.log_joint)
