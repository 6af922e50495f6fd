"""What every estimator can do, whether it runs chains or particles."""

from importlib import import_module
from os import PathLike
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import tell


def load_service(module: str) -> Any:
    """Files and reports lie above the models, and are loaded only when a user asks for one."""
    return import_module(f"latentia.{module}")


class Model(BaseEstimator):
    """Subclasses are keyword-only dataclasses whose fields are their options.

    Every attribute that fitting sets goes into the model file, so it must be plain data (numbers,
    text, lists, dicts, arrays, sparse matrices, data frames, generators) or a `record`.
    """

    verbose: bool
    notices_: list[str]

    def _notify(self, notice: str) -> None:
        """Tell the user of a choice made for them. Reports repeat it."""
        self.notices_.append(notice)
        if self.verbose:
            tell(notice)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `latentia.load` opens."""
        check_is_fitted(self)
        load_service("io.model_file").save(self, path)

    def report(self, path: str | PathLike[str]) -> None:
        """Write the answer as one HTML file that works offline."""
        check_is_fitted(self)
        load_service("report.page").write_report(self, path)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if self.__sklearn_is_fitted__():
            bundle["text/html"] = load_service("report.page").notebook_html(self)
        return bundle

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError
