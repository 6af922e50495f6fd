"""What every question shares: a file in, a fit that can be resumed, and the answer out."""

import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer

from latentia.cli.findings import Related
from latentia.cli.options import Quiet, ignore_reading_notices
from latentia.cli.output_folder import CHECKPOINT, MODEL, REPORT, RESULT, OutputFolder
from latentia.core.messages import InputError, tell
from latentia.core.progress import busy
from latentia.data.readers.sources import source_name

if TYPE_CHECKING:
    from pandas import DataFrame

    from latentia.data.schema import Schema
    from latentia.models.base import Model
    from latentia.report.answer import Answer

# These may differ when a run is resumed, for the draws do not depend on them.
_CIRCUMSTANCES = ("n_jobs", "max_time", "verbose", "checkpoint", "scheduler")


@dataclass
class Job:
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", show_default=False, help="The data; - reads a pipe."),
    ] = ""
    example: Annotated[bool, typer.Option("--example", help="Use built-in data.")] = False
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the report, tables, result and model here."),
    ] = None
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Keep your rows out of the report and the model.")
    ] = False
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="The same seed gives the same answer.")
    ] = 0
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False
    quiet: Quiet = False
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run that was cut short in --out.")
    ] = False

    def __post_init__(self) -> None:
        if self.file and self.example:
            raise InputError("Give a file or --example, not both.", code="usage")
        if not self.file and not self.example:
            raise InputError("Give a file, - to read a pipe, or --example.", code="usage")
        if self.resume and self.out is None:
            raise InputError(
                "--resume needs the --out folder of the run to go on with.", code="usage"
            )
        if self.no_data and self.out is None:
            raise InputError(
                "--no-data is about the files of --out, so it needs one.", code="usage"
            )
        self._folder = None if self.out is None else OutputFolder(self.out)
        self._origin: dict[str, str] = {}
        self._extends_results = False  # whether those in the folder are this run's so far
        self._reading = ExitStack()
        if self.quiet:
            ignore_reading_notices()

    def __enter__(self) -> Self:
        """The verb reads its file next, and then calls `run` or `earlier`."""
        with ExitStack() as stack:
            if self._folder is not None:
                stack.callback(self._folder.release)
                self._folder.claim()
            stack.enter_context(self._reading)
            self._reading.enter_context(busy("Reading", not self.quiet and self.file != "-"))
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @property
    def name(self) -> str:
        return "the example" if self.example else source_name(self.file)

    @property
    def checkpoint(self) -> Path | None:
        return None if self._folder is None else self._folder.path / CHECKPOINT

    def run(
        self,
        model: Any,
        data: Any,
        *,
        related: Related | None = None,
        amend: Callable[[Any, Any], Any] | None = None,
        **fit_options: Any,
    ) -> None:
        """Fit the model, or finish an earlier fit, and give the answer.

        `related` columns add their findings, and `amend(model, result)` gives the result to show.
        """
        from sklearn.exceptions import ConvergenceWarning

        model.set_params(random_state=self.seed, verbose=not self.quiet, checkpoint=self.checkpoint)
        earlier = self.earlier(model, (data, fit_options) if fit_options else data)
        if not self.json:  # the printed answer says so itself
            warnings.filterwarnings("ignore", category=ConvergenceWarning)
        try:
            model = model.fit(data, **fit_options) if earlier is None else earlier.resume()
        except InputError as error:
            self.abandon()
            raise error.in_file(self.name) from None
        model.set_params(checkpoint=None, scheduler=None, max_time=None, verbose=True)
        result = plain = model.result()
        if related is not None:
            result = replace(result, **related.findings(model))
        result = amend(model, result) if amend else result
        added = {
            name: value for name, value in vars(result).items() if value is not vars(plain)[name]
        }
        is_cut = model.diagnostics_["stopped_by"] == "interrupt"
        self.finish(model, added, _identifiers(data, plain.schema), is_cut=is_cut)
        if is_cut:
            raise KeyboardInterrupt

    def abandon(self) -> None:
        """Leave no trace in the folder of a run that was refused."""
        if self._folder is not None:
            self._folder.abandon()

    def earlier(self, model: Any, data: Any = None) -> Any:
        """Under --resume, the saved run of the same data and options, if there is one."""
        self._reading.close()
        if self._folder is None:
            return None
        self._folder.claim()
        from joblib import hash as digest

        from latentia.loading import load

        options = model.get_params(deep=False)
        circumstances = {name: options.pop(name) for name in _CIRCUMSTANCES if name in options}
        self._origin = {"question": type(model).__name__, "data": digest(_contents(data))}
        self._origin |= {name: digest(value) for name, value in options.items()}
        # To forget --resume must not cost a long run, and the answer is the same either way.
        repeated = data is not None and self._folder.has_checkpoint_of(self._origin)
        saved = self._folder.saved_run(self._origin) if self.resume or repeated else None
        try:
            earlier = saved and load(saved).set_params(**circumstances)
        except InputError as error:
            if self.resume:
                advice = " Leave out --resume to start again."
                raise InputError(error.message, advice, code=error.code, **error.fields) from None
            earlier = saved = None
        if saved is None:
            self._folder.refuse_to_replace_a_stream()
        if repeated and earlier is not None:
            self.tell(f"Going on with the unfinished run in {self.out}.")
        if self.resume and saved is None:
            self.tell(f"{self.out} holds no saved run, so this one starts from the beginning.")
        elif saved is None and self._folder.has_checkpoint():
            tell(f"This run takes the place of the unfinished one in {self.out}.")
        self._extends_results = saved is not None and (saved.name == MODEL or data is None)
        self._folder.begin(self._origin, keep_checkpoint=saved is not None)
        return earlier

    def finish(
        self,
        model: "Model",
        added: Mapping[str, object] | None = None,
        identifiers: "DataFrame | None" = None,
        *,
        is_cut: bool = False,
        stderr: bool = False,
    ) -> None:
        """Print the answer, and write the folder even if no one is reading any more.

        `added` has further fields of the result. `identifiers` reach only the terminal and the
        tables of rows. A run that `is_cut` short does not replace another's results.
        """
        from latentia.cli.terminal import print_answer
        from latentia.report.exports import result_json

        answer = _answer(model, added)
        identified = answer if identifiers is None else _answer(model, added, identifiers)
        try:
            if self.json:
                print(result_json(answer, compact=stderr), flush=True)
            elif not (stderr and self.quiet):
                print_answer(identified, sys.stderr if stderr else sys.stdout)
        finally:
            if (folder := self._folder) is not None:
                if is_cut and folder.has_results() and not self._extends_results:
                    model.save(folder.path / CHECKPOINT)
                    tell(f"The results in {self.out} are kept. --resume goes on with this run.")
                else:
                    self._write(folder, model, added, answer, identified)

    def _write(
        self,
        folder: OutputFolder,
        model: "Model",
        added: Mapping[str, object] | None,
        answer: "Answer",
        identified: "Answer",
    ) -> None:
        from latentia.loading import load
        from latentia.report.exports import result_json, table_csv
        from latentia.report.page import all_tables, page_html

        source = None if self.example else Path(self.name).name
        with busy("Writing", not self.quiet), folder.publishing(self._origin) as draft:
            model.save(draft / MODEL, data=not self.no_data)
            if self.no_data:  # so the report can show nothing that the model's file lacks
                answer = _answer(load(draft / MODEL), added)
            tables = {
                f"{table.name}.csv": table for table in all_tables(identified) if table.in_file
            }
            files = {
                RESULT: (result_json(answer) + "\n").encode(),
                REPORT: page_html(answer, source, with_rows=not self.no_data),
                **{name: table_csv(table.frame) for name, table in tables.items()},
                **answer.files(),
            }
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
        holding = [name for name, table in tables.items() if table.holds_rows]
        holding += [] if self.no_data else [RESULT, REPORT, MODEL]
        self.tell(
            f"Wrote {folder.path / REPORT}, with the tables and the model beside it. "
            f"Rows of the data are in {', '.join(holding) or 'none of them'}."
            + " --no-data keeps them out of the last three."
            * (not self.no_data)
        )

    def tell(self, notice: str) -> None:
        if not self.quiet:
            tell(notice)


def _answer(
    model: "Model", added: Mapping[str, object] | None, identifiers: "DataFrame | None" = None
) -> "Answer":
    from latentia.report.answer import answer_for

    fields = {**(added or {}), "identifiers": identifiers}
    return answer_for(replace(model.result(), **fields))  # type: ignore[arg-type]


def _identifiers(data: object, schema: "Schema") -> "DataFrame | None":
    """The columns that were left out as identifiers. No model keeps them."""
    import pandas as pd

    found = sorted(j for j, reason in schema.left_out.items() if reason == "identifier")
    if not found or not isinstance(data, pd.DataFrame):
        return None
    return data[[schema.names[j] for j in found]]


def _contents(data: Any) -> Any:
    """Data that stay on the disk are known by their files' names, sizes and dates."""
    if not isinstance(data, str | Path):
        return data
    files = [(path, path.stat()) for path in sorted(Path(data).rglob("*")) if path.is_file()]
    return [(path.relative_to(data), stat.st_size, stat.st_mtime_ns) for path, stat in files]
