"""Draws from every prior, and the finite priors approaching their limits. It needs no data."""

import inputs
import matplotlib.pyplot as plt
import numpy as np

from latentia.priors import (
    CRP,
    IBP,
    BetaProcess,
    FiniteClasses,
    FiniteFeatures,
    NestedCRP,
    left_order,
)

_, figures = inputs.folders(__doc__)
rng = np.random.default_rng(0)
plt.rcParams.update({"axes.titlesize": 10, "figure.constrained_layout.use": True})


def show(ax, matrix, title, columns):
    ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1.2, aspect="auto", interpolation="nearest")
    ax.set(title=title, xlabel=columns, xticks=[], yticks=[])


figure, axes = plt.subplots(1, 4, figsize=(10, 3.2), width_ratios=[1, 1.5, 1.5, 1.5])
labels = CRP(3).sample(50, rng)
show(axes[0], labels[:, None] == np.unique(labels), "CRP, alpha = 3", "tables")
axes[0].set_ylabel("50 customers")
paths = NestedCRP(1.0, 3).sample(50, rng)
paths = paths[np.lexsort(paths.T[::-1])]
middle = {node: np.flatnonzero((paths == node).any(axis=1)).mean() for node in np.unique(paths)}
for level in (1, 2):
    edges, counts = np.unique(paths[:, level - 1 : level + 1], axis=0, return_counts=True)
    for (parent, child), count in zip(edges, counts, strict=True):
        ends = [middle[parent], middle[child]]
        axes[1].plot([level - 1, level], ends, "o-", color="C0", linewidth=0.4 + count / 5)
axes[1].set(
    title="Nested CRP, gamma = 1", xlabel="level", xticks=range(3), yticks=[], ylim=(50, -1)
)
Z = IBP(10).sample(50, rng)
show(axes[2], Z, "IBP, alpha = 10", "dishes, as first taken")
show(axes[3], left_order(Z), "The same, left-ordered", "dishes, by history")
figure.savefig(figures / "priors-draws.png", dpi=100)

figure, axes = plt.subplots(2, 3, figsize=(10, 5.2), height_ratios=[1, 1.6])
for (above, below), beta in zip(axes.T, (0.2, 1, 5), strict=True):
    weights = np.sort(BetaProcess(10, beta).sample_weights(rng))[::-1][:150]
    above.vlines(range(len(weights)), 0, weights, linewidth=1)
    above.set(title=f"Beta process, alpha = 10, beta = {beta}", xlim=(-2, 150), ylim=(0, 1))
    prior = IBP(10, beta)
    Z = left_order(prior.sample(50, rng))
    show(below, Z, f"IBP, beta = {beta}", f"{Z.shape[1]} features")
    below.set_xlim(-2, 150)
    means = [
        np.mean([prior.sample(50, rng, method=method).shape[1] for _ in range(1000)])
        for method in ("buffet", "histories", "beta_process")
    ]
    print(
        f"beta {beta}: {prior.expected_count(50):.1f} features expected; drawn", np.round(means, 1)
    )
axes[0, 0].set_ylabel("atoms' weights, sorted")
axes[1, 0].set_ylabel("50 rows")
figure.savefig(figures / "priors-beta.png", dpi=100)

figure, axes = plt.subplots(1, 2, figsize=(9, 3))
sizes = np.unique(np.geomspace(1, 10_000, 40).astype(int))
for ax, finite, limit in zip(
    axes, (FiniteClasses, FiniteFeatures), (CRP(10), IBP(10)), strict=True
):
    counts = [finite(10, k).expected_count(50) for k in sizes]
    ax.semilogx(sizes, counts, label=finite.__name__)
    ax.axhline(limit.expected_count(50), color="grey", linestyle="--", label=type(limit).__name__)
    ax.set(xlabel="k", ylabel="mean number used by 50 rows")
    ax.legend(frameon=False, loc="lower right")
    found = [finite(10, k).expected_count(50) for k in (10, 100, 10_000)]
    print(finite.__name__, np.round(found, 2), f"limit {limit.expected_count(50):.2f}")
figure.savefig(figures / "priors-limits.png", dpi=100)
