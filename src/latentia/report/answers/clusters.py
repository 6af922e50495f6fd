"""`CRPMixture`'s answer."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.inference.summaries import spaced, spaced_indices
from latentia.report import charts
from latentia.report.answer import Answer, Figure, Table
from latentia.report.words import counted
from latentia.results.clusters import ClusterResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMALL_SHARE = 0.02
SMALL_ROWS = 5
MAX_LISTED = 25
MAX_PROFILE_COLUMNS = 30
MAX_MAPPED_ROWS = 400
UNCERTAIN = 0.2


class ClusterAnswer(Answer[ClusterResult]):
    title = "Clusters"
    unit = "clusters"

    @cached_property
    def _n_main(self) -> int:
        """How many clusters are not small. They are sorted by size."""
        sizes = self.result.summary["rows"].to_numpy()
        least = max(min(SMALL_ROWS, sizes[0] / 4), min(SMALL_SHARE * sizes.sum(), sizes[0] / 10))
        return int((sizes >= least).sum())

    def shape(self) -> tuple[int, int]:
        return len(self.result.labels), len(self.result.schema.used)

    def count(self) -> int:
        return len(self.result.summary)

    def headline(self) -> str:
        rows, small = counted(self.shape()[0], "row"), self.count() - self._n_main
        if self.count() == 1:
            return f"One cluster holds all {rows}: no separate kinds were found."
        if not small:
            return f"The {rows} fall into {counted(self.count(), 'cluster')}."
        share = self.result.summary["share"].iloc[: self._n_main].sum()
        return (
            f"Of the {rows}, {np.floor(100 * share):.0f}% fall into "
            f"{counted(self._n_main, 'main cluster')}, "
            f"and the rest into {counted(small, 'small one')}."
        )

    def remarks(self) -> list[str]:
        remarks = []
        if self.count() - self._n_main > 2:
            remarks.append(
                "Small clusters are rarely kinds of their own. They take up rows that vary more "
                "than the model allows within a cluster, and their number grows with the data."
            )
        if doubtful := int((self.result.uncertainty > UNCERTAIN).sum()):
            remarks.append(
                f"Rows less than {1 - UNCERTAIN:.0%} sure of their cluster: {doubtful:,}."
            )
        return remarks

    def details(self) -> dict[str, Any]:
        return {
            "likelihood": repr(self.result.likelihood),
            "clusters": self.result.summary.reset_index(),
            "labels": self.result.labels,
        }

    def terminal(self) -> pd.DataFrame:
        summary, listed = self.result.summary, min(self._n_main, MAX_LISTED)
        lines = [
            summary.iloc[:listed],
            _folded(summary.iloc[listed : self._n_main], "{n} more main clusters, of {span} each"),
            _folded(
                summary.iloc[self._n_main :],
                "{n} small clusters, of {span} each, that fit no main one",
            ),
        ]
        return pd.concat(lines).rename(columns={"marked by": "marked by (all rows)"})

    def tables(self) -> list[Table]:
        result = self.result
        rows = {"cluster": result.labels, "uncertainty": result.uncertainty}
        names = result.row_names.to_flat_index()
        if isinstance(names, pd.RangeIndex):
            names = pd.RangeIndex(1, len(names) + 1)
        meaning = (
            "In brackets is the value for all rows. "
            "Certainty is the share of draws that put a row here, averaged over the rows."
        )
        return [
            Table("overview", "The clusters", self.terminal(), meaning),
            Table("clusters", "Every cluster", self.result.summary, on_page=False),
            Table("profiles", "Means and shares", result.components, on_page=False),
            Table(
                "rows",
                "Each row",
                pd.DataFrame(rows, names.rename(names.name or "row")),
                on_page=False,
            ),
        ]

    def figures(self) -> list[Figure]:
        height = 2.0 + 0.24 * min(self._n_main, charts.MAX_TICKS)
        return [
            Figure(
                "profiles",
                "What marks each cluster",
                self._draw_profiles,
                "Red is above the average of all rows, and blue below, in standard units.",
                (8.0, height),
            ),
            Figure("sizes", "Sizes", self._draw_sizes, "Small clusters are grey."),
            Figure(
                "coclustering",
                "Which rows go together",
                self._draw_coclustering,
                f"The probability that two rows share a cluster, for up to {MAX_MAPPED_ROWS} "
                "rows, sorted by cluster. Crisp blocks are sure.",
                (5.0, 4.2),
            ),
        ]

    def _draw_profiles(self, ax: "Axes") -> None:
        if self.count() == 1:
            return charts.say_empty(ax, "One cluster: nothing to compare")
        contrasts = self.result.contrasts.iloc[: self._n_main]
        strongest = np.argsort(-contrasts.abs().max().to_numpy())[:MAX_PROFILE_COLUMNS]
        shown = contrasts.iloc[:, np.sort(strongest)]
        rows = [f"cluster {k}" for k in shown.index]
        charts.heatmap(ax, shown, rows=rows, columns=list(shown), label="contrast", diverging=True)
        return None

    def _draw_sizes(self, ax: "Axes") -> None:
        sizes = self.result.summary["rows"].to_numpy()[:200]
        colours = [charts.ACCENT if k < self._n_main else charts.MUTED for k in range(len(sizes))]
        ax.bar(range(len(sizes)), sizes, color=colours)
        ax.set(xlabel="cluster", ylabel="rows")
        ax.locator_params(integer=True, min_n_ticks=1)

    def _draw_coclustering(self, ax: "Axes") -> None:
        order = np.lexsort((self.result.uncertainty, self.result.labels))
        rows = order[spaced_indices(len(order), MAX_MAPPED_ROWS)]
        draws = [z[rows] for z in spaced(self.result.partitions, 200)]
        together = sum(z[:, None] == z for z in draws) / len(draws)
        charts.heatmap(ax, together, label="probability", vmin=0, vmax=1, aspect="equal")
        ax.set(xlabel="rows", ylabel="rows")


def _folded(clusters: pd.DataFrame, wording: str) -> pd.DataFrame:
    """One line for several clusters."""
    if len(clusters) < 2:
        return clusters
    sizes = clusters["rows"]
    span = f"{sizes.min()} to " * bool(sizes.min() < sizes.max()) + counted(sizes.max(), "row")
    certainty = np.average(clusters["certainty"], weights=sizes)
    line = [
        sizes.sum(),
        clusters["share"].sum(),
        certainty,
        wording.format(n=len(sizes), span=span),
    ]
    index = pd.Index([f"{clusters.index[0]}-{clusters.index[-1]}"], name="cluster")
    return pd.DataFrame([line], index=index, columns=clusters.columns)
