"""The answer for programs and spreadsheets: strict JSON, and CSV that holds no formulas."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentia import __version__
from latentia.core.messages import worded
from latentia.inference.posterior import Posterior
from latentia.report.answer import Answer
from latentia.report.words import flat_frame, joined

_FORMULA_STARTS = ("=", "+", "-", "@")


def plain(value: Any) -> Any:
    """As JSON can hold it. What is missing or infinite becomes null."""
    if isinstance(value, pd.DataFrame):
        value = flat_frame(value).to_dict("records")
    elif isinstance(value, np.ndarray | np.generic | pd.Index):
        value = value.tolist()
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    return None if value is None or value is pd.NA or value is pd.NaT else str(value)


def hyperparameter_means(posterior: Posterior) -> dict[str, Any]:
    return {
        name: values[0] if (values == values[0]).all() else values.mean(axis=0)
        for name, values in posterior.hyperparameters.items()
    }


def result_fields(answer: Answer) -> dict[str, Any]:
    result = answer.result
    n_rows, n_columns = answer.shape()
    probabilities = answer.count_probabilities()
    opening = {
        "latentia": __version__,
        "model": result.model,
        "headline": answer.headline(),
        "n_rows": n_rows,
        "n_columns": n_columns,
        "count": answer.count(),
        "count_posterior": {count: round(p, 12) for count, p in probabilities.items()},
    }
    closing = {
        "hyperparameters": hyperparameter_means(result.posterior),
        "verdict": result.verdict and result.verdict.code,
        "trust": result.verdict and answer.verdict(),
        "converged": answer.converged(),
        "agreement": answer.agreement(),
        "diagnostics": result.diagnostics or {},
        "notices": [*map(worded, [*result.notices, *answer.remarks()])],
    }
    details = answer.details()
    if result.description is not None:
        details["description"] = result.description
    if result.effects is not None:
        details["effects"] = result.effects
        details["baselines"] = result.effects.attrs.get("baselines", {})
    return plain(opening | details | closing | details)


def result_json(answer: Answer, *, compact: bool = False) -> str:
    return json.dumps(result_fields(answer), allow_nan=False, indent=None if compact else 2)


def _inert(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    value = joined(value)
    if not isinstance(value, str):
        return value
    text = value.replace("\r\n", "\n").replace("\r", "\n")  # a bare return would go unquoted
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def csv_text(frame: pd.DataFrame) -> str:
    frame = flat_frame(frame)
    columns = [
        column if pd.api.types.is_numeric_dtype(column) else column.astype(object).map(_inert)
        for _, column in frame.items()
    ]
    safe = pd.DataFrame(dict(enumerate(columns))).set_axis([*map(_inert, frame.columns)], axis=1)
    return safe.to_csv(index=False, lineterminator="\n")


def table_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8, with the byte-order mark that Excel needs if any letter is beyond ASCII."""
    text = csv_text(frame)
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")
