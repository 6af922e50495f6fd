"""Print the manual's table of clusters in real tables: python -m benchmarks.real_tables DATA_DIR"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks import harness
from benchmarks.peers import by_bic, standardised
from latentia import CRPMixture

SCORES = ["Ours", "By BIC", "Ours, cut", "k-means"]


def fit(X: pd.DataFrame, seed: int = 0, **options: object) -> CRPMixture:
    return CRPMixture(random_state=seed, verbose=False, **options).fit(X)


def measure(table: pd.DataFrame, seed: int) -> dict:
    truth = table.pop("truth")
    k = truth.nunique()
    ours, model = harness.measure(lambda: fit(table, seed, n_jobs=1))
    theirs, peer = harness.measure(lambda: by_bic(table, 9 if k < 9 else 20))
    told = KMeans(k, n_init=10, random_state=0).fit_predict(standardised(table))
    found = zip(SCORES, (model.labels_, peer, model.cut(k), told), strict=True)
    return {
        "Size": f"{len(table):,} × {table.shape[1]}",
        "Groups": k,
        "Clusters": len(model.components_),
        "Chains agree": model.converged_,
        **{name: adjusted_rand_score(truth, labels) for name, labels in found},
        "seconds": ours.seconds,
        "peer seconds": theirs.seconds,
    }


def print_line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_table(data: Path, seed: int) -> pd.DataFrame:
    """Returns what was measured, with a row for each table."""
    facts, lines = ["Size", "Groups", "Clusters"], []
    print_line("Table", *facts, "Chains agree", *SCORES)
    print("|---" * 9 + "|")
    for path in sorted((data / "grouped").glob("*.csv.gz")):
        table = pd.read_csv(path)
        fit(table[:100], n_sweeps=3, n_chains=1)  # so that compiling is not timed
        lines.append(line := measure(table, seed))
        cells = [*(line[name] for name in facts), "yes" if line["Chains agree"] else "no"]
        print_line(path.name.split(".")[0], *cells, *(f"{line[name]:z.2f}" for name in SCORES))
    every = pd.DataFrame(lines)
    agreed = f"{every['Chains agree'].sum()} of {len(every)}"
    print_line("**Mean**", "", "", "", agreed, *(f"**{every[n].mean():.2f}**" for n in SCORES))
    print(f"\nMean index {every['Ours'].mean():.3f}.", end=" ")
    print(f"CPU seconds: {every['seconds'].sum():.0f}; by BIC, {every['peer seconds'].sum():.0f}.")
    return every


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_table(options.data, options.seed)


if __name__ == "__main__":
    main()
