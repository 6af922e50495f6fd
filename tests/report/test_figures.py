"""Profiles as lines, groups side by side, prevalence over time, and effects."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from model_files.make import FOLDER

import latentia
from latentia.report.group_figures import moments

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def drawn(model, name, **findings):
    return latentia.plot.draw(model, name, Figure().add_subplot(), **findings)


def test_columns_on_one_scale_keep_their_units_and_order(rng):
    hours = np.sin(np.arange(5)) * (np.arange(60) % 2 * 2 - 1)[:, None]
    table = pd.DataFrame(20 + hours + rng.normal(0, 0.3, hours.shape)).add_prefix("h")
    model = latentia.CRPMixture(n_sweeps=12, n_chains=2, random_state=0, verbose=False).fit(table)
    ax = drawn(model.keep_groups(2).name_parts(["_owls"]), "lines")
    profile = model.profiles(2).query("part == 1 and value == 'mean'")
    np.testing.assert_allclose(ax.lines[1].get_ydata(), profile["estimate"])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert set(band) == {*profile["lower"], *profile["upper"]}
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(table)
    assert ax.get_legend().get_texts()[0].get_text() == "group 0: _owls"


def test_unlike_columns_are_standardised_and_lie_under_their_own_names():
    model = latentia.load(FOLDER / "CRPMixture.npz")
    ax, contrasts = drawn(model, "lines"), model.result().clusters.contrasts
    names = [tick.get_text()[:12] for tick in ax.get_xticklabels()]
    expected = contrasts.rename(columns=lambda name: name[:12]).loc[0, names]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected, atol=0.05)


@pytest.fixture(scope="module")
def topics():
    model = latentia.load(FOLDER / "LDA.npz")
    columns = {"year": [2010, 2001, 2002] * 20, "party": ["a", "b"] * 30}
    table = pd.DataFrame(columns, index=model.document_names_)
    return model, {"description": model.describe(table), "effects": model.effects(table)}


def test_prevalence_over_time_keeps_the_gaps_between_years(topics):
    model, findings = topics
    line = drawn(model, "time:year", **findings).figure.axes[1].lines[0]
    expected = findings["description"].query("column == 'year' and part == 0").sort_values("value")
    assert list(line.get_xdata()) == [2001, 2002, 2010]
    np.testing.assert_allclose(line.get_ydata(), 100 * expected["estimate"])


def test_groups_lie_side_by_side_on_one_axis(topics):
    model, findings = topics
    ax = drawn(model, "groups:party", **findings)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    expected = findings["description"].query("value == 'b'")["estimate"]
    np.testing.assert_allclose(ax.collections[3].get_offsets()[:, 0], 100 * expected)


def test_findings_reach_figures_and_the_report_from_python(topics, tmp_path):
    model, findings = topics
    assert {"effects", "time:year", "groups:party"} <= {*latentia.plot.names(model, **findings)}
    assert drawn(model, "effects", **findings).figure.axes[1].collections
    with pytest.raises(latentia.InputError, match="effects"):
        model.report(tmp_path / "r.html", effects=findings["description"])


@pytest.mark.parametrize(
    ("values", "are_times"),
    [
        (["2020-11", "2020-12", "2021-01"], True),
        (["2020Q1", "2020Q2", "2020Q4"], True),
        (["2002 to 2005", "2006 to 2009", "2010 to 2016"], True),
        (["08:00", "09:00", "13:00"], True),
        (["2018-19", "2019-20", "2020-21"], False),
        ([2001, 2002], False),
        ([1, 2, 3], False),
    ],
)
def test_which_values_are_times(values, are_times):
    assert list(moments(values[::-1]) or []) == values * are_times
