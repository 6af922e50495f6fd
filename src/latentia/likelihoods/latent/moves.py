"""The moves that a latent Gaussian part brings to a collapsed chain."""

import numpy as np
from numpy.random import Generator

from latentia.likelihoods.clusters import Clusters
from latentia.likelihoods.latent.joint_step import update_joint
from latentia.likelihoods.latent.lone_step import update_lone
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.likelihoods.latent.powers import PowerColumns, update_powers
from latentia.likelihoods.protocol import Block, Labels, Rows

MAX_POWER_MOVES = 32  # in a sweep


class LatentMoves:
    """Given the partition: the latent values with all that they depend on, and then the powers."""

    def __init__(self, part: OrderedPart, index: int, b: Block, seen: Rows) -> None:
        self.part, self.seen = part, seen
        self.first_hyper = b.hyper + part.sides.n_hyper
        self.places = np.array([b.first, part.at_weight, b.stats + part.sides.n_statistics])
        self.steps = part.rounding[: part.width].astype(np.float64)
        self.learned_powers = np.flatnonzero(part.learns_power)
        self.columns = PowerColumns.of(index, part, b, seen)

    def update(self, rng: Generator, c: Clusters, rows: Rows, labels: Labels) -> float:
        if self.part.fills_gaps or self.part.has_limits:
            step = update_joint if self.part.fills_gaps else update_lone
            hyper = c.hyper[self.first_hyper :]
            step(rng, c.tables, hyper, self.seen.x, rows.x, self.steps, labels, self.places)
        if not len(moved := self.learned_powers):
            return 0.0
        if len(moved) > MAX_POWER_MOVES:
            moved = rng.permutation(moved)[:MAX_POWER_MOVES]
        return update_powers(rng, c, self.columns, self.seen.x, rows.x, labels, moved)
