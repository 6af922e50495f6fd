"""What `describe` found, as tables and a figure that any model's answer can have."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.report import charts, group_figures
from latentia.report.answer import Figure, Table
from latentia.report.names import label
from latentia.report.words import number_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PARTS, MAX_PANELS, ACROSS = 12, 12, 3
MAX_SIDE_BY_SIDE, MAX_OWN_FIGURES = 6, 4  # a column's values; columns
_ABOUT = "With 95% intervals, which allow for uncertain membership."
_PREVALENCE = "Each topic's share of each group of documents, with 95% intervals."


def _about(unit: str) -> str:
    return _PREVALENCE if unit == "topics" else _ABOUT


def named(description: pd.DataFrame, names: Mapping[int, str]) -> pd.DataFrame:
    """With each part's name after its number."""
    if not names:
        return description
    return description.assign(part=[label(part, names) for part in description["part"]])


def _quantity(column: Any, value: Any) -> str:
    return (
        str(column)
        if isinstance(value, str) and value in ("mean", "share")
        else f"{column}={value}"
    )


def shown_parts(lines: pd.DataFrame, most: int) -> pd.DataFrame:
    """The lines of the first parts."""
    return lines[lines["part"].isin(lines["part"].unique()[:most])]


def _quantities(description: pd.DataFrame, most: int = MAX_PARTS) -> dict[str, pd.DataFrame]:
    """Each column and value's lines, for the first parts."""
    shown = shown_parts(description, most)
    labels = [*map(_quantity, shown["column"], shown["value"])]
    return dict(list(shown.groupby(np.array(labels, dtype=object), sort=False)))  # type: ignore[arg-type]


def _cell(estimate: float, lower: float, upper: float, is_share: bool) -> str:
    if np.isnan(estimate):
        return ""
    figures = (estimate, lower, upper)
    middle, low, high = (f"{100 * x:.0f}" if is_share else number_text(x) for x in figures)
    return middle + "%" * is_share + (f" ({low} to {high})" if np.isfinite(lower) else "")


def overview(description: pd.DataFrame, unit: str, most: int = MAX_PARTS) -> pd.DataFrame:
    """A line for each column and value, and a column for each of the first parts."""
    cells = {
        quantity: {
            f"{unit.removesuffix('s')} {line.part}": _cell(
                line.estimate,
                line.lower,
                line.upper,
                not (isinstance(line.value, str) and line.value == "mean"),
            )
            for line in lines.itertuples()
        }
        for quantity, lines in _quantities(description, most).items()
    }
    return pd.DataFrame.from_dict(cells, orient="index").rename_axis("described")


def tables(description: pd.DataFrame, unit: str, names: Mapping[int, str]) -> list[Table]:
    more = description["part"].nunique() > MAX_PARTS
    about = _about(unit) + f" The first {MAX_PARTS} {unit} are shown." * more
    return [
        Table(
            "described",
            f"What goes with the {unit}",
            overview(named(description, names), unit),
            about,
            leads=True,
            in_file=False,
        ),
        Table("describe", "Every estimate", description, on_page=False),
    ]


def _separation(lines: pd.DataFrame) -> float:
    """The gap between the intervals that lie furthest apart, in widths of an interval."""
    width = (lines["upper"] - lines["lower"]).dropna()
    gap = lines["lower"].max() - lines["upper"].min()
    return gap / width.median() if len(width) and width.median() > 0 else -np.inf


def _figure_of_column(column: Any, lines: pd.DataFrame, unit: str) -> Figure | None:
    """If the column's values are times, or a few groups."""
    values, n_parts = lines["value"].unique().tolist(), lines["part"].nunique()
    share = "share of the text (%)" if unit == "topics" else f"share of the {unit[:-1]} (%)"
    title, about = f"The {unit} by {column}", _about(unit)
    if (times := group_figures.moments(values)) is not None:
        draw = partial(group_figures.draw_over_time, lines, times, share)
        height = 0.2 + 1.9 * -(-n_parts // group_figures.ACROSS)
        return Figure(f"time:{column}", title, draw, about, (9.0, height))
    if 2 <= len(values) <= MAX_SIDE_BY_SIDE:
        draw = partial(group_figures.draw_side_by_side, lines, share)
        height = 1.0 + n_parts * (0.12 + 0.085 * len(values))
        return Figure(f"groups:{column}", title, draw, about, (8.0, max(2.4, height)))
    return None


def figures(description: pd.DataFrame, unit: str, names: Mapping[int, str]) -> list[Figure]:
    """A figure for each column of times or of groups, and one for all the others."""
    shown, found = shown_parts(named(description, names), MAX_PARTS), dict[Any, Figure]()
    more = f" The first {MAX_PARTS} {unit} are shown." * (description["part"].nunique() > MAX_PARTS)
    for column, lines in shown.groupby("column", sort=False):
        if len(found) < MAX_OWN_FIGURES and (figure := _figure_of_column(column, lines, unit)):
            found[column] = replace(figure, caption=figure.caption + more)
    others = shown[~shown["column"].isin(list(found))]
    each, title = _quantities(others) if len(others) else {}, f"How the {unit} differ"
    return [*found.values(), *interval_figure("described", title, _about(unit) + more, each, unit)]


def interval_figure(
    name: str,
    title: str,
    about: str,
    panels: dict[str, pd.DataFrame],
    unit: str,
    *,
    marks_zero: bool = False,
) -> list[Figure]:
    """A figure of the parts' intervals in the panels where they differ most, if there are any."""
    clearest = sorted(panels, key=lambda quantity: -_separation(panels[quantity]))[:MAX_PANELS]
    shown = {quantity: lines for quantity, lines in panels.items() if quantity in clearest}
    if not shown:
        return []
    height = -(-len(shown) // ACROSS) * (0.9 + 0.18 * len(panels[clearest[0]]))
    about += f" These are the {MAX_PANELS} that differ most." * (len(panels) > MAX_PANELS)
    return [Figure(name, title, partial(_draw, shown, unit, marks_zero), about, (9.0, height))]


def _draw(shown: dict[str, pd.DataFrame], unit: str, marks_zero: bool, ax: "Axes") -> None:
    axes = charts.small_multiples(ax, len(shown), ACROSS)
    for place, (panel, (quantity, lines)) in enumerate(zip(axes, shown.items(), strict=True)):
        y = np.arange(len(lines))
        colours = [*map(charts.colour, range(len(lines)))]
        if marks_zero:
            panel.axvline(0, color=charts.MUTED, linewidth=0.8, zorder=0)
        panel.hlines(y, lines["lower"], lines["upper"], colours)
        panel.scatter(lines["estimate"], y, 18, colours)
        panel.set_yticks(y, [charts.shorten(part, 24) for part in lines["part"]])
        panel.tick_params(labelleft=place % ACROSS == 0)
        panel.set(title=charts.shorten(quantity), ylim=(len(y) - 0.5, -0.5))
        panel.set_ylabel(unit.removesuffix("s") if place % ACROSS == 0 else "")
        panel.locator_params(axis="x", nbins=4)
