"""A posterior predictive check: the cells' distribution, and the columns' correlations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.inference.summaries import spaced, spaced_indices
from latentia.models.features.linear.predict import Explanation, Predictor
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import Units
from latentia.results.features import FitCheck

MAX_ROWS, MAX_COLUMNS, MAX_DRAWS = 1000, 40, 8
EDGES = np.linspace(-4.0, 4.0, 33)


def _correlations(x: Matrix) -> Vector:
    """Of each pair of columns' ranks, so that no row with a strong new feature decides them."""
    matrix = pd.DataFrame(x).rank().corr().fillna(0.0).to_numpy()
    return matrix[np.triu_indices(len(matrix), 1)]


def _checked_columns(units: Units, e: Explanation) -> NDArray[np.int64]:
    """Of many, half are evenly spaced and half follow the features, which most pixels lack."""
    columns = np.flatnonzero(units.spreads > 0 if units.spreads.any() else units.steps)
    if len(columns) <= MAX_COLUMNS:
        return columns
    signal = e.rates @ np.square(e.images[1:, columns] / e.relative_noise[columns])
    running, half = np.cumsum(signal + 1e-12), MAX_COLUMNS // 2
    telling = np.searchsorted(running, running[-1] * (np.arange(half) + 0.5) / half)
    return columns[np.union1d(telling, spaced_indices(len(columns), half))]


def check_fit(X: NDArray[Any], units: Units, draws: Sequence[Explanation]) -> FitCheck:
    columns = _checked_columns(units, draws[0])
    real = X[np.ix_(spaced_indices(len(X), MAX_ROWS), columns)] - units.centre[columns]
    real /= units.steps[columns]
    narrow = [
        e._replace(
            images=e.images[:, columns],
            noise=e.relative_noise[columns],
            loadings=e.shared[:, columns],
        )
        for e in spaced(draws, MAX_DRAWS)
    ]
    ones = np.ones(len(columns))
    predictor = Predictor(narrow, Units(0 * ones, ones, 1.0, ones))
    simulated = predictor.sample(np.random.default_rng(0), MAX_ROWS, np.nan * ones)
    known = np.ma.masked_invalid(real)
    mean, sd = known.mean(axis=0).filled(0.0), known.std(axis=0).filled(0.0)
    densities = []
    for x in (real, simulated):
        scores = ((x - mean) / np.where(sd > 0, sd, 1.0))[~np.isnan(x)]
        densities.append(np.histogram(scores, EDGES)[0] / (max(len(scores), 1) * np.diff(EDGES)))
    return FitCheck(EDGES, np.array(densities), np.array([*map(_correlations, (real, simulated))]))
