"""What `effects` found, as tables and a figure that any model's answer can have."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from latentia.report.answer import Figure, Table
from latentia.report.description import MAX_PARTS, interval_figure, named, shown_parts
from latentia.report.words import listed


def about(effects: pd.DataFrame, unit: str) -> str:
    """How to read them."""
    baselines = [f"{name}={level}" for name, level in effects.attrs.get("baselines", {}).items()]
    return (
        f"The change in each {unit.removesuffix('s')}'s share for one unit of a term, the others "
        "held fixed, in percentage points and with 95% intervals."
        + f" Categories are compared with {listed(baselines)}."
        * bool(baselines)
    )


def _in_points(effects: pd.DataFrame, most: int) -> dict[str, pd.DataFrame]:
    """Each term's lines, for the first parts."""
    shown = shown_parts(effects, most)
    shown = shown.assign(**{name: 100 * shown[name] for name in ("estimate", "lower", "upper")})
    return {str(term): lines for term, lines in shown.groupby("term", sort=False)}


def _cells(lines: pd.DataFrame) -> list[str]:
    """With decimals enough for two figures of the term's largest value."""
    figures = lines[["estimate", "lower", "upper"]].to_numpy()
    largest = np.nanmax(np.abs(figures), initial=0.0)
    decimals = int(np.clip(1 - np.floor(np.log10(largest)), 0, 12)) if largest > 1e-12 else 0
    return [
        f"{estimate:+z.{decimals}f}"
        + f" ({lower:z.{decimals}f} to {upper:z.{decimals}f})" * bool(np.isfinite(lower))
        for estimate, lower, upper in figures
    ]


def overview(effects: pd.DataFrame, unit: str, most: int = MAX_PARTS) -> pd.DataFrame:
    """A line for each term, and a column for each of the first parts."""
    terms = _in_points(effects, most)
    parts = [f"{unit.removesuffix('s')} {part}" for part in effects["part"].unique()[:most]]
    cells = [_cells(lines) for lines in terms.values()]
    return pd.DataFrame(cells, pd.Index(terms, name="effect of"), parts)


def tables(effects: pd.DataFrame, unit: str, names: Mapping[int, str]) -> list[Table]:
    more = f" The first {MAX_PARTS} {unit} are shown." * (effects["part"].nunique() > MAX_PARTS)
    shown, title = overview(named(effects, names), unit), f"Effects on the {unit}' shares"
    return [
        Table(
            "effects overview", title, shown, about(effects, unit) + more, leads=True, in_file=False
        ),
        Table("effects", "Every effect", effects, on_page=False),
    ]


def figures(effects: pd.DataFrame, unit: str, names: Mapping[int, str]) -> list[Figure]:
    terms, title = _in_points(named(effects, names), MAX_PARTS), f"What moves the {unit}"
    return interval_figure("effects", title, about(effects, unit), terms, unit, marks_zero=True)
