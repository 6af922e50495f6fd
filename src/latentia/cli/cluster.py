"""`latentia cluster`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latentia.cli.findings import Findings, including, set_aside
from latentia.cli.job import Job
from latentia.cli.options import Reading, Sampling
from latentia.core.messages import InputError

if TYPE_CHECKING:
    from pandas import DataFrame


def cluster(
    job: Job,
    reading: Reading,
    sampling: Sampling,
    findings: Findings,
    likelihood: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto goes by the columns' types. Or one for all columns: gaussian, diagonal, "
            "spherical, latent, low-rank, bernoulli, categorical, discrete, multinomial, "
            "dirichlet-multinomial or poisson.",
        ),
    ] = "auto",
    alpha: Annotated[
        float | None,
        typer.Option(metavar="X", help="The prior's taste for more clusters. Default: learned."),
    ] = None,
    discount: Annotated[
        float, typer.Option(metavar="X", help="From 0 to below 1: expect many small clusters.")
    ] = 0.0,
    n_components: Annotated[
        int | None, typer.Option(metavar="K", help="Allow no more than K clusters.")
    ] = None,
    groups: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, help="Join or cut the clusters into exactly K groups."),
    ] = None,
    compare: Annotated[
        str | None,
        typer.Option(metavar="2-8", help="Compare these numbers of groups, on halves of the rows."),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The rows' frequencies or survey weights.")
    ] = None,
    weight_type: Annotated[
        str,
        typer.Option(
            metavar="TYPE", help="frequency or survey. auto takes whole numbers as frequencies."
        ),
    ] = "auto",
) -> None:
    """Find clusters among a table's rows.

    FILE may also be a folder of Parquet files, whose rows stay on Dask workers.
    The example is four measurements of 150 irises (Fisher 1936).
    """
    from latentia import CRPMixture

    compared = None if compare is None else _numbers(compare)
    prior: dict[str, Any] = {"alpha": alpha, "discount": discount, "n_components": n_components}
    model = CRPMixture(
        likelihood=likelihood, weight_type=weight_type, **prior, **sampling.options()
    )
    weighing = [weights] if weights else []
    data = _data(job, including(reading, findings.columns, weighing))
    try:
        data, column = set_aside(data, weighing, "--weights")
        data, related = findings.set_aside(data)
    except InputError as error:
        raise error.in_file(job.name) from None

    def amend(model: Any, result: Any) -> Any:
        model.keep_groups(groups)
        comparison = None if compared is None else model.compare(compared)
        return replace(result, comparison=comparison, **related.findings(model, groups=groups))

    fit_options = {} if column is None else {"sample_weight": column.squeeze(axis="columns")}
    job.run(model, data, amend=amend, **fit_options)


def _numbers(text: str) -> list[int]:
    """From "2-8", or "2,4,6"."""
    spans = [re.fullmatch(r"\s*([1-9]\d?)\s*(?:-\s*([1-9]\d?)\s*)?", s) for s in text.split(",")]
    each = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else [] for span in spans]
    if not all(each):
        cause = f"--compare takes numbers from 1 to 99, as in 2-8 or 2,4,6, and not {text!r}."
        raise InputError(cause, code="bad_option", option="compare")
    return [k for numbers in each for k in numbers]


def _data(job: Job, reading: Reading) -> Any:
    if job.example:
        import pandas as pd

        with files("latentia").joinpath("datasets", "iris.csv").open() as file:
            return pd.read_csv(file)
    if not Path(job.file).is_dir():
        return reading.read(job.file)
    if reading != Reading():
        text = f"{job.file} is a folder, and the options for reading do not apply to it."
        raise InputError(text, code="bad_option", file=job.file)
    return job.file


def cluster_predictions(model: Any, X: Any, names: Iterable[int]) -> "DataFrame":
    """A line for each new row, with the clusters under these names."""
    import pandas as pd

    probabilities = pd.DataFrame(model.predict_proba(X), columns=[*names])
    columns = {
        "cluster": probabilities.idxmax(axis=1),
        "probability": probabilities.max(axis=1),
        "novelty": model.novelty(X),
        "log_density": model.score_samples(X),
    }
    return pd.DataFrame(columns).join(probabilities.add_prefix("probability_"))


def predictions(model: Any, X: Any) -> "DataFrame":
    """The clusters of new rows, any groups that the model has kept, and scores on dimensions."""
    import pandas as pd

    tables = [cluster_predictions(model, X, model.components_.index)]
    result = model.result()
    if (groups := result.groups) is not None:
        k = len(groups.summary)
        of_groups = pd.DataFrame(model.predict_proba(X, groups=k)).add_prefix("in_group_")
        tables += [pd.DataFrame({"group": model.predict(X, groups=k)}), of_groups]
    if result.has_scores:
        tables.append(pd.DataFrame(model.transform(X), columns=model.get_feature_names_out()))
    return pd.concat(tables, axis=1)
