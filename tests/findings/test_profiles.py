"""Profiles count doubtful rows in part, and their intervals cover the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latentia
from latentia import CRPMixture
from latentia.models.mixture.choice import auto

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 200, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}
RARE = np.array([[0.03, 0.03, 0.04, 0.18], [0.59, 0.58, 0.22, 0.38]])
PLAIN = np.array([[0.25] * 6, [0.75] * 6])


def test_overlapping_classes_have_their_own_rates(rng):
    rates = np.array([[0.2] * 4, [0.7] * 4])
    answers = pd.DataFrame(rng.random((6000, 4)) < rates[1 * (rng.random(6000) < 0.25)])
    model = CRPMixture(likelihood="discrete", n_components=2, **QUICK).fit(answers)
    found = model.profiles()
    assert (answers.groupby(model.labels_).mean().iloc[1] > 0.8).all()
    np.testing.assert_allclose(model.components_, rates, atol=0.06)
    np.testing.assert_allclose(found["estimate"][2:], model.components_.T.to_numpy().ravel())
    np.testing.assert_allclose(found["estimate"][:2], model.summary()["expected share"])
    share = found.query("column == '(rows)'").iloc[1]
    assert share["lower"] < 0.25 < share["upper"] < share["lower"] + 0.1


def test_sure_clusters_get_the_textbook_intervals(rng):
    truth = np.arange(90) % 3 == 0
    table = pd.DataFrame({"size": rng.normal(500 + 80 * truth, 3), "yes": rng.random(90) < 0.3})
    model = CRPMixture(likelihood="auto", n_components=2, **QUICK).fit(table)
    found = model.profiles().query("part == 1").set_index("column")[["lower", "upper"]]
    student = stats.ttest_1samp(table["size"][truth], 0).confidence_interval()
    wilson = stats.binomtest(table["yes"][truth].sum(), 30).proportion_ci(method="wilson")
    np.testing.assert_allclose(found.loc[["size", "yes"]], [student, wilson], rtol=1e-4)


def test_a_rating_is_one_mean_and_a_category_has_shares(rng):
    truth = rng.random((300, 1)) < 0.4
    table = pd.DataFrame(rng.binomial(4, np.where(truth, 0.85, 0.15), (300, 3)) + 1)
    table = table.add_prefix("r").assign(town=rng.choice([*"abc"], 300))
    table["r2"] = table["r2"].map(lambda level: f"{level} of five")
    model = CRPMixture(likelihood="discrete", n_components=2, **QUICK).fit(table)
    found = model.profiles().query("part == 1")
    assert found["value"].tolist() == ["share", "mean", "mean", "mean", *"abc"]
    np.testing.assert_allclose(found["estimate"][1:4], 4.4, atol=0.2)
    assert found["estimate"][4:].sum() == pytest.approx(1)
    assert " is high: " in model.summary()["marked by"][1].split(";")[0]
    assert "r0=5" in model.components_


@pytest.mark.parametrize("as_traits", [False, True])
def test_a_rating_has_its_mean_under_either_reading(rng, monkeypatch, tmp_path, as_traits):
    monkeypatch.setattr(auto, "compare_readings", lambda *_: (as_traits, []))
    truth = np.arange(300) % 3 == 0
    ratings = pd.DataFrame(rng.normal(2 + 2 * truth[:, None], 0.7, (300, 6)).round().clip(1, 5))
    table = ratings.add_prefix("q").assign(region=rng.integers(1, 4, 300))
    table.attrs["kinds"] = {"region": "category"}
    model = CRPMixture(n_components=2, **QUICK | {"n_sweeps": 40}).fit(table)
    model.save(tmp_path / "model.npz")
    expected = ratings.add_prefix("q").groupby(truth).mean()
    for found in (
        model.components_,
        model.result().clusters.components,
        latentia.load(tmp_path / "model.npz").components_,
    ):
        assert sorted(found) == [*expected, "region=1", "region=2", "region=3"]
        np.testing.assert_allclose(found[[*expected]], expected, atol=0.05)


def test_shares_of_counts_allow_for_rows_that_differ(rng):
    counts = np.array([rng.multinomial(2000, p) for p in rng.dirichlet([3, 2, 1], 200)])
    model = CRPMixture(
        likelihood="dirichlet-multinomial", n_components=1, **QUICK | {"n_sweeps": 9}
    )
    found = model.fit(counts).profiles()[1:]
    errors = stats.sem(counts / 2000)
    np.testing.assert_allclose(found["upper"] - found["lower"], 2 * 1.96 * errors, rtol=0.03)


def yes_no(rng, rates, n, shares):
    table = pd.DataFrame(rng.random((n, len(rates.T))) < rates[1 * (rng.random(n) < shares)])
    return table, rates, {"likelihood": "discrete"}


def measurements(rng):
    means = np.array([[0.0] * 4, [2.2, 2.2, -2.2, 0.0]])
    return pd.DataFrame(rng.normal(means[1 * (rng.random(200) < 0.3)])), means, {}


DESIGNS = {
    "a rare class that overlaps": (lambda rng: yes_no(rng, RARE, 4000, 0.16), 0.16),
    "six items": (lambda rng: yes_no(rng, PLAIN, 500, 0.3), 0.3),
    "nested rows": (lambda rng: yes_no(rng, PLAIN, 800, rng.beta(3, 7, 40).repeat(20)), None),
    "measurements": (measurements, 0.3),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_intervals_cover_the_truth(name):
    """Sources that differ in their classes' shares leave the profiles' intervals valid."""
    (make, share), of_profiles, of_shares = DESIGNS[name], [], []
    for seed in range(200):
        table, truth, options = make(np.random.default_rng(seed))
        model = CRPMixture(n_components=2, random_state=seed, n_jobs=1, verbose=False, **options)
        found = model.fit(table).profiles()
        lower, upper = (found[end].to_numpy().reshape(-1, 2).T for end in ("lower", "upper"))
        of_profiles.append((lower[:, 1:] <= truth) & (truth <= upper[:, 1:]))
        of_shares.append(share is None or lower[1, 0] <= share <= upper[1, 0])
    print(name, np.mean(of_profiles), np.mean(of_shares))
    assert 0.9 <= np.mean(of_profiles) <= 0.99
    assert share is None or 0.9 <= np.mean(of_shares) <= 0.99
