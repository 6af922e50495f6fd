"""Tables of 150 rows: three correlated reals, six yes/no columns, a category, and counts of four
things, with a twentieth of the reals missing. Alpha and every hyperparameter of the likelihoods are
learned, under the default priors at unit scale. One chain of 600 sweeps."""

import numpy as np
import pandas as pd
from scipy import stats

from latentia import likelihoods as L
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import EXPONENTIAL, NORMAL
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.start import staged_start
from latentia.priors import CRP

TITLE = "CRPMixture"
REPLICATES = 150
ROWS, SWEEPS, BURN_IN = 150, 600, 150
LIKELIHOODS = {
    (0, 1, 2): L.Gaussian(),
    (3, 4, 5, 6, 7, 8): L.Bernoulli(),
    (9,): L.Categorical(),
    (10, 11, 12, 13): L.Multinomial(),
}


def layout_for(likelihoods: dict) -> Layout:
    """Bound to a fixed table, so that the priors' scales do not depend on the simulated data."""
    columns = {}
    for names, likelihood in likelihoods.items():
        discrete = {L.Bernoulli: [0, 1, 1], L.Categorical: [0, 1, 2]}
        discrete |= {L.Multinomial: [1, 2, 3], L.Poisson: [1, 2, 3]}
        columns |= dict.fromkeys(names, discrete.get(type(likelihood), [-0.7, 0.5, 1.7]))
    return Layout.bind(L.Columns(likelihoods), TypedColumns(pd.DataFrame(columns)))


def draw_hyper(rng: np.random.Generator, layout: Layout) -> np.ndarray:
    def draw(h):
        if h.prior == NORMAL:
            return rng.normal(h.centre, h.spread)
        x = (
            rng.exponential(h.centre)
            if h.prior == EXPONENTIAL
            else rng.lognormal(h.centre, h.spread)
        )
        return x if x >= h.floor else draw(h)

    return np.array([h.value if h.prior is None else draw(h) for p in layout.priors for h in p])


def _cluster(rng, likelihood, h, n, d):
    """n rows of one cluster, from the model as the manual states it."""
    match likelihood:
        case L.Bernoulli():
            return rng.random((n, d)) < rng.beta(h["a"], h["b"], d)
        case L.Categorical():
            return rng.choice(3, (n, 1), p=rng.dirichlet([h["beta"]] * 3))
        case L.Multinomial():
            return rng.multinomial(5, rng.dirichlet([h["beta"]] * d), n)
        case L.Poisson():
            return rng.poisson(rng.gamma(h["shape"], h["scale"]), (n, d))
        case L.SphericalGaussian():
            return rng.normal(rng.normal(0, h["sigma_a"], d), h["sigma_x"], (n, d))
        case L.DiagonalGaussian():
            root = np.diag(np.sqrt(h["scale"] / rng.chisquare(h["dof"], d)))
        case L.Gaussian():
            root = np.linalg.cholesky(stats.invwishart.rvs(h["dof"], np.diag(h["scale"]), 1, rng))
    mean = h["mean"] + root @ rng.standard_normal(d) / np.sqrt(h["kappa"])
    return mean + rng.standard_normal((n, d)) @ root.T


def simulate(rng: np.random.Generator, layout: Layout, hyper: np.ndarray, labels) -> np.ndarray:
    X = np.zeros((len(labels), len(layout.schema.names)))
    for part, c in zip(layout.parts, layout.components(hyper, np.zeros((1, 1))), strict=True):
        for k, n in enumerate(np.bincount(labels)):
            rows = _cluster(rng, part.likelihood, part.named(c.hyper), n, len(part.columns))
            X[np.ix_(labels == k, part.columns)] = rows
    return X


def _quantities(named: dict, labels: np.ndarray) -> dict[str, float]:
    sizes = np.bincount(labels)
    return {
        "clusters": len(sizes),
        "largest cluster": sizes.max(),
        "first row's cluster": sizes[labels[0]],
        "alpha": named["alpha"],
        "kappa": named["kappa[0:2]"],
        "dof": named["dof[0:2]"],
        "scale": named["scale[0:2]"][0],
        "mean": named["mean[0:2]"][0],
        "Bernoulli a": named["a[3:8]"],
        "Bernoulli b": named["b[3:8]"],
        "categorical beta": named["beta[9]"],
        "multinomial beta": named["beta[10:13]"],
    }


def replicate(rng: np.random.Generator) -> dict:
    layout, alpha = layout_for(LIKELIHOODS), rng.exponential()
    hyper, labels = draw_hyper(rng, layout), CRP(alpha).sample(ROWS, rng)
    X = simulate(rng, layout, hyper, labels)
    X[:, :3][rng.random((ROWS, 3)) < 0.05] = np.nan
    model, rows = MixtureModel(layout, None), layout.encode(pd.DataFrame(X))
    chain, found = CollapsedChain(model, rows, staged_start(rng, model, rows, 0), rng), []
    for sweep in range(SWEEPS):
        chain.sweep(min(1.0, sweep / BURN_IN))
        if sweep >= BURN_IN and sweep % 50 == 49:
            draw = chain.draw()
            found.append(_quantities(draw.hyperparameters, draw.structure["assignments"]))
    truth = _quantities({"alpha": alpha} | layout.named(hyper), labels)
    return {name: (value, [draw[name] for draw in found]) for name, value in truth.items()}
