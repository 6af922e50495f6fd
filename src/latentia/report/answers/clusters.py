"""`CRPMixture`'s answer."""

from collections.abc import Collection, Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.messages import list_names
from latentia.inference.summaries import spaced, spaced_indices
from latentia.report import charts
from latentia.report.answer import Answer, Figure, Table
from latentia.report.answers import cluster_checks, cluster_figures, dimensions
from latentia.report.answers.cluster_explorer import explore_clusters
from latentia.report.answers.cluster_views import MAX_LISTED, UNCERTAIN, PartViews
from latentia.report.explorer import Exploration
from latentia.report.words import counted
from latentia.results.clusters import ClusterResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMALL_SHARE = 0.02
SMALL_ROWS = 5
MAX_MAPPED_ROWS = 400
UNLIKELY = 0.05
MARKS = {"marked by": "marked by (all rows)"}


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
        return int(self.result.summary["rows"].sum()), len(self.result.schema.used)

    def count(self) -> int:
        return len(self.result.summary)

    @property
    def _n_dimensions(self) -> int:
        return 0 if self.result.loadings is None else self.result.loadings.shape[1]

    def is_count_fixed(self) -> bool:
        return self.result.options["n_components"] == self.count()

    def headline(self) -> str:
        rows, groups = counted(self.shape()[0], "row"), counted(self._views.count, "group")
        if self._views.count < self.count():
            return f"The {rows} fall into {self.count():,} clusters, here joined into {groups}."
        return self._finding() + f" As asked, they are cut into {groups}." * (
            self._views.count > self.count()
        )

    def _finding(self) -> str:
        rows, small = counted(self.shape()[0], "row"), self.count() - self._n_main
        along = f"along {counted(self._n_dimensions, 'dimension')}"
        which = f", which vary {along}" * bool(self._n_dimensions)
        if self.is_count_fixed():
            return f"As asked, the {rows} are put into {counted(self.count(), 'cluster')}{which}."
        if self.count() == 1:
            apart = "Apart from outliers, the" if len(self.result.outliers) else "The"
            continuum = f": they are a continuum {along}" * bool(self._n_dimensions)
            return f"{apart} {rows} have no separate kinds{continuum}."
        if not small:
            return f"The {rows} fall into {counted(self.count(), 'cluster')}{which}."
        share = self.result.summary["share"].iloc[: self._n_main].sum()
        return (
            f"Of the {rows}, {np.floor(100 * share):.0f}% fall into "
            f"{counted(self._n_main, 'main cluster')}, "
            f"and the rest into {counted(small, 'small one')}."
        ) + f" They vary {along}." * bool(self._n_dimensions)

    def count_probabilities(self) -> dict[int, float]:
        return self.result.count_probabilities

    def about_counts(self) -> str:
        return "Single draws may divide the rows otherwise. The best answer is nearest to them all."

    def remarks(self) -> list[str]:
        result, remarks = self.result, []
        if result.loadings is not None:
            remarks += dimensions.remarks(result.loadings, result.dimension_probabilities)
        if n := len(result.outliers):
            which = f"Row{'s' * (n > 1)} {list_names(self._views.called(result.outliers))}"
            are = "are outliers" if n > 1 else "is an outlier"
            remarks.append(f"{which} {are}: of no kind, and counted with the nearest cluster.")
        if self.count() - self._n_main > 2:
            remarks.append(
                "Small clusters are rarely kinds of their own. They take up rows that vary more "
                "than the model allows within a cluster, and their number grows with the data."
            )
        if result.count_probabilities.get(self.count(), 0.0) < UNLIKELY:
            usual = max(result.count_probabilities, key=result.count_probabilities.__getitem__)
            why = (
                "but do not divide the rows alike. The answer has the divisions that they share."
                if usual > self.count()
                else "not counting those that overlap too much to be sure of their rows."
            )
            remarks.append(f"Single draws most often have {counted(usual, 'cluster')}, {why}")
        doubtful = int(result.frequencies[result.uncertainty > UNCERTAIN].sum())
        if doubtful and self.count() > 1:
            remarks.append(
                f"Rows less than {1 - UNCERTAIN:.0%} sure of their cluster: {doubtful:,}."
            )
        if self.count() > 1 and (idle := self._relevance.index[self._relevance < 0.5].tolist()):
            remarks.append(f"Columns that do not tell the clusters apart: {list_names(idle)}.")
        if self._views.count > self.count():
            remarks.append(
                "Groups within one cluster are cuts of a continuum, and not kinds: no gap lies "
                "between them, and rows near a border could as well be on its other side."
            )
        return remarks

    def details(self) -> dict[str, Any]:
        result = self.result
        details = {
            "likelihood": repr(result.likelihood),
            "clusters": result.summary.reset_index(),
            "labels": result.clusters.labels,
            "outliers": result.outliers,
            "relevance": self._relevance.rename_axis("column").reset_index(),
            "hierarchy": result.hierarchy(),
            "occupied_posterior": result.posterior.count_probabilities,
        }
        if result.loadings is not None:
            details["dimensions"] = self._n_dimensions
            details["dimensions_posterior"] = result.dimension_probabilities
            details["loadings"] = dimensions.table(result.loadings).frame.reset_index()
        if (groups := result.groups) is not None:
            details |= {"groups": groups.summary.reset_index(), "group_labels": groups.labels}
        if result.comparison is not None:
            details["comparison"] = result.comparison
        return details

    @cached_property
    def _relevance(self) -> pd.Series:
        return self.result.relevance()

    @cached_property
    def _views(self) -> PartViews:
        groups = self.result.groups
        return PartViews(self.result, self._n_main if groups is None else len(groups.summary))

    @cached_property
    def _misfit(self) -> pd.DataFrame | None:
        return self.result.rows.misfit() if self.result.rows else None

    def described_unit(self) -> str:
        return f"{self._views.noun}s"

    def part_noun(self) -> str:
        return self._views.noun

    def terminal(self) -> pd.DataFrame:
        groups = self.result.groups
        return self._overview() if groups is None else groups.summary.rename(columns=MARKS)

    def listed_parts(self) -> Collection[Hashable]:
        """The table of groups lists every cluster."""
        return (self.result.summary if self.result.groups else self._overview()).index

    def further_views(self) -> list[str | pd.DataFrame]:
        if self.result.comparison is None:
            return []
        table = cluster_checks.comparison_table(self.result.comparison)
        worst = [] if self._misfit is None else [cluster_checks.worst_pairs(self._misfit)]
        return [table.frame.rename(columns=cluster_checks.SHORT_NAMES), table.caption, *worst]

    def _overview(self) -> pd.DataFrame:
        summary, listed = self.result.summary, min(self._n_main, MAX_LISTED)
        if self.result.groups is None:  # a cluster with a name keeps its line
            listed = max(listed, max(self.result.part_names, default=-1) + 1)
        shown = ["rows", "share", "expected share", "certainty", "stability", "marked by"]
        if (summary.get("expected share", summary["share"]) - summary["share"]).abs().max() < 0.02:
            shown.remove("expected share")
        summary = summary[shown]
        lines = [
            summary.iloc[:listed],
            _folded(summary.iloc[listed : self._n_main], "{n} more main clusters, of {span} each"),
            _folded(
                summary.iloc[max(listed, self._n_main) :],
                "{n} small clusters, of {span} each, that fit no main one",
            ),
        ]
        return pd.concat(lines).rename(columns=MARKS)

    def tables(self) -> list[Table]:
        result, overview = self.result, self._overview()
        meaning = (
            "Marks are against all rows. Certainty is the probability that a row "
            "belongs here, averaged over the rows. Stability is how well single chains reproduce "
            "the cluster, and not whether new data would."
        )
        meaning += " In the expected share, a doubtful row counts in part." * (
            "expected share" in overview
        )
        tables = [
            Table("overview", "The clusters", overview, meaning, leads=result.groups is None),
            Table("clusters", "Every cluster", result.summary, on_page=False),
        ]
        if result.comparison is not None:
            tables.append(cluster_checks.comparison_table(result.comparison))
        of_parts = self._views.tables()
        if result.groups is not None:
            about = "Each lies in the clusters listed. Marks are against all rows."
            tables.insert(0, Table("groups", "The groups", result.groups.summary, about))
        if result.loadings is not None and self._n_dimensions:
            of_parts.insert(0, dimensions.table(result.loadings))
        if self._misfit is not None:
            of_parts.append(cluster_checks.misfit_table(self._misfit))
        return tables + of_parts

    def exploration(self, with_rows: bool) -> Exploration:
        return explore_clusters(self._views, with_rows)

    def figures(self) -> list[Figure]:
        result, has_small = self.result, self._views.n_main < self._views.count
        of_clusters = [
            Figure("sizes", "Sizes", self._draw_sizes, "Small clusters are grey." * has_small),
            Figure(
                "coclustering",
                "Which rows go together",
                self._draw_coclustering,
                f"The probability that two rows share a cluster, for up to {MAX_MAPPED_ROWS} "
                "rows, sorted by cluster. Crisp blocks are sure.",
                (5.0, 4.2),
            ),
        ]
        if self.count() > 1:
            is_joined = 1 < self._views.count < self.count()
            about = "Alike clusters join first." + " The dashed line makes the groups." * is_joined
            size = (5.0, max(3.2, 0.8 + 0.17 * min(self.count(), cluster_figures.MAX_LEAVES)))
            of_clusters.insert(
                0, Figure("tree", "The tree of clusters", self._draw_tree, about, size)
            )
        of_parts = self._views.figures()
        figures = [*of_parts, *of_clusters]
        figures.sort(key=lambda figure: figure.name == "fit")  # the check of fit comes last
        if result.loadings is not None and self._n_dimensions:
            figures.insert(int(self._views.count > 1), dimensions.figure(result.loadings))
        return figures

    def _draw_tree(self, ax: "Axes") -> None:
        sizes = self.result.summary["rows"].to_numpy()
        names = {} if self.result.groups else self.result.part_names
        cluster_figures.draw_tree(ax, self.result.hierarchy(), sizes, self._views.count, names)

    def _draw_sizes(self, ax: "Axes") -> None:
        sizes = self._views.parts.summary["rows"].to_numpy()[:200]
        colours = [
            charts.ACCENT if k < self._views.n_main else charts.MUTED for k in range(len(sizes))
        ]
        ax.bar(range(len(sizes)), sizes, color=colours)
        ax.set(xlabel=self._views.noun, ylabel="rows")
        ax.locator_params(integer=True, min_n_ticks=1)
        charts.name_ticks(ax.xaxis, len(sizes), self.result.part_names)

    def _draw_coclustering(self, ax: "Axes") -> None:
        fitted = self.result.uncertainty, self.result.clusters.labels
        order = np.lexsort([np.repeat(a, self.result.frequencies.astype(int)) for a in fitted])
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
    line = {"rows": sizes.sum(), "marked by": wording.format(n=len(sizes), span=span)}
    line |= {name: clusters[name].sum() for name in ("share", "expected share") if name in clusters}
    line |= {name: np.average(clusters[name], weights=sizes) for name in ("certainty", "stability")}
    index = pd.Index([f"{clusters.index[0]}-{clusters.index[-1]}"], name="cluster")
    return pd.DataFrame([line], index=index, columns=clusters.columns)
