"""Columns that describe an answer, or weigh its rows, and so take no part in finding it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import typer

from latentia.cli.options import Reading
from latentia.core.messages import InputError, list_names

Describe = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help="Leave these columns out, and then relate them to what was found."
    ),
]


def including(reading: Reading, *wanted: Sequence[str] | None) -> Reading:
    """So that --columns need not repeat these."""
    more = [name for names in wanted for name in names or ()]
    return replace(reading, columns=[*reading.columns, *more]) if reading.columns else reading


def set_aside(
    table: Any, wanted: Sequence[str] | None, flag: str = "--describe"
) -> tuple[Any, Any]:
    """The table without these columns, and the columns, or None. "a,b" means two."""
    from latentia.inference.three_step import outcomes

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
    list(outcomes(table[chosen]))  # a fault in them should not wait for the fit
    return table.drop(columns=chosen), table[chosen]
