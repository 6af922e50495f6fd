"""SPSS and Stata files, with their value labels and missing codes."""

import io
import re
from typing import Any

import pandas as pd

from latentia.core.messages import Option
from latentia.data.readers.cells import parse_number, parse_yes_no, spelled
from latentia.data.readers.columns import whole_if_possible
from latentia.data.readers.settings import Settings, quoted

_MISSING_CODE = re.compile(r"-\d+|9+[6-9]|7{2,}|8{2,}")  # by custom, where it is not declared


def read_survey(reader: str, data: bytes, settings: Settings) -> pd.DataFrame:
    """By one of pyreadstat's readers, which gives declared missing codes as NaN."""
    import pyreadstat

    frame, about = getattr(pyreadstat, reader)(io.BytesIO(data), encoding=settings.encoding)
    missing = [parse_number(text) for text in settings.missing]
    for name, stated in settings.choose(list(frame))[0].items():
        cells = frame[name].mask(frame[name].isin([*missing, ""]))
        if cells.dtype.kind == "f":
            cells = pd.Series(whole_if_possible(cells.to_numpy()), name=name)
        labels = about.variable_value_labels.get(name)
        if labels and stated not in ("number", "count"):
            is_ordered = about.variable_measure.get(name) in ("ordinal", "scale")
            cells = _labelled(cells, labels, is_ordered, settings)
        frame[name] = cells
    return frame


def _labelled(
    cells: pd.Series, labels: dict[Any, str], is_ordered: bool, settings: Settings
) -> Any:
    """Categories in their codes' order, if all have labels: a scale may name only its ends."""
    cells = cells.mask(cells.map(labels).isin(settings.missing))
    codes = sorted(cells.dropna().unique())
    has_all = all(code in labels for code in codes)
    for code in codes if is_ordered or not has_all else ():
        if code in labels and _MISSING_CODE.fullmatch(text := spelled(code)):
            cause = (
                f"{text}, labelled {quoted(labels[code])}, is read as a value. If it is none, use "
            )
            parts = [cause, Option("missing", [text]), "."]
            settings.notice(parts, None, str(cells.name), code="labelled_code")
    if not has_all and pd.api.types.is_numeric_dtype(cells):
        return cells
    words = {code: labels.get(code, code) for code in codes}
    if {parse_yes_no(word) for word in words.values()} == {True, False}:
        return cells.map({code: parse_yes_no(word) for code, word in words.items()}).astype(
            "boolean"
        )
    return pd.Categorical(cells.map(words), [*dict.fromkeys(words.values())], ordered=is_ordered)
