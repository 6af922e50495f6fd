"""The labels of items, as text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

PERSON_HEADING = re.compile(
    r"(?i)(participant|subject|subj|person|judge|rater|respondent|worker|user|sorter)s?[ _.]?(id)?"
)


def label_text(value: object) -> str:
    """A whole number has no decimal point, however it was stored."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value).strip())


def folded(label: str) -> str:
    """What spellings of a label have in common, whatever their case, spaces, width or full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def label_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Every cell as a label, with empty text for a gap."""
    columns = {}
    for j, (_, cells) in enumerate(frame.items()):
        codes, values = pd.factorize(cells)
        columns[j] = np.array([*map(label_text, values), ""], dtype=object)[codes]
    return pd.DataFrame(columns, dtype=object).set_axis([*map(label_text, frame.columns)], axis=1)


def respelled(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """Labels that are not known take the spelling of the one absent label that differs in case."""
    absent = Counter(name.casefold() for name in {*known} - {*labels})
    spelling = {name.casefold(): name for name in {*known} - {*labels}}
    return [
        spelling[label.casefold()]
        if absent[label.casefold()] == 1 and label not in known
        else label
        for label in labels
    ]
