import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import latentia
from latentia import CRPMixture, InputError, StreamingFeatures, StreamingMixture
from latentia import likelihoods as L
from latentia.datasets import make_blocks, make_stream
from latentia.likelihoods.conjugate.gaussian import unpack
from latentia.likelihoods.latent.factors import most_factors
from latentia.likelihoods.latent.halves import principal_factors
from latentia.store import model_file

QUIET = {"random_state": 0, "verbose": False}
SMALL = QUIET | {"n_particles": 10, "n_initial": 20, "rejuvenation": 2}


def with_gaps(table):
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.05)


def mixed(n=150):
    table = make_stream(n, 3, n_reals=2, n_yes_no=1, n_categorical=2, random_state=0)[0]
    table.loc[n - 20 :, "kind1"] = "late"
    return with_gaps(table)


def counts(n=150):
    rng = np.random.default_rng(0)
    return sparse.csr_array(rng.poisson(rng.gamma(0.5, 3, (3, 12))[np.arange(n) % 3]))


def images(n=150):
    return with_gaps(pd.DataFrame(make_blocks(n, random_state=0)[0].reshape(n, -1)))


STREAMS = {
    "mixed": (StreamingMixture, mixed),
    "sparse": (StreamingMixture, counts),
    "images": (StreamingFeatures, images),
}


@pytest.mark.parametrize("window", [None, 30])
@pytest.mark.parametrize("kind", STREAMS)
def test_batches_and_files_change_nothing(kind, window, tmp_path):
    Model, X = STREAMS[kind][0], STREAMS[kind][1]()
    whole, cut, lines = Model(window=window, **SMALL), Model(window=window, **SMALL), []
    expected = whole.update(X)
    ends = [0, 1, 2, 7, 19, 20, 21, 32, 33, 77, 130, 131, 150]
    for first, last in zip(ends, ends[1:], strict=False):
        lines.append(cut.update(X[first:last]))
        cut.summary(), cut.score(X[:2])  # looking must not disturb it
        cut.save(tmp_path / "model.npz")
        cut = latentia.load(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(pd.concat(lines), expected, check_exact=True)
    pd.testing.assert_frame_equal(cut.history_, expected.tail(window or 150), check_exact=True)
    pd.testing.assert_frame_equal(cut.summary(), whole.summary())
    assert cut.log_evidence_ == whole.log_evidence_
    assert np.isfinite(expected["surprise"]).all()


@pytest.mark.parametrize("window", [None, 200])
def test_clusters_are_noticed_when_they_begin_and_keep_their_names(window):
    table, labels = make_stream(2000, 4, separation=8, random_state=0)
    model = StreamingMixture(window=window, **QUIET)
    said = model.update(table)
    firsts = np.unique(labels, return_index=True)[1][1:]
    assert (said["novelty"].iloc[firsts] > 0.5).all()
    assert (said["surprise"].iloc[firsts] > said["surprise"].quantile(0.95)).all()
    assert adjusted_rand_score(labels[50:], said["cluster"][50:]) > 0.97
    assert np.mean(model.labels_[-200:] == said["cluster"][-200:]) > 0.97
    assert np.mean(model.predict(table[50:]) == said["cluster"][50:]) > 0.97
    assert model.summary()["rows"].sum() == 2000
    assert model.posterior_.assignments.shape[1] == len(model.labels_) == (window or 2000)
    largest = model.summary().index[0]
    np.testing.assert_allclose(model.components_.loc[largest], table[labels == 0].mean(), atol=0.1)


def test_rounded_values_that_leave_a_cluster_are_those_that_entered_it():
    model = StreamingMixture(window=30, **SMALL).fit(counts())
    layout, clusters = model._layout, model._view.state.clusters
    latent = layout.parts[0]._latent(next(layout.components(clusters.hyper, model._view._best[0])))
    d = layout.parts[0].width
    squares = np.diagonal(unpack(latent.stats[:, d : d * (d + 3) // 2], d), axis1=1, axis2=2)
    scatter = squares - latent.stats[:, :d] ** 2 / latent.stats[:, d * (d + 3) // 2, None]
    assert scatter.min() > -1e-6
    np.testing.assert_allclose(scatter[latent.sizes == 1], 0, atol=1e-6)


def test_a_far_row_is_novel_although_heavy_tails_explain_it(rng):
    X = rng.normal(size=(260, 8)) / np.sqrt(rng.chisquare(8, (260, 1)) / 8)
    far = 12 * np.ones((1, 8)) * [1, -1, 1, -1, 1, -1, 1, -1]
    model = StreamingMixture(**SMALL | {"n_initial": 64})
    is_ordinary = np.square(X[64:]).sum(axis=1) < stats.chi2(8).ppf(0.999)
    assert (model.update(X)["novelty"][64:][is_ordinary] > 0.5).mean() < 0.02
    asked = model.novelty(far)[0]
    assert model.update(far)["novelty"].item() == pytest.approx(asked)
    assert asked > 0.99


def test_principal_factors_are_as_many_as_were_planted(rng):
    loadings = rng.normal(size=(4, 15))
    X = rng.normal(size=(500, 4)) @ loadings + 0.3 * rng.normal(size=(500, 15))
    found = principal_factors(np.cov(X.T), 499, most_factors(X.shape[1]))[1]
    assert len(found) == 4
    np.testing.assert_allclose(found.T @ found + 0.09 * np.eye(15), np.cov(X.T), atol=0.05)
    assert len(principal_factors(np.cov(rng.normal(size=(15, 500))), 499, most_factors(15))[1]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_a_year_of_electricity_tells_workdays_apart_and_keeps_its_names(real_data, seed):
    table = pd.read_csv(real_data / "tables" / "electricity.csv", index_col=0)
    is_workday = table.pop("workday").to_numpy()
    said = StreamingMixture(random_state=seed, verbose=False).update(table)
    clusters, surprise = said["cluster"].to_numpy(), said["surprise"]
    assert pd.crosstab(clusters[128:], is_workday[128:]).max(axis=1).sum() > 0.9 * len(table[128:])
    assert len(set(clusters[128:])) <= 8
    assert set(clusters[64:127]) & set(clusters[128:])
    assert abs(surprise[64:95].median() - surprise[128:160].median()) < 5
    assert said["novelty"][surprise[32:].idxmax()] > 0.5


@pytest.mark.parametrize("options", [{}, {"window": 150}])
def test_planted_features_are_found_and_keep_their_names(options):
    X, truth = make_blocks(400, noise=0.2, prevalence=0.35, random_state=0)
    model = StreamingFeatures(n_particles=25, **options, **QUIET)
    said = model.update(1000 + X)["features"]
    had = np.array([np.isin(model.names_, names) for names in said[-150:]])
    for column in np.asarray(truth[0], dtype=bool)[-150:].T:
        assert (had == column[:, None]).mean(axis=0).max() > 0.97
        assert (model.features_[-150:] == column[:, None]).mean(axis=0).max() > 0.97
    rebuilt = model.inverse_transform(model.transform(1000 + X))
    assert np.std(rebuilt - X) == pytest.approx(0.2, abs=0.02)


def test_standardised_features_do_not_depend_on_the_columns_units():
    X, scales = images(60), 4.0 ** (np.arange(36) % 9)
    one, two = (StreamingFeatures(standardise=True, **SMALL).fit(X * s) for s in (1, scales))
    np.testing.assert_array_equal(one.features_, two.features_)
    np.testing.assert_allclose(one.components_ * scales, two.components_)


def test_copies_of_a_feature_are_one_in_the_answer(rng):
    Z = rng.random((40, 1)) < 0.4
    X = 8 * Z * rng.normal(size=60) + rng.normal(0, 0.3, (40, 60))
    model = StreamingFeatures(alpha=1.0, sigma_x=0.3, sigma_a=1.0, offset=False, **SMALL).fit(X)
    assert model.posterior_.counts.min() > 1
    np.testing.assert_array_equal(model.features_, Z)
    assert np.std(model.inverse_transform(model.transform(X)) - X) < 0.35


def test_a_row_that_belies_the_first_ones_says_what_to_do():
    table = pd.DataFrame({"n": [0, 1] * 15 + [2]})
    with pytest.raises(InputError, match=r"is 2.*first 20 rows.*n_initial"):
        StreamingMixture(**SMALL).fit(table)


def test_the_greedy_feature_learner_needs_no_seed():
    options = {"alpha": 1.0, "sigma_x": 0.3, "sigma_a": 0.5, "offset": False, "greedy": True}
    one, two = (StreamingFeatures(**options).fit(images(60)) for _ in range(2))
    np.testing.assert_array_equal(one.features_, two.features_)
    assert len(one.posterior_) == 1 < one.features_.shape[1]


@pytest.mark.parametrize("kind", ["mixed", "images"])
def test_a_window_keeps_memory_flat(kind):
    Model, X = STREAMS[kind][0], STREAMS[kind][1](400)
    sizes = {}
    for window in (None, 100):
        model = Model(window=window, **SMALL)
        sizes[window] = [len(pickle.dumps(model.partial_fit(X))) for _ in range(10)]
    assert max(sizes[100][5:]) < 1.5 * max(sizes[100][:2])
    assert sizes[None][-1] > 3 * sizes[100][-1]


@pytest.mark.parametrize("kind", ["mixed", "images"])
def test_threads_take_turns_and_lose_no_row(kind):
    Model, X = STREAMS[kind][0], STREAMS[kind][1](120)
    model, X = Model(**SMALL), X.set_axis([f"r{i}" for i in range(120)])
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(model.partial_fit, (X[i : i + 5] for i in range(0, 120, 5)))]
    order = model.history_.index
    assert sorted(order) == sorted(X.index)
    assert model.log_evidence_ == Model(**SMALL).fit(X.loc[order]).log_evidence_


@pytest.mark.parametrize("n", [10, 60])
@pytest.mark.parametrize("kind", STREAMS)
def test_a_file_without_the_rows_predicts_but_cannot_go_on(kind, n, tmp_path):
    Model, X = STREAMS[kind][0], STREAMS[kind][1](60)
    model = Model(**SMALL).fit(X[:n])
    model.save(tmp_path / "model.npz", data=False)
    assert model_file.read(tmp_path / "model.npz")[1]["data"] is None
    light = latentia.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(light.score_samples(X[:n]), model.score_samples(X[:n]))
    pd.testing.assert_frame_equal(light.result().summary, model.summary())
    with pytest.raises(InputError) as refusal:
        light.partial_fit(X[:1])
    assert refusal.value.code == "no_data"


def test_identifiers_are_left_out_of_features():
    table = images(30).add_prefix("pixel")
    named = table.assign(id=np.arange(30) * 7 + 1000, who=[f"w{i}" for i in range(30)])
    model = StreamingFeatures(**SMALL).fit(named)
    assert list(model.feature_names_in_) == list(named)
    assert model.components_.shape[1] == table.shape[1]
    assert model.notices_[0].fields["columns"] == ["id", "who"]
    assert model.transform(table).shape == (30, len(model.names_))


def test_a_posterior_is_not_changed_by_later_rows():
    model = StreamingMixture(**SMALL).fit(mixed()[:50])
    early, expected = model.posterior_, StreamingMixture(**SMALL).fit(mixed()[:50]).posterior_
    model.partial_fit(mixed()[50:])
    np.testing.assert_array_equal(early.assignments, expected.assignments)


@pytest.mark.parametrize("n_before", [0, 5, 60])
@pytest.mark.parametrize("kind", ["mixed", "images"])
def test_a_refused_batch_leaves_no_trace(kind, n_before):
    Model, X = STREAMS[kind][0], STREAMS[kind][1](90)
    model, bad = Model(**SMALL), X[n_before:].copy()
    bad.iloc[-1, 0] = np.inf
    if n_before:
        model.fit(X[:n_before])
    with pytest.raises(InputError, match="index 89|Row 89"):
        model.partial_fit(bad)
    assert model.partial_fit(X[n_before:]).log_evidence_ == Model(**SMALL).fit(X).log_evidence_


def test_columns_that_say_nothing_at_first_are_not_lost(rng):
    n = np.arange(200)
    columns = {
        "size": rng.normal(size=200),
        "place": np.where(n < 100, "here", "there"),
        "alarm": n >= 150,
        "slow": np.where(n < 3, np.nan, rng.normal(size=200)),
        "looks yes/no": np.where(n < 11, n % 2, rng.normal(size=200)),
        "never": np.where(n < 50, np.nan, 1.0),
    }
    model = StreamingMixture(**SMALL | {"n_initial": 40}).fit(pd.DataFrame(columns))
    assert {*model.components_} == {"size", "place=here", "place=there", *[*columns][2:5]}
    assert "Left out as missing from the first rows: never." in model.notices_
    assert model.history_["surprise"][100] > model.history_["surprise"][60:100].median() + 2


def test_a_column_of_endless_categories_is_bounded(monkeypatch):
    monkeypatch.setattr("latentia.models.mixture.streaming.encoding.MAX_CATEGORIES", 5)
    table = pd.DataFrame({"kind": [f"k{i}" for i in range(40)]})
    model = StreamingMixture(likelihood=L.Categorical(1.0), alpha=1.0, **SMALL).fit(table)
    assert model.components_.shape[1] == 5
    assert model.history_["surprise"].iloc[-1] == pytest.approx(0)


def test_rows_keep_their_names():
    table = mixed(40).set_axis([f"r{i}" for i in range(40)])
    assert list(StreamingMixture(**SMALL).fit(table).history_.index) == list(table.index)


@pytest.mark.parametrize("Model", [StreamingMixture, StreamingFeatures])
@pytest.mark.parametrize(
    "option",
    [
        {"n_particles": 0},
        {"n_particles": 10**12},
        {"window": 1},
        {"rejuvenation": -1},
        {"greedy": "yes"},
        {"alpha": 0},
        {"n_initial": 0.5},
        {"random_state": -1},
    ],
)
def test_bad_options_are_named(Model, option):
    model = Model(**option)
    with pytest.raises(InputError, match=next(iter(option))):
        model.partial_fit(np.eye(3))
    with pytest.raises(NotFittedError):
        model.summary()


def test_options_cannot_change_in_mid_stream():
    model = StreamingMixture(**SMALL).fit(np.eye(3))
    with pytest.raises(InputError, match="Call fit"):
        model.set_params(alpha=2.0).partial_fit(np.eye(3))
    assert model.fit(np.eye(3)).n_rows_seen_ == 3


def test_scikit_learn_conventions():
    reason = "they assume that whatever has predict_proba is a classifier of four classes"
    excepted = {f"check_estimator_sparse_{kind}": reason for kind in ("array", "matrix")}
    tiny = QUIET | {"n_particles": 4, "n_initial": 1, "rejuvenation": 0}
    for model in (StreamingMixture(likelihood="gaussian", **tiny), StreamingFeatures(**tiny)):
        check_estimator(model, expected_failed_checks=excepted, on_skip=None)


def test_the_four_blocks_are_found(real_data):
    blocks = np.load(real_data / "images" / "blocks.npz")
    model = StreamingFeatures(**QUIET).fit(blocks["X"])
    assert len(model.components_) == 4
    assert np.abs(model.components_ - blocks["A"][:, None]).max(axis=2).min(axis=1).max() < 0.1


@pytest.mark.slow
def test_one_pass_over_nltcs_comes_close_to_the_batch_sampler(real_data):
    train, test = (latentia.read(real_data / f"binary/nltcs_{s}.csv.gz") for s in ("train", "test"))
    batch = CRPMixture(n_sweeps=400, **QUIET).fit(train)
    assert StreamingMixture(**QUIET).fit(train).score(test) > batch.score(test) - 0.05
