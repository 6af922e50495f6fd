"""latentia report"""

from pathlib import Path
from typing import Annotated

import typer

from latentia.cli.options import ModelFile, Quiet
from latentia.cli.output_folder import REPORT, is_report
from latentia.core.atomic import replacing
from latentia.core.messages import tell


def report(
    model: ModelFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A file or a folder. Default: report.html beside MODEL."),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Draw a saved model's report again."""
    from latentia.cli.saved import check_new_file, model_path, open_fitted
    from latentia.report.answer import answer_for
    from latentia.report.page import page_html

    out = out or model_path(model).parent
    fitted = open_fitted(model)
    if not out.suffix and not out.exists():
        out.mkdir(parents=True)
    path = out / REPORT if out.is_dir() else out
    if not is_report(path):
        check_new_file(path)
    html = page_html(answer_for(fitted.result()))
    with replacing(path) as file:
        file.write(html)
    if not quiet:
        tell(f"Wrote {path}.")
