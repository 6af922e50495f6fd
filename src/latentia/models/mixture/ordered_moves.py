"""The collapsed chain's moves of latent Gaussian parts, given the partition."""

import numpy as np
from numpy.random import Generator

from latentia.likelihoods.clusters import Clusters
from latentia.likelihoods.latent_gaussian import JointPart
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.ordered import OrderedPart
from latentia.likelihoods.protocol import Part, Rows
from latentia.models.mixture.gibbs import Labels
from latentia.models.mixture.joint_step import update_joint
from latentia.models.mixture.powers import PowerColumns, update_powers

MAX_POWER_MOVES = 12  # in a sweep


def joint_of(part: Part) -> JointPart | None:
    """The part itself, or a low-rank part's scores, if their covariance is shared."""
    part = getattr(part, "scores", part)
    return part if isinstance(part, JointPart) else None


class OrderedMoves:
    def __init__(self, layout: Layout, seen: Rows) -> None:
        self.seen, self.joints, self.powers = seen, [], []
        for p, (part, b) in enumerate(zip(layout.parts, layout.blocks, strict=True)):
            if joint := joint_of(part):
                places = np.array([b.first, joint.at_weight, b.stats + joint.sides.n_statistics])
                steps = layout.rounding[b.first : b.first + joint.width]
                self.joints.append((b.hyper + joint.sides.n_hyper, steps, places))
            if isinstance(part, OrderedPart) and part.learns_power.any():
                columns = PowerColumns.of(p, part, b, len(layout.priors[p]), seen)
                self.powers.append((columns, np.flatnonzero(part.learns_power)))

    def update(self, rng: Generator, c: Clusters, rows: Rows, labels: Labels) -> float:
        """Returns the change in `Layout.log_latent_base`. The clusters' caches go stale."""
        change = 0.0
        for at, steps, places in self.joints:
            update_joint(rng, c.tables, c.hyper[at:], self.seen.x, rows.x, steps, labels, places)
        for columns, learned in self.powers:
            if len(learned) > MAX_POWER_MOVES:
                learned = rng.permutation(learned)[:MAX_POWER_MOVES]
            change += update_powers(rng, c, columns, self.seen.x, rows.x, labels, learned)
        return change
