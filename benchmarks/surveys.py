"""Print the manual's textbook latent class analyses: python -m benchmarks.surveys DATA_DIR"""

import argparse
import warnings
from pathlib import Path

import pandas as pd

from benchmarks.real_tables import fit, print_line

# The classes' shares by maximum likelihood, in poLCA's examples (Linzer and Lewis 2011).
POLCA = {
    "carcinoma": [0.445, 0.374, 0.182],
    "gss82": [0.621, 0.207, 0.172],
    "values": [0.721, 0.279],
    "cheating": [0.839, 0.161],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_line("Survey", "Size", "poLCA's shares", "Ours", "Chains agree", "Found by default")
    print("|---" * 6 + "|")
    for name, published in POLCA.items():
        table = pd.read_csv(options.data / "surveys" / f"{name}.csv")
        table = table.drop(columns="GPA", errors="ignore")  # a covariate, and not an item
        told = fit(table, options.seed, likelihood="discrete", n_components=len(published))
        shares = told.profiles().query("column == '(rows)'").sort_values("estimate")[::-1]
        ours = [f"{s.estimate:.2f} ({s.lower:.2f} to {s.upper:.2f})" for s in shares.itertuples()]
        print_line(
            name,
            f"{len(table):,} × {table.shape[1]}",
            ", ".join(f"{share:.2f}" for share in published),
            ", ".join(ours),
            "yes" if told.converged_ else "no",
            len(fit(table, options.seed).components_),
        )


if __name__ == "__main__":
    main()
