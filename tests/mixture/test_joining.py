from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import latentia
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.models.mixture.answer import joining
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.chain.snapshot import Snapshot

N = 4000


def normal(n=N, d=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def count_kinds(X, labels, likelihood="auto", shapes_differ=False, **prior):
    table, _ = BoundTable.bind(X, likelihood, None, {"alpha": None} | prior)
    if shapes_differ:
        table = replace(table, model=replace(table.model, layout=table.model.layout.kept_apart()))
    layout, labels = table.model.layout, np.asarray(labels, dtype=np.uint8)
    hyper = layout.start.copy()
    for part, own in zip(layout.parts, layout.hyper_by_part(hyper), strict=True):
        if isinstance(part, OrderedPart):
            own[-part.width :] = 1  # the powers
    draw = Snapshot(None, hyper[layout.learned], None, np.arange(labels.max() + 1))
    return len(np.unique(joining.joined(table, [draw], labels[None], 10)))


def test_the_limit_is_the_gain_of_two_normals_that_only_just_make_two_modes():
    x = normal(400_000, 1)[:, 0] + np.resize([-1, 1], 400_000)
    gain = np.log(x.var() / np.abs(x).var()) / 2
    assert gain / np.log(2) == pytest.approx(joining.TWO_MODES, abs=0.01)


def test_slices_of_one_blob_are_one_kind():
    X = normal() @ normal(3)
    assert count_kinds(X, X[:, 0] > 0) == 1


@pytest.mark.parametrize(("distance", "share"), [(2.5, 0.5), (2.5, 0.3), (3, 0.1)])
def test_classes_that_differ_in_their_means_stay_apart_although_they_overlap(distance, share):
    X = normal()
    X[: int(share * N), 0] += distance
    boundary = distance / 2 + np.log((1 - share) / share) / distance
    assert count_kinds(X, X[:, 0] > boundary) == 2


def test_classes_with_very_heavy_tails_stay_apart():
    X = np.random.default_rng(0).standard_t(1.5, (N, 2)) + np.outer(np.arange(N) % 2, [7, 0])
    assert count_kinds(X, X[:, 0] > 3.5) == 2


def test_crossing_clusters_stay_apart():
    X = normal(d=2) * np.repeat([[6, 1], [1, 6]], N // 2, axis=0)
    assert count_kinds(X, np.abs(X[:, 0]) > np.abs(X[:, 1])) == 2


def test_thin_parallel_clusters_stay_apart():
    labels = np.arange(N) % 2
    X = (normal(d=2) * [100, 1] + np.outer(labels, [0, 6])) @ [[1, 1], [-1, 1]]
    assert count_kinds(X, labels) == 2


def test_a_far_cluster_does_not_close_the_gap_between_thin_ones():
    labels = np.arange(N) % 3
    X = normal(d=1) + 0.03 * normal(d=2, seed=1) + np.array([[0, 0], [0.25, -0.25], [6, 6]])[labels]
    assert count_kinds(X, labels) == 3


def test_a_wide_cluster_does_not_close_the_gap_between_tight_ones():
    labels = np.repeat([0, 1, 2], [400, 30, 30])
    X = normal(460, 2) * np.where(labels, 1, 100)[:, None] + np.array([0, 400, 410])[labels, None]
    assert count_kinds(X, labels) == 3


def test_a_slight_gap_in_the_total_of_the_columns_divides_no_kind():
    place, batch = np.arange(N) % 2, np.arange(N) // 2 % 2
    X = normal() + 10 * np.outer(place, [1, -2, 1])
    X[:, 2] = 0.03 * batch + 0.01 * normal(seed=1)[:, 0] - X[:, :2].sum(axis=1)
    assert count_kinds(X, 2 * place + batch, "latent") == 2


def test_a_slight_step_across_a_long_cluster_counts_only_where_nothing_is_farther():
    labels = np.arange(N) % 3
    X = normal(d=1) + 0.3 * normal(d=2, seed=1) + np.array([[0, 0], [0.7, -0.7], [9, 9]])[labels]
    assert count_kinds(X[labels < 2], labels[labels < 2], shapes_differ=True) == 2
    assert count_kinds(X, labels, shapes_differ=True) == 2


def test_a_far_cluster_does_not_join_close_ones_of_the_same_shape():
    X = normal() + np.array([[0, 0, 0], [2.8, 0, 0], [20, 0, 0]])[np.arange(N) % 3]
    assert count_kinds(X, np.digitize(X[:, 0], [1.4, 10])) == 3


def test_a_category_can_keep_clusters_apart():
    labels, X = np.arange(N) % 2, pd.DataFrame(normal()).add_prefix("x")
    assert count_kinds(X.assign(colour=np.where(labels, "red", "blue")), labels) == 2
    assert count_kinds(X.assign(colour=np.where(X.x0 > 0, "red", "blue")), labels) == 1


def test_overlapping_classes_of_answers_stay_apart_beside_a_measurement():
    rng = np.random.default_rng(0)
    answers = rng.random((N, 7)) < rng.choice([0.35, 0.65], (N, 1))
    X = pd.DataFrame(answers).add_prefix("item").assign(age=rng.normal(40, 10, N))
    assert count_kinds(X, answers.sum(axis=1) > 3) == 2


def test_gaps_do_not_keep_clusters_apart():
    X = np.where(normal(seed=1) > 1, np.nan, normal())
    assert count_kinds(X, np.arange(N) % 3) == 1


@pytest.mark.parametrize("options", [{"likelihood": "gaussian"}, {"n_components": 2}])
def test_a_classic_likelihood_or_a_stated_number_keeps_every_cluster(options):
    assert count_kinds(normal(), np.arange(N) % 2, **options) == 2


def test_the_clusters_that_patch_a_skewed_kind_are_reported_as_one():
    """The skew lies along no column, so no power removes it."""
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [900, 600])
    X = rng.gamma(2, size=(1500, 3)) @ np.linalg.qr(normal(3))[0] + 20 * truth[:, None]
    model = latentia.CRPMixture(random_state=0, n_sweeps=150, verbose=False).fit(X)
    counts = model.result().count_probabilities
    assert np.median(model.posterior_.counts) > 2
    assert 2 in counts
    assert (model.labels_ == truth).all()
    assert (model.predict(X) == truth).all()
