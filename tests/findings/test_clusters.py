"""A mixture's best answer, its tree, its weights and what goes with its clusters."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage, linkage
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import latentia
from latentia import CRPMixture, InputError
from latentia import likelihoods as L
from latentia.cli.main import main
from latentia.inference.hierarchy import cut_linkage, ward_linkage
from latentia.models.mixture.answer.consensus import least_loss_partition
from latentia.models.mixture.answer.reported import consensus_of, least_rows, stability
from latentia.report.answer import answer_for
from latentia.report.words import flat_frame

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 60, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}


def fit(X, sample_weight=None, **options):
    return CRPMixture(**QUICK | options).fit(X, sample_weight=sample_weight)


def two_classes(rng, n, rate=0.72):
    truth = rng.random(n) < 0.4
    answers = rng.random((n, 6)) < np.where(truth[:, None], rate, 1 - rate)
    return pd.DataFrame(answers).add_prefix("q"), truth


def blobs(rng, n=120):
    """Two near pairs of clusters."""
    truth = np.arange(n) % 4
    centres = np.array([[0, 0], [0, 12], [60, 60], [60, 72]])
    return pd.DataFrame(rng.normal(centres[truth]), columns=["a", "b"]), truth


def test_overlapping_classes_are_kept_and_tell_one_story(rng):
    answers, truth = two_classes(rng, 2000)
    model = fit(answers, n_sweeps=200)
    summary, P = model.summary(), model.predict_proba(answers)
    assert len(summary) == 2
    right = max(np.mean(model.labels_ == side) for side in (truth, ~truth))
    assert right > 0.83
    assert np.average(summary["certainty"], weights=summary["rows"]) == pytest.approx(
        right, abs=0.04
    )
    np.testing.assert_array_equal(model.predict(answers), model.labels_)
    np.testing.assert_allclose(model.uncertainty_, 1 - P.max(axis=1), atol=0.02)
    np.testing.assert_allclose(summary["expected share"], P.mean(axis=0), atol=0.003)  # draws
    counts = model.result().count_probabilities
    assert max(counts, key=counts.get) == 2
    outcome = pd.DataFrame({"y": rng.normal(truth, 0.5)})
    assert np.ptp(outcome.groupby(model.labels_).mean().to_numpy()) < 0.8
    assert np.ptp(model.describe(outcome)["estimate"].to_numpy()) == pytest.approx(1, abs=0.15)


def test_odd_rows_are_outliers_and_spoil_no_mean(rng):
    table, truth = blobs(rng)
    table.loc[[5, 9]] = [[-90.0, 150.0], [170.0, -80.0]]
    model = fit(table, likelihood=L.SphericalGaussian(sigma_x=1.0, sigma_a=60.0))
    usual = ~table.index.isin([5, 9])
    assert model.outliers_.tolist() == [5, 9]
    assert adjusted_rand_score(truth[usual], model.labels_[usual]) == 1
    assert model.labels_.max() == 3
    assert (model.uncertainty_[~usual] > 0.9).all() and (model.novelty(table[~usual]) > 0.9).all()
    np.testing.assert_array_equal(model.predict(table), model.labels_)
    means = table[usual].groupby(model.labels_[usual]).mean()
    np.testing.assert_allclose(model.components_, means, atol=1e-9)
    assert (model.stability_ > 0.95).all()


def test_small_clusters_are_kinds_where_they_are_the_rule():
    assert least_rows(np.array([500, 500, 3])) == 10
    assert least_rows(np.array([3] * 300 + [1] * 20)) == 3
    assert least_rows(np.array([4, 1])) == 1


def test_stability_is_the_mean_overlap_with_each_chains_answer():
    labels, merged = np.repeat([0, 1, 2], 10), np.repeat([0, 1, 1], 10)
    np.testing.assert_allclose(stability(labels, [labels, merged]), [1, 0.75, 0.75])


def test_chains_that_disagree_do_not_merge_what_each_of_them_divides():
    rows = np.arange(120)
    chains = [rows % 3, rows % 3, rows // 40, rows // 3 % 3, rows // 9 % 3]
    assert least_loss_partition(chains).max() == 0
    np.testing.assert_array_equal(consensus_of(chains, chains), rows % 3)


def test_chains_that_disagree_give_no_more_classes_than_the_mixture_has():
    groups = np.arange(120) // 30
    chains = [np.array(merged)[groups] for merged in ([0, 0, 1, 2], [0, 1, 1, 2], [0, 1, 2, 2])]
    assert consensus_of(chains, chains).max() + 1 == 4
    found = consensus_of(chains, chains, n_components=3)
    assert max(adjusted_rand_score(found, z) for z in chains) == 1


@pytest.mark.slow
def test_a_finite_mixture_seldom_loses_a_class_at_its_start(real_data):
    """Long runs give each class a quarter of the voters or more."""
    voters = pd.read_csv(real_data / "grouped/beps.csv.gz").drop(columns="truth")
    model = fit(voters, likelihood="categorical", n_components=3, n_sweeps=8, n_chains=120)
    smallest = np.array([np.bincount(z, minlength=3).min() for z in model.posterior_.assignments])
    assert np.mean(smallest < len(voters) / 10) < 1 / 6


def test_the_tree_is_wards_on_the_rows(rng):
    centres, sizes = rng.normal(size=(9, 3)), rng.integers(1, 6, 9)
    merges = ward_linkage(centres, sizes)
    assert is_valid_linkage(merges) and is_monotonic(merges)
    np.testing.assert_allclose(merges[:, 2], linkage(centres.repeat(sizes, axis=0), "ward")[-8:, 2])
    for k in (1, 4, 9, 20):
        totals = np.bincount(cut_linkage(merges, k, sizes), sizes)
        assert len(totals) == min(k, 9)
        assert (np.diff(totals) <= 0).all()


def test_a_cut_joins_near_clusters_also_without_the_data(rng, tmp_path):
    table, truth = blobs(rng)
    fit(table, likelihood=L.SphericalGaussian(1.0, 60.0)).save(tmp_path / "m.npz", data=False)
    model = latentia.load(tmp_path / "m.npz")
    assert adjusted_rand_score(truth // 2, model.cut(2)) == 1
    with pytest.warns(UserWarning, match="4 groups, and not 10: this model does not hold"):
        np.testing.assert_array_equal(model.cut(10), model.labels_)
    with pytest.raises(InputError, match="k must"):
        model.cut(0)
    with pytest.raises(InputError, match="does not hold its rows"):
        model.describe(table)


def test_frequencies_are_repeated_rows(rng, tmp_path):
    table = two_classes(rng, 300, 0.9)[0].value_counts().reset_index(name="n")
    table.loc[3, "n"] = 0
    n = table.pop("n")
    origins = np.repeat(table.index, n)
    fit(table.assign(id=[f"p{i}" for i in table.index]), n).save(tmp_path / "m.npz")
    weighted, repeated = latentia.load(tmp_path / "m.npz"), fit(table.loc[origins])
    np.testing.assert_array_equal(weighted.posterior_.log_joint, repeated.posterior_.log_joint)
    np.testing.assert_array_equal(weighted.labels_[origins], repeated.labels_)
    pd.testing.assert_frame_equal(weighted.summary(), repeated.summary())
    outcome = pd.DataFrame({"y": rng.normal(size=len(table))})
    pd.testing.assert_frame_equal(
        weighted.describe(outcome), repeated.describe(outcome.loc[origins])
    )
    assert len(weighted.resume(10).labels_) == len(table)


def test_survey_weights_weigh_the_answer_but_not_the_fit(rng):
    (table, truth), likelihood = blobs(rng), L.SphericalGaussian(1.0, 60.0)
    weights = np.where(truth == 2, 7.0, 1.0) * rng.uniform(0.9, 1.1, len(truth))
    plain, weighted, scaled = (
        fit(table, w, likelihood=likelihood) for w in (None, weights, 1e3 * weights)
    )
    np.testing.assert_array_equal(plain.posterior_.log_joint, weighted.posterior_.log_joint)
    first, own = weighted.summary().iloc[0], truth == 2
    assert first["rows"] == 30
    assert first["share"] == pytest.approx(weights[own].sum() / weights.sum())
    assert first["expected share"] == pytest.approx(first["share"])
    mean = np.average(table[own], axis=0, weights=weights[own])
    np.testing.assert_allclose(weighted.components_.iloc[0], mean)
    np.testing.assert_allclose(weighted.describe(table).query("part == 0")["estimate"], mean)
    pd.testing.assert_frame_equal(weighted.describe(table), scaled.describe(table))


@pytest.mark.parametrize(
    ("weights", "options", "words"),
    [
        ([1, 2], {}, "each of 3 rows"),
        ([1, -1, 1], {}, "-1 in row 2"),
        ([1, 1, np.nan], {}, "missing in row 3"),
        ([0, 0, 0], {}, "zero"),
        ([*"abc"], {}, "numbers"),
        ([1, 1.5, 1], {"weight_type": "frequency"}, "whole"),
        ([1e8, 1e8, 1e8], {}, "weight_type='survey'"),
    ],
)
def test_bad_weights_are_refused(weights, options, words):
    with pytest.raises(InputError, match=words):
        fit(np.eye(3), weights, **options)


def test_a_likelihoods_hyperparameters_can_be_searched(rng):
    likelihood = L.SphericalGaussian(sigma_a=60.0)
    model, grid = CRPMixture(likelihood=likelihood, **QUICK), {"likelihood__sigma_x": [1.0, 30.0]}
    assert GridSearchCV(model, grid, cv=2).fit(blobs(rng)[0]).best_params_ == {
        "likelihood__sigma_x": 1
    }
    assert model.get_params()["likelihood__sigma_x"] is likelihood.sigma_x is None
    mixed = CRPMixture(likelihood=L.Columns({"a": L.Gaussian(), "b": L.Bernoulli()}))
    assert clone(mixed.set_params(likelihood__kappa=2)).likelihood.parts["a"].kappa == 2
    with pytest.raises(InputError, match="no 'kappa'. Give an object"):
        CRPMixture().set_params(likelihood__kappa=2)


def test_the_command_gives_groups_descriptions_and_identified_rows(rng, tmp_path, capsys):
    table, truth = blobs(rng)
    table = table.assign(
        age=rng.normal(30 + 10 * (truth // 2)), town=np.where(truth < 2, "<x>", "y")
    )
    table = table.assign(w=rng.uniform(1, 2, 120), person_id=rng.permutation(120) * 3 + 1000)
    table.to_csv(tmp_path / "t.csv", index=False)
    command = ["cluster", tmp_path / "t.csv", "--sweeps", "60", "--jobs", "1", "--groups", "2"]
    command += ["--columns", "a,b,person_id", "--describe", "age,town", "--weights", "w"]
    assert main([*map(str, command), "--json", "--out", str(tmp_path / "out")]) == 0
    result, rows = json.loads(capsys.readouterr().out), pd.read_csv(tmp_path / "out" / "rows.csv")
    assert result["n_columns"] == 2
    assert adjusted_rand_score(truth // 2, result["group_labels"]) == 1
    ages = [line["estimate"] for line in result["description"] if line["column"] == "age"]
    np.testing.assert_allclose(sorted(ages), [30, 40], atol=0.5)
    assert rows["person_id"].equals(table["person_id"])
    np.testing.assert_array_equal(
        rows.filter(like="probability_").to_numpy().argmax(1), rows["cluster"]
    )
    medians = pd.read_csv(tmp_path / "out" / "medians.csv", index_col=0).loc[0]
    own = table[rows["group"] == 0]
    weighted = np.quantile(own[["a", "b"]], 0.5, axis=0, weights=own["w"], method="inverted_cdf")
    np.testing.assert_allclose(medians, weighted, atol=1e-6)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "town=&lt;x&gt;" in page and "The tree of clusters" in page
    assert main([*map(str, command), "--describe", "height"]) == 2
    assert "height" in capsys.readouterr().err


@pytest.mark.slow
def test_intervals_cover_the_truth_when_classes_overlap():
    errors, covered = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        answers, truth = two_classes(rng, 1000)
        model = fit(
            answers, likelihood="bernoulli", n_components=2, n_sweeps=150, random_state=seed
        )
        found = model.describe(pd.DataFrame({"y": rng.normal(truth, 1.0)}))
        means = 1.0 * (model.components_.mean(axis=1) > 0.5)
        errors.append((found["estimate"] - means) @ (2 * means - 1))
        covered += [*(found["lower"].lt(means) & found["upper"].gt(means))]
    assert 0.9 <= np.mean(covered) <= 0.99
    assert abs(np.mean(errors)) < 0.03


def awkward_tables():
    rng = np.random.default_rng(0)
    mixed = blobs(rng, 40)[0].assign(cluster=[f"c{i}" for i in range(40)], yes=[True, False] * 20)
    mixed = mixed.assign(kind=[*"$a$b"] * 10, level=[1, 2, 3, 5] * 10).rename(columns={"a": "row"})
    return {
        "one cell": [[1.5]],
        "equal rows": np.zeros((10, 3)),
        "one category": pd.DataFrame({"kind": [*"ab"] * 10}),
        "sparse counts": sparse.csr_array(rng.poisson(0.2, (30, 100))),
        "clashing names and gaps": mixed.mask(rng.random(mixed.shape) < 0.05),
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", awkward_tables())
def test_any_table_has_a_whole_report(name, tmp_path):
    model = fit(awkward_tables()[name], n_sweeps=20)
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(title in page for title in ("A map of", "Typical rows", "Does the model fit?"))
    for table in answer_for(model.result()).tables():
        assert flat_frame(table.frame).columns.is_unique


def test_rows_without_values_are_counted_and_join_the_largest_cluster(rng):
    X = rng.normal(8.0 * (np.arange(90) < 30)[:, None], 1, (90, 2))
    X[:3] = np.nan
    model = fit(X)
    assert [n.fields["rows"] for n in model.notices_ if n.code == "empty_rows"] == [3]
    assert (model.labels_[:3] == 0).all()
