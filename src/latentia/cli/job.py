"""What every question shares: a file in, a fit that can be resumed, and the answer out."""

import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import typer

from latentia.cli.options import Quiet, ignore_reading_notices
from latentia.cli.output_folder import CHECKPOINT, MODEL, REPORT, RESULT, OutputFolder
from latentia.core.messages import InputError, tell
from latentia.core.progress import busy
from latentia.data.readers.sources import source_name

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
        self._folder = None if self.out is None else OutputFolder(self.out)
        self._origin: dict[str, str] = {}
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
        described: Any = None,
        amend: Callable[[Any, Any], Any] | None = None,
        **fit_options: Any,
    ) -> None:
        """Fit the model, or finish an earlier fit, and give the answer.

        `described` goes to the model's `describe`. `amend(model, result)` gives the result to show.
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
        result = model.result()
        if described is not None:
            result = replace(result, description=model.describe(described))
        self.finish(model, amend(model, result) if amend else result)
        if model.diagnostics_["stopped_by"] == "interrupt":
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
        if repeated and earlier is not None:
            self.tell(f"Going on with the unfinished run in {self.out}.")
        if self.resume and saved is None:
            self.tell(f"{self.out} holds no saved run, so this one starts from the beginning.")
        elif saved is None and self._folder.has_checkpoint():
            tell(f"This run takes the place of the unfinished one in {self.out}.")
        self._folder.begin(self._origin, keep_checkpoint=saved is not None)
        return earlier

    def finish(self, model: Any, result: Any = None, *, stderr: bool = False) -> None:
        """Print the answer, and write the folder even if no one is reading any more."""
        from latentia.cli.terminal import print_answer
        from latentia.report.answer import answer_for
        from latentia.report.exports import result_json

        answer = answer_for(result or model.result())
        try:
            if self.json:
                print(result_json(answer, compact=stderr), flush=True)
            elif not (stderr and self.quiet):
                print_answer(answer, sys.stderr if stderr else sys.stdout)
        finally:
            if self._folder is not None:
                self._write(model, answer, self._folder)

    def _write(self, model: Any, answer: Any, folder: OutputFolder) -> None:
        from latentia.report.exports import result_json, table_csv
        from latentia.report.page import all_tables, page_html

        with busy("Writing", not self.quiet), folder.publishing(self._origin) as draft:
            model.save(draft / MODEL)
            files = {
                RESULT: (result_json(answer) + "\n").encode(),
                REPORT: page_html(answer, None if self.example else Path(self.name).name),
                **{f"{table.name}.csv": table_csv(table.frame) for table in all_tables(answer)},
                **answer.files(),
            }
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
        self.tell(f"Wrote {folder.path / REPORT}, with the tables and the model beside it.")

    def tell(self, notice: str) -> None:
        if not self.quiet:
            tell(notice)


def _contents(data: Any) -> Any:
    """Data that stay on the disk are known by their files' names, sizes and dates."""
    if not isinstance(data, str | Path):
        return data
    files = [(path, path.stat()) for path in sorted(Path(data).rglob("*")) if path.is_file()]
    return [(path.relative_to(data), stat.st_size, stat.st_mtime_ns) for path, stat in files]
