"""If data come from the prior, the truth's rank among the posterior's draws is uniform.

A model's module has a `TITLE`, a number of `REPLICATES`, a docstring that states the setting for
the manual, and

    replicate(rng) -> {name: (true value, the posterior's draws of it, in order)}

which draws hyperparameters, structure and data from the model's own priors, and fits the data.
Where a prior is scaled to the data, the module fixes that scale, as a prior may not see the data.
"""

from collections import defaultdict
from types import ModuleType

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import stats

DRAWS = 9  # spread over the run, so as to be nearly independent
BINS = DRAWS + 1


def rank(rng: Generator, truth: float, draws: ArrayLike) -> int:
    """From 0 to DRAWS. Ties, as of counts, are broken at random."""
    values = np.asarray(draws, dtype=np.float64)
    if len(values) < DRAWS:
        raise ValueError(f"Calibration needs {DRAWS} draws, not {len(values)}.")
    values = values[np.linspace(0, len(values) - 1, DRAWS).round().astype(int)]
    return int((values < truth).sum() + rng.integers((values == truth).sum() + 1))


def rank_counts(model: ModuleType, replicates: int, seed: int) -> dict[str, NDArray[np.int64]]:
    ranks = defaultdict(list)
    for rng in np.random.default_rng(seed).spawn(replicates):
        for name, (truth, draws) in model.replicate(rng).items():
            ranks[name].append(rank(rng, truth, draws))
    return {name: np.bincount(found, minlength=BINS) for name, found in ranks.items()}


def p_value(counts: NDArray[np.int64]) -> float:
    """Pearson's test of uniform ranks."""
    return float(stats.chisquare(counts).pvalue)
