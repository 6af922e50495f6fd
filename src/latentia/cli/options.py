"""Options that several verbs share. A verb takes a group as one parameter."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from latentia.core.messages import InputError

BARE = -1  # the value of an option such as --flat when no number follows it

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model.npz, or the folder that --out wrote.")
]
Quiet = Annotated[
    bool, typer.Option("--quiet", "-q", help="No progress or notices, only the answer.")
]
Baskets = Annotated[
    bool,
    typer.Option("--baskets", help="FILE has a basket on each line, or rows of basket and item."),
]


def ignore_reading_notices() -> None:
    warnings.filterwarnings("ignore", category=UserWarning, module="latentia.data")


def _sampling(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Sampling", show_default=False, **settings)


def _reading(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Reading the file", show_default=False, **settings)


@dataclass
class Sampling:
    max_time: Annotated[
        float | None, _sampling(metavar="SECONDS", help="Stop sampling after this long.")
    ] = None
    sweeps: Annotated[
        int | None,
        _sampling(metavar="N", min=1, help="Sweeps of each chain. Default: until they agree."),
    ] = None
    burn_in: Annotated[
        int | None, _sampling(metavar="N", min=0, help="First sweeps to discard. Default: a third.")
    ] = None
    chains: Annotated[
        int | None, _sampling(metavar="N", min=1, help="Chains to compare. Default: 4 or more.")
    ] = None
    max_r_hat: Annotated[
        float | None, _sampling(metavar="X", help="Chains agree below this R-hat. Default: 1.05.")
    ] = None
    min_ess: Annotated[
        float | None,
        _sampling(metavar="N", help="And above so many effective draws. Default: 100."),
    ] = None
    jobs: Annotated[
        int | None, _sampling(metavar="N", help="Threads. Default: one for each core.")
    ] = None
    scheduler: Annotated[
        str | None, _sampling(metavar="ADDRESS", help="Run the chains on this Dask cluster.")
    ] = None

    def options(self) -> dict[str, Any]:
        """Those that were given, by the estimators' names."""
        names = {"sweeps": "n_sweeps", "chains": "n_chains", "jobs": "n_jobs"}
        return {names.get(name, name): v for name, v in asdict(self).items() if v is not None}


@dataclass
class Reading:
    columns: Annotated[
        list[str] | None, _reading(metavar="A,B", help="Use only these columns.")
    ] = None
    drop: Annotated[list[str] | None, _reading(metavar="A,B", help="Leave these out.")] = None
    types: Annotated[
        list[str] | None,
        _reading(
            metavar="A=TYPE",
            help="Read a column as number, count, ordinal, category, yes/no or text.",
        ),
    ] = None
    row_names: Annotated[
        str | None, _reading(metavar="COLUMN", help="The column that names the rows.")
    ] = None
    missing: Annotated[
        list[str] | None, _reading(metavar="WORD", help="Another way of writing a missing value.")
    ] = None
    separator: Annotated[
        str | None, _reading(metavar="CHAR", help="Between cells: a character, tab or space.")
    ] = None
    decimal: Annotated[
        str | None, _reading(metavar="CHAR", help="The decimal mark: a point or a comma.")
    ] = None
    header: Annotated[
        bool | None, _reading("--header/--no-header", help="Whether the first row names columns.")
    ] = None
    skip_rows: Annotated[
        int | None, _reading(metavar="N", min=0, help="Lines above the table.")
    ] = None
    sheet: Annotated[
        str | None, _reading(metavar="NAME", help="A workbook's sheet, or the .npz or .mat array.")
    ] = None
    encoding: Annotated[
        str | None, _reading(metavar="NAME", help="If not Unicode or Windows-1252.")
    ] = None

    def options(self) -> dict[str, Any]:
        """Those that were given, as `latentia.read` takes them."""
        given = {name: value for name, value in asdict(self).items() if value not in (None, [], ())}
        if self.types:
            given["types"] = dict(pair for text in self.types for pair in _type_pairs(text))
        return given

    def read(self, file: str, baskets: bool = False) -> Any:
        from latentia.data.readers.reader import read

        return read(file, baskets=baskets, **self.options())


def _type_pairs(text: str) -> list[tuple[str, str]]:
    """From "a=number,b=text", or "a,b=number"."""
    pairs = []
    while text:
        names, equals, rest = text.partition("=")
        if not equals:
            raise InputError(
                f"--types takes COLUMN=TYPE, as in year=category, not {text!r}.", code="usage"
            )
        kind, _, text = rest.partition(",")
        pairs.append((names.strip(), kind.strip()))
    return pairs


def spread_groups(verb: Callable[..., None]) -> Callable[..., None]:
    """The verb with each group's fields as parameters of its own, for Typer to see."""
    own = inspect.signature(verb, eval_str=True).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def command(**values: Any) -> None:
        made = {
            name: group(**{field: values.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        with ExitStack() as stack:
            for group in made.values():
                if isinstance(group, AbstractContextManager):
                    stack.enter_context(group)
            verb(**made, **values)

    parameters = [parameter for name, parameter in own.items() if name not in groups]
    parameters += [parameter for group in fields.values() for parameter in group.values()]
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    command.__name__, command.__doc__ = verb.__name__, verb.__doc__
    return command
