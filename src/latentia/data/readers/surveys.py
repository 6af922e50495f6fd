"""SPSS, Stata and SAS files. A variable's type follows from its labels, and not from its rows."""

import io
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from latentia.core.messages import Option
from latentia.data.no_answer import LONG_CODES, says_no_answer
from latentia.data.readers.cells import parse_number, parse_yes_no, spelled
from latentia.data.readers.columns import whole_if_possible
from latentia.data.readers.settings import Settings, some_of

Labels = dict[float | str, str]  # by code


def read_survey(reader: str, data: bytes, settings: Settings) -> pd.DataFrame:
    """By one of pyreadstat's readers. Codes that the file declares missing are so."""
    import pyreadstat

    options: dict[str, object] = {} if reader == "read_por" else {"encoding": settings.encoding}
    if reader == "read_sav":  # or it would not say which labels belong to missing codes
        options["user_missing"] = True
    frame, about = getattr(pyreadstat, reader)(io.BytesIO(data), **options)
    stated_gaps = ["", *settings.missing, *map(parse_number, settings.missing)]
    for name, stated in settings.choose(list(frame))[0].items():
        cells, labels = frame[name], about.variable_value_labels.get(name, {})
        is_text = about.readstat_variable_types[name] == "string"
        if pd.api.types.infer_dtype(cells) in ("integer", "floating", "mixed-integer-float"):
            cells = cells.astype(np.float64)  # Stata's whole numbers come as objects beside a gap
        ranges = about.missing_ranges.get(name, [])
        gaps = [*stated_gaps, *(code for code in labels if labels[code] in settings.missing)]
        for code in (*labels, *cells.dropna().unique()) if ranges else ():
            gaps += [code] * any(ends["lo"] <= code <= ends["hi"] for ends in ranges)
        # Stata's extended missing values, .a to .z, have labels under their letters.
        labels = {c: labels[c] for c in labels if c not in gaps and isinstance(c, str) == is_text}
        cells = cells.mask(cells.isin(gaps))
        if labels and cells.dtype.kind in "fO":
            cells = _labelled(cells, labels, about.variable_measure.get(name), stated, settings)
        frame[name] = whole_if_possible(cells.to_numpy()) if cells.dtype.kind == "f" else cells
    return frame


def _labelled(
    cells: pd.Series, labels: Labels, measure: str | None, stated: str | None, settings: Settings
) -> pd.Series:
    """Numbers if the labels mark only some points of a scale, and otherwise categories.

    "Don't know" may be one of several unordered categories, but it has no place on a scale.
    """
    no_answers = _no_answers(labels)
    answers = {code: label for code, label in labels.items() if code not in no_answers}
    is_numeric = cells.dtype.kind == "f" and (
        stated in ("number", "count") or (stated != "category" and _are_anchors(answers, measure))
    )
    is_ordered = stated == "ordinal" if stated else measure in ("ordinal", "scale")
    if is_numeric or is_ordered:
        if met := [labels[code] for code in no_answers if (cells == code).any()]:
            cause = [f"the answers {some_of(met)} are read as missing, being on no scale. "]
            cure = [Option("types", {cells.name: "category"}), " keeps them, unordered."]
            settings.notice([*cause, *cure], None, str(cells.name), code="no_answer")
        cells, labels = cells.mask(cells.isin(no_answers)), answers
    if is_numeric:
        return cells
    unlabelled = {code: spelled(code) for code in cells.dropna().unique().tolist()}
    names = dict(sorted((unlabelled | labels).items()))
    truths = {code: parse_yes_no(name) for code, name in names.items()}
    if len(truths) == 2 and {*truths.values()} == {True, False} and stated in (None, "yes/no"):
        return cells.map(truths).astype("boolean")
    times = Counter(names.values())
    names = {c: f"{name} ({spelled(c)})" if times[name] > 1 else name for c, name in names.items()}
    return cells.map(names).astype(pd.CategoricalDtype([*names.values()], ordered=is_ordered))


def _no_answers(labels: Labels) -> list[float | str]:
    """The codes whose labels say so, and in any language, customary codes beyond a scale's end."""
    said = [code for code, label in labels.items() if says_no_answer(label)]
    codes = sorted(code for code in labels if not isinstance(code, str) and code not in said)
    is_bipolar = bool(codes) and codes[0] == -codes[-1]
    negative = [] if is_bipolar else [code for code in codes if code < 0]
    codes = codes[len(negative) :]
    for n_points in range(len(codes)):
        scale, beyond = codes[:n_points], codes[n_points:]
        is_full = len(scale) > 1 and scale[-1] - scale[0] == len(scale) - 1
        is_customary = all(code in LONG_CODES or (is_full and 7 <= code <= 9) for code in beyond)
        if is_customary and (not scale or beyond[0] > scale[-1] + 1):
            return [*said, *negative, *beyond]
    return [*said, *negative]


def _are_anchors(labels: Labels, measure: str | None) -> bool:
    """Whether the labels name only the ends or landmarks of a scale, such as 1, 4 and 7."""
    codes = sorted(map(float, labels))
    steps = [later - earlier for earlier, later in pairwise(codes)]
    if not steps or {*steps} == {1}:
        return not steps
    return measure == "scale" or (1 not in steps and (len(codes) == 2 or codes[0] <= 1))
