"""Features of numbers and countries beside the published tables; kinship terms and Morse signals.

The numbers are built in (Shepard, Kilpatric and Cunningham 1975). The files in similarity/ are from
Navarro and Lee (2002; countries), and by way of the R package smacof, Rosenberg and Kim (1975;
kinship) and Rothkopf (1957; Morse signals, which stand in for his capital letters). The published
probabilities and weights are those of Navarro and Griffiths (2007).
"""

import inputs
import matplotlib.pyplot as plt
import pandas as pd

import latentia

data, figures = inputs.folders(__doc__)

NUMBERS = {
    "3 6 9": (0.79, 0.326),
    "2 4 8": (0.70, 0.385),
    "0 1 2": (0.69, 0.266),
    "2 3 4 5 6": (0.59, 0.240),
    "6 7 8 9": (0.57, 0.262),
    "0 1 2 3 4": (0.42, 0.173),
    "2 4 6 8": (0.41, 0.387),
    "1 3 5 7 9": (0.40, 0.223),
    "4 5 6 7 8": (0.34, 0.181),
    "7 8 9": (0.26, 0.293),
}
COUNTRIES = {
    "Germany Italy Spain": (1.00, 0.593),
    "China Indonesia Japan Philippines Vietnam": (1.00, 0.421),
    "China Germany Japan Russia USA": (0.99, 0.267),
    "Nigeria Zimbabwe": (0.62, 0.467),
    "Cuba Iraq Jamaica Libya Nigeria Zimbabwe": (0.52, 0.209),
    "Iraq Libya": (0.36, 0.373),
    "Iraq Libya Nigeria Zimbabwe": (0.33, 0.299),
    "Indonesia Philippines": (0.25, 0.311),
}
PUBLISHED = {"Numbers": NUMBERS, "Countries": COUNTRIES}


def fit(title, similarities, **options):
    model = latentia.AdditiveClustering(random_state=0, verbose=False, **options).fit(similarities)
    print(
        f"\n{title}: sigma {model.sigma_:.3f}; r² {model.r2_:.3f} for the posterior mean, "
        f"{model.best_r2_:.3f} for the best {len(model.weights_)} features, "
        f"{model.held_out_r2_:.3f} held out"
    )
    return model


figure, axes = plt.subplots(2, 1, figsize=(7.5, 6.5), layout="constrained")
studies = (
    ("Numbers", latentia.datasets.load_numbers(), 0.05),
    (*inputs.similarities(data, "countries", 16), 0.1),
)
for ax, (title, similarities, sigma) in zip(axes, studies, strict=True):
    model = fit(title, similarities, sigma=sigma)
    if title not in PUBLISHED:  # a stand-in has no published table
        latentia.plot.draw(model, "features", ax).set_title(title)
        continue
    ours = model.summary(exact=True)
    ours.index = ours["members"].str.join(" ").rename(None)
    table = pd.DataFrame(PUBLISHED[title], ["published", "published weight"]).T
    table = table.join(ours[["probability", "weight"]]).rename(columns={"probability": "Latentia"})
    print(table.round(3).to_string())
    print(
        "Unpublished:",
        ours.drop(table.index, errors="ignore")["probability"].head(3).round(2).to_dict(),
    )
    for side, column, colour in ((-1, "published", "#8a94a3"), (1, "Latentia", "#2563a8")):
        ax.barh(table.index, table[column], side * 0.38, align="edge", color=colour, label=column)
    ax.set(title=f"{title}, sigma {sigma}", xlabel="probability", xlim=(0, 1))
    ax.invert_yaxis()
axes[0].legend(frameon=False, loc="lower right")
figure.savefig(figures / "similarity-published.png", dpi=100)

figure, axes = plt.subplots(2, 1, figsize=(8, 9), height_ratios=(2, 3), layout="constrained")
for ax, name, n_items, n_sweeps in ((axes[0], "kinship", 15, None), (axes[1], "morse", 36, 1000)):
    title, similarities = inputs.similarities(data, name, n_items)
    latentia.plot.draw(fit(title, similarities, n_sweeps=n_sweeps), "features", ax)
    ax.set_title(title)
figure.savefig(figures / "similarity-kinship-morse.png", dpi=90)
