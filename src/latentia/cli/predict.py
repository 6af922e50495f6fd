"""latentia predict"""

import json as json_format
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latentia.cli.options import Baskets, ModelFile, Quiet, Reading, ignore_reading_notices
from latentia.cli.topics import Embeddings
from latentia.core.atomic import replacing
from latentia.core.messages import InputError, list_names, printable, tell
from latentia.data.readers.settings import Settings
from latentia.data.readers.sources import source_name

if TYPE_CHECKING:
    from pandas import DataFrame

    from latentia.data.schema import Schema

# Each model's verb has its own `predictions`.
VERB_OF_MODEL = {
    "AdditiveClustering": "similarity",
    "CRPMixture": "cluster",
    "HiddenCauses": "causes",
    "HierarchicalLDA": "topics",
    "LDA": "topics",
    "LatentFeatures": "features",
    "StreamingFeatures": "stream",
    "StreamingMixture": "stream",
}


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
    baskets: Baskets = False,
    embeddings: Embeddings = None,
    quiet: Quiet = False,
) -> None:
    """Apply a saved model to new rows.

    Columns are matched by name. It writes CSV, with a line for each row.
    """
    from latentia.cli.saved import check_new_file, open_fitted
    from latentia.data.readers.documents import read_documents
    from latentia.report.answer import answer_for
    from latentia.report.exports import csv_text, plain, table_csv
    from latentia.report.names import named_predictions

    if out is not None:
        check_new_file(out)
    if quiet:
        ignore_reading_notices()
    fitted = open_fitted(model)
    result = fitted.result()
    if embeddings is not None and result.model != "HierarchicalLDA":
        cause = "--embeddings is only for a tree of topics."
        raise InputError(cause, code="bad_option", option="embeddings")
    try:
        if baskets:
            data = reading.read(file, baskets=True)
        elif result.model.endswith("LDA"):
            data = read_documents(file, embeddings=embeddings, **reading.options())
        elif result.model == "AdditiveClustering":  # its rows are pairs of items
            data = reading.read(file)
        else:
            data = _read_for(result, file, reading, quiet)
        table = predictions(fitted, data)
    except InputError as error:
        raise error.in_file(source_name(file)) from None
    table = named_predictions(table, answer_for(result).part_noun(), result.part_names)
    table = _identified(table, data, result.schema).set_axis(_row_labels(data, len(table)))
    if json:
        text = "".join(json_format.dumps(row) + "\n" for row in plain(table))
    else:
        text = csv_text(table)
    if out is None:
        sys.stdout.write(printable(text))  # even a pipe may end at a terminal
        return
    with replacing(out) as output:
        output.write(text.encode() if json else table_csv(table))


def predictions(model: Any, X: Any) -> Any:
    """A data frame with a line for each row of X."""
    return import_module(f"latentia.cli.{VERB_OF_MODEL[type(model).__name__]}").predictions(
        model, X
    )


def _read_for(result: Any, file: str, reading: Reading, quiet: bool) -> Any:
    """A few rows may not show a column's kind, as "F" alone could be false. The schema does."""
    from latentia.data.column_kinds import CATEGORY, YES_NO
    from latentia.data.readers.reader import read_with

    schema: Schema = result.schema
    label = getattr(getattr(result, "row_names", None), "name", None)  # of the fitted rows' names
    label = None if reading.row_names or label in schema.names else label

    def position(name: str) -> int:
        return int(schema.positions([name], loosely=True)[0])

    def expected(name: str) -> str | None:
        levels = schema.levels.get(j := position(name), ())
        is_worded = str in map(type, levels) and schema.kinds[j] == CATEGORY
        return "text" if name == label else "words" if is_worded else None

    def may_be_sign(name: str) -> bool:
        """A model that tells yes/no columns from numbers knows that an empty age is no 0."""
        j = position(name)
        return j < 0 or schema.kinds[j] == YES_NO or YES_NO not in schema.kinds

    known: dict[str, Any] = {"expected": expected, "may_be_sign": may_be_sign}
    data = read_with(file, Settings(name=source_name(file), **known, **reading.options()))
    if label in getattr(data, "columns", ()):
        data = data.set_index(label)
    if schema.is_named and hasattr(data, "columns"):
        found = schema.locate(data, "the model")
        if not quiet and (unused := data.columns[found < 0].tolist()):
            tell(f"Not used by the model: {list_names(unused)}.")
    return data


def _identified(table: "DataFrame", data: object, schema: "Schema") -> "DataFrame":
    """With the new rows' cells in the columns that the fit left out as identifiers."""
    import pandas as pd

    has_identifiers = schema.is_named and "identifier" in schema.left_out.values()
    if not has_identifiers or not isinstance(data, pd.DataFrame) or len(data) != len(table):
        return table
    reasons = [schema.left_out.get(j) for j in schema.locate(data, "the model").tolist()]
    cells = data.loc[:, [reason == "identifier" for reason in reasons]].set_axis(table.index)
    clashes = {name: f"{name} (data)" for name in ("row", *table)}
    return pd.concat([table, cells.rename(columns=clashes)], axis=1)


def _row_labels(data: Any, n_rows: int) -> Any:
    import pandas as pd

    names = data.index if hasattr(data, "columns") else getattr(data, "names", None)
    if names is None or isinstance(names, pd.RangeIndex) or len(names) != n_rows:
        return pd.RangeIndex(1, n_rows + 1, name="row")
    return pd.Index(names, name=getattr(names, "name", None) or "row")
