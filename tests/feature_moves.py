"""A test for a move that cannot reach every state, and so has no Geweke chain of its own."""

import numpy as np
from exactness import LIMIT


def assert_keeps_the_joint(rng, draw_chain, move, statistics, n=2000, repeats=8):
    """A state drawn with its data is a draw from its posterior. After the move it must still be.

    Each statistic is compared before and after, pair by pair. `move(rng, chain)` works in place.
    """
    changes = []
    for _ in range(n):
        chain = draw_chain(rng)
        before = statistics(chain)
        for _ in range(repeats):
            move(rng, chain)
        changes.append([value - before[name] for name, value in statistics(chain).items()])
    changes = np.array(changes, dtype=float)
    moved = (np.abs(changes) > 1e-9).any(axis=1).mean()
    assert moved > 0.05, f"only {moved:.1%} of the states moved: the test has no power"
    for name, change in zip(before, changes.T, strict=True):
        error = change.std() / np.sqrt(n)
        assert abs(change.mean()) <= LIMIT * error + 1e-9, (
            f"{name} drifts by {change.mean():.4f} ± {error:.4f}"
        )


def as_sets(matrix):
    """The columns' members, in no order."""
    return sorted(tuple(np.flatnonzero(column)) for column in np.asarray(matrix).T)
