"""A mixture's continuous dimensions, in words, as a table and as a figure."""

from typing import TYPE_CHECKING

import pandas as pd

from latentia.report import charts
from latentia.report.answer import Figure, Table
from latentia.report.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TOLD, MAX_NAMED, MAX_DRAWN = 6, 4, 40  # dimensions; columns of each; columns in the figure
SALIENT = 0.5  # of a dimension's largest loading, for a column to be named
SURE = 0.8
MEANING = (
    "A loading is the correlation of a column with a dimension, among rows of one cluster. "
    "Dimensions are rotated so that each has few large loadings."
)


def _named(loadings: pd.Series) -> str:
    ranked = loadings.iloc[(-loadings.abs()).argsort(kind="stable").to_numpy()]
    salient = ranked[ranked.abs() >= SALIENT * ranked.abs().max()]
    names = [
        f"{name if isinstance(name, str) else f'column {name}'} {value:+.2f}"
        for name, value in salient.iloc[:MAX_NAMED].items()
    ]
    n_more = len(salient) - len(names)
    return ", ".join(names) + f" and {n_more:,} more" * (n_more > 0)


def remarks(loadings: pd.DataFrame, probabilities: dict[int, float]) -> list[str]:
    count = loadings.shape[1]
    told = [f"Dimension {q}: {_named(loadings[q])}." for q in range(min(count, MAX_TOLD))]
    if count > MAX_TOLD:
        told.append(f"The report has the other {counted(count - MAX_TOLD, 'dimension')}.")
    if (probability := probabilities.get(count, 0.0)) < SURE:
        told.append(
            f"The number of dimensions is in doubt: draws have from {min(probabilities)} to "
            f"{max(probabilities)}, and {count} in {probability:.0%} of them."
        )
    return told


def table(loadings: pd.DataFrame) -> Table:
    frame = loadings.add_prefix("dimension ").rename_axis(columns=None)
    return Table("loadings", "The dimensions", frame, MEANING, on_page=len(frame) <= MAX_DRAWN)


def figure(loadings: pd.DataFrame) -> Figure:
    strongest = (-loadings.abs().max(axis=1)).argsort(kind="stable").to_numpy()[:MAX_DRAWN]
    shown = loadings.iloc[sorted(strongest)].T

    def draw(ax: "Axes") -> None:
        rows = [f"dimension {q}" for q in shown.index]
        charts.heatmap(ax, shown, rows=rows, columns=list(shown), label="loading", diverging=True)

    size = (8.0, 2.0 + 0.24 * len(shown))
    return Figure("dimensions", "How rows vary within a cluster", draw, MEANING, size)
