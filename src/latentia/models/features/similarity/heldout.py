"""Cross-validation: predict each pair from a chain that never saw it."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from threading import Event

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.inference.halting import out_of_time
from latentia.models.features.similarity.sampler import AdditiveSampler
from latentia.models.features.similarity.summaries import mean_fit, r_squared

MIN_SWEEPS, MAX_SWEEPS = 20, 200
GRACE_SECONDS = 1.0  # after a cut, in which a small matrix is still tested whole
MIN_FOLDS = 5
MIN_TESTED = 50  # pairs, for a test that was cut short to count
EFFORT = 2500  # folds times pairs: a small matrix cannot spare many pairs at once


def _fresh_fit(
    sampler: AdditiveSampler, rng: Generator, n_sweeps: int, is_stopped: Callable[[], bool]
) -> NDArray[np.float64] | None:
    chain, warm_up = sampler.open(sampler.start(rng, 0), rng), n_sweeps // 2
    draws = []
    for sweep in range(n_sweeps):
        if is_stopped():
            return None
        chain.sweep(min(1.0, sweep / warm_up))
        if sweep >= warm_up:
            draws.append(chain.draw())
    return mean_fit(draws)


def held_out_predictions(
    sampler: AdditiveSampler, rng: Generator, n_sweeps: int, n_threads: int
) -> NDArray[np.float64]:
    """Each fold starts from nothing: a start from the full fit would know the answers.

    Out of time, the pairs of the folds that did not finish stay NaN.
    """
    similarities = sampler.similarities
    pairs = rng.permutation(np.argwhere(np.triu(~np.isnan(similarities), 1)))
    folds = np.array_split(pairs, min(len(pairs), max(MIN_FOLDS, EFFORT // len(pairs))))
    n_sweeps = min(max(n_sweeps, MIN_SWEEPS), MAX_SWEEPS)
    predicted, stop = np.full_like(similarities, np.nan), Event()

    def predict(fold: NDArray[np.int64], rng: Generator) -> None:
        i, j = fold.T
        rest = similarities.copy()
        rest[i, j] = rest[j, i] = np.nan
        blind = replace(sampler, similarities=rest, tempered=False)
        if (fit := _fresh_fit(blind, rng, n_sweeps, stop.is_set)) is not None:
            predicted[i, j] = predicted[j, i] = fit[i, j]

    with ThreadPoolExecutor(n_threads) as pool:
        try:
            tasks = [
                pool.submit(predict, *job) for job in zip(folds, rng.spawn(len(folds)), strict=True)
            ]
            while wait(tasks, timeout=0.1).not_done and not out_of_time():
                pass
            wait(tasks, timeout=GRACE_SECONDS)
        finally:
            stop.set()
    for task in tasks:
        task.result()
    return predicted


def judge_held_out(
    similarities: NDArray[np.float64], predicted: NDArray[np.float64]
) -> tuple[float, bool | None]:
    """The r², and whether the squared errors are smaller than the mean's by a standard error.

    That is None if the test was cut short, and the pairs that it reached do not settle it.
    """
    seen = np.triu(~np.isnan(similarities), 1)
    values, errors = similarities[seen], (similarities - predicted)[seen]
    tested = ~np.isnan(errors)
    if not tested.any():
        return math.nan, None
    gains = ((values - values.mean()) ** 2 - errors**2)[tested] / values.var()
    beats = bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
    if tested.all():
        return r_squared(similarities, predicted), beats
    is_settled = beats and tested.sum() >= MIN_TESTED
    return (float(gains.mean()), True) if is_settled else (math.nan, None)
