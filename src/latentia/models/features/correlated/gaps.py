"""The exact move on rows with gaps, whose scores are known only up to a normal error."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.variates import shuffle
from latentia.models.features.buffet import log_shared_odds
from latentia.models.features.correlated.state import CorrelatedState
from latentia.models.features.linear.new_rows import Stack
from latentia.models.features.linear.row_moves import RowFit, RowSlope, draw_level
from latentia.models.features.linear.statistics import BETA, LinearStatistics, Matrix, dot
from latentia.models.features.linear.units import blocks


@kernel(allocates=False)
def _redraw_values(
    rng: Generator,
    s: LinearStatistics,
    values: Matrix,
    rows: NDArray[np.int64],
    likeness: Stack,
    pulls: Matrix,
    w: NDArray[np.float64],
) -> None:
    """Gibbs on these rows' shared features, under the likelihood exp(pull'w - w'likeness w/2)."""
    n, k = values.shape[1], s.used[0]
    for r in range(len(rows)):
        i = rows[r]
        for j in range(k):
            w[j], s.order[j] = values[j, i], j
        shuffle(rng, s.order, k)
        for j in s.order[:k]:
            others = s.sizes[j] - (w[j] != 0.0)
            if j >= s.first and others > 0:
                pull = pulls[r, j] - dot(likeness[r, j], w, k)
                slope = RowSlope(pull, likeness[r, j, j], 0.0, 0.0)
                log_odds = log_shared_odds(others, n, s.hyper[BETA])
                w[j] = draw_level(rng, RowFit(0.0, 1.0, 0.0), slope, w[j], log_odds, s.n_levels)
                values[j, i], s.sizes[j] = w[j], others + (w[j] != 0.0)


def redraw_incomplete_rows(rng: Generator, p: CorrelatedState) -> None:
    """Draw A; then each such row's features, with its true scores summed out; then those scores.

    Given the true scores, a row could never change a feature whose cells it lacks.
    """
    scores, k, count = p.model.scores, p.s.used[0], len(p.root)
    mean, noise = p.score_images(), rng.standard_normal((k, count))
    images = mean + np.linalg.solve(np.tril(p.s.factor[:k, :k]).T, noise) @ p.root.T
    covariance = p.root @ p.root.T
    for part in blocks(len(scores.incomplete), (count + k) ** 2):
        rows, errors = scores.incomplete[part], scores.errors(part)
        seen = scores.values[rows]
        # Matheron's rule: a draw from the prior is moved by what its own made-up error misses.
        shared = rng.standard_normal(seen.shape) @ p.root.T
        made_up = (scores.error_roots[part] @ rng.standard_normal((*seen.shape, 1)))[..., 0]
        sides = [
            np.broadcast_to(images.T, (len(rows), count, k)),
            (seen - shared - made_up)[..., None],
        ]
        solved = np.linalg.solve(covariance + errors, np.concatenate(sides, axis=2))
        weighed, missed = solved[..., :k], solved[..., k]
        pulls = np.einsum("rq,rqk->rk", seen, weighed)
        _redraw_values(rng, p.s, p.c.values, rows, images @ weighed, pulls, p.c.w)
        values = p.c.values[:k, rows].T
        missed = missed - np.einsum("rqk,rk->rq", weighed, values)
        p.y[rows] = values @ images + shared + missed @ covariance
    p.load(p.values.copy(), p.scales.copy())
    p.whiten(p.root)
