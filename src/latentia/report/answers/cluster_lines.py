"""A mixture's profiles as lines, with their intervals."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from latentia.report import charts
from latentia.results.clusters import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_UNLIKE, MAX_ALIKE = 30, 400  # columns that are drawn, by whether they are on one scale
MAX_TICKS = 30
LIKE_SPREADS, LIKE_MEANS = 5, 10  # the most that they differ on one scale: as a ratio; in spreads


class Lines(NamedTuple):
    names: list[str]  # of the measures
    figures: Floats  # (estimate, lower and upper; measures; parts)
    unit: str


def _is_one_scale(mean: pd.Series, spread: pd.Series) -> bool:
    """As readings at several times are, or ratings. Their own units then say more."""
    return bool(
        spread.max() <= LIKE_SPREADS * spread.min()
        and mean.max() - mean.min() <= LIKE_MEANS * spread.median()
    )


def lines_of(profiles: pd.DataFrame, measured: pd.DataFrame, strength: Floats) -> Lines:
    """From `profiles()`, some rows' measures in the same order, and how much each separates."""
    n_parts = profiles["part"].nunique()
    profiles = profiles.iloc[n_parts:]  # the first lines are the parts' shares of the rows
    figures = profiles[["estimate", "lower", "upper"]].to_numpy().T.reshape(3, -1, n_parts)
    is_mean, most = (profiles["value"] == "mean").to_numpy(), MAX_UNLIKE
    mean, spread = measured.mean(), measured.std(ddof=0)
    if not is_mean.any():
        figures, unit = 100 * figures, "share (%)"
    elif is_mean.all() and _is_one_scale(mean, spread):
        unit, most = "mean", MAX_ALIKE
    else:
        figures = (figures - mean.to_numpy()[:, None]) / spread.where(spread > 0).to_numpy()[
            :, None
        ]
        unit = "standard deviations from the average"
    shown = np.sort(np.argsort(-strength, kind="stable")[:most])
    return Lines([*map(str, measured.columns[shown])], figures[:, shown], unit)


def draw_lines(ax: "Axes", lines: Lines, labels: list[str]) -> None:
    """Of the first parts, which have these `labels`."""
    x, drawn = np.arange(len(lines.names)), []
    for k in range(len(labels)):
        estimate, lower, upper = lines.figures[:, :, k]
        if len(x) > 1:
            ax.fill_between(x, lower, upper, color=charts.colour(k), alpha=0.18, lw=0)
        else:
            ax.vlines(x, lower, upper, charts.colour(k))
        marker = "o" if len(x) <= MAX_TICKS else None
        drawn += ax.plot(x, estimate, color=charts.colour(k), marker=marker, markersize=3)
    ticks = x[:: -(-len(x) // MAX_TICKS)]
    names = [charts.shorten(lines.names[j], 22) for j in ticks]
    ax.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_ylabel(lines.unit)
    charts.legend(ax, drawn, labels)
