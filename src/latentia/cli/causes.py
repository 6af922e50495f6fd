"""`latentia causes`."""

from typing import Annotated, Any

import typer

from latentia.cli.findings import Findings, including
from latentia.cli.job import Job
from latentia.cli.options import Baskets, Reading, Sampling
from latentia.core.messages import InputError, Message, Option, list_names, tell


def _learned(meaning: str, how: str = "learned for each") -> Any:
    return typer.Option(metavar="X", show_default=False, help=f"{meaning} Default: {how}.")


def causes(
    job: Job,
    reading: Reading,
    sampling: Sampling,
    findings: Findings,
    baskets: Baskets = False,
    presence: Annotated[
        bool, typer.Option("--presence", help="Take any count above 0 as a yes.")
    ] = False,
    yes: Annotated[
        int | None,
        typer.Option(metavar="1|2", help="In answers coded 1 and 2, the yes. Default: the rarer."),
    ] = None,
    prior: Annotated[
        str, typer.Option(metavar="ibp|crp", help="ibp: any number of causes for a sign; crp: one.")
    ] = "ibp",
    alpha: Annotated[
        float | None, _learned("The prior's taste for more causes.", "learned")
    ] = None,
    strength: Annotated[float | None, _learned("The chance that a cause shows a sign.")] = None,
    leak: Annotated[float | None, _learned("The chance of a sign with no cause.")] = None,
    prevalence: Annotated[float | None, _learned("The chance that a case has a cause.")] = None,
) -> None:
    """Explain yes/no signs by hidden causes.

    Rows are cases, and columns are signs; or with --baskets, FILE lists each case's signs. The
    example is made-up patients with five illnesses.
    """
    from latentia import HiddenCauses
    from latentia.datasets import make_symptoms

    rates: dict[str, Any] = {"strength": strength, "leak": leak, "prevalence": prevalence}
    model = HiddenCauses(
        prior=prior, alpha=alpha, presence=presence, yes=yes, **rates, **sampling.options()
    )
    reading = reading if baskets else including(reading, findings.columns)
    data = make_symptoms(random_state=0)[0] if job.example else reading.read(job.file, baskets)
    if baskets and not job.example and data.sum(axis=1).max() < 2:
        cause = "no basket has two items. If they are parted by some other mark, name it with "
        raise InputError(f"{job.name}: {cause}", Option("separator"), ".", code="lone_items")
    data, related = findings.set_aside(data)
    data = _without_other_text(data, job.quiet)
    job.run(model, data, related=related)


def _without_other_text(data: Any, quiet: bool) -> Any:
    """Remarks and categories are left out, unless there is nothing else."""
    import pandas as pd

    from latentia.data.column_kinds import uninformative
    from latentia.data.marks import holds_other_text
    from latentia.data.schema import LABELS

    if not isinstance(data, pd.DataFrame):
        return data
    labels = {j for columns in uninformative(data, LABELS).values() for j in columns}
    rest = [name for j, name in enumerate(data) if j not in labels]
    names = [name for name in rest if data[name].dtype.kind == "O" and holds_other_text(data[name])]
    if len(names) in (0, len(rest)):
        return data
    if not quiet:
        text = f"Left out, as not being yes or no: {list_names(names)}."
        tell(Message(text, code="left_out", reason="category", columns=names))
    return data.drop(columns=names)


def predictions(model: Any, X: Any) -> Any:
    """Each cause's probability, and for signs with gaps, the sign's."""
    import pandas as pd

    causes = pd.DataFrame(model.transform(X)).add_prefix("cause_")
    signs = pd.DataFrame(model.impute(X)).set_axis(causes.index)
    signs = signs.set_axis([f"p_{name}" for name in model.result().schema.used_names], axis=1)
    return causes.join(signs.loc[:, ((signs > 0) & (signs < 1)).any()]).round(4)
