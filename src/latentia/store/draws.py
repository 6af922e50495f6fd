"""Thousands of small draws, stored as a few long arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latentia.inference.sampler import Draw

_PARTS = ("hyperparameters", "structure")


def _joined(values: list[Any]) -> dict[str, Any]:
    arrays = [np.asarray(value) for value in values]
    shapes = np.array([array.shape for array in arrays], dtype=np.int64)
    return {"shapes": shapes, "values": np.concatenate([array.ravel() for array in arrays])}


def _separated(joined: dict[str, Any]) -> list[Any]:
    pieces = np.split(joined["values"], np.cumsum(joined["shapes"].prod(axis=1))[:-1])
    return [p.reshape(shape)[()] for p, shape in zip(pieces, joined["shapes"], strict=True)]


def join_draws(draws: Sequence[Draw]) -> dict[str, Any]:
    stored: dict[str, Any] = {
        "log_joint": np.array([draw.log_joint for draw in draws], dtype=np.float64),
        "count": np.array([draw.size for draw in draws], dtype=np.int64),
    }
    for part in _PARTS:
        each = [getattr(draw, part) for draw in draws]
        stored[part] = {name: _joined([d[name] for d in each]) for name in (each or [{}])[0]}
    return stored


def separate_draws(stored: dict[str, Any]) -> list[Draw]:
    scalars = zip(stored["log_joint"].tolist(), stored["count"].tolist(), strict=True)
    draws = [Draw(log_joint, count, {}, {}) for log_joint, count in scalars]
    for part in _PARTS:
        for name, values in stored[part].items():
            for draw, value in zip(draws, _separated(values), strict=True):
                getattr(draw, part)[name] = value
    return draws
