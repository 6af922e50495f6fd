"""Figures of one described column: its groups side by side, or its periods in a row."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentia.report import charts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ACROSS, MAX_TIME_TICKS = 3, 4
_YEAR = r"(?:1[5-9]|20)\d\d"


def _moment(value: object) -> float | None:
    """In years or hours, if it is a period as `describe` writes them, or a year."""
    text = str(value)
    if re.fullmatch(rf"{_YEAR}( to {_YEAR})?", text):
        return (int(text[:4]) + int(text[-4:])) / 2
    if re.fullmatch(r"\d\d:00", text):
        return float(text[:2])
    if re.fullmatch(rf"{_YEAR}(Q[1-4]|-\d\d(-\d\d)?)", text):
        try:
            return pd.Period(text).asfreq("D", "start").ordinal / 365.25
        except ValueError:  # such as the season 2019-20
            return None
    return None


def moments(values: Sequence[object]) -> dict[object, float] | None:
    """Each value's place in time, the earliest first; or None unless they are several times."""
    found = {value: moment for value in values if (moment := _moment(value)) is not None}
    if len(found) < max(3, len(values)):
        return None
    return dict(sorted(found.items(), key=lambda pair: pair[1]))


def _percents(lines: pd.DataFrame) -> list[pd.Series]:
    return [100 * lines[name] for name in ("estimate", "lower", "upper")]


def draw_over_time(lines: pd.DataFrame, times: dict[object, float], share: str, ax: "Axes") -> None:
    """A panel for each part, all on one scale. `share` says what the estimates are shares of."""
    parts, x = lines["part"].unique(), list(times.values())
    ticks = list(times)[:: -(-len(times) // MAX_TIME_TICKS)]
    top = 105 * lines[["estimate", "upper"]].max(axis=None)
    for place, panel in enumerate(charts.small_multiples(ax, len(parts), ACROSS)):
        of_part = lines[lines["part"] == parts[place]].set_index("value").loc[list(times)]
        estimate, lower, upper = _percents(of_part)
        panel.fill_between(x, lower, upper, color=charts.colour(place), alpha=0.2, lw=0)
        panel.plot(x, estimate, color=charts.colour(place), marker="o", markersize=3)
        names = [str(tick).replace(" to ", " to\n") for tick in ticks]
        panel.set_xticks([times[tick] for tick in ticks], names, fontsize=8)
        panel.set(title=charts.shorten(parts[place]), ylim=(0, top if top > 0 else 1))
        panel.set_ylabel(share if place % ACROSS == 0 else "")


def draw_side_by_side(lines: pd.DataFrame, share: str, ax: "Axes") -> None:
    """A band for each part, in which each of the column's values has its dot and interval."""
    parts, groups = lines["part"].unique(), lines.groupby("value", sort=False)
    places, marks = np.arange(len(parts)), []
    for g, (_, of_value) in enumerate(groups):
        y = places + 0.7 * (g - (len(groups) - 1) / 2) / len(groups)
        estimate, lower, upper = _percents(of_value)
        ax.hlines(y, lower, upper, charts.colour(g), lw=1.2)
        marks.append(ax.scatter(estimate, y, 18, charts.colour(g), zorder=3))
    for place in places[::2]:
        ax.axhspan(place - 0.5, place + 0.5, color=charts.FAINT, alpha=0.25, lw=0, zorder=0)
    ax.set_yticks(places, [*map(charts.shorten, parts)])
    ax.set(xlabel=share, ylim=(len(parts) - 0.5, -0.5))
    charts.legend(ax, marks, [value for value, _ in groups])
