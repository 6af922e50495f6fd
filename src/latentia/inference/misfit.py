"""Pairs of columns that go together otherwise in the data than in rows simulated from a model."""

import numpy as np
import pandas as pd

MAX_CORRELATED = 60  # columns or categories
MAX_CATEGORIES = 3  # of a column: the commonest
CLEAR = 3.0  # standard errors


def _coded(table: pd.DataFrame) -> list[tuple[int, str, pd.Series]]:
    """Each column's place, and its name and ranks; or those of its commonest categories."""
    coded = []
    for place, (name, cells) in enumerate(table.items()):
        if pd.api.types.is_numeric_dtype(cells):
            coded.append((place, str(name), cells.astype(float).rank()))
        else:
            for level in cells.value_counts().index[: min(MAX_CATEGORIES, cells.nunique() - 1)]:
                is_level = (cells == level).astype(float).where(cells.notna())
                coded.append((place, f"{name}={level}", is_level))
    return coded[:MAX_CORRELATED]


def compare_pairs(real: pd.DataFrame, simulated: pd.DataFrame) -> pd.DataFrame:
    """A line for each pair of columns or categories, the worst first.

    It has their correlation of ranks in the `data` and in the `model`, and the `residual`: their
    difference in standard errors, on Fisher's scale.
    """
    both = pd.concat([real.astype(object), simulated.astype(object)], ignore_index=True)
    coded = _coded(both.infer_objects())
    ranks = pd.DataFrame({j: cells for j, (_, _, cells) in enumerate(coded)}, both.index)
    places, names = np.array([c[0] for c in coded]), np.array([c[1] for c in coded], dtype=object)
    first, second = np.nonzero(places[:, None] < places)
    correlations, variance = [], 0.0
    for sample in (ranks[: len(real)], ranks[len(real) :]):
        seen = sample.notna().to_numpy(float)
        correlations.append(sample.corr().to_numpy()[first, second])
        variance += 1 / ((seen.T @ seen)[first, second] - 3).clip(1e-9)
    in_data, in_model = np.arctanh(np.clip(correlations, -0.999, 0.999))
    columns = {"first": names[first], "second": names[second]}
    columns |= {"data": correlations[0], "model": correlations[1]}
    pairs = pd.DataFrame(columns | {"residual": (in_data - in_model) / np.sqrt(variance)}).dropna()
    return pairs.sort_values("residual", key=lambda r: -r.abs(), kind="stable", ignore_index=True)
