"""Cross-validation: predict each pair, or each choice, from a chain that never saw it."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from threading import Event

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.inference.halting import out_of_time
from latentia.inference.sampler import Draw, Sampler
from latentia.models.features.similarity.choice_sampler import ChoiceSampler
from latentia.models.features.similarity.sampler import AdditiveSampler
from latentia.models.features.similarity.summaries import mean_chances, mean_fit, r_squared

MIN_SWEEPS, MAX_SWEEPS = 20, 200
MAX_CHOICE_SWEEPS = 400  # A sweep of that sampler has one round of moves, and one replica.
GRACE_SECONDS = 1.0  # after a cut, in which a small matrix is still tested whole
MIN_FOLDS = 5
MIN_TESTED = 50  # pairs, for a test that was cut short to count
EFFORT = 2500  # folds times pairs: a small matrix cannot spare many pairs at once
ENOUGH_CHOICES = 10_000  # to know the share that is predicted to half a point


def _fresh_draws(
    sampler: Sampler, rng: Generator, n_sweeps: int, is_stopped: Callable[[], bool]
) -> list[Draw]:
    """Each fold starts from nothing, since a start from the full fit would know the answers."""
    chain, warm_up = sampler.open(sampler.start(rng, 0), rng), n_sweeps // 2
    draws = []
    for sweep in range(n_sweeps):
        if is_stopped():
            return []
        chain.sweep(min(1.0, sweep / warm_up))
        if sweep >= warm_up:
            draws.append(chain.draw())
    return draws


def _run_folds(
    folds: Sequence[NDArray[np.int64]],
    without: Callable[[NDArray[np.int64]], Sampler],
    record: Callable[[NDArray[np.int64], list[Draw]], None],
    rng: Generator,
    n_sweeps: int,
    n_threads: int,
) -> None:
    """Run the sampler `without` each fold, and `record` its draws, unless time runs out."""
    stop = Event()

    def run(fold: NDArray[np.int64], rng: Generator) -> None:
        if draws := _fresh_draws(without(fold), rng, max(n_sweeps, MIN_SWEEPS), stop.is_set):
            record(fold, draws)

    with ThreadPoolExecutor(n_threads) as pool:
        try:
            tasks = [
                pool.submit(run, *job) for job in zip(folds, rng.spawn(len(folds)), strict=True)
            ]
            while wait(tasks, timeout=0.1).not_done and not out_of_time():
                pass
            wait(tasks, timeout=GRACE_SECONDS)
        finally:
            stop.set()
    for task in tasks:
        task.result()


def held_out_predictions(
    sampler: AdditiveSampler, rng: Generator, n_sweeps: int, n_threads: int
) -> NDArray[np.float64]:
    """(items, items). Out of time, the pairs of the folds that did not finish stay NaN."""
    similarities = sampler.similarities
    pairs = rng.permutation(np.argwhere(np.triu(~np.isnan(similarities), 1)))
    folds = np.array_split(pairs, min(len(pairs), max(MIN_FOLDS, EFFORT // len(pairs))))
    predicted = np.full_like(similarities, np.nan)

    def without(fold: NDArray[np.int64]) -> Sampler:
        (i, j), rest = fold.T, similarities.copy()
        rest[i, j] = rest[j, i] = np.nan
        return replace(sampler, similarities=rest, tempered=False)

    def record(fold: NDArray[np.int64], draws: list[Draw]) -> None:
        i, j = fold.T
        predicted[i, j] = predicted[j, i] = mean_fit(draws)[i, j]

    _run_folds(folds, without, record, rng, min(n_sweeps, MAX_SWEEPS), n_threads)
    return predicted


def held_out_chances(
    sampler: ChoiceSampler, rng: Generator, n_sweeps: int, n_threads: int
) -> NDArray[np.float64]:
    """(trials, 2 or 3): the probability of each pair that is offered. NaN if it was not tested.

    All trials of one triplet are in one fold, so that copies of a row cannot predict each other.
    """
    pairs, ends = sampler.pairs, np.divmod(sampler.pairs, sampler.n_items)
    shown = np.sort(np.hstack(ends), axis=1)
    is_new = np.diff(shown, axis=1, prepend=-1) > 0
    _, triplet = np.unique(shown[is_new].reshape(-1, 3), axis=0, return_inverse=True)
    fold_of = rng.permutation(triplet.max() + 1)[triplet.ravel()] % MIN_FOLDS
    n_folds = min(MIN_FOLDS, math.ceil(MIN_FOLDS * ENOUGH_CHOICES / len(pairs)), triplet.max() + 1)
    folds = [np.flatnonzero(fold_of == fold) for fold in range(n_folds)]
    chances = np.full(pairs.shape, np.nan)

    def without(fold: NDArray[np.int64]) -> Sampler:
        return replace(sampler, pairs=np.delete(pairs, fold, axis=0))

    def record(fold: NDArray[np.int64], draws: list[Draw]) -> None:
        chances[fold] = mean_chances(draws, pairs[fold])

    _run_folds(folds, without, record, rng, min(n_sweeps, MAX_CHOICE_SWEEPS), n_threads)
    return chances


def share_predicted(chances: NDArray[np.float64]) -> float:
    """How often the chosen pair, in the first column, is the likeliest. Ties share the credit."""
    tested = chances[~np.isnan(chances[:, 0])]
    is_top = tested >= tested.max(axis=1, keepdims=True) - 1e-12
    return float((is_top[:, 0] / is_top.sum(axis=1)).mean()) if len(tested) else math.nan


def beats_guessing(chances: NDArray[np.float64]) -> bool | None:
    """Whether the log probability of the choices exceeds a guess's by two standard errors.

    None if no trial was tested.
    """
    tested = chances[~np.isnan(chances[:, 0]), 0]
    gains = np.log(chances.shape[1] * tested.clip(min=1e-300))
    return (
        bool(gains.mean() > 2 * gains.std() / math.sqrt(len(gains)) + 1e-9) if len(gains) else None
    )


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
