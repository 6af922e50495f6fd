"""Save one small model of each kind, with what it answers, for later releases to open.

    python tests/model_files/make.py [NAME ...]

Files go in a folder named after the present format. Once a format is released, its folder must not
change: that is the test. Labels are awkward on purpose, for the reports' tests use these models.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import latentia
from latentia.store.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent / f"format{FORMAT_VERSION}"
SCRIPT = "<script>window.ran=1</script>"
IMAGE = "<img/src=x onerror=ran=1>"
LABELS = [SCRIPT, IMAGE, "=1+1", "$\\oops$", "[b]ünï", "日本語", "seven", "eight"]
BEST_ANSWERS = ("labels_", "paths_", "features_", "weights_", "log_evidence_")


def _hidden(rng, n):
    """Two hidden traits, each of which shows in half of the columns."""
    return (rng.random((n, 2)) < 0.4).repeat(len(LABELS) // 2, axis=1)


def _named(values):
    rows = [*LABELS, *(f"row {i}" for i in range(len(values)))][: len(values)]
    return pd.DataFrame(values, columns=LABELS, index=rows)


def mixed(rng, n):
    kind = np.arange(n) % 2
    columns = {
        SCRIPT: (8 * kind + rng.normal(size=n)).round(2),
        "$\\oops$": np.where(np.arange(n) == 3, np.nan, (rng.normal(size=n) - 5 * kind).round(2)),
        "=1+1": np.array([IMAGE, "日本語"])[kind],
        "[b]ünï": rng.random(n) < 0.1 + 0.8 * kind,
    }
    return pd.DataFrame(columns, index=_named(_hidden(rng, n)).index)


def reals(rng, n):
    return _named((2 * _hidden(rng, n) + rng.normal(0, 0.3, (n, len(LABELS)))).round(2))


def signs(rng, n):
    return _named((rng.random((n, len(LABELS))) < 0.03 + 0.9 * _hidden(rng, n)).astype(int))


def words(rng, n):
    themes = np.eye(2)[np.arange(n) % 2].repeat(len(LABELS) // 2, axis=1)
    return _named(rng.poisson(0.1 + 8 * themes))


def similarities(rng, n):
    halves = np.arange(len(LABELS)) // 4
    noise = rng.normal(0, 0.02, (len(LABELS),) * 2)
    return _named((0.1 + 0.6 * (halves == halves[:, None]) + noise + noise.T).round(3))


_SHORT = {"n_sweeps": 40, "n_chains": 2}
_FEW = {"n_particles": 8, "n_initial": 20}
MODELS = {
    "CRPMixture": (mixed, _SHORT),
    "LDA": (words, _SHORT),
    "HierarchicalLDA": (words, _SHORT),
    "LatentFeatures": (reals, _SHORT),
    "HiddenCauses": (signs, _SHORT),
    "AdditiveClustering": (similarities, _SHORT),
    "StreamingMixture": (mixed, _FEW),
    "StreamingFeatures": (reals, _FEW),
}


def new_rows(name):
    """Rows that the model has not seen; for similarities, pairs of its items."""
    if name == "AdditiveClustering":
        return pd.DataFrame({"first": LABELS[:4], "second": LABELS[2:6]})
    return MODELS[name][0](np.random.default_rng(1), 6)


def stored(model):
    """What the file holds, through public names."""
    values = {name: getattr(model, name) for name in BEST_ANSWERS if hasattr(model, name)}
    values |= {"counts": model.posterior_.counts, "draw_weights": model.posterior_.draw_weights}
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def predicted(model, name):
    if name == "AdditiveClustering":
        return np.asarray(model.fitted_)
    method = model.predict_proba if "Mixture" in name else model.transform
    return np.asarray(method(new_rows(name)), dtype=float)


def fitted(name, **more):
    data, options = MODELS[name]
    model = getattr(latentia, name)(random_state=0, verbose=False, **options, **more)
    return model.fit(data(np.random.default_rng(0), 60))


def make(name):
    model = fitted(name)
    model.save(FOLDER / f"{name}.npz")
    answers = {"stored": stored(model), "predicted": predicted(model, name).round(6).tolist()}
    (FOLDER / f"{name}.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The .* chains|.* too few")
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or MODELS:
        make(name)
        print(FOLDER / f"{name}.npz")
