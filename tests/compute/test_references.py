import sys
from typing import NamedTuple

import numpy as np
import pytest

from latentia.compute.compiled import kernel
from latentia.compute.references import by_reference


@by_reference
class Tally(NamedTuple):
    totals: np.ndarray
    rows: np.ndarray
    is_doubled: bool
    offset: float


@kernel(allocates=False, vectorise=True)
def add_row(tally, i):
    for j in range(len(tally.totals)):
        tally.totals[j] += tally.rows[i, j] * (1 + tally.is_doubled) + tally.offset


@kernel(allocates=False)
def add_rows(tally):
    for i in range(len(tally.rows)):
        add_row(tally, i)


@kernel
def add_and_return(tally):
    add_rows(tally)
    return tally.totals


@pytest.mark.parametrize("call", [add_rows, add_and_return])
def test_kernels_share_the_fields_and_keep_no_hold_on_them(call):
    totals, rows = np.zeros(20), np.arange(60.0).reshape(3, 20)
    holders = sys.getrefcount(totals), sys.getrefcount(rows)
    call(Tally(totals, rows, True, 0.5))
    call(Tally(totals, rows, False, 0.0))
    assert totals.tolist() == (3 * rows.sum(axis=0) + 1.5).tolist()
    assert (sys.getrefcount(totals), sys.getrefcount(rows)) == holders


def test_a_returned_field_outlives_its_tuple():
    totals = add_and_return(Tally(np.zeros(2), np.ones((4, 2)), False, 0.0))
    assert totals.tolist() == [4.0, 4.0]
