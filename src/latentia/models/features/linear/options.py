"""The options that the batch sampler and the filter of linear features share."""

from typing import Any

import numpy as np

from latentia.core.messages import InputError
from latentia.core.options import check_positive
from latentia.models.features.linear.statistics import Vector

MAX_RATIO = 1e6  # between scales; beyond it, their squares are lost in rounding
BACKGROUND_WIDTH = 1e4


def check_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def check_hyperparameters(model: Any) -> None:
    for name in ("alpha", "beta", "sigma_x", "sigma_a"):
        check_positive(name, getattr(model, name), optional=True)
    for name in ("alpha", "beta"):
        if not 1e-9 <= (value := getattr(model, name) or 1.0) <= 1e9:
            raise InputError(f"{name} must be between 1e-9 and 1e9, not {value!r}.")
    check_switch("offset", model.offset)


def check_scales(model: Any, unit: float) -> None:
    scales = [unit, model.sigma_x or unit, model.sigma_a or unit]
    if max(scales) > MAX_RATIO * min(scales):
        raise InputError(
            f"sigma_x ({model.sigma_x}), sigma_a ({model.sigma_a}) and the spread of the data "
            f"({unit:.3g}) must lie within a factor of {MAX_RATIO:,.0f}."
        )


def first_hyper(model: Any, unit: float) -> Vector:
    """The given hyperparameters and first values of the rest, in the sampler's units."""
    scales = [(model.sigma_x or unit) / unit, (model.sigma_a or unit) / unit]
    background = BACKGROUND_WIDTH * max(1.0, *scales)
    return np.array([model.alpha or 1.0, model.beta or 1.0, *scales, background], dtype=float)
