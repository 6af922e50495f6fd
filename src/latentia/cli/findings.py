"""Columns that describe an answer, or weigh its rows, and so take no part in finding it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from latentia.cli.options import Reading
from latentia.core.messages import InputError, list_names

if TYPE_CHECKING:
    from pandas import DataFrame


class Related(NamedTuple):
    """The columns that were set aside for --describe, and for --effects with any --source."""

    described: "DataFrame | None" = None
    terms: "DataFrame | None" = None
    source: str | None = None

    @property
    def columns(self) -> list[str]:
        frames = (frame for frame in (self.described, self.terms) if frame is not None)
        return list(dict.fromkeys(name for frame in frames for name in frame))

    def findings(self, model: Any, **options: int | None) -> "dict[str, DataFrame]":
        """The fields that these columns add to the fitted model's result."""
        found = {}
        if self.described is not None:
            found["description"] = model.describe(self.described, **options)
        if self.terms is not None:
            found["effects"] = model.effects(self.terms, self.source, **options)
        return found


@dataclass
class Findings:
    describe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", help="Leave these columns out, and then relate them to what was found."
        ),
    ] = None
    effects: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", help="Leave these out, and then give each one's effect on the shares."
        ),
    ] = None
    source: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="For --effects: rows of one source are not independent."
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.source and not self.effects:
            raise InputError("--source goes with --effects.", code="bad_option", option="source")

    @property
    def columns(self) -> list[str]:
        """As they were given, so that "a,b" may mean two."""
        return [*(self.describe or ()), *(self.effects or ()), *filter(None, [self.source])]

    def set_aside(self, table: Any) -> tuple[Any, Related]:
        """The table without these columns, and the columns. A fault in them is raised now."""
        from latentia.inference.effects import design_of
        from latentia.inference.three_step import outcomes

        described = set_aside(table, self.describe, "--describe")[1]
        terms = set_aside(table, self.effects, "--effects")[1]
        related = Related(described, terms, self.source)
        if self.source is not None:
            sources = set_aside(table, [self.source], "--source")[1]
            if self.source in terms or sources.shape[1] > 1:
                cause = "--source takes one column, which is not among those of --effects."
                raise InputError(cause, code="bad_option", option="source")
            sourced = terms.assign(**{self.source: sources.iloc[:, 0]})
            related = Related(described, sourced, self.source)
        with warnings.catch_warnings(action="ignore"):  # they come again with the answer
            if described is not None:
                list(outcomes(described))
            if terms is not None:
                design_of(related.terms, self.source, terms.index)
        return set_aside(table, related.columns, "Setting those columns aside")[0], related


def including(reading: Reading, *wanted: Sequence[str] | None) -> Reading:
    """So that --columns need not repeat these."""
    more = [name for names in wanted for name in names or ()]
    return replace(reading, columns=[*reading.columns, *more]) if reading.columns else reading


def set_aside(table: Any, wanted: Sequence[str] | None, flag: str) -> tuple[Any, Any]:
    """The table without these columns, and the columns, or None. "a,b" means two."""
    if not wanted:
        return table, None
    known = {str(name): name for name in getattr(table, "columns", ())}
    names = [
        n for text in wanted for n in ([text] if text in known else map(str.strip, text.split(",")))
    ]
    for name in names:
        if name not in known:
            has = f"It has {list_names([*known], 12)}." if known else "It has no named columns."
            cause = f"{flag} names {name!r}, which is not among the columns read. {has}"
            raise InputError(cause, code="unknown_column", column=name)
    chosen = [known[name] for name in dict.fromkeys(names)]
    if len(chosen) == len(known):
        raise InputError(f"{flag} leaves no column to learn from.", code="no_columns")
    return table.drop(columns=chosen), table[chosen]
