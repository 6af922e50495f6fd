"""Tables and figures of a mixture's parts, which are its clusters or else the user's groups."""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.data.column_kinds import CATEGORY
from latentia.inference.summaries import spaced_indices
from latentia.report import charts, description, explorer
from latentia.report.answer import Figure, Table
from latentia.report.answers import cluster_figures, cluster_lines
from latentia.report.names import label
from latentia.results.clusters import ClusterResult, FittedRows, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LISTED = 25
MAX_PROFILE_COLUMNS = 30
MAX_MAPPED_QUANTITIES = 60
MAX_LISTED_COLUMNS = 30
MAX_PANELS, MAX_FITTED = 30, 8  # columns in a figure
MAX_CELLS = 5_000_000  # held densely at once
MAX_INTERVALS = 50_000
N_TYPICAL = 3  # rows of each part
UNCERTAIN = 0.2


class PartViews:
    """`n_main` is how many of the parts are not small."""

    def __init__(self, result: ClusterResult, n_main: int) -> None:
        self.result, self.parts, self.n_main = result, result.groups or result.clusters, n_main
        self.noun, self.count = str(self.parts.summary.index.name), len(self.parts.summary)

    @cached_property
    def names(self) -> pd.Index:
        """Unnamed rows are counted from 1, as in a file."""
        names = self.result.row_names.to_flat_index()
        if isinstance(names, pd.RangeIndex):
            names = pd.RangeIndex(1, len(names) + 1)
        return names.rename(names.name or "row")

    def called(self, chosen: Ints) -> list[Hashable]:
        """These rows by their names, or failing those by their first identifier."""
        if isinstance(self.names, pd.RangeIndex) and self.result.identifiers is not None:
            return self.result.identifiers.iloc[chosen, 0].tolist()
        return self.names[chosen].tolist()

    @cached_property
    def labels(self) -> list[str]:
        """Each part's number, with any name that the user gave it."""
        return [label(k, self.result.part_names) for k in range(self.count)]

    def tables(self) -> list[Table]:
        tables = [
            Table("profiles", "Means and shares", self.parts.components, on_page=False),
            Table("rows", "Each row", self._each_row(), on_page=False),
        ]
        if (rows := self.result.rows) is None:
            return tables
        return [*self._intervals(), *tables, *self._tables_of_rows(rows)]

    @cached_property
    def _profiles(self) -> pd.DataFrame | None:
        return None if self.parts.contrasts.size > MAX_INTERVALS else self.parts.profiles()

    def _intervals(self) -> list[Table]:
        if (found := self._profiles) is None:
            return []
        about = "Shares and means, with 95% intervals. A doubtful row counts in part."
        about += f" The first {description.MAX_PARTS} are shown." * (
            self.count > description.MAX_PARTS
        )
        shown = description.overview(
            description.named(found, self.result.part_names), self.noun
        ).rename_axis("column")
        return [
            Table("profiles overview", "Profiles", shown, about, in_file=False),
            Table("profile_intervals", "Profiles with intervals", found, on_page=False),
        ]

    def _identified(self, chosen: Any, own: pd.DataFrame, cells: Any = None) -> pd.DataFrame:
        """Our columns for these rows, under their names, and then their identifiers and cells."""
        names, identifiers = self.names[chosen], self.result.identifiers
        theirs = [None if identifiers is None else identifiers.iloc[chosen], cells]
        clashes = {name: f"{name} (data)" for name in (names.name, *own)}
        parts = [part.rename(columns=clashes) for part in theirs if part is not None]
        return pd.concat([part.reset_index(drop=True) for part in (own, *parts)], axis=1).set_axis(
            names
        )

    def _each_row(self) -> pd.DataFrame:
        result, clusters, groups = self.result, self.result.clusters, self.result.groups
        own = pd.DataFrame({"cluster": clusters.labels, "uncertainty": result.uncertainty})
        own["outlier"] = np.isin(np.arange(len(own)), result.outliers)
        if groups is not None:
            own["group"] = groups.labels
        if result.rows is None:
            return own.set_axis(self.names)
        for parts, prefix in ((clusters, "probability_"), (groups, "in_group_")):
            if parts is not None:
                own = own.join(pd.DataFrame(parts.probabilities().round(6)).add_prefix(prefix))
        if result.has_scores:
            own = own.join(pd.DataFrame(result.rows.scores().round(6)).add_prefix("dimension"))
        return self._identified(slice(None), own)

    def typical_first(self, labels: Ints) -> Ints:
        """Places in the sample: the sure rows first, from those nearest to their part's medians."""
        sample, scores = self.scores
        medians = pd.DataFrame(scores).groupby(labels[sample]).transform("median").to_numpy()
        distances = ((scores - medians) ** 2).sum(axis=1)
        return np.lexsort((distances, self.result.uncertainty[sample] > UNCERTAIN))

    def _tables_of_rows(self, rows: FittedRows) -> list[Table]:
        result, labels = self.result, self.parts.labels
        ranked, typical = pd.unique(self._sample[self.typical_first(labels)]), []
        for k in np.unique(labels[ranked])[:MAX_LISTED]:
            typical += ranked[labels[ranked] == k][:N_TYPICAL].tolist()

        def listing(chosen: Ints, heading: str) -> pd.DataFrame:
            cells = rows.cells(chosen).iloc[:, np.sort(self.columns[:MAX_LISTED_COLUMNS])]
            return self._identified(
                chosen, pd.DataFrame({heading: self.parts.labels[chosen]}), cells
            )

        about = f"The sure rows that lie nearest to their {self.noun}'s medians."
        tables = [
            self._medians(rows),
            Table("typical", "Typical rows", listing(np.array(typical), self.noun), about),
        ]
        if len(outliers := result.outliers[: MAX_CELLS // self.parts.components.shape[1]]):
            about = "They are of no kind, and do not count in the means or medians."
            tables.append(Table("outliers", "Outliers", listing(outliers, "nearest"), about))
        return [table for table in tables if not table.frame.empty]

    def _medians(self, rows: FittedRows) -> Table:
        result = self.result
        weights = result.weights.copy()
        weights[result.outliers] = 0
        chosen = np.flatnonzero(weights)
        every = len(chosen)
        chosen = chosen[spaced_indices(every, MAX_CELLS / self.parts.components.shape[1])]
        is_ordered = [result.schema.kinds[j] != CATEGORY for j in result.schema.used]
        numbers = rows.cells(chosen).loc[:, is_ordered].infer_objects().select_dtypes("number")
        values = numbers.to_numpy(float)
        medians = {
            k: [_median(x, weights[chosen[own]]) for x in values[own].T]
            for k in range(self.count)
            if (own := self.parts.labels[chosen] == k).any()
        }
        frame = pd.DataFrame(medians, numbers.columns).T.rename_axis(self.noun)
        about = f"From {len(chosen):,} evenly spaced rows." * (len(chosen) < every)
        return Table("medians", "Medians", frame, about)

    @cached_property
    def _sample(self) -> Ints:
        """Evenly spaced rows of the fit, in which a row recurs by its frequency."""
        origins = np.repeat(np.arange(len(self.parts.labels)), self.result.frequencies.astype(int))
        most = min(explorer.MAX_ROWS, max(20, MAX_CELLS / self.parts.components.shape[1]))
        return origins[spaced_indices(len(origins), most)]

    @cached_property
    def strength(self) -> Floats:
        """For each measure of the profiles, the share of its variance between parts."""
        return self.parts.summary["share"].to_numpy() @ self.parts.contrasts.to_numpy() ** 2

    @cached_property
    def columns(self) -> Ints:
        """The used columns' places, from those that differ most between parts."""
        strongest = self.result.measure_columns[np.argsort(-self.strength, kind="stable")]
        return np.searchsorted(self.result.schema.used, pd.unique(strongest))

    @cached_property
    def scores(self) -> tuple[Ints, Floats]:
        """The sampled rows, and their standard scores on the strongest measures."""
        assert self.result.rows is not None
        strongest = np.argsort(-self.strength, kind="stable")[:MAX_MAPPED_QUANTITIES]
        values = self.result.rows.measures(self._sample)[:, strongest]
        return self._sample, cluster_figures.standard_scores(values)

    def figures(self) -> list[Figure]:
        """The profiles; and with the rows, their distributions, their map and the fit."""
        size = 8.0, 2.0 + 0.24 * min(self.n_main, charts.MAX_TICKS)
        about = "Red is above the average of all rows, and blue below, in standard units."
        first = Figure("profiles", f"What marks each {self.noun}", self._draw_profiles, about, size)
        if (rows := self.result.rows) is None:
            return [first]
        return [first, *self._lines_figure(rows), *self._figures_of_rows(rows)]

    def _lines_figure(self, rows: FittedRows) -> list[Figure]:
        if self.count == 1 or (profiles := self._profiles) is None:
            return []
        order = np.argsort(self.result.measure_columns, kind="stable")  # that of the profiles
        measured = pd.DataFrame(rows.measures(self._sample), columns=self.parts.contrasts.columns)
        lines = cluster_lines.lines_of(profiles, measured.iloc[:, order], self.strength[order])
        n_shown = min(self.n_main, len(charts.PALETTE))
        labels = [f"{self.noun} {text}" for text in self.labels[:n_shown]]
        about = (
            "With 95% intervals, in the order of the table's columns."
            + f" These {len(lines.names)} differ most." * (len(lines.names) < len(order))
            + f" The {n_shown} largest {self.noun}s are shown." * (n_shown < self.count)
        )
        draw = partial(cluster_lines.draw_lines, lines=lines, labels=labels)
        return [Figure("lines", "The profiles as lines", draw, about, (9.0, 4.2))]

    def _figures_of_rows(self, rows: FittedRows) -> list[Figure]:
        sample, width = self._sample, len(self.result.schema.used)
        labels, n_shown = self.parts.labels[sample], min(self.n_main, len(charts.PALETTE))
        n_panels, n_fitted = min(width, MAX_PANELS), min(width, MAX_FITTED)

        def draw_map(ax: "Axes") -> None:
            is_outlier = np.isin(sample, self.result.outliers)
            cluster_figures.draw_map(ax, self.scores[1], labels, is_outlier, self.labels)

        def draw_distributions(ax: "Axes") -> None:
            cells = rows.cells(sample).iloc[:, np.sort(self.columns[:n_panels])]
            cluster_figures.draw_distributions(ax, cells, labels, self.labels[:n_shown], self.noun)

        def draw_fit(ax: "Axes") -> None:
            real, compared = rows.cells(sample), np.sort(self.columns[:MAX_MAPPED_QUANTITIES])
            simulated = rows.simulate(min(max(len(sample), 1000), MAX_CELLS // width + 1))
            real, simulated = real.iloc[:, compared], simulated.iloc[:, compared]
            cluster_figures.draw_fit(ax, real, simulated, n_fitted)

        def size(n: int, each: float) -> tuple[float, float]:
            return 9.0, 0.3 + each * -(-n // cluster_figures.ACROSS)

        return [
            Figure(
                "distributions",
                f"Each column, by {self.noun}",
                draw_distributions,
                "Bars hold the middle half of the rows, and lines 90%. Darker cells are commoner "
                "values."
                + f" These {n_panels} columns differ most." * (n_panels < width)
                + f" The {n_shown} largest {self.noun}s are shown." * (n_shown < self.count),
                size(n_panels, 0.75 + 0.135 * n_shown),
            ),
            Figure(
                "map",
                "A map of the rows",
                draw_map,
                f"The flat view that separates the {self.noun}s best."
                + " Crosses are outliers." * bool(len(self.result.outliers)),
                (5.0, 4.2),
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

    def _draw_profiles(self, ax: "Axes") -> None:
        if self.count == 1:
            return charts.say_empty(ax, f"One {self.noun}: nothing to compare")
        contrasts = self.parts.contrasts.iloc[: self.n_main]
        strongest = np.argsort(-contrasts.abs().max().to_numpy())[:MAX_PROFILE_COLUMNS]
        shown = contrasts.iloc[:, np.sort(strongest)]
        rows = [f"{self.noun} {self.labels[k]}" for k in shown.index]
        charts.heatmap(ax, shown, rows=rows, columns=list(shown), label="contrast", diverging=True)
        return None


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.nan
    below = np.cumsum(weights[order])
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
