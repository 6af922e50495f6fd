"""`latentia similarity`."""

from typing import Annotated, Any

import typer

from latentia.cli.job import Job
from latentia.cli.options import Reading, Sampling
from latentia.core.options import bad_option


def _sigma(text: str) -> float | str | None:
    try:
        return {"auto": "auto", "learn": None}[text] if text in ("auto", "learn") else float(text)
    except ValueError:
        raise bad_option("sigma", "a number, auto or learn", text) from None


def similarity(
    job: Job,
    reading: Reading,
    sampling: Sampling,
    sigma: Annotated[
        str,
        typer.Option(metavar="X|auto|learn", help="The noise. A larger one gives fewer features."),
    ] = "auto",
    form: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="values, triplets, odd-one-out or sorts. Default: as FILE shows."
        ),
    ] = None,
    dissimilar: Annotated[
        bool, typer.Option("--dissimilar", help="Larger values mean less alike, as distances do.")
    ] = False,
    absent: Annotated[
        str | None,
        typer.Option(metavar="zero|missing", help="What the pairs that a list leaves out are."),
    ] = None,
    constant: Annotated[bool, typer.Option(help="Whether all pairs share a constant.")] = True,
    alpha: Annotated[
        float | None,
        typer.Option(metavar="X", help="The prior's taste for more features. Default: learned."),
    ] = None,
) -> None:
    """Explain similarities by shared features.

    FILE is a full or triangular matrix, a list of pairs (item, item, value), or one matrix for each
    participant: one below another, or in the files of a folder. Or it has triplets (anchor, chosen,
    other; or three items and the odd one), or free sorts (items by people). The example is the
    similarity of the digits (Shepard, Kilpatric and Cunningham 1975).
    """
    from latentia import AdditiveClustering
    from latentia.data.readers.similarities import read_similarities
    from latentia.datasets import load_numbers

    options: dict[str, Any] = {"alpha": alpha, "dissimilar": dissimilar, "constant": constant}
    model = AdditiveClustering(
        sigma=_sigma(sigma), absent=absent, form=form, **options, **sampling.options()
    )
    data = load_numbers() if job.example else read_similarities(job.file, form, **reading.options())
    job.run(model, data)


def predictions(model: Any, X: Any) -> Any:
    """For triplets, each choice's probability. For two columns of items, their similarity."""
    import pandas as pd

    from latentia.data.similarities import locate_pairs
    from latentia.results.similarity import ChoiceResult

    if isinstance(model.result(), ChoiceResult) and X.shape[1] > 2:
        return pd.DataFrame({"probability": model.choice_probabilities(X)})
    pairs, places = locate_pairs(X, model.item_names_)
    return pairs.assign(fitted=model.fitted_[places[:, 0], places[:, 1]])
