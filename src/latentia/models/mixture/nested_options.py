"""A likelihood's hyperparameters as options of its estimator, as in `likelihood__kappa`."""

from dataclasses import fields, replace
from typing import Any, Self

from sklearn.base import BaseEstimator

from latentia.core.messages import InputError, list_names
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.protocol import Likelihood

_PREFIX = "likelihood__"


def _hyperparameters(likelihood: Any) -> dict[str, Any]:
    if isinstance(likelihood, Columns):
        parts = likelihood.parts.values() if isinstance(likelihood.parts, dict) else ()
        return {name: v for part in parts for name, v in _hyperparameters(part).items()}
    is_object = isinstance(likelihood, Likelihood)
    return {f.name: getattr(likelihood, f.name) for f in fields(likelihood)} if is_object else {}


def _with(likelihood: Any, values: dict[str, Any]) -> Any:
    """A copy. In `Columns`, a value goes to every part that has the name."""
    if isinstance(likelihood, Columns):
        return Columns({key: _with(part, values) for key, part in likelihood.parts.items()})
    known = _hyperparameters(likelihood)
    return replace(likelihood, **{name: v for name, v in values.items() if name in known})


class LikelihoodOptions(BaseEstimator):
    likelihood: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the estimator's options.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of a likelihood object, under names such as
            `likelihood__kappa`.

        Returns
        -------
        dict
            Each option's value, by name.
        """
        nested = _hyperparameters(self.likelihood) if deep else {}
        return super().get_params(deep) | {_PREFIX + name: v for name, v in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Set some of the estimator's options.

        Parameters
        ----------
        **params : dict
            New values, by name. A name such as `likelihood__kappa` sets a parameter of the
            likelihood object, or of every part of a `Columns` that has it.

        Returns
        -------
        self
            The estimator.
        """
        nested = {
            k.removeprefix(_PREFIX): params.pop(k) for k in [*params] if k.startswith(_PREFIX)
        }
        likelihood = params.get("likelihood", self.likelihood)
        known = [*_hyperparameters(likelihood)]
        if unknown := [name for name in nested if name not in known]:
            advice = "Give an object from latentia.likelihoods."
            advice = f"It has {list_names(known)}." if known else advice
            cause = f"The likelihood {likelihood!r} has no {unknown[0]!r}. {advice}"
            raise InputError(cause, code="bad_option", option="likelihood")
        if nested:
            params["likelihood"] = _with(likelihood, nested)
        return super().set_params(**params)
