"""The answer of `AdditiveClustering` for a matrix: how well the features fit and predict it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from latentia.report.answer import Figure
from latentia.report.answers.similarity import SimilarityAnswer
from latentia.report.charts import ACCENT, FAINT, PALETTE
from latentia.report.words import counted
from latentia.results.similarity import MatrixResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 2000
SIMULATED_PAIRS = 20_000


class MatrixAnswer(SimilarityAnswer[MatrixResult]):
    def headline(self) -> str:
        result, items = self.result, counted(self.shape()[0], "item")
        if result.found is False:
            return (
                f"Nothing was found: no features of these {items} predict held-out pairs "
                f"better than the mean does (r² {result.held_out_r2:z.2f})."
            )
        if result.found is None:
            return f"Among {items}, {self._probable()} There was no time to test them."
        return (
            f"Shared features predict {result.held_out_r2:.0%} of the variance in held-out "
            f"similarities of {items}. {self._probable()}"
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
        return [fit + constant * bool(result.options["constant"]), *super().remarks()]

    def details(self) -> dict[str, object]:
        figures = ("sigma", "constant", "r2", "best_r2", "held_out_r2")
        return {name: getattr(self.result, name) for name in figures} | super().details()

    def _pair_values(self) -> dict[str, NDArray[np.float64]]:
        matrices = {name: getattr(self.result, name) for name in ("observed", "fitted", "held_out")}
        return {name: matrix for name, matrix in matrices.items() if matrix is not None}

    def figures(self) -> list[Figure]:
        if self.result.observed is None:
            return super().figures()
        fit = "Held-out pairs were predicted by chains that never saw them: that is the fair test."
        simulated = (
            "Matrices simulated from the model beside the real one. If it fits, the histograms "
            "agree. Too large a sigma makes the simulated one wider."
        )
        return [
            *super().figures(),
            Figure("fit", "Fitted against observed", self._draw_fit, fit, (5.0, 4.0)),
            Figure("simulated", "Does the model fit?", self._draw_simulated, simulated, (9.0, 2.8)),
        ]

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
