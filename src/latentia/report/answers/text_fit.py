"""A topic model's check of fit: documents drawn from it, beside the real ones."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from latentia.report.answer import Figure
from latentia.report.charts import ACCENT, FAINT, MUTED, small_multiples
from latentia.results.topics import TextResult, repeat_counts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WORDS = 500  # the most widespread


def fit_figure(result: TextResult) -> Figure:
    caption = (
        "Documents drawn from the model should repeat their words as the real ones do, and have "
        "each word about as often. Words far below the line are more evenly spread than it allows."
    )
    return Figure("fit", "Does the model fit?", partial(_draw, result), caption, (10, 3.4))


def _draw(result: TextResult, ax: "Axes") -> None:
    simulated, (left, right) = result.simulate(), small_multiples(ax, 2, 2)
    real, drawn = (100 * n / max(1, n.sum()) for n in (result.repeats, repeat_counts(simulated)))
    times = np.arange(1, len(real) + 1)
    left.bar(times, real, color=FAINT, label="real")
    left.plot(times[drawn > 0], drawn[drawn > 0], "o", color=ACCENT, label="simulated")
    left.set(yscale="log", xlabel="times that a document has a word", ylabel="share of cases (%)")
    left.set_xticks(times, [*map(str, times[:-1]), f"{times[-1]}+"])
    left.legend(frameon=False)

    top = np.argsort(-result.word_spread, kind="stable")[:WORDS]
    real = 100 * result.word_spread[top] / len(result.lengths)
    drawn = 100 * np.bincount(simulated.indices, minlength=simulated.shape[1])[top]
    right.axline((0, 0), slope=1, color=MUTED, lw=0.8)
    right.scatter(real, drawn / simulated.shape[0], 9, ACCENT, alpha=0.5, linewidths=0)
    right.set(xlabel="real documents with the word (%)", ylabel="simulated (%)")
