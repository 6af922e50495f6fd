"""What reviewers ask of a mixture: the table over the number of groups, and what it fits worst."""

import pandas as pd

from latentia.inference.misfit import CLEAR
from latentia.report.answer import Table
from latentia.report.words import listed

MAX_PAIRS, MAX_NAMED = 10, 3
SHORT_NAMES = {
    "held_out": "held out",
    "standard_error": "error",
    "behind_best": "behind best",
    "behind_error": "its error",
    "smallest_share": "smallest",
}


def comparison_table(comparison: pd.DataFrame) -> Table:
    about = (
        "Held out is the mean log density of rows that a fit has not seen: a number that is behind "
        "the best by under two errors fits as well. Entropy is 1 if all rows are sure. Replication "
        "is 1 if two halves of the rows give the same groups, and 0 if they agree only by chance."
    )
    return Table("comparison", "How many groups?", comparison, about, leads=True)


def misfit_table(pairs: pd.DataFrame) -> Table:
    about = (
        "Correlations of ranks in the data, and in rows simulated from the model. The residual is "
        f"their difference in standard errors: beyond {CLEAR:g}, the model misses something."
    )
    return Table("misfit", "The pairs of columns that fit worst", pairs[:MAX_PAIRS], about)


def worst_pairs(pairs: pd.DataFrame) -> str:
    clear = pairs[pairs["residual"].abs() > CLEAR]
    if clear.empty:
        return "No pair of columns clearly goes together otherwise than the model says."
    named = [
        f"{pair.first} with {pair.second} ({pair.data:+.2f} against {pair.model:+.2f})"
        for pair in clear[:MAX_NAMED].itertuples()
    ]
    return f"The correlations that the model misses most are {listed(named)}."
