import numpy as np
import pytest
from scipy import stats

from latentia.compute.variates import draw_truncated_normal


@pytest.mark.parametrize(
    "limits",
    [(-np.inf, 0.3), (-0.4, np.inf), (-0.3, 0.4), (-2, 1), (1, 1.2), (-9, -8), (5, np.inf)],
)
def test_truncated_normals(rng, limits):
    drawn = [draw_truncated_normal(rng, *map(float, limits)) for _ in range(3000)]
    assert stats.kstest(drawn, stats.truncnorm(*limits).cdf).pvalue > 1e-4
