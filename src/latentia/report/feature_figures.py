"""Pictures of a feature matrix and of the features' images."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from latentia.data.readers.images import as_picture
from latentia.priors.histories import left_order_columns
from latentia.report.charts import colour, heatmap, panels, say_empty
from latentia.results.features import FitCheck

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MATRIX_ROWS = 1000
PICTURES_ACROSS = 6


def draw_feature_matrix(
    ax: "Axes",
    Z: NDArray[np.bool_],
    shades: NDArray[Any],
    names: Sequence[Any] | None,
    label: Callable[[int], str] = str,
) -> None:
    """Z in left-ordered form, after sorting its rows so that those alike lie together."""
    if Z.size == 0:
        return say_empty(ax, "No features")
    rows = np.lexsort(~Z.T[::-1])[:: -(-len(Z) // MAX_MATRIX_ROWS)]
    columns = left_order_columns(Z[rows])
    labels = None if names is None else [names[i] for i in rows]
    shown = shades[np.ix_(rows, columns)]
    limits: dict[str, Any] = {"vmin": 0, "vmax": 1, "interpolation": "nearest"}
    heatmap(ax, shown, rows=labels, columns=[*map(label, columns)], label="probability", **limits)
    ax.set(xlabel="feature", ylabel=f"{len(Z):,} rows, sorted")
    return None


def signed_picture(image: NDArray[Any]) -> NDArray[np.uint8]:
    """What a feature adds: grey where nothing, lighter or darker elsewhere."""
    reach = float(np.quantile(np.abs(image), 0.999) or np.abs(image).max())
    return as_picture(image, -reach, reach)


def draw_pictures(ax: "Axes", pictures: dict[str, NDArray[np.uint8]]) -> None:
    grid = panels(ax, len(pictures), PICTURES_ACROSS)
    for panel, (title, picture) in zip(grid, pictures.items(), strict=True):
        panel.imshow(picture, cmap="gray", vmin=0, vmax=255)
        panel.set_title(title, fontsize=9)
        panel.set_axis_off()


def draw_fit(ax: "Axes", check: FitCheck) -> None:
    ax.set_axis_off()
    cells, pairs = (ax.inset_axes((left, 0.14, 0.4, 0.84)) for left in (0.05, 0.58))
    cells.stairs(check.densities[0], check.edges, fill=True, color="0.8", label="real")
    cells.stairs(check.densities[1], check.edges, color=colour(0), lw=1.5, label="simulated")
    cells.set(xlabel="cells, in their columns' standard deviations", yticks=[])
    cells.legend(frameon=False)
    pairs.axline((0, 0), slope=1, color="0.8", zorder=0)
    real, simulated = check.correlations
    pairs.scatter(real, simulated, s=8, color=colour(0), alpha=0.5, linewidths=0)
    reach = 1.05 * np.abs(check.correlations).max(initial=0.5)
    pairs.set(xlabel="real rank correlation of two columns", ylabel="simulated")
    pairs.set(xlim=(-reach, reach), ylim=(-reach, reach))


def pictures_size(count: int, shape: Sequence[int]) -> tuple[float, float]:
    """Inches for `draw_pictures`."""
    across, down = min(count, PICTURES_ACROSS), -(-count // PICTURES_ACROSS)
    width = min(9.0, 2.0 * across)
    return width, down * (width / across * float(np.clip(shape[0] / shape[1], 0.3, 2.0)) + 0.3)
