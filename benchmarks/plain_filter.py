"""The baseline: Fearnhead's filter for yes/no rows in plain NumPy, with a loop over particles."""

import numpy as np


def _survivors(rng: np.random.Generator, weights: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    if len(weights) <= n:
        return np.arange(len(weights)), weights
    kept = np.zeros(len(weights), dtype=bool)
    while True:
        level = weights[~kept].sum() / (n - kept.sum())
        if (grown := weights >= level).sum() in (kept.sum(), n):
            break
        kept = grown
    rest = np.flatnonzero(~kept)
    points = (rng.random() + np.arange(n - kept.sum())) * level
    drawn = rest[np.searchsorted(weights[rest].cumsum(), points).clip(max=len(rest) - 1)]
    chosen = np.concatenate([np.flatnonzero(kept), drawn])
    return chosen, np.maximum(weights[chosen], level)


def log_evidence(X: np.ndarray, n_particles: int, seed: int) -> float:
    """Under alpha = 1 and Beta(1, 1). A particle is its clusters' sizes and counts of ones."""
    rng, total = np.random.default_rng(seed), 0.0
    particles, weights = [(np.zeros(1), np.zeros((1, X.shape[1])))], np.ones(1)
    for n, x in enumerate(X):
        candidates = []
        for (sizes, ones), weight in zip(particles, weights, strict=True):
            rates = (ones + 1) / (sizes[:, None] + 2)
            fits = np.where(x, rates, 1 - rates).prod(axis=1)
            candidates.append(weight * np.maximum(sizes, 1) / (n + 1) * fits)
        parents = np.repeat(np.arange(len(particles)), [len(c) for c in candidates])
        labels = np.arange(len(parents)) - np.searchsorted(parents, parents)
        order, mass = np.argsort(labels, kind="stable"), np.concatenate(candidates)
        total += np.log(mass.sum())
        chosen, weights = _survivors(rng, mass[order] / mass.sum(), n_particles)
        children = []
        for p, k in zip(parents[order[chosen]], labels[order[chosen]], strict=True):
            sizes, ones = particles[p][0].copy(), particles[p][1].copy()
            if sizes[k] == 0:  # the last cluster is always an empty one
                sizes, ones = np.append(sizes, 0), np.vstack([ones, ones[k]])
            sizes[k] += 1
            ones[k] += x
            children.append((sizes, ones))
        particles = children
    return total
