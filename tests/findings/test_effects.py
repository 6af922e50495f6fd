"""Effects of other columns on the parts' shares."""

import json

import numpy as np
import pandas as pd
import pytest
from exactness import LIMIT
from scipy import linalg, special, stats

from latentia import LDA, CRPMixture, HiddenCauses, InputError
from latentia.cli.main import main
from latentia.inference.effects import effects_on_parts
from latentia.inference.three_step import describe_parts
from latentia.report import page

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BOUNDS = ["estimate", "lower", "upper"]
TRUTH = np.array([0.2, 0.08, 0.0])
RUN = {"n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}


def effects(table, P, source=None, **options):
    return effects_on_parts(pd.DataFrame(table), source, pd.RangeIndex(len(P)), P, **options)


def people(rng, n, n_schools=None):
    """Columns, and each row's chance of the rarer class. Schools are treated whole, and differ."""
    school = np.arange(n) % (n_schools or n)
    table = pd.DataFrame({"treated": school % 2, "age": rng.uniform(-1.5, 1.5, n)})
    table["echo"] = table["age"] + rng.normal(size=n)  # it goes with the class only through age
    chance = 0.3 + table.to_numpy() @ TRUTH + rng.uniform(-0.18, 0.18, n)[school]
    return table, chance, school if n_schools else None


def covers(found, truth=TRUTH):
    return (found["lower"].to_numpy() < truth) & (truth < found["upper"].to_numpy())


def test_with_sure_classes_a_difference_has_welchs_error(rng):
    z, treated = rng.random(60) < 0.4, np.arange(60) < 30
    found = effects({"treated": treated}, np.eye(2)[1 * z]).loc[1, BOUNDS].astype(float)
    interval = stats.ttest_ind(1.0 * z[treated], 1.0 * z[~treated]).confidence_interval()
    np.testing.assert_allclose(found, [np.mean(interval), *interval])


def test_sources_have_bell_and_mccaffreys_interval(rng):
    z, x, source = 1.0 * (rng.random(40) < 0.5), rng.normal(size=40), rng.integers(7, size=40)
    X = np.column_stack([np.ones(40), x])
    slope, rest = np.linalg.pinv(X)[1], np.eye(40) - X @ np.linalg.pinv(X)
    blocks = [source == g for g in range(7)]
    G = np.array([rest[:, b] @ linalg.inv(linalg.sqrtm(rest[b][:, b])) @ slope[b] for b in blocks])
    spectrum = linalg.eigvalsh(G @ G.T)
    reach = stats.t.ppf(0.975, spectrum.sum() ** 2 / (spectrum**2).sum()) * linalg.norm(G @ z)
    found = effects({"x": x}, np.column_stack([1 - z, z]), source).loc[1, BOUNDS].astype(float)
    np.testing.assert_allclose(found, slope @ z + np.array([0, -reach, reach]))


@pytest.mark.parametrize("design", ["plain", "nested", "features", "survey"])
def test_overlap_flattens_no_slope_and_the_intervals_cover(rng, design):
    errors, covered = [], []
    for _ in range(100):
        table, chance, school = people(rng, 600, 12 if design == "nested" else None)
        z = rng.random(600) < chance
        p = special.expit(1.5 * (rng.normal(1.5 * z) - 0.75) + special.logit(0.4))
        P, options = np.column_stack([1 - p, p]), {}
        if design == "features":
            P, options = P[:, 1:], {"overlapping": True, "parts": [1]}
        if design == "survey":
            options = {"weights": rng.uniform(0.3, 3, 600)}
        found = effects(table, P, school, **options).query("part == 1")
        errors.append(found["estimate"] - TRUTH)
        covered.append(covers(found))
    assert (np.abs(np.mean(errors, axis=0)) < LIMIT * stats.sem(errors)).all()
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_frequency_is_so_many_rows_and_units_only_scale(rng):
    P, f, x = rng.dirichlet([1, 1], 50), rng.integers(4, size=50), rng.normal(size=50)
    repeated = effects({"x": np.repeat(x, f)}, np.repeat(P, f, axis=0))
    weighted = effects({"x": 1e6 + 1000 * x}, P, frequencies=1.0 * f)
    np.testing.assert_allclose(1000 * weighted[BOUNDS], repeated[BOUNDS])


def test_terms_of_every_kind(rng):
    days = pd.Series(pd.date_range("2015-01-01", periods=200, freq="10D"))
    table = {
        "region": rng.choice(["north", "east", "south", None], 200),
        "member": rng.choice(["yes", "no"], 200),
        "when": days.dt.strftime("%d/%m/%Y"),
    }
    years = np.arange(200) * 10 / 365.25
    share = 0.05 * years + 0.1 * (table["region"] == "south") + 0.2 * (table["member"] == "yes")
    P = np.column_stack([share, 1 - share])
    with pytest.warns(UserWarning, match=f"leave out {pd.isna(table['region']).sum()} of 200 rows"):
        found = effects(table, P, are_shares=True)
    assert found.query("part == 0").set_index("term")["estimate"].to_dict() == pytest.approx(
        {"region=north": 0, "region=south": 0.1, "member": 0.2, "when (per year)": 0.05}
    )
    assert found.attrs["baselines"] == {"region": "east"}


@pytest.mark.parametrize(
    ("column", "source", "message"),
    [
        (np.arange(60) % 7 * 2, None, "'b' is constant, or follows from"),
        (np.full(60, 0.1), None, "'b' is constant"),
        ([f"n{i}" for i in range(60)], None, "'b' has 60.*give it as the source"),
        (np.arange(60) % 2, "c", "must be one of the table's"),
        (np.zeros(60), "b", "need several sources"),
    ],
)
def test_what_has_no_effect_of_its_own_is_refused(column, source, message):
    with pytest.raises(InputError, match=message):
        effects({"a": np.arange(60) % 7, "b": column}, np.eye(2)[np.arange(60) % 2], source)


def test_an_effect_that_rests_on_one_source_has_no_interval(rng):
    school = np.arange(60) % 6
    table = {"school": school, "treated": school == 0, "age": rng.normal(size=60)}
    with pytest.warns(UserWarning, match="'treated' rests on one"):
        found = effects(table, np.eye(2)[rng.integers(2, size=60)], "school")
    assert found["lower"].isna().tolist() == [True, True, False, False]


def test_a_columns_shares_add_up_though_the_correction_overshoots(rng):
    P = rng.dirichlet([1, 1], 200)
    kind = np.where(P[:, 0] > 0.7, "a", np.where(P[:, 0] > 0.3, "b", "c"))
    found = describe_parts(pd.DataFrame({"kind": kind}), pd.RangeIndex(200), P)
    assert found.groupby("part")["estimate"].sum().tolist() == pytest.approx([1, 1])
    assert found.eval("0 <= lower <= estimate <= upper <= 1").all()


def test_the_prior_does_not_flatten_effects_on_short_documents(rng):
    treated = np.arange(400) % 2
    share = rng.beta(1 + 2 * treated, 3 - 2 * treated)
    counts = [rng.multinomial(8, np.repeat([s, 1 - s], 5) / 5) for s in share]
    model = LDA(n_topics=2, alpha=2.0, n_sweeps=90, classic=True, **RUN).fit(np.array(counts))
    found = model.effects(pd.DataFrame({"treated": treated}))
    assert covers(found, 0.5).any()
    assert np.ptp(model.describe({"t": treated}).query("part == 0")["estimate"]) < 0.4


def test_effects_on_causes(rng):
    table, chance, _ = people(rng, 500)
    is_on = rng.random(500) < chance
    signs = rng.random((500, 5)) < np.where(is_on[:, None], 0.8, 0.05)
    found = HiddenCauses(n_sweeps=60, **RUN).fit(signs).effects(table)
    assert covers(found.query("part == 0")).all()


def test_the_command_shows_effects_everywhere(rng, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(page, "svg", lambda figure: b"")
    table, chance, school = people(rng, 300, 20)
    x = rng.normal(8.0 * (rng.random(300) < chance), size=(2, 300))
    table = table.assign(x=x[0], y=x[1], school=school, region=rng.choice([*"NS"], 300))
    table.to_csv(path := tmp_path / "t.csv", index=False)
    words = "--effects treated,age,region --source school --describe age --drop echo --sweeps 30"
    assert main(["cluster", str(path), *words.split(), "--out", str(tmp_path)]) == 0
    printed, result = capsys.readouterr().out, json.loads((tmp_path / "result.json").read_text())
    found = pd.read_csv(tmp_path / "effects.csv")
    pd.testing.assert_frame_equal(found, pd.DataFrame(result["effects"]))
    assert result["n_columns"] == 2 and covers(found.query("part == 1")).all()
    for shown in (printed, (tmp_path / "report.html").read_text("utf-8")):
        assert "region=S" in shown and f"{100 * found['estimate'][1]:+.0f} (" in shown
    assert [file.name for file in tmp_path.glob("describe*")] == ["describe.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("n_schools", [None, 20])
def test_intervals_from_fitted_classes_cover(rng, n_schools):
    covered, ignoring_schools = [], []
    for _ in range(200):
        table, chance, school = people(rng, 800, n_schools)
        z = rng.random(800) < chance
        answers = rng.random((800, 6)) < np.where(z[:, None], 0.75, 0.25)
        model = CRPMixture(likelihood="discrete", n_components=2, n_sweeps=90, **RUN).fit(answers)
        part = np.bincount(model.labels_[z]).argmax()
        covered.append(covers(model.effects(table, school).query(f"part == {part}")))
        ignoring_schools.append(covers(model.effects(table).query(f"part == {part}")))
    rates = np.mean(covered, axis=0)
    print(rates, np.mean(ignoring_schools, axis=0))
    assert ((rates >= 0.9) & (rates <= 0.99)).all()
    assert not n_schools or np.mean(ignoring_schools, axis=0)[0] < 0.9
