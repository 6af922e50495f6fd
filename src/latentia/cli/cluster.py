"""`latentia cluster`."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import typer

from latentia.cli.findings import Findings, including, set_aside
from latentia.cli.job import Job
from latentia.cli.options import Reading, Sampling
from latentia.core.messages import InputError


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
        int | None, typer.Option(metavar="K", min=1, help="Join the clusters into K groups.")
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
        return replace(result, n_groups=groups, **related.findings(model, groups=groups))

    fit_options = {} if column is None else {"sample_weight": column.squeeze(axis="columns")}
    job.run(model, data, amend=amend, **fit_options)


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


def predictions(model: Any, X: Any) -> Any:
    """A line for each new row."""
    import pandas as pd

    probabilities = model.predict_proba(X)
    columns = {
        "cluster": probabilities.argmax(axis=1),
        "probability": probabilities.max(axis=1),
        "novelty": model.novelty(X),
        "log_density": model.score_samples(X),
    }
    return pd.DataFrame(columns)
