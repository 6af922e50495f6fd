"""Colours and small pieces that the models' figures share."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.report import names as part_names

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

ACCENT, INK, MUTED, FAINT = "#2563a8", "#1f2733", "#8a94a3", "#d5dae1"
PALETTE = (
    ACCENT, "#e08a1e", "#2a9d7c", "#c8475b", "#7b5ea7",
    "#56b4e9", "#9a6b3f", "#d98cc0", "#8ba33a", "#5c6b7a",
)  # fmt: skip
MAX_TICKS = 40


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def shorten(label: Any, most: int = 28) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= most else text[: most - 1] + "…"


def heatmap(
    ax: "Axes",
    matrix: Any,
    *,
    rows: Sequence[Any] | None = None,
    columns: Sequence[Any] | None = None,
    label: str | None = None,
    diverging: bool = False,
    **imshow: Any,
) -> None:
    """A matrix as shades. Names are shown if they fit, and `label` adds a colour bar."""
    matrix = np.asarray(matrix, dtype=float)
    if matrix.size == 0:
        return say_empty(ax)
    settings: dict[str, Any] = {"cmap": "Blues", "aspect": "auto"}
    if diverging:
        reach = np.abs(matrix[np.isfinite(matrix)]).max(initial=0.0) or 1.0
        settings |= {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    settings["interpolation"] = "nearest" if max(matrix.shape) <= 400 else "antialiased"
    image = ax.imshow(matrix, **settings | imshow)
    for axis, names in ((ax.yaxis, rows), (ax.xaxis, columns)):
        shown = [] if names is None or len(names) > MAX_TICKS else [*map(shorten, names)]
        axis.set_ticks(range(len(shown)), shown)
    lengths = [len(text.get_text()) for text in ax.get_xticklabels()]
    if (max(lengths, default=0) + 1) * len(
        lengths
    ) > 13 * ax.figure.bbox.width / ax.figure.dpi - 12:
        for text in ax.get_xticklabels():
            text.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if label is not None:
        bar = ax.figure.colorbar(image, ax=ax, label=label, shrink=0.8, aspect=25, pad=0.02)
        bar.outline.set_visible(False)  # type: ignore[operator]
    return None


def name_ticks(axis: "Axis", n_parts: int, names: Mapping[int, str]) -> None:
    """Put the user's names on a horizontal axis of the first parts, if they fit."""
    if names and n_parts <= MAX_TICKS:
        labels = [shorten(part_names.label(k, names), 20) for k in range(n_parts)]
        axis.set_ticks(range(n_parts), labels, rotation=45, ha="right", rotation_mode="anchor")


def legend(ax: "Axes", marks: Sequence["Artist"], labels: Sequence[Any]) -> None:
    """To the right of the axes. Matplotlib would leave out a label that starts with "_"."""
    box = ax.legend(marks, ["."] * len(marks), loc="upper left", bbox_to_anchor=(1, 1))
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(shorten(label))


def panels(ax: "Axes", n: int, n_columns: int | None = None, gap: float = 0.16) -> list["Axes"]:
    """A grid of small axes in the place of one. `gap` leaves room for their titles."""
    ax.set_axis_off()
    across = max(1, min(n, n_columns or math.ceil(math.sqrt(n))))
    down = max(1, math.ceil(n / across))
    width, height = (1 - gap / 2) / across, (1 - gap) / down
    corners = [(i % across / across, 1 - (i // across + 1) / down) for i in range(n)]
    return [ax.inset_axes((left, bottom, width, height)) for left, bottom in corners]


def small_multiples(ax: "Axes", n: int, n_columns: int) -> list["Axes"]:
    """A grid of axes in the place of one, for which the layout makes room for titles and ticks."""
    if (spec := ax.get_subplotspec()) is None:
        return panels(ax, n, n_columns, gap=0.4)
    ax.set_axis_off()
    grid = spec.subgridspec(math.ceil(n / n_columns), min(max(n, 2), n_columns))
    return [ax.figure.add_subplot(grid[i]) for i in range(n)]


def say_empty(ax: "Axes", words: str = "Nothing to show") -> None:
    ax.set_axis_off()
    ax.text(0.5, 0.5, words, color=MUTED, ha="center", va="center", transform=ax.transAxes)
