"""How each part's share changes with columns that did not define the parts, the others held fixed.

The model is linear in the share: E[z | x] = x'b, where z says which part a row is in. A row's
probabilities P are pulled towards the average, so their slopes are too flat. The weights

    W = P (P'P)^-1 diag(P'1)

of Bolck, Croon and Hagenaars (2004) have E[W | z] = z, so W is regressed on x instead.

The variance is Bell and McCaffrey's (2002) sandwich, with their degrees of freedom, which keeps its
level when rows come from few sources.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, sparse, special

from latentia.core.messages import InputError, Option, warn
from latentia.data.fitted_rows import fitted_rows
from latentia.data.terms import Terms, further_columns, terms_of
from latentia.inference.three_step import TAIL

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

COLUMNS = ["part", "term", "estimate", "lower", "upper"]
ROUNDING = 1e-9


class Design(NamedTuple):
    """The rows that have every value, each as often as its frequency, and their terms."""

    terms: Terms
    rows: Ints  # their places among the fitted rows
    sources: Ints  # numbered from 0
    root_weights: Floats
    basis: Floats  # (rows, 1 + terms): orthonormal, spanning a constant and the weighted terms
    to_slopes: Floats  # (terms, 1 + terms): from coefficients of the basis to the terms' slopes


def design_of(
    table: object,
    source: object,
    row_names: pd.Index,
    frequencies: Floats | None = None,
    weights: Floats | None = None,
) -> Design:
    """The regression on these columns. `source` is one of them, a value for each row, or None."""
    frame, sources = _without_source(fitted_rows(table, row_names), source, row_names)
    terms = terms_of(*further_columns(frame))
    is_whole = ~np.isnan(terms.values).any(axis=1) & (sources is None or sources >= 0)
    if n_gappy := int((~is_whole).sum()):
        text = f"The effects leave out {n_gappy:,} of {len(frame):,} rows, which have gaps."
        warn(text, code="rows_with_gaps", rows=n_gappy)
    times = is_whole * (1 if frequencies is None else frequencies.astype(np.intp))
    rows = np.repeat(np.arange(len(frame)), times)
    if len(rows) <= len(terms.names) + 1:
        text = f"{len(rows):,} rows with every value are too few for {len(terms.names):,} terms."
        raise InputError(text, code="too_few_rows")
    groups = np.arange(len(rows)) if sources is None else pd.factorize(sources[rows])[0]
    root_weights = np.ones(len(rows)) if weights is None else np.sqrt(weights[rows])
    x = terms.values[rows] - terms.values[rows[0]]  # so that a constant term is exactly 0
    x = root_weights[:, None] * np.column_stack([np.ones(len(x)), x - x.mean(axis=0)])
    basis, triangle = np.linalg.qr(x)
    if (is_implied := np.abs(np.diag(triangle)) <= 1e-7 * np.linalg.norm(x, axis=0)).any():
        name = terms.names[is_implied.argmax() - 1]
        raise InputError(
            f"The term {name!r} is constant, or follows from those before it, so it has no "
            "effect of its own. Leave it out.",
            code="bad_term",
            column=name,
        )
    to_slopes = linalg.solve_triangular(triangle, np.eye(len(triangle)))[1:]
    return Design(terms, rows, groups, root_weights, basis, to_slopes)


def _without_source(
    frame: pd.DataFrame, source: object, row_names: pd.Index
) -> tuple[pd.DataFrame, Ints | None]:
    """The other columns, and a number for each row's source, which is -1 for a gap."""
    if source is None:
        return frame, None
    if pd.api.types.is_list_like(source):
        cells = fitted_rows(source if isinstance(source, pd.Series) else {0: source}, row_names)
    elif source in frame.columns and frame.shape[1] > 1:
        frame, cells = frame.drop(columns=[source]), frame[[source]]
    else:
        cause = f" must be one of the table's several columns, or a value for each row: {source!r}."
        raise InputError(Option("source"), cause, code="unknown_column", column=source)
    numbers, distinct = pd.factorize(cells.iloc[:, 0])
    if len(distinct) < 2:
        cause = " has one value, and intervals need several sources."
        raise InputError(Option("source"), cause, code="bad_option", option="source")
    return frame, numbers


def _corrected(P: Floats, f: Floats, overlapping: bool) -> Floats:
    """The weights W, shape (rows, parts), for rows of frequency f."""
    P = np.asarray(P, dtype=np.float64)
    if overlapping:  # each part and its absence are two classes
        return np.column_stack(
            [_corrected(np.column_stack([p, 1 - p]), f, False)[:, 0] for p in P.T]
        )
    return P @ (np.linalg.pinv(P.T @ (f[:, None] * P), hermitian=True) * (f @ P))


def _adjusted_basis(design: Design) -> tuple[Floats, NDArray[np.bool_]]:
    """The basis, scaled up for each source by (I - H)^(-1/2), since residuals understate errors.

    Also returns which slopes rest on a single source. That leaves no residual to judge them by.
    """
    basis, sizes = design.basis, np.bincount(design.sources)
    free = 1 - (basis**2).sum(axis=1)
    adjusted = basis / np.sqrt(np.where(free > ROUNDING, free, np.inf))[:, None]
    unseen = [basis[free <= ROUNDING]]
    order, ends = np.argsort(design.sources, kind="stable"), np.cumsum(sizes)
    for source in np.flatnonzero(sizes > 1):
        rows = order[ends[source] - sizes[source] : ends[source]]
        leverages, axes = np.linalg.eigh(basis[rows].T @ basis[rows])
        is_free = leverages < 1 - ROUNDING
        scaled = axes[:, is_free] / np.sqrt(1 - leverages[is_free])
        adjusted[rows] = basis[rows] @ scaled @ axes[:, is_free].T
        unseen.append(axes[:, ~is_free].T)
    directions = design.to_slopes / np.linalg.norm(design.to_slopes, axis=1, keepdims=True)
    return adjusted, ((np.vstack(unseen) @ directions.T) ** 2).sum(axis=0) > ROUNDING


def _uncertainty(design: Design, residuals: Floats) -> tuple[Floats, Floats]:
    """The slopes' variances, shape (terms, parts), and their degrees of freedom, shape (terms,)."""
    adjusted, is_alone = _adjusted_basis(design)
    variances, freedoms = [], []
    for influence in design.to_slopes @ adjusted.T:
        by_source = sparse.csr_array((influence, (design.sources, np.arange(len(influence)))))
        variances.append(((by_source @ residuals) ** 2).sum(axis=0))
        # Satterthwaite's tr(G)^2 / tr(G^2), for G = diag(squares) - fitted fitted'.
        squares, fitted = np.bincount(design.sources, influence**2), by_source @ design.basis
        lengths = (fitted**2).sum(axis=1)
        spread = squares @ (squares - 2 * lengths) + ((fitted.T @ fitted) ** 2).sum()
        freedoms.append((squares - lengths).sum() ** 2 / spread)
    return np.array(variances), np.where(is_alone, np.nan, freedoms)


@np.errstate(divide="ignore", invalid="ignore")
def effects_on_parts(
    table: object,
    source: object,
    row_names: pd.Index,
    memberships: Floats,
    draws: Iterable[Floats] = (),
    *,
    parts: Sequence[Hashable] | None = None,
    overlapping: bool = False,
    frequencies: Floats | None = None,
    weights: Floats | None = None,
    are_shares: bool = False,
) -> pd.DataFrame:
    """The change in each part's share for a unit of each term, with 95% intervals.

    The arguments are those of `describe_parts`. With `are_shares`, the memberships are not
    probabilities but each row's observed shares of the parts, which need no correction.
    """
    design = design_of(table, source, row_names, frequencies, weights)
    names, n_parts = design.terms.names, memberships.shape[1]
    if not n_parts:
        return pd.DataFrame(columns=COLUMNS)
    f = np.ones(len(row_names)) if frequencies is None else frequencies

    def fit(P: Floats) -> tuple[Floats, Floats]:
        W = P if are_shares else _corrected(P, f, overlapping)
        y = design.root_weights[:, None] * W[design.rows]
        coefficients = design.basis.T @ y
        return design.to_slopes @ coefficients, y - design.basis @ coefficients

    slopes, residuals = fit(memberships)
    variances, freedoms = _uncertainty(design, residuals)
    if len(by_draw := [fit(P)[0] for P in draws]) > 1:
        variances += np.var(by_draw, axis=0, ddof=1)
    if np.isnan(freedoms).any():
        name = names[np.isnan(freedoms).argmax()]
        text = f"The effect of {name!r} rests on one row or source, so it has no interval."
        warn(text, code="no_interval", column=name)
    reach = special.stdtrit(freedoms, 1 - TAIL)[:, None] * np.sqrt(variances)
    lines = [
        (part, name, slopes[t, k], slopes[t, k] - reach[t, k], slopes[t, k] + reach[t, k])
        for t, name in enumerate(names)
        for k, part in enumerate(range(n_parts) if parts is None else parts)
    ]
    found = pd.DataFrame(lines, columns=COLUMNS)
    found.attrs["baselines"] = design.terms.baselines
    return found
