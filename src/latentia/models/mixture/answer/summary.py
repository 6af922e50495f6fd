"""From the draws to one answer: the clusters, each row's place, and the outliers.

Where classes overlap, a draw deals the doubtful rows at random, and a consensus of such draws is
one cluster. So each draw first classifies the rows, putting each in its likeliest cluster. What
then differs between draws is only their doubt about the clusters themselves.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from latentia.inference.sampler import Draw
from latentia.inference.summaries import contingency, spaced
from latentia.inference.three_step import weighted_shares
from latentia.likelihoods.protocol import Floats, Ints
from latentia.models.mixture.answer import joining
from latentia.models.mixture.answer.consensus import least_loss_partition
from latentia.models.mixture.answer.dimensions import Centres, centres_of
from latentia.models.mixture.answer.placing import ClassifiedRows, Compact, sampled_labels
from latentia.models.mixture.answer.profiles import Profile, profile_of
from latentia.models.mixture.answer.reported import (
    consensus_of,
    count_clusters,
    least_rows,
    stability,
)
from latentia.models.mixture.answer.segments import mean_scores
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.cases import Cases
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.snapshot import Snapshot
from latentia.models.mixture.sampler import SHARDED_FROM

WORK = 2e6  # rows times draws
MIN_DRAWS, MAX_DRAWS = 16, 128
ALIKE, MIN_ALIKE_DRAWS = 0.998, 4  # the share of each cluster's rows that stay together


@dataclass(frozen=True)
class MixtureAnswer:
    """The last five are None in an answer that is only the least-loss partition of the draws."""

    labels: Ints
    uncertainty: Floats
    outliers: Ints
    sizes: Ints  # with frequencies counted
    shares: Floats  # with all weights counted
    certainty: Floats
    expected_shares: Floats | None
    stability: Floats | None
    kind_counts: Ints | None  # in each snapshot
    centres: Centres | None  # None also where a file does not hold them
    mean_scores: Floats | None  # likewise


def _fewest_draws(chains: list[list[Draw]]) -> int:
    """Draws of a large table that all divide its rows alike also predict alike."""
    draws = spaced([draw for chain in chains for draw in chain], MIN_DRAWS)
    first = draws[0].structure["assignments"]
    if len(first) < SHARDED_FROM or len({draw.size for chain in chains for draw in chain}) > 1:
        return MIN_DRAWS
    tables = (contingency(first, draw.structure["assignments"]) for draw in draws[1:])
    are_alike = all((t.max(axis=1) >= ALIKE * t.sum(axis=1)).all() for t in tables)
    return MIN_ALIKE_DRAWS if are_alike else MIN_DRAWS


def _affordable_draws(model: MixtureModel, chains: list[list[Draw]]) -> list[list[Draw]]:
    """As many of each chain's draws as every row can be scored under."""
    covariances = sum(part.n_cached for part in model.layout.parts)
    effort = 1 + covariances * max(chains[0][-1].size, 8) / 40
    n_draws = WORK / effort / len(chains[0][0].structure["assignments"])
    n_draws = np.clip(n_draws, _fewest_draws(chains), MAX_DRAWS)
    return [spaced(chain, max(1, n_draws // len(chains))) for chain in chains]


def summarised_draws(model: MixtureModel, chains: list[list[Draw]]) -> list[Draw]:
    """Those from which the snapshots come."""
    return [draw for chain in _affordable_draws(model, chains) for draw in chain]


def expected_shares(sampled: Compact, k: int, survey_weights: Floats | None) -> Floats:
    """The k clusters' shares, given (draws, rows) sampled labels."""
    if survey_weights is None:
        return np.mean([np.bincount(labels, minlength=k) for labels in sampled], 0) / len(sampled.T)
    memberships = np.column_stack([(sampled == c).mean(axis=0) for c in range(k)])
    return weighted_shares(memberships, np.ones(len(memberships)), survey_weights)


def summarise(
    table: BoundTable, cases: Cases, chains: list[list[Draw]], n_threads: int
) -> tuple[MixtureAnswer, list[Snapshot], Profile]:
    """The answer, the snapshots that predictions average over, and the clusters' profiles."""
    chains = _affordable_draws(table.model, chains)
    draws = [draw for chain in chains for draw in chain]
    snapshots = [table.snapshot(d, 1 / len(draws)) for d in draws]

    # 1. Each draw classifies the rows, and joins the clusters that only patch one another.
    classified = ClassifiedRows(table.as_shards(cases.rows), snapshots, n_threads)
    classes = np.array([cases.repeat(z) for z in classified.classes])
    joined = joining.joined(table, snapshots, classes, least_rows(np.bincount(classes[0])))

    # 2. The clusters to report are the consensus of those classes.
    ends = np.cumsum([0, *map(len, chains)])
    by_chain = [least_loss_partition(joined[first:last]) for first, last in pairwise(ends)]
    consensus = consensus_of(joined, by_chain, table.model.n_components)
    least = least_rows(np.bincount(consensus))

    # 3. Every row goes to the likeliest of them.
    n = classified.classes.shape[1]
    counts, weights = cases.counts(n), cases.weights(n)
    placed = classified.place(draws, joined, cases, consensus, least, table.model.n_components)
    placement = classified.largest_first(placed, weights)
    labels, certainty, is_outlier, k = placement

    # 4. Shares and profiles come from where the draws put the rows.
    sampled = sampled_labels(draws, snapshots, cases.repeat(labels), k)
    shares = expected_shares(sampled, k, cases.sampled_weights)
    sampled[:, cases.repeat(is_outlier)] = k
    profile = profile_of(table.model.layout, table.as_shards(), sampled, k, cases.sampled_weights)

    inliers = counts * ~is_outlier
    each = zip(joined, classified.is_probable, strict=True)
    answer = MixtureAnswer(
        labels=labels,
        uncertainty=1 - certainty,
        outliers=np.flatnonzero(is_outlier),
        sizes=np.bincount(labels, counts).astype(np.int64),
        shares=np.bincount(labels, weights) / weights.sum(),
        certainty=np.bincount(labels, inliers * certainty) / np.bincount(labels, inliers),
        expected_shares=shares,
        stability=stability(cases.repeat(labels), by_chain, cases.repeat(~is_outlier)),
        kind_counts=np.array([count_clusters(z[cases.repeat(p) > 0], least) for z, p in each]),
        centres=centres_of(classified.shards, labels),
        mean_scores=mean_scores(table.model.layout, table.as_shards(), cases.repeat(labels)),
    )
    return answer, snapshots, profile
