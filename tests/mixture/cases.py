"""Tiny problems for every likelihood, with marginal likelihoods that owe nothing to the kernels."""

import numpy as np
import pandas as pd
from exactness import partitions
from scipy import stats
from scipy.special import betaln, gammaln

from latentia import likelihoods as L
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.layout import Layout
from latentia.models.mixture.chain.restaurant import MixtureModel

NAN = np.nan
POINTS = np.array([[-1.6, 0.2], [-1.1, -0.4], [0.1, 0.3], [1.2, 1.5], [0.4, -1.8]])
COUNTS = np.array([[4, 0, 1], [3, 1, 0], [0, 3, 2], [1, 12, 3], [0, 0, 0]], dtype=float)
BITS = np.array([[1, 1, 0], [1, NAN, 1], [0, 0, 1], [0, 1, 1], [1, 0, NAN]])
KINDS = np.array([[0, 5], [0, 5], [1, NAN], [2, 7], [1, 7]])
WISHART = {"mean": [0.2, 0.0], "kappa": 0.3, "dof": 4.0, "scale": np.eye(2) + 0.2}


def with_gaps(X, *cells):
    X = X.copy()
    for cell in cells:
        X[cell] = NAN
    return X


def by_column(log_marginal):
    return lambda X: sum(log_marginal(column[~np.isnan(column)]) for column in X.T)


def bernoulli(x):
    return betaln(0.4 + x.sum(), 0.6 + len(x) - x.sum()) - betaln(0.4, 0.6)


def categorical(X):
    total = 0.0
    for column, n_categories in zip(X.T, (3, 2), strict=True):
        seen = list(column[~np.isnan(column)])
        for i, value in enumerate(seen):
            total += np.log((seen[:i].count(value) + 0.5) / (i + 0.5 * n_categories))
    return total


def multinomial(X):
    """At most one row has gaps: it comes last, as a Dirichlet-multinomial on its seen columns."""
    total, held = 0.0, np.full(X.shape[1], 0.7)
    for row in sorted(X, key=lambda row: np.isnan(row).any()):
        seen = ~np.isnan(row)
        if row[seen].sum():
            total += stats.dirichlet_multinomial.logpmf(row[seen], held[seen], row[seen].sum())
        held = held + np.nan_to_num(row)
    return total


def poisson(x):
    shape, rate = 1.5 + x.sum(), 1 / 2.0 + len(x)
    prior = gammaln(1.5) + 1.5 * np.log(2.0)
    return gammaln(shape) - shape * np.log(rate) - prior - gammaln(x + 1).sum()


def spherical(x):
    covariance = 1.5**2 + 0.6**2 * np.eye(len(x))
    return stats.multivariate_normal.logpdf(x, cov=covariance) if len(x) else 0.0


def diagonal(x):
    shape = (1 / 0.3 + np.eye(len(x))) * 1.2 / 3.0
    return stats.multivariate_t.logpdf(x, np.full(len(x), 0.1), shape, 3.0) if len(x) else 0.0


def gaussian(X):
    """A product of Student t's. At most one row has gaps: it comes last, as a marginal t."""
    mean, kappa, dof, scale = np.array(WISHART["mean"]), *list(WISHART.values())[1:]
    total = 0.0
    for row in sorted(X, key=lambda row: np.isnan(row).any()):
        seen, df = ~np.isnan(row), dof - len(row) + 1
        shape = (scale * (kappa + 1) / (kappa * df))[np.ix_(seen, seen)]
        total += stats.multivariate_t.logpdf(row[seen], mean[seen], shape, df)
        scale = scale + kappa / (kappa + 1) * np.outer(row - mean, row - mean)
        mean, kappa, dof = mean + (row - mean) / (kappa + 1), kappa + 1, dof + 1
    return total


def mixed(X):
    return gaussian(X[:, :2]) + multinomial(X[:, 2:5]) + by_column(bernoulli)(X[:, 5:])


MIXED = {
    (5, 6, 7): L.Bernoulli(0.4, 0.6),
    (2, 3, 4): L.Multinomial(0.7),
    (0, 1): L.Gaussian(**WISHART),
}
CASES = {
    "bernoulli": (BITS, L.Bernoulli(0.4, 0.6), by_column(bernoulli)),
    "categorical": (KINDS, L.Categorical(0.5), categorical),
    "multinomial": (COUNTS, L.Multinomial(0.7), multinomial),
    "poisson": (with_gaps(COUNTS, (3, 1)), L.Poisson(1.5, 2.0), by_column(poisson)),
    "spherical": (with_gaps(POINTS, (0, 1)), L.SphericalGaussian(0.6, 1.5), by_column(spherical)),
    "diagonal": (
        with_gaps(POINTS, (0, 1)),
        L.DiagonalGaussian(0.1, 0.3, 3.0, 1.2),
        by_column(diagonal),
    ),
    "gaussian": (POINTS, L.Gaussian(**WISHART), gaussian),
    "columns": (np.hstack([POINTS, COUNTS, BITS]), L.Columns(MIXED), mixed),
}
# Gaps that the chain fills in, which split-merge moves alone would never redraw.
FILLED_CASES = {
    "gaussian with a gap": (with_gaps(POINTS, (2, 0)), L.Gaussian(**WISHART), gaussian),
    "multinomial with a gap": (with_gaps(COUNTS, (1, 2)), L.Multinomial(0.7), multinomial),
}
ALL_CASES = CASES | FILLED_CASES


def exact_posterior(name, prior, n_rows=None):
    X, _, log_marginal = ALL_CASES[name]
    X = X[:n_rows]
    weights = {}
    for z in partitions(len(X)):
        if (log_prior := prior.log_prob(z)) > -np.inf:
            fits = (log_marginal(X[np.equal(z, k)]) for k in set(z))
            weights[z] = log_prior + sum(fits)
    return weights


def model_and_rows(X, likelihood, alpha=1.3, **prior):
    table = pd.DataFrame(X)
    layout = Layout.bind(likelihood, TypedColumns(table))
    return MixtureModel(layout, alpha, **prior), layout.encode(table)
