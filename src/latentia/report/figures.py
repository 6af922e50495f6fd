"""The figures that every model has, and the drawing of any figure. Matplotlib loads late."""

import io
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.core.messages import printable
from latentia.report.answer import Answer, Figure
from latentia.report.charts import ACCENT, FAINT, INK, MUTED, PALETTE, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TRACE_POINTS = 200
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler('color', {[code[1:] for code in PALETTE]})",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": FAINT,
    "legend.frameon": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser's fonts have every script
    "svg.hashsalt": "latentia",
    "svg.image_inline": True,
}


def _count_posterior(answer: Answer, ax: "Axes") -> None:
    probabilities = answer.count_probabilities()
    ax.bar(list(probabilities), list(probabilities.values()), color=ACCENT, width=0.8)
    ax.set(
        xlabel=f"number of {answer.unit}",
        ylabel="share" if answer.converged() is False else "probability",
    )
    ax.set_xlim(max(-0.6, min(probabilities) - 2.5), max(probabilities) + 2.5)
    ax.locator_params(axis="x", integer=True)


def _traces(answer: Answer, ax: "Axes") -> None:
    posterior = answer.result.posterior
    for chain in np.unique(posterior.chain):
        trace = posterior.log_joint[posterior.chain == chain]
        marker = "o" if len(trace) == 1 else None
        shown = np.arange(0, len(trace), 1 + len(trace) // MAX_TRACE_POINTS)
        ax.plot(shown, trace[shown], color=colour(chain), linewidth=0.8, alpha=0.85, marker=marker)
    ax.set(xlabel="kept draw", ylabel="log joint probability")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False)


def sampling_figures(answer: Answer) -> list[Figure]:
    title = f"How many {answer.unit}?"
    caption = answer.about_counts()
    if answer.converged() is False:
        caption += " These are shares of the draws, and only roughly probabilities."
    figures = [Figure("count", title, partial(_count_posterior, answer), caption)]
    if answer.converged() is not None:
        caption = "One line for each chain. Chains that agree overlap, and do not drift."
        figures.append(Figure("chains", "The chains", partial(_traces, answer), caption))
    return figures


def draw_on(figure: Figure, ax: "Axes") -> None:
    """Draw, and keep a label such as "$5 to $10" from being set as mathematics."""
    from matplotlib.text import Text

    before = set(ax.figure.axes) - {ax}
    figure.draw(ax)
    for drawn in set(ax.figure.axes) - before:
        for each in (drawn, *drawn.child_axes):
            for axis in (each.xaxis, each.yaxis):
                labels = [label.get_text() for label in axis.get_ticklabels()]  # made on demand
                if labels != (safe := [*map(printable, labels)]):
                    axis.set_ticks(axis.get_majorticklocs(), safe)
        for text in drawn.findobj(Text):
            text.set_text(printable(text.get_text()))
            if "$" in text.get_text() and "\\mathdefault" not in text.get_text():
                text.set_parse_math(False)


def svg(figure: Figure) -> bytes:
    from matplotlib import figure as canvas
    from matplotlib import style

    output = io.StringIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        sheet = canvas.Figure(figsize=figure.size, layout="constrained")
        draw_on(figure, sheet.add_subplot())
        sheet.savefig(output, format="svg", dpi=144, metadata={"Date": None, "Creator": None})
    return printable(output.getvalue()).encode()  # XML forbids control characters
