"""Calibrate models, and update the manual's figures and rank plots."""

import argparse
import inspect
import json
import pkgutil
import re
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from calibration.harness import BINS, p_value, rank_counts

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
RANKS = HERE / "ranks"
MODELS = [
    m.name for m in pkgutil.iter_modules([str(HERE)]) if m.name not in ("harness", "__main__")
]


def draw(name: str, counts: dict[str, list[int]]) -> None:
    n_columns = min(4, len(counts))
    n_rows = -(-len(counts) // n_columns)
    figure = Figure(figsize=(2.3 * n_columns, 1.8 * n_rows), layout="constrained")
    for place, (quantity, heights) in enumerate(counts.items()):
        ax = figure.add_subplot(n_rows, n_columns, place + 1)
        ax.axhspan(*stats.binom.interval(0.99, sum(heights), 1 / BINS), color="0.9")
        ax.bar(range(BINS), heights, width=0.9)
        ax.set_title(f"{quantity}\np = {p_value(np.array(heights)):.2g}", fontsize=9)
        ax.set_xticks([])
    figure.savefig(DOCS / "figures" / f"calibration-{name}.png", dpi=90)


def update_page() -> None:
    """Rewrite the line of figures above each plot. The rest of the page is written by hand."""
    page = DOCS / "calibration.md"
    text = page.read_text(encoding="utf-8")
    for path in sorted(RANKS.glob("*.json")):
        counts = json.loads(path.read_text(encoding="utf-8"))["counts"]
        least = min(counts, key=lambda quantity: p_value(np.array(counts[quantity])))
        heights = np.array(counts[least])
        figures = f"{heights.sum()} replicates. The least p is {p_value(heights):.2g}, for {least}."
        above_plot = rf"(?m)^\d+ replicates\..*(?=\n\n!\[.*calibration-{path.stem}\.png)"
        text, n_lines = re.subn(above_plot, figures, text)
        if n_lines != 1:
            raise SystemExit(f"{page} needs one section for {path.stem}.")
    page.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; all by default")
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no such model: {', '.join(unknown)}")
    warnings.simplefilter("ignore", ConvergenceWarning)
    RANKS.mkdir(exist_ok=True)
    for name in options.models or MODELS:
        model = import_module(f"calibration.{name}")
        found = rank_counts(model, options.replicates or model.REPLICATES, options.seed)
        for quantity, heights in found.items():
            print(f"{name}: {quantity}: {heights} p = {p_value(heights):.2g}", flush=True)
        counts = {quantity: heights.tolist() for quantity, heights in found.items()}
        saved = {"title": model.TITLE, "setting": inspect.getdoc(model), "counts": counts}
        (RANKS / f"{name}.json").write_text(json.dumps(saved) + "\n", encoding="utf-8")
        draw(name, counts)
    update_page()


main()
