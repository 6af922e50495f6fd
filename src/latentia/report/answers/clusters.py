"""`CRPMixture`'s answer."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.messages import list_names
from latentia.data.column_kinds import CATEGORY
from latentia.inference.summaries import spaced, spaced_indices
from latentia.report import charts
from latentia.report.answer import Answer, Figure, Table
from latentia.report.answers import cluster_figures, dimensions
from latentia.report.words import counted
from latentia.results.clusters import ClusterResult, FittedRows, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMALL_SHARE = 0.02
SMALL_ROWS = 5
MAX_LISTED = 25
MAX_PROFILE_COLUMNS = 30
MAX_MAPPED_ROWS = 400
MAX_DRAWN_ROWS = 4000
MAX_MAPPED_QUANTITIES = 60
MAX_LISTED_COLUMNS = 30
MAX_PANELS, MAX_FITTED = 30, 8  # columns in a figure
MAX_CELLS = 5_000_000  # held densely at once
N_TYPICAL = 3  # rows of each cluster
UNCERTAIN = 0.2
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

    def headline(self) -> str:
        rows, small = counted(self.shape()[0], "row"), self.count() - self._n_main
        along = f"along {counted(self._n_dimensions, 'dimension')}"
        if self.count() == 1:
            apart = "Apart from outliers, the" if len(self.result.outliers) else "The"
            continuum = f": they are a continuum {along}" * bool(self._n_dimensions)
            return f"{apart} {rows} have no separate kinds{continuum}."
        if self._groups is not None and (k := len(self._groups[1])) < self.count():
            groups = counted(k, "group")
            return f"The {rows} fall into {self.count():,} clusters, here joined into {groups}."
        if not small:
            which = f", which vary {along}" * bool(self._n_dimensions)
            return f"The {rows} fall into {counted(self.count(), 'cluster')}{which}."
        share = self.result.summary["share"].iloc[: self._n_main].sum()
        return (
            f"Of the {rows}, {np.floor(100 * share):.0f}% fall into "
            f"{counted(self._n_main, 'main cluster')}, "
            f"and the rest into {counted(small, 'small one')}."
        ) + f" They vary {along}." * bool(self._n_dimensions)

    def count_probabilities(self) -> dict[int, float]:
        return self.result.count_probabilities

    def remarks(self) -> list[str]:
        result, remarks = self.result, []
        if result.loadings is not None:
            remarks += dimensions.remarks(result.loadings, result.dimension_probabilities)
        if n := len(result.outliers):
            which = f"Row{'s' * (n > 1)} {list_names(self._names[result.outliers].tolist())}"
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
        if doubtful := int(result.frequencies[result.uncertainty > UNCERTAIN].sum()):
            remarks.append(
                f"Rows less than {1 - UNCERTAIN:.0%} sure of their cluster: {doubtful:,}."
            )
        if self.count() > 1 and (idle := self._relevance.index[self._relevance < 0.5].tolist()):
            remarks.append(f"Columns that do not tell the clusters apart: {list_names(idle)}.")
        if result.n_groups is not None and result.n_groups > self.count():
            remarks.append(
                f"There are too few clusters for {result.n_groups:,} groups. For segments along a "
                f"continuum, which are not kinds, give --n-components {result.n_groups} with "
                "--likelihood diagonal, or discrete for ratings and categories."
            )
        return remarks

    def details(self) -> dict[str, Any]:
        result = self.result
        details = {
            "likelihood": repr(result.likelihood),
            "clusters": result.summary.reset_index(),
            "labels": result.labels,
            "outliers": result.outliers,
            "relevance": self._relevance.rename_axis("column").reset_index(),
            "hierarchy": result.hierarchy(),
            "occupied_posterior": result.posterior.count_probabilities,
        }
        if result.loadings is not None:
            details["dimensions"] = self._n_dimensions
            details["dimensions_posterior"] = result.dimension_probabilities
            details["loadings"] = dimensions.table(result.loadings).frame.reset_index()
        if self._groups is not None:
            groups, summary = self._groups
            details |= {"groups": summary.reset_index(), "group_labels": groups[result.labels]}
        return details

    @cached_property
    def _relevance(self) -> pd.Series:
        return self.result.relevance()

    @cached_property
    def _groups(self) -> tuple[Ints, pd.DataFrame] | None:
        return self.result.groups(self.result.n_groups) if self.result.n_groups else None

    @cached_property
    def _names(self) -> pd.Index:
        """Unnamed rows are counted from 1, as in a file."""
        names = self.result.row_names.to_flat_index()
        if isinstance(names, pd.RangeIndex):
            names = pd.RangeIndex(1, len(names) + 1)
        return names.rename(names.name or "row")

    def described_unit(self) -> str:
        return "groups" if self.result.n_groups else self.unit

    def terminal(self) -> pd.DataFrame:
        return self._overview() if self._groups is None else self._groups[1].rename(columns=MARKS)

    def _overview(self) -> pd.DataFrame:
        summary, listed = self.result.summary, min(self._n_main, MAX_LISTED)
        shown = ["rows", "share", "expected share", "certainty", "stability", "marked by"]
        if (summary.get("expected share", summary["share"]) - summary["share"]).abs().max() < 0.02:
            shown.remove("expected share")
        summary = summary[shown]
        lines = [
            summary.iloc[:listed],
            _folded(summary.iloc[listed : self._n_main], "{n} more main clusters, of {span} each"),
            _folded(
                summary.iloc[self._n_main :],
                "{n} small clusters, of {span} each, that fit no main one",
            ),
        ]
        return pd.concat(lines).rename(columns=MARKS)

    def tables(self) -> list[Table]:
        result = self.result
        meaning = (
            "In brackets is the value for all rows. Certainty is the probability that a row "
            "belongs here, averaged over the rows. Stability is how well single chains reproduce "
            "the cluster."
        )
        overview = self._overview()
        meaning += " In the expected share, a doubtful row counts in part." * (
            "expected share" in overview
        )
        tables = [
            Table("overview", "The clusters", overview, meaning, leads=True),
            Table("clusters", "Every cluster", result.summary, on_page=False),
            Table("profiles", "Means and shares", result.components, on_page=False),
            Table("rows", "Each row", self._each_row(), on_page=False),
        ]
        if result.loadings is not None and self._n_dimensions:
            tables.append(dimensions.table(result.loadings))
        if self._groups is not None:
            about = (
                "Each is a branch of the tree of clusters. Brackets hold the value for all rows."
            )
            tables.insert(0, Table("groups", "The groups", self._groups[1], about))
        return tables if result.rows is None else tables + self._tables_of_rows(result.rows)

    def _identified(self, chosen: Any, own: pd.DataFrame, cells: Any = None) -> pd.DataFrame:
        """Our columns for these rows, under their names, and then their identifiers and cells."""
        names, identifiers = self._names[chosen], self.result.identifiers
        theirs = [None if identifiers is None else identifiers.iloc[chosen], cells]
        clashes = {name: f"{name} (data)" for name in (names.name, *own)}
        parts = [part.rename(columns=clashes) for part in theirs if part is not None]
        return pd.concat([part.reset_index(drop=True) for part in (own, *parts)], axis=1).set_axis(
            names
        )

    def _each_row(self) -> pd.DataFrame:
        result, n = self.result, len(self.result.labels)
        own = pd.DataFrame({"cluster": result.labels, "uncertainty": result.uncertainty})
        own["outlier"] = np.isin(np.arange(n), result.outliers)
        if self._groups is not None:
            own["group"] = self._groups[0][result.labels]
        if result.rows is None:
            return own.set_axis(self._names)
        each = pd.DataFrame(result.rows.probabilities().round(6)).add_prefix("probability_")
        return self._identified(slice(None), own.join(each))

    def _tables_of_rows(self, rows: FittedRows) -> list[Table]:
        result, (sample, scores) = self.result, self._scores
        labels, typical = result.labels[sample], []
        for k in np.unique(labels)[:MAX_LISTED]:
            own = np.flatnonzero(labels == k)
            distances = ((scores[own] - np.median(scores[own], axis=0)) ** 2).sum(axis=1)
            order = np.lexsort((distances, result.uncertainty[sample[own]] > UNCERTAIN))
            typical += [*dict.fromkeys(sample[own[order]].tolist())][:N_TYPICAL]

        def listing(chosen: Ints, heading: str) -> pd.DataFrame:
            cells = rows.cells(chosen).iloc[:, np.sort(self._columns[:MAX_LISTED_COLUMNS])]
            return self._identified(chosen, pd.DataFrame({heading: result.labels[chosen]}), cells)

        about = "The sure rows that lie nearest to their cluster's medians."
        tables = [
            self._medians(rows),
            Table("typical", "Typical rows", listing(np.array(typical), "cluster"), about),
        ]
        if len(outliers := result.outliers[: MAX_CELLS // self.result.components.shape[1]]):
            about = "They are of no kind, and do not count in the means or medians."
            tables.append(Table("outliers", "Outliers", listing(outliers, "nearest"), about))
        return [table for table in tables if not table.frame.empty]

    def _medians(self, rows: FittedRows) -> Table:
        result = self.result
        weights = result.weights.copy()
        weights[result.outliers] = 0
        chosen = np.flatnonzero(weights)
        every = len(chosen)
        chosen = chosen[spaced_indices(every, MAX_CELLS / result.components.shape[1])]
        is_ordered = [result.schema.kinds[j] != CATEGORY for j in result.schema.used]
        numbers = rows.cells(chosen).loc[:, is_ordered].infer_objects().select_dtypes("number")
        values = numbers.to_numpy(float)
        medians = {
            k: [_median(x, weights[chosen[own]]) for x in values[own].T]
            for k in range(self.count())
            if (own := result.labels[chosen] == k).any()
        }
        frame = pd.DataFrame(medians, numbers.columns).T.rename_axis("cluster")
        about = f"From {len(chosen):,} evenly spaced rows." * (len(chosen) < every)
        return Table("medians", "Medians", frame, about)

    @cached_property
    def _sample(self) -> Ints:
        """Evenly spaced rows of the fit, in which a row recurs by its frequency."""
        origins = np.repeat(np.arange(len(self.result.labels)), self.result.frequencies.astype(int))
        most = min(MAX_DRAWN_ROWS, max(20, MAX_CELLS / self.result.components.shape[1]))
        return origins[spaced_indices(len(origins), most)]

    @cached_property
    def _strength(self) -> Floats:
        """For each quantity of the profiles, the share of its variance between clusters."""
        return self.result.summary["share"].to_numpy() @ self.result.contrasts.to_numpy() ** 2

    @cached_property
    def _columns(self) -> Ints:
        """The used columns' places, from those that differ most between clusters."""
        strongest = self.result.quantity_columns[np.argsort(-self._strength, kind="stable")]
        return np.searchsorted(self.result.schema.used, pd.unique(strongest))

    @cached_property
    def _scores(self) -> tuple[Ints, Floats]:
        assert self.result.rows is not None
        strongest = np.argsort(-self._strength, kind="stable")[:MAX_MAPPED_QUANTITIES]
        values = self.result.rows.quantities(self._sample)[:, strongest]
        return self._sample, cluster_figures.standard_scores(values)

    def figures(self) -> list[Figure]:
        height = 2.0 + 0.24 * min(self._n_main, charts.MAX_TICKS)
        about = "Red is above the average of all rows, and blue below, in standard units."
        has_small = self._n_main < self.count()
        figures = [
            Figure(
                "profiles", "What marks each cluster", self._draw_profiles, about, (8.0, height)
            ),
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
            about = "Alike clusters join first." + " The dashed line makes the groups." * (
                1 < (self.result.n_groups or 0) < self.count()
            )
            size = (5.0, max(3.2, 0.8 + 0.17 * min(self.count(), cluster_figures.MAX_LEAVES)))
            figures.insert(1, Figure("tree", "The tree of clusters", self._draw_tree, about, size))
        if self.result.rows is not None:
            row_map, distributions, fit = self._figures_of_rows(self.result.rows)
            figures = [figures[0], distributions, row_map, *figures[1:], fit]
        if self.result.loadings is not None and self._n_dimensions:
            figures.insert(int(self.count() > 1), dimensions.figure(self.result.loadings))
        return figures

    def _figures_of_rows(self, rows: FittedRows) -> list[Figure]:
        sample, width = self._sample, self.shape()[1]
        labels, n_shown = self.result.labels[sample], min(self._n_main, len(charts.PALETTE))
        n_panels, n_fitted = min(width, MAX_PANELS), min(width, MAX_FITTED)

        def draw_map(ax: "Axes") -> None:
            is_outlier = np.isin(sample, self.result.outliers)
            cluster_figures.draw_map(ax, self._scores[1], labels, is_outlier)

        def draw_distributions(ax: "Axes") -> None:
            cells = rows.cells(sample).iloc[:, np.sort(self._columns[:n_panels])]
            cluster_figures.draw_distributions(ax, cells, labels, n_shown)

        def draw_fit(ax: "Axes") -> None:
            real, compared = rows.cells(sample), np.sort(self._columns[:MAX_MAPPED_QUANTITIES])
            simulated = rows.simulate(min(max(len(sample), 1000), MAX_CELLS // width + 1))
            real, simulated = real.iloc[:, compared], simulated.iloc[:, compared]
            cluster_figures.draw_fit(ax, real, simulated, n_fitted)

        def size(n: int, each: float) -> tuple[float, float]:
            return 9.0, 0.3 + each * -(-n // cluster_figures.ACROSS)

        return [
            Figure(
                "map",
                "A map of the rows",
                draw_map,
                "The flat view that separates the clusters best."
                + " Crosses are outliers." * bool(len(self.result.outliers)),
                (5.0, 4.2),
            ),
            Figure(
                "distributions",
                "Each column, by cluster",
                draw_distributions,
                "Bars hold the middle half of the rows, and lines 90%. Darker cells are commoner "
                "values."
                + f" These {n_panels} columns differ most." * (n_panels < width)
                + f" The {n_shown} largest clusters are shown." * (n_shown < self.count()),
                size(n_panels, 0.75 + 0.135 * n_shown),
            ),
            Figure(
                "fit",
                "Does the model fit?",
                draw_fit,
                "Real rows in grey, and rows simulated from the model in blue, worst column first. "
                "Correlations off the diagonal are ones that the model misses.",
                size(n_fitted + (width > 1), 2.0),
            ),
        ]

    def _draw_tree(self, ax: "Axes") -> None:
        sizes = self.result.summary["rows"].to_numpy()
        cluster_figures.draw_tree(ax, self.result.hierarchy(), sizes, self.result.n_groups)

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
        fitted = self.result.uncertainty, self.result.labels
        order = np.lexsort([np.repeat(a, self.result.frequencies.astype(int)) for a in fitted])
        rows = order[spaced_indices(len(order), MAX_MAPPED_ROWS)]
        draws = [z[rows] for z in spaced(self.result.partitions, 200)]
        together = sum(z[:, None] == z for z in draws) / len(draws)
        charts.heatmap(ax, together, label="probability", vmin=0, vmax=1, aspect="equal")
        ax.set(xlabel="rows", ylabel="rows")


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.nan
    below = np.cumsum(weights[order])
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())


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
