"""latentia features"""

import math
import re
from typing import Annotated, Any

import typer

from latentia.cli.findings import Findings, including
from latentia.cli.job import Job
from latentia.cli.options import Reading, Sampling
from latentia.core.messages import InputError, Message, Option, list_names, tell
from latentia.core.options import bad_option


def _model(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="The model", **settings)


def _learned(about: str) -> Any:
    return _model(metavar="X", show_default=False, help=f"{about} Default: learned.")


def features(
    job: Job,
    reading: Reading,
    sampling: Sampling,
    findings: Findings,
    shape: Annotated[
        str | None,
        typer.Option(metavar="WIDTHxHEIGHT", help="Each row of the table is an image, as in 6x6."),
    ] = None,
    values: Annotated[
        str, _model(metavar="KIND", help="How much of a feature: binary, levels or continuous.")
    ] = "binary",
    n_levels: Annotated[int, _model(metavar="N", help="The top level of --values levels.")] = 3,
    offset: Annotated[bool, _model(help="Whether all rows share a background.")] = True,
    standardise: Annotated[
        bool, _model("--standardise", help="For columns in different units.")
    ] = False,
    correlated_noise: Annotated[
        bool, _model(help="Whether variation that comes by degrees is noise, and not features.")
    ] = True,
    alpha: Annotated[float | None, _learned("The mean number of features of a row.")] = None,
    beta: Annotated[
        str, _model(metavar="X", help="The larger, the less rows share features; or 'learn'.")
    ] = "1",
    sigma_x: Annotated[float | None, _learned("The standard deviation of the noise.")] = None,
    sigma_a: Annotated[float | None, _learned("The same for the features' cells.")] = None,
) -> None:
    """Find the features that rows or images are sums of. FILE may be a folder of images."""
    from latentia import LatentFeatures
    from latentia.datasets import make_blocks

    scales = {
        "alpha": alpha,
        "beta": _number_or_learned(beta),
        "sigma_x": sigma_x,
        "sigma_a": sigma_a,
    }
    kind = {"values": values, "n_levels": n_levels, "offset": offset, "standardise": standardise}
    kind["correlated_noise"] = correlated_noise
    model = LatentFeatures(**scales, **kind, **sampling.options())  # type: ignore[arg-type]
    sizes = None if shape is None else _sizes(shape)
    data = (
        make_blocks(random_state=0)[0]
        if job.example
        else including(reading, findings.columns).read(job.file)
    )
    try:
        data, related = findings.set_aside(data)
        data = _without_categories(data, job.quiet)
        data = data if sizes is None else _as_images(data, sizes, job.quiet)
    except InputError as error:
        raise error.in_file(job.name) from None
    job.run(model, data, related=related)


def predictions(model: Any, X: Any) -> Any:
    import numpy as np
    import pandas as pd

    found = pd.DataFrame(np.asarray(model.transform(X))).add_prefix("feature_")
    return found.assign(novelty=model.novelty(X), log_density=model.score_samples(X))


def _number_or_learned(beta: str) -> float | None:
    try:
        return None if beta == "learn" else float(beta)
    except ValueError:
        raise bad_option("beta", "a number or 'learn'", beta) from None


def _sizes(shape: str) -> list[int]:
    if not re.fullmatch(r"[1-9]\d{0,8}(x[1-9]\d{0,8}){1,2}", shape):
        raise bad_option("shape", "WIDTHxHEIGHT or WIDTHxHEIGHTxCOLOURS", shape)
    return [int(size) for size in shape.split("x")]


def _without_categories(data: Any, quiet: bool) -> Any:
    import pandas as pd

    from latentia.data.column_kinds import CATEGORY
    from latentia.data.schema import Schema

    if not isinstance(data, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in data.dtypes):
        return data
    schema = Schema.fit(data)
    names = [schema.names[j] for j in schema.used if schema.kinds[j] == CATEGORY]
    if len(names) == len(schema.used):
        text = "There are no measurements. For categories, use latentia cluster."
        raise InputError(text, code="no_columns")
    if names and not quiet:
        text = f"Left out, as not being measurements: {list_names(names)}."
        tell(Message(text, code="left_out", reason="category", columns=names))
    return data.drop(columns=names)


def _as_images(data: Any, sizes: list[int], quiet: bool) -> Any:
    from latentia.data.images import Images, table_and_image_shape
    from latentia.data.tables import row_names
    from latentia.models.features.linear.base import fit_schema

    table, image_shape = table_and_image_shape(data)
    schema = fit_schema(table, image_shape)
    for notice in () if quiet else schema.notices():
        tell(notice)
    if math.prod(sizes) != len(schema.used):
        raise InputError(
            f"There are {len(schema.used):,} values a row, but ",
            *(Option("shape"), f" needs {math.prod(sizes):,}."),
            code="wrong_width",
            option="shape",
        )
    (width, height, *colours), names = sizes, row_names(table).tolist()
    cells = table.to_numpy() if image_shape else schema.numbers(table)
    return Images(cells.reshape(len(cells), height, width, *colours), names)
