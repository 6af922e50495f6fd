"""The answer of `AdditiveClustering`: the table of features, and how well they fit and predict."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.messages import InputError, list_names
from latentia.data.similarities import label_text
from latentia.data.tables import as_table
from latentia.models.features.similarity.heldout import beats_the_mean
from latentia.report.answer import Answer, Figure, Table
from latentia.report.charts import ACCENT, FAINT, PALETTE, heatmap
from latentia.report.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHOWN = 20
LEAST_SHOWN = 0.25
MAX_NAMED_ITEMS = 24
MAX_POINTS = 2000


class SimilarityAnswer(Answer):
    title = "Features behind similarities"
    unit = "features"
    shape_units = ("items", "items")

    @cached_property
    def _found(self) -> bool:
        return beats_the_mean(self.model.similarities_, self.model._held_out)

    @cached_property
    def _leading(self) -> pd.DataFrame:
        table = self.model.summary()
        return table[table["best"] | (table["probability"] >= LEAST_SHOWN)].head(MAX_SHOWN)

    def shape(self) -> tuple[int, int]:
        return self.model.similarities_.shape

    def count(self) -> int:
        return int(self.model.features_.shape[1])

    def headline(self) -> str:
        model, items = self.model, counted(self.shape()[0], "item")
        if not self._found:
            return (
                f"Nothing was found: no features of these {items} predict held-out pairs "
                f"better than the mean does (r² {model.held_out_r2_:z.2f})."
            )
        probable = int((model.summary()["probability"] >= 0.5).sum())
        return (
            f"The best set of {counted(self.count(), 'feature')} accounts for "
            f"{model.best_r2_:.0%} of the variance in the similarities of {items}. "
            f"Of all features, {probable} {'is' if probable == 1 else 'are'} more likely than not."
        )

    def remarks(self) -> list[str]:
        model = self.model
        fit = (
            f"With sigma {model.sigma_:.3g}, r² is {model.r2_:z.3f} for the posterior mean, "
            f"{model.best_r2_:z.3f} for the best set and {model.held_out_r2_:z.3f} on held-out "
            "pairs."
        )
        if not self._found:
            return [fit, "The first two figures are then no more than a fit to noise."]
        remarks = [
            fit + f" The best set's constant is {model.constant_:z.3g}." * bool(model.constant)
        ]
        if unseen := self.count() - int(self._leading["best"].sum()):
            remarks.append(f"The best set has {unseen} more, which features.csv lists with --out.")
        return remarks

    def details(self) -> dict[str, Any]:
        model = self.model
        return {
            "found": self._found,
            "sigma": model.sigma_,
            "constant": model.constant_,
            "r2": model.r2_,
            "best_r2": model.best_r2_,
            "held_out_r2": model.held_out_r2_,
            "features": model.summary(),
        }

    def terminal(self) -> pd.DataFrame:
        shown = self._leading if self._found else self._leading.head(0)
        members = [list_names(names, MAX_NAMED_ITEMS) for names in shown["members"]]
        columns = ["probability", "weight", "best", "members"]
        return shown.assign(members=members)[columns].reset_index(drop=True)

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        model, names = self.model, np.array(self.model.item_names_, dtype=object)
        i, j = np.triu_indices(len(names), 1)
        matrices = {"observed": model.similarities_, "fitted": model.fitted_}
        values = {name: m[i, j] for name, m in (matrices | {"held_out": model._held_out}).items()}
        return pd.DataFrame({"first": names[i], "second": names[j]} | values)

    def tables(self) -> list[Table]:
        caption = (
            "A feature's probability is that of exactly these members, and its weight is what it "
            "adds to their similarity if it exists."
        )
        return [
            Table("features", "Features", self.model.summary(), caption),
            Table("pairs", "Pairs", self._pairs, on_page=False),
        ]

    def predictions(self, X: Any) -> pd.DataFrame:
        """The fitted similarity of each pair of items, which the first two columns name."""
        pairs = pd.DataFrame(as_table(X)).iloc[:, :2].map(label_text)
        places = [pd.Index(self.model.item_names_).get_indexer(c) for _, c in pairs.items()]
        if len(places) < 2:
            raise InputError("Give two columns, which name the two items of each pair.")
        for row, column in np.argwhere(np.transpose(places) < 0)[:1]:
            raise InputError(
                f"Row {row + 1} names {pairs.iloc[row, column]!r}, which is not one of the "
                "model's items. The first two columns must name the two items of each pair."
            )
        fitted = self.model.fitted_[places[0], places[1]]
        return (
            pd.DataFrame({"first": pairs.iloc[:, 0], "second": pairs.iloc[:, 1]})
            .assign(fitted=fitted)
            .reset_index(drop=True)
        )

    def figures(self) -> list[Figure]:
        members = "Each row is a feature, labelled with its weight and shaded by its probability."
        fit = "Held-out pairs were predicted by chains that never saw them: that is the fair test."
        height = 1.8 + 0.17 * len(self._leading)
        return [
            Figure("features", "Who shares what", self._draw_features, members, (5.5, height)),
            Figure("fit", "Fitted against observed", self._draw_fit, fit, (5.0, 4.0)),
        ]

    def _draw_features(self, ax: "Axes") -> None:
        shown, names = self._leading, np.array(self.model.item_names_, dtype=object)
        members = self.model._table["members"][:, shown.index].T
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
        pairs = self._pairs.dropna()
        pairs = pairs.sample(min(len(pairs), MAX_POINTS), random_state=0)
        centre, size = pairs["observed"].mean(), 18 if len(pairs) < 300 else 6
        ax.axline((centre, centre), slope=1, color=FAINT, zorder=0)
        for column, label, colour in (
            ("held_out", f"held out, r² {self.model.held_out_r2_:z.2f}", PALETTE[1]),
            ("fitted", f"posterior mean, r² {self.model.r2_:z.2f}", ACCENT),
        ):
            style: dict[str, Any] = {"s": size, "color": colour, "alpha": 0.75, "linewidths": 0}
            ax.scatter(pairs["observed"], pairs[column], label=label, **style)
        ax.set(xlabel="observed similarity", ylabel="fitted similarity")
        ax.legend(frameon=False, loc="upper left")
