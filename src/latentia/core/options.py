"""Checks of options and hyperparameters. Each error names the option and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from latentia.core.messages import InputError, Option


def bad_option(name: str, wanted: str, value: Any) -> InputError:
    """The error "`name` must be `wanted`, not `value`"."""
    cause = f" must be {wanted}, not {value!r}."
    return InputError(Option(name), cause, code="bad_option", option=name)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def check_positive(name: str, value: Any, *, optional: bool = False) -> None:
    if not (optional and value is None) and not (_is_number(value) and value > 0):
        raise bad_option(name, "a finite number above 0", value)


def check_fraction(name: str, value: Any, *, optional: bool = False, zero: bool = False) -> None:
    if optional and value is None:
        return
    if not (_is_number(value) and (0 < value < 1 or (zero and value == 0))):
        raise bad_option(name, f"{'at least' if zero else 'above'} 0 and below 1", value)


def check_whole(name: str, value: Any, *, least: int = 1, optional: bool = False) -> None:
    if optional and value is None:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise bad_option(name, f"a whole number of at least {least}", value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise bad_option(name, f"one of {', '.join(map(repr, choices))}", value)


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a Generator or a RandomState."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    if not isinstance(random_state, np.random.Generator):
        check_whole("random_state", random_state, least=0, optional=True)
    return np.random.default_rng(random_state)
