"""The disk cache of compiled kernels.

Numba's own goes by one file's date, so it misses an edit to a callee in another file. Here a
kernel is filed under a hash of its bytecode and of all that it refers to, at any remove. Editing
anything else, such as a message or a comment, compiles nothing again.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from latentia.core.atomic import replacing

_CHECKSUM_BYTES = 32
_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def cache_folder() -> Path:
    return Path(os.environ.get("LATENTIA_CACHE_DIR") or platformdirs.user_cache_dir("latentia"))


@cache
def _toolchain() -> str:
    """What every kernel depends on without naming it, such as the vector type's operators."""
    names = ["compiled", "linking", "prefetch", "references", "simd", "switch"]
    sources = [Path(__file__).with_name(f"{name}.py") for name in names]
    settings = [str(getattr(numba.config, name)) for name in _SETTINGS]
    parts = [sys.version, numba.__version__, np.__version__, *settings]
    parts += [path.read_text(encoding="utf-8") for path in sources]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _function_facts(function: FunctionType, seen: set[int]) -> Iterator[Any]:
    yield function.__module__, function.__qualname__
    for code in _code_objects(function.__code__):
        yield code.co_code, code.co_names, code.co_argcount
        for constant in code.co_consts:
            if not isinstance(constant, CodeType):
                is_docstring = constant is not None and constant is function.__doc__
                yield from _facts("" if is_docstring else constant, seen)
        scopes = [function.__globals__]
        for scope in scopes:  # a name may be an attribute of one of our modules
            for value in (scope[name] for name in code.co_names if name in scope):
                if not isinstance(value, ModuleType):
                    yield from _facts(value, seen)
                elif not value.__name__.startswith("latentia"):
                    yield value.__name__
                elif not any(vars(value) is other for other in scopes):
                    scopes.append(vars(value))
    yield from _facts(function.__defaults__, seen)
    yield from _facts([cell.cell_contents for cell in function.__closure__ or ()], seen)


def _facts(value: Any, seen: set[int]) -> Iterator[Any]:
    """All that compiled code could take from this value. `seen` has the functions visited."""
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        yield from _facts([value.py_func, sorted(value.targetoptions.items())], seen)
    elif hasattr(value, "bodies"):  # an operation: its bodies go with the classes that choose them
        yield value.__module__, value.__qualname__
    elif isinstance(value, FunctionType) and not value.__module__.startswith(("numpy", "numba")):
        if id(value) not in seen:
            seen.add(id(value))
            yield from _function_facts(value, seen)
    elif isinstance(value, type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
        if id(value) not in seen:
            seen.add(id(value))
            yield from _facts(getattr(value, "_field_defaults", {}), seen)
            yield from _facts(getattr(value, "operation_bodies", ()), seen)
    elif isinstance(value, numba.types.Type):
        yield str(value)
        yield from _facts([getattr(value, a, None) for a in ("instance_class", "types")], seen)
    elif isinstance(value, tuple | list | dict):
        yield from _facts(type(value), seen)
        for item in value.items() if isinstance(value, dict) else value:
            yield from _facts(item, seen)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, int | float | complex | str | bytes | np.generic | None):
        yield value
    else:
        yield getattr(value, "__name__", type(value).__name__)


def kernel_digest(compiled: Any, signature: Any = ()) -> str:
    facts = [_toolchain(), *_facts([compiled, signature], set())]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


class KernelCache(caching.NullCache):
    """One file for each kernel, signature and processor. A damaged one is compiled again."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    def _path(self, signature: Any, codegen: Any) -> Path:
        digest = kernel_digest(self._compiled, (signature, codegen.magic_tuple()))
        return cache_folder() / f"{self._compiled.__name__}-{digest}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(context)  # the rest of `context.refresh` is slow, and only for compiling
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        path, payload = self._path(signature, result.codegen), serialize.dumps(result._reduce())
        with suppress(OSError):  # with nowhere to write, each process compiles for itself
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
