"""The features that recur in the draws, each with its near copies.

A large feature with doubtful edges is seldom drawn twice with exactly the same members. So a draw
counts as having a feature if one of its columns is highly correlated with it. A column counts for
one feature only, which keeps apart two like features that occur together.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from latentia.inference.sampler import Draw
from latentia.inference.summaries import spaced
from latentia.models.features.similarity.sampler import feature_keys

NEAR_COPY = 0.7  # the least correlation, over the items, of two columns that are one feature
LEAST_LISTED = 0.1
LEAST_LISTED_EXACTLY = 0.05
PROPOSING_DRAWS, VOTING_DRAWS, FOLLOWED_DRAWS = 20, 60, 1000


class Columns(NamedTuple):
    """One draw's features."""

    members: NDArray[np.bool_]  # (items, features)
    weights: NDArray[np.float64]


class FeatureTable(NamedTuple):
    members: NDArray[np.bool_]  # (items, features)
    membership: NDArray[np.float64]  # (items, features): P(the item has it | it exists)
    probability: NDArray[np.float64]
    weight: NDArray[np.float64]  # given that the feature exists
    best: NDArray[np.bool_]

    def take(self, features: NDArray[np.intp] | list[int]) -> "FeatureTable":
        members, membership = self.members[:, features], self.membership[:, features]
        return FeatureTable(
            members,
            membership,
            self.probability[features],
            self.weight[features],
            self.best[features],
        )


def distinct_columns(draw: Draw, constant: bool) -> Columns:
    """Identical columns are one feature. One that every item has is part of any constant."""
    features = draw.structure["features"]
    places: dict[bytes, int] = {}
    first = [places.setdefault(key, k) for k, key in enumerate(feature_keys(features))]
    weights = np.bincount(np.array(first, np.int64), draw.structure["weights"], len(first))
    kept = np.isin(range(len(first)), first) & ~(features.all(axis=0) & constant)
    return Columns(features[:, kept], weights[kept].astype(np.float64))


def _standardised(members: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Columns whose products are correlations. An extra item has no feature, so each one varies."""
    scores = np.vstack([members, np.zeros((1, members.shape[1]))], dtype=np.float32)
    scores -= scores.mean(axis=0)
    return scores / np.linalg.norm(scores, axis=0)


def _likeness(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> NDArray[np.float32]:
    """The correlation of each two columns that are near copies, and 0 for the others."""
    correlations = _standardised(first).T @ _standardised(second)
    return correlations * (correlations >= NEAR_COPY)


def _recurring(draws: Sequence[Columns]) -> NDArray[np.bool_]:
    """Take the column with the most near copies, set aside its nearest in each draw, and repeat."""
    proposed = np.unique(np.hstack([d.members for d in spaced(draws, PROPOSING_DRAWS)]), axis=1)
    voters = [_likeness(proposed, draw.members) for draw in spaced(draws, VOTING_DRAWS)]
    nearest = np.array([likeness.max(axis=1, initial=0.0) for likeness in voters])
    chosen = []
    while (support := nearest.mean(axis=0)).max(initial=0.0) >= LEAST_LISTED * NEAR_COPY:
        chosen.append(k := support.argmax())
        for voter in np.flatnonzero(nearest[:, k]):
            likeness = voters[voter]
            taken = likeness[k].argmax()
            affected = np.flatnonzero(likeness[:, taken])
            likeness[:, taken] = 0.0
            nearest[voter, affected] = likeness[affected].max(axis=1)
        nearest[:, k] = 0.0
    return proposed[:, chosen]


def _followed(reference: NDArray[np.bool_], draws: Sequence[Columns]) -> FeatureTable:
    """Match each draw's columns to the reference's, one to one, and average over the matches."""
    times, weights = np.zeros((2, reference.shape[1]))
    held = np.zeros(reference.shape)
    for draw in draws:
        likeness = _likeness(reference, draw.members)
        ours, theirs = linear_sum_assignment(
            -(likeness**4)
        )  # An exact match outweighs two loose ones.
        is_match = likeness[ours, theirs] > 0
        ours, theirs = ours[is_match], theirs[is_match]
        times[ours] += 1
        weights[ours] += draw.weights[theirs]
        held[:, ours] += draw.members[:, theirs]
    membership, probability = held / times.clip(min=1), times / len(draws)
    weights /= times.clip(min=1)
    table = FeatureTable(membership >= 0.5, membership, probability, weights, probability >= 0.5)
    return _without_echoes(table.take(np.argsort(-probability, kind="stable")))


def _without_echoes(table: FeatureTable) -> FeatureTable:
    """Drop rare features, repeats of a likelier one, and its near copies that are not probable."""
    kept: list[int] = []
    is_visible = table.members.sum(axis=0) > 1
    for k in np.flatnonzero(is_visible & (table.probability >= LEAST_LISTED)).tolist():
        column, earlier = table.members[:, [k]], table.members[:, kept]
        is_repeat = (earlier == column).all(axis=0).any()
        if not is_repeat and (table.best[k] or not _likeness(column, earlier).any()):
            kept.append(k)
    return table.take(kept)


def tabulate(draws: Sequence[Draw], constant: bool) -> FeatureTable:
    """The recurring features. Those that are more likely than not are the best set.

    They come first, by the variance that each gives the similarities. The rest go by probability.
    """
    columns = [distinct_columns(draw, constant) for draw in spaced(draws, FOLLOWED_DRAWS)]
    first = _followed(_recurring(columns), spaced(columns, 4 * VOTING_DRAWS))
    table = _followed(first.members, columns)
    sizes, n_items = table.members.sum(axis=0), len(table.members)
    share = sizes * (sizes - 1) / (n_items * (n_items - 1))  # of the pairs
    variance = table.weight**2 * share * (1 - share)
    return table.take(np.lexsort((-np.where(table.best, variance, table.probability), ~table.best)))


def exact_sets(
    draws: Sequence[Draw], constant: bool
) -> list[tuple[NDArray[np.bool_], float, float]]:
    """The members, probability and mean weight of each common exact set, likeliest first."""
    weights: dict[bytes, list[float]] = defaultdict(list)
    for draw in draws:
        columns = distinct_columns(draw, constant)
        for members, weight in zip(columns.members.T, columns.weights.tolist(), strict=True):
            weights[members.tobytes()].append(weight)
    found = [
        (np.frombuffer(key, np.bool_), len(each) / len(draws), float(np.mean(each)))
        for key, each in weights.items()
        if len(each) >= LEAST_LISTED_EXACTLY * len(draws)
    ]
    return sorted(found, key=lambda row: (-round(row[1], 2), -row[2]))
