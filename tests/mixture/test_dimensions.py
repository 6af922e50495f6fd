"""Kinds and dimensions are counted together, and changes that mean nothing change neither."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import latentia
from latentia import CRPMixture
from latentia.cli.cluster import predictions
from latentia.data.typed_columns import TypedColumns
from latentia.models.mixture.answer.dimensions import varimax
from latentia.models.mixture.choice import auto
from latentia.models.mixture.choice.copies import originals_of
from latentia.report.answer import answer_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 150, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}
LOADINGS = np.kron(np.eye(2), np.ones((4, 1))) * [0.8, 0.7]


def planted(rng, n, k, q, distance=6.0):
    """Eight columns with a variance of 1 within a class; also the classes and the scores."""
    truth, scores, loadings = rng.integers(k, size=n), rng.normal(size=(n, q)), LOADINGS[:, :q]
    means = distance / 4 * np.array([[1, -1] * 4, [1, 1, -1, -1] * 2, [1, -1, -1, 1] * 2])
    noise = rng.normal(size=(n, 8)) * np.sqrt(1 - (loadings**2).sum(axis=1))
    return pd.DataFrame(means[truth] + scores @ loadings.T + noise).add_prefix("x"), truth, scores


@pytest.fixture(scope="module")
def both():
    table, truth, scores = planted(np.random.default_rng(0), 600, 3, 2)
    return CRPMixture(**QUICK).fit(table), table, truth, scores


def test_kinds_loadings_and_scores(both):
    model, table, truth, scores = both
    assert adjusted_rand_score(truth, model.labels_) > 0.98
    assert list(model.loadings_.index) == list(table)
    np.testing.assert_allclose(model.loadings_, LOADINGS, atol=0.12)
    assert (np.diag(np.corrcoef(model.transform(table).T, scores.T)[2:]) > 0.85).all()
    answer = answer_for(model.result())
    assert answer.headline().endswith("3 clusters, which vary along 2 dimensions.")
    assert model.count_probabilities_[3] > 0.9
    assert answer.remarks()[0].startswith("Dimension 0: x")


def test_the_verbs_write_the_scores(both):
    model, table, *_ = both
    rows = next(t.frame for t in answer_for(model.result()).tables() if t.name == "rows")
    for written in (rows, predictions(model, table)):
        scores = written[["dimension0", "dimension1"]]
        np.testing.assert_allclose(scores, model.transform(table), atol=1e-6)


def test_scores_survive_gaps_and_a_file_without_data(both, tmp_path):
    model, table, _, scores = both
    gappy = table.assign(x0=np.nan, x5=np.nan)
    assert np.corrcoef(model.transform(gappy)[:, 0], scores[:, 0])[0, 1] > 0.8
    model.save(tmp_path / "model.npz", data=False)
    loaded = latentia.load(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(loaded.loadings_, model.loadings_)
    np.testing.assert_allclose(loaded.transform(gappy), model.transform(gappy))


@pytest.mark.parametrize("view", [np.exp, lambda z: z > 0.2, lambda z: z.round().clip(-2, 2)])
def test_a_continuum_is_no_set_of_kinds(rng, view):
    model = CRPMixture(**QUICK).fit(view(planted(rng, 900, 1, 2, distance=0)[0]))
    assert "no separate kinds: they are a continuum along 2 dimensions" in (
        answer_for(model.result()).headline()
    )


def test_rows_of_answers_open_and_leave_small_clusters(rng):
    """Held by its latent values, a lone row would stay for hundreds of sweeps, or never come."""
    answers = planted(rng, 500, 1, 2, distance=0)[0] > 0.2
    posterior = CRPMixture(likelihood="latent", thin=1, **QUICK).fit(answers).posterior_
    for chain in range(2):
        assert np.count_nonzero(np.diff(posterior.counts[posterior.chain == chain])) >= 5


def test_close_kinds_of_one_shape_are_no_dimension(rng):
    table, truth, _ = planted(rng, 500, 3, 0, distance=3.4)
    model = CRPMixture(**QUICK).fit(table)
    assert (model.labels_.max() + 1, model.transform(table).shape) == (3, (500, 0))
    assert adjusted_rand_score(truth, model.labels_) > 0.7


def test_clusters_of_unlike_shapes_must_lie_apart(rng):
    table, truth, _ = planted(rng, 400, 2, 1)
    assert auto.bind("auto", table).layout.parts[0].may_be_close
    table.loc[truth == 0, ["x0", "x1"]] *= -1  # there they go against x2 and x3
    assert not auto.bind("auto", table).layout.parts[0].may_be_close


def test_four_items_get_both_readings(rng):
    rates = np.where(rng.random((300, 1)) < 0.35, 0.85, 0.25)
    model = CRPMixture(**QUICK).fit(rng.random((300, 4)) < rates)
    assert model.labels_.max() == 1
    assert "two_readings" in [notice.code for notice in model.notices_]


@pytest.mark.parametrize("name", ["carcinoma", "values"])
def test_the_order_of_the_rows_does_not_choose_between_classes_and_traits(real_data, name):
    table = pd.read_csv(real_data / "surveys" / f"{name}.csv")
    for seed in range(3):
        assert not auto.bind("auto", table.sample(frac=1, random_state=seed)).layout.has_thresholds


def test_in_a_tie_one_trait_is_preferred_to_a_ladder_of_classes(rng):
    latent = 1.2 * rng.normal(size=(400, 1)) + rng.normal(size=(400, 8))
    answers = pd.DataFrame(latent > np.linspace(-0.8, 0.8, 8))
    assert auto.bind("auto", answers).layout.has_thresholds


def test_a_classic_likelihood_has_no_dimensions(both):
    model = CRPMixture(likelihood="gaussian", **QUICK | {"n_sweeps": 5}).fit(both[1])
    assert model.loadings_.shape == (8, 0)
    assert "dimension" not in answer_for(model.result()).headline()


def test_varimax_undoes_a_rotation():
    turn = np.array([[0.8, -0.6], [0.6, 0.8]])
    np.testing.assert_allclose(varimax(-LOADINGS @ turn), LOADINGS, atol=1e-6)


def test_copies_and_whole_weights_open_no_clusters(rng, tmp_path):
    table, truth, _ = planted(rng, 120, 2, 0)
    weights, options = rng.integers(1, 6, 120), QUICK | {"n_sweeps": 60}
    plain = CRPMixture(**options).fit(table)
    weighted = CRPMixture(**options).fit(table, sample_weight=weights)
    copied = CRPMixture(**options).fit(
        table.loc[table.index.repeat(weights)].reset_index(drop=True)
    )
    assert adjusted_rand_score(truth, weighted.labels_) == 1
    np.testing.assert_array_equal(weighted.posterior_.log_joint, plain.posterior_.log_joint)
    assert sorted(weighted.summary()["rows"]) == sorted(np.bincount(truth, weights))
    assert adjusted_rand_score(truth.repeat(weights), copied.labels_) == 1
    assert copied.posterior_.assignments.shape[1] == weights.sum()
    copied.save(tmp_path / "model.npz")
    resumed = latentia.load(tmp_path / "model.npz").resume(5)
    np.testing.assert_array_equal(
        resumed.posterior_.log_joint, copied.resume(5).posterior_.log_joint
    )


def test_chance_ties_and_rows_of_zeros_are_no_copies(rng):
    rounded = pd.DataFrame(rng.normal(size=(3000, 2)).round(1))
    assert originals_of(TypedColumns(rounded), [0, 1], [0, 1]) is None
    amounts = pd.DataFrame(rng.lognormal(size=(200, 2)) * (rng.random((200, 1)) < 0.6))
    assert originals_of(TypedColumns(amounts), [0, 1], [0, 1]) is None


def test_a_censored_value_is_scored_by_its_probability(rng):
    table = planted(rng, 300, 1, 1, distance=0)[0].iloc[:, :3].clip(lower=-0.5)
    model = CRPMixture(**QUICK | {"n_sweeps": 40}).fit(table)
    row = table[:1].assign(x0=-0.5, x1=np.nan, x2=np.nan)
    assert np.exp(model.score(row)) == pytest.approx((table["x0"] == -0.5).mean(), abs=0.05)
