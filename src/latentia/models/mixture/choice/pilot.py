"""Powers for chains and filters that cannot learn them, as they do not see all rows at once."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from latentia.data.tables import Table
from latentia.likelihoods.latent.ordered import OrderedPart
from latentia.likelihoods.latent.parts import JointPart
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Labels, Rows
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant
from latentia.models.mixture.chain.start import seat_newcomers, staged_start
from latentia.models.mixture.choice import auto

ROWS, TEST_ROWS = 1500, 8000
MIN_ROWS = 16  # fewer cannot show skew or heavy tails
LOOKS = (40, 120)  # sweeps, of which the first half are burn-in
LIGHT_TAIL = 12.0  # degrees of freedom
SURE = 4.0  # standard deviations
MIN_SHARE = 0.01  # of the rows, for a cluster to count
RIDGE = 1e-8  # in standard units


def bind_with_fixed_powers(option: Any, table: Table, *, is_stream: bool = False) -> auto.Choice:
    """As `auto.bind`, with powers at their posterior means given a sample of the rows.

    "auto" takes the faster `Gaussian` if the sample shows nothing that it lacks.
    """
    choice = auto.bind(option, table, is_stream=is_stream)
    layout = choice.layout
    if not any(isinstance(part, OrderedPart) for part in layout.parts):
        return choice
    rng, n = np.random.default_rng(0), table.shape[0]
    may_be_plain = isinstance(option, str) and option == "auto"
    if may_be_plain and n < MIN_ROWS and _needs_only_powers(layout, layout.start):
        return auto.bind(option, table, is_stream=is_stream, is_plain=True)
    rows = _sample(rng, layout, table, ROWS)
    model, visited = MixtureModel(layout, None), list[Floats]()
    chain = CollapsedChain(model, rows, staged_start(rng, model, rows, 0), rng)
    for look in LOOKS:
        for sweep in range(len(visited), look):
            chain.sweep(min(1.0, 2 * sweep / look))
            visited.append(chain.restaurant.clusters.hyper.copy())
        mean, sd = np.mean(visited[look // 2 :], axis=0), np.std(visited[look // 2 :], axis=0)
        if may_be_plain and _needs_only_powers(layout, mean + 2 * sd):
            is_bent = _is_bent(layout, mean, sd)
            if not is_bent or (n >= TEST_ROWS and _gain(chain, table, mean) <= 0):
                plain = auto.bind(option, table, is_stream=is_stream, is_plain=True)
                if not _loses_clusters(chain, plain.layout, table):
                    return plain
                may_be_plain = False
    return choice._replace(layout=layout.frozen(mean))


def _sample(rng: Generator, layout: Layout, table: Table, most: int) -> Rows:
    chosen = np.sort(rng.choice(table.shape[0], min(table.shape[0], most), replace=False))
    return layout.encode(table[chosen] if sparse.issparse(table) else table.iloc[chosen])


def _needs_only_powers(layout: Layout, hyper: Floats) -> bool:
    """Whether there is no point mass, rating or heavy tail."""
    for part, values in zip(layout.parts, layout.hyper_by_part(hyper), strict=True):
        if not isinstance(part, OrderedPart):
            continue
        if part.sides.n or any(len(view.levels) for view in part.view):
            return False
        if isinstance(part, JointPart) and part.named(values)["tail"] < LIGHT_TAIL:
            return False
    return True


def _loses_clusters(chain: CollapsedChain, plain: Layout, table: Table) -> bool:
    """Whether clusters of many columns are found only if they share their covariance."""
    if not plain.is_wide:
        return False
    rows = _sample(chain.rng, plain, table, ROWS)
    labels = staged_start(chain.rng, MixtureModel(plain, None), rows, 0)["labels"]
    with_special, with_shared = (
        (np.bincount(z) >= MIN_SHARE * len(z)).sum() for z in (labels, chain.labels)
    )
    return bool(with_special < with_shared)


def _is_bent(layout: Layout, mean: Floats, sd: Floats) -> bool:
    return any(
        (np.abs(values - 1) > np.maximum(SURE * doubt, 0.1))[-part.width :].any()
        for part, values, doubt in zip(
            layout.parts, *map(layout.hyper_by_part, (mean, sd)), strict=True
        )
        if isinstance(part, OrderedPart)
    )


def _gain(chain: CollapsedChain, table: Table, hyper: Floats) -> float:
    """What the powers add to the log likelihood of fresh rows, if each cluster has its own shape.

    On few rows, powers also bend so as to make the clusters' covariances alike, which is no skew.
    """
    r, layout, gain = chain.restaurant, chain.layout, 0.0
    seen = _sample(chain.rng, layout, table, TEST_ROWS)
    twin = Restaurant(r.model, r.seating.alpha, r.learned, r.stats)
    labels = seat_newcomers(chain.rng, twin, seen).labels
    for (part, x), values in zip(layout.split(seen), layout.hyper_by_part(hyper), strict=True):
        if isinstance(part, OrderedPart):
            straight = np.append(values[: -part.width], np.ones(part.width))
            gain += _normal_fit(part, values, x, labels) - _normal_fit(part, straight, x, labels)
    return gain


def _normal_fit(part: OrderedPart, hyper: Floats, x: Floats, labels: Labels) -> float:
    """The greatest log likelihood of the complete rows, less a constant. NaN if there are few."""
    (z, log_slopes), d = part.warped(hyper, x), part.width
    is_complete = ~np.isnan(z[:, :d]).any(axis=1)
    fits = []
    for k in np.flatnonzero(np.bincount(labels, is_complete) > 3 * d + 10):
        values = is_complete & (labels == k)
        log_det = np.linalg.slogdet(np.cov(z[values, :d].T) + RIDGE * np.eye(d))[1]
        fits.append(log_slopes[values].sum() - values.sum() * log_det / 2)
    return sum(fits) if fits else np.nan
