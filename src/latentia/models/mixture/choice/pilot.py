"""Short runs on a sample of the rows, for what must be settled before the chains start."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator
from scipy import sparse

from latentia.data.tables import Table
from latentia.inference.sampler import Draw
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.start import staged_start

ROWS = 1500  # of a pilot
SWEEPS = 100  # of which the first half are burn-in
SWEEPS_PER_ROW = 4  # a handful of rows, as at the start of a stream, settles at once
DRAWS = 25

# A layout belongs to the table that it was bound to, so one pilot can answer several questions.
_hyperparameters: WeakKeyDictionary[Layout, Floats] = WeakKeyDictionary()


def encoded(layout: Layout, table: Table, chosen: Ints) -> Rows:
    return layout.encode(table[chosen] if sparse.issparse(table) else table.iloc[chosen])


def run_pilot(rng: Generator, model: MixtureModel, rows: Rows) -> list[Draw]:
    """Draws that hold their clusters' statistics."""
    chain, draws = CollapsedChain(model, rows, staged_start(rng, model, rows, 0), rng), []
    n_sweeps = min(SWEEPS, SWEEPS_PER_ROW * (len(rows.x) + 1))
    for sweep in range(1, n_sweeps + 1):
        chain.sweep(min(1.0, 2 * sweep / n_sweeps))
        if 2 * sweep > n_sweeps and sweep % (SWEEPS // 2 // DRAWS) == 0:
            draws.append(chain.restaurant.draw(chain.labels, 0.0, with_statistics=True))
    return draws


def pilot_hyperparameters(layout: Layout, table: Table) -> Floats:
    """(draws, hyperparameters). The pilot's seed is fixed, so every run has the same model."""
    if layout not in _hyperparameters:
        rng, n = np.random.default_rng(0), table.shape[0]
        rows = encoded(layout, table, np.sort(rng.choice(n, min(n, ROWS), replace=False)))
        learned = (d.structure["learned"] for d in run_pilot(rng, MixtureModel(layout, None), rows))
        _hyperparameters[layout] = np.array([*map(layout.with_learned, learned)])
    return _hyperparameters[layout]


def shapes_differ(layout: Layout, table: Table) -> bool:
    """Whether a pilot finds that the clusters differ in covariance."""
    if not any(part.has_shapes for part in layout.parts):
        return False
    by_part = zip(
        layout.parts, layout.hyper_by_part(pilot_hyperparameters(layout, table).T), strict=True
    )
    return any(part.shapes_differ(draws.T) for part, draws in by_part)


def with_fixed_powers(layout: Layout, table: Table) -> Layout:
    """For chains and filters that do not see all rows at once, and so cannot move a power."""
    return layout.frozen(pilot_hyperparameters(layout, table)) if layout.warps else layout
