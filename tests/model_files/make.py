"""Save small models, with what they answer, for later releases to open.

    python tests/model_files/make.py FOLDER [CASE ...]

FOLDER is named after the installed release's format. Once that is released, its files must not
change: that is the test. Labels are awkward on purpose, for the reports' tests use these models.
"""

import contextlib
import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import latentia
from latentia.cli.main import main

FOLDER = Path(__file__).parent / "format3"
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


def many(rng, n):
    """Enough rows for a chain to be sharded."""
    return (8.0 * (np.arange(500 * n) % 2) + rng.normal(size=500 * n)).round(1)[:, None]


def _likelihood_case(name):
    data = signs if name in ("Bernoulli", "Categorical", "Discrete") else reals
    data = words if name.endswith(("Multinomial", "Poisson", "Binomial")) else data
    parts = [{SCRIPT: latentia.likelihoods.Gaussian(), IMAGE: latentia.likelihoods.Gaussian()}]
    likelihood = getattr(latentia.likelihoods, name)(*parts * (name == "Columns"))
    return data, _SHORT | {"likelihood": likelihood}


# A case's name starts with its estimator's.
CASES = MODELS | {f"CRPMixture-{n}": _likelihood_case(n) for n in latentia.likelihoods.__all__}
CASES["CRPMixture-sharded"] = (many, {"n_sweeps": 4, "n_chains": 2})
CASES["CRPMixture-checkpoint"] = MODELS["CRPMixture"]
VERBS = {
    "CRPMixture": "cluster",
    "LDA": "topics --flat",
    "HierarchicalLDA": "topics",
    "LatentFeatures": "features",
    "HiddenCauses": "causes",
    "AdditiveClustering": "similarity",
    "StreamingMixture": "stream",
}
CASES |= {f"{name}-out": MODELS[name] for name in VERBS}


def new_rows(case):
    """Rows that the model has not seen; for similarities, pairs of its items."""
    if case.startswith("AdditiveClustering"):
        return pd.DataFrame({"first": LABELS[:4], "second": LABELS[2:6]})
    return CASES[case][0](np.random.default_rng(1), 6)[:6]


def _first(value):
    return np.asarray(value)[:200] if np.ndim(value) else np.asarray(value)


def stored(model):
    """What the file holds, through public names."""
    values = {name: getattr(model, name) for name in BEST_ANSWERS if hasattr(model, name)}
    values |= {"counts": model.posterior_.counts, "draw_weights": model.posterior_.draw_weights}
    return {name: _first(value).tolist() for name, value in values.items()}


def predicted(model, case):
    if case.startswith("AdditiveClustering"):
        return np.asarray(model.fitted_)
    method = model.predict_proba if "Mixture" in case else model.transform
    return np.asarray(method(new_rows(case)), dtype=float)


def fitted_rows(case):
    return CASES[case][0](np.random.default_rng(0), 60)


def fitted(case, **more):
    estimator = getattr(latentia, case.split("-")[0])
    return estimator(random_state=0, verbose=False, **CASES[case][1], **more).fit(fitted_rows(case))


def _run_verb(case, path):
    verb, *flags = VERBS[case.split("-")[0]].split()
    short = ["--particles", "8"] if verb == "stream" else ["--sweeps", "40", "--chains", "2"]
    with tempfile.TemporaryDirectory() as folder:
        fitted_rows(case).to_csv(file := f"{folder}/rows.csv")
        assert main([verb, file, *flags, *short, "--quiet", "--out", f"{folder}/out"]) == 0
        shutil.copy(f"{folder}/out/model.npz", path)


def _save_in_mid_run(case, path):
    from latentia.inference import runner

    usual, runner.CHECKPOINT_SECONDS = runner.CHECKPOINT_SECONDS, 0
    with contextlib.chdir(path.parent):
        fitted(case, checkpoint=path.name)
    runner.CHECKPOINT_SECONDS = usual


def make(case, path):
    if case.endswith("-checkpoint"):
        _save_in_mid_run(case, path)
        return
    if case.endswith("-out"):
        _run_verb(case, path)
        if case.startswith("Streaming"):  # the first release could not open its own file
            return
        model = latentia.load(path)
    else:
        (model := fitted(case)).save(path)
    answers = {"stored": stored(model), "predicted": predicted(model, case).round(6).tolist()}
    path.with_suffix(".json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (folder := Path(sys.argv[1]).resolve()).mkdir(exist_ok=True)
    for case in sys.argv[2:] or CASES:
        make(case, folder / f"{case}.npz")
