"""Cross-validation: predict each pair from a chain that never saw it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.models.features.similarity.sampler import AdditiveSampler
from latentia.models.features.similarity.summaries import mean_fit

MAX_SWEEPS = 200
MIN_FOLDS = 5
EFFORT = 2500  # folds times pairs: a small matrix cannot spare many pairs at once


def _fresh_fit(sampler: AdditiveSampler, rng: Generator, n_sweeps: int) -> NDArray[np.float64]:
    chain, warm_up = sampler.open(sampler.start(rng, 0), rng), n_sweeps // 2
    draws = []
    for sweep in range(n_sweeps):
        chain.sweep(min(1.0, sweep / warm_up) if warm_up else 1.0)
        if sweep >= warm_up:
            draws.append(chain.draw())
    return mean_fit(draws)


def held_out_predictions(
    sampler: AdditiveSampler, rng: Generator, n_sweeps: int, n_threads: int
) -> NDArray[np.float64]:
    """Each fold starts from nothing: a start from the full fit would know the answers."""
    similarities = sampler.similarities
    pairs = rng.permutation(np.argwhere(np.triu(~np.isnan(similarities), 1)))
    folds = np.array_split(pairs, min(len(pairs), max(MIN_FOLDS, EFFORT // len(pairs))))
    n_sweeps = min(MAX_SWEEPS, max(n_sweeps, min(20, EFFORT // len(pairs))))
    predicted = np.full_like(similarities, np.nan)

    def predict(fold: NDArray[np.int64], rng: Generator) -> None:
        i, j = fold.T
        rest = similarities.copy()
        rest[i, j] = rest[j, i] = np.nan
        blind = replace(sampler, similarities=rest, tempered=False)
        predicted[i, j] = predicted[j, i] = _fresh_fit(blind, rng, n_sweeps)[i, j]

    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(predict, folds, rng.spawn(len(folds))))
    return predicted


def beats_the_mean(similarities: NDArray[np.float64], predicted: NDArray[np.float64]) -> bool:
    """Are the squared errors smaller than the mean's, by more than one standard error?"""
    seen = np.triu(~np.isnan(similarities), 1)
    values = similarities[seen]
    gains = ((values - values.mean()) ** 2 - (values - predicted[seen]) ** 2) / values.var()
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
