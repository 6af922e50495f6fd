"""What each cluster looks like, and what marks it out from the rest."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Rows

MAX_MARKS = 4
MIN_CONTRAST = 0.3


def profile_sums(layout: Layout, rows: Rows, labels: Any, n_clusters: int) -> Floats:
    """(sums, sums of squares and counts; clusters; quantities). They add up across shards."""
    n = len(labels)
    members = sparse.csr_array((np.ones(n), (labels, np.arange(n))), shape=(n_clusters, n))
    return np.concatenate([part.profile(x, members) for part, x in layout.split(rows)], axis=2)


def _contrasts(part: Any, mean: Floats, overall: Floats, variance: Floats) -> Floats:
    """Standardised differences from all rows.

    For counts it is the signed root of a category's part in the Poisson deviance, on a like scale.
    """
    if not part.is_sparse:
        return (mean - overall) / np.sqrt(variance)
    deviance = mean * np.log(np.maximum(mean, 1e-300) / overall) - mean + overall
    excess = np.sign(mean - overall) * np.sqrt(np.maximum(deviance, 0))
    return excess / max(np.sqrt(np.nanmax(overall)), 1e-300)


def describe(layout: Layout, sums: Floats) -> dict[str, Any]:
    """Frames of "means" (of shares, for categories and counts) and "contrasts", and "overall"."""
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


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def marks(layout: Layout, profile: dict[str, Any]) -> list[str]:
    """For each cluster, its few largest contrasts, with the value for all rows in brackets."""
    parts = [part for part in layout.parts for _ in range(part.width)]
    # The absence of one category among many is rarely what a reader wants to know.
    one_sided = np.array([part.is_sparse or part.width != len(part.columns) for part in parts])
    means, overall, described = profile["means"], profile["overall"], []
    for mean, contrast in zip(means.to_numpy(), profile["contrasts"].to_numpy(), strict=True):
        strength = np.where(one_sided, contrast, np.abs(contrast))
        strongest = np.argsort(-strength, kind="stable")[:MAX_MARKS]
        phrases = []
        for j in strongest[strength[strongest] >= min(MIN_CONTRAST, max(0.1, strength.max() / 2))]:
            name = means.columns[j]
            name = name if isinstance(name, str) else f"column {name}"
            if parts[j].is_share:
                phrases.append(f"{name} {mean[j]:.0%} ({overall[j]:.0%})")
            else:
                side = "high" if contrast[j] > 0 else "low"
                phrases.append(f"{side} {name} {_number(mean[j])} ({_number(overall[j])})")
        described.append(", ".join(phrases) or "close to the average")
    return described
