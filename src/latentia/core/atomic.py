"""Write a file so that a kill or a full disk leaves the earlier one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from latentia.core.messages import warn

UNFINISHED = ".latentia-unfinished-"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once all of it is on the disk."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # a device or a pipe must not be replaced
        with given.open("wb") as device:
            yield device
        return
    target = given.resolve()
    draft = target.with_name(UNFINISHED + secrets.token_hex(6))
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def going_on_without(checkpoint: str | os.PathLike[str]) -> Iterator[None]:
    """A checkpoint that cannot be written is worth a warning, and not the run that it protects."""
    try:
        yield
    except OSError as error:
        warn(
            f"The checkpoint {checkpoint} could not be written: {error.strerror}. The run goes on, "
            "and will try again. Make room before it ends.",
            code="no_checkpoint",
        )
