"""For a start: sweep until the clusters stand still."""

import numpy as np

from latentia.likelihoods.protocol import Labels
from latentia.models.mixture.chain.collapsed import CollapsedChain

STAGES = ((30, 3), (20, 2), (6, 1))  # the most sweeps, and the still ones that end the stage
STILL_ROWS, STILL_SHARE = 2, 0.03


def _is_still(chain: CollapsedChain, labels: Labels) -> bool:
    """Whether each cluster has gained and lost only a few rows since the chain had these labels."""
    sizes, moved = chain.restaurant.sizes, labels != chain.labels
    changes = np.bincount(np.append(labels[moved], chain.labels[moved]), minlength=len(sizes))
    return len(changes) == len(sizes) and bool((changes <= STILL_ROWS + STILL_SHARE * sizes).all())


def is_still_after_splits(chain: CollapsedChain) -> bool:
    """Try to split each cluster, and sweep."""
    labels = chain.labels.copy()
    if chain.restaurant.model.split_merge:
        chain.try_splitting_each()
    chain.sweep(1.0)
    return _is_still(chain, labels)


def settle(chain: CollapsedChain, most: int, patience: int, is_still: bool) -> bool:
    """Where clusters are clear-cut, further sweeps would change nothing. Returns if they are."""
    still_sweeps = 0
    for _ in range(most):
        if is_still:
            is_still = is_still_after_splits(chain)
            still_sweeps = still_sweeps + 1 if is_still else 0
            if still_sweeps == patience:
                break
        else:
            labels = chain.labels.copy()
            chain.sweep(0.0)
            is_still = _is_still(chain, labels)
    return is_still
