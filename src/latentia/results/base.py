"""What the results of all models have."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from latentia.core.messages import InputError, Message
from latentia.data.schema import Schema
from latentia.inference.posterior import Posterior
from latentia.inference.verdict import Verdict


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """The record that an estimator's `result` returns, from which its report is made.

    The fields listed here are public. The others may change between releases.

    Attributes
    ----------
    model : str
        The name of the estimator's class.
    options : dict
        The estimator's options, by name.
    summary : DataFrame
        The table that the estimator's `summary` returns.
    posterior : Posterior
        The kept draws, or a filter's particles.
    notices : list of Message
        The choices that were made for you.
    diagnostics : dict or None
        A sampler's `diagnostics_`. A filter has none.
    """

    model: str  # the estimator's name
    options: dict[str, Any]
    given_options: list[str]  # those that differ from their defaults
    schema: Schema
    summary: pd.DataFrame
    posterior: Posterior
    notices: list[Message]
    has_data: bool  # False if the model was saved without its rows
    part_names: dict[int, str]  # the user's
    diagnostics: dict[str, Any] | None = None  # None for a filter
    verdict: Verdict | None = None  # likewise
    first_kept_sweep: int | None = None  # None too if the run ended in its burn-in
    description: pd.DataFrame | None = None  # from `describe`, if a verb was asked for it
    effects: pd.DataFrame | None = None  # likewise
    identifiers: pd.DataFrame | None = None  # the columns left out as such, if a verb has them

    def with_findings(self, description: pd.DataFrame | None, effects: pd.DataFrame | None) -> Self:
        """With the tables that the model's `describe` and `effects` gave."""
        given = [
            ("description", description, "describe", "value"),
            ("effects", effects, "effects", "term"),
        ]
        for name, table, method, column in given:
            needed = {"part", column, "estimate", "lower", "upper"}
            if table is not None and not needed <= set(getattr(table, "columns", ())):
                cause = f"`{name}` must be a table that the model's `{method}` gave."
                raise InputError(cause, code="bad_option", option=name)
        return replace(self, description=description, effects=effects)
