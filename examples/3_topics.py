"""Topics of Psychological Review, flat and as a tree; planted trees; new branches.

The abstracts are those of Griffiths and Steyvers's Matlab Topic Modeling Toolbox.
"""

import warnings

import inputs
import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import latentia
from latentia.datasets import make_topic_tree

data, figures = inputs.folders(__doc__)
warnings.simplefilter("ignore", ConvergenceWarning)
SHORT = {"n_chains": 1, "n_sweeps": 90, "random_state": 0, "verbose": False}


def save(figure, name):
    figure.savefig(figures / f"topics-{name}.png", dpi=100)


title, abstracts = inputs.abstracts(data)
held_out = np.arange(len(abstracts)) % 10 == 0
flat = latentia.LDA(random_state=0, verbose=False).fit(abstracts[~held_out])
tree = latentia.HierarchicalLDA(random_state=0, verbose=False).fit(abstracts[~held_out])
save(latentia.plot.draw(flat).figure, "flat")
save(latentia.plot.draw(tree).figure, "tree")
print(title, flat.summary().to_string(), tree.summary().query("level < 2").to_string(), sep="\n")
print("Nodes at each level:", np.bincount(tree.tree_["level"]))
for model in (flat, tree):
    print(f"{type(model).__name__}: perplexity {model.perplexity(abstracts[held_out]):,.0f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
lengths, scores = (10, 20, 40, 80), []
for length in lengths:
    for seed in range(3):
        counts, truth, _ = make_topic_tree(length=length, random_state=seed)
        found = latentia.HierarchicalLDA(depth=3, **SHORT).fit(counts).paths_
        scores.append([adjusted_rand_score(truth[:, i], found[:, i]) for i in (1, 2)])
by_level = np.reshape(scores, (len(lengths), -1, 2)).T
for name, score in zip(("3 branches", "9 leaves"), by_level, strict=True):
    print(f"Planted {name}, at lengths {lengths}:", score.mean(axis=0).round(2))
    left.plot(lengths, score.mean(axis=0), "o-", label=name)
    left.fill_between(lengths, score.min(axis=0), score.max(axis=0), alpha=0.2)
left.set(title="Recovery of planted trees", xlabel="words in a document", xticks=lengths)
left.set_ylabel("adjusted Rand index")
left.legend(frameon=False)

# One whole branch is withheld, and one leaf of another.
counts, truth, _ = make_topic_tree(600, random_state=0)
kind = np.select([truth[:, 1] == 1, truth[:, 2] == 12], ["new branch", "new leaf"], "known leaf")
seen = (kind == "known leaf") & (np.arange(600) < 400)
model = latentia.HierarchicalLDA(**SHORT).fit(counts[seen])
novelty, before = model.novelty(counts[~seen]), np.bincount(model.tree_["level"])
model.partial_fit(counts[~seen])
for name in ("known leaf", "new leaf", "new branch"):
    mean = novelty[kind[~seen] == name].mean()
    right.bar_label(right.bar(name, mean, color="C0"), fmt="%.3f")
right.set(title="Held-out documents", ylabel="mean probability of a new path", ylim=(0, 1.1))
save(figure, "planted")
print("Nodes at each level:", before, "then", np.bincount(model.tree_["level"]))
truth = np.vstack([truth[seen], truth[~seen]])
print("Adjusted Rand:", [adjusted_rand_score(truth[:, i], model.paths_[:, i]) for i in (1, 2)])
