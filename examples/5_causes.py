"""Hidden causes of 38 signs in 50 cases, CRP beside IBP; and recovery as the true causes multiply.

The stroke records of Wood, Griffiths and Ghahramani (2006) are not public. Generated cases of the
same size stand in for them, and so do the symptoms of Alzheimer's disease in binary/alzheimer.csv
(Moran et al. 2004, from the R package BayesLCA).
"""

import warnings

import inputs
import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

import latentia
from latentia.datasets import make_causes

data, figures = inputs.folders(__doc__)
RUN = {"random_state": 0, "verbose": False}

X, truth, _ = make_causes(550, 38, 5, size=11, random_state=0)
cases, unseen = X[:50], X[50:]
figure, axes = plt.subplots(1, 2, figsize=(9, 7), layout="constrained")
for ax, prior in zip(axes, ("crp", "ibp"), strict=True):
    model = latentia.HiddenCauses(prior=prior, **RUN).fit(cases)
    latentia.plot.draw(model, "graph", ax)
    ax.set_title(f"{prior.upper()} prior")
    found = model.features_
    exact = sum((cause == found.T).all(axis=1).any() for cause in truth.T)
    print(
        f"{prior}: {found.shape[1]} causes, {exact} of 5 exactly right, {found.sum()} links for "
        f"{truth.sum()} true ones; log probability of an unseen case {model.score(unseen):.2f}"
    )
figure.savefig(figures / "causes-priors.png", dpi=66)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
warnings.simplefilter("ignore", ConvergenceWarning)  # these runs are short on purpose
counts = np.array([1, 2, 4, 6, 8, 10, 12])
for offset, n_cases in ((-0.15, 50), (0.15, 200)):
    found = []
    for count in counts:
        for seed in range(3):
            X = make_causes(n_cases, 38, count, size=6, random_state=seed)[0]
            model = latentia.HiddenCauses(n_sweeps=400, n_chains=2, **RUN).fit(X)
            found.append(model.features_.shape[1])
    left.plot(counts.repeat(3) + offset, found, "o", alpha=0.45, label=f"{n_cases} cases")
    print(
        f"{n_cases} cases:",
        dict(zip(counts.tolist(), np.reshape(found, (-1, 3)).tolist(), strict=True)),
    )
left.axline((0, 0), slope=1, color="grey", linewidth=0.8)
left.set(xlabel="true causes", ylabel="causes found", title="Recovery among 38 signs")
left.legend(frameon=False)

title, patients = inputs.symptoms(data)
model = latentia.HiddenCauses(**RUN).fit(patients)
latentia.plot.draw(model, "graph", right)
right.set_title(title)
print(model.summary().round(2).to_string())
figure.savefig(figures / "causes-recovery.png", dpi=100)
