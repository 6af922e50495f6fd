"""A given number of groups, the table over that number, and what the model fits worst."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import latentia
from latentia import CRPMixture, InputError
from latentia.cli.main import main
from latentia.inference.misfit import compare_pairs
from latentia.report.answer import answer_for
from latentia.report.page import page_html

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 60, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}


def continuum(rng, n=300):
    trait = rng.normal(size=n)
    return pd.DataFrame(trait[:, None] + 0.3 * rng.normal(size=(n, 4)), columns=[*"abcd"]), trait


def classes(rng, n=400):
    truth = rng.integers(3, size=n)
    return pd.DataFrame(
        rng.random((n, 9)) < np.where(truth[:, None] == np.arange(9) // 3, 0.9, 0.1)
    )


@pytest.fixture(scope="module")
def one_kind():
    table, trait = continuum(np.random.default_rng(0))
    return CRPMixture(**QUICK).fit(table), table, trait


def test_a_continuum_is_cut_along_its_dimension(one_kind):
    model, table, trait = one_kind
    groups = model.cut(3)
    assert not model.labels_.any()
    assert (np.diff(np.bincount(groups)) <= 0).all()
    assert pd.Series(trait).groupby(groups).transform("mean").var() > 0.7 * trait.var()
    np.testing.assert_array_equal(model.predict(table, groups=3), groups)
    np.testing.assert_allclose(model.predict_proba(table, groups=3), np.eye(3)[groups])
    assert np.mean(model.predict(table.assign(a=np.nan), groups=3) == groups) > 0.9
    means = table.groupby(groups)["a"].mean()
    np.testing.assert_allclose(model.profiles(3).query("column == 'a'")["estimate"], means)
    np.testing.assert_allclose(model.describe(table[["a"]], groups=3)["estimate"], means)


def test_units_names_and_one_more_row_leave_the_segments(one_kind):
    model, table, _ = one_kind
    other = pd.concat([table, table[:1] + 0.01], ignore_index=True).add_prefix("new_") * 1000 + 5
    assert adjusted_rand_score(model.cut(3), CRPMixture(**QUICK).fit(other).cut(3)[:-1]) > 0.9


def test_the_wide_cluster_is_cut_and_no_group_spans_two(rng):
    wide, tight = continuum(rng, 240)[0], 0.05 * continuum(rng, 60)[0] + 40
    model = CRPMixture(**QUICK).fit(pd.concat([wide, tight], ignore_index=True))
    groups = model.cut(4)
    assert (len(set(groups[:240])), len(set(groups[240:])), len(set(groups))) == (3, 1, 4)


def test_a_row_in_doubt_between_clusters_goes_to_the_nearest_segment(rng):
    x = rng.normal(size=(600, 2)) * [1, 3] + np.repeat([[0, 0], [3.5, 0]], 300, axis=0)
    model = CRPMixture(likelihood="diagonal", n_components=2, **QUICK).fit(x)
    groups, is_sure = model.cut(4), model.uncertainty_ < 0.1
    by_cluster = pd.crosstab(groups[is_sure], model.labels_[is_sure]).to_numpy()
    assert np.count_nonzero(by_cluster) == 4
    assert (by_cluster.argmax(axis=1)[groups] != model.labels_).any()
    np.testing.assert_array_equal(model.predict(x, groups=4), groups)


@pytest.mark.slow
def test_the_customers_segments_do_not_follow_the_seed(real_data):
    table = pd.read_csv(real_data / "tables" / "customers.csv", index_col=0)
    first, *others = (CRPMixture(random_state=s, verbose=False).fit(table).cut(4) for s in range(3))
    assert min(adjusted_rand_score(first, other) for other in others) > 0.8


def test_rows_that_do_not_differ_are_not_cut():
    model = CRPMixture(**QUICK).fit(pd.DataFrame({"kind": [*"ab"] * 10}))
    with pytest.warns(UserWarning, match="2 groups, and not 5: too few rows differ"):
        assert model.cut(5).max() == 1


def test_a_file_without_data_keeps_its_groups(one_kind, tmp_path):
    model, table, _ = one_kind
    model.keep_groups(3).save(tmp_path / "m.npz", data=False)
    model.keep_groups(None)
    loaded = latentia.load(tmp_path / "m.npz")
    np.testing.assert_array_equal(loaded.cut(3), model.cut(3))
    np.testing.assert_array_equal(loaded.predict(table, groups=3), model.cut(3))
    answer = answer_for(loaded.result())
    assert answer.headline().endswith("As asked, they are cut into 3 groups.")
    assert b"cuts of a continuum" in page_html(answer)


def test_a_number_that_was_given_is_no_finding(rng):
    model = CRPMixture(n_components=2, likelihood="discrete", **QUICK).fit(classes(rng))
    page = page_html(answer_for(model.result())).decode()
    assert "clusters, as asked" in page
    assert "of the posterior" not in page and "How many clusters?" not in page


@pytest.mark.parametrize("n_components", [None, 2])
def test_the_table_over_k_favours_the_planted_number(rng, n_components):
    options = QUICK | {"n_components": n_components, "likelihood": "discrete"}
    found = CRPMixture(**options).fit(classes(rng)).compare([1, 2, 3, 6]).set_index("groups")
    is_behind = found["behind_best"] > 2 * found["behind_error"] + 0.01
    assert is_behind.tolist() == [True, True, False, False]
    assert found["replication"][3] > 0.9 > found["replication"][6]
    assert found["entropy"][3] > 0.9 and found["entropy"][[1, 6]].isna().all()
    assert found["smallest_share"][3] == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.parametrize("ks", [[], 3, [0], [2.5]])
def test_bad_numbers_to_compare_are_refused(one_kind, ks):
    with pytest.raises(InputError, match="ks"):
        one_kind[0].compare(ks)


def test_the_pair_that_a_model_misses_comes_first(rng):
    table = classes(rng, 600).add_prefix("q")
    table["q8"] = table["q0"] ^ (rng.random(600) < 0.05)
    model = CRPMixture(n_components=3, likelihood="discrete", **QUICK).fit(table)
    worst = model.misfit().iloc[0]
    assert (worst["first"], worst["second"]) == ("q0", "q8") and worst["residual"] > 3


def test_residuals_of_a_true_model_are_standard(rng):
    real, simulated = (pd.DataFrame(rng.integers(4, size=(n, 20))) for n in (300, 5000))
    assert compare_pairs(real, simulated)["residual"].std() == pytest.approx(1, abs=0.2)


def test_the_verbs_speak_of_the_groups(one_kind, tmp_path, capsys):
    table = one_kind[1].assign(person=[f"p{i}" for i in range(300)])
    table.to_csv(path := tmp_path / "t.csv", index=False)
    command = ["cluster", str(path), "--sweeps", "60", "--jobs", "1", "--groups", "3"]
    assert main([*command, "--compare", "2-3", "--out", str(tmp_path / "out")]) == 0
    assert "replication" in capsys.readouterr().out
    result = json.loads((tmp_path / "out" / "result.json").read_text())
    assert [line["groups"] for line in result["comparison"]] == [2, 3]
    for name in ("profiles", "medians", "groups"):
        assert pd.read_csv(tmp_path / "out" / f"{name}.csv")["group"].tolist() == [0, 1, 2]
    assert main(["predict", str(tmp_path / "out"), str(path)]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert predicted["group"].tolist() == result["group_labels"]
    assert predicted["person"].equals(table["person"])
    np.testing.assert_allclose(predicted.filter(like="in_group_").sum(axis=1), 1)
    assert main([*command, "--compare", "8-2"]) == 2
    assert "--compare takes" in capsys.readouterr().err
