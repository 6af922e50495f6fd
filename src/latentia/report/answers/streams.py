"""The answers of the particle filters: what there is now, and how it came about."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from latentia.core.messages import Message, Option
from latentia.inference.verdict import Statements
from latentia.report import charts
from latentia.report.answer import Answer, Figure, Table
from latentia.report.answers.cluster_views import MAX_PROFILE_COLUMNS
from latentia.report.answers.features import MAX_DIMENSIONS, noise_text
from latentia.report.feature_figures import draw_pictures, pictures_size, signed_picture
from latentia.report.words import counted, number_text
from latentia.results.streams import StreamingFeaturesResult, StreamingMixtureResult, StreamResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHOWN = 24  # clusters or features in a figure
TIME_BINS = 240
MAX_DOTS = 1500
N_SURPRISING = 10
SMALL_SHARE = 0.01
R = TypeVar("R", bound=StreamResult)


class StreamAnswer(Answer[R]):
    noun: str

    @cached_property
    def _history(self) -> pd.DataFrame:
        """Unnamed rows are counted from 1, as in a file."""
        history, first = self.result.history, self._times[0]
        is_counted = history.index.equals(pd.RangeIndex(first - 1, first - 1 + len(history)))
        return history.set_axis(history.index + 1) if is_counted else history

    @cached_property
    def _times(self) -> np.ndarray:
        return np.arange(self.result.n_rows - len(self.result.history), self.result.n_rows) + 1

    def _said(self) -> pd.Series:
        """Each name that a row was given, indexed by the row's place in the history."""
        raise NotImplementedError

    def shape(self) -> tuple[int, int]:
        return self.result.n_rows, len(self.result.schema.used)

    def count(self) -> int:
        return len(self.result.summary)

    def headline(self) -> str:
        rows, share = counted(self.shape()[0], "row"), self.result.summary["share"]
        if not self.count():
            return f"After {rows}, no features stand out from the noise."
        verb = "is" if self.count() == 1 else "are"
        found = f"After {rows} there {verb} {counted(self.count(), self.noun)}"
        small = int((share < SMALL_SHARE).sum())
        return (
            found
            + f", {small} of them with under {SMALL_SHARE:.0%} of the rows" * (small > 0)
            + "."
        )

    def remarks(self) -> list[str]:
        if len(self._times) == self.shape()[0]:
            return []
        return [
            f"All rows count in the {self.unit}, but only the latest {len(self._times):,} are "
            "listed and drawn."
        ]

    def agreement(self) -> str:
        r = self.result
        if r.n_particles == 1:
            greedy = "greedy " * bool(r.options["greedy"])
            return f"One {greedy}particle shows one possibility, and no uncertainty."
        revised = " Past rows were never revised, so their order matters." * (not r.is_rejuvenated)
        return (
            f"{counted(len(r.posterior), 'particle')}, worth {r.effective_size:,.0f} of "
            "equal weight. They share most of their past and so understate the uncertainty: "
            f"trust what recurs with another seed.{revised}"
        )

    def statements(self) -> Statements:
        why = (
            "one particle shows none" if self.result.n_particles == 1 else "particles understate it"
        )
        order = "; nor on another order of the rows giving the same" * (
            not self.result.is_rejuvenated
        )
        return Statements(
            f"the {self.unit} that recur with another seed.",
            f"the uncertainty, for {why}{order}.",
            "run it again with another seed, and compare.",
        )

    def details(self) -> dict[str, Any]:
        return {
            "log_evidence": self.result.log_evidence,
            "effective_size": self.result.effective_size,
            self.unit: self.result.summary.reset_index(),
        }

    def _rows(self) -> pd.DataFrame:
        return self._history

    def tables(self) -> list[Table]:
        settled = self._history.iloc[
            min(self.result.options["n_initial"], len(self._history) // 4) :
        ]
        surprising = settled.nlargest(N_SURPRISING, "surprise").drop(columns="count")
        about = "Novelty is the probability of a new one. The first rows are left out."
        return [
            Table(
                self.unit, f"The {self.unit}", self.result.summary, "A number is never used twice."
            ),
            Table("surprising", "The most surprising rows", surprising, about),
            Table("rows", "Each row", self._rows(), on_page=False),
        ]

    def figures(self) -> list[Figure]:
        shown = self._said().value_counts().index[:MAX_SHOWN].sort_values()
        return [
            Figure(
                "timeline",
                f"The {self.unit} over time",
                lambda ax: self._draw_timeline(ax, shown),
                f"What each row was said to {'be' if self.noun == 'cluster' else 'have'} when it "
                f"arrived, for up to {MAX_SHOWN} {self.unit}. Some have since merged or gone.",
                (9.0, 1.4 + 0.2 * max(len(shown), 4)),
            ),
            Figure(
                "surprise",
                "Surprise over time",
                self._draw_surprise,
                "Minus the log predictive density of each row, and its local mean. Orange rows "
                f"probably opened a new {self.noun}. Those beyond the scale are at its edge.",
                (9.0, 2.8),
            ),
            Figure("growth", f"The number of {self.unit} over time", self._draw_growth),
        ]

    @cached_property
    def _bins(self) -> np.ndarray:
        n = len(self._times)
        return np.arange(n) * min(n, TIME_BINS) // n

    def _draw_timeline(self, ax: "Axes", names: pd.Index) -> None:
        if names.empty:
            return charts.say_empty(ax, f"No {self.unit}")
        said, sizes = self._said(), np.bincount(self._bins)
        shares = [
            np.bincount(self._bins[said.index[said == k]], minlength=len(sizes)) for k in names
        ]
        extent = (self._times[0] - 0.5, self._times[-1] + 0.5, len(names) - 0.5, -0.5)
        settings: dict[str, Any] = {
            "label": "share of rows",
            "vmin": 0,
            "vmax": 1,
            "extent": extent,
        }
        charts.heatmap(ax, np.array(shares) / sizes, rows=[*map(self.label, names)], **settings)
        ax.xaxis.set_major_locator(_whole_numbers())
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set(xlabel="row", ylabel=self.noun)
        return None

    def _draw_surprise(self, ax: "Axes") -> None:
        surprise, times = self._history["surprise"].to_numpy(), self._times
        middle, high = np.quantile(surprise, [0.5, 0.95])
        surprise = surprise.clip(max=high + 4 * (high - middle))
        bins = np.arange(len(times)) // max(min(10, len(times) // 4), len(times) // 100, 1)
        largest = np.argsort(-surprise)[: MAX_DOTS // 5]
        dots = np.union1d(np.arange(0, len(times), 1 + len(times) // MAX_DOTS), largest)
        novel = np.flatnonzero(self._history["novelty"] > 0.5)[-MAX_DOTS:]
        ax.plot(times[dots], surprise[dots], ".", color=charts.MUTED, markersize=2.5, alpha=0.6)
        ax.plot(times[novel], surprise[novel], "o", color=charts.colour(1), markersize=4)
        means = (np.bincount(bins, values) / np.bincount(bins) for values in (times, surprise))
        ax.plot(*means, color=charts.ACCENT)
        ax.xaxis.set_major_locator(_whole_numbers())
        ax.set(xlabel="row", ylabel="surprise (nats)")

    def _draw_growth(self, ax: "Axes") -> None:
        step = 1 + len(self._times) // MAX_DOTS
        ax.plot(self._times[::step], self._history["count"].to_numpy()[::step], color=charts.ACCENT)
        ax.set(xlabel="row", ylabel=f"mean number of {self.unit}")
        ax.set_ylim(bottom=0)


def _whole_numbers() -> Any:
    from matplotlib.ticker import MaxNLocator

    return MaxNLocator(integer=True, steps=[1, 2, 5, 10])


class StreamingMixtureAnswer(StreamAnswer[StreamingMixtureResult]):
    title = "Clusters in a stream"
    unit, noun = "clusters", "cluster"

    def _said(self) -> pd.Series:
        return self._history["cluster"].reset_index(drop=True)

    def details(self) -> dict[str, Any]:
        return {"likelihood": repr(self.result.likelihood)} | super().details()

    def _rows(self) -> pd.DataFrame:
        return self._history.assign(cluster_now=self.result.labels)

    def tables(self) -> list[Table]:
        profiles = Table("profiles", "Means and shares", self.result.components, on_page=False)
        return [*super().tables(), profiles]

    def figures(self) -> list[Figure]:
        about = "Red is above the average of all rows, and blue below, in standard units."
        size = (8.0, 2.0 + 0.24 * min(self.count(), MAX_SHOWN))
        *wide, growth = super().figures()
        return [
            *wide,
            Figure("profiles", "What marks each cluster", self._draw_marks, about, size),
            growth,
        ]

    def _draw_marks(self, ax: "Axes") -> None:
        contrasts = self.result.contrasts.loc[self.result.summary.index[:MAX_SHOWN]]
        strongest = np.argsort(-contrasts.abs().max().to_numpy())[:MAX_PROFILE_COLUMNS]
        shown = contrasts.iloc[:, np.sort(strongest)]
        rows = [f"cluster {self.label(k)}" for k in shown.index]
        charts.heatmap(ax, shown, rows=rows, columns=list(shown), label="contrast", diverging=True)


class StreamingFeaturesAnswer(StreamAnswer[StreamingFeaturesResult]):
    title = "Features in a stream"
    unit, noun = "features", "feature"

    @cached_property
    def _labels(self) -> list[str]:
        return [f"feature_{self.label(name)}" for name in self.result.names]

    def _said(self) -> pd.Series:
        return self._history["features"].reset_index(drop=True).explode().dropna().astype(int)

    def headline(self) -> str:
        noise = noise_text("row", len(self.result.loadings), number_text(self.result.sigma_x))
        return f"{super().headline()} {noise}"

    def remarks(self) -> list[str]:
        most = self.result.max_features
        many = Message(
            "So many features usually mean that the rows are not sums of a few parts, or that the ",
            *("columns' units differ (", Option("standardise", True)),
            f"). A filter holds {most} at most.",
            code="many_features",
        )
        is_many = self.count() > min(max(10, self.shape()[1] / 2), most - 9)
        return [*[many] * is_many, *super().remarks()]

    def _rows(self) -> pd.DataFrame:
        now = dict(zip(self._labels, self.result.features.T.astype(int), strict=True))
        return self._history.assign(**now)

    def tables(self) -> list[Table]:
        effects = dict(zip(self._labels, self.result.components, strict=True))
        effects |= {f"dimension_{k}": image for k, image in enumerate(self.result.loadings)}
        index = pd.Index(self.result.schema.used_names, name="column")
        frame = pd.DataFrame({"background": self.result.background} | effects, index)
        return [*super().tables(), Table("components", "What each adds", frame, on_page=False)]

    def figures(self) -> list[Figure]:
        r, shown = self.result, self.result.summary.index[:MAX_SHOWN]
        images = r.components[np.searchsorted(r.names, shown)]
        titles = [f"feature {name}" for name in shown]
        parts = [self._images("components", "What each feature adds", titles, images)]
        if len(loadings := r.loadings[:MAX_DIMENSIONS]):
            titles = [f"dimension {k}" for k in range(len(loadings))]
            parts.append(self._images("loadings", "What varies continuously", titles, loadings))
        *wide, growth = super().figures()
        return [*wide, *parts, growth]

    def _images(self, name: str, title: str, labels: list[str], images: np.ndarray) -> Figure:
        """As pictures, or for a table as a heat map."""
        shape, columns = self.result.schema.image_shape, self.result.schema.used_names
        if shape is None or not labels:
            return Figure(
                name,
                title,
                lambda ax: charts.heatmap(
                    ax, images, rows=labels, columns=columns, label="", diverging=True
                ),
                size=(9.0, 2.0 + 0.24 * len(labels)),
            )

        def draw(ax: "Axes") -> None:
            pictures = (signed_picture(image.reshape(shape)) for image in images)
            draw_pictures(ax, dict(zip(labels, pictures, strict=True)))

        return Figure(name, title, draw, size=pictures_size(len(labels), shape))
