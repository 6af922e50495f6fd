"""The figures of a model's report, as Matplotlib axes."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from latentia.core.options import check_choice
from latentia.models.base import Model
from latentia.report.answer import Figure, answer_for
from latentia.report.figures import STYLE, draw_on, sampling_figures
from latentia.report.page import all_figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["draw", "names"]


def _figures(
    model: Any, description: pd.DataFrame | None, effects: pd.DataFrame | None
) -> dict[str, Figure]:
    if not isinstance(model, Model):
        raise TypeError(f"Expected one of Latentia's estimators, not {type(model).__name__}.")
    answer = answer_for(model.result().with_findings(description, effects))
    return {figure.name: figure for figure in (*all_figures(answer), *sampling_figures(answer))}


def names(
    model: Any, *, description: pd.DataFrame | None = None, effects: pd.DataFrame | None = None
) -> list[str]:
    """List the figures that `draw` can make of a fitted model.

    Parameters
    ----------
    model : estimator
        A fitted estimator of Latentia.
    description : DataFrame, optional
        A table that `describe` returned, which has figures of its own.
    effects : DataFrame, optional
        A table that `effects` returned, which has figures of its own.

    Returns
    -------
    list of str
        The figures' names, beginning with the main one.
    """
    return list(_figures(model, description, effects))


def draw(
    model: Any,
    name: str | None = None,
    ax: "Axes | None" = None,
    *,
    description: pd.DataFrame | None = None,
    effects: pd.DataFrame | None = None,
) -> "Axes":
    """Draw one of the figures of a model's report with Matplotlib.

    Parameters
    ----------
    model : estimator
        A fitted estimator of Latentia.
    name : str, optional
        One of `names(model)`. By default the main figure is drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    description : DataFrame, optional
        A table that `describe` returned, which has figures of its own.
    effects : DataFrame, optional
        A table that `effects` returned, which has figures of its own.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    import matplotlib

    figures = _figures(model, description, effects)
    name = next(iter(figures)) if name is None else name
    check_choice("name", name, figures)
    figure = figures[name]
    with matplotlib.rc_context(STYLE if ax is None else {}):
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(figsize=figure.size, layout="constrained").add_subplot()
            ax.figure.suptitle(figure.title, parse_math=False)
        draw_on(figure, ax)
    return ax
