"""The corrected estimates, given exact probabilities of the parts."""

import numpy as np
import pandas as pd
import pytest
from exactness import LIMIT
from scipy import special, stats

from latentia import InputError
from latentia.inference.three_step import describe_parts, prevalence_by_group, weighted_shares

BOUNDS = ["estimate", "lower", "upper"]


def overlapping(rng, n):
    """Two classes, 1.5 standard deviations apart, and each row's exact probabilities."""
    z = rng.random(n) < 0.4
    p = special.expit(1.5 * (rng.normal(1.5 * z) - 0.75) + special.logit(0.4))
    return z, np.column_stack([1 - p, p])


def describe(columns, P, **options):
    return describe_parts(pd.DataFrame(columns), pd.RangeIndex(len(P)), P, **options)


def test_with_sure_classes_the_intervals_are_students_and_wilsons(rng):
    z, y, yes = np.arange(40) % 2, rng.normal(1e6, 1, 40), np.arange(40) % 6 == 0
    columns = {"y": y, "yes": yes, "one": 1 * yes}
    found = describe(columns, np.eye(2)[z]).set_index(["column", "part"])[BOUNDS]
    np.testing.assert_allclose(found.loc["one"], found.loc["yes"])
    for k in (0, 1):
        interval = stats.ttest_1samp(y[z == k], 0).confidence_interval()
        np.testing.assert_allclose(found.loc["y", k], [y[z == k].mean(), *interval], atol=1e-7)
        interval = stats.binomtest(yes[z == k].sum(), 20).proportion_ci(method="wilson")
        np.testing.assert_allclose(found.loc["yes", k], [yes[z == k].mean(), *interval], atol=1e-9)


@pytest.mark.parametrize("design", ["plain", "survey", "features"])
def test_overlap_shrinks_no_difference_and_the_intervals_cover(rng, design):
    estimates, covered = [], []
    for _ in range(150):
        z, P = overlapping(rng, 500)
        y, truth, options = rng.normal(2.0 * z), np.array([0.0, 2.0]), {}
        if design == "survey":  # the rarely sampled lie 1 higher, and are half the population
            rare = rng.random(500) < 0.25
            y, truth, options = y + rare, truth + 0.5, {"weights": np.where(rare, 3.0, 1.0)}
        if design == "features":
            P, truth, options = P[:, 1:], truth[1:], {"overlapping": True}
        found = describe({"y": y}, P, **options)
        estimates.append(found["estimate"] - truth)
        covered.append(found["lower"].lt(truth) & found["upper"].gt(truth))
    assert (np.abs(np.mean(estimates, axis=0)) < LIMIT * stats.sem(estimates)).all()
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_frequency_is_so_many_rows(rng):
    (z, P), f = overlapping(rng, 60), rng.integers(4, size=60)
    table = pd.DataFrame({"y": rng.normal(z), "kind": np.where(z, "a", "b")})
    repeated = describe(table.iloc[np.repeat(np.arange(60), f)], np.repeat(P, f, axis=0))
    pd.testing.assert_frame_equal(describe(table, P, frequencies=1.0 * f), repeated)


def test_doubt_about_the_parameters_widens_the_intervals(rng):
    z, P = overlapping(rng, 400)
    draws = [special.softmax(power * np.log(P), axis=1) for power in (0.5, 1, 2)]
    sure, unsure = (describe({"y": 2.0 * z}, P, draws=d) for d in ([], draws))
    assert (unsure["lower"] < sure["lower"]).all()
    np.testing.assert_array_equal(unsure["estimate"], sure["estimate"])


def test_survey_weights_give_the_populations_shares(rng):
    z, P = overlapping(rng, 20_000)
    shares = weighted_shares(P, np.ones(len(z)), np.where(z, 1.0, 4.0))
    assert shares[1] == pytest.approx(0.4 / (0.4 + 4 * 0.6), abs=0.015)


def test_columns_of_every_kind():
    table = {
        "text": ["b", "a", None, "b"] * 30,
        "rating": pd.Categorical(["low", "high"] * 60, ["low", "high", "unused"]),
        "answer": ["yes", "no", "no"] * 40,
        "day": pd.date_range("2020-01-01", periods=120),
        "only in one": [1.0, np.nan] * 60,
        "name": [f"n{i}" for i in range(120)],
    }
    found = describe(table, np.eye(2)[np.arange(120) % 2])
    values = found.groupby("column")["value"].unique().map(list)
    assert values[["text", "rating", "answer"]].tolist() == [["a", "b"], ["low", "high"], ["yes"]]
    assert values["day"] == ["2020-01", "2020-02", "2020-03", "2020-04"]
    assert values["name"][-1] == "(other)"
    estimates = found.groupby("column")["estimate"].agg(list)
    assert estimates["text"] == pytest.approx([0, 0.5, 1, 0.5])
    np.testing.assert_allclose(estimates["only in one"], [1, np.nan])


def test_rows_are_matched_by_name_or_else_by_place():
    names, table = pd.Index([*"abcd"]), pd.DataFrame({"y": [9.0, 9, 1, 1, 5]}, [*"dcbae"])
    P = np.eye(2)[[0, 0, 1, 1]]
    assert describe_parts(table, names, P)["estimate"].tolist() == [1, 9]
    assert describe_parts(table[:4].to_numpy(), names, P)["estimate"].tolist() == [9, 1]
    with pytest.raises(InputError, match="lacks the fitted row 'a'"):
        describe_parts(table[:3], names, P)


def test_prevalence_is_each_groups_mean_share(rng):
    shares, table = rng.dirichlet([5, 5], 80), pd.DataFrame({"g": [*"ab"] * 40, "x": range(80)})
    found = prevalence_by_group(table, table.index, shares).set_index(["value", "part"])[BOUNDS]
    for value, own in {"a": shares[::2, 0], "60 to 79": shares[60:, 0]}.items():
        interval = stats.ttest_1samp(own, 0).confidence_interval()
        np.testing.assert_allclose(found.loc[value, 0], [own.mean(), *interval])
