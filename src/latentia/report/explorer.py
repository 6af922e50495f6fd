"""The explorer: a map of the rows, their parts and the parts' profiles, which answer to a pointer.

A model's answer fills in an `Exploration`. `assets/explorer.js` gets it as JSON, and draws it.
"""

from dataclasses import asdict, dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from latentia.report import charts
from latentia.report.exports import plain

MAX_ROWS = 4000
STEPS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30)  # numbers of groups to offer


@dataclass(frozen=True)
class Part:
    label: str  # "3", or "3: night owls"
    share: float
    about: str  # its marks, or its words
    measures: list[str]  # of its profile; empty if they are the exploration's
    profile: list[float]


@dataclass(frozen=True)
class Step:
    """The rows in one number of parts."""

    noun: str  # "cluster", "group" or "topic"
    parts: list[Part]
    part_of_row: list[int]  # places in `parts`
    typical_first: list[int]  # the rows' places


@dataclass(frozen=True)
class Rows:
    """Those that are on the map."""

    noun: str  # "row", "document" or "passage"
    total: int  # of which these may be a sample
    names: list[str]
    points: list[list[float]]  # x and y, from 0 to 1
    columns: list[str]
    cells: list[tuple[str, ...]]
    about_map: str


@dataclass(frozen=True)
class Exploration:
    steps: list[Step]
    first_step: int
    measures: list[str]  # that all profiles share, and which are then drawn together, as lines
    profile_axis: str
    rows: Rows | None  # None if the page must hold none


def unit_square(points: NDArray[np.float64], *, keep_shape: bool = False) -> list[list[float]]:
    """The points, centred in the square from 0 to 1."""
    low, high = points.min(axis=0), points.max(axis=0)
    span = np.full(2, (high - low).max()) if keep_shape else high - low
    return (0.5 + (points - (low + high) / 2) / np.where(span > 0, span, 1)).round(4).tolist()


def caption(exploration: Exploration) -> str:
    if (rows := exploration.rows) is None:
        return "This report holds no rows, so it has profiles and no map."
    sample = (
        f" The map and the list hold an evenly spaced sample: {len(rows.names):,} of "
        f"{rows.total:,} {rows.noun}s. Shares and profiles are those of all."
    )
    return f"Point at a dot, or tap it, to see its {rows.noun}. {rows.about_map}" + sample * (
        len(rows.names) < rows.total
    )


def payload(exploration: Exploration) -> dict[str, object]:
    return plain(asdict(exploration)) | {"palette": charts.PALETTE}


@cache
def library() -> str:
    """Chart.js, whose own heading names its licence."""
    path = files("latentia.report").joinpath("assets", "vendor", "chart.umd.min.js")
    return path.read_text(encoding="utf-8")
