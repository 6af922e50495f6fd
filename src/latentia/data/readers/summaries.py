"""Closing rows of means, deviations and totals, which are no rows of the data."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MAX_ROWS, MIN_ROWS_ABOVE = 6, 8
_SURE = re.compile(
    r"(?:(?:grand|column|overall|sample|arithmetic) )?(?:totals?|sum|means?|averages?|avg|median)"
    r"|st(?:an)?d(?:ard)?[. _]*(?:dev(?:iation)?|err(?:or)?)(?:\.[sp])?|stdev(?:\.?[sp])?|variance"
    r"|summe|gesamt|mittelwert|durchschnitt|standardabweichung|moyenne|médiane|écart[- ]type"
    r"|promedio|média|mediana|desviación.*|desvio.*|gemiddelde|totaal|totale"
)
# Each of these may also be a name, a code or an answer.
_DOUBTFUL = re.compile(
    r"[mn]|s\.?d|s\.?e\.?m?|std|var|mdn|min(?:imum)?|max(?:imum)?|count|mode|range|media|valid n"
    r"|skew(?:ness)?|kurtosis|cv|iqr|q[13]|[257][05]%"
)


def _plain(label: str) -> str:
    return label.strip(" :.=*").lower()


def names_a_statistic(label: str) -> bool:
    """Whether a cell could head a closing row."""
    return len(label) < 40 and any(p.fullmatch(_plain(label)) for p in (_SURE, _DOUBTFUL))


def are_summaries(labels: list[str]) -> bool:
    """Whether the last rows' labels leave no doubt. A lone "SD" may be South Dakota."""
    distinct = {*map(_plain, labels)}
    return len(distinct) > 1 or any(map(_SURE.fullmatch, distinct))


def n_computed_rows(frame: pd.DataFrame) -> int:
    """How many last rows, whatever their labels, are statistics of the rows above them.

    One of them must be the means or the sums of two columns or more, and hold a new value.
    """
    columns = [cells for _, cells in frame.iloc[:, :50].items() if cells.dtype.kind in "iuf"]
    for n_rows in range(min(MAX_ROWS, len(frame) - MIN_ROWS_ABOVE), 0, -1):
        fits = np.ones((n_rows, 9), dtype=bool)  # each row against each statistic
        n_compared, is_new = 0, False
        for cells in columns:
            numbers = cells.to_numpy(np.float64, na_value=np.nan)
            above, last = numbers[:-n_rows], numbers[-n_rows:]
            above = above[np.isfinite(above)]
            if np.isnan(last).any() or len(above) < 2:
                continue
            if not _match(last, [above.mean(), above.sum()]).any():
                fits[:] = False
                break
            fits &= _match(last, _statistics(above))
            n_compared += bool(np.ptp(above))
            is_new |= not np.isin(last, above).all()
        if n_compared > 1 and is_new and fits[:, :2].any() and fits.any(axis=1).all():
            return n_rows
    return 0


def _statistics(x: NDArray[np.float64]) -> list[float]:
    spreads = [x.std(), x.std(ddof=1), x.var(ddof=1)]
    return [x.mean(), x.sum(), *spreads, *np.percentile(x, [0, 50, 100]), len(x)]


def _match(values: NDArray[np.float64], statistics: list[float]) -> NDArray[np.bool_]:
    """(values, statistics): whether the value is the statistic, rounded to one decimal or more."""
    rounded = np.array([np.round(statistics, decimals) for decimals in range(1, 10)])
    return np.isclose(values[:, None, None], rounded, rtol=1e-9, atol=0).any(axis=1)
