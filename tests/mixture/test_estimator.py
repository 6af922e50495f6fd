import json
import re

import numpy as np
import pandas as pd
import pytest
from exactness import partitions
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import latentia
from latentia import CRPMixture, InputError
from latentia import likelihoods as L
from latentia.cli.main import main
from latentia.datasets import make_clusters
from latentia.models.mixture.answer.consensus import least_loss_partition
from latentia.report.answer import answer_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 30, "n_chains": 2, "random_state": 0, "verbose": False}
NAN = np.nan


def fit(X, **options):
    return CRPMixture(**QUICK | options).fit(X)


def test_scikit_learn_conventions():
    reason = "they assume that whatever has predict_proba is a classifier of four classes"
    excepted = {f"check_estimator_sparse_{kind}": reason for kind in ("array", "matrix")}
    reason = "it shuffles the weighted rows, and a seed's draws depend on the rows' order"
    for kind in ("dense", "sparse"):
        excepted[f"check_sample_weight_equivalence_on_{kind}_data"] = reason
    check_estimator(CRPMixture(**QUICK), expected_failed_checks=excepted, on_skip=None)


def test_planted_clusters_in_any_units():
    table, labels = make_clusters(600, 5, n_reals=5, random_state=0)
    model = CRPMixture(random_state=0, verbose=False).fit((table + 1000) * [1e-6, 1, 1e6, 1, 1e40])
    assert adjusted_rand_score(labels, model.labels_) > 0.95
    assert model.converged_
    summary = model.summary()
    assert summary["rows"].is_monotonic_decreasing
    assert summary["rows"].sum() == 600
    assert model.posterior_.assignments.shape == (len(model.posterior_.counts), 600)


def test_large_data_give_the_same_draws_on_any_threads():
    table, labels = make_clusters(30_000, 3, n_reals=3, separation=10, random_state=0)
    one, two = (fit(table, n_chains=1, n_jobs=n, n_sweeps=12) for n in (1, 2))
    assert one._sampler().shards is not None
    np.testing.assert_array_equal(one.posterior_.assignments, two.posterior_.assignments)
    assert adjusted_rand_score(labels, one.labels_) > 0.99


@pytest.mark.parametrize(("separation", "n_snapshots"), [(30, 4), (0.1, 16)])
def test_few_draws_speak_for_a_large_table_only_if_all_are_alike(separation, n_snapshots):
    table = make_clusters(30_000, 2, n_reals=10, separation=separation, random_state=0)[0]
    model = fit(table, likelihood="gaussian", alpha=1e-6, n_chains=2, n_sweeps=15)
    assert len(model._snapshots) == n_snapshots


def test_a_finite_mixture_keeps_to_its_limit():
    assert (
        fit(make_clusters(200, 6, random_state=0)[0], n_components=3).posterior_.counts.max() == 3
    )


def test_a_saved_model_with_gaps_resumes_alike(tmp_path, rng):
    table = (
        make_clusters(80, 2, n_categorical=1, random_state=0)[0]
        .round()
        .mask(rng.random((80, 5)) < 0.1)
    )
    model = fit(table)
    model.save(tmp_path / "model.npz")
    loaded = latentia.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        loaded.resume(20).posterior_.log_joint, model.resume(20).posterior_.log_joint
    )


def test_the_best_partition_has_the_least_expected_loss(rng):
    draws = [
        np.where(rng.random(6) < 0.75, [0, 0, 0, 1, 1, 2], rng.integers(3, size=6))
        for _ in range(8)
    ]

    def entropy(*labels):
        p = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1] / 6
        return -p @ np.log(p)

    def loss(z):
        return sum(2 * entropy(z, draw) - entropy(z) - entropy(draw) for draw in draws)

    assert loss(least_loss_partition(draws)) == pytest.approx(min(map(loss, partitions(6))))


def test_the_best_partition_of_many_clusters(rng):
    truth = np.arange(600) // 2
    assert adjusted_rand_score(least_loss_partition([truth.astype(np.uint16)] * 9), truth) == 1


@pytest.mark.parametrize(
    "X",
    [
        [[1.5, 2.5]],
        [[1.5, 2.5]] * 20,
        np.zeros((10, 3)),
        [[0, 0, 0], [0, 0, 0], [5, 0, 9], [0, 7, 0]],
        np.random.default_rng(0).normal(size=(5, 300)),
        [[NAN, NAN], [1.0, 2.5], [3.1, NAN], [0.3, 0.1]],
        np.random.default_rng(0).normal(size=(50, 1)).repeat(3, axis=1),
        np.vstack([np.random.default_rng(0).normal(size=(50, 2)), [1e90, -1e90]]),
        np.random.default_rng(0).normal(size=(30, 2)) * 1e-200,
        sparse.csr_array((4, 6)),
        [["a", 1.5], ["b", 2.5], ["a", 0.1]],
    ],
)
def test_awkward_tables_work(X):
    model = fit(X)
    assert len(model.labels_) == np.shape(X)[0]
    assert np.isfinite(model.posterior_.log_joint).all()
    assert np.isfinite(model.score_samples(X)).all()
    assert len(model.summary()) == model.labels_.max() + 1
    assert len(model.sample(3)) == 3


CELLS = st.sampled_from([0.0, 1.0, 2.0, 7.0, 1e9, NAN])
NAMES = ["auto", "gaussian", "diagonal", "spherical", "categorical", "multinomial", "poisson"]


@given(
    arrays(float, st.tuples(st.integers(1, 12), st.integers(1, 4)), elements=CELLS),
    st.sampled_from(NAMES),
)
def test_any_table_of_counts_gives_a_finite_answer(X, likelihood):
    X[0] = np.nan_to_num(X[0])
    model = fit(X, likelihood=likelihood, n_sweeps=6)
    assert np.isfinite(model.posterior_.log_joint).all()
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2], [3, -1]], {"likelihood": L.Multinomial()}, r"Row 2 .*column 1 is -1.*whole"),
        ([[1, 2.5], [3, 1]], {"likelihood": L.Poisson()}, r"Row 1 .*column 1 is 2.5"),
        (
            pd.DataFrame({"a": [1, -2], "b": 1}, ["x", "y"]),
            {"likelihood": L.Poisson()},
            "Row 'y', column 'a'",
        ),
        ([[1, 0], [2, 1]], {"likelihood": L.Bernoulli()}, "only 0, 1, yes, no or a gap"),
        ([[1.5, np.inf], [2, 1]], {}, "column 1 is inf"),
        ([[np.inf], [np.inf]], {}, "column 0 is inf"),
        (sparse.csr_array([[0, np.inf], [2, 1]]), {}, "column 1 is inf"),
        (np.zeros((0, 3)), {}, "no rows"),
        ([[1, NAN], [2, NAN]], {}, "Column 1 has no values"),
        ([1, 2, 3], {}, "Reshape"),
        (np.zeros((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
        ([[1, 2], [3]], {}, "same length"),
        (
            pd.DataFrame({"a": [*np.arange(30) / 7, "oops"]}),
            {},
            "column 'a' is 'oops', not a number",
        ),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "Two columns are named 'a'"),
        ("no/such/folder", {}, "not a folder of .parquet"),
        ([[1.0]], {"alpha": 0}, "alpha must be"),
        ([[1.0]], {"discount": 1}, "discount must be"),
        ([[1.0]], {"discount": 0.5, "n_components": 3}, "no discount"),
        ([[1.0]], {"likelihood": "normal"}, "likelihood must be"),
        ([[1.0]], {"likelihood": L.Multinomial(-1)}, "beta must be"),
        ([[1.0]], {"likelihood": L.Bernoulli(1e-30)}, "a must be from"),
        ([[1.0, 2.0]], {"likelihood": L.Gaussian(dof=1)}, "dof must be above 1"),
        ([[1.0, 2.0]], {"likelihood": L.Gaussian(mean=[1, 2, 3])}, "mean must be a number or 2"),
        ([[1.0, 2.0]], {"likelihood": L.Gaussian(scale=[[1, 2], [2, 1]])}, "positive definite"),
        ([[1.0]], {"likelihood": L.Columns({"b": L.Gaussian()})}, "no column 'b'"),
        ([[1.0]], {"likelihood": L.Columns({0: L.Gaussian(), (0,): L.Poisson()})}, "twice"),
        (sparse.eye_array(10**6), {"likelihood": L.Gaussian()}, "GB of memory"),
        ([[1.0]], {"burn_in": 30}, "less than n_sweeps"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(InputError, match=message):
        fit(X, **options)


@pytest.mark.parametrize("likelihood", ["auto", "spherical"])
def test_many_tight_clusters(rng, likelihood):
    labels = np.arange(800) % 40
    X = 20 * np.column_stack(divmod(labels, 8)) + rng.normal(size=(800, 2))
    model = fit(X, likelihood=likelihood, n_sweeps=150, n_chains=4)
    assert all(adjusted_rand_score(labels, c.state["labels"]) > 0.9 for c in model._run.chains)
    answer = answer_for(model.result())
    assert re.search("40 (main )?clusters", answer.headline())
    assert answer.terminal().iloc[25, -1].startswith("15 more main clusters")


def test_the_verb(tmp_path, capsys):
    assert main(["cluster", "--example", "--json", "--out", str(tmp_path / "out")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["n_rows"], result["n_columns"]) == (150, 4)
    assert result["count"] in (3, 4)  # which have about equal posterior probability
    assert adjusted_rand_score(np.arange(150) // 50, result["labels"]) > 0.7
    assert pd.read_csv(tmp_path / "out" / "rows.csv")["cluster"].tolist() == result["labels"]


def test_penguins(real_data):
    table = pd.read_csv(real_data / "tables" / "penguins.csv")
    labels = CRPMixture(random_state=0, verbose=False).fit(table).labels_
    assert adjusted_rand_score(table["year"], labels) < 0.05
    labels = CRPMixture(random_state=0, verbose=False).fit(table.iloc[:, 3:7]).labels_
    assert adjusted_rand_score(table["species"], labels) >= 0.9


def test_msnbc_folds_its_small_clusters(real_data, capsys):
    path = str(real_data / "counts" / "msnbc.csv")
    assert main(["cluster", path, "--sweeps", "150", "--likelihood", "multinomial"]) == 0
    printed = capsys.readouterr().out
    assert "small clusters, of 1 to 4 rows" in printed
    assert "business" in printed
    assert len(printed.splitlines()) < 40


@pytest.mark.slow
def test_nltcs_held_out(real_data):
    train, test = (
        pd.read_csv(real_data / "binary" / f"nltcs_{s}.csv.gz") for s in ("train", "test")
    )
    assert CRPMixture(random_state=0, verbose=False).fit(train).score(test) >= -6.005


@pytest.mark.parametrize("wrap", [lambda part: part, lambda part: L.Columns({0: part})])
def test_a_subclass_of_a_likelihood_is_refused_by_name(rng, wrap):
    class Mine(L.Poisson):
        pass

    with pytest.raises(InputError, match="Mine is a subclass of a likelihood"):
        CRPMixture(likelihood=wrap(Mine())).fit(rng.poisson(3, (20, 1)))
