"""Classes or traits? Two readings of yes/no columns and short scales, judged on held-out rows.

Read as classes, the items are independent within a cluster, as in latent class analysis. Read as
traits, they are thresholds on latent values that also vary along continuous dimensions.
"""

from statistics import mode
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentia.core.messages import Message, Option
from latentia.data.tables import Table
from latentia.inference.sampler import Draw
from latentia.inference.summaries import spaced
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.snapshot import Snapshot, cluster_shares, log_density
from latentia.models.mixture.choice.pilot import ROWS, encoded, run_pilot

# A reading is preferred if it gains more than a negligible number of nats (Sivula et al. 2020) by
# CLEAR standard errors. A gain of DECISIVE ones needs no second split.
NEGLIGIBLE, CLEAR, DECISIVE = 4.0, 2.0, 3.0
MIN_ROWS = 20  # fewer can show no trait
N_SCORED = 10  # draws of each pilot
MAX_SPLITS = 3  # of the rows into halves, as one split's verdict is partly luck
FEWER_PARTS = 3  # make a reading simpler. A pilot may count a cluster or two that only pass.
MIN_SHARE = 0.02  # of the rows, for a pilot's cluster to be mentioned


class Reading(NamedTuple):
    n_clusters: int
    n_dimensions: int

    def __str__(self) -> str:
        kinds = f"{self.n_clusters} kinds" if self.n_clusters > 1 else "one kind"
        along = f"{self.n_dimensions} dimension{'s' * (self.n_dimensions > 1)}"
        return f"{kinds} along {along}" if self.n_dimensions else kinds


def _snapshots(model: MixtureModel, draws: list[Draw]) -> list[Snapshot]:
    return [Snapshot.of_draw(model, d, d.structure["statistics"], 1 / len(draws)) for d in draws]


def _count_clusters(layout: Layout, snapshot: Snapshot, rows: Rows) -> int:
    likeliest = cluster_shares(layout, snapshot, rows)[0][:, :-1].argmax(axis=1)
    return int((np.bincount(likeliest) >= MIN_SHARE * len(likeliest)).sum())


def _count_dimensions(draw: Draw) -> int:
    return sum(n for name, n in draw.hyperparameters.items() if name.startswith("dimensions"))


def _try_reading(
    rng: Generator, model: MixtureModel, table: Table, halves: list[Ints]
) -> tuple[Floats, list[Reading]]:
    """Each row's log density given the other half of the rows, and what some draws hold."""
    layout, scores, counts = model.layout, [], []
    rows = [encoded(layout, table, half) for half in halves]
    for fitted, held_out in (rows, rows[::-1]):
        draws = spaced(run_pilot(rng, model, fitted), N_SCORED)
        snapshots = _snapshots(model, draws)
        scores.append(log_density(layout, snapshots, held_out))
        counts += [
            Reading(_count_clusters(layout, snapshot, fitted), _count_dimensions(draw))
            for draw, snapshot in zip(draws[::3], snapshots[::3], strict=True)
        ]
    return np.concatenate(scores), counts


class Trial(NamedTuple):
    gain: float  # of traits over classes, in nats
    error: float
    as_classes: Reading
    as_traits: Reading


def _trial(classes: MixtureModel, traits: MixtureModel, table: Table) -> Trial:
    """The rows are halved anew until the gain is beyond doubt, or the splits are used up."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(table.shape[0])[: 2 * ROWS]
    gains = np.zeros((0, len(chosen)))
    as_classes: list[Reading] = []
    as_traits: list[Reading] = []
    for _ in range(MAX_SPLITS):
        order = rng.permutation(len(chosen))
        halves = np.array_split(chosen[order], 2)
        of_classes, found = _try_reading(rng, classes, table, halves)
        as_classes += found
        of_traits, found = _try_reading(rng, traits, table, halves)
        as_traits += found
        gains = np.vstack([gains, (of_traits - of_classes)[np.argsort(order)]])
        by_row, by_split = gains.mean(axis=0), gains.sum(axis=1)
        error = np.sqrt(by_row.var() * len(by_row) + by_split.var() / max(len(by_split) - 1, 1))
        if abs(by_row.sum()) > NEGLIGIBLE + DECISIVE * error:
            break
    return Trial(float(by_row.sum()), float(error), mode(as_classes), mode(as_traits))


def compare_readings(
    classes: Layout, traits: Layout, table: Table, n_components: int | None
) -> tuple[bool, list[Message]]:
    """Whether traits are the better reading, and what to tell of the other.

    Traits must predict clearly better; or, with far fewer parts, no more than a
    standard error worse (the rule of Breiman et al. 1984).
    """
    if table.shape[0] < MIN_ROWS:
        return False, []
    of_classes, of_traits = (
        MixtureModel(layout, None, n_components=n_components) for layout in (classes, traits)
    )
    gain, error, as_classes, as_traits = _trial(of_classes, of_traits, table)
    is_tied = abs(gain) <= NEGLIGIBLE + CLEAR * error
    is_simpler = as_traits.n_dimensions > 0 and sum(as_classes) - sum(as_traits) >= FEWER_PARTS
    prefers_traits = is_simpler and gain > -error if is_tied else gain > 0
    figures = f"{abs(gain):,.0f} nats, with a standard error of {error:,.0f}"
    other = Option("likelihood", "discrete" if prefers_traits else "latent")
    fields = {"gain": gain, "standard_error": error}
    if is_tied and as_traits.n_dimensions:
        text = (
            "These data cannot tell classes from a continuous trait: on held-out rows the two "
            f"differ by {figures}. Half of the rows give {as_classes} as classes, and {as_traits} "
            f"with traits. The answer takes the {'second' if prefers_traits else 'first'} reading; "
            "for the other, give "
        )
        return prefers_traits, [Message(text, other, ".", code="two_readings", **fields)]
    if prefers_traits:
        text = (
            f"Held-out rows are predicted better, by {figures}, if the items may vary together "
            f"within a cluster. As latent classes alone, half of the rows give {as_classes}: see "
        )
        return True, [Message(text, other, ".", code="traits_preferred", **fields)]
    return False, []
