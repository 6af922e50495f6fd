"""What every estimator can do, whether it runs chains or particles."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from inspect import signature
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import latentia
from latentia.core.messages import InputError, Message, list_names, tell, warn
from latentia.core.options import as_generator
from latentia.data.schema import Schema
from latentia.inference.posterior import Posterior
from latentia.results.base import Result
from latentia.store import model_file
from latentia.store.model_file import Document


class Model(BaseEstimator):
    """Subclasses are keyword-only dataclasses whose fields are their options."""

    verbose: bool
    notices_: list[Message]
    posterior_: Posterior
    _schema: Schema
    _has_data: bool
    _sampling_rng: Generator  # follows from `random_state`, and goes on from call to call

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def result(self) -> Result:
        """Gather all that reports, tables and JSON are made from.

        Returns
        -------
        Result
            A record with the fields `model`, `options`, `summary`, `posterior`, `notices` and
            `diagnostics`. Its other fields may change between releases.
        """
        raise NotImplementedError

    @property
    def part_names_(self) -> dict[int, str]:
        """The names that `name_parts` gave, by the parts' numbers."""
        check_is_fitted(self)
        return dict(getattr(self, "_part_names", {}))

    def name_parts(self, names: Mapping[int, str] | Sequence[str]) -> Self:
        """Give the clusters, topics, features or causes your own names.

        Reports, figures and `latentia predict` show them, and a saved model keeps them. If a
        mixture keeps groups, the names are the groups'.

        Parameters
        ----------
        names : dict from int to str, or list of str
            The keys are the parts' numbers in `summary()`, and a list goes in the order of that
            table. Parts may be left out.

        Returns
        -------
        self
            The model, whose `part_names_` now holds these names and no others.
        """
        check_is_fitted(self)
        parts = self._nameable_parts()
        if isinstance(names, list | tuple) and len(names) <= len(parts):
            names = dict(zip(parts, names, strict=False))
        if not isinstance(names, Mapping):
            cause = f"The names must be a dict by number, or a list of at most {len(parts):,}."
            raise InputError(cause, code="bad_names")
        for part, name in names.items():
            if part not in parts:
                known = list_names(parts.tolist(), 12) or "none"
                cause = f"There is no {parts.name} {part!r} to name. There are: {known}."
                raise InputError(cause, code="bad_names")
            if not isinstance(name, str) or not name.strip():
                cause = f"The name of {parts.name} {part} must be some text, and not {name!r}."
                raise InputError(cause, code="bad_names")
        self._part_names = {int(part): " ".join(name.split()) for part, name in names.items()}
        return self

    def _nameable_parts(self) -> pd.Index:
        return self.summary().index

    def _forget_part_names(self) -> None:
        """For when the parts are numbered afresh: a name on the wrong part is worse than none."""
        if getattr(self, "_part_names", None):
            self._part_names = {}
            text = "The parts have new numbers, so their names were dropped. Call name_parts again."
            warn(text, code="names_dropped")

    def save(self, path: str | PathLike[str], *, data: bool = True) -> None:
        """Write the fitted model to one file, which `latentia.load` opens.

        A file cannot hold a function. If an option is one, there is a warning, and you must give it
        again with `set_params` after loading.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced.
        data : bool, default=True
            Whether the file holds the fitted rows. Without them the model predicts and reports, but
            cannot resume or learn more.
        """
        check_is_fitted(self)
        model_file.write(path, self._public_name(), self._document(data))

    def report(
        self,
        path: str | PathLike[str],
        *,
        description: pd.DataFrame | None = None,
        effects: pd.DataFrame | None = None,
    ) -> None:
        """Write the answer as one HTML file that works offline.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced.
        description : DataFrame, optional
            A table that `describe` returned, to be shown with its figures.
        effects : DataFrame, optional
            A table that `effects` returned, to be shown with its figures.
        """
        from latentia.report.page import write_report

        write_report(self.result().with_findings(description, effects), path)

    def methods(self) -> str:
        """Write a methods paragraph for this fit, as its report has it.

        Returns
        -------
        str
            The model, its priors, the options given, the run and its diagnostics. After an empty
            line come the references, one on each line.
        """
        from latentia.report.answer import answer_for
        from latentia.report.methods import methods_of

        return str(methods_of(answer_for(self.result())))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        from latentia.report.page import notebook_html

        bundle = super()._repr_mimebundle_(**options)
        if self.__sklearn_is_fitted__():
            bundle["text/html"] = notebook_html(self.result())
        return bundle

    def _public_name(self) -> str:
        """A user's subclass goes by the name of the estimator that it extends."""
        names = [cls.__name__ for cls in type(self).__mro__]
        return next((name for name in names if name in latentia.__all__), names[0])

    def _shared_results(self) -> dict[str, Any]:
        """The fields of `Result`, to which a model adds its own."""
        check_is_fitted(self)
        options, defaults = self.get_params(deep=False), signature(type(self)).parameters
        return {
            "model": self._public_name(),
            "options": options,
            "given_options": [n for n, v in options.items() if _differs(v, defaults[n].default)],
            "schema": self._schema,
            "summary": self.summary(),
            "posterior": self.posterior_,
            "notices": self.notices_,
            "has_data": self._has_data,
            "part_names": self.part_names_,
        }

    def _notify(self, *notices: Message) -> None:
        """Tell the user of choices made for them. Reports repeat them."""
        for notice in notices:
            self.notices_.append(notice)
            if self.verbose:
                tell(notice)

    def _set_schema(self, schema: Schema) -> None:
        self._schema, self.n_features_in_ = schema, len(schema.names)
        if schema.is_named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _sampling_generator(self, random_state: Any) -> Generator:
        return self._sampling_rng if random_state is None else as_generator(random_state)

    def _document(self, with_data: bool) -> Document:
        """The sections of the model file. Subclasses add theirs, and `_restore` undoes this."""
        return {
            "options": self.get_params(deep=False),
            "schema": asdict(self._schema),
            "notices": self.notices_,
            "sampling_generator": self._sampling_rng,
            "part_names": getattr(self, "_part_names", {}),
        }

    def _restore(self, document: Document) -> None:
        self._set_schema(Schema(**document["schema"]))
        self.notices_ = document["notices"]
        self._sampling_rng = document["sampling_generator"]
        self._part_names = document.get("part_names", {})

    @classmethod
    def _from_document(cls, document: Document) -> Self:
        model = cls(**document["options"])
        model._restore(document)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError


def _differs(value: object, default: object) -> bool:
    """An option may be an array, which `!=` does not compare as a whole."""
    return value != default if isinstance(value, int | float | str) else value is not default
