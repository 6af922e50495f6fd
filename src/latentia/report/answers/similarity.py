"""The answer of `AdditiveClustering`: the features and their members, whatever was judged."""

from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import list_names
from latentia.report.answer import Answer, Figure, Table
from latentia.report.charts import heatmap, shorten
from latentia.report.words import counted
from latentia.results.similarity import SURE, SimilarityResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHOWN = 20
LEAST_SHOWN = 0.25
MAX_NAMED_ITEMS = 24
MAX_ACROSS = 24  # More items go down the page, where each name has a line.
MAX_DRAWN_ITEMS = 250


R = TypeVar("R", bound=SimilarityResult)


class SimilarityAnswer(Answer[R]):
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

    def _probable(self) -> str:
        verb = "is" if self.count() == 1 else "are"
        return f"{counted(self.count(), 'feature')} {verb} more likely than not."

    def remarks(self) -> list[str]:
        result, remarks = self.result, []
        shown = self._leading.index
        if (result.membership[:, shown][result.members[:, shown]] < SURE).any():
            remarks.append(
                f"A question mark means that an item's probability of belonging is below {SURE}."
            )
        if unseen := self.count() - int(self._leading["best"].sum()):
            remarks.append(f"The best set has {unseen} more, which features.csv lists with --out.")
        return remarks

    def details(self) -> dict[str, object]:
        return {
            "found": self.result.found,
            "features": self.result.summary,
            "members": self._members,
        }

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

    def _pair_values(self) -> dict[str, NDArray[np.float64]]:
        """The columns of the table of pairs, each as a matrix."""
        return {"fitted": self.result.fitted}

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        i, j = np.triu_indices(len(self._names), 1)
        values = {name: matrix[i, j] for name, matrix in self._pair_values().items()}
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
        n_items = len(self._drawn_items)
        if n_items < len(self._names):
            members += f" The {n_items} items shown are those with the most features."
        size = (5.5, 1.8 + 0.17 * len(self._leading))
        if n_items > MAX_ACROSS:
            size = (7.0, 1.0 + 0.16 * n_items)
        return [Figure("features", "Who shares what", self._draw_features, members, size)]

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
        labels = [*map(self.label, features)]
        if len(items) <= MAX_ACROSS or not features:
            heatmap(ax, shades.T, rows=labels, columns=names, label="probability", vmin=0, vmax=1)
            ax.set_ylabel("feature")
            return
        heatmap(ax, shades, columns=labels, vmin=0, vmax=1)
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
