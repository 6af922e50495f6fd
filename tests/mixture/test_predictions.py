"""Predictions, against closed forms: with one component, the posterior is known exactly."""

import numpy as np
import pandas as pd
import pytest
from mixture.cases import CASES, POINTS, WISHART, exact_posterior
from scipy import sparse
from scipy.special import logsumexp

from latentia import CRPMixture, InputError
from latentia import likelihoods as L
from latentia.datasets import make_clusters
from latentia.priors import CRP

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 60, "n_chains": 2, "random_state": 0, "verbose": False}


@pytest.fixture(scope="module")
def mixed():
    table, labels = make_clusters(300, 3, n_reals=3, n_yes_no=2, n_categorical=2, random_state=0)
    return CRPMixture(**QUICK).fit(table), table, labels


def one_cluster(X, likelihood):
    return CRPMixture(likelihood=likelihood, n_components=1, **QUICK).fit(X)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("gap", [False, True])
def test_density_is_a_ratio_of_marginals(name, gap):
    X, likelihood, log_marginal = CASES[name]
    new = X[3:4].copy()
    new[0, 0] = np.nan if gap else new[0, 0]
    expected = log_marginal(np.vstack([X, new])) - log_marginal(X)
    assert one_cluster(X, likelihood).score_samples(new)[0] == pytest.approx(expected, abs=1e-9)


def test_density_averages_over_partitions():
    X, likelihood, _ = CASES["gaussian"]
    model = CRPMixture(likelihood=likelihood, alpha=1.3, **QUICK | {"n_sweeps": 600}).fit(X[:4])
    evidence = logsumexp(list(exact_posterior("gaussian", CRP(1.3)).values()))
    earlier = logsumexp(list(exact_posterior("gaussian", CRP(1.3), n_rows=4).values()))
    assert model.score_samples(X[4:])[0] == pytest.approx(evidence - earlier, abs=0.05)


@pytest.mark.parametrize("name", ["poisson", "spherical", "diagonal", "gaussian", "multinomial"])
def test_impute_and_sample_match_the_density(name):
    X, likelihood, _ = CASES[name]
    model = one_cluster(X, likelihood)
    row = X[1].copy()
    row[0] = np.nan
    mean, std = (value[0, 0] for value in model.impute([row], return_std=True))
    drawn = model.sample(40_000, given=dict(enumerate(row)), random_state=0)
    assert (drawn[:, 1:] == row[1:]).all()
    assert drawn[:, 0].mean() == pytest.approx(mean, abs=5 * std / 200)
    assert drawn[:, 0].std() == pytest.approx(std, rel=0.04)
    if name != "multinomial":  # whose density is given the total
        grid = np.arange(80.0) if name == "poisson" else np.linspace(-40, 40, 4001)
        p = np.exp(model.score_samples(np.column_stack([grid, np.tile(row[1:], (len(grid), 1))])))
        assert np.average(grid, weights=p) == pytest.approx(mean, abs=1e-5)
        assert np.average((grid - mean) ** 2, weights=p) == pytest.approx(std**2, rel=1e-4)


def test_several_gaps_keep_their_correlation(rng):
    X = rng.normal(size=(400, 1)) + 0.3 * rng.normal(size=(400, 3))
    drawn = one_cluster(X, L.Gaussian()).sample(20_000, random_state=0)
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(X.T), atol=0.06)


def test_fixed_hyperparameters_apply_to_the_data_as_given():
    scaled = WISHART | {
        "mean": np.multiply(WISHART["mean"], 50) + 7,
        "scale": WISHART["scale"] * 2500,
    }
    plain = one_cluster(POINTS, L.Gaussian(**WISHART)).score_samples(POINTS)
    other = one_cluster(POINTS * 50 + 7, L.Gaussian(**scaled)).score_samples(POINTS * 50 + 7)
    np.testing.assert_allclose(other, plain - 2 * np.log(50))


def test_new_rows(mixed):
    model, table, _ = mixed
    probabilities = model.predict_proba(table)
    assert probabilities.shape == (300, len(model.components_))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (model.predict(table) == model.labels_).mean() > 0.98
    np.testing.assert_array_equal(model.predict_proba(table.iloc[:, ::-1]), probabilities)
    far = table.head(1).assign(real1=500.0)
    assert np.median(model.novelty(table)) < 0.01 < 0.5 < model.novelty(far)[0]


def test_an_unseen_category_is_missing(mixed):
    model, table, _ = mixed
    unseen, missing = (table.head(3).assign(kind1=value) for value in ("zebra", None))
    with pytest.warns(UserWarning, match="'kind1' has unseen categories, taken as missing: zebra"):
        np.testing.assert_array_equal(model.score_samples(unseen), model.score_samples(missing))
    with pytest.raises(InputError, match="'zebra', a category never seen"):
        model.sample(given={"kind1": "zebra"})
    with pytest.raises(InputError, match="not here: real2"):
        model.predict(table.drop(columns="real2"))


def test_columns_are_matched_by_any_labels(mixed):
    table = mixed[1].iloc[:, :2].set_axis([2019, 2020], axis=1)
    model = CRPMixture(**QUICK).fit(table)
    np.testing.assert_array_equal(
        model.predict_proba(table[[2020, 2019]]), model.predict_proba(table)
    )


def test_impute_keeps_the_table(mixed):
    model, table, _ = mixed
    holed = table.astype({"flag1": "boolean"}).iloc[:, ::-1]
    holed.loc[:49, ["real1", "kind1", "flag1"]] = None
    filled, std = model.impute(holed, return_std=True)
    assert list(filled) == list(holed)
    assert not filled.isna().any().any()
    pd.testing.assert_frame_equal(filled.iloc[50:], table.iloc[50:, ::-1], check_dtype=False)
    assert (std.iloc[50:] == 0).all().all()
    assert ((filled.real1 - table.real1).abs() < 3 * std.real1)[:50].mean() > 0.95
    assert (filled.kind1 == table.kind1)[:50].mean() > 0.5


def test_sparse_rows_stay_sparse(rng):
    counts = rng.poisson(0.7, (40, 30)).astype(float)
    counts[3, 4] = np.nan
    model = CRPMixture(**QUICK).fit(sparse.csr_array(counts))
    assert model._table.rows.x.size == 0
    filled = model.impute(sparse.csr_array(counts))
    assert sparse.issparse(filled)
    np.testing.assert_allclose(filled.toarray(), model.impute(counts))


def test_samples_differ_between_calls(mixed):
    model = mixed[0]
    assert not model.sample(5).equals(model.sample(5))
    assert model.sample(5, random_state=1).equals(model.sample(5, random_state=1))


def test_one_huge_total_does_not_stand_for_many_rows(rng):
    counts = rng.poisson(2, (5000, 3))
    counts[0] = 10_000
    assert one_cluster(counts, L.Multinomial()).sample(2000).sum(axis=1).max() < 30
