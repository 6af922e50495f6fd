"""The answer of `HiddenCauses`: which causes there are, and the graph from them to the signs."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import list_names
from latentia.report.answer import Answer, Figure, Table
from latentia.report.charts import INK, MUTED, colour, heatmap, say_empty, shorten
from latentia.report.words import counted
from latentia.results.causes import CauseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_SHOWN = 0.1  # the probability of the faintest link in the graph and the table of links
MAX_DRAWN_SIGNS = 60
MAX_NAMED_SIGNS = 24


class CauseAnswer(Answer[CauseResult]):
    title = "Hidden causes"
    unit = "causes"
    shape_units = ("cases", "signs")

    @cached_property
    def _signs(self) -> NDArray[np.object_]:
        return np.array([*map(str, self.result.schema.used_names)], dtype=object)

    @cached_property
    def _n_shared(self) -> int:
        return int((self.result.features.sum(axis=0) > 1).sum())

    def shape(self) -> tuple[int, int]:
        return len(self.result.activations), len(self._signs)

    def count(self) -> int:
        return int(self.result.features.shape[1])

    def headline(self) -> str:
        cases, signs = counted(self.shape()[0], "case"), counted(self.shape()[1], "sign")
        if self._n_shared == 0:
            return f"No hidden cause links two or more of the {signs} in {cases}."
        linked = self.result.features[:, : self._n_shared].any(axis=1).sum()
        verb = "links" if self._n_shared == 1 else "link"
        share = "all" if linked == len(self._signs) else f"{linked} of the"
        return f"{counted(self._n_shared, 'hidden cause')} {verb} {share} {signs} in {cases}."

    def remarks(self) -> list[str]:
        means = {name: v.mean() for name, v in self.result.posterior.hyperparameters.items()}
        remarks = [
            f"A cause is on in {means['prevalence']:.0%} of cases, and then shows each of its "
            f"signs {means['strength']:.0%} of the time. With no cause on, a sign appears "
            f"{means['leak']:.1%} of the time."
        ] * (self.count() > 0)
        own = self._signs[self.result.features[:, self._n_shared :].any(axis=1)]
        if len(own):
            remarks.append(f"Signs with a cause of their own: {list_names([*own], 12)}.")
        return remarks

    def _links(self) -> pd.DataFrame:
        cause, sign = np.nonzero(self.result.links >= LEAST_SHOWN)
        probability = self.result.links[cause, sign]
        links = pd.DataFrame(
            {"cause": cause, "sign": self._signs[sign], "probability": probability}
        )
        return links.sort_values(
            ["cause", "probability"], ascending=[True, False], ignore_index=True
        )

    def details(self) -> dict[str, Any]:
        causes = self.result.summary.reset_index()
        return {"prior": self.result.options["prior"], "causes": causes, "links": self._links()}

    def terminal(self) -> pd.DataFrame:
        """Doubtful links show their probability."""
        shared = self.result.summary.head(self._n_shared)
        described = []
        for links, names in zip(self.result.links, shared["signs"], strict=False):
            chances = np.sort(links)[::-1]
            signs = [
                n if p >= 0.9 else f"{n} ({p:.2f})" for n, p in zip(names, chances, strict=False)
            ]
            described.append(list_names(signs, MAX_NAMED_SIGNS))
        return shared.assign(signs=described)[["probability", "prevalence", "signs"]]

    def tables(self) -> list[Table]:
        names = pd.Index(self.result.case_names or range(1, self.shape()[0] + 1), name="case")
        cases = pd.DataFrame(self.result.activations.round(4), names).add_prefix("cause_")
        caption = "Prevalence is the share of these cases in which the cause is on."
        return [
            Table("causes", "Causes", self.result.summary, caption),
            Table("links", "Links", self._links(), on_page=False),
            Table("activations", "Causes in each case", cases, on_page=False),
        ]

    def figures(self) -> list[Figure]:
        height = 1.2 + 0.2 * min(len(self._signs), MAX_DRAWN_SIGNS)
        graph = "Bolder lines are more probable links; a dashed one is less likely than not."
        if self.count() > self._n_shared:
            graph += " A grey dot is a cause of that sign alone."
        cases = "The probability that each cause is on. Cases with like causes stand together."
        return [
            Figure("graph", "From causes to signs", self._draw_graph, graph, (5.5, height)),
            Figure("activations", "Causes in each case", self._draw_activations, cases),
        ]

    def _draw_graph(self, ax: "Axes") -> None:
        links, n = self.result.links[: self._n_shared], len(self._signs)
        if self.count() == 0:
            return say_empty(ax, "No causes were found")
        heights, places = _untangled(links)
        if n > MAX_DRAWN_SIGNS:
            ordered = self.result.links[:, np.argsort(places)].T
            heatmap(ax, ordered, columns=range(self.count()), label="probability of the link")
            ax.set(xlabel="cause", ylabel=f"{n:,} signs")
            return None
        across = np.linspace(0, 1, 30)
        bend = (1 - np.cos(np.pi * across)) / 2
        for k, i in np.argwhere(links >= LEAST_SHOWN):
            p, path = links[k, i], heights[k] + (places[i] - heights[k]) * bend
            style = {"linewidth": 0.4 + 1.6 * p, "linestyle": "-" if p >= 0.5 else "--"}
            ax.plot(across, path, color=colour(k), alpha=0.15 + 0.65 * p, **style)
        for k, height in enumerate(heights):
            disc = {"boxstyle": "circle,pad=0.35", "color": colour(k)}
            ax.text(0, height, str(k), color="white", ha="center", va="center", bbox=disc)
        own = self.result.features[:, self._n_shared :].any(axis=1)
        ax.scatter(np.full(own.sum(), 1.05), places[own], s=24, color=MUTED)
        ax.scatter(np.ones(n), places, s=10, color=INK, zorder=3)
        ax.set(xlim=(-0.08, 1.08), ylim=(n - 0.3, -0.7), xticks=[])
        ax.set_yticks(places, [shorten(name) for name in self._signs])
        ax.yaxis.tick_right()
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        return None

    def _draw_activations(self, ax: "Axes") -> None:
        shown = self.result.activations[:: -(-self.shape()[0] // 2000)]
        if self.count():
            shown = shown[np.lexsort((shown < 0.5).T[::-1])]
        heatmap(ax, shown.T, rows=range(self.count()), label="probability", vmin=0, vmax=1)
        ax.set(xlabel="cases", ylabel="cause")


def _untangled(links: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Heights for the causes and the signs, each sorted in turn by the mean of its neighbours."""
    n_causes, n_signs = links.shape
    pull = links**2 + 1e-9
    causes, signs = np.arange(n_causes), np.arange(n_signs)
    for _ in range(8 if n_causes else 0):
        means = np.where(links.max(axis=0) < LEAST_SHOWN, np.inf, causes @ pull / pull.sum(axis=0))
        signs = means.round(1).argsort(kind="stable").argsort()
        causes = (pull @ signs / pull.sum(axis=1)).argsort(kind="stable").argsort()
    return (causes + 0.5) * n_signs / max(n_causes, 1) - 0.5, signs.astype(np.float64)
