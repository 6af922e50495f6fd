"""From a model file to an estimator."""

import os
from typing import Any

import latentia
from latentia.models.base import Model
from latentia.store import model_file


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file. No code in it is run.

    Parameters
    ----------
    path : str or path-like
        A file that was written by an estimator's `save`, by `--out` on the command line, or as a
        checkpoint.

    Returns
    -------
    estimator
        The model, of the class that was saved. Call `resume()` on a checkpoint to finish its run.

    Raises
    ------
    InputError
        If the file is damaged, or comes from a later release that this one cannot read.
    """
    name, document = model_file.read(path)
    estimator = getattr(latentia, name, None)
    if not (isinstance(estimator, type) and issubclass(estimator, Model)):
        raise model_file.from_the_future(os.fspath(path), name)
    try:
        model: Any = estimator._from_document(document)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise model_file.damaged(os.fspath(path), error) from error
    if getattr(model, "checkpoint", None) is not None:
        # A file from elsewhere must not choose where this machine writes.
        model.checkpoint = None if model.__sklearn_is_fitted__() else path
    return model
