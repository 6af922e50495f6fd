"""What "auto" chooses, and that misfit is explained within a cluster."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import latentia
from latentia import CRPMixture, InputError, StreamingMixture
from latentia import likelihoods as L
from latentia.datasets import make_clusters
from latentia.models.mixture import binding, sampler

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_sweeps": 90, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}


def fit(X, **options):
    return CRPMixture(**QUICK | options).fit(X)


def kinds(X):
    found = {}
    for part in fit(X, n_sweeps=2)._layout.parts:
        found.setdefault(type(part.likelihood).__name__, []).extend(part.columns)
    return {name: sorted(columns) for name, columns in found.items()}


def test_auto_reads_column_types(rng):
    n = 60
    table = pd.DataFrame(
        {
            "number": np.arange(n) + 1,
            "name": [f"person {i}" for i in range(n)],
            "height": rng.integers(150, 200, n),
            "smokes": rng.choice(["Yes", "No"], n),
            "year": rng.integers(2007, 2010, n),
            "site": "north",
            "seen": pd.date_range("2020", periods=n),
        }
    )
    assert kinds(table) == {"LatentGaussian": [2], "Discrete": [3, 4]}
    assert fit(table).notices_[:3] == [
        "Left out as identifiers: number, name.",
        "Left out as dates: seen.",
        "Left out as constant: site.",
    ]


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (
            lambda rng: rng.poisson(rng.gamma(0.5, 4, (200, 8)) * rng.gamma(3, 1, (200, 1))),
            "DirichletMultinomial",
        ),
        (lambda rng: rng.poisson(rng.choice([0.5, 4, 15], (200, 1)), (200, 12)), "LatentGaussian"),
        (lambda rng: rng.poisson(0.05, (100, 400)), "Multinomial"),
        (lambda rng: rng.multinomial(1000, [0.2, 0.3, 0.5], 50), "Multinomial"),
        (lambda rng: rng.integers(0, 5, (200, 6)), "Discrete"),
        (lambda rng: rng.integers(-1, 2, (200, 6)), "Discrete"),
        (lambda rng: correlated(rng, 300, 6).round().clip(-2, 2), "LatentGaussian"),
        (lambda rng: correlated(rng, 600, 10) > 0, "LatentGaussian"),
        (lambda rng: rng.integers(20, 90, (200, 3)), "LatentGaussian"),
        (lambda rng: rng.integers(0, 2, (200, 6)), "Discrete"),
        (lambda rng: rng.normal(size=(20, 30)), "LatentGaussian"),
        (lambda rng: rng.normal(size=(20, 70)), "LowRankGaussian"),
    ],
)
def test_auto_tells_counts_from_ratings_and_measurements(rng, make, kind):
    assert list(kinds(make(rng))) == [kind]


def test_auto_on_ordinary_business_tables(rng):
    counts = rng.poisson(0.8, (200, 3))
    table = pd.DataFrame(counts).assign(age=rng.integers(20, 70, 200))
    assert kinds(table) == {"LatentGaussian": [3], "Discrete": [0, 1, 2]}  # no trait is behind them
    days = pd.date_range("2020", periods=50).repeat(4)
    table = pd.DataFrame(
        {"iso": days.strftime("%Y-%m-%d"), "day": days.date, "month": days.to_period("M")}
    )
    table = table.assign(
        customer_id=rng.integers(50, size=200), zip=rng.integers(12, size=200) + 9000
    )
    assert kinds(table) == {"Discrete": [4]}
    with pytest.raises(InputError, match="'?', not a number"):
        fit(pd.DataFrame({"a": [*map(str, rng.normal(size=60)), *"?" * 40]}))


def test_a_derived_column_is_left_out(rng):
    table, labels = make_clusters(240, 3, n_reals=2, separation=10, random_state=0)
    model = fit(table.assign(total=table.real1 + table.real2, inches=table.real1 / 2.54))
    assert model.notices_[0] == "Left out as they follow from other columns: total, inches."
    assert adjusted_rand_score(labels, model.labels_) > 0.95
    table.iloc[0] = 999_999_999.0
    assert kinds(table) == {"LatentGaussian": [0, 1]}


def test_stated_kinds_are_obeyed(rng):
    sizes = pd.Categorical(rng.choice(["S", "M", "L"], 90), ["S", "M", "L"], ordered=True)
    table = pd.DataFrame({"size": sizes, "rooms": rng.integers(1, 4, 90), "n": np.arange(90)})
    table["floor"] = pd.Categorical(rng.integers(6, size=90))
    table.attrs["kinds"] = {"rooms": "count", "n": "number"}
    assert kinds(table) == {"LatentGaussian": [0, 1, 2], "Discrete": [3]}
    model = fit(table, n_sweeps=20)
    assert set(model.sample(200)["size"]) == {"S", "M", "L"}
    assert set(model.impute(table.head(3).assign(size=None))["size"]) <= {"S", "M", "L"}
    assert list(model.result().rows.cells(np.arange(5))["size"]) == list(sizes[:5])


def correlated(rng, n, d):
    return 0.8 * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, d))


ONE_KIND = {
    "skewed": lambda rng: np.exp(1.3 * correlated(rng, 300, 3)),
    "heavy tails": lambda rng: correlated(rng, 300, 3) / np.sqrt(rng.chisquare(3, (300, 1))),
    "exact zeros": lambda rng: np.exp(correlated(rng, 300, 3)) * (rng.random((300, 3)) > 0.3),
    "bounded": lambda rng: (50 + 40 * correlated(rng, 300, 2)).clip(0, 100),
    "ratings": lambda rng: np.digitize(correlated(rng, 300, 5), [-1.2, -0.2, 0, 1]) + 1,
    "shares": lambda rng: rng.multinomial(60, rng.dirichlet([2, 1, 1, 0.5, 0.3], 300)),
    "wide": lambda rng: (
        rng.normal(size=(80, 4)) @ rng.normal(size=(4, 90)) + rng.normal(size=(80, 90))
    ),
}


@pytest.mark.parametrize("name", ONE_KIND)
def test_one_kind_stays_one_and_keeps_to_its_support(rng, name):
    X = ONE_KIND[name](rng).astype(float)
    holed = np.where(rng.random(X.shape) < 0.03, np.nan, X)
    model = fit(X if name == "shares" else holed)
    assert np.mean(model.labels_ == 0) > 0.95
    drawn, filled = model.sample(2000), model.impute(holed[:60])
    if X.min() >= 0:
        assert min(drawn.min(), filled.min()) >= 0
    if (X % 1 == 0).all():
        assert (drawn % 1 == 0).all()
    if name in ("ratings", "bounded"):
        assert max(drawn.max(), filled.max()) == X.max()
    assert np.mean(drawn == 0) == pytest.approx(np.mean(X == 0), abs=0.05)
    for level in np.quantile(X, [0.2, 0.5, 0.8]):
        assert np.mean(drawn <= level) == pytest.approx(np.mean(level >= X), abs=0.06)


def test_a_warped_density_sums_to_one_and_matches_the_samples(rng):
    amounts = rng.lognormal(3, 0.6, 200) * (rng.random(200) > 0.25)
    model = fit(amounts[:, None], n_sweeps=30)
    grid = np.geomspace(0.05, 600, 2000)
    masses = np.exp(model.score_samples(grid[:, None])) * np.gradient(grid)
    at_zero, drawn = np.exp(model.score_samples([[0.0]])[0]), model.sample(20_000)
    assert at_zero + masses.sum() == pytest.approx(1, abs=0.01)
    assert np.mean(drawn == 0) == pytest.approx(at_zero, abs=0.015)
    assert np.mean(drawn > 30) == pytest.approx(masses[grid > 30].sum(), abs=0.015)
    assert model.impute([[np.nan]])[0, 0] == pytest.approx(drawn.mean(), rel=0.05)


def test_rounded_totals_are_placed_and_scored_as_they_were_fitted(rng):
    """The latent values lie on a plane, which their intervals' middles miss."""
    kind = rng.integers(2, size=400)
    parts = 50 + rng.normal(size=(400, 2)) * 2 + 14 * kind[:, None] * [1, -1]
    X = np.column_stack([parts, parts.sum(axis=1) + 0.02 * rng.normal(size=400)]).round()
    model = fit(X, n_sweeps=300, n_chains=1)
    assert adjusted_rand_score(kind, model.labels_) > 0.95
    around = np.mgrid[30:80, 20:65, -3:4].reshape(3, -1).T.astype(float)
    around[:, 2] += around[:, :2].sum(axis=1)
    assert np.exp(model.score_samples(around)).sum() == pytest.approx(1, abs=0.05)


def test_a_low_rank_density_is_near_the_true_one(rng):
    loadings = rng.normal(size=(2, 70))
    X = rng.normal(size=(700, 2)) @ loadings + rng.normal(size=(700, 70))
    X[650:, :20] = np.nan
    model, covariance = fit(X[:600], n_sweeps=20), loadings.T @ loadings + np.eye(70)
    for rows, seen in ((slice(600, 650), slice(70)), (slice(650, 700), slice(20, 70))):
        true = stats.multivariate_normal.logpdf(X[rows, seen], cov=covariance[seen, seen])
        assert model.score(X[rows]) == pytest.approx(true.mean(), abs=0.8)


def test_overdispersed_probabilities_sum_to_one(rng):
    X = rng.multinomial(20, rng.dirichlet([2, 1], 100))
    model = fit(X, likelihood=L.DirichletMultinomial(), n_sweeps=20)
    every = np.column_stack([np.arange(13), 12 - np.arange(13)])
    assert np.exp(model.score_samples(every)).sum() == pytest.approx(1)


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(1)
    kind = rng.integers(2, size=400)
    table = pd.DataFrame(np.exp(4 * kind[:, None] + 0.7 * rng.normal(size=(400, 3)))).add_prefix(
        "spent"
    )
    table["spent0"] *= rng.random(400) > 0.2
    table["member"] = rng.random(400) < np.where(kind, 0.8, 0.2)
    table["days"], table["region"] = rng.integers(100, size=400), rng.choice(list("NESW"), 400)
    table.loc[::17, "spent1"] = np.nan
    return table, kind


def test_relevance_and_dummies(shop):
    model = fit(pd.get_dummies(shop[0]))
    assert adjusted_rand_score(shop[1], model.labels_) > 0.95
    assert (model.relevance_[["spent0", "spent1", "member"]] > 0.9).all()
    assert (model.relevance_[["days", "region_N", "region_W"]] < 0.5).all()
    assert (model.sample(300).filter(like="region").sum(axis=1) == 1).all()


def test_relevance_under_a_classic_likelihood(rng):
    X = rng.normal(size=(200, 2)) + np.outer(rng.integers(2, size=200), [8, 0])
    relevance = fit(X, likelihood="gaussian").relevance_
    assert relevance[0] > 0.9 > 0.5 > relevance[1]


def test_shards_and_streams_take_the_same_table(shop, monkeypatch):
    table, kind = shop
    # A few particles can end with a cluster in two pieces, about once in thirty runs.
    streams = [
        StreamingMixture(n_particles=20, random_state=seed, verbose=False).fit(table)
        for seed in range(3)
    ]
    assert np.median([adjusted_rand_score(kind, s.labels_) for s in streams]) > 0.95
    assert (streams[0].sample(200).filter(like="spent") >= 0).all().all()
    for module in (binding, sampler):
        monkeypatch.setattr(module, "SHARDED_FROM", 100)
    monkeypatch.setattr(sampler, "ROWS_PER_SHARD", 200)
    model = fit(table, n_sweeps=15)
    assert model._sampler().shards is not None
    assert adjusted_rand_score(kind, model.labels_) > 0.95


@pytest.mark.parametrize("name", ["exact zeros", "ratings", "shares", "wide"])
def test_saved_models_and_streams_go_on_alike(rng, tmp_path, name):
    X = ONE_KIND[name](rng)
    model = fit(X, n_sweeps=10)
    options = {"n_particles": 5, "n_initial": 40, "random_state": 0, "verbose": False}
    stream = StreamingMixture(likelihood=model.likelihood_, **options).fit(X[:60])
    loaded = []
    for each in (model, stream):
        each.save(tmp_path / "model.npz")
        loaded.append(latentia.load(tmp_path / "model.npz"))
        np.testing.assert_allclose(loaded[-1].score_samples(X[:5]), each.score_samples(X[:5]))
    np.testing.assert_array_equal(
        loaded[0].resume(5).posterior_.log_joint, model.resume(5).posterior_.log_joint
    )
    assert (
        loaded[1].partial_fit(X[60:80]).log_evidence_ == stream.partial_fit(X[60:80]).log_evidence_
    )
