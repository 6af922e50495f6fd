"""Particle filters beside Gibbs sampling: error against time.

The clusters are of disability in 16 daily tasks (National Long Term Care Survey, as split in the
Density Estimation Benchmark Datasets). The features are of the block images of PyIBP.
"""

import time
import warnings

import inputs
import matplotlib.pyplot as plt
import numpy as np

import latentia

warnings.simplefilter("ignore")  # the shortest runs are meant not to converge
data, figures = inputs.folders(__doc__)
survey, train, test = inputs.disabilities(data)
blocks, _ = inputs.blocks(data)
problems = {
    f"Clusters: {survey}": (latentia.StreamingMixture, latentia.CRPMixture, train, test),
    "Features: blocks": (
        latentia.StreamingFeatures,
        latentia.LatentFeatures,
        blocks[:800],
        blocks[800:],
    ),
}

figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
for ax, (title, (Filter, Sampler, X, held_out)) in zip(axes, problems.items(), strict=True):
    methods = {
        "filter (particles)": {n: Filter(n_particles=n, rejuvenation=0) for n in (1, 10, 100, 500)},
        "with rejuvenation (particles)": {n: Filter(n_particles=n) for n in (1, 10, 100)},
        "Gibbs, one chain (sweeps)": {n: Sampler(n_sweeps=n, n_chains=1) for n in (4, 30, 300)},
    }
    for name, models in methods.items():
        next(iter(models.values())).set_params(verbose=False).fit(X[:200])  # to compile
        points = []
        for n, model in models.items():
            began = time.process_time()
            model.set_params(random_state=0, verbose=False).fit(X)
            points.append((time.process_time() - began, -model.score(held_out)))
            print(f"{title}, {name} {n}: {points[-1][0]:.2f} s, error {points[-1][1]:.3f}")
            ax.annotate(n, points[-1], xytext=(4, 4), textcoords="offset points", fontsize=8)
        ax.plot(*np.transpose(points), "o-", label=name)
    ax.set(title=title, xscale="log", xlabel="CPU seconds", ylabel="held-out error (nats a row)")
    ax.set_xlim(0.1, 30)
axes[0].legend()
figure.savefig(figures / "particles.png", dpi=90)
