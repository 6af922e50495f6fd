"""latentia features"""

import math
import re
from typing import Annotated, Any

import typer

from latentia.cli.job import Job, about
from latentia.cli.options import Reading, Sampling
from latentia.core.messages import InputError, tell


def _model(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="The model", **settings)


def _learned(about: str) -> Any:
    return _model(metavar="X", show_default=False, help=f"{about} Default: learned.")


def features(
    job: Job,
    reading: Reading,
    sampling: Sampling,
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
    alpha: Annotated[float | None, _learned("The mean number of features of a row.")] = None,
    beta: Annotated[
        str, _model(metavar="X", help="The larger, the less rows share features; or 'learn'.")
    ] = "1",
    sigma_x: Annotated[float | None, _learned("The standard deviation of the noise.")] = None,
    sigma_a: Annotated[float | None, _learned("The same for the features' cells.")] = None,
) -> None:
    """Find the features that rows or images are sums of. FILE may be a folder of images."""
    from latentia import LatentFeatures

    scales = {
        "alpha": alpha,
        "beta": _number_or_learned(beta),
        "sigma_x": sigma_x,
        "sigma_a": sigma_a,
    }
    kind = {"values": values, "n_levels": n_levels, "offset": offset, "standardise": standardise}
    model = LatentFeatures(**scales, **kind, **sampling.options())  # type: ignore[arg-type]
    data = _read(job, reading)
    job.run(model, data if shape is None else _as_images(data, shape, job.name))


def _number_or_learned(beta: str) -> float | None:
    try:
        return None if beta == "learn" else float(beta)
    except ValueError:
        raise InputError(f"--beta takes a number or 'learn', not {beta!r}.") from None


def _read(job: Job, reading: Reading) -> Any:
    import pandas as pd

    from latentia.core.messages import list_names
    from latentia.data.column_kinds import uninformative
    from latentia.datasets import make_blocks

    if job.example:
        return make_blocks(random_state=0)[0]
    data = reading.read(job.file)
    if not isinstance(data, pd.DataFrame):
        return data
    text = [name for name, kind in data.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    data = data.drop(columns=text)
    if data.shape[1] == 0:
        raise InputError(f"{job.name} has no measurements. For categories, use latentia cluster.")
    try:
        labels = list(data.columns[uninformative(data).get("as identifiers", [])])
    except InputError:  # every column looks so; the fit will say what it makes of them
        labels = []
    if (text or labels) and not job.quiet:
        tell(f"Left out, as not being measurements: {list_names(labels + text)}.")
    return data.drop(columns=labels)


def _as_images(data: Any, shape: str, name: str) -> Any:
    from latentia.data.images import Images, as_objects

    if not re.fullmatch(r"[1-9]\d{0,8}(x[1-9]\d{0,8}){1,2}", shape):
        raise InputError(f"--shape takes WIDTHxHEIGHT or WIDTHxHEIGHTxCOLOURS, not {shape!r}.")
    width, height, *colours = sizes = [int(size) for size in shape.split("x")]
    try:
        matrix, names, *_ = as_objects(data)
    except InputError as error:
        raise about(name, error) from None
    if math.prod(sizes) != matrix.shape[1]:
        raise InputError(
            f"{name} has {matrix.shape[1]:,} values a row, but --shape {shape} needs "
            f"{math.prod(sizes):,}."
        )
    pixels = matrix.reshape(len(matrix), height, width, *colours)
    return pixels if names is None else Images(pixels, names)
