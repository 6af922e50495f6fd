"""The kinds of value that a model file holds, each as a list of simpler parts.

Names and parts belong to the file format: add kinds freely, but never change one.
"""

import datetime as dt
import os
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import fields
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import latentia
from latentia.core.messages import Message, Option

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}


class UnknownKind(Exception):
    """The file holds something that this release has no name for."""


class Kind(NamedTuple):
    name: str
    matches: Callable[[Any], bool]
    split: Callable[[Any], Iterable[Any]]
    join: Callable[..., Any]


def _a(*classes: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, classes)


def _ordered(items: Iterable[Any]) -> list[Any]:
    return sorted(items, key=repr)  # so that equal sets give equal files


def _join_objects(shape: list[int], items: list[Any]) -> Any:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _split_scalar(value: np.generic) -> list[str]:
    return [value.dtype.str, value.tobytes().hex()]


def _split_sparse(matrix: Any) -> list[Any]:
    stored = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    parts = [stored.data, stored.indices, stored.indptr]
    return [matrix.format, isinstance(matrix, sparse.sparray), list(matrix.shape), *parts]


def _join_sparse(layout: str, is_array: bool, shape: list[int], *parts: Any) -> Any:
    by_column = (sparse.csc_matrix, sparse.csc_array)
    by_row = (sparse.csr_matrix, sparse.csr_array)
    matrix = (by_column if layout == "csc" else by_row)[is_array](parts, shape=tuple(shape))
    matrix.check_format()
    return matrix.asformat(layout)


def _bit_generator(state: dict[str, Any], seeds: Any = None) -> Any:
    made = _BIT_GENERATORS[state["bit_generator"]](seeds and np.random.SeedSequence(**seeds))
    made.state = state
    return made


def _split_generator(rng: np.random.Generator) -> list[Any]:
    """The seed sequence decides what `spawn` gives."""
    return [rng.bit_generator.state, getattr(rng.bit_generator.seed_seq, "state", None)]


def _join_random_state(state: dict[str, Any]) -> np.random.RandomState:
    made = np.random.RandomState(_bit_generator(state))
    made.set_state(state)
    return made


def _values(labelled: Any) -> Any:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _join_extension(dtype: str, items: list[Any]) -> Any:
    if dtype == "str":  # pandas before 3 has no such dtype, and would spell out the gaps
        return _values(pd.Series(items, dtype=None if items else object))
    return pd.array(items, dtype=dtype)


def _join_frame(index: pd.Index, names: pd.Index, columns: list[Any]) -> pd.DataFrame:
    series = {i: pd.Series(values, dtype=values.dtype) for i, values in enumerate(columns)}
    frame = pd.DataFrame(series, index=pd.RangeIndex(len(index)))
    return frame.set_axis(index, axis=0).set_axis(names, axis=1)


def _is_likelihood(value: Any) -> bool:
    return type(value).__module__.startswith("latentia.likelihoods.") and hasattr(value, "_bind")


def _split_likelihood(likelihood: Any) -> list[Any]:
    parameters = {field.name: getattr(likelihood, field.name) for field in fields(likelihood)}
    return [type(likelihood).__name__, parameters]


def join_likelihood(name: str, parameters: dict[str, Any]) -> Any:
    if name not in latentia.likelihoods.__all__:
        raise UnknownKind(name)
    return getattr(latentia.likelihoods, name)(**parameters)


def _as_text(name: str, cls: Any, parse: Callable[[str], Any] | None = None) -> Kind:
    return Kind(name, _a(cls), lambda value: [str(value)], parse or cls)


# The first match is used, so subclasses come before their bases.
KINDS = [
    Kind("dict", _a(dict), lambda d: [list(d), list(d.values())],
         lambda keys, values: dict(zip(keys, values, strict=True))),
    Kind("tuple", lambda value: type(value) is tuple, list, lambda *items: items),
    Kind("message", _a(Message), lambda m: [m.code, m.parts, m.fields],
         lambda code, parts, known: Message(*parts, code=code, **known)),
    Kind("option", _a(Option), list, Option),
    Kind("likelihood", _is_likelihood, _split_likelihood, join_likelihood),
    _as_text("numpy_text", np.str_),
    Kind("scalar", _a(np.generic), _split_scalar,
         lambda dtype, digits: np.frombuffer(bytes.fromhex(digits), dtype=dtype)[0]),
    _as_text("float", float),
    _as_text("complex", complex),
    _as_text("decimal", Decimal),
    _as_text("fraction", Fraction),
    _as_text("text", str),
    Kind("bytes", _a(bytes), lambda value: [value.hex()], bytes.fromhex),
    Kind("path", _a(os.PathLike), lambda path: [os.fspath(path)], Path),
    Kind("set", _a(set), _ordered, lambda *items: set(items)),
    Kind("frozenset", _a(frozenset), _ordered, lambda *items: frozenset(items)),
    Kind("deque", _a(deque), lambda queue: [list(queue), queue.maxlen], deque),
    Kind("range", _a(range), lambda r: [r.start, r.stop, r.step], range),
    Kind("objects", _a(np.ndarray), lambda a: [list(a.shape), a.ravel().tolist()], _join_objects),
    Kind("sparse", sparse.issparse, _split_sparse, _join_sparse),
    Kind("generator", _a(np.random.Generator), _split_generator,
         lambda *parts: np.random.Generator(_bit_generator(*parts))),
    Kind("random_state", _a(np.random.RandomState), lambda rng: [rng.get_state(legacy=False)],
         _join_random_state),
    Kind("na", lambda value: value is pd.NA, lambda _: [], lambda: pd.NA),
    Kind("nat", lambda value: value is pd.NaT, lambda _: [], lambda: pd.NaT),
    _as_text("timestamp", pd.Timestamp),
    _as_text("datetime", dt.datetime, dt.datetime.fromisoformat),
    _as_text("date", dt.date, dt.date.fromisoformat),
    _as_text("time", dt.time, dt.time.fromisoformat),
    _as_text("timedelta", dt.timedelta, pd.Timedelta),
    Kind("period", _a(pd.Period), lambda period: [str(period), period.freqstr], pd.Period),
    Kind("interval", _a(pd.Interval), lambda i: [i.left, i.right, i.closed], pd.Interval),
    Kind("categorical", _a(pd.Categorical), lambda c: [c.codes, c.categories, c.ordered],
         pd.Categorical.from_codes),
    Kind("extension", _a(pd.api.extensions.ExtensionArray), lambda a: [str(a.dtype), list(a)],
         _join_extension),
    Kind("range_index", _a(pd.RangeIndex), lambda i: [i.start, i.stop, i.step, i.name],
         lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name)),
    Kind("multi_index", _a(pd.MultiIndex), lambda i: [i.get_level_values(level) for level in
         range(i.nlevels)], lambda *levels: pd.MultiIndex.from_arrays(levels)),
    Kind("index", _a(pd.Index), lambda index: [_values(index), index.name],
         lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False)),
    Kind("series", _a(pd.Series), lambda series: [_values(series), series.index, series.name],
         lambda values, index, name: pd.Series(values, index, values.dtype, name)),
    Kind("frame", _a(pd.DataFrame), lambda f: [f.index, f.columns,
         [_values(column) for _, column in f.items()]], _join_frame),
]  # fmt: skip
