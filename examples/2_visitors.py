"""Kinds of visitor to msnbc.com: finite beside infinite mixtures, and what split-merge adds.

The data are page views by category on 28 September 1999 (Heckerman; Cadez et al. 2003), for the
323 heavy users of Melnykov (2014): `msnbc323` in the R package ClickClust.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import latentia

data, figures = map(Path, sys.argv[1:3])
visits = latentia.read(data / "counts" / "msnbc.csv", row_names="user")
figure, axes = plt.subplots(3, figsize=(8.5, 10), height_ratios=[4, 5, 3], layout="constrained")

for ax, limit, title in zip(axes, (10, None), ("At most 10 classes", "Any number"), strict=False):
    model = latentia.CRPMixture(n_components=limit, n_sweeps=1000, random_state=0).fit(visits)
    counts = model.posterior_.counts
    print(f"{title}: {counts.mean():.1f} clusters (sd {counts.std():.1f})")
    print(model.summary().head(10).to_string())
    latentia.plot.draw(model, "profiles", ax=ax).set_title(title)

for split_merge, colour, name in ((False, "C1", "Gibbs alone"), (True, "C0", "with split-merge")):
    run = {"n_sweeps": 2000, "burn_in": 0, "thin": 1, "random_state": 0, "verbose": False}
    model = latentia.CRPMixture(split_merge=split_merge, **run).fit(visits)
    traces = model.posterior_.log_joint.reshape(4, -1)
    print(
        f"{name}: each chain's mean log joint in its second half", traces[:, 1000:].mean(1).round()
    )
    axes[2].plot(traces.reshape(4, -1, 20).mean(axis=2).T, colour, lw=0.8)[0].set_label(name)
axes[2].set(xlabel="sweeps, in twenties", ylabel="log joint", ylim=traces[:, 20:].min())
axes[2].legend()
figure.savefig(figures / "visitors.png", dpi=90)
