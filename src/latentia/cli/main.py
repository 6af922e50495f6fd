"""The entry point: finds the verb, runs it, and turns what goes wrong into a message."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from latentia import __version__
from latentia.cli.options import BARE, spread_groups
from latentia.cli.wording import as_flag
from latentia.core.messages import InputError, Message, option_wording, tell, worded

VERBS = {
    "cluster": "cluster",
    "topics": "topics",
    "features": "features",
    "causes": "causes",
    "similarity": "similarity",
    "stream": "stream",
    "predict": "predict",
    "report": "redraw",
    "compile": "compiling",
}
FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"latentia {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find the structure in data when nobody knows how much of it there is.

    Each question takes a file, or --example. Try: latentia cluster --example
    """


class _Verb(TyperCommand):
    """Its help offers no value after a flag, where Typer's would show <bool>."""

    def get_params(self, ctx: typer.Context) -> list:  # type: ignore[override]
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Verbs(TyperGroup, _Verb):  # type: ignore[misc]
    """The same for the program's own flags."""


def build(verbs: Sequence[str] = tuple(VERBS)) -> Any:
    app = typer.Typer(
        cls=_Verbs,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        rich_markup_mode="markdown",
    )
    app.callback()(_root)
    for name in verbs:
        verb = getattr(import_module(f"latentia.cli.{VERBS[name]}"), name)
        app.command(name, cls=_Verb)(spread_groups(verb))
    return typer.main.get_command(app)


def flags_of(root: Any, verb: str) -> set[str]:
    """`root` is from `build`."""
    options = getattr(root.commands.get(verb), "params", [])
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def _may_be_encoder(argument: str) -> bool:
    """Not if it is another option, or the file or folder of documents."""
    marks = (os.path.join(argument, name) for name in ("config.json", "modules.json"))
    if argument.startswith("-"):
        return False
    return not os.path.exists(argument) or any(map(os.path.isfile, marks))


def _fill_bare_options(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, as in --flat [K]."""
    filled = []
    for argument, after in zip(arguments, [*arguments[1:], "-"], strict=True):
        if argument == "--flat" and not after.isdecimal():
            argument = f"--flat={BARE}"
        elif argument == "--embed" and not _may_be_encoder(after):
            argument = "--embed=auto"
        filled.append(argument)
    return filled


def _said(warning: Any) -> str:
    first = next(iter(getattr(warning, "args", ())), None)
    return first if isinstance(first, Message) else str(warning)


@contextmanager
def speaking_plainly(flags: set[str]) -> Iterator[None]:
    """Notices and warnings become sentences on standard error that name this verb's options."""
    token = option_wording.set(partial(as_flag, flags=flags))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(_said(message))
            yield
    finally:
        option_wording.reset(token)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if argv is None:
        # Searching the imported packages for garbage would take a quarter of a short run.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    root = build([arguments[0]] if arguments[0] in VERBS else list(VERBS))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a label that the terminal cannot show is no error
            stream.reconfigure(errors="backslashreplace")
    with speaking_plainly(flags_of(root, arguments[0])):
        try:
            try:
                root.main(_fill_bare_options(arguments), prog_name="latentia")
            finally:
                sys.stdout.flush()
        except SystemExit as ending:
            return int(ending.code or 0)
        except InputError as error:
            tell(f"Error: {worded(error.message)}")
            return BAD_INPUT
        except BrokenPipeError:  # as after `| head`; Python would complain again on leaving
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return FAILED
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            tell(f"Error: {place}{error.strerror or error}.")
            return FAILED
        except MemoryError:
            tell("Error: this machine ran out of memory. Try fewer rows, columns or chains.")
            return FAILED
        except KeyboardInterrupt:
            if argv is None:  # a process of its own, which need not wait for threads in mid-sweep
                os._exit(INTERRUPTED)
            return INTERRUPTED
    return 0
