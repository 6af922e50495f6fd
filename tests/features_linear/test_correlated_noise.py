"""What varies continuously across columns is noise, and the features are still found."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import latentia
from latentia import LatentFeatures, StreamingFeatures
from latentia.cli.main import main
from latentia.datasets import make_scenes
from tests.features_linear.test_estimator import assert_finds, fit

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def photographs(n=100):
    return make_scenes(n, width=60, height=45, shift=0.5, light=0.03, random_state=0)


def table(rng, n=400, n_features=3, draw_scores=None):
    """Features, two continuous dimensions and noise of size 0.5; and the first two of those."""
    Z, loadings = rng.random((n, n_features)) < 0.3, rng.normal(size=(2, 20))
    shared = (draw_scores or rng.standard_normal)(size=(n, 2)) @ loadings
    return Z @ rng.normal(size=(n_features, 20)) + shared + rng.normal(0, 0.5, (n, 20)), Z, loadings


@pytest.mark.parametrize("n", [100, pytest.param(1000, marks=pytest.mark.slow)])
def test_objects_that_shift_under_changing_light_are_the_features(n):
    images, truth = photographs(n)
    assert_finds(fit(images), truth.features)


def test_copies_of_rows_add_no_features():
    images, truth = photographs()
    model = fit(images.repeat(3, axis=0))
    assert_finds(model, truth.features.repeat(3, axis=0))
    assert [notice.code for notice in model.notices_] == ["copied_rows"]


@pytest.mark.parametrize("share_missing", [0.0, 0.15])
def test_a_table_gives_its_features_and_its_dimensions(rng, share_missing):
    X, Z, loadings = table(rng)
    model = fit(np.where(rng.random(X.shape) < share_missing, np.nan, X))
    assert_finds(model, Z)
    found = model.loadings_.to_numpy()
    assert found.shape == (20, 2)
    covariance = loadings.T @ loadings
    assert np.linalg.norm(found @ found.T - covariance) < 0.2 * np.linalg.norm(covariance)
    assert model.sigma_x_ == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("shape", ["standard_normal", "standard_exponential", "laplace"])
def test_continuous_variation_alone_gives_no_features(rng, shape):
    model = fit(table(rng, 800, 0, getattr(rng, shape))[0])
    assert model.features_.shape[1] == 0
    assert model.loadings_.shape[1] == 2


@pytest.mark.parametrize("shape", [(200, 30), (60, 20, 20)])
def test_pure_noise_has_no_dimension(rng, shape):
    model = fit(rng.normal(size=shape))
    assert model.features_.shape[1] == model.loadings_.shape[1] == 0


def test_faint_features_that_leave_no_valley_are_found(rng):
    Z = rng.random((1000, 2)) < 0.25
    X = 3.0 * Z @ np.linalg.qr(rng.normal(size=(20, 2)))[0].T + rng.normal(size=(1000, 20))
    assert_finds(fit(X), Z, 0.7)


@pytest.mark.parametrize("given", [{"sigma_x": 0.5}, {"sigma_a": 1.0}, {"correlated_noise": False}])
def test_given_numbers_keep_the_noise_independent(rng, given):
    model = fit(table(rng, 100)[0], n_sweeps=10, **given)
    assert model.loadings_.shape[1] == 0
    assert model.features_.shape[1] > 3


def test_predictions_allow_for_the_shared_variation(rng):
    X, _, loadings = table(rng, 900, 0)
    model, new = fit(X[:600]), X[600:]
    exact = multivariate_normal(cov=loadings.T @ loadings + 0.25 * np.eye(20)).logpdf(new)
    assert model.score(new) == pytest.approx(exact.mean(), abs=0.3)
    gaps = rng.random(new.shape) < 0.3
    filled, std = model.impute(np.where(gaps, np.nan, new), return_std=True)
    assert (filled - new)[gaps].std() < 0.6
    assert ((filled - new)[gaps] / std[gaps]).std() == pytest.approx(1, abs=0.1)
    drawn = np.cov(np.asarray(model.sample(4000, random_state=0)).T)
    assert np.linalg.norm(drawn - np.cov(X[:600].T)) < 0.1 * np.linalg.norm(drawn)


def test_a_saved_model_keeps_its_noise(rng, tmp_path):
    X = table(rng, 100)[0]
    X[rng.random(X.shape) < 0.1] = np.nan
    model = fit(np.vstack([X, X[:10]]), n_sweeps=20)
    model.save(tmp_path / "model.npz")
    twin = latentia.load(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(twin.loadings_, model.loadings_)
    np.testing.assert_array_equal(twin.impute(X), model.impute(X))
    one, two = (each.resume(10).posterior_.log_joint for each in (model, twin))
    np.testing.assert_array_equal(one, two)


def test_the_report_shows_the_objects_and_apart_from_them_what_varies(tmp_path, capsys):
    np.save(tmp_path / "images.npy", photographs()[0])
    options = ["--out", str(tmp_path / "out"), "--sweeps", "40", "--chains", "2"]
    assert main(["features", str(tmp_path / "images.npy"), *options]) == 0
    assert "made of 4 features" in capsys.readouterr().out
    page = (tmp_path / "out/report.html").read_text()
    assert page.index('alt="feature 3"') < page.index('alt="dimension 0"')
    assert (tmp_path / "out/features/dimension_0.png").exists()
    assert json.loads((tmp_path / "out/result.json").read_text())["dimensions"]


def test_a_stream_takes_the_shared_variation_for_noise(rng, tmp_path):
    X, Z, _ = table(rng, 300)
    X[rng.random(X.shape) < 0.02] = np.nan
    options = {"n_particles": 25, "random_state": 0, "verbose": False}
    model = StreamingFeatures(**options).fit(X[:200])
    model.save(tmp_path / "model.npz")
    twin = latentia.load(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(twin.update(X[200:]), model.update(X[200:]), check_exact=True)
    assert_finds(model, Z, 0.9)
    assert model.loadings_.shape[1] == 2


@pytest.mark.slow
@pytest.mark.parametrize("Model", [LatentFeatures, StreamingFeatures])
def test_the_defaults_find_the_objects(Model):
    images, truth = photographs(200)
    assert_finds(Model(random_state=0, verbose=False).fit(images), truth.features)
