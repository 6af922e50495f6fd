"""What the verbs that start from a saved model share."""

import os
from pathlib import Path
from typing import Any

from latentia.cli.output_folder import MODEL, check_writable
from latentia.core.messages import InputError
from latentia.loading import load


def model_path(path: Path) -> Path:
    """A folder that --out wrote stands for its model."""
    return path / MODEL if path.is_dir() else path


def open_fitted(path: Path) -> Any:
    model = load(model_path(path))
    if not model.__sklearn_is_fitted__():
        raise InputError(
            f"{path} holds a run that has not ended. Finish it with --resume.",
            code="unfinished_run",
        )
    return model


def check_new_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(
            f"--out needs the name of a file here, and {path} is a folder.", code="bad_out"
        )
    if path.is_file() or (os.path.lexists(path) and not path.exists()):
        raise InputError(
            f"{path} exists, and may not be Latentia's to replace. Choose another.",
            code="foreign_file",
        )
    if not path.parent.is_dir():
        raise InputError(f"--out {path}: there is no folder {path.parent}.", code="bad_out")
    if not path.exists():
        check_writable(path.parent)
