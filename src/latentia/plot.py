"""The figures of a model's report, as Matplotlib axes."""

from typing import TYPE_CHECKING, Any

from latentia.core.options import check_choice
from latentia.models.base import Model
from latentia.report.answer import Figure, answer_for
from latentia.report.figures import STYLE, draw_on, sampling_figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["draw", "names"]


def _figures(model: Any) -> dict[str, Figure]:
    if not isinstance(model, Model):
        raise TypeError(f"Expected one of Latentia's estimators, not {type(model).__name__}.")
    answer = answer_for(model.result())
    return {figure.name: figure for figure in (*answer.figures(), *sampling_figures(answer))}


def names(model: Any) -> list[str]:
    """The figures that `draw` has for this fitted model, the main one first."""
    return list(_figures(model))


def draw(model: Any, name: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw one of the model's figures, by default its main one, on `ax` or on a new figure."""
    import matplotlib

    figures = _figures(model)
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
