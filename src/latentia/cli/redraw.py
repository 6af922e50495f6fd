"""latentia report"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latentia.cli.options import ModelFile, Quiet
from latentia.cli.output_folder import MODEL, REPORT, RESULT, OutputFolder, is_report, is_unchanged
from latentia.core.atomic import replacing
from latentia.core.messages import InputError, tell

if TYPE_CHECKING:
    from latentia.models.base import Model
    from latentia.results.base import Result


def report(
    model: ModelFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A file or a folder. Default: report.html beside MODEL."),
    ] = None,
    names: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Your names for the parts, as lines like 0,owls. MODEL keeps them."
        ),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Draw a saved model's report again."""
    from latentia.cli.main import build, flags_of, speaking_plainly
    from latentia.cli.names_file import read_names
    from latentia.cli.predict import VERB_OF_MODEL
    from latentia.cli.saved import check_new_file, model_path, open_fitted
    from latentia.report.answer import answer_for
    from latentia.report.page import page_html

    saved, fitted = model_path(model), open_fitted(model)
    if names is not None:
        try:
            fitted.name_parts(read_names(names))
        except InputError as error:
            raise error.in_file(names) from None
    out = out or saved.parent
    if not out.suffix and not out.exists():
        out.mkdir(parents=True)
    path = out / REPORT if out.is_dir() else out
    if not is_report(path):
        check_new_file(path)
    result = _with_findings(fitted, saved)
    verb = VERB_OF_MODEL.get(result.model, "report")
    with speaking_plainly(flags_of(build([verb]), verb)):  # advice is about the verb that fits
        html = page_html(answer_for(result))
    if names is not None:
        _save_again(fitted, saved)
    with replacing(path) as file:
        file.write(html)
    if not quiet:
        tell(f"Wrote {path}." + f" The names are kept in {saved}." * (names is not None))


def _is_in_out_folder(saved: Path) -> bool:
    return saved.name == MODEL and is_unchanged(saved)


def _save_again(fitted: "Model", saved: Path) -> None:
    if _is_in_out_folder(saved):
        OutputFolder(saved.parent).amend(MODEL, fitted.save)
    else:
        fitted.save(saved)


def _with_findings(fitted: Any, saved: Path) -> "Result":
    """The result, with what --describe and the like added to the run that wrote this folder."""
    import pandas as pd

    from latentia.cli.topics import with_groups
    from latentia.results.topics import TextResult

    result = fitted.result()
    if not (_is_in_out_folder(saved) and is_unchanged(saved.with_name(RESULT))):
        return result
    earlier = json.loads(saved.with_name(RESULT).read_bytes())
    found = {
        name: pd.DataFrame(earlier[name]).fillna(float("nan"))
        for name in ("description", "effects", "comparison")
        if earlier.get(name)
    }
    if "effects" in found:
        found["effects"].attrs["baselines"] = earlier.get("baselines", {})
    if isinstance(result, TextResult) and "groups" in earlier:
        result = with_groups(len(earlier["groups"]), fitted, result)
    return replace(result, **found)
