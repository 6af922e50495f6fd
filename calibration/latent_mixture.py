"""The likelihoods that "auto" chooses, with their factors and every hyperparameter learned.

A real fit takes its units from the table, while these are fixed. So a table is drawn again if the
amount or the count lies far outside them, which changes no posterior. Without that, a power is tied
to the shared covariance and hardly leaves its start.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import stats

from latentia import likelihoods as L
from latentia.data.schema import Schema
from latentia.likelihoods.conjugate.dirichlet_multinomial import DirichletMultinomialPart
from latentia.likelihoods.conjugate.discrete import CategoriesPart
from latentia.likelihoods.latent import factors, views
from latentia.likelihoods.latent.joint import JointPart
from latentia.likelihoods.latent.kernels import TAILS, WEIGHTS
from latentia.likelihoods.latent.lone import LonePart
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import (
    EXPONENTIAL,
    SPECIAL,
    SWITCH,
    fixed_or_log_normal,
    log_dirichlets,
    log_gammas,
)
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.start import staged_start
from latentia.priors import CRP

TITLE = "CRPMixture's default likelihoods"
REPLICATES = 100
ROWS, SWEEPS, BURN_IN = 80, 500, 140
LARGEST = 1e6  # tables with a larger value are drawn again, which changes no posterior

_PLAIN = {"knots": np.array([[0.0, 1.0]] * 2), "quantiles": np.linspace(-0.5, 1.5, 128)}
_PLAIN |= {"levels": np.zeros(0), "sides": np.zeros(0), "power": 0.3, "learns_power": True}
MASSED = _PLAIN | {"step": 0.0, "is_whole": False, "low": -7.0, "high": 9.0}
MASSED["sides"] = np.array([14.0, 4.0, 2.0])
COUNTED = _PLAIN | {"step": 1.0, "is_whole": True, "low": 0.0, "high": np.inf}
RATED = views.view_of_rating(np.array([1.0, 2, 2, 3, 3, 3, 4]))._asdict()
ANSWERED = views.view_of_rating(np.array([0.0, 0, 1]))._asdict()
_NUMBERS = ["number"] * 3


def layout_of(names: Collection[str], counts: L.DirichletMultinomial | None = None) -> Layout:
    """With scales that do not depend on the simulated data."""
    tallies = [{"0": 5, "1": 2, "2": 1}, {"0": 1, "1": 3}]
    makers = {
        "joint": (
            3,
            lambda c: JointPart(L.LatentGaussian(), c, [MASSED, COUNTED, RATED], _NUMBERS),
        ),
        "answers": (3, lambda c: JointPart(L.LatentGaussian(), c, [ANSWERED] * 3, _NUMBERS)),
        "lone": (2, lambda c: LonePart(L.LatentGaussian(), c, [MASSED, COUNTED], _NUMBERS[:2])),
        "categories": (2, lambda c: CategoriesPart(L.Discrete(), c, tallies, floor=None)),
        "counts": (3, lambda c: DirichletMultinomialPart(given, c, np.ones(1), shares)),
    }
    given, shares = counts or L.DirichletMultinomial(), np.array([0.5, 0.3, 0.2])
    parts, levels, first = [], {}, 0
    for name in names:
        width, make = makers[name]
        parts.append(make(list(range(first, first + width))))
        if name == "categories":
            levels = {first: [0, 1, 2], first + 1: [0, 1]}
        first += width
    return Layout(parts, Schema.of(range(first), levels=levels))


def _draw_one(rng, h):
    if h.prior in (None, SPECIAL, SWITCH):
        return rng.integers(2) if h.prior == SWITCH else h.value
    x = rng.exponential(h.centre) if h.prior == EXPONENTIAL else rng.lognormal(h.centre, h.spread)
    return x if h.floor <= x <= h.ceiling else _draw_one(rng, h)


def _draw_power(rng, marginal):
    power = rng.uniform(views.MIN_POWER, views.MAX_POWER)
    is_kept = views.log_power_prior(power, marginal) > -rng.standard_exponential()
    return power if is_kept else _draw_power(rng, marginal)


def _draw_shared(rng, part, hyper):
    """The prior's mean, the factors, the noise, and the S that they add up to; dof and the tail."""
    d, latent, state = part.width, hyper[part.sides.n_hyper :], hyper[part.factor_state]
    odds = factors.MORE_FACTORS ** np.arange(factors.most_factors(d) + 1)
    count = state[0] = rng.choice(len(odds), p=odds / odds.sum())
    noise = state[1 : 1 + d]
    if part.may_be_close:
        drawn = rng.exponential(factors.MEAN_NOISE, d)
    else:
        drawn = rng.lognormal(np.log(factors.NOISE_SIZE), factors.NOISE_SPREAD, d)
    noise[part.has_scale] = drawn[part.has_scale]
    loadings = rng.standard_normal((count, d))
    sizes = rng.lognormal(np.log(factors.FACTOR_SIZE), factors.FACTOR_SPREAD, (count, 1))
    loadings *= np.sqrt(sizes / (loadings**2).mean(axis=1, keepdims=True))
    state[1 + d :][: loadings.size] = loadings.ravel()
    shared = np.diag(noise) + loadings.T @ loadings
    values = [*rng.standard_normal(d), *shared[np.tril_indices(d)]]
    latent[3 : 3 + len(values)] = values
    latent[3 + len(values) + len(WEIGHTS)] = np.linalg.slogdet(shared)[1]
    if part.has_shapes:
        part.set_tail(latent, rng.integers(len(TAILS)))
        median, spread = part.dof_prior
        limits = {"floor": factors.MIN_SPARE_DOF, "ceiling": factors.MAX_SPARE_DOF}
        latent[1] = _draw_one(rng, fixed_or_log_normal(None, median, spread, **limits))


def draw_hyper(rng: np.random.Generator, layout: Layout) -> np.ndarray:
    hyper = np.array([_draw_one(rng, h) for prior in layout.priors for h in prior], dtype=float)
    for part, own in zip(layout.parts, layout.hyper_by_part(hyper), strict=True):
        if isinstance(part, JointPart | LonePart):
            powers = np.array([_draw_power(rng, view.power) for view in part.view])
            own[-part.width :][part.learns_power] = powers[part.learns_power]
        if isinstance(part, JointPart):
            _draw_shared(rng, part, own)
    return hyper


def _categories(rng, shares, hyper, n):
    """(n, columns) of each category's number within its column."""
    columns = []
    for j, overall in enumerate(np.split(shares.overall, shares.starts[1:-1])):
        prior = hyper[0] * overall + hyper[1] / len(overall)
        p = np.exp(log_dirichlets(rng, prior)) if hyper[2 + j] else overall
        columns.append(rng.choice(len(p), n, p=p / p.sum()))
    return np.column_stack(columns)


def _latent_values(rng, part, h, n):
    d = part.width
    if isinstance(part, LonePart):
        sd = np.sqrt(h[1] * h[2 : 2 + d] / rng.chisquare(h[1], d))
        own = sd * (rng.standard_normal(d) / np.sqrt(h[0]) + rng.standard_normal((n, d)))
        return np.where(h[2 + d : 2 + 2 * d], own, rng.standard_normal((n, d))), np.ones(n)
    shared, dof = np.zeros((d, d)), h[1] + d - 1
    shared[np.tril_indices(d)] = h[3 + d : 3 + d + d * (d + 1) // 2]
    shared += np.tril(shared, -1).T
    root = np.linalg.cholesky(stats.invwishart.rvs(dof, dof * shared, 1, rng))
    tail = h[part.factor_state.start - part.sides.n_hyper - 1]
    p = stats.gamma.pdf(WEIGHTS, tail / 2, scale=2 / tail) * WEIGHTS
    w = rng.choice(WEIGHTS, n, p=p / p.sum())
    noise = rng.standard_normal(d) / np.sqrt(h[0]) + rng.standard_normal((n, d)) / w[:, None] ** 0.5
    return h[3 : 3 + d] + noise @ root.T, w


def _ordered(rng, part, hyper, n, missing):
    """The cells, and the latent values beside the weights."""
    z, w = _latent_values(rng, part, hyper[part.sides.n_hyper :], n)
    powers, cells = hyper[-part.width :], np.zeros(z.shape)
    centre, unit = views.centre_and_unit(part.quantiles, powers)
    v = views.unwarp(centre + unit * z, powers)
    for a, (view, t) in enumerate(
        zip(part.view, (np.sign(v) * np.expm1(abs(v).clip(0, 99))).T, strict=True)
    ):
        if len(view.levels):
            cells[:, a] = view.levels[np.searchsorted(view.knots[1, 1:-1], t)]
        else:
            cells[:, a] = t.round().clip(0) if view.step else t
    if part.sides.n:
        sides = _categories(rng, part.sides, hyper, n)[:, 0]
        cells[:, 0] = np.choose(sides, [cells[:, 0], MASSED["low"], MASSED["high"]])
    return np.where(rng.random(z.shape) < missing, np.nan, cells), np.column_stack([z, w])


def _counts(rng, part, hyper, n, missing):
    """The cells, and the counts beside their tables and L. Eight are seen in each row."""
    h = part.named(hyper)
    whole = rng.gamma(h["shape"], h["precision"] / h["shape"])
    r = np.maximum(whole * np.exp(log_dirichlets(rng, h["strength"] * part.shares)), 1e-200)
    cells, latent = np.zeros((n, 3)), np.zeros((n, 7))
    for i in range(n):
        logs, n_seen = log_gammas(rng, r), 2 if rng.random() < missing else 3
        rates = np.exp((logs - np.logaddexp.reduce(logs[:n_seen])).clip(None, 30))
        x = [*rng.multinomial(8, rates[:n_seen] / rates[:n_seen].sum())]
        x += [*rng.poisson(rates[n_seen:] * rng.gamma(8))]
        t = [(rng.random(m) * (a + np.arange(m)) <= a).sum() for m, a in zip(x, r, strict=True)]
        time = np.logaddexp(0, np.diff(log_gammas(rng, np.array([whole, sum(x)])))[0])
        cells[i], latent[i] = x[:n_seen] + [np.nan] * (3 - n_seen), [*x, *t, time]
    return cells, latent


def simulate(
    rng, layout: Layout, hyper, labels, missing: float = 0.05, missing_counts: float = 0.0
):
    """The table, and for each part its rows' latent values. None if a value is too large."""
    X, latents = np.zeros((len(labels), len(layout.schema.names))), []
    for part, own in zip(layout.parts, layout.hyper_by_part(hyper), strict=True):
        drawn = []
        for n in np.bincount(labels):
            if isinstance(part, CategoriesPart):
                drawn.append((_categories(rng, part.shares, own, n), np.zeros((n, 0))))
            elif part.is_sparse:
                drawn.append(_counts(rng, part, own, n, missing_counts))
            else:
                drawn.append(_ordered(rng, part, own, n, missing))
        place = np.argsort(np.argsort(labels, kind="stable"))
        X[:, part.columns], latent = (np.vstack(each)[place] for each in zip(*drawn, strict=True))
        latents.append(latent)
    return None if np.nanmax(np.abs(X), initial=0) > LARGEST else (pd.DataFrame(X), latents)


def _quantities(named: dict, labels: np.ndarray) -> dict[str, float]:
    sizes = np.bincount(labels)
    found = {"clusters": len(sizes), "largest cluster": sizes.max(), "alpha": named["alpha"]}
    found |= {name: named[f"{name}[0:2]"] for name in ("kappa", "dof", "tail", "dimensions")}
    return found | {
        "amount's power": named["power[0:2]"][0],
        "count's power": named["power[0:2]"][1],
        "lone power": named["power[3:4]"][0],
        "categories' strength": named["strength[5:6]"],
        "categories' floor": named["floor[5:6]"],
        "counts' strength": named["strength[7:9]"],
        "counts' precision": named["precision[7:9]"],
        "answers' kappa": named["kappa[10:12]"],
        "answers' dimensions": named["dimensions[10:12]"],
    }


def _is_in_units(table: pd.DataFrame) -> bool:
    amounts = table[0][~table[0].isin([MASSED["low"], MASSED["high"]])]
    is_near = amounts.between(-2, 5).sum() > 0.7 * amounts.count()
    return bool(is_near and table[1].quantile(0.9) <= 8)


def replicate(rng: np.random.Generator) -> dict:
    layout, drawn = layout_of(["joint", "lone", "categories", "counts", "answers"]), None
    while drawn is None:
        alpha, hyper = rng.exponential(), draw_hyper(rng, layout)
        drawn = simulate(rng, layout, hyper, labels := CRP(alpha).sample(ROWS, rng))
        drawn = drawn if drawn is not None and _is_in_units(drawn[0]) else None
    model, rows = MixtureModel(layout, None), layout.encode(drawn[0])
    chain, found = CollapsedChain(model, rows, staged_start(rng, model, rows, 0), rng), []
    for sweep in range(SWEEPS):
        chain.sweep(min(1.0, sweep / BURN_IN))
        if sweep >= BURN_IN and sweep % 40 == 19:
            draw = chain.draw()
            found.append(_quantities(draw.hyperparameters, draw.structure["assignments"]))
    truth = _quantities({"alpha": alpha} | layout.named(hyper), labels)
    return {name: (value, [draw[name] for draw in found]) for name, value in truth.items()}
