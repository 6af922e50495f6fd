"""What a table's values say about each ordered column: its view, and whether it stands alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtri, ndtri

from latentia.data.column_kinds import COUNT, FEW_VALUES, NUMBER, ORDINAL, YES_NO
from latentia.data.typed_columns import TypedColumn, TypedColumns
from latentia.likelihoods.latent.views import View, is_crowded, view_of_amount, view_of_rating, warp
from latentia.likelihoods.protocol import Floats

MAX_ROWS = 4000  # that a test looks at
MIN_INSIDE = 0.1
LEVEL = 0.01  # of each test


class OrderedColumn(NamedTuple):
    position: int
    view: View
    kind: str


def ordered_columns(
    typed: TypedColumns, columns: list[int]
) -> tuple[list[OrderedColumn], list[OrderedColumn]]:
    """Those that share a covariance, and those that stand alone.

    A column stands alone if under a tenth of its cells have a value that is not a point mass, or if
    it has one mode and is unrelated to every other column, although others are related. The shape
    of such a column is no reason to make clusters, so it is given normal scores.
    """
    found = []
    ranks = _ranks(typed, columns)
    related = are_related(typed, columns)
    for a, j in enumerate(columns):
        seen, kind = typed[j].seen, typed[j].stated_kind
        if (
            kind == ORDINAL
            or typed[j].in_words
            or (kind in (None, YES_NO) and has_few_values(seen))
        ):
            view = view_of_rating(seen)
        else:
            masses = [_is_point_mass(side * (ranks - 0.5), a) for side in (1, -1)]
            view = view_of_amount(seen, masses, is_count=kind == COUNT)
        is_idle = related.any() and not related[a] and not _has_modes(view, seen)
        if is_idle and view.learns_power:
            view = view_of_amount(seen, is_count=kind == COUNT, is_ranked=True)
        n_inside = view.sides[0] if len(view.sides) else len(seen)
        stands_alone = is_idle or n_inside < MIN_INSIDE * typed.n_rows
        found.append((OrderedColumn(j, view, _kind_in_schema(typed[j], view)), stands_alone))
    return [c for c, alone in found if not alone], [c for c, alone in found if alone]


def _kind_in_schema(column: TypedColumn, view: View) -> str:
    if column.in_words:
        return ORDINAL
    is_answer = len(view.levels) == 2 or not column.is_numeric
    return YES_NO if is_answer and column.is_yes_no else NUMBER


def _ranks(typed: TypedColumns, columns: list[int]) -> Floats:
    x = np.column_stack([typed[j].values[:: 1 + typed.n_rows // MAX_ROWS] for j in columns])
    return pd.DataFrame(x).rank(pct=True).to_numpy()


def _is_point_mass(ranks: Floats, a: int) -> bool | None:
    """Whether rows at column a's least value are set apart, or only lower than all the others.

    If they are lower, the other columns say so. None if those cannot tell.
    """
    ranks = ranks[~np.isnan(ranks[:, a])]
    tested, others = ranks[:, a], np.nan_to_num(np.delete(ranks, a, axis=1))
    if not is_crowded(np.unique(tested, return_counts=True)[1]) or not others.size:
        return None
    inside = tested > tested.min()
    others, y = others - others[inside].mean(axis=0), tested[inside] - tested[inside].mean()
    guess = others @ np.linalg.lstsq(others[inside], y, rcond=None)[0]
    explained, rest = guess[inside] @ guess[inside], np.var(y - guess[inside])
    if explained <= rest * chdtri(others.shape[1], LEVEL):
        return None
    lowest, bound = guess[inside][y <= np.quantile(y, 0.25)], guess[~inside]
    error = np.sqrt(bound.var() / len(bound) + lowest.var() / len(lowest))
    return bool(bound.mean() - lowest.mean() > 2 * error)


def has_few_values(cells: Floats) -> bool:
    """As a scale from 0 to 10 has, with three rows or more for each."""
    most = min(FEW_VALUES + 1, len(cells) / 3)
    return all(len(pd.unique(part)) <= most for part in (cells[:100], cells))  # the first is quick


def are_related(typed: TypedColumns, columns: list[int]) -> NDArray[np.bool_]:
    """Whether each column's ranks, or their distances from the middle, go with another column."""
    ranks, stride = _ranks(typed, columns), 1 + typed.n_rows // MAX_ROWS
    features = [ranks, np.abs(ranks - np.nanmean(ranks, axis=0))]
    if not typed.is_sparse:
        for j in np.setdiff1d(range(len(typed)), columns)[:100]:
            codes = pd.factorize(typed[j].categories.iloc[::stride].astype(str))[0]
            if codes.max() < 30:
                features.append(1.0 * (codes[:, None] == np.arange(codes.max() + 1)))
    every = np.hstack(features)
    every = np.nan_to_num(every - np.nanmean(every, axis=0))
    every /= np.maximum(np.linalg.norm(every, axis=0), 1e-12)
    d = len(columns)
    r = np.abs(every[:, : 2 * d].T @ every)
    r[:, : 2 * d] *= 1 - np.tile(np.eye(d), (2, 2))
    z = r.max(axis=1).reshape(2, d).max(axis=0) * np.sqrt(len(every))
    # Hochberg's (1988) step-up, or many idle columns would let a chance pair through.
    rising = np.sort(z)
    passes = rising > -ndtri(LEVEL / (4 * every.shape[1] * np.arange(1, d + 1)))
    return z >= rising[passes].min(initial=np.inf)


def _has_modes(view: View, cells: Floats) -> bool:
    """Whether some bin of the column's histogram is surely lower than bins on both sides of it."""
    y = view.numbered(cells)
    if len(view.levels):
        return False
    y = y[view.side_of(y) == 0] if len(view.sides) else y
    y = y + view.step * np.random.default_rng(0).uniform(-0.5, 0.5, len(y))
    z = warp(view.to_v(y), view.power)
    for n_bins in (6, 12, 24):
        roots = 2 * np.sqrt(
            np.histogram(z, n_bins, tuple(np.quantile(z, [0.005, 0.995])))[0] + 0.375
        )
        sides = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
        if (sides - roots).max() > 3 * np.sqrt(2):  # such roots have a variance of 1
            return True
    return False
