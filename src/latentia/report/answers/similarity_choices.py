"""The answer of `AdditiveClustering` for triplets: how well the features predict choices."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.report.answer import Figure
from latentia.report.answers.similarity import SimilarityAnswer
from latentia.report.charts import ACCENT, FAINT
from latentia.report.words import counted
from latentia.results.similarity import ChoiceResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BINS, MIN_PER_BIN = 15, 50


class ChoiceAnswer(SimilarityAnswer[ChoiceResult]):
    @cached_property
    def _tested(self) -> NDArray[np.float64]:
        return self.result.held_out[~np.isnan(self.result.held_out[:, 0])]

    def headline(self) -> str:
        result, items = self.result, counted(self.shape()[0], "item")
        if result.found is None:
            return f"Among {items}, {self._probable()} There was no time to test them."
        if not result.found:
            return (
                f"Nothing was found: no features of these {items} predict held-out choices "
                "better than a guess does."
            )
        return (
            f"Shared features predict {result.held_out_accuracy:.0%} of held-out choices among "
            f"{items}, where a guess gets {1 / result.held_out.shape[1]:.0%}. {self._probable()}"
        )

    def remarks(self) -> list[str]:
        tested = f"{len(self._tested):,} of the {counted(len(self.result.held_out), 'choice')}"
        test = f"{tested} were predicted by chains that never saw their triplets."
        if self.result.found is False:
            return [test]
        weights = (
            "Sharing a feature adds its weight to the log odds that a pair is judged most alike."
        )
        return [weights, test, *super().remarks()]

    def details(self) -> dict[str, object]:
        n_trials, n_offered = self.result.held_out.shape
        return {
            "task": "odd-one-out" if n_offered == 3 else "triplets",
            "n_trials": n_trials,
            "held_out_accuracy": self.result.held_out_accuracy,
            **super().details(),
        }

    def figures(self) -> list[Figure]:
        caption = (
            "Possible answers to held-out trials, grouped by the probability that the model gave "
            "them. If its probabilities can be trusted, the points lie along the line."
        )
        fit = Figure("fit", "Predicted against observed", self._draw_fit, caption, (5.0, 4.0))
        return [*super().figures(), *[fit] * bool(len(self._tested))]

    def _draw_fit(self, ax: "Axes") -> None:
        chances = self._tested
        is_given = np.broadcast_to(np.arange(chances.shape[1]) == 0, chances.shape)
        answers = pd.DataFrame({"chance": chances.ravel(), "given": is_given.ravel()})
        n_bins = int(np.clip(len(answers) // MIN_PER_BIN, 1, MAX_BINS))
        means = answers.groupby(answers["chance"].rank(pct=True).mul(n_bins).pipe(np.ceil)).mean()
        ax.axline((0, 0), slope=1, color=FAINT, zorder=0)
        ax.scatter(means["chance"], means["given"], s=24, color=ACCENT)
        ax.set(xlabel="predicted probability", ylabel="share chosen", xlim=(0, 1), ylim=(0, 1))
