"""Identifier columns, which the tables of rows show and which no model keeps."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from latentia.results.causes import CauseResult
    from latentia.results.features import FeatureResult

R = TypeVar("R", "CauseResult", "FeatureResult")


def with_identifiers(data: object, _model: object, result: R) -> R:
    """The result, with the columns of `data` that were left out as identifiers."""
    import pandas as pd

    found = sorted(j for j, reason in result.schema.left_out.items() if reason == "identifier")
    if not found or not isinstance(data, pd.DataFrame):
        return result
    return replace(result, identifiers=data[[result.schema.names[j] for j in found]])
