"""The default likelihoods' moves keep the joint distribution of everything (Geweke 2004).

Each replicate starts from its own draw of that distribution, so it is compared with itself.
"""

from dataclasses import replace

import numpy as np
import pytest
from exactness import LIMIT

from calibration.latent_mixture import draw_hyper, layout_of, simulate
from latentia import likelihoods as L
from latentia.likelihoods.conjugate.dirichlet_multinomial import (
    TABULATED,
    _stirling_table,
    log_stirling,
)
from latentia.likelihoods.latent import factors, joint, lone, moves
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.likelihoods.layout import Layout
from latentia.models.mixture.chain import latent_cells
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import MixtureModel, count_statistics
from latentia.models.mixture.shards.chain import ShardedChain
from latentia.models.mixture.shards.local import LocalShards
from latentia.priors import CRP

ROWS = 6


@pytest.fixture(autouse=True)
def close_clusters(monkeypatch):
    """Under the default prior, clusters lie so far apart that the partition would seldom move."""
    monkeypatch.setattr(joint, "CLOSE_KAPPA", 1.5)
    monkeypatch.setattr(joint, "YES_NO_KAPPAS", (0.1, 1.5))
    monkeypatch.setattr(lone, "FAR_KAPPA", 3.0)


def draw_everything(rng, layout, **gaps):
    drawn = None
    while drawn is None:
        hyper, labels = draw_hyper(rng, layout), CRP(1.0).sample(ROWS, rng)
        drawn = simulate(rng, layout, hyper, labels, **gaps)
    seen = layout.encode(drawn[0])
    rows = latent_cells.writable_copy(layout, seen, layout.warped(hyper, seen)[0])
    for (part, x), values in zip(layout.split(rows), drawn[1], strict=True):
        if isinstance(part, OrderedPart):
            kept = part.fills_gaps | ~np.isnan(x[:, : part.width])
            x[:, : part.width] = np.where(kept, values[:, :-1], np.nan)
            x[:, part.at_weight] = values[:, -1]
        elif part.is_sparse:
            rows.values[:] = values[np.repeat(range(ROWS), np.diff(rows.indptr)), rows.indices]
    return seen, rows, {"labels": labels, "alpha": 1.0, "learned": hyper[layout.learned]}


def statistics(layout, learned, labels, rows):
    """Bounded or logged, as the priors have heavy tails."""
    cells = np.nan_to_num(np.arctan(rows.x))
    counted = np.bincount(rows.indices, np.arctan(rows.values), layout.n_sparse)
    partition = [len(set(labels)), labels[0] == labels[1], (labels[:, None] == labels).sum()]
    logs = np.log(np.abs(learned) + 1e-3)
    neighbours = (cells[:, 1:] * cells[:, :-1]).sum(0)
    moments = [*cells.sum(0), *(cells**2).sum(0), *neighbours, *counted]
    return np.array([*partition, *np.arctan(learned), *logs, *moments], dtype=float)


def assert_unchanged(pairs):
    changes = np.diff(pairs, axis=1)[:, 0]
    moved = (np.abs(changes) > 1e-6).mean(axis=0)
    assert (moved[:3] > 0.1).all(), "the partition hardly moves: the test has no power"
    changes = changes[:, moved > 0.02]
    scores = changes.mean(axis=0) / changes.std(axis=0) * len(changes) ** 0.5
    assert np.abs(scores).max() < LIMIT, dict(
        zip(np.flatnonzero(moved > 0.02), scores.round(1), strict=True)
    )


FIXED_COUNTS = L.DirichletMultinomial(strength=10.0, precision=15.0, shape=20.0)
CASES = {
    "joint": (layout_of(["joint"]), {"missing": 0.15}),
    "yes/no": (layout_of(["answers"]), {"missing": 0.15}),
    "lone": (layout_of(["lone"]), {"missing": 0.15}),
    "categories": (layout_of(["categories"]), {}),
    "counts": (layout_of(["counts"]), {}),
    "counts with gaps": (layout_of(["joint", "counts"], FIXED_COUNTS), {"missing_counts": 0.3}),
}


@pytest.mark.parametrize("n", [400, pytest.param(4000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_collapsed_sweeps(rng, name, n):
    (layout, gaps), pairs = CASES[name], []
    model = MixtureModel(layout, 1.0)
    for _ in range(n):
        seen, rows, state = draw_everything(rng, layout, **gaps)
        state["latent"] = latent_cells.latent_values(layout, seen, rows)
        before = statistics(layout, state["learned"], state["labels"], rows)
        chain = CollapsedChain(model, seen, state, rng)
        for _ in range(4):
            chain.sweep(1.0)
        after = statistics(layout, chain.restaurant.learned, chain.labels, chain.rows)
        pairs.append([before, after])
    assert_unchanged(np.array(pairs))


@pytest.mark.parametrize("n", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_the_summed_step_of_counts(rng, missing, n):
    layout, pairs = layout_of(["counts"], FIXED_COUNTS), []
    for _ in range(n):
        seen, rows, state = draw_everything(rng, layout, missing_counts=missing)
        state["latent"] = latent_cells.latent_values(layout, seen, rows)
        before = statistics(layout, state["learned"], state["labels"], rows)
        chain = CollapsedChain(MixtureModel(layout, 1.0), seen, state, rng)
        for _ in range(6):
            chain.summed_step()
        after = statistics(layout, state["learned"], chain.labels, chain.rows)
        assert after[0] == before[0]  # it neither opens nor empties a cluster
        before[0], after[0] = (z[2] == z[3] for z in (state["labels"], chain.labels))
        pairs.append([before, after])
    assert_unchanged(np.array(pairs))


@pytest.mark.parametrize("n", [500, pytest.param(6000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("spacing", [1, 5], ids=["one group of lanes", "several"])
@pytest.mark.parametrize("names", [["joint", "categories"], ["answers"]], ids=" ".join)
def test_rows_that_move_with_their_latent_values(rng, names, spacing, n):
    layout, pairs = layout_of(names), []

    def figures_of(chain):
        r = chain.restaurant
        return [*statistics(layout, r.learned, chain.labels, chain.rows), r.log_fit()]

    for _ in range(n):
        seen, rows, state = draw_everything(rng, layout, missing=0.15)
        state["latent"] = latent_cells.latent_values(layout, seen, rows)
        state["labels"] = spacing * state["labels"] + spacing // 2
        chain = CollapsedChain(MixtureModel(layout, 1.0), seen, state, rng)
        before = figures_of(chain)
        for _ in range(10):
            moving = chain.regroupings[0]
            chain.restaurant.reseat(rng, chain.seen, chain.rows, chain.labels, moving)
        pairs.append([before, figures_of(chain)])
    stats = count_statistics(layout, chain.rows, chain.labels, len(chain.restaurant.sizes))
    np.testing.assert_allclose(chain.restaurant.stats, stats, atol=1e-6)
    assert_unchanged(np.array(pairs))


@pytest.mark.parametrize("n", [500, pytest.param(8000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["joint", "yes/no"])
def test_annealed_splits_and_merges(rng, monkeypatch, name, n):
    """Few levels leave a path far from equilibrium, so that a wrong weight would show."""
    monkeypatch.setattr(moves, "N_LEVELS", 6)
    (layout, gaps), pairs = CASES[name], []
    for _ in range(n):
        seen, rows, state = draw_everything(rng, layout, **gaps)
        state["latent"] = latent_cells.latent_values(layout, seen, rows)
        before = statistics(layout, state["learned"], state["labels"], rows)
        chain = CollapsedChain(MixtureModel(layout, 1.0), seen, state, rng)
        for _ in range(8):
            chain.annealed(chain.regroupings[0]).step()
        pairs.append([before, statistics(layout, chain.restaurant.learned, chain.labels, rows)])
    assert_unchanged(np.array(pairs))


@pytest.mark.parametrize("n", [600, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("are_alike", [True, False])
def test_the_moves_of_the_factors_given_many_rows(rng, are_alike, n):
    """With six rows the factors would follow their prior, whatever the likelihood said."""
    part = replace(layout_of(["joint"]).parts[0], may_be_close=are_alike)
    layout, labels, changes = Layout([part], part.schema), np.repeat([0, 1, 2], [30, 15, 2]), []

    def figures(hyper):
        shared, state = part.shared_covariance(hyper), hyper[part.factor_state]
        correlations = (shared / np.sqrt(np.outer(*[np.diag(shared)] * 2)))[np.tril_indices(3, -1)]
        logs = np.log([*np.diag(shared), *state[1:4], part.named(hyper)["dof"]])
        return np.array([state[0], *np.abs(correlations), *logs, np.arctan(state[4:] @ state[4:])])

    while len(changes) < n:
        if (drawn := simulate(rng, layout, hyper := draw_hyper(rng, layout), labels)) is None:
            continue
        rows = layout.encode(drawn[0])
        rows.x[:, :3], rows.x[:, part.at_weight] = drawn[1][0][:, :-1], drawn[1][0][:, -1]
        stats = count_statistics(layout, rows, labels.astype(np.int32), 3)
        before, f = figures(hyper), part.factors_in(hyper[part.sides.n_hyper :], 3)
        for _ in range(5):
            factors.update(rng, f, stats[:, 0], stats[:, 1 + part.sides.n_statistics :], 2)
        changes.append(figures(hyper) - before)
    assert (np.count_nonzero(changes, axis=0) > 0.2 * n).all()
    assert (np.abs(np.mean(changes, axis=0)) < LIMIT * np.std(changes, axis=0) / n**0.5).all()


def sharded_chain(rng, layout, **gaps):
    """At a draw from the prior, with some rows taken to be beyond doubt."""
    seen, rows, state = draw_everything(rng, layout, **gaps)
    halves = [[layout.take(r, cut) for r in (seen, rows)] for cut in (slice(3), slice(3, 6))]
    state["latent"] = [latent_cells.latent_values(layout, *half) for half in halves]
    state["is_sure"] = [np.packbits(marks) for marks in ([0, 1, 0], [0, 0, 1])]
    model = MixtureModel(layout, 1.0)
    chain = ShardedChain(model, LocalShards(model, seen, 2), state, rng)
    chain.stride = 3
    return chain


def statistics_of_shards(chain):
    """Also checks the clusters' statistics, which the chain keeps by their changes."""
    layout, r = chain.model.layout, chain.restaurant
    counted = (count_statistics(layout, at.rows, at.labels, len(r.sizes)) for at in chain.positions)
    np.testing.assert_allclose(r.stats, sum(counted), atol=1e-7 * np.abs(r.stats).max())
    labels = np.concatenate([at.labels for at in chain.positions])
    return statistics(layout, r.learned, labels, chain.positions[0].rows)


@pytest.mark.parametrize("n", [300, pytest.param(5000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["joint", "yes/no", "counts", "counts with gaps"])
def test_the_blocked_step_on_shards(rng, name, n):
    (layout, gaps), pairs = CASES[name], []
    layout = layout.frozen(layout.start[None] * 0.7)
    for _ in range(n):
        chain = sharded_chain(rng, layout, **gaps)
        before = statistics_of_shards(chain)
        for _ in range(4):
            chain.blocked_gibbs()
        pairs.append([before, statistics_of_shards(chain)])
    changes = np.diff(pairs, axis=1)[:, 0]
    is_moved = (np.abs(changes) > 1e-6).mean(axis=0) > 0.02
    assert is_moved[1:3].all()
    changes = changes[:, is_moved]
    assert (np.abs(changes.mean(axis=0)) < LIMIT * changes.std(axis=0) / n**0.5).all()


@pytest.mark.parametrize("n", [250, pytest.param(2500, marks=pytest.mark.slow)])
def test_sharded_sweeps(rng, n):
    layout = layout_of(["lone", "categories", "counts", "joint"])
    layout, pairs = layout.frozen(layout.start[None] * 0.7), []
    for _ in range(n):
        chain = sharded_chain(rng, layout)
        before = statistics_of_shards(chain)
        for _ in range(3):
            chain.sweep(1.0)
        pairs.append([before, statistics_of_shards(chain)])
    changes = np.diff(pairs, axis=1)[:, 0]
    changes = changes[:, (np.abs(changes) > 1e-6).mean(axis=0) > 0.05]
    assert changes.shape[1] > 50
    assert (np.abs(changes.mean(axis=0)) < LIMIT * changes.std(axis=0) / n**0.5).all()


def test_large_stirling_numbers_follow_the_recurrence():
    t = np.array([2, 5, 20, 100, 250])
    row = _stirling_table()[TABULATED]
    exact = np.logaddexp(np.log(TABULATED) + row[t], row[t - 1])
    np.testing.assert_allclose(log_stirling(np.full(5, TABULATED + 1.0), 1.0 * t), exact, atol=0.1)
