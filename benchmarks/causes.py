"""Neither model has a maintained peer in Python, so these are times to an answer at default
settings, and growth. Hidden causes grow from 2,000 to 20,000 cases of 24 signs, and from 24 to 240
signs in 2,000 cases. Additive clustering grows from 50 to 158 items, which is ten times the pairs.
NLTCS is scored on its 3,236 test cases. The baskets are fitted on one thread, beside 200 steps of
scikit-learn's NMF with 10 parts and the Kullback-Leibler loss."""

import gzip
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from sklearn.decomposition import NMF
from sklearn.preprocessing import MultiLabelBinarizer

import latentia
from benchmarks.defaults import on_one_thread
from benchmarks.harness import (
    Result,
    at_least,
    at_most,
    growth,
    race,
    sweeps_job,
    timed,
)
from latentia import AdditiveClustering, HiddenCauses
from latentia.datasets import make_causes, make_similarities

TITLE = "Hidden causes and additive clustering"
SHORT = {"n_sweeps": 120, "burn_in": 100, "n_chains": 1, "random_state": 0, "verbose": False}


def compile_kernels() -> None:
    tiny = SHORT | {"n_sweeps": 4, "burn_in": 2}
    HiddenCauses(**tiny).fit(make_causes(400, 6, random_state=0)[0])
    AdditiveClustering(**tiny).fit(make_similarities(4, random_state=0)[0])


def fits(estimator: type, X: object, seeds: tuple[int, ...]) -> tuple:
    """The times, and the fitted models."""
    models = [estimator(random_state=seed, verbose=False) for seed in seeds]
    return [timed(partial(model.fit, X))[0] for model in models], models


def probabilities(model: AdditiveClustering) -> dict[str, float]:
    return {
        " ".join(row.members): row.probability for row in model.summary(exact=True).itertuples()
    }


def similarity_answers(data: Path) -> Iterator[Result]:
    for name in ("numbers", "countries"):
        S, work = latentia.read(data / f"similarity/{name}.csv"), f"Additive clustering of {name}"
        times, models = fits(AdditiveClustering, S, (0, 1))
        yield at_most(work, "time to an answer", times, 20, "s")
        a, b = map(probabilities, models)
        gap = max(abs(a.get(members, 0) - b.get(members, 0)) for members in a | b)
        yield at_most(work, "largest gap between two seeds' probabilities", [gap], 0.1, "")


def cause_answers(data: Path) -> Iterator[Result]:
    for name, X, seeds in (
        ("50 generated cases of 38 signs", make_causes(50, 38, 5, random_state=0)[0], (0, 1, 2)),
        ("Alzheimer's symptoms", latentia.read(data / "binary/alzheimer.csv"), (0, 1, 2)),
        ("NLTCS, 16,181 x 16", latentia.read(data / "binary/nltcs_train.csv.gz"), (0,)),
    ):
        times, models = fits(HiddenCauses, X, seeds)
        yield at_most(f"Hidden causes of {name}", "time to an answer", times, 60, "s")
    score = models[0].score(latentia.read(data / "binary/nltcs_test.csv.gz"))
    yield at_least(f"Hidden causes of {name}", "held-out log probability", [score], -6.08)


def baskets(data: Path) -> Iterator[Result]:
    lines = gzip.decompress((data / "binary/groceries.txt.gz").read_bytes()).decode().splitlines()
    X = MultiLabelBinarizer().fit_transform([line.split(",") for line in lines])
    nmf = NMF(10, beta_loss="kullback-leibler", solver="mu", init="nndsvda", tol=0, max_iter=200)
    theirs = on_one_thread(lambda: nmf.fit(X))[0]
    ours = on_one_thread(lambda: HiddenCauses(random_state=0, n_jobs=1, verbose=False).fit(X))[0]
    yield race(
        "Hidden causes of 9,835 baskets", "CPU time of the fit", [ours], "NMF", [theirs], 1 / 5
    )


@cache
def more_cases(scale: int) -> HiddenCauses:
    return HiddenCauses(**SHORT).fit(make_causes(2000 * scale, 24, 5, random_state=0)[0])


@cache
def more_signs(scale: int) -> HiddenCauses:
    return HiddenCauses(**SHORT).fit(make_causes(2000, 24 * scale, 5, random_state=0)[0])


@cache
def more_pairs(scale: int) -> AdditiveClustering:
    S = make_similarities(round(50 * scale**0.5), 6, random_state=0)[0]
    return AdditiveClustering(**SHORT).fit(S)


def run(data: Path) -> Iterator[Result]:
    yield from similarity_answers(data)
    yield from cause_answers(data)
    yield from baskets(data)
    for work, fitted in (
        ("Hidden causes, ten times the cases", more_cases),
        ("Hidden causes, ten times the signs", more_signs),
        ("Additive clustering, ten times the pairs", more_pairs),
    ):
        yield from growth(f"{work}: sweeps", lambda scale, f=fitted: sweeps_job(f(scale), 30))
