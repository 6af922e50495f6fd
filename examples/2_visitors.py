"""Kinds of visitor to msnbc.com: the classic multinomial mixture, beside the default model.

The data are the page views of 28 September 1999 by category (Heckerman; Cadez et al. 2003). Both
models are fitted to 1,000 random visitors, and scored on 10,000 others.
"""

import inputs
import matplotlib.pyplot as plt
import numpy as np

import latentia

data, figures = inputs.folders(__doc__)
title, log = inputs.visits(data)
chosen = np.random.default_rng(0).choice(len(log), 11_000, replace=False)
visits, others = log.iloc[chosen[:1000]], log.iloc[chosen[1000:]]
figure, axes = plt.subplots(2, 2, figsize=(11, 8), width_ratios=[1, 2], layout="constrained")

models = {"Multinomial": latentia.likelihoods.Multinomial(), "Default": "auto"}
for (name, likelihood), (left, right) in zip(models.items(), axes, strict=True):
    model = latentia.CRPMixture(likelihood=likelihood, n_sweeps=2000, random_state=0).fit(visits)
    counts, summary = model.posterior_.counts, model.summary()
    print(f"{name}: {model.likelihood_}, R-hat {max(model.diagnostics_['r_hat'].values()):.2f}")
    print(f"Occupied clusters: {counts.mean():.1f}, 90% in {np.quantile(counts, [0.05, 0.95])}")
    print(f"Reported: {len(summary)}, with {len(model.outliers_)} outliers")
    print(f"Held-out log probability: {model.score(others):.3f}")
    print(summary.to_string())
    posterior = model.posterior_.count_probabilities
    left.bar(list(posterior), list(posterior.values()))
    left.set(title=name, xlabel="occupied clusters", ylabel="posterior probability")
    latentia.plot.draw(model, "profiles", ax=right)
figure.suptitle(title)
figure.savefig(figures / "visitors.png", dpi=90)
