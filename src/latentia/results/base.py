"""What the results of all models have."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from latentia.core.messages import Message
from latentia.data.schema import Schema
from latentia.inference.posterior import Posterior
from latentia.inference.verdict import Verdict


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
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
