"""The rows as the user gave them: their names and weights.

The sampler knows of no weights. It gets a row of frequency n as n rows, and a row with a survey
weight once.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option
from latentia.data import tables
from latentia.data.column_kinds import uninformative
from latentia.likelihoods.protocol import Floats, Ints, Rows

WEIGHT_TYPES = ("auto", "frequency", "survey")
MAX_REPEATED_ROWS = 10**7  # beyond this, whole weights are likelier a population's than counts


def _checked(sample_weight: Any, n_rows: int) -> Floats:
    option = Option("sample_weight")
    try:
        if isinstance(sample_weight, pd.Series):
            sample_weight = sample_weight.astype("Float64").to_numpy(np.float64, na_value=np.nan)
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(option, " must hold numbers.", code="bad_weights") from None
    if weights.shape != (n_rows,):
        cause = f" must have one number for each of {n_rows:,} rows, not shape {weights.shape}."
        raise InputError(option, cause, code="bad_weights")
    if (bad := ~((weights >= 0) & (weights < tables.LARGEST_VALUE))).any():
        row = int(bad.argmax())
        value = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        cause = f" is {value} in row {row + 1:,}, but must be a finite number from 0 up."
        raise InputError(option, cause, code="bad_weights", row=row)
    if not weights.any():
        raise InputError(option, ": every weight is zero.", code="bad_weights")
    return weights


@dataclass(frozen=True)
class Cases:
    names: pd.Index | None = None
    frequencies: Ints | None = None  # how often the sampler has each row, if not always once
    survey_weights: Floats | None = None
    rows: Rows | None = None  # encoded, if they are not just the sampler's

    @classmethod
    def weighted(cls, sample_weight: Any, weight_type: str, n_rows: int) -> tuple[Self, Message]:
        """Also returns a notice of how the weights were taken."""
        weights = _checked(sample_weight, n_rows)
        is_whole, total = (weights % 1 == 0).all(), weights.sum()
        if weight_type == "survey" or (weight_type == "auto" and not is_whole):
            text = (
                "Taken as survey weights: they weigh shares, profiles and descriptions, but the "
                "clusters are those of the sample."
            )
            kept = None if weights.all() else (weights > 0).astype(np.int64)
            cases = cls(frequencies=kept, survey_weights=weights / weights[weights > 0].mean())
            return cases, Message(text, code="survey_weights")
        advice = [" For survey weights, give ", Option("weight_type", "survey"), "."]
        if not is_whole:
            raise InputError("Frequencies must be whole numbers.", *advice, code="bad_weights")
        if weight_type == "auto" and total > MAX_REPEATED_ROWS:
            cause = f"As frequencies, the weights would stand for {total:,.0f} rows. If so, give "
            frequency = Option("weight_type", "frequency")
            raise InputError(cause, frequency, ".", *advice, code="bad_weights")
        require_memory(100.0 * total, f"{total:,.0f} rows")
        text = f"The weights are taken as frequencies, of {total:,.0f} rows in all."
        notice = Message(text, *advice * (weight_type == "auto"), code="frequency_weights")
        return cls(frequencies=weights.astype(np.int64)), notice

    def repeat(self, values: Any) -> Any:
        """One value for each of the sampler's rows."""
        return values if self.frequencies is None else np.repeat(values, self.frequencies, axis=0)

    def repeat_table(self, table: tables.Table, keep_identifiers: bool) -> tables.Table:
        """With `keep_identifiers`, they stay distinct, and so are still known for what they are."""
        if self.frequencies is None:
            return table
        origins = self.repeat(np.arange(table.shape[0]))
        if sparse.issparse(table):
            return table[origins]
        require_memory(16.0 * len(origins) * table.shape[1], f"{len(origins):,} rows")
        repeated = table.iloc[origins].copy()
        found = uninformative(table, ["identifier"]) if keep_identifiers else {}
        for j in found.get("identifier", []):
            repeated.isetitem(j, np.char.add("row", np.arange(len(origins)).astype(str)))
        return repeated

    def counts(self, n_rows: int) -> Floats:
        """How many of the sampler's rows each stands for."""
        return np.ones(n_rows) if self.frequencies is None else self.frequencies.astype(np.float64)

    def weights(self, n_rows: int) -> Floats:
        """What each weighs in shares and profiles."""
        return self.counts(n_rows) if self.survey_weights is None else self.survey_weights

    @property
    def sampled_weights(self) -> Floats | None:
        """The survey weights of the sampler's rows."""
        return None if self.survey_weights is None else self.repeat(self.survey_weights)

    def fields(self) -> dict[str, Any]:
        """For a model file's `data`. The frequencies are needed without it too."""
        return {
            "names": self.names,
            "survey_weights": self.survey_weights,
            "rows": self.rows and self.rows._asdict(),
        }

    @classmethod
    def from_fields(cls, frequencies: Ints | None, saved: dict[str, Any] | None) -> Self:
        fields = {name: value for name, value in (saved or {}).items() if name != "identifiers"}
        fields["rows"] = Rows(**fields["rows"]) if fields.get("rows") else None
        return cls(frequencies=frequencies, **fields)
