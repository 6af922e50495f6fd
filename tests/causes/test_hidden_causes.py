import json
import pickle

import numpy as np
import pandas as pd
import pytest
from feature_moves import as_sets
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import latentia
from latentia import HiddenCauses, InputError
from latentia.cli.main import main
from latentia.data import tables
from latentia.datasets import make_causes, make_symptoms

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def quick(n_sweeps=300, **options):
    defaults = {"n_chains": 2, "random_state": 0, "verbose": False}
    return HiddenCauses(n_sweeps=n_sweeps, **defaults | options)


@pytest.fixture(scope="module")
def planted():
    X, graph, active = make_causes(400, 16, 4, size=5, random_state=0)
    return quick().fit(X), X, graph, active


@pytest.fixture(scope="module")
def named():
    X, _ = make_symptoms(random_state=0)
    return quick().fit(X), X


def test_finds_the_planted_graph_and_which_causes_were_on(planted):
    model, X, graph, active = planted
    assert as_sets(model.features_) == as_sets(graph)
    assert (model.components_.T[model.features_] > 0.9).all()
    order = (model.features_.T.astype(int) @ graph).argmax(axis=1)
    assert ((model.activations_ > 0.5) == active[:, order]).mean() > 0.98
    assert np.array_equal(model.transform(X[:7]), model.activations_[:7])
    for name, truth in {"strength": 0.9, "leak": 0.02, "prevalence": 0.2}.items():
        assert model.posterior_.hyperparameters[name].mean() == pytest.approx(
            truth, rel=0.25, abs=0.01
        )
    result = model.result()
    assert result.strengths[model.features_.T].mean() == pytest.approx(0.9, abs=0.03)
    assert result.leaks.mean() == pytest.approx(0.02, abs=0.01)
    assert model.summary()["prevalence"].mean() == pytest.approx(0.2, abs=0.03)
    assert (model.stability_ > 0.95).all()


def test_unequal_strengths_leaks_and_prevalences_are_recovered(rng):
    strengths = np.zeros((3, 12))
    strengths[0, :5], strengths[1, 4:9] = [0.9, 0.9, 0.7, 0.5, 0.4], [0.9, 0.8, 0.8, 0.6, 0.5]
    strengths[2, [0, 8, 9, 10]] = 0.9
    prevalences, leaks = np.array([0.4, 0.15, 0.05]), np.resize([0.01, 0.05, 0.2, 0.1], 12)
    leaks[11] = 0.6
    on = rng.random((3000, 3)) < prevalences
    X = rng.random((3000, 12)) > (1 - leaks) * np.exp(on @ np.log1p(-strengths))
    result = quick().fit(X).result()
    assert as_sets(result.features) == as_sets(strengths.T)
    order = np.argsort(-result.summary["prevalence"].to_numpy())
    assert result.summary["prevalence"].to_numpy()[order] == pytest.approx(prevalences, abs=0.025)
    assert (result.strengths * result.features.T)[order] == pytest.approx(strengths, abs=0.1)
    assert result.leaks == pytest.approx(leaks, abs=0.03)


def test_a_given_number_is_shared_and_the_others_are_individual(planted):
    result = quick(60, strength=0.8).fit(planted[1]).result()
    assert result.strengths[result.features.T] == pytest.approx(0.8)
    learned = {name for name, v in result.posterior.hyperparameters.items() if np.ptp(v)}
    assert learned == {"alpha", "leak", "leak_spread", "prevalence", "prevalence_spread"}


def test_with_a_given_leak_a_cause_of_one_sign_is_reported_last(rng):
    X, graph, _ = make_causes(500, 8, 1, size=4, random_state=1)
    lone, on = np.flatnonzero(~graph[:, 0])[0], rng.random(500) < 0.2
    X[:, lone] |= on & (rng.random(500) < 0.9)
    assert as_sets(quick().fit(X).features_) == as_sets(graph)
    model = quick(leak=0.02).fit(X)
    assert model.features_.T.tolist() == [[*graph[:, 0]], [*(np.arange(8) == lone)]]
    assert ((model.activations_[:, 1] > 0.5) == X[:, lone]).all()


@pytest.mark.parametrize("prior", ["ibp", "crp"])
@pytest.mark.parametrize("rates", [0.3, np.linspace(0.05, 0.8, 10)], ids=["equal", "unequal"])
def test_independent_signs_are_not_linked(rng, prior, rates):
    model = quick(prior=prior).fit(rng.random((300, 10)) < rates)
    assert (model.features_.sum(axis=0) == 1).all()
    assert prior == "crp" or model.features_.shape[1] == 0


def test_missing_signs_are_predicted(planted, rng):
    _, X, graph, _ = planted
    hidden = rng.random(X.shape) < 0.15
    gappy = np.where(hidden, np.nan, X)
    model = quick().fit(gappy)
    filled, spread = model.impute(gappy, return_std=True)
    assert as_sets(model.features_) == as_sets(graph)
    assert np.array_equal(filled[~hidden], X[~hidden]) and not spread[~hidden].any()
    assert ((filled - X)[hidden] ** 2).mean() < 0.4 * X.var()


def test_scores_are_a_distribution_that_agrees_with_imputation(named):
    model, X = named
    cases = X.iloc[[0, 0, 0, 0]].astype(float)
    cases["fever"], cases.iloc[3] = [0, 1, np.nan, np.nan], np.nan
    absent, present, either, nothing = np.exp(model.score_samples(cases))
    assert absent + present == pytest.approx(either) and nothing == pytest.approx(1)
    assert model.impute(cases)["fever"].iloc[2] == pytest.approx(present / either)


def test_samples_follow_what_is_given(named):
    model, X = named
    cases = model.sample(4000, given={"itchy eyes": 1}, random_state=0)
    known = pd.DataFrame(np.nan, [0], X.columns).assign(**{"itchy eyes": 1})
    assert cases.mean().tolist() == pytest.approx(model.impute(known).iloc[0].tolist(), abs=0.04)
    assert cases["sneezing"].mean() > X["sneezing"].mean() + 0.3
    with pytest.raises(InputError, match="'gout', not one of"):
        model.sample(given={"gout": 1})


def test_columns_are_matched_by_name(named):
    model, X = named
    assert np.array_equal(model.transform(X.iloc[:5, ::-1].assign(x=7)), model.activations_[:5])
    assert {"sneezing", "runny nose", "itchy eyes"} in [*map(set, model.summary()["signs"])]
    with pytest.raises(InputError, match="not here: cough"):
        model.transform(X.drop(columns="cough"))
    with pytest.raises(InputError, match="has 3 features"):
        model.transform(np.zeros((2, 3)))


def test_every_form_of_table_gives_the_same_draws():
    X = make_causes(40, 6, 2, random_state=0)[0]
    frame = pd.DataFrame(X, columns=[*"abcdef"]).astype("boolean")
    forms = [X, X.astype(bool), X.tolist(), sparse.csr_array(X), frame, frame.assign(id=range(40))]
    forms.insert(0, frame.map({True: "Yes", False: "no"}.get))
    fits = [quick(20).fit(form) for form in forms]
    assert all(np.array_equal(m.posterior_.log_joint, fits[0].posterior_.log_joint) for m in fits)
    assert fits[-1].notices_ == ["Left out as identifiers: id."]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 1], [2, 0]], {}, "column 0 is 2, but a yes/no column takes only"),
        ([[0, 0.5]], {}, "is 0.5"),
        ([[0, np.inf]], {}, "column 1 is inf"),
        (pd.DataFrame({"rash": [0, "mild"], "x": [0, 1]}), {}, "column 'rash' is 'mild'"),
        ([[np.nan, np.nan]], {}, "Every value is missing"),
        ([0, 1], {}, "2D"),
        ([[0, 1]], {"prior": "dp"}, "prior must be one of"),
        ([[0, 1]], {"strength": 1.5}, "strength must be"),
        (sparse.csr_array((5, 10**6)), {}, "GB of memory"),
    ],
)
def test_bad_input_is_refused(X, options, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(X)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 1, np.nan])),
    st.sampled_from([{}, {"prior": "crp"}, {"leak": 0, "strength": 1 - 1e-15}, {"alpha": 50.0}]),
)
def test_any_small_table_gives_probabilities(X, options):
    X[0, 0] = 1
    model = quick(20, **options).fit(X)
    assert model.activations_.shape == (len(X), len(model.summary()))
    for values in (model.activations_, model.impute(X), np.exp(model.score_samples(X))):
        assert ((values >= 0) & (values <= 1 + 1e-9)).all()


def test_behaves_as_a_scikit_learn_transformer(planted):
    model, X, _, active = planted
    with pytest.raises(NotFittedError):
        clone(model).transform(X)
    pipeline = make_pipeline(quick(100).set_output(transform="pandas"), LogisticRegression())
    assert pipeline.fit(X, active[:, 0]).score(X, active[:, 0]) > 0.97
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)


class Parities(HiddenCauses):
    """scikit-learn's checks fit real numbers, which are no signs. This takes a digit's parity."""

    def _coded(self, table):
        values = tables.numbers(table)
        return np.nan_to_num(np.floor(10 * values) % 2, nan=2).astype(np.uint8)


def test_passes_the_checks_of_scikit_learn():
    model = Parities(n_sweeps=6, n_chains=1, n_jobs=1, random_state=0, verbose=False)
    reason = "it takes any estimator with `predict_proba` for a classifier"
    excused = {f"check_estimator_sparse_{kind}": reason for kind in ("array", "matrix")}
    check_estimator(model, expected_failed_checks=excused, on_skip=None)


@pytest.mark.parametrize(("yes", "no"), [("✓", None), ("✓", ""), ("Yes", np.nan), ("x", "-")])
def test_signs_marked_only_when_present_give_the_same_draws(yes, no):
    X = make_symptoms(60, random_state=0)[0].assign(gout=0)
    marks = X.astype(object).map(lambda sign: yes if sign else no)
    plain, model = quick(20).fit(X), quick(20).fit(marks)
    assert np.array_equal(model.posterior_.log_joint, plain.posterior_.log_joint)
    assert model.notices_[0].code == "ticks"
    assert np.array_equal(model.transform(marks[:1]), plain.transform(X[:1]))
    assert np.array_equal(model.sample(20, {"cough": yes}), plain.sample(20, {"cough": 1}))
    asked = X[:5].assign(fever=[np.nan, 0, 1, 0, 1])
    assert model.impute(asked).equals(plain.impute(asked))


def test_gaps_beside_written_noes_or_among_numbers_stay_missing():
    X = make_symptoms(60, random_state=0)[0]
    words = X.map({1: "yes", 0: "no"}.get).assign(fever=X["fever"].map({1: "yes"}))
    assert (quick(6).fit(words).result().values == 2).sum() == (X["fever"] == 0).sum()
    assert [n.code for n in quick(6).fit(X.where(X == 1)).notices_][:1] == ["never_absent"]


def test_describe_relates_causes_to_other_columns(planted, rng):
    model, _, graph, active = planted
    age = 40 + 20 * active[:, 0] + rng.normal(0, 5, len(active))
    found = model.describe(pd.DataFrame({"age": age})).set_index("part")
    order = (model.features_.T.astype(int) @ graph).argmax(axis=1)
    truth = [age[active[:, k]].mean() for k in order]
    assert ((found["lower"] < truth) & (truth < found["upper"])).all()
    assert found["estimate"].to_numpy() == pytest.approx(truth, abs=1)


def test_a_loaded_model_resumes_as_the_first_would(tmp_path):
    X = make_causes(700, 8, 2, random_state=0)[0]
    model = quick(60).fit(X)
    model.save(tmp_path / "model.npz")
    loaded = latentia.load(tmp_path / "model.npz").set_params(n_jobs=1).resume(20)
    assert np.array_equal(loaded.posterior_.log_joint, model.resume(20).posterior_.log_joint)
    assert np.array_equal(loaded.activations_, model.activations_)


def test_the_verb_writes_the_graph_and_predicts(tmp_path, capsys):
    assert main(["causes", "--example", "--sweeps", "300", "--json", "--out", str(tmp_path)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["n_rows"], result["n_columns"], result["count"]) == (300, 12, 5)
    assert (pd.read_csv(tmp_path / "links.csv")["probability"] > 0.5).sum() == 19
    make_symptoms(3, random_state=1)[0].assign(fever="NA").to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(tmp_path / "model.npz"), str(tmp_path / "new.csv")]) == 0
    assert "p_fever" in capsys.readouterr().out


def test_the_verb_describes_the_causes(tmp_path, capsys):
    X = make_symptoms(random_state=0)[0]
    X.assign(age=30 + 20 * X["itchy eyes"]).to_csv(tmp_path / "s.csv", index=False)
    assert (
        main(["causes", str(tmp_path / "s.csv"), "--sweeps", "150", "--describe", "age", "--json"])
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    oldest = max(result["description"], key=lambda row: row["estimate"])
    assert result["n_columns"] == 12 and "itchy eyes" in result["causes"][oldest["part"]]["signs"]


def test_the_verb_names_a_bad_cell(tmp_path, capsys):
    (tmp_path / "signs.csv").write_text("rash,fever\n0,1\n1,3\n")
    assert main(["causes", str(tmp_path / "signs.csv")]) == 2
    error = " ".join(capsys.readouterr().err.split())
    assert "signs.csv" in error and "column 'fever' is 3" in error


def test_the_verb_leaves_out_remarks_but_not_a_sign_with_a_slip(tmp_path, capsys):
    path = tmp_path / "signs.csv"
    rows = "rash,fever,notes\n" + "no,yes,checked\nyes,no,\nno,no,ask again\n" * 4
    path.write_text(rows)
    assert main(["causes", str(path), "--sweeps", "20", "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["n_columns"] == 2 and "yes or no: notes" in output.err
    path.write_text(rows + "maybe,no,\n")
    assert main(["causes", str(path), "--sweeps", "20"]) == 2
    assert "maybe" in capsys.readouterr().err


def test_agitation_and_aggression_share_a_cause(real_data):
    model = quick(1500).fit(pd.read_csv(real_data / "binary/alzheimer.csv"))
    assert any({"Agitation", "Aggression"} <= {*signs} for signs in model.summary()["signs"])


def test_the_insects_of_the_zoo_have_a_cause(real_data):
    zoo = pd.read_csv(real_data / "tables/zoo.csv")
    model = quick(800).fit(zoo.drop(columns=["legs", "type"]))
    is_insect = (zoo["type"] == "insect").to_numpy()
    on = model.activations_
    assert ((on[is_insect].mean(axis=0) > 0.6) & (on[~is_insect].mean(axis=0) < 0.15)).any()


@pytest.mark.slow
def test_disabilities_are_predicted_as_well_as_by_eight_causes_of_maximum_likelihood(real_data):
    train, test = (pd.read_csv(real_data / f"binary/nltcs_{p}.csv.gz") for p in ("train", "test"))
    assert HiddenCauses(random_state=0).fit(train).score(test) > -6.08


@pytest.mark.parametrize(("verb", "rows"), [("causes", "activations"), ("features", "membership")])
def test_identifiers_reach_the_table_of_rows_and_no_other_file(tmp_path, verb, rows):
    emails = [f"person{i}@example.org" for i in range(60)]
    table = make_symptoms(random_state=0)[0].head(60).reset_index(drop=True).assign(email=emails)
    table.to_csv(tmp_path / "t.csv", index=False)
    short = ["--sweeps", "10", "--chains", "2", "--quiet", "--out", str(tmp_path / "out")]
    assert main([verb, str(tmp_path / "t.csv"), *short]) == 0
    assert pd.read_csv(tmp_path / f"out/{rows}.csv")["email"].tolist() == emails
    with np.load(tmp_path / "out/model.npz") as arrays:
        saved = b"".join(arrays[name].tobytes() for name in arrays).replace(b"\0", b"")
    assert b"@example.org" not in saved + (tmp_path / "out/report.html").read_bytes()
