"""The answer of `AdditiveClustering`: the table of features, and how well they fit and predict."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import list_names
from latentia.report.answer import Answer, Figure, Table
from latentia.report.charts import ACCENT, FAINT, PALETTE, heatmap
from latentia.report.words import counted
from latentia.results.similarity import SimilarityResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHOWN = 20
LEAST_SHOWN = 0.25
MAX_NAMED_ITEMS = 24
MAX_POINTS = 2000
SIMULATED_PAIRS = 20_000


class SimilarityAnswer(Answer[SimilarityResult]):
    title = "Features behind similarities"
    unit = "features"
    shape_units = ("items", "items")

    @cached_property
    def _names(self) -> NDArray[np.object_]:
        return np.array([*map(str, self.result.schema.names)], dtype=object)

    @cached_property
    def _leading(self) -> pd.DataFrame:
        table = self.result.summary
        return table[table["best"] | (table["probability"] >= LEAST_SHOWN)].head(MAX_SHOWN)

    def shape(self) -> tuple[int, int]:
        return len(self._names), len(self._names)

    def count(self) -> int:
        return int(self.result.summary["best"].sum())

    def headline(self) -> str:
        result, items = self.result, counted(self.shape()[0], "item")
        if result.found is False:
            return (
                f"Nothing was found: no features of these {items} predict held-out pairs "
                f"better than the mean does (r² {result.held_out_r2:z.2f})."
            )
        probable = int((result.summary["probability"] >= 0.5).sum())
        return (
            f"The best set of {counted(self.count(), 'feature')} accounts for "
            f"{result.best_r2:.0%} of the variance in the similarities of {items}. "
            f"Of all features, {probable} {'is' if probable == 1 else 'are'} more likely than not."
        )

    def remarks(self) -> list[str]:
        result = self.result
        fit = (
            f"With sigma {result.sigma:.3g}, r² is {result.r2:z.3f} for the posterior mean, "
            f"{result.best_r2:z.3f} for the best set and "
            f"{'not known' if result.found is None else format(result.held_out_r2, 'z.3f')} on "
            "held-out pairs."
        )
        if result.found is False:
            return [fit, "The first two figures are then no more than a fit to noise."]
        constant = f" The best set's constant is {result.constant:z.3g}."
        remarks = [fit + constant * bool(result.options["constant"])]
        if unseen := self.count() - int(self._leading["best"].sum()):
            remarks.append(f"The best set has {unseen} more, which features.csv lists with --out.")
        return remarks

    def details(self) -> dict[str, Any]:
        figures = ("found", "sigma", "constant", "r2", "best_r2", "held_out_r2")
        details = {name: getattr(self.result, name) for name in figures}
        return details | {"features": self.result.summary}

    def terminal(self) -> pd.DataFrame:
        shown = self._leading.head(0) if self.result.found is False else self._leading
        members = [list_names(names, MAX_NAMED_ITEMS) for names in shown["members"]]
        columns = ["probability", "weight", "best", "stability", "members"]
        return shown.assign(members=members)[columns]

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        i, j = np.triu_indices(len(self._names), 1)
        matrices = {name: getattr(self.result, name) for name in ("observed", "fitted", "held_out")}
        values = {name: matrix[i, j] for name, matrix in matrices.items() if matrix is not None}
        return pd.DataFrame({"first": self._names[i], "second": self._names[j]} | values)

    def tables(self) -> list[Table]:
        caption = (
            "A feature's probability is that of exactly these members, and its weight is what it "
            "adds to their similarity if it exists."
        )
        return [
            Table("features", "Features", self.result.summary, caption),
            Table("pairs", "Pairs", self._pairs, on_page=False),
        ]

    def figures(self) -> list[Figure]:
        members = "Each row is a feature, labelled with its weight and shaded by its probability."
        fit = "Held-out pairs were predicted by chains that never saw them: that is the fair test."
        simulated = (
            "Matrices simulated from the model beside the real one. If it fits, the histograms "
            "agree. Too large a sigma makes the simulated one wider."
        )
        height = 1.8 + 0.17 * len(self._leading)
        figures = [
            Figure("features", "Who shares what", self._draw_features, members, (5.5, height)),
            Figure("fit", "Fitted against observed", self._draw_fit, fit, (5.0, 4.0)),
            Figure("simulated", "Does the model fit?", self._draw_simulated, simulated, (9.0, 2.8)),
        ]
        return figures[:1] if self.result.observed is None else figures

    def _draw_features(self, ax: "Axes") -> None:
        shown, names = self._leading, self._names
        members = self.result.members[:, shown.index].T
        order = np.lexsort(~members[::-1]) if len(shown) else np.arange(len(names))
        if all(name.isdecimal() for name in names):
            order = np.arange(len(names))
        shades = members[:, order] * shown["probability"].to_numpy()[:, None]
        weights = [f"{weight:#.3g}" for weight in shown["weight"]]
        heatmap(
            ax, shades, rows=weights, columns=[*names[order]], label="probability", vmin=0, vmax=1
        )
        ax.set_ylabel("weight")

    def _draw_fit(self, ax: "Axes") -> None:
        pairs = self._pairs.dropna(subset="observed")
        pairs = pairs.sample(min(len(pairs), MAX_POINTS), random_state=0)
        centre, size = pairs["observed"].mean(), 18 if len(pairs) < 300 else 6
        ax.axline((centre, centre), slope=1, color=FAINT, zorder=0)
        clouds = [
            ("held_out", f"held out, r² {self.result.held_out_r2:z.2f}", PALETTE[1]),
            ("fitted", f"posterior mean, r² {self.result.r2:z.2f}", ACCENT),
        ]
        for column, label, colour in clouds[self.result.found is None :]:
            style: dict[str, Any] = {"s": size, "color": colour, "alpha": 0.75, "linewidths": 0}
            ax.scatter(pairs["observed"], pairs[column], label=label, **style)
        ax.set(xlabel="observed similarity", ylabel="fitted similarity")
        ax.legend(frameon=False, loc="upper left")

    def _draw_simulated(self, ax: "Axes") -> None:
        assert self.result.observed is not None
        rng, seen = np.random.default_rng(0), np.triu(~np.isnan(self.result.observed), 1)
        real = self.result.observed[seen]
        n_matrices = min(-(-SIMULATED_PAIRS // len(real)), 200)
        simulated = np.concatenate([self.result.simulate(rng)[seen] for _ in range(n_matrices)])
        n_bins = int(np.clip(1.5 * len(real) ** 0.5, 8, 40))
        edges = np.histogram_bin_edges(np.append(real, simulated), n_bins)
        shares = [np.histogram(values, edges, density=True)[0] for values in (real, simulated)]
        ax.stairs(shares[0], edges, fill=True, color="0.8", label="real")
        ax.stairs(shares[1], edges, color=ACCENT, lw=1.5, label="simulated")
        ax.set(xlabel="similarity of a pair", yticks=[])
        ax.legend(frameon=False)
