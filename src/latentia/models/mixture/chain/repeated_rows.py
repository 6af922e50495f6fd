"""Identical rows, which need to be scored only once. They are found by a hash of 64 bits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Ints, Rows

Hashes = NDArray[np.uint64]


def _hashes(columns: Iterable[Any], start: Hashes) -> Hashes:
    for column in columns:
        start = pd.util.hash_array(start + column.view(f"u{column.itemsize}"))
    return start


def _patterns(hashes: Hashes) -> tuple[Ints, Ints]:
    """A row of each pattern, and each row's pattern."""
    patterns, distinct = pd.factorize(hashes)
    examples = np.empty(len(distinct), dtype=np.int64)
    examples[patterns] = np.arange(len(patterns))
    return examples, patterns


def distinct_patterns(columns: list[Any]) -> tuple[Ints, Ints]:
    """Of the rows that these columns make."""
    return _patterns(_hashes(columns, np.zeros(len(columns[0]), dtype=np.uint64)))


def distinct_rows(layout: Layout, rows: Rows) -> tuple[Rows, Ints]:
    """Each distinct row once, and each row's place among them."""
    entries = _hashes([rows.indices, rows.values], np.zeros(len(rows.values), dtype=np.uint64))
    by_row = np.diff(np.append(np.uint64(0), np.cumsum(entries))[rows.indptr])
    examples, places = _patterns(_hashes(rows.x.T, by_row))
    return (rows if len(examples) == len(places) else layout.take(rows, examples)), places
