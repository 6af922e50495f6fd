"""The answer has every cause that most draws have, whichever chain they come from."""

import numpy as np
import pytest
from feature_moves import as_sets

from latentia.inference.sampler import Draw
from latentia.models.features.causes.consensus import consensus, stability
from latentia.models.features.causes.predict import network_of

TYPICAL = {"strength": 0.8, "leak": 0.05, "prevalence": 0.2}


def network(*causes, n_signs=12, **values):
    Z = np.array([np.isin(range(n_signs), signs) for signs in causes]).T
    return network_of(Draw(0.0, len(causes), TYPICAL, {"features": Z, **values}))


def test_a_probable_cause_is_reported_though_no_draw_has_them_all():
    causes = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (9, 10, 11)]
    chains = [[network(*causes[:k], *causes[k + 1 :])] * 10 for k in range(4)]
    best = consensus([draw for chain in chains for draw in chain], n_kept=1)
    assert as_sets(best.links >= 0.5) == causes and best.existence == pytest.approx(0.75)
    assert {k for kept in best.networks for k in kept.groups} == {0, 1, 2, 3}
    assert stability(best.links, best.strengths, chains) == pytest.approx(0.75 * 12 / 13)


def test_a_probable_cause_without_probable_links_is_remarked_on():
    draws = [network((0, 1, 2), (6, 7, 8)[:k] + (6, 7, 8)[k + 1 :] + (9,)) for k in range(3)] * 2
    best = consensus([*draws, *[network((0, 1, 2))] * 4], n_kept=4)
    assert as_sets(best.links >= 0.5) == [(0, 1, 2)]
    ((existence, signs),) = best.vague
    assert existence == pytest.approx(0.6) and signs.tolist() == [6, 7, 8, 9]


def test_copies_count_as_one_and_causes_of_other_strengths_do_not():
    signs, strong, graded = (0, 1, 2, 3), [0.9] * 4, [0.9, 0.9, 0.1, 0.1]
    draw = network(signs, signs, signs, strength=np.array(strong + graded + strong))
    best = consensus([draw] * 3, n_kept=1)
    assert pytest.approx(np.array([strong, graded])) == best.strengths[:4].T
    assert best.networks[0].groups.tolist() == [0, 0, 1]
