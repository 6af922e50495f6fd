"""The answer of `HiddenCauses`: which causes there are, and the graph from them to the signs."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import list_names
from latentia.inference.summaries import spaced_indices
from latentia.report.answer import Answer, Figure, Table
from latentia.report.charts import ACCENT, FAINT, INK, MUTED, colour, heatmap, say_empty, shorten
from latentia.report.identifiers import identified
from latentia.report.words import counted
from latentia.results.causes import CauseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_SHOWN = 0.1  # the probability of the faintest link in the graph and the table of links
MAX_DRAWN_SIGNS = 60
MAX_NAMED_SIGNS = 12
SURE = 0.9  # A less probable link gets a question mark.
SIMULATED_CELLS = 2_000_000
MAX_CHECKED_SIGNS = 100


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
        result, n, remarks = self.result, self._n_shared, []
        if n:
            remarks.append(
                f"A cause is on in {_span(result.summary['prevalence'][:n])} of cases. It then "
                f"shows a sign {_span(result.strengths[:n][result.features.T[:n]])} of the time: "
                f"that is the strength. With none on, a sign appears {_span(result.leaks)} of the "
                "time: that is its leak."
            )
            is_doubted = (result.links[:n][result.features.T[:n]] < SURE).any()
            remarks.append(
                "Each cause's signs begin with those that it raises most above their usual rate."
                + f" A question mark means that the link's probability is below {SURE}."
                * bool(is_doubted)
            )
        own = self._signs[self.result.features[:, self._n_shared :].any(axis=1)]
        if len(own):
            remarks.append(f"Signs with a cause of their own: {list_names([*own], 12)}.")
        return remarks

    def _links(self) -> pd.DataFrame:
        cause, sign = np.nonzero(self.result.links >= LEAST_SHOWN)
        values = {
            "probability": self.result.links,
            "strength": self.result.strengths,
            "rate_if_off": self.result.if_off,
            "rate_if_on": self.result.if_on,
        }
        links = pd.DataFrame({"cause": cause, "sign": self._signs[sign]})
        links = links.assign(**{name: value[cause, sign] for name, value in values.items()})
        ranks = np.full(self.result.links.shape, len(self._signs))
        for k, ranked in enumerate(self.result.ranked_signs):
            ranks[k, ranked] = range(len(ranked))
        order = np.lexsort((-links["probability"], ranks[cause, sign], cause))
        return links.iloc[order].reset_index(drop=True)

    def _leaks(self) -> pd.DataFrame:
        return pd.DataFrame({"sign": self._signs, "leak": self.result.leaks})

    def details(self) -> dict[str, Any]:
        causes = self.result.summary.reset_index()
        tables = {"causes": causes, "links": self._links(), "signs": self._leaks()}
        return {"prior": self.result.options["prior"], **tables}

    def _marked_causes(self, most_signs: int) -> pd.DataFrame:
        """Each sign with its strength, and a question mark if the link is in doubt."""
        result, described = self.result, []
        for k, ranked in enumerate(result.ranked_signs):
            links, strengths = result.links[k], result.strengths[k]
            signs = [
                f"{self._signs[i]}{'?' if links[i] < SURE else ''} ({_percent(strengths[i])})"
                for i in ranked
            ]
            described.append(list_names(signs, most_signs))
        figures = result.summary[["probability", "prevalence", "stability"]]
        return figures.assign(**{"signs (strength)": described})

    def terminal(self) -> pd.DataFrame:
        return self._marked_causes(MAX_NAMED_SIGNS).head(self._n_shared)

    def tables(self) -> list[Table]:
        names = pd.Index(self.result.case_names or range(1, self.shape()[0] + 1), name="case")
        cases = pd.DataFrame(self.result.activations.round(4), names).add_prefix("cause_")
        cases = identified(cases, self.result.identifiers)
        caption = (
            "Signs begin with those that the cause raises most above their usual rate. In brackets "
            "is the strength: the chance that the cause, when it is on, produces the sign. A "
            f"question mark means that the link's probability is below {SURE}. Probability is that "
            "the cause exists, prevalence is the share of these cases in which it is on, and "
            "stability, from 0 to 1, is how well independent chains reproduce it."
        )
        marked = self._marked_causes(2 * MAX_NAMED_SIGNS)
        return [
            Table("marked_causes", "Causes", marked, caption, in_file=False),
            Table("causes", "Causes", self.result.summary, on_page=False),
            Table("links", "Links", self._links(), on_page=False),
            Table("signs", "Signs", self._leaks(), on_page=False),
            Table("activations", "Causes in each case", cases, on_page=False),
        ]

    def figures(self) -> list[Figure]:
        height = 1.2 + 0.2 * min(len(self._signs), MAX_DRAWN_SIGNS)
        graph = (
            "Thicker lines are stronger links, and paler ones less probable; a dashed one is less "
            "likely than not. Beside a cause is its prevalence, and beside a sign its leak."
        )
        if len(self._signs) > MAX_DRAWN_SIGNS:
            graph = "For each cause's leading signs, the chance that the cause produces the sign."
        elif self.count() > self._n_shared:
            graph += " A grey dot is a cause of that sign alone."
        cases = "The probability that each cause is on. Cases with like causes stand together."
        fit = (
            "Each point is a pair of signs. If the causes explain how signs go together, the "
            "points lie along the line. Causes only add signs, so they cannot fit the pairs that "
            "exclude each other, left of zero."
        )
        figures = [
            Figure("graph", "From causes to signs", self._draw_graph, graph, (5.5, height)),
            Figure("activations", "Causes in each case", self._draw_activations, cases),
            Figure("fit", "Simulated beside real cases", self._draw_fit, fit, (5.0, 4.0)),
        ]
        return figures[:2] if self.result.values is None else figures

    def _draw_graph(self, ax: "Axes") -> None:
        result, n = self.result, len(self._signs)
        links, strengths = result.links[: self._n_shared], result.strengths[: self._n_shared]
        if self.count() == 0:
            return say_empty(ax, "No causes were found")
        if n > MAX_DRAWN_SIGNS:
            return self._draw_leading_signs(ax)
        heights, places = _untangled(links * strengths)
        across = np.linspace(0, 1, 30)
        bend = (1 - np.cos(np.pi * across)) / 2
        for k, i in np.argwhere(links >= LEAST_SHOWN):
            p, path = links[k, i], heights[k] + (places[i] - heights[k]) * bend
            style = {"linewidth": 0.2 + 3 * strengths[k, i], "linestyle": "-" if p >= 0.5 else "--"}
            ax.plot(across, path, color=colour(k), alpha=0.1 + 0.6 * p, **style)
        for k, height in enumerate(heights):
            disc = {"boxstyle": "circle,pad=0.35", "color": colour(k)}
            ax.text(0, height, str(k), color="white", ha="center", va="center", bbox=disc)
            prevalence = _percent(result.summary["prevalence"][k])
            if k in result.part_names:
                prevalence = f"{shorten(result.part_names[k], 16)}\n{prevalence}"
            ax.text(-0.08, height, prevalence, color=INK, ha="right", va="center")
        own = self.result.features[:, self._n_shared :].any(axis=1)
        ax.scatter(np.full(own.sum(), 1.05), places[own], s=24, color=MUTED)
        ax.scatter(np.ones(n), places, s=10, color=INK, zorder=3)
        ax.set(xlim=(-0.22, 1.08), ylim=(n - 0.3, -0.7), xticks=[])
        ax.set_yticks(
            places,
            [
                f"{shorten(name)} ({_percent(leak)})"
                for name, leak in zip(self._signs, result.leaks, strict=True)
            ],
        )
        ax.yaxis.tick_right()
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        return None

    def _draw_leading_signs(self, ax: "Axes") -> None:
        result, each = self.result, max(1, MAX_DRAWN_SIGNS // max(1, self._n_shared))
        leading = dict.fromkeys(i for ranked in result.ranked_signs for i in ranked[:each])
        signs = list(leading)[:MAX_DRAWN_SIGNS]
        shades = (result.links * result.strengths)[:, signs].T
        heatmap(
            ax, shades, columns=[*map(self.label, range(self.count()))], label="strength", vmin=0
        )
        ax.set_yticks(range(len(signs)), [*map(shorten, self._signs[signs])])
        ax.set_xlabel("cause")

    def _draw_activations(self, ax: "Axes") -> None:
        shown = self.result.activations[:: -(-self.shape()[0] // 2000)]
        if self.count():
            shown = shown[np.lexsort((shown < 0.5).T[::-1])]
        heatmap(
            ax,
            shown.T,
            rows=[*map(self.label, range(self.count()))],
            label="probability",
            vmin=0,
            vmax=1,
        )
        ax.set(xlabel="cases", ylabel="cause")

    def _draw_fit(self, ax: "Axes") -> None:
        assert self.result.values is not None
        n_cases = min(max(SIMULATED_CELLS // len(self._signs), 2000), 50_000)
        signs = spaced_indices(len(self._signs), MAX_CHECKED_SIGNS)
        real = self.result.values[spaced_indices(self.shape()[0], 50_000)][:, signs]
        simulated = self.result.simulate(np.random.default_rng(0), n_cases)[:, signs]
        pairs = np.triu_indices(len(signs), 1)
        x, y = (pd.DataFrame(v).where(v < 2).corr().to_numpy()[pairs] for v in (real, simulated))
        if not np.isfinite(x + y).any():
            return say_empty(ax, "No two signs vary")
        ax.axline((0, 0), slope=1, color=FAINT, zorder=0)
        ax.scatter(x, y, s=18 if len(x) < 300 else 6, color=ACCENT, alpha=0.7, linewidths=0)
        ax.set(xlabel="correlation in the data", ylabel="in cases simulated from the model")
        return None


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0095 else f"{share:.1%}"


def _span(shares: Any) -> str:
    return " to ".join(dict.fromkeys([_percent(min(shares)), _percent(max(shares))]))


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
