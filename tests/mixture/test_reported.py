import numpy as np

from latentia.models.mixture.answer.consensus import least_loss_partition
from latentia.models.mixture.answer.placing import _to_answer, _with_its_kind
from latentia.models.mixture.answer.reported import consensus_of


def test_one_cluster_is_the_answer_only_if_half_of_the_draws_have_one(rng):
    one, halves = np.zeros(200, np.int64), [rng.integers(2, size=200) for _ in range(6)]
    assert not least_loss_partition([one] * 2 + halves).any()
    assert consensus_of([one] * 2 + halves, [one, halves[0]]).max() == 1
    assert consensus_of([one] * 7 + halves, [one, halves[0]]).max() == 0


def test_a_class_that_was_asked_for_is_not_lost_to_a_large_neighbour():
    reported, drawn = np.repeat([0, 2, 1], [92, 5, 23]), np.repeat([0, 2, 1], [80, 17, 23])
    assert _to_answer(drawn, drawn, reported, 3, 3, None).tolist() == [0, 1, 0]
    assert _to_answer(drawn, drawn, reported, 3, 3, 3).tolist() == [0, 1, 2]


def test_a_piece_goes_where_its_own_draw_joined_it():
    reported, pieces = np.repeat([0, 0, 1], [50, 10, 40]), np.repeat([0, 1, 2], [50, 10, 40])
    by_majority = np.array([0, 0, 1])
    for kinds, expected in {
        (0, 1, 1): [0, 1, 1],
        (0, 1, 2): [0, 0, 1],
        (0, 0, 0): [0, 0, 1],
    }.items():
        joined = np.array(kinds)[pieces]
        assert _with_its_kind(by_majority, pieces, joined, reported, 2).tolist() == expected
