"""`latentia stream`."""

from typing import Annotated, Any

import typer

from latentia.cli.job import Job
from latentia.cli.options import Reading
from latentia.core.messages import InputError


def _filter(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="The filter", show_default=False, **settings)


def _model(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="The model", show_default=False, **settings)


def stream(
    job: Job,
    reading: Reading,
    features: Annotated[
        bool, typer.Option("--features", help="Find features rather than clusters.")
    ] = False,
    max_time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Take no more rows after this long.")
    ] = None,
    particles: Annotated[int, _filter(metavar="N", min=1, help="Default: 100.")] = 100,
    window: Annotated[
        int | None, _filter(metavar="N", min=2, help="Keep only N rows, so that memory stays flat.")
    ] = None,
    rejuvenation: Annotated[
        int | None,
        _filter(metavar="N", min=0, help="Sweeps that revise past rows; 0 for none. Default: 10."),
    ] = None,
    greedy: Annotated[
        bool, _filter("--greedy", help="One particle, which takes the likeliest choice.")
    ] = False,
    n_initial: Annotated[
        int, _filter(metavar="N", min=1, help="First rows that set types and units. Default: 128.")
    ] = 128,
    likelihood: Annotated[
        str | None, _model(metavar="NAME", help="Of clusters, as for latentia cluster.")
    ] = None,
    alpha: Annotated[
        float | None, _model(metavar="X", help="The prior's taste for more. Default: learned.")
    ] = None,
    sigma_x: Annotated[
        float | None, _model(metavar="X", help="With --features, the noise. Default: learned.")
    ] = None,
    standardise: Annotated[
        bool, _model("--standardise", help="With --features, for columns in different units.")
    ] = False,
) -> None:
    """Learn as rows arrive: one line of JSON out for each row in.

    Each line has the row's cluster or features, its novelty (the probability that it opens a new
    one) and its surprise. The answer so far goes to standard error at the end.
    """
    from latentia import StreamingFeatures, StreamingMixture
    from latentia.cli.feed import Feed
    from latentia.core.options import check_positive

    for name, value in {"max_time": max_time, "alpha": alpha, "sigma_x": sigma_x}.items():
        check_positive(name, value, optional=True)
    if features and likelihood is not None:
        cause = "--likelihood is for clusters, so it does not go with --features."
        raise InputError(cause, code="bad_option", option="likelihood")
    if not features and (sigma_x is not None or standardise):
        cause = "--sigma-x and --standardise go with --features."
        raise InputError(cause, code="bad_option", option="sigma_x" if sigma_x else "standardise")
    model: Any = (
        StreamingFeatures(sigma_x=sigma_x, standardise=standardise)
        if features
        else StreamingMixture(likelihood=likelihood or "auto")
    )
    model.set_params(alpha=alpha, n_particles=particles, window=window, rejuvenation=rejuvenation)
    model.set_params(greedy=greedy, n_initial=n_initial, random_state=job.seed)
    model.set_params(verbose=not job.quiet)
    Feed(job, reading, job.earlier(model) or model, numbers_only=features).run(max_time)


def predictions(model: Any, X: Any) -> Any:
    """As for the batch models, with clusters and features known by their names."""
    from latentia.cli import cluster, features

    if hasattr(model, "labels_"):
        return cluster.cluster_predictions(model, X, model.names_)
    table = features.predictions(model, X)
    names = [f"feature_{name}" for name in model.names_]
    return table.set_axis([*names, *table.columns[len(names) :]], axis=1)
