"""Intervals for the parts' shares and profiles, by Rubin's (1987) rules.

Each draw deals the rows to the parts. The variance of an estimate is what it would be if the parts
were known, plus its variance over the draws.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.inference.three_step import COLUMNS, intervals
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Part, Rows
from latentia.models.mixture.answer.measures import Measures
from latentia.models.mixture.answer.placing import Compact
from latentia.models.mixture.answer.profiles import members_by_chunk, profile_sums

SHARE_OF_ROWS = "(rows)"  # in the place of a column's name
MAX_CELLS = 2_000_000  # of the sums for a batch of draws


def _squares(part: Part, x: Floats, members: sparse.csr_array) -> list[Floats]:
    """The weighted sums of y^2, y n, n^2 and n, where a row has y out of n.

    For counts, n is the row's total. For other cells it is 1, and 0 in a gap.
    """
    sums, squares, n = part.profile(x, members)
    if not part.is_sparse:
        return [squares, sums, n, n]
    counts = sparse.csr_array(x[:, : part.width], copy=True)
    counts.data = np.nan_to_num(counts.data)
    products, _, squared_totals = part.profile(x, members.multiply(counts.sum(axis=1)).tocsr())
    return [(members @ counts.power(2)).toarray(), products, squared_totals, n]


def _means(measures: Measures, sums: Floats) -> Floats:
    return measures.of(sums[0]) / sums[2][:, measures.firsts]


def _between_draws(by_draw: Floats) -> Floats:
    return (1 + 1 / len(by_draw)) * np.ma.masked_invalid(by_draw).var(axis=0, ddof=1).filled(0.0)


def _means_by_draw(
    measures: Measures, rows: Rows, sampled: Compact, k: int, weights: Floats
) -> Floats:
    """(draws, parts, measures). The parts of a batch of draws are summed in one pass."""
    found, size = [], max(1, MAX_CELLS // (k * len(measures.each)))
    for first in range(0, len(sampled), size):
        batch = sampled[first : first + size]
        n_parts = k * len(batch)
        apart = k * np.arange(len(batch), dtype=np.int32)[:, None]
        labels = np.where(batch < k, batch + apart, n_parts)
        sums = profile_sums(measures.layout, rows, labels, n_parts, weights)
        found.append(_means(measures, sums).reshape(len(batch), k, -1))
    return np.concatenate(found)


def _of_measures(
    measures: Measures, rows: Rows, sampled: Compact, k: int, weights: Floats
) -> Floats:
    """(estimate, lower and upper; parts; measures)."""
    layout, firsts = measures.layout, measures.firsts
    sums = profile_sums(layout, rows, sampled, k, weights)
    squares = np.zeros((4, *sums.shape[1:]))
    for chunk, members in members_by_chunk(layout, rows, sampled, k, weights**2):
        each = [_squares(part, x, members) for part, x in layout.split(chunk)]
        squares += np.concatenate(each, axis=2)
    yy, yn, nn, n = squares
    mean, total = _means(measures, sums), sums[2][:, firsts]
    residuals = measures.of(yy, 2) - 2 * mean * measures.of(yn) + mean**2 * nn[:, firsts]
    variance = residuals.clip(min=0) / total**2
    variance += _between_draws(_means_by_draw(measures, rows, sampled, k, weights))
    as_shares, as_means = (
        intervals(mean, variance, total**2 / n[:, firsts], s) for s in (True, False)
    )
    figures = np.where([measure.is_share for measure in measures.each], as_shares, as_means)
    return np.array([*map(measures.in_units, figures)])


def _of_shares(shares: Floats, sampled: Compact, weights: Floats) -> list[Floats]:
    by_draw = np.array([np.bincount(labels, weights, len(shares)) for labels in sampled])
    size = np.full(len(shares), weights.sum() ** 2 / (weights**2).sum())
    if len(shares) == 1:
        return [shares] * 3
    variance = shares * (1 - shares) / size + _between_draws(by_draw / weights.sum())
    return intervals(shares, variance, size, is_share=True)


@np.errstate(divide="ignore", invalid="ignore")
def profiles_with_intervals(
    layout: Layout,
    rows: Rows,
    sampled: Compact,
    outliers: Ints,
    shares: Floats,
    weights: Floats | None,
) -> pd.DataFrame:
    """A line for each part's share of the rows, and then for each measure and part.

    `sampled` has each row's part in each draw. The `outliers` count only in the shares.
    """
    measures, k = Measures(layout), len(shares)
    weights = np.ones(sampled.shape[1]) if weights is None else weights
    of_shares = zip(range(k), *_of_shares(shares, sampled, weights), strict=True)
    lines = [(part, SHARE_OF_ROWS, "share", *figures) for part, *figures in of_shares]
    inliers = sampled.copy()
    inliers[:, outliers] = k
    figures = _of_measures(measures, rows, inliers, k, weights)
    for m, measure in sorted(enumerate(measures.each), key=lambda pair: pair[1].position):
        column = layout.schema.names[measure.position]
        lines += [(part, column, measure.value, *figures[:, part, m]) for part in range(k)]
    return pd.DataFrame(lines, columns=COLUMNS)
