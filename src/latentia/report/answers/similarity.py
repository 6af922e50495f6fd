"""The answer of `AdditiveClustering`: the table of features, and how well they fit and predict."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import list_names
from latentia.report.answer import Answer, Figure, Table
from latentia.report.charts import ACCENT, FAINT, PALETTE, heatmap, shorten
from latentia.report.words import counted
from latentia.results.similarity import SURE, SimilarityResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHOWN = 20
LEAST_SHOWN = 0.25
MAX_NAMED_ITEMS = 24
MAX_ACROSS = 24  # More items go down the page, where each name has a line.
MAX_DRAWN_ITEMS = 250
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
        features = counted(self.count(), "feature")
        features += f" {'is' if self.count() == 1 else 'are'} more likely than not."
        if result.found is None:
            return f"Among {items}, {features} There was no time to test them on held-out pairs."
        return (
            f"Shared features predict {result.held_out_r2:.0%} of the variance in held-out "
            f"similarities of {items}. {features}"
        )

    def remarks(self) -> list[str]:
        result = self.result
        fit = (
            f"On the pairs that were fitted, which flatters the model, r² is {result.r2:z.3f} for "
            f"the posterior mean and {result.best_r2:z.3f} for the best set, with sigma "
            f"{result.sigma:.3g}."
        )
        if result.found is False:
            return [fit, "These figures are then no more than a fit to noise."]
        constant = f" The best set's constant is {result.constant:z.3g}."
        remarks = [fit + constant * bool(result.options["constant"])]
        shown = self._leading.index
        if (result.membership[:, shown][result.members[:, shown]] < SURE).any():
            remarks.append(
                f"A question mark means that an item's probability of belonging is below {SURE}."
            )
        if unseen := self.count() - int(self._leading["best"].sum()):
            remarks.append(f"The best set has {unseen} more, which features.csv lists with --out.")
        return remarks

    def details(self) -> dict[str, Any]:
        figures = ("found", "sigma", "constant", "r2", "best_r2", "held_out_r2")
        details = {name: getattr(self.result, name) for name in figures}
        return details | {"features": self.result.summary, "members": self._members}

    def _marked(self, features: pd.DataFrame, most_items: int) -> pd.DataFrame:
        """Members are listed with the sure ones first, and the others with a question mark."""
        members = []
        for k in features.index:
            is_member, is_sure = self.result.members[:, k], self.result.membership[:, k] >= SURE
            doubted = [f"{name}?" for name in self._names[is_member & ~is_sure]]
            members.append(list_names([*self._names[is_member & is_sure], *doubted], most_items))
        return features[["probability", "weight", "best", "stability"]].assign(members=members)

    def terminal(self) -> pd.DataFrame:
        shown = self._leading.head(0) if self.result.found is False else self._leading
        return self._marked(shown, MAX_NAMED_ITEMS)

    @cached_property
    def _members(self) -> pd.DataFrame:
        """Each feature's possible members, from the most probable down."""
        feature, item = np.nonzero(self.result.membership.T > 1 - SURE)
        probability = self.result.membership[item, feature]
        members = pd.DataFrame(
            {"feature": feature, "item": self._names[item], "probability": probability}
        )
        return members.iloc[np.lexsort((-probability, feature))].reset_index(drop=True)

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        i, j = np.triu_indices(len(self._names), 1)
        matrices = {name: getattr(self.result, name) for name in ("observed", "fitted", "held_out")}
        values = {name: matrix[i, j] for name, matrix in matrices.items() if matrix is not None}
        return pd.DataFrame({"first": self._names[i], "second": self._names[j]} | values)

    def tables(self) -> list[Table]:
        caption = (
            "A feature's probability is that it exists, with these members or nearly these. Its "
            "weight is what it then adds to their similarity. A question mark means that the "
            f"item's probability of belonging is below {SURE}. Stability, from 0 to 1, is how well "
            "independent chains reproduce the feature."
        )
        marked = self._marked(self.result.summary, len(self._names))
        return [
            Table("marked_features", "Features", marked, caption, in_file=False),
            Table("features", "Features", self.result.summary, on_page=False),
            Table("members", "Members", self._members, on_page=False),
            Table("pairs", "Pairs", self._pairs, on_page=False),
        ]

    def figures(self) -> list[Figure]:
        members = (
            "Each item's probability of having each leading feature, if that exists. Features are "
            "numbered as in the table, and items with like features stand together."
        )
        fit = "Held-out pairs were predicted by chains that never saw them: that is the fair test."
        simulated = (
            "Matrices simulated from the model beside the real one. If it fits, the histograms "
            "agree. Too large a sigma makes the simulated one wider."
        )
        n_items = len(self._drawn_items)
        if n_items < len(self._names):
            members += f" The {n_items} items shown are those with the most features."
        size = (5.5, 1.8 + 0.17 * len(self._leading))
        if n_items > MAX_ACROSS:
            size = (7.0, 1.0 + 0.16 * n_items)
        figures = [
            Figure("features", "Who shares what", self._draw_features, members, size),
            Figure("fit", "Fitted against observed", self._draw_fit, fit, (5.0, 4.0)),
            Figure("simulated", "Does the model fit?", self._draw_simulated, simulated, (9.0, 2.8)),
        ]
        return figures[:1] if self.result.observed is None else figures

    @cached_property
    def _drawn_items(self) -> NDArray[np.intp]:
        members = self.result.members[:, self._leading.index].T
        order = np.lexsort(~members[::-1]) if len(members) else np.arange(len(self._names))
        if len(order) <= MAX_ACROSS and all(name.isdecimal() for name in self._names):
            return np.arange(len(order))
        most = np.argsort(-members.sum(axis=0), kind="stable")[:MAX_DRAWN_ITEMS]
        return order[np.isin(order, most)]

    def _draw_features(self, ax: "Axes") -> None:
        features, items = [*self._leading.index], self._drawn_items
        shades, names = self.result.membership[np.ix_(items, features)], [*self._names[items]]
        if len(items) <= MAX_ACROSS or not features:
            heatmap(ax, shades.T, rows=features, columns=names, label="probability", vmin=0, vmax=1)
            ax.set_ylabel("feature")
            return
        heatmap(ax, shades, columns=features, vmin=0, vmax=1)
        ax.figure.colorbar(
            ax.images[0],
            ax=ax,
            label="probability",
            shrink=min(0.8, 16 / len(items)),
            anchor=(0, 1),
        )
        ax.set_yticks(range(len(items)), [*map(shorten, names)])
        ax.tick_params(labeltop=True)
        ax.set_xlabel("feature")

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
