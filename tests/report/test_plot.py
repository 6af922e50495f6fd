"""The answer in Python: axes, notebooks and ArviZ."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from model_files.make import FOLDER, MODELS
from sklearn.exceptions import NotFittedError

import latentia
from latentia.inference.posterior import Posterior
from latentia.inference.sampler import Draw
from latentia.report.answer import answer_for
from latentia.report.arviz_export import to_arviz

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


@pytest.mark.parametrize("name", MODELS)
def test_the_main_figure_draws_on_given_axes_and_a_notebook_shows_text(name):
    model = latentia.load(FOLDER / f"{name}.npz")
    ax = Figure().add_subplot()
    assert latentia.plot.draw(model, ax=ax) is ax
    ax.figure.draw_without_rendering()  # "$\oops$" would fail here, were it mathematics
    assert ax.has_data() or ax.child_axes or ax.texts
    html = model._repr_mimebundle_()["text/html"]
    assert "<table" in html and "<script>" not in html and "<img" not in html
    assert answer_for(model.result()).statements().reliable in html


def test_figures_are_chosen_by_name():
    from matplotlib import pyplot

    model = latentia.load(FOLDER / "HiddenCauses.npz")
    assert latentia.plot.names(model)[-2:] == ["count", "chains"]
    ax = latentia.plot.draw(model, "count")
    assert [bar.get_height() for bar in ax.patches] == [
        *model.posterior_.count_probabilities.values()
    ]
    pyplot.close(ax.figure)
    with pytest.raises(latentia.InputError, match="must be one of .*'count'"):
        latentia.plot.draw(model, "pie")
    with pytest.raises(NotFittedError):
        latentia.plot.draw(latentia.HiddenCauses())


def test_arviz_gets_the_latest_draws_of_chains_of_unequal_length():
    pytest.importorskip("arviz")
    draws = [Draw(-float(i), i, {"alpha": np.full(3, i)}, {}) for i in range(9)]
    exported = to_arviz(Posterior(draws, np.repeat([0, 2], [5, 4]))).posterior
    assert exported["count"].values.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert exported["alpha"].shape == (2, 4, 3)
