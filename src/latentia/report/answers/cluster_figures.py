"""The figures of a mixture that show its rows, its tree and its fit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from latentia.inference.misfit import compare_pairs
from latentia.report import charts
from latentia.report.names import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

ACROSS = 3
FEW_VALUES = 12
MAX_LEAVES = 40
SKEWED = 1.5
RIDGE = 0.02  # of a quantity's variance, added to that within clusters


def standard_scores(values: Floats) -> Floats:
    """With gaps at the mean. Skewed amounts are logged and the outermost values clipped."""
    frame = pd.DataFrame(values)
    for j in frame.columns[(frame.min() >= 0) & (frame.skew() > SKEWED)]:
        frame[j] = np.log1p(frame[j] / frame[j][frame[j] > 0].quantile(0.05))
    low, high = frame.quantile(0.01), frame.quantile(0.99)
    frame = frame.clip(low.where(high > low), high.where(high > low), axis=1)
    return ((frame - frame.mean()) / frame.std(ddof=0)).fillna(0.0).to_numpy()


def map_points(scores: Floats, labels: Ints) -> Floats:
    """Along Fisher's discriminants, which for one cluster are the principal components."""
    width, rng = scores.shape[1], np.random.default_rng(0)
    within = scores - pd.DataFrame(scores).groupby(labels).transform("mean").to_numpy()
    ridge = (RIDGE * len(scores) + width) * np.eye(width)
    points = scores @ linalg.eigh(scores.T @ scores, within.T @ within + ridge)[1][:, :-3:-1]
    if width == 1:
        points = np.column_stack([scores, rng.random(len(scores))])
    if len(np.unique(points, axis=0)) < 0.8 * len(points):  # equal rows would hide each other
        points = points + rng.normal(size=points.shape) * 0.06 * points.std(axis=0)
    return points


def draw_map(
    ax: "Axes", scores: Floats, labels: Ints, is_outlier: NDArray[np.bool_], names: list[str]
) -> None:
    points, colours = map_points(scores, labels), np.array([*map(charts.colour, labels)])
    size = float(np.clip(4000 / len(points), 5, 24))
    x, y = points[~is_outlier].T
    ax.scatter(x, y, size, colours[~is_outlier], alpha=0.6, lw=0, rasterized=True)
    x, y = points[is_outlier].T
    ax.scatter(x, y, 22, charts.INK, marker="x", lw=0.8)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "alpha": 1.0}
    for k in np.unique(labels)[: 2 * len(charts.PALETTE)]:
        x, y = np.median(points[labels == k], axis=0)
        ax.text(
            x,
            y,
            charts.shorten(names[k], 18),
            ha="center",
            va="center",
            bbox=box | {"edgecolor": charts.colour(k)},
        )
    ax.set(xticks=[], yticks=[])


def _levels(*columns: pd.Series) -> list[Any] | None:
    """The values by which to count these cells, or None if they are measurements."""
    cells = pd.concat([column.astype(object) for column in columns]).dropna().infer_objects()
    if not pd.api.types.is_numeric_dtype(cells):
        return sorted(cells.value_counts().index[:FEW_VALUES], key=str)
    return sorted(cells.unique()) if cells.nunique() <= FEW_VALUES else None


def _level_names(levels: list[Any], most: int) -> list[str]:
    if all(isinstance(v, bool | np.bool_) for v in levels):
        return ["yes" if v else "no" for v in levels]
    return [charts.shorten(f"{v:g}" if isinstance(v, float) else v, most) for v in levels]


def _shares(cells: pd.Series, levels: list[Any]) -> Floats:
    shares = cells.dropna().astype(object).value_counts(normalize=True).to_dict()
    return np.array([shares.get(level, 0.0) for level in levels])


def draw_distributions(
    ax: "Axes", cells: pd.DataFrame, labels: Ints, names: list[str], noun: str
) -> None:
    """Of the first parts, which have these `names`."""
    n_shown = len(names)
    axes, shown = charts.small_multiples(ax, cells.shape[1], ACROSS), range(n_shown)
    for place, (panel, (name, column)) in enumerate(zip(axes, cells.items(), strict=True)):
        own = [column[labels == k].dropna() for k in shown]
        if (levels := _levels(column)) is None:
            q = np.array([c.astype(float).quantile([0.05, 0.25, 0.5, 0.75, 0.95]) for c in own]).T
            colours = [*map(charts.colour, shown)]
            panel.hlines(shown, q[0], q[4], colours, lw=1)
            panel.hlines(shown, q[1], q[3], colours, lw=7)
            panel.scatter(q[2], shown, 40, "white", marker="|", lw=1.5, zorder=3)
            panel.locator_params(axis="x", nbins=4)
        else:
            shares = [_shares(c, levels) for c in own]
            charts.heatmap(panel, shares, vmin=0, vmax=1)
            _name_ticks(panel, levels)
        ticks = names if place % ACROSS == 0 else shown
        panel.set_yticks(shown, [charts.shorten(tick, 20) for tick in ticks], fontsize=8)
        panel.set(title=charts.shorten(name), ylim=(n_shown - 0.5, -0.5))
        panel.set_ylabel(noun if place % ACROSS == 0 else "")


def _name_ticks(panel: "Axes", levels: list[Any]) -> None:
    names = _level_names(levels, 10)
    is_crowded = max(map(len, names), default=0) * len(names) > 28
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    panel.set_xticks(range(len(names)), names, fontsize=8, **(slant if is_crowded else {}))


def draw_tree(
    ax: "Axes", merges: Floats, sizes: Ints, n_groups: int | None, names: Mapping[int, str]
) -> None:
    from scipy.cluster.hierarchy import dendrogram  # slow to import

    k, heights = len(sizes), merges[:, 2]
    found = dendrogram(merges, MAX_LEAVES, "lastp", no_plot=True)
    for across, height in zip(found["icoord"], found["dcoord"], strict=True):
        ax.plot(height, across, color=charts.ACCENT, lw=1.2)
    leaves = [
        f"{charts.shorten(label(n, names), 20)} ({sizes[n]:,} rows)" if n < k else "several"
        for n in found["leaves"]
    ]
    ax.set_yticks(5 + 10 * np.arange(len(leaves)), leaves)
    if n_groups is not None and 1 < n_groups < k:
        ax.axvline(heights[k - n_groups - 1 :][:2].mean(), color=charts.colour(1), ls="--")
    ax.set(xlabel="Ward's distance", ylabel="cluster", ylim=(10 * len(leaves), 0))
    ax.set_xlim(left=0)


def _misfit(real: pd.Series, simulated: pd.Series) -> float:
    """The largest gap between the two cumulative distributions, or between two shares."""
    if (levels := _levels(real, simulated)) is not None:
        return float(np.abs(_shares(real, levels) - _shares(simulated, levels)).max(initial=0))
    a, b = (np.sort(cells.dropna().to_numpy(float)) for cells in (real, simulated))
    at = np.concatenate([a, b])
    below = [np.searchsorted(x, at, side="right") / max(len(x), 1) for x in (a, b)]
    return float(np.abs(below[0] - below[1]).max())


def draw_fit(ax: "Axes", real: pd.DataFrame, simulated: pd.DataFrame, n_shown: int) -> None:
    """The columns that fit worst, and then all correlations."""
    worst = np.argsort([-_misfit(real[c], simulated[c]) for c in real], kind="stable")[:n_shown]
    axes = charts.small_multiples(ax, len(worst) + (real.shape[1] > 1), ACROSS)
    for panel, j in zip(axes, worst, strict=False):
        pair = real.iloc[:, j], simulated.iloc[:, j]
        if (levels := _levels(*pair)) is not None:
            edges, heights = np.arange(len(levels) + 1) - 0.5, [_shares(c, levels) for c in pair]
            _name_ticks(panel, levels)
        else:
            values = [cells.dropna().to_numpy(float) for cells in pair]
            low, high = np.quantile(np.concatenate(values), [0.005, 0.995])
            step = (high - low) / np.clip(len(values[0]) ** 0.5, 8, 24) or 1.0
            if (values[0] % 1 == 0).all():
                low, step = np.floor(low) - 0.5, np.ceil(step)
            edges = low + step * np.arange((high - low) // step + 2)
            heights = [np.histogram(v, edges)[0] / max(len(v), 1) for v in values]
            panel.locator_params(axis="x", nbins=4)
        panel.stairs(heights[0], edges, fill=True, color=charts.FAINT)
        panel.stairs(heights[1], edges, color=charts.ACCENT, lw=1.4)
        panel.set(title=charts.shorten(real.columns[j]), yticks=[])
    if real.shape[1] > 1:
        axes[-1].axline((0, 0), slope=1, color=charts.FAINT)
        pairs = compare_pairs(real, simulated.set_axis(real.columns, axis=1))
        axes[-1].scatter(pairs["data"], pairs["model"], 8, charts.ACCENT, lw=0, zorder=3)
        axes[-1].set(title="correlations", xlabel="real", ylabel="simulated")
