"""latentia predict"""

import json as json_format
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from latentia.cli.job import about
from latentia.cli.options import ModelFile, Reading
from latentia.core.errors import InputError
from latentia.core.messages import printable, tell
from latentia.io.atomic import replacing
from latentia.io.settings import Settings, some_of
from latentia.io.sources import source_name


def predict(
    model: ModelFile,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="The new rows or documents; - reads a pipe.")
    ],
    reading: Reading,
    out: Annotated[
        Path | None, typer.Option(metavar="NEW_FILE", help="Write here, and not to the terminal.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="JSON Lines in place of CSV.")] = False,
) -> None:
    """Apply a saved model to new rows.

    Columns are matched by name. It writes CSV, with a line for each row.
    """
    from latentia.cli.saved import check_new_file, open_fitted
    from latentia.report.answer import answer_for
    from latentia.report.result import csv_text, plain, table_csv

    if out is not None:
        check_new_file(out)
    fitted = open_fitted(model)
    data = _read_for(fitted, file, reading)
    try:
        table = answer_for(fitted).predictions(data)
    except InputError as error:
        raise about(source_name(file), error) from None
    table = table.set_axis(_row_labels(data, len(table)))
    if json:
        text = "".join(json_format.dumps(row) + "\n" for row in plain(table))
    else:
        text = csv_text(table)
    if out is None:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
        return
    with replacing(out) as output:
        output.write(text.encode() if json else table_csv(table))


def _read_for(model: Any, file: str, reading: Reading) -> Any:
    """The data, read as the model's own verb reads them."""
    from latentia.io.documents import read_documents
    from latentia.io.reader import read_with
    from latentia.topics.base import TopicModel

    if isinstance(model, TopicModel):
        return read_documents(file, **reading.options())
    settings = Settings(name=source_name(file), **reading.options())
    if not hasattr(model, "feature_names_in_"):
        return read_with(file, settings)
    # A few rows may not show a column's type: "F" alone could be false.
    needed = _needed_columns(model)
    kinds = {_plainly(name): kind for name, kind in needed.items()}
    settings.expected = lambda name: needed.get(name, kinds.get(_plainly(name)))
    data = read_with(file, settings)
    return _matched(data, model, needed, settings) if hasattr(data, "columns") else data


def _needed_columns(model: Any) -> dict[str, str | None]:
    """Those that the model uses, with "words" for the ones whose categories are text."""
    names = list(model.feature_names_in_)
    if not hasattr(model, "_layout"):
        return dict.fromkeys(names)
    return {
        names[j]: "words" if str in map(type, getattr(part, "categories", ())) else None
        for part in model._layout.parts
        for j in part.columns
    }


def _plainly(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _matched(data: Any, model: Any, needed: Iterable[str], settings: Settings) -> Any:
    """The model's columns in the model's order. "Body mass" will do for body_mass."""
    fitted = list(model.feature_names_in_)
    if list(data.columns) == [f"column{j + 1}" for j in range(len(fitted))]:
        return data.set_axis(fitted, axis=1)
    absent = {_plainly(name): name for name in needed if name not in data.columns}
    spare = data.columns.difference(fitted, sort=False)
    data = data.rename(columns={n: absent.pop(_plainly(n)) for n in spare if _plainly(n) in absent})
    if absent:
        raise settings.error(
            f"the model needs the column{'s' * (len(absent) > 1)} {some_of([*absent.values()])}. "
            "A column that is there but empty counts as missing values."
        )
    if unused := list(data.columns.difference(fitted, sort=False)):
        tell(f"Not used by the model: {some_of(unused)}.")
    return data.reindex(columns=fitted)


def _row_labels(data: Any, n_rows: int) -> Any:
    import pandas as pd

    names = data.index if hasattr(data, "columns") else getattr(data, "names", None)
    if names is None or isinstance(names, pd.RangeIndex) or len(names) != n_rows:
        return pd.RangeIndex(1, n_rows + 1, name="row")
    return pd.Index(names, name=getattr(names, "name", None) or "row")
