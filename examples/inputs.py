"""What the scripts read: public data if the folder has them, and otherwise a stand-in."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import latentia
from latentia import datasets


def folders(description: str | None) -> tuple[Path, Path]:
    """The folders of data and of figures that the command line names. Both are optional."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "data", nargs="?", type=Path, default="data", help="public data sets: see docs/results.md"
    )
    parser.add_argument(
        "figures", nargs="?", type=Path, default="build/figures", help="where to draw the figures"
    )
    options = parser.parse_args()
    options.figures.mkdir(parents=True, exist_ok=True)
    print(f"Figures go to {options.figures}.", file=sys.stderr)
    return options.data, options.figures


def _found(*paths: Path, otherwise: str) -> bool:
    absent = [path for path in paths if not path.is_file()]
    if absent:
        print(
            f"{absent[0]} was not found, so this run uses {otherwise}, and its results are not the "
            "manual's. docs/results.md says where to get the data.",
            flush=True,
        )
    return not absent


def visits(data: Path) -> tuple[str, pd.DataFrame]:
    """A title, and each visitor's page views by category."""
    path = data / "counts/msnbc990928.seq.gz"
    if _found(path, otherwise="generated visitors of five kinds"):
        return "Visitors to msnbc.com", latentia.read(path)
    rng = np.random.default_rng(0)
    interests = 0.05 + 5 * rng.dirichlet(np.full(17, 0.1), 5)
    shares = [rng.dirichlet(kind) for kind in rng.choice(interests, 11_000)]
    views = rng.multinomial(rng.geometric(0.2, len(shares)), shares)
    return "Generated visitors", pd.DataFrame(views).add_prefix("page")


def abstracts(data: Path) -> tuple[str, np.ndarray]:
    """A title, and a string for each document."""
    path = data / "text/psychreview.txt"
    if _found(path, otherwise="the docstrings of Python's standard library"):
        lines = path.read_text(encoding="utf-8").splitlines()
        return "Psychological Review", np.array(lines, dtype=object)
    return "Python's docstrings", datasets.load_docstrings().to_numpy(dtype=object)


def blocks(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """1,000 flattened 6 x 6 images, and the four shapes that they are sums of."""
    path = data / "images/blocks.npz"
    if _found(path, otherwise="images from make_blocks"):
        with np.load(path) as arrays:
            return arrays["X"], arrays["A"]
    images, truth = datasets.make_blocks(1000, noise=0.2, random_state=0)
    return images.reshape(len(images), -1), truth.components


def symptoms(data: Path) -> tuple[str, pd.DataFrame]:
    """A title, and each patient's yes/no symptoms."""
    path = data / "binary/alzheimer.csv"
    if _found(path, otherwise="generated patients"):
        return "Symptoms of Alzheimer's disease", latentia.read(path)
    return "Generated patients", datasets.make_symptoms(240, random_state=0)[0]


def similarities(data: Path, name: str, n_items: int) -> tuple[str, pd.DataFrame]:
    """A title, and the named matrix or a generated one of `n_items` items."""
    path = data / f"similarity/{name}.csv"
    if _found(path, otherwise="generated similarities"):
        return name.capitalize(), latentia.read(path)
    items = [f"item{i}" for i in range(n_items)]
    matrix = datasets.make_similarities(n_items, random_state=n_items)[0]
    return f"{n_items} generated items", pd.DataFrame(matrix, items, items)


def disabilities(data: Path) -> tuple[str, pd.DataFrame, pd.DataFrame]:
    """A title, and yes/no answers to learn from and to be scored on."""
    train, test = (data / f"binary/nltcs_{part}.csv.gz" for part in ("train", "test"))
    if _found(train, test, otherwise="generated answers"):
        return "NLTCS", latentia.read(train), latentia.read(test)
    answers = datasets.make_clusters(3000, 8, n_reals=0, n_yes_no=16, random_state=0)[0]
    return "generated answers", answers[:2000], answers[2000:]
