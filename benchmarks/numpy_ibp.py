"""The baseline: collapsed Gibbs sampling for the linear-Gaussian model, in plain NumPy.

It follows Griffiths and Ghahramani (2011), but keeps Z'Z and Z'X up to date, so that its sweep is
linear in the number of rows too. Hyperparameters are fixed, and the data must need no background.
"""

import math

import numpy as np

MAX_NEW = 3


def _log_likelihood(gram, cross, sigma_x, sigma_a):
    """log p(X | Z), without the terms that Z does not change."""
    k, d = cross.shape
    precision = gram + (sigma_x / sigma_a) ** 2 * np.eye(k)
    explained = np.vdot(cross, np.linalg.solve(precision, cross)) / (2 * sigma_x**2)
    return explained + k * d * math.log(sigma_x / sigma_a) - d / 2 * np.linalg.slogdet(precision)[1]


def sweep(rng, X, Z, alpha, sigma_x, sigma_a):
    """A new Z."""
    n, Z = len(X), Z.astype(float)
    gram, cross = Z.T @ Z, Z.T @ X

    def with_row(z, x):
        k = len(gram)
        full_gram, full_cross = np.outer(z, z), np.outer(z, x)
        full_gram[:k, :k] += gram
        full_cross[:k] += cross
        return full_gram, full_cross

    for i, x in enumerate(X):
        z = Z[i].copy()
        gram, cross = gram - np.outer(z, z), cross - np.outer(z, x)
        others = gram.diagonal()
        now = _log_likelihood(*with_row(z, x), sigma_x, sigma_a)
        for k in rng.permutation(np.flatnonzero(others)):
            z[k] = 1 - z[k]
            flipped = _log_likelihood(*with_row(z, x), sigma_x, sigma_a)
            if rng.logistic() < flipped - now + (2 * z[k] - 1) * math.log(
                others[k] / (n - others[k])
            ):
                now = flipped
            else:
                z[k] = 1 - z[k]
        if not (shared := others > 0).all():
            Z, z, gram, cross = Z[:, shared], z[shared], gram[shared][:, shared], cross[shared]
        log_weights = [
            _log_likelihood(*with_row(np.append(z, np.ones(new)), x), sigma_x, sigma_a)
            + new * math.log(alpha / n)
            - math.lgamma(new + 1)
            for new in range(MAX_NEW + 1)
        ]
        if new := np.argmax(log_weights + rng.gumbel(size=MAX_NEW + 1)):
            Z, z = np.hstack([Z, np.zeros((n, new))]), np.append(z, np.ones(new))
        Z[i] = z
        gram, cross = with_row(z, x)
    return Z > 0
