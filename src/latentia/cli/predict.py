"""latentia predict"""

import json as json_format
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from latentia.cli.job import about
from latentia.cli.options import ModelFile, Reading
from latentia.core.errors import InputError
from latentia.core.messages import printable, tell
from latentia.io.atomic import replacing
from latentia.io.settings import some_of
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
    data, names = _read_for(fitted, file, reading)
    try:
        table = answer_for(fitted).predictions(_matched(data, fitted))
    except InputError as error:
        raise about(source_name(file), error) from None
    table = table.set_axis(_row_labels(names, len(table)))
    if json:
        text = "".join(json_format.dumps(row) + "\n" for row in plain(table))
    else:
        text = csv_text(table)
    if out is None:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
        return
    with replacing(out) as output:
        output.write(text.encode() if json else table_csv(table))


def _read_for(model: Any, file: str, reading: Reading) -> tuple[Any, Any]:
    """The data, read as the model's own verb reads them, and their rows' names if they have any."""
    from latentia.io.documents import read_documents
    from latentia.topics.base import TopicModel

    if isinstance(model, TopicModel):
        data = read_documents(file, **reading.options())
    else:
        data = reading.read(file)
    return data, data.index if hasattr(data, "columns") else getattr(data, "names", None)


def _plainly(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _matched(data: Any, model: Any) -> Any:
    """The model's columns in the model's order. "Body mass" will do for body_mass."""
    if not hasattr(data, "columns") or not hasattr(model, "feature_names_in_"):
        return data
    wanted = list(model.feature_names_in_)
    if list(data.columns) == [f"column{j + 1}" for j in range(len(wanted))]:
        return data.set_axis(wanted, axis=1)
    absent = {_plainly(name): name for name in wanted if name not in data.columns}
    spare = [name for name in data.columns if name not in wanted]
    data = data.rename(columns={n: absent.pop(_plainly(n)) for n in spare if _plainly(n) in absent})
    if absent:
        raise InputError(
            f"the model needs the column{'s' * (len(absent) > 1)} {some_of([*absent.values()])}. "
            "A column that is there but empty counts as missing values."
        )
    if unused := [name for name in data.columns if name not in wanted]:
        tell(f"Not used by the model: {some_of(unused)}.")
    return data[wanted]


def _row_labels(names: Any, n_rows: int) -> Any:
    import pandas as pd

    if names is None or isinstance(names, pd.RangeIndex) or len(names) != n_rows:
        return pd.RangeIndex(1, n_rows + 1, name="row")
    return pd.Index(names, name=getattr(names, "name", None) or "row")
