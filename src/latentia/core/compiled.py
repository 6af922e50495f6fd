"""The one wrapper around Numba, with a disk cache that notices edits in other files."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import platformdirs
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).resolve().parents[2]
_IMPORT = re.compile(r"^from (latentia[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _imported_files(source: Path) -> frozenset[Path]:
    found: set[Path] = set()
    for module, names in _IMPORT.findall(source.read_text(encoding="utf-8")):
        stem = _SOURCE_ROOT.joinpath(*module.split("."))
        found |= {stem.with_suffix(".py"), stem / "__init__.py"}
        found |= {stem / f"{name}.py" for name in re.findall(r"\w+", names)}
    return frozenset(path for path in found if path.is_file())


@cache
def source_digest(source: Path) -> str:
    """A hash of a file and of every file of the package that it imports, at any remove."""
    reached, frontier = {source}, {source}
    while frontier:
        frontier = {path for file in frontier for path in _imported_files(file)} - reached
        reached |= frontier
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(reached))).hexdigest()[:16]


def _cache_on_disk(compiled: Any, source: Path) -> None:
    root = os.environ.get("LATENTIA_CACHE_DIR") or platformdirs.user_cache_dir("latentia")
    usual = numba.config.CACHE_DIR
    try:
        folder = Path(root) / source_digest(source)
        folder.mkdir(parents=True, exist_ok=True)
        # Numba would fall back on a folder beside the source, which misses edits elsewhere.
        if os.access(folder, os.W_OK):
            numba.config.CACHE_DIR = str(folder)
            compiled.enable_caching()
    except OSError:
        pass  # With nowhere to write, each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = usual


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, allocates: bool = ..., vectorise: bool = ..., inline: bool = ...
) -> Callable[[F], F]: ...
def kernel(
    function: Any = None,
    /,
    *,
    allocates: bool = True,
    vectorise: bool = False,
    inline: bool = False,
) -> Any:
    """Compile a function, without the GIL and with NumPy's rules for division by zero.

    `allocates=False` promises that it neither makes nor returns an array, nor assigns one array
    to a slice of another. Reference counting, which can cost more than a short function's
    arithmetic, is then left out. `vectorise=True` lets sums be reordered; tests for NaN and
    infinity keep their meaning. `inline=True` copies the body into its callers.
    """
    if function is None:
        return partial(kernel, allocates=allocates, vectorise=vectorise, inline=inline)
    if numba.config.DISABLE_JIT:
        return function
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        _nrt=allocates,
        forceinline=inline,
        fastmath={"reassoc", "contract", "nsz", "arcp"} if vectorise else False,
    )
    _cache_on_disk(compiled, Path(function.__code__.co_filename).resolve())
    return compiled


def subroutine(function: F) -> F:
    """A part of a kernel that does not allocate. It is compiled, and cached, within its callers."""
    return cast(F, numba.extending.register_jitable(_nrt=False, error_model="numpy")(function))


def operation(declaration: F) -> F:
    """Declare a function whose body is chosen by the NamedTuple class of its first argument.

    Arguments are positional, and the result is a scalar or None. Give it bodies with `implements`.
    A caller that does not import those bodies must be a `subroutine`, or its cache would miss
    their edits.
    """
    bodies: dict[type, Callable[..., Any]] = {}

    @wraps(declaration)
    def dispatch(subject: Any, *arguments: Any) -> Any:
        return bodies[type(subject)](subject, *arguments)

    def choose(subject: Any, *arguments: Any) -> Any:
        body = bodies.get(getattr(subject, "instance_class", type(None)))
        if body is None:
            return None
        return lambda subject, *arguments: body(subject, *arguments)

    options = {"_nrt": False, "forceinline": True}
    numba.extending.overload(dispatch, jit_options=options, strict=False)(choose)
    dispatch.bodies = bodies  # type: ignore[attr-defined]
    return cast(F, dispatch)


def implements(declared: Any, *classes: type) -> Callable[[F], F]:
    """Make a kernel the body of an `operation` for these classes."""

    def register(body: F) -> F:
        declared.bodies.update(dict.fromkeys(classes, body))
        return body

    return register


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not _CompileNotice.said:
            _CompileNotice.said = True
            print("Compiling the sampler. Later runs start at once.", file=sys.stderr, flush=True)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announcing_compilation(enabled: bool) -> Iterator[None]:
    """Say once, on standard error, if a kernel has to be compiled rather than loaded."""
    if not enabled:
        yield
        return
    with event.install_listener("numba:compile", _CompileNotice()):
        yield
