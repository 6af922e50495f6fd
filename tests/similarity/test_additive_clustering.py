import json
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from feature_moves import as_sets
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import latentia
from latentia import AdditiveClustering, InputError
from latentia.cli.main import main
from latentia.datasets import load_numbers, make_similarities
from latentia.inference.sampler import Draw
from latentia.models.features.similarity import heldout
from latentia.models.features.similarity.consensus import exact_sets, tabulate
from latentia.models.features.similarity.summaries import least_squares
from latentia.report.answer import answer_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def quick(n_sweeps=100, **options):
    defaults = {"n_chains": 2, "random_state": 0, "verbose": False}
    return AdditiveClustering(n_sweeps=n_sweeps, **defaults | options)


def probabilities(model):
    return {
        " ".join(row.members): row.probability for row in model.summary(exact=True).itertuples()
    }


@pytest.fixture(scope="module")
def planted():
    S, features, weights = make_similarities(16, 4, size=5, random_state=0)
    return quick().fit(S), S, features, weights


def test_finds_the_planted_features_and_weights(planted):
    model, S, features, weights = planted
    assert as_sets(model.features_) == as_sets(features)
    assert sorted(model.weights_) == pytest.approx(sorted(weights), abs=0.05)
    assert model.constant_ == pytest.approx(0.1, abs=0.02)
    best = model.summary().query("best")
    assert (best["probability"] > 0.9).all()
    assert best["weight"].tolist() == pytest.approx(model.weights_, abs=0.02)
    assert best["stability"].tolist() == model.stability_.tolist() == [1] * 4
    assert 0.85 < model.held_out_r2_ < model.best_r2_ < 1
    assert model.sigma_ == pytest.approx(S[np.triu_indices(16, 1)].std() / 3)
    assert f"sigma = {model.sigma_:.3g}" in model.notices_[-1]
    assert all((F.sum(axis=0) > 1).all() for F in model.posterior_.features)


def test_units_do_not_matter(planted):
    model, S, *_ = planted
    other = quick(dissimilar=True).fit(1e6 * (3 - S))
    assert as_sets(other.features_) == as_sets(model.features_)
    assert sorted(other.weights_) == pytest.approx(sorted(1e6 * model.weights_))


def test_missing_pairs_are_predicted(planted, rng):
    _, S, *_ = planted
    hidden = np.triu(rng.random(S.shape) < 0.15, 1)
    model = quick().fit(np.where(hidden | hidden.T, np.nan, S))
    assert np.abs(model.fitted_ - S)[hidden].mean() < 0.07


def test_sigma_comes_from_participants_or_is_learned(planted, rng):
    _, S, features, _ = planted
    judged = S + rng.normal(0, 0.3, (9, *S.shape)) + np.where(np.tri(16), 0, np.nan)
    assert quick(10).fit(judged).sigma_ == pytest.approx(0.1, rel=0.1)
    learned = quick(sigma=None).fit(S)
    assert learned.sigma_ == pytest.approx(0.04, rel=0.25)


def test_noise_is_fitted_but_not_predicted_and_the_output_says_so(tmp_path, rng, capsys):
    noise = np.triu(rng.normal(size=(14, 14)), 1)
    np.savetxt(tmp_path / "noise.csv", noise + noise.T, delimiter=",")
    command = ["similarity", str(tmp_path / "noise.csv"), "--sweeps", "60"]
    assert main([*command, "--out", str(tmp_path / "out")]) == 0
    assert capsys.readouterr().out.startswith("Nothing was found")
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert result["r2"] > 0.7 and result["held_out_r2"] < 0.05 and not result["found"]


@pytest.mark.parametrize("grace", [0.0, 60.0])
def test_a_run_that_is_cut_at_once_gives_the_answer_so_far(tmp_path, capsys, monkeypatch, grace):
    monkeypatch.setattr(heldout, "GRACE_SECONDS", grace)
    monkeypatch.setattr(heldout, "MIN_SWEEPS", 4 if grace else 200)
    S = make_similarities(72, 4, random_state=0)[0]
    np.savetxt(tmp_path / "s.csv", S, delimiter=",")
    command = ["similarity", str(tmp_path / "s.csv"), "--max-time", "1e-9", "--jobs", "1", "--json"]
    assert main([*command, "--out", str(tmp_path / "out")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["found"] is None) == (result["held_out_r2"] is None)
    assert not grace or result["found"] is not None
    assert latentia.load(tmp_path / "out/model.npz").fitted_.shape == (72, 72)


def test_simulated_similarities_scatter_about_the_fit_by_sigma(planted, rng):
    result = planted[0].result()
    simulated = result.simulate(rng)
    np.testing.assert_allclose(simulated, simulated.T)
    gaps = (simulated - result.fitted)[np.triu_indices(16, 1)]
    assert abs(gaps.mean()) < result.sigma / 2
    assert gaps.std() == pytest.approx(result.sigma, rel=0.3)


def test_a_cross_validation_that_is_cut_never_says_that_nothing_was_found():
    S = np.where(np.eye(20), np.nan, make_similarities(20, 3, random_state=0)[0])
    some = np.where(np.add.outer(range(20), range(20)) % 2, 1.0, np.nan)
    assert heldout.judge_held_out(S, -S)[1] is False
    assert heldout.judge_held_out(S, -S * some)[1] is None
    assert heldout.judge_held_out(S, S * np.nan)[1] is None
    assert heldout.judge_held_out(S, S * some) == (pytest.approx(1, abs=0.3), True)


def test_passes_the_checks_of_scikit_learn():
    excused = {"check_fit2d_1sample": "the message speaks of items, not of samples"}
    check_estimator(quick(3, n_chains=1, n_jobs=1), expected_failed_checks=excused, on_skip=None)


def draw_of(sets, weights, n_items=12):
    features = np.array([np.isin(range(n_items), members) for members in sets], bool)
    structure = {"features": features.reshape(-1, n_items).T, "weights": np.array(weights)}
    return Draw(0, len(weights), {}, structure)


def test_copies_are_merged_and_a_feature_of_everyone_joins_the_constant():
    pair, other, everyone = [0, 1], [1, 2], range(12)
    draws = [draw_of([pair, everyone, pair], [0.25, 9, 0.25])] * 3
    draws.append(draw_of([other, pair], [0.4, 0.9]))
    table = tabulate(draws, constant=True)
    assert as_sets(table.members) == [(0, 1), (1, 2)] and table.best.tolist() == [True, False]
    assert [*table.probability, *table.weight] == pytest.approx([1, 0.25, 0.6, 0.4])
    assert [row[1:] for row in exact_sets(draws, True)] == [(1, pytest.approx(0.6)), (0.25, 0.4)]


def test_near_copies_are_one_feature_with_a_probability_for_each_item():
    core = [0, 1, 2, 3, 4]
    draws = [draw_of([core], [0.3])] * 2 + [draw_of([[*core, 5]], [0.5])] * 4
    draws += [draw_of([[*core, 5, 6]], [0.3])] * 2 + [draw_of([], [])] * 2
    table = tabulate(draws, constant=True)
    assert as_sets(table.members) == [(*core, 5)]
    assert [*table.probability, *table.weight] == pytest.approx([0.8, 0.4])
    assert table.membership[:, 0] == pytest.approx([1] * 5 + [0.75, 0.25] + [0] * 5)


def test_like_features_that_occur_together_stay_apart():
    nested = [(0, 1, 2, 3, 4), (0, 1, 2, 3, 4, 5)]
    table = tabulate([draw_of(nested, [0.3, 0.2]), draw_of(nested[::-1], [0.2, 0.3])], True)
    assert as_sets(table.members) == nested and table.weight == pytest.approx([0.3, 0.2])


def test_the_headline_is_the_held_out_fit(planted):
    model = planted[0]
    assert f"predict {model.held_out_r2_:.0%} of the" in answer_for(model.result()).headline()
    assert model.membership_ == pytest.approx(1.0 * model.features_, abs=0.1)


def test_every_one_of_120_items_has_a_label_that_overlaps_no_other():
    S = make_similarities(120, 4, random_state=0)[0]
    names = [f"item number {i}" for i in range(120)]
    model = quick(6, n_chains=1).fit(pd.DataFrame(S, names, names))
    ax = latentia.plot.draw(model, "features")
    ax.figure.canvas.draw()
    labels = ax.get_yticklabels()
    assert {label.get_text() for label in labels} == {*names}
    boxes = [label.get_window_extent() for label in labels]
    assert not any(above.overlaps(below) for above, below in pairwise(boxes))


@given(st.integers(0, 10**6), st.booleans())
def test_least_squares_agrees_with_the_design_matrix(seed, constant):
    S, features, _ = make_similarities(8, 4, size=4, noise=0.4, random_state=seed)
    S[0, 1] = S[1, 0] = S[np.diag_indices(8)] = np.nan
    i, j = np.nonzero(~np.isnan(S))
    design = np.hstack([features[i] & features[j], np.tile([constant, -constant], (len(i), 1))])
    weights, c = least_squares(S, features, constant)
    error = np.linalg.norm(S[i, j] - design[:, :4] @ weights - c)
    assert error == pytest.approx(nnls(design, S[i, j])[1]) and (weights >= 0).all()


def test_the_numbers_give_the_published_least_squares_fit():
    """The eight features of Tenenbaum (1996)."""
    sets = ["248", "012", "369", "6789", "23456", "13579", "1234", "45678"]
    features = np.array([[str(digit) in members for members in sets] for digit in range(10)])
    weights, constant = least_squares(np.where(np.eye(10), np.nan, load_numbers()), features, True)
    published = [0.444, 0.345, 0.331, 0.291, 0.255, 0.216, 0.214, 0.172, 0.148]
    assert [*weights, constant] == pytest.approx(published, abs=0.0015)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": "big"}, "sigma must be"),
        ({"sigma": 0}, "sigma must be"),
        ({"sigma": 1e-200}, "out of all proportion"),
        ({"weight_shape": -1}, "weight_shape must be"),
        ({"constant": 0.2}, "constant must be True or False"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(load_numbers())


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 1e-5},
        {"sigma": 100.0},
        {"weight_shape": 1e-3},
        {"weight_scale": 1e9},
        {"alpha": 1e4},
    ],
)
def test_extreme_options_give_finite_answers(options):
    model = quick(20, **options).fit(make_similarities(4, 2, random_state=0)[0])
    assert np.isfinite([*model.fitted_.ravel(), *model.weights_, model.held_out_r2_]).all()


def test_a_kept_model_resumes_as_the_first_would(tmp_path):
    model = quick(30).fit(make_similarities(5, 2, random_state=0)[0])
    with pytest.raises(NotFittedError):
        clone(model).summary()
    model.save(tmp_path / "model.npz")
    copies = [latentia.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))]
    model.resume(20)
    for copy in copies:
        copy.set_params(n_jobs=1).resume(20)
        assert np.array_equal(copy.fitted_, model.fitted_)
        assert (copy.held_out_r2_, copy.notices_) == (model.held_out_r2_, model.notices_)


def test_the_verb_fits_the_numbers_as_well_as_was_published(tmp_path, capsys):
    command = ["similarity", "--example", "--sigma", "0.05", "--sweeps", "150"]
    assert main([*command, "--json", "--out", str(tmp_path)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["r2"] >= 0.974 and result["sigma"] == 0.05 and result["found"]
    (tmp_path / "pairs.txt").write_text("x,y\n2,4\n0,7\n")
    assert main(["predict", str(tmp_path / "model.npz"), str(tmp_path / "pairs.txt")]) == 0
    fitted = [float(line.split(",")[-1]) for line in capsys.readouterr().out.splitlines()[1:]]
    assert fitted == pytest.approx([1, 0], abs=0.12)


def test_the_verb_names_its_own_option_for_distances(tmp_path, capsys):
    (tmp_path / "d.csv").write_text("0,1,5\n1,0,4\n5,4,0\n")
    assert main(["similarity", str(tmp_path / "d.csv"), "--sweeps", "10"]) == 0
    assert "--dissimilar" in capsys.readouterr().err


def test_the_countries_have_the_published_leading_features(real_data):
    S = pd.read_csv(real_data / "similarity/countries.csv", index_col=0)
    model = AdditiveClustering(sigma=0.1, random_state=0, verbose=False).fit(S)
    found = probabilities(model)
    assert model.r2_ >= 0.854
    assert found["Germany Italy Spain"] > 0.9
    assert found["China Indonesia Japan Philippines Vietnam"] > 0.9
    assert found["China Germany Japan Russia USA"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["numbers", "countries"])
def test_two_seeds_agree_on_every_feature(real_data, name):
    S = pd.read_csv(real_data / f"similarity/{name}.csv", index_col=0)
    a, b = (probabilities(AdditiveClustering(random_state=seed).fit(S)) for seed in (0, 1))
    assert max(abs(a.get(members, 0) - b.get(members, 0)) for members in a | b) < 0.1
