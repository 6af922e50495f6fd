"""Triplets in the layouts that experiments record, and what is found in them."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from feature_moves import as_sets

import latentia
from latentia import AdditiveClustering, InputError
from latentia.cli.main import main
from latentia.data.readers.similarities import read_similarities
from latentia.data.similarities import Similarities, as_judgments
from latentia.datasets import make_triplets
from latentia.inference.summaries import best_overlaps
from latentia.models.features.similarity.heldout import share_predicted

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::UserWarning"
)

NAMES = np.array([f"face {letter}" for letter in "abcdefghij"])
TRIALS = make_triplets(10, 2, 60, random_state=0)[0].to_numpy()
A, B, C = NAMES[TRIALS.T]
SWAPPED = np.arange(60) % 2 == 1
LEFT, RIGHT = np.where(SWAPPED, C, B), np.where(SWAPPED, B, C)
TURNS = np.arange(60) % 3
SHOWN = np.array([np.roll(row, turn) for row, turn in zip(NAMES[TRIALS], TURNS, strict=True)])
PLACES = (TURNS + 2) % 3  # of the odd one
THREE = dict(zip(("image1", "image2", "image3"), SHOWN.T, strict=True))
EXTRAS = {"subject": np.arange(60) // 6, "rt": np.linspace(0.5, 3, 60)}

ANCHORED = {
    "as designed": {"anchor": A, "chosen": B, "other": C},
    "in another order, among others": EXTRAS | {"Loser": C, "Head": A, "Winner": B},
    "with a response and the rest": {"target": A, "response": B, "foil": C},
    "answered by name": {"Center": A, "Left": LEFT, "Right": RIGHT, "Answer": B} | EXTRAS,
    "answered by side": {
        "target": A,
        "a": LEFT,
        "b": RIGHT,
        "choice": np.where(SWAPPED, "Right", "Left"),
    },
    "answered from 1": {"query": A, "x": LEFT, "y": RIGHT, "response": 1 + SWAPPED},
    "answered from 0": {"x": LEFT, "y": RIGHT, "query": A, "response": 0 + SWAPPED},
    "with no telling heading": {"p": LEFT, "q": A, "r": RIGHT, "s": B},
}
ODD = {
    "the odd one last": {"first": A, "second": B, "odd one out": C},
    "by name": THREE | {"odd": C},
    "by position from 1": EXTRAS | THREE | {"choice": PLACES + 1},
    "by position from 0": THREE | {"odd": PLACES},
    "by column": THREE | {"odd": np.array([*THREE])[PLACES]},
    "with a centre": dict(zip(("left", "center", "right"), SHOWN.T, strict=True)) | {"answer": C},
}


def quick(n_sweeps=150, **options):
    defaults = {"n_chains": 2, "random_state": 0, "verbose": False}
    return AdditiveClustering(n_sweeps=n_sweeps, **defaults | options)


def judged(X, form=None):
    notices = []
    return as_judgments(X, form, False, notices.append, None), notices


def through_a_file(tmp_path, frame, form=None, **options):
    frame.to_csv(tmp_path / "t.csv", index=False, **options)
    return read_similarities(tmp_path / "t.csv", form)


@pytest.mark.parametrize("layout", ANCHORED | ODD)
def test_every_layout_gives_the_same_trials(tmp_path, layout):
    frame = pd.DataFrame((ANCHORED | ODD)[layout])
    for X in (
        frame,
        through_a_file(tmp_path, frame),
        [frame[:30], frame[30:].reset_index(drop=True)],
    ):
        found, _ = judged(X)
        assert found.names == [*NAMES] and found.odd_one_out == (layout in ODD)
        assert np.array_equal(found.trials, TRIALS)


@pytest.mark.parametrize("items", [TRIALS, NAMES[TRIALS]], ids=["numbered", "named"])
def test_three_bare_columns_must_say_what_was_asked(tmp_path, items):
    frame = pd.DataFrame(items)
    for X in (items, items.tolist(), through_a_file(tmp_path, frame, header=False)):
        with pytest.raises(InputError, match="do not say what was asked"):
            judged(X)
    for form in ("triplets", "odd-one-out"):
        found, _ = judged(through_a_file(tmp_path, frame, form, header=False), form)
        assert np.array_equal(found.trials, TRIALS) and found.odd_one_out == (form != "triplets")


def test_an_anchor_and_two_options_without_an_answer_are_refused():
    with pytest.raises(InputError, match="do not say what was asked"):
        judged(pd.DataFrame({"anchor": A, "left": LEFT, "right": RIGHT}))


def test_numbered_pairs_with_whole_ratings_are_not_triplets(rng):
    i, j = np.tile(np.triu_indices(9, 1), 9)
    ratings = {"i": i + 1, "j": j + 1, "response": rng.integers(1, 10, len(i))}
    frame = pd.DataFrame({"who": np.arange(len(i)) // 36 + 1} | ratings)
    assert isinstance(judged(frame)[0], Similarities)
    assert isinstance(judged(frame.iloc[:36, 1:])[0], Similarities)


def test_time_outs_and_checks_of_attention_are_left_out_with_a_notice():
    frame = pd.DataFrame(ANCHORED["answered by name"])
    frame.loc[3, "Answer"] = None
    frame.loc[5, ["Left", "Answer"]] = frame.loc[5, "Center"]
    found, notices = judged(frame)
    assert np.array_equal(found.trials, np.delete(TRIALS, [3, 5], axis=0))
    assert [notice[-9:] for notice in notices[1:]] == ["trials 4.", "trials 6."]


def test_an_answer_that_was_not_offered_is_named():
    frame = pd.DataFrame(ODD["by name"])
    frame.loc[7, "odd"] = "face z"
    with pytest.raises(InputError, match="Trial 8, column 'odd' is 'face z'"):
        judged(frame)


def test_a_slip_of_case_is_no_new_item():
    frame = pd.DataFrame(ANCHORED["as designed"])
    frame.loc[0, "anchor"] = A[0].upper()
    assert np.array_equal(judged(frame)[0].trials, TRIALS)


@pytest.mark.parametrize("options", [{"sigma": 0.1}, {"dissimilar": True}])
def test_options_for_ratings_are_refused(options):
    with pytest.raises(InputError, match="triplets"):
        quick(**options).fit(pd.DataFrame(ANCHORED["as designed"]))


@pytest.mark.parametrize("odd_one_out", [False, True])
def test_finds_planted_features_and_predicts_new_choices(odd_one_out):
    X, features, weights = make_triplets(20, 3, 5000, odd_one_out=odd_one_out, random_state=0)
    model = quick().fit(X[:4000])
    assert as_sets(model.features_) == as_sets(features)
    assert sorted(model.weights_) == pytest.approx(sorted(weights), abs=0.5)
    trials, truth = judged(X[4000:])[0].trials, np.exp((features * weights) @ features.T)
    appeals = truth[trials[:, [0, 0, 1]], trials[:, [1, 2, 2]]][:, : 2 + odd_one_out]
    chances = appeals / appeals.sum(axis=1, keepdims=True)
    assert np.abs(model.choice_probabilities(X[4000:]) - chances[:, 0]).mean() < 0.02
    assert model.held_out_accuracy_ == pytest.approx(chances.max(axis=1).mean(), abs=0.04)


def test_features_are_found_though_most_pairs_were_never_seen():
    X, features, _ = make_triplets(150, 3, 2500, size=40, odd_one_out=True, random_state=0)
    assert 3 * len(X) < 150 * 149 / 2 * np.log(2)  # so fewer than half of the pairs were offered
    assert best_overlaps(features, quick(120).fit(X).features_).min() > 0.85


def test_guesses_give_nothing_even_if_every_row_is_there_twice():
    X = make_triplets(20, 0, 400, random_state=0)[0]
    assert quick().fit(X).features_.shape == (20, 0)
    assert quick().fit(pd.concat([X, X])).result().found is False


def test_ties_share_the_credit():
    assert share_predicted(np.array([[0.5, 0.5], [0.9, 0.1], [np.nan, np.nan]])) == 0.75


def test_a_kept_model_resumes_as_the_first_would_and_can_leave_its_trials_out(tmp_path):
    X = pd.DataFrame(ODD["by name"])
    model = quick(30).fit(X)
    model.save(tmp_path / "whole.npz")
    model.save(tmp_path / "light.npz", data=False)
    light = latentia.load(tmp_path / "light.npz")
    assert np.array_equal(light.choice_probabilities(X), model.choice_probabilities(X))
    assert light.held_out_accuracy_ == model.held_out_accuracy_
    light.report(tmp_path / "report.html")
    copy = latentia.load(tmp_path / "whole.npz").set_params(n_jobs=1).resume(20)
    assert np.array_equal(copy.fitted_, model.resume(20).fitted_)
    assert copy.notices_ == model.notices_


def test_the_verb_leads_with_held_out_choices_and_predicts_new_ones(tmp_path, capsys):
    X = make_triplets(12, 2, 800, random_state=0)[0]
    X.to_csv(tmp_path / "t.csv", index=False)
    out = str(tmp_path / "out")
    assert (
        main(["similarity", str(tmp_path / "t.csv"), "--sweeps", "60", "--json", "--out", out]) == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert f"predict {result['held_out_accuracy']:.0%} of held-out choices" in result["headline"]
    assert (result["n_rows"], result["n_trials"], result["task"]) == (12, 800, "triplets")
    (tmp_path / "new.csv").write_text("anchor,chosen,other\n0,1,2\n0,2,1\n")
    assert main(["predict", out, str(tmp_path / "new.csv")]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["probability"].sum() == pytest.approx(
        1
    )
    (tmp_path / "new.csv").write_text("anchor,chosen,other\n0,1,2\n0,2,77\n")
    assert main(["predict", out, str(tmp_path / "new.csv")]) == 2
    assert "Trial 2 names '77'" in capsys.readouterr().err


@pytest.mark.slow
def test_choices_among_faces_are_predicted_as_well_as_by_a_sparse_embedding(real_data):
    train, test = (
        pd.read_csv(real_data / f"similarity/faces_{p}.csv.gz") for p in ("train", "test")
    )
    model = AdditiveClustering(random_state=0, verbose=False).fit(train)
    assert (model.choice_probabilities(test) > 0.5).mean() > 0.735
