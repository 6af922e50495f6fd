"""What each cluster looks like, and what marks it out from the rest."""

from collections.abc import Hashable, Iterator
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.data.column_kinds import CATEGORY, ORDINAL
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Part, Rows
from latentia.models.mixture.answer.measures import Measure, Measures
from latentia.models.mixture.answer.placing import Compact
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.snapshot import chunks
from latentia.models.mixture.shards.local import Shards, on_each_shard

MAX_MARKS = 4
MIN_CONTRAST = 0.3


class Profile(TypedDict):
    means: pd.DataFrame  # clusters by quantities: means, or shares of categories and counts
    contrasts: pd.DataFrame  # their standardised differences from all rows
    overall: Floats  # the quantities of all rows


def members_by_chunk(
    layout: Layout, rows: Rows, labels: Compact, k: int, weights: Floats
) -> Iterator[tuple[Rows, sparse.csr_array]]:
    """Some rows, and their (k, rows) weights in each cluster, averaged over the draws.

    `labels` are (draws, rows). A row that is labelled k or more counts in no cluster.
    """
    first = 0
    for chunk in chunks(layout, rows):
        own = slice(first, first := first + len(chunk.x))
        draws, places = np.nonzero(labels[:, own] < k)
        entries = weights[own][places] / len(labels), (labels[:, own][draws, places], places)
        yield chunk, sparse.csr_array(entries, shape=(k, len(chunk.x)))


def profile_sums(layout: Layout, rows: Rows, labels: Compact, k: int, weights: Floats) -> Floats:
    """(sums, sums of squares and counts; clusters; quantities). They add up across shards."""
    total = np.zeros((3, k, sum(part.width for part in layout.parts)))
    for chunk, members in members_by_chunk(layout, rows, labels, k, weights):
        total += np.concatenate([part.profile(x, members) for part, x in layout.split(chunk)], 2)
    return total


def _sums_of_shard(
    model: MixtureModel, rows: Rows, _: None, k: int, labels: Compact, weights: Floats | None = None
) -> tuple[None, Floats]:
    weights = np.ones(len(rows.x)) if weights is None else weights
    return None, profile_sums(model.layout, rows, labels, k, weights)


def profile_of(
    layout: Layout, shards: Shards, labels: Compact, k: int, weights: Floats | None
) -> Profile:
    """Of k clusters, given the rows' (draws, rows) sampled labels.

    Means by each row's likeliest cluster would lie too far apart where clusters overlap.
    """
    by_row = [labels] if weights is None else [labels, weights]
    return describe(layout, np.sum(on_each_shard(shards, _sums_of_shard, k, by_row=by_row), axis=0))


def _each_row(layout: Layout, rows: Rows) -> Iterator[tuple[Part, Floats, Floats]]:
    """Each part, with every row's own sums and profile."""
    alone = sparse.eye_array(len(rows.x), format="csr")
    for part, x in layout.split(rows):
        sums, _, n = part.profile(x, alone)
        with np.errstate(divide="ignore", invalid="ignore"):
            means = part.in_units(sums / n)
        yield part, sums, means


def quantities(layout: Layout, rows: Rows) -> Floats:
    """(rows, quantities): each row's profile, as if it were a cluster. Gaps are NaN."""
    return np.hstack([means for _, _, means in _each_row(layout, rows)])


def cells(layout: Layout, rows: Rows) -> pd.DataFrame:
    """The used columns, in the user's terms."""
    schema, columns = layout.schema, dict[int, Any]()
    for part, sums, means in _each_row(layout, rows):
        sizes = [len(schema.levels[j]) if part.kind == CATEGORY else 1 for j in part.columns]
        each = np.split(sums if part.is_sparse else means, np.cumsum(sizes)[:-1], axis=1)
        for j, quantity in zip(part.columns, each, strict=True):
            values = quantity.argmax(axis=1) if part.kind == CATEGORY else quantity[:, 0].copy()
            if j in schema.levels:  # an ordinal's profile is its level's number, from 1
                codes = np.nan_to_num(values - (schema.kinds[j] == ORDINAL)).round()
                values = pd.Series(schema.decode(j, codes), dtype=object)
            columns[j] = pd.Series(values).where(~np.isnan(quantity[:, 0]))
    return pd.DataFrame({j: columns[j] for j in schema.used}).set_axis(schema.used_names, axis=1)


def _contrasts(part: Part, mean: Floats, overall: Floats, variance: Floats) -> Floats:
    """Standardised differences from all rows.

    For counts it is the signed root of a category's part in the Poisson deviance, on a like scale.
    """
    if not part.is_sparse:
        return (mean - overall) / np.sqrt(variance)
    deviance = mean * np.log(np.maximum(mean, 1e-300) / overall) - mean + overall
    excess = np.sign(mean - overall) * np.sqrt(np.maximum(deviance, 0))
    return excess / max(np.sqrt(np.nanmax(overall)), 1e-300)


def describe(layout: Layout, sums: Floats) -> Profile:
    """From `profile_sums`."""
    names = [name for part in layout.parts for name in part.profile_names()]
    ends = np.cumsum([part.width for part in layout.parts])[:-1]
    means, overalls, contrasts = [], [], []
    with np.errstate(divide="ignore", invalid="ignore"):
        for part, (first, second, n) in zip(
            layout.parts, np.split(sums, ends, axis=2), strict=True
        ):
            mean, overall = first / n, first.sum(0) / n.sum(0)
            variance = np.maximum(second.sum(0) / n.sum(0) - overall**2, 1e-18)
            contrasts.append(np.nan_to_num(_contrasts(part, mean, overall, variance)))
            means.append(part.in_units(mean))
            overalls.append(part.in_units(overall))
    index = pd.RangeIndex(sums.shape[1], name="cluster")
    return {
        "means": pd.DataFrame(np.hstack(means), index=index, columns=names),
        "contrasts": pd.DataFrame(np.hstack(contrasts), index=index, columns=names),
        "overall": np.concatenate(overalls),
    }


def pooled(profile: Profile, groups: Ints, sizes: Floats) -> Profile:
    """The profile of groups of clusters: their profiles, averaged by their sizes."""
    weights = pd.Series(sizes, profile["means"].index)

    def average(frame: pd.DataFrame) -> pd.DataFrame:
        sums, totals = (
            f.mul(weights, axis=0).groupby(groups).sum() for f in (frame, frame.notna())
        )
        return sums / totals

    return profile | {
        "means": average(profile["means"]),
        "contrasts": average(profile["contrasts"]),
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _mark(measure: Measure, column: Hashable, mean: float, overall: float) -> str:
    """ "age is high: 61, against 45", or "party is Labour in 80%, against 35%"."""
    subject = str(column) if isinstance(column, str) else f"column {column}"
    if subject.replace(".", "").isdecimal():  # such as a year
        subject = f"the value for {subject}"
    if not measure.is_share:
        side = "high" if mean > overall else "low"
        return f"{subject} is {side}: {_number(mean)}, against {_number(overall)}"
    if measure.name == column:  # a yes/no column, or a share of counts
        return f"{subject} is at {mean:.0%}, against {overall:.0%}"
    value = f"{measure.value:.15g}" if isinstance(measure.value, float) else measure.value
    return f"{subject} is {value} in {mean:.0%}, against {overall:.0%}"


def marks(layout: Layout, profile: Profile) -> list[str]:
    """For each cluster, its few largest contrasts, in words, against the value for all rows."""
    measures, described = Measures(layout), []
    # The absence of one category among many is rarely what a reader wants to know.
    one_sided = np.array([measure.is_one_of_many for measure in measures.each])
    means, overall = measures.of(profile["means"].to_numpy()), measures.of(profile["overall"])
    for mean, contrast in zip(means, measures.contrasts(**profile), strict=True):
        strength = np.where(one_sided, contrast, np.abs(contrast))
        strongest = np.argsort(-strength, kind="stable")[:MAX_MARKS]
        phrases = []
        for j in strongest[strength[strongest] >= min(MIN_CONTRAST, max(0.1, strength.max() / 2))]:
            column = layout.schema.names[measures.each[j].position]
            phrases.append(_mark(measures.each[j], column, mean[j], overall[j]))
        described.append("; ".join(phrases) or "close to the average")
    return described
