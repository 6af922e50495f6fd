"""NumPy's integer casts for kernels, typed as the plain integers that they are there.

A literal such as 0 has a type of its own, for which a callee would be compiled again. An unsigned
index spares the test for a negative one.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import config

int64 = cast(Callable[[Any], int], int if config.DISABLE_JIT else np.int64)
uint64 = cast(Callable[[Any], int], int if config.DISABLE_JIT else np.uint64)
