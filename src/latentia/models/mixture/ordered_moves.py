"""The collapsed chain's moves of latent Gaussian parts, given the partition."""

import numpy as np
from numpy.random import Generator

from latentia.likelihoods.clusters import Clusters
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.ordered import OrderedPart
from latentia.likelihoods.protocol import Part, Rows
from latentia.models.mixture.gibbs import Labels
from latentia.models.mixture.joint_step import update_joint
from latentia.models.mixture.lone_step import update_lone
from latentia.models.mixture.powers import PowerColumns, update_powers

MAX_POWER_MOVES = 32  # in a sweep


def ordered_part(part: Part) -> OrderedPart | None:
    """The part itself, or a low-rank part's scores, if their values are latent Gaussian."""
    part = getattr(part, "scores", part)
    return part if isinstance(part, OrderedPart) else None


class OrderedMoves:
    def __init__(self, layout: Layout, seen: Rows) -> None:
        self.seen, self.steps, self.powers = seen, [], []
        for p, (part, b) in enumerate(zip(layout.parts, layout.blocks, strict=True)):
            if (own := ordered_part(part)) and (own.fills_gaps or own.has_limits):
                places = np.array([b.first, own.at_weight, b.stats + own.sides.n_statistics])
                rounding = layout.rounding[b.first : b.first + own.width]
                step = update_joint if own.fills_gaps else update_lone
                self.steps.append((step, b.hyper + own.sides.n_hyper, rounding, places))
            if isinstance(part, OrderedPart) and part.learns_power.any():
                columns = PowerColumns.of(p, part, b, len(layout.priors[p]), seen)
                self.powers.append((columns, np.flatnonzero(part.learns_power)))

    def update(self, rng: Generator, c: Clusters, rows: Rows, labels: Labels) -> float:
        """Returns the change in `Layout.log_latent_base`. The clusters' caches go stale."""
        change = 0.0
        for step, at, rounding, places in self.steps:
            step(rng, c.tables, c.hyper[at:], self.seen.x, rows.x, rounding, labels, places)
        for columns, learned in self.powers:
            if len(learned) > MAX_POWER_MOVES:
                learned = rng.permutation(learned)[:MAX_POWER_MOVES]
            change += update_powers(rng, c, columns, self.seen.x, rows.x, labels, learned)
        return change
