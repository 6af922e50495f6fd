"""Checks of options and hyperparameters. Each error names the option and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from latentia.core.errors import InputError


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def check_positive(name: str, value: Any, *, optional: bool = False) -> None:
    if not (optional and value is None) and not (_is_number(value) and value > 0):
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")


def check_fraction(name: str, value: Any, *, optional: bool = False, zero: bool = False) -> None:
    if optional and value is None:
        return
    if not (_is_number(value) and (0 < value < 1 or (zero and value == 0))):
        lowest = "at least 0" if zero else "above 0"
        raise InputError(f"{name} must be {lowest} and below 1, not {value!r}.")


def check_whole(name: str, value: Any, *, least: int = 1, optional: bool = False) -> None:
    if optional and value is None:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a Generator or a RandomState."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    if not isinstance(random_state, np.random.Generator):
        check_whole("random_state", random_state, least=0, optional=True)
    return np.random.default_rng(random_state)
