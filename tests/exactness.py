"""The two tests of a sampler: against an exact posterior, and Geweke's (2004)."""

from collections import Counter

import numpy as np

from latentia.inference.diagnostics import r_hat_and_ess

# Standard errors. A right sampler fails one comparison in about 150,000.
LIMIT = 4.5
BATCHES = 50


def partitions(n):
    """Every partition of n items, as labels numbered by first appearance."""
    found = [()]
    for _ in range(n):
        found = [(*z, k) for z in found for k in range(max(z, default=-1) + 2)]
    return found


def canonical(labels):
    """Labels renumbered by first appearance."""
    names = {}
    return tuple(names.setdefault(int(label), len(names)) for label in labels)


def assert_visits_match(visited, log_weights, min_ess=500):
    """Does a chain visit each state as often as it should?

    `visited` lists the chain's hashable states. `log_weights` maps every possible state to its
    unnormalised log probability. States too rare to test alone are pooled.
    """
    states = list(log_weights)
    exact = np.exp(np.array(list(log_weights.values())) - max(log_weights.values()))
    exact /= exact.sum()
    assert not set(Counter(visited)) - set(states), "the chain visited an impossible state"
    position = {state: i for i, state in enumerate(states)}
    path = np.array([position[state] for state in visited])
    ess = min(r_hat_and_ess(np.log(exact[path])[None])[1], len(path))
    assert ess >= min_ess, f"only {ess:.0f} effective draws: the test has no power"
    rare = exact * ess < 25
    groups = [[i] for i in np.flatnonzero(~rare)] + [list(np.flatnonzero(rare))]
    for group in filter(None, groups):
        hits, p = np.isin(path, group), min(1.0, exact[group].sum())
        batches = [batch.mean() for batch in np.array_split(hits, BATCHES)]
        error = max(np.std(batches, ddof=1) / BATCHES**0.5, (p * (1 - p) / len(path)) ** 0.5)
        name = states[group[0]] if len(group) == 1 else "the rare states"
        assert abs(hits.mean() - p) <= LIMIT * error + 1e-12, (
            f"{name}: {hits.mean():.4f}, not {p:.4f}"
        )


def assert_geweke(rng, draw_prior, draw_data, step, statistics, n=10_000, min_ess=150):
    """Alternating `step` with a redraw of the data must keep the prior.

    draw_prior(rng) -> state; draw_data(rng, state) -> data; step(rng, state, data) -> state;
    statistics(state) -> {name: number}.
    """
    forward = [statistics(draw_prior(rng)) for _ in range(n)]
    state, chained = draw_prior(rng), []
    for _ in range(n):
        state = step(rng, state, draw_data(rng, state))
        chained.append(statistics(state))
    for name in forward[0]:
        a, b = (np.array([s[name] for s in run], dtype=float) for run in (forward, chained))
        ess = min(r_hat_and_ess(b[None])[1], n)
        assert ess >= min_ess, f"{name}: only {ess:.0f} effective draws: the test has no power"
        error = np.sqrt(a.var() / n + max(a.var(), b.var()) / ess)
        gap = abs(a.mean() - b.mean())
        assert gap <= LIMIT * error + 1e-12, (
            f"{name}: {b.mean():.4f}, not {a.mean():.4f} ± {error:.4f}"
        )
