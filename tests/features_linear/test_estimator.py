import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import latentia
from latentia import InputError, LatentFeatures
from latentia.datasets import make_blocks, make_features, make_scenes
from latentia.inference.halting import Halt, halting
from latentia.inference.matching import match_columns, overlaps
from latentia.inference.sampler import Draw
from latentia.models.features.linear.summary import Matcher

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fit(X, **options):
    short = {"n_sweeps": 60, "n_chains": 2, "random_state": 0, "verbose": False}
    return LatentFeatures(**short | options).fit(X)


def assert_finds(model, Z, overlap=0.95):
    assert model.features_.shape == Z.shape
    assert overlaps(Z, model.features_).max(axis=1).min() >= overlap


@pytest.fixture(scope="module")
def planted():
    X, truth = make_features(300, 30, 4, random_state=0)
    table = pd.DataFrame(X).add_prefix("c").add_prefix("r", axis=0)
    return table, truth, fit(table[:200], n_sweeps=None, n_chains=4)


def test_planted_features_are_found_with_their_images(planted):
    _, truth, model = planted
    assert model.converged_
    assert_finds(model, truth.features[:200], 1.0)
    order = match_columns(truth.features[:200], model.features_)
    np.testing.assert_allclose(model.components_[order], truth.components, atol=0.4)
    np.testing.assert_allclose(model.background_, truth.background, atol=0.3)
    assert model.sigma_x_ == pytest.approx(0.5, rel=0.05)
    assert model.summary()["probability"].min() > 0.99
    assert model.summary()["rows"].is_monotonic_decreasing
    assert model.row_names_[:2] == ["r0", "r1"]


def test_new_rows_are_transformed_by_column_name(planted):
    table, truth, model = planted
    order = match_columns(truth.features[:200], model.features_)
    found = model.transform(table.iloc[200:, ::-1])
    np.testing.assert_allclose(found[:, order], truth.values[200:], atol=0.05)
    assert (model.inverse_transform(found) - table[200:]).to_numpy().std() < 0.53
    assert model.score(table[200:]) == pytest.approx(-30 * norm(scale=0.5).entropy() - 2.2, abs=1.5)
    assert model.novelty(table[200:]).max() < 0.5 < model.novelty(-table[200:]).min()
    with pytest.raises(InputError, match="not here: c3"):
        model.transform(table.drop(columns="c3"))


def test_labels_are_left_out_and_yes_and_no_are_taken(planted):
    table = planted[0][:60].assign(ok=[0.0, 1.0] * 30)
    labelled = table.assign(id=range(60), day=pd.date_range("2020", periods=60))
    model = fit(labelled.assign(ok=["no", "yes"] * 30), n_sweeps=6)
    assert (
        list(model.feature_names_in_) == list(labelled)
        and model.n_features_in_ == labelled.shape[1]
    )
    assert [notice.fields["columns"] for notice in model.notices_] == [["id"], ["day"]]
    np.testing.assert_array_equal(model.components_, fit(table, n_sweeps=6).components_)
    assert model.sample(2).shape == (2, 31)


def test_imputation_knows_its_own_error(planted, rng):
    table, _, model = planted
    gaps = rng.random((100, 30)) < 0.3
    filled, std = model.impute(table[200:].mask(gaps), return_std=True)
    assert filled.index.equals(table.index[200:])
    errors, std = (filled - table[200:]).to_numpy(), std.to_numpy()
    assert not errors[~gaps].any() and not std[~gaps].any()
    assert errors[gaps].std() < 0.56
    assert (errors[gaps] / std[gaps]).std() == pytest.approx(1, abs=0.1)
    assert model.impute(table[200:]).equals(table[200:])


def test_samples_look_like_the_data_and_follow_what_is_given(planted):
    table, truth, model = planted
    drawn = model.sample(4000, random_state=0)
    np.testing.assert_allclose(drawn.mean(), table[:200].mean(), atol=0.12)
    np.testing.assert_allclose(drawn.std(), table[:200].std(), rtol=0.12)
    given = table.iloc[250, :20].to_dict()
    drawn = model.sample(300, given=given, random_state=0)
    assert (drawn["c0"] == given["c0"]).all()
    noiseless = truth.background + truth.values[250] @ truth.components
    np.testing.assert_allclose(drawn.mean()[20:], noiseless[20:], atol=0.35)
    with pytest.raises(InputError, match="'nothing'"):
        model.sample(given={"nothing": 1})


@pytest.mark.parametrize(("values", "overlap"), [("levels", 0.95), ("continuous", 0.8)])
def test_amounts_are_found(values, overlap):
    X, truth = make_features(200, 40, 3, noise=0.2, values=values, random_state=1)
    model = fit(X, values=values)
    assert_finds(model, truth.features, overlap)
    assert np.abs(np.corrcoef(truth.values.T, model.values_.T)[:3, 3:]).max(axis=1).min() > 0.98
    assert (model.inverse_transform(model.transform(X)) - X).std() < 0.21


def test_faint_features_are_found_beside_strong_ones(rng):
    Z = rng.random((80, 4)) < 0.3
    objects = np.pad(np.kron(np.diag([200, 30, 4, 2]), np.ones(500)), ((0, 0), (0, 2000)))
    model = fit((Z @ objects + rng.normal(0, 3, (80, 4000))).reshape(80, 50, 80), n_sweeps=600)
    assert_finds(model, Z, 1.0)
    assert model.posterior_.count_probabilities[4] > 0.8
    assert model.stability_.min() == 1


@pytest.mark.parametrize("shape", [(300, 30), (60, 3000)], ids=["sampled", "estimated first"])
def test_each_column_has_its_own_noise(rng, shape):
    Z, noise = rng.random((shape[0], 3)) < 0.3, np.geomspace(0.1, 5, shape[1])
    X = Z @ rng.normal(size=(3, shape[1])) + noise * rng.normal(size=shape)
    model = fit(X)
    assert_finds(model, Z)
    assert np.abs(np.log(model.result().noise / noise)).mean() < 0.12
    assert model.sigma_x_ == pytest.approx(np.median(noise), rel=0.3)
    X[:, [0, -1]] = np.nan
    std = model.impute(X, return_std=True)[1].mean(axis=0)
    np.testing.assert_allclose(std[[0, -1]], noise[[0, -1]], rtol=0.5)


def test_a_yes_no_column_gets_no_feature_of_its_own(rng):
    X, truth = make_features(300, 10, 2, noise=0.3, random_state=0)
    model = fit(np.column_stack([X, rng.random(300) < 0.4]), n_sweeps=200)
    assert_finds(model, truth.features)
    assert model.result().noise[-1] == pytest.approx(0.5, abs=0.05)


def test_given_scales_hold_for_every_feature_and_column(planted):
    model = fit(planted[0], sigma_a=1.0, n_sweeps=6)
    assert np.ptp(model.result().noise) == 0
    assert all(draw.structure.keys() == {"features"} for draw in model._draws())


def test_copies_that_the_posterior_prefers_are_kept_in_it(rng):
    Z = rng.random((40, 1)) < 0.4
    X = Z @ rng.normal(0, 3, (1, 2000)) + rng.normal(size=(40, 2000))
    model = fit(X, sigma_a=1.0, sigma_x=1.0)
    assert_finds(model, Z, 1.0)
    assert 7 <= np.median(model.posterior_.counts) <= 9  # 3^2, less what the buffet charges


def test_the_answer_has_what_most_chains_have(rng):
    Z = rng.random((60, 5)) < 0.3
    has = [[0, 1, 2], [0, 1, 3], [0, 2, 3], [0, 1, 2, 3, 4], [0, 1, 2, 3]]
    chains = [
        [Draw(rng.normal(), len(k), {}, {"features": Z[:, k]}) for _ in range(9)] for k in has
    ]
    matcher = Matcher(offset=True, n_levels=1)
    for some in (chains[:3], chains):
        answers = [*map(matcher.answer_of, some)]
        found = matcher.consensus(some, answers)
        assert sorted(match_columns(found != 0, Z)) == [0, 1, 2, 3]
    stability = matcher.stability(1.0 * Z, answers)
    assert stability[0] == 1 and 0.8 < stability[1] < 0.9 and stability[4] < 0.5


def test_the_check_of_fit_sees_a_misfit_and_survives_without_the_data(planted, tmp_path, rng):
    def gap(model):
        check = model.result().fit_check()
        return np.abs(np.diff(check.densities, axis=0)).sum() * np.diff(check.edges)[0] / 2

    model = planted[2]
    model.save(tmp_path / "light.npz", data=False)
    assert gap(latentia.load(tmp_path / "light.npz")) == gap(model) < 0.05
    assert np.corrcoef(model.result().fit_check().correlations)[0, 1] > 0.98
    assert gap(fit(rng.random((500, 10)))) > 0.12


def test_the_check_of_fit_looks_at_the_few_columns_that_features_change(rng):
    X = rng.normal(size=(100, 1000))
    X[:, 510:520] += 5 * (rng.random((100, 1)) < 0.4)
    real, simulated = fit(X).result().fit_check().correlations
    assert (real > 0.5).sum() > 10 and simulated[real > 0.5].min() > 0.5


def test_a_halted_start_does_no_search(monkeypatch, planted, rng):
    sampler, halt = planted[2]._sampler(), Halt(None)
    halt.interrupt.set()
    monkeypatch.setattr("latentia.models.features.linear.sampler.sweep", None)
    with halting(halt):
        assert sampler.open(sampler.start(rng, 0), rng).draw().size > 0


def test_features_that_can_rotate_still_rebuild_the_data(rng):
    X = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 8)) + rng.normal(0, 0.4, (100, 8))
    model = fit(X, values="continuous", n_sweeps=1500, n_chains=1)
    assert model.values_[:, :3].std(axis=0).min() > 0.6
    assert (model.inverse_transform(model.values_) - X).std() < 0.45


@pytest.mark.parametrize("correlated_noise", [True, False])
def test_scenes_give_their_objects_and_background(correlated_noise):
    images, truth = make_scenes(60, width=40, height=30, random_state=0)
    model = fit(images, correlated_noise=correlated_noise)
    assert_finds(model, truth.features, 1.0)
    assert np.abs(model.background_ - truth.background).mean() < 1.5
    assert model.inverse_transform(model.transform(images[:3])).shape == (3, 30, 40, 3)


def test_rotating_wide_data_keeps_their_density(rng):
    X, values = rng.normal(size=(5, 12)), 1.0 * (rng.random((2, 5)) < 0.5)
    X[1, 3] = np.nan
    sampler = fit(X, sigma_x=0.5, sigma_a=2.0, offset=False, n_sweeps=2)._sampler()
    assert sampler.problem.x.shape == (5, 6)
    state = {"values": values, "hyper": sampler.problem.hyper, "imputed": np.zeros(1)}
    whole = np.nan_to_num(X) / sampler.unit
    unfolded = vars(sampler.problem) | {"x": whole, "missing": np.isnan(X), "n_folded": 0}
    plain = type(sampler)(type(sampler.problem)(**unfolded))
    assert sampler.open(state, rng).draw()[0] == pytest.approx(plain.open(state, rng).draw()[0])


def test_features_of_half_the_rows_are_not_reported_as_holes():
    images, truth = make_blocks(200, noise=0.2, prevalence=0.5, random_state=0)
    assert (truth.values.mean(axis=0) > 0.5).any()
    assert_finds(fit(images), truth.features)


def test_features_are_found_without_a_background():
    images, truth = make_blocks(150, noise=0.2, prevalence=0.65, random_state=0)
    model = fit(images, offset=False, beta=None)
    assert_finds(model, truth.features)
    assert not model.background_.any()
    assert np.ptp(model.posterior_.hyperparameters["beta"]) > 0


def test_the_start_on_a_sample_of_rows_serves_them_all():
    X, truth = make_features(5000, 20, 3, random_state=0)
    assert_finds(fit(X, n_sweeps=9, n_chains=4), truth.features)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda X: X * 1e-200, {}),
        (lambda X: X * 1e6 + 1e12 * np.arange(20), {}),
        (lambda X: X * 10.0 ** np.arange(-10, 10), {"standardise": True}),
        (lambda X: np.hstack([X, np.full((len(X), 40), 0.1)]), {}),
        (lambda X: np.where(np.arange(X.size).reshape(X.shape) % 7, X, np.nan), {}),
        (sparse.csr_array, {}),
    ],
    ids=["tiny", "shifted", "mixed units", "constant columns", "gaps", "sparse"],
)
def test_awkward_data_give_the_same_features(change, options):
    X, truth = make_features(100, 20, 3, noise=0.3, random_state=2)
    model = fit(change(X), **options)
    assert_finds(model, truth.features)
    assert np.isfinite(model.score_samples(change(X))).all()


def test_noiseless_duplicate_rows_are_fitted_exactly():
    images, truth = make_blocks(80, noise=0, prevalence=0.3, random_state=0)
    model = fit(images)
    assert_finds(model, truth.features, 1.0)
    np.testing.assert_allclose(model.inverse_transform(model.transform(images)), images, atol=1e-4)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_constant_data_and_pure_noise_have_no_features(rng, noise):
    X = 7 + noise * rng.normal(size=(100, 20))
    model = fit(X)
    assert model.features_.shape == model.transform(X).shape == (100, 0)
    assert model.summary().empty
    np.testing.assert_allclose(model.inverse_transform(model.transform(X))[0], X.mean(axis=0))
    assert model.sample(3).shape == (3, 20)


def test_the_limit_on_features_is_announced(rng):
    model = fit(rng.normal(size=(30, 3)), alpha=500.0, n_sweeps=8, n_chains=1)
    assert model.posterior_.counts.max() == 200
    assert "limit of 200 features" in model.notices_[-1]


def test_a_saved_model_predicts_and_resumes_alike(tmp_path, rng):
    X = make_features(40, 8, 2, values="levels", random_state=0)[0]
    X[rng.random(X.shape) < 0.1] = np.nan
    model = fit(X, values="levels", n_sweeps=20)
    model.save(tmp_path / "model.npz")
    twins = [latentia.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))]
    twins.append(fit(X, values="levels", n_sweeps=20, n_jobs=1))
    filled, log_joint = model.impute(X), model.resume(10).posterior_.log_joint
    for twin in twins:
        np.testing.assert_array_equal(twin.impute(X), filled)
        np.testing.assert_array_equal(twin.resume(10).posterior_.log_joint, log_joint)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2], [3, np.inf]], {}, "Row 2 .*column 1 is inf"),
        (np.full((2, 3, 4), -np.inf), {}, "Image 1 is -inf at x=0, y=0"),
        ([np.zeros((3, 3)), np.zeros((3, 4))], {}, r"Image 2 has shape \(3, 4\)"),
        (np.zeros((2, 2, 2, 2, 2)), {}, "Images must be"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), {}, "column 'b' is 'x'"),
        (pd.DataFrame({"a": [1, 2], "b": np.nan}), {}, "'b' has no values"),
        ([[1, 2]], {}, "1 sample"),
        (np.eye(3), {"sigma_x": 1e-12}, "within a factor"),
        (np.eye(3), {"alpha": -1}, "alpha"),
        (np.eye(3), {"beta": 1e300}, "beta"),
        (np.eye(3), {"values": "real"}, "values"),
        (np.eye(3), {"n_levels": 1000}, "n_levels"),
        (np.eye(3), {"offset": "no"}, "offset"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(InputError, match=message):
        fit(X, **options)


def test_scikit_learn_conventions():
    reason = "the check takes any estimator with predict_proba for a classifier"
    excused = dict.fromkeys(
        ["check_estimator_sparse_array", "check_estimator_sparse_matrix"], reason
    )
    model = LatentFeatures(n_sweeps=4, n_chains=1, verbose=False)
    check_estimator(model, expected_failed_checks=excused, on_skip=None)


@pytest.fixture(scope="module")
def blocks(real_data):
    return np.load(real_data / "images" / "blocks.npz")


def test_hidden_cells_of_the_blocks_are_imputed_to_within_the_noise(blocks, rng):
    gaps = rng.random(blocks["X"].shape) < 0.2
    X = np.where(gaps, np.nan, blocks["X"])
    model = fit(X)
    assert_finds(model, blocks["Z"])
    assert np.sqrt(np.mean((model.impute(X) - blocks["X"])[gaps] ** 2)) < 1.1 * 0.2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_the_blocks_are_found_from_any_seed(blocks, seed):
    model = LatentFeatures(random_state=seed, verbose=False).fit(blocks["X"])
    assert_finds(model, blocks["Z"], 0.99)
    order = match_columns(blocks["Z"], model.features_)
    np.testing.assert_allclose(model.components_[order], blocks["A"], atol=0.1)


@pytest.mark.slow
def test_digits_finish_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="chains"):
        model = LatentFeatures(random_state=0, verbose=False).fit(load_digits().data)
    assert model.diagnostics_["stopped_by"] == "budget"
