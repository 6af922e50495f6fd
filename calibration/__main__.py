"""Calibrate models, and write the manual's page and rank plots."""

import argparse
import inspect
import json
import pkgutil
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from calibration.harness import BINS, DRAWS, p_value, rank_counts

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
RANKS = HERE / "ranks"
MODELS = [
    m.name for m in pkgutil.iter_modules([str(HERE)]) if m.name not in ("harness", "__main__")
]

INTRODUCTION = f"""# Calibration

Exact tests cover tiny problems. Simulation-based calibration (Talts et al. 2018) covers realistic
ones, with hyperparameters learned. Each replicate draws everything from the prior, fits the data,
and ranks the true value among {DRAWS} draws spread over the run. If the sampler is right and has
mixed, the ranks are uniform. A slope means bias; a U, a posterior that is too narrow or chains that
have not mixed. The band holds 99% of uniform counts, and p is from Pearson's test: among this many
tests, a few under 0.05 are expected.

`python -m calibration [MODEL ...]` writes this page and its plots.
"""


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


def write_page() -> None:
    sections = [INTRODUCTION]
    for path in sorted(RANKS.glob("*.json")):
        saved = json.loads(path.read_text(encoding="utf-8"))
        least = min(saved["counts"], key=lambda q: p_value(np.array(saved["counts"][q])))
        heights = np.array(saved["counts"][least])
        sections.append(
            f"## {saved['title']}\n\n{saved['setting']}\n\n{heights.sum()} replicates. The least p "
            f"is {p_value(heights):.2g}, for {least}.\n\n"
            f"![Ranks for {saved['title']}](figures/calibration-{path.stem}.png)\n"
        )
    (DOCS / "calibration.md").write_text("\n".join(sections), encoding="utf-8")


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
    write_page()


main()
