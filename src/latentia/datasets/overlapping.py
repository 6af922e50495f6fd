"""Hidden causes of signs, and features behind similarities: data with planted overlapping sets."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.core.options import (
    as_generator,
    bad_option,
    check_fraction,
    check_positive,
    check_whole,
)

_ILLNESSES = {
    "cold": ["sneezing", "runny nose", "sore throat", "cough"],
    "influenza": ["fever", "cough", "aching muscles", "headache", "tiredness"],
    "hay fever": ["sneezing", "runny nose", "itchy eyes"],
    "stomach bug": ["nausea", "diarrhoea", "fever", "tiredness"],
    "migraine": ["headache", "nausea", "sensitivity to light"],
}


def _noisy_or(
    rng: Generator, graph: Any, n_cases: int, strength: float, leak: float, prevalence: float
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    active = rng.random((n_cases, graph.shape[1])) < prevalence
    absent = (1 - leak) * (1 - strength) ** (active.astype(np.float64) @ graph.T)
    return (rng.random(absent.shape) >= absent).astype(np.int64), active


def _random_sets(rng: Generator, n: int, k: int, size: int | None) -> NDArray[np.bool_]:
    """k columns of `size` members, dealt so that no row is in many more sets than another."""
    size = max(2, round(n / 4)) if size is None else size
    check_whole("size", size)
    if size > n:
        raise bad_option("size", f"at most the number of rows to choose from, {n}", size)
    sets = np.zeros((n, k), dtype=np.bool_)
    for column in sets.T:
        column[np.argsort(sets.sum(axis=1) + 2 * rng.random(n))[:size]] = True
    return sets


def make_causes(
    n_cases: int = 300,
    n_signs: int = 20,
    n_causes: int = 4,
    *,
    size: int | None = None,
    strength: float = 0.9,
    leak: float = 0.02,
    prevalence: float = 0.2,
    random_state: Any = None,
) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.bool_]]:
    """Make yes/no signs from planted causes, by a noisy-OR network.

    Parameters
    ----------
    n_cases : int, default=300
        The number of cases.
    n_signs : int, default=20
        The number of signs.
    n_causes : int, default=4
        The number of causes.
    size : int, optional
        The number of signs of each cause. By default it is a quarter of them, and at least 2.
    strength : float, default=0.9
        The probability that a cause which is on produces a sign that it is linked to.
    leak : float, default=0.02
        The probability of a sign when no cause is on.
    prevalence : float, default=0.2
        The probability that a cause is on in a case.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    X : ndarray of int of shape (n_cases, n_signs)
        1 where a case has a sign, and otherwise 0.
    graph : ndarray of bool of shape (n_signs, n_causes)
        Which sign is linked to which cause.
    active : ndarray of bool of shape (n_cases, n_causes)
        Which cause is on in which case.
    """
    check_whole("n_cases", n_cases)
    check_whole("n_signs", n_signs, least=2)
    check_whole("n_causes", n_causes, least=0)
    for name, value in {"strength": strength, "leak": leak, "prevalence": prevalence}.items():
        check_fraction(name, value, zero=True)
    rng = as_generator(random_state)
    graph = _random_sets(rng, n_signs, n_causes, size)
    X, active = _noisy_or(rng, graph, n_cases, strength, leak, prevalence)
    return X, graph, active


def make_similarities(
    n_items: int = 16,
    n_features: int = 5,
    *,
    size: int | None = None,
    noise: float = 0.04,
    random_state: Any = None,
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.float64]]:
    """Make a matrix of similarities from planted features.

    The similarity of two items is 0.1, plus the weights of the features that they share, plus
    noise.

    Parameters
    ----------
    n_items : int, default=16
        The number of items.
    n_features : int, default=5
        The number of features.
    size : int, optional
        The number of items that have each feature. By default it is a quarter of them, and at least
        2.
    noise : float, default=0.04
        The standard deviation of the noise.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    similarities : ndarray of shape (n_items, n_items)
        The symmetric matrix.
    features : ndarray of bool of shape (n_items, n_features)
        Which item has which feature.
    weights : ndarray of shape (n_features,)
        The features' weights, which lie between 0.25 and 0.5.
    """
    check_whole("n_items", n_items, least=3)
    check_whole("n_features", n_features, least=0)
    check_positive("noise", noise)
    rng = as_generator(random_state)
    features = _random_sets(rng, n_items, n_features, size)
    weights = rng.uniform(0.25, 0.5, n_features)
    pairs = np.tril(0.1 + (features * weights) @ features.T + rng.normal(0, noise, (n_items,) * 2))
    return pairs + np.tril(pairs, -1).T, features, weights


def make_triplets(
    n_items: int = 24,
    n_features: int = 4,
    n_trials: int = 3000,
    *,
    size: int | None = None,
    odd_one_out: bool = False,
    random_state: int | Generator | None = None,
) -> tuple[pd.DataFrame, NDArray[np.bool_], NDArray[np.float64]]:
    """Make choices among random triplets of items, from planted features.

    Parameters
    ----------
    n_items : int, default=24
        The number of items, which are numbered from 0.
    n_features : int, default=4
        The number of features.
    n_trials : int, default=3000
        The number of choices.
    size : int, optional
        The number of items that have each feature. By default it is a quarter of them, and at least
        2.
    odd_one_out : bool, default=False
        Whether each trial picks the odd one of three items. Otherwise it picks the one of two that
        is more like an anchor.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    trials : DataFrame
        A line for each trial. The columns are `anchor`, `chosen` and `other`, or with
        `odd_one_out`, they are `first`, `second`, `third` and `odd`.
    features : ndarray of bool of shape (n_items, n_features)
        Which item has which feature.
    weights : ndarray of shape (n_features,)
        The features' weights in log odds, which lie between 1.5 and 3.
    """
    check_whole("n_items", n_items, least=3)
    check_whole("n_features", n_features, least=0)
    check_whole("n_trials", n_trials)
    rng = as_generator(random_state)
    features = _random_sets(rng, n_items, n_features, size)
    weights = rng.uniform(1.5, 3.0, n_features)
    similarities = (features * weights) @ features.T
    shown = np.array([rng.choice(n_items, 3, replace=False) for _ in range(n_trials)])
    # Column j has the appeal of the pair that leaves out item j, with Gumbel noise.
    appeals = similarities[shown[:, [1, 0, 0]], shown[:, [2, 2, 1]]] + rng.gumbel(size=shown.shape)
    if odd_one_out:
        odd = shown[np.arange(n_trials), appeals.argmax(axis=1)]
        return (
            pd.DataFrame(shown, columns=["first", "second", "third"]).assign(odd=odd),
            features,
            weights,
        )
    shown = np.where((appeals[:, 2] > appeals[:, 1])[:, None], shown, shown[:, [0, 2, 1]])
    return pd.DataFrame(shown, columns=["anchor", "chosen", "other"]), features, weights


def make_symptoms(
    n_cases: int = 300, random_state: Any = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Make up patients who may have any of five everyday illnesses.

    Parameters
    ----------
    n_cases : int, default=300
        The number of patients.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    signs : DataFrame of shape (n_cases, 12)
        1 where a patient has a symptom, and otherwise 0.
    graph : DataFrame of shape (12, 5)
        Which symptom each illness can produce.
    """
    check_whole("n_cases", n_cases)
    signs = sorted({sign for shown in _ILLNESSES.values() for sign in shown})
    graph = pd.DataFrame({name: np.isin(signs, shown) for name, shown in _ILLNESSES.items()}, signs)
    X, _ = _noisy_or(as_generator(random_state), graph.to_numpy(), n_cases, 0.85, 0.03, 0.2)
    return pd.DataFrame(X, columns=signs), graph


def load_numbers() -> pd.DataFrame:
    """Load real judgments of how alike the digits 0 to 9 are, as abstract numbers.

    They are from Shepard, Kilpatric and Cunningham (1975), The internal representation of numbers,
    Cognitive Psychology 7.

    Returns
    -------
    DataFrame of shape (10, 10)
        The similarities, scaled from 0 to 1.
    """
    with files("latentia.datasets").joinpath("numbers.csv").open() as file:
        return pd.read_csv(file, index_col=0).rename(index=str)
