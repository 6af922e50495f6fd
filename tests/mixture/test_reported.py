import numpy as np

from latentia.models.mixture.answer.consensus import least_loss_partition
from latentia.models.mixture.answer.reported import consensus_of


def test_one_cluster_is_the_answer_only_if_half_of_the_draws_have_one(rng):
    one, halves = np.zeros(200, np.int64), [rng.integers(2, size=200) for _ in range(6)]
    assert not least_loss_partition([one] * 2 + halves).any()
    assert consensus_of([one] * 2 + halves, [one, halves[0]]).max() == 1
    assert consensus_of([one] * 7 + halves, [one, halves[0]]).max() == 0
