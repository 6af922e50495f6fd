"""Choices among three items, from the tables in which experiments record them.

A trial asks either which of two items is more like a third, the anchor, or which of the three is
the odd one out. Either way, the answer picks out the pair that is most alike.
"""

import re
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import InputError, Message, Option, list_names
from latentia.data.labels import PERSON_HEADING, folded, label_table

ANCHORED, ODD_ONE_OUT = "triplets", "odd-one-out"
SAMPLED_ROWS = 5000  # in which the layout is sought
MIN_TELLING_ROWS = 12  # With fewer, only headings tell triplets from other tables.
BLANK, UNKNOWN = -1, -2  # in place of the position of the item that was picked

_ANCHOR = re.compile(r"anchor|head|cent(er|re)|target|ref(erence)?|query|probe|standard|cue")
_CHOSEN = re.compile(r"chosen|winner|positive|closer|near(er)?|(more)?similar")
_OTHER = re.compile(r"other|loser|negative|far(ther)?|further|rejected|(un|not)chosen")
_ODD = re.compile(r"odd(one)?(out)?|outlier")
_ANSWER = re.compile(r"choice|answer|response|selected|selection|picked")


class Triplets(NamedTuple):
    names: list[str]
    trials: NDArray[np.int64]  # (trials, 3): the pair that was most alike, any anchor first
    odd_one_out: bool
    rows: NDArray[np.intp]  # the table's row for each trial


class Layout(NamedTuple):
    """Columns, by position."""

    shown: list[int]  # the three items
    answer: int | None  # None if the order of the items is the answer
    anchor: int | None  # if a heading says so
    is_odd: bool  # likewise


def _headed(cells: pd.DataFrame, pattern: re.Pattern[str]) -> int | None:
    plain = [re.sub(r"[\W_]|item|stimulus", "", name.casefold()) for name in cells.columns]
    return next((j for j, name in enumerate(plain) if pattern.fullmatch(name)), None)


def _sharing_items(cells: pd.DataFrame, columns: list[int]) -> list[int]:
    """The largest group of these columns that draw on the same labels."""
    labels = {j: {*cells.iloc[:, j]} - {""} for j in columns}
    labels = {j: found for j, found in labels.items() if len(found) > 2}
    groups = [
        [j for j, b in labels.items() if 3 * len(a & b) >= len(a | b)] for a in labels.values()
    ]
    return max(groups, key=len, default=[])


def _share_distinct(cells: pd.DataFrame, columns: list[int]) -> float:
    pairs = combinations(cells.iloc[:, columns].to_numpy().T, 2)
    return float(np.all([a != b for a, b in pairs], axis=0).mean())


def _share_repeating(cells: pd.DataFrame, answer: int, shown: list[int]) -> float:
    """Of the answers, the share that repeat one of the row's items."""
    given = cells[cells.iloc[:, answer] != ""].to_numpy()
    return float((given[:, shown] == given[:, [answer]]).any(axis=1).mean()) if len(given) else 0.0


def find_layout(cells: pd.DataFrame, form: str | None) -> Layout | None:
    """Where a table of labels has its triplets, or None if it has none."""
    cells = cells.iloc[:: 1 + len(cells) // SAMPLED_ROWS]
    anchor, chosen, other, odd = (_headed(cells, p) for p in (_ANCHOR, _CHOSEN, _OTHER, _ODD))
    if anchor is not None and chosen is not None and other is not None:
        return Layout([anchor, chosen, other], None, anchor, False)
    is_stated = form is not None or odd is not None
    if not is_stated and len(cells) < max(MIN_TELLING_ROWS, 2 * cells.shape[1]):
        return None
    answer = next((j for j in (odd, chosen, _headed(cells, _ANSWER)) if j is not None), None)
    others = [
        j for j, name in enumerate(cells) if j != answer and not PERSON_HEADING.fullmatch(name)
    ]
    shown = others if is_stated and len(others) <= 3 else _sharing_items(cells, others)
    if len(shown) == 4 and answer is None:
        repeating = (j for j in shown[::-1] if _share_repeating(cells, j, [*{*shown} - {j}]) > 0.9)
        answer = next(repeating, None)
        shown = [j for j in shown if j != answer]
    elif len(shown) == 2 and odd is not None:
        return Layout([*shown, odd], None, None, True)
    elif len(shown) == 2 and answer is not None and anchor in shown:
        shown = [anchor, answer, sum(shown) - anchor]
        is_direct = len(_sharing_items(cells, shown)) == 3 and _share_distinct(cells, shown) > 0.98
        return Layout(shown, None, anchor, False) if is_direct else None
    if len(shown) != 3:
        return None
    # An anchor beside two options says nothing of which was chosen, unless there are answers.
    anchor = anchor if anchor in shown and answer is not None else None
    layout = Layout(shown, answer, anchor, odd is not None)
    return layout if is_stated or _is_evident(cells, layout) else None


def _is_evident(cells: pd.DataFrame, layout: Layout) -> bool:
    """Whether these are triplets, and not a list of numbered pairs with whole-number values."""
    distinct = _share_distinct(cells, layout.shown)
    if layout.answer is not None:
        return distinct > 0.8 and bool((_picked(cells, layout) >= 0).mean() > 0.5)
    if all(map(str.isdecimal, cells.iloc[:, layout.shown[2]])):
        return distinct == 1 and len(cells) >= 4 * MIN_TELLING_ROWS
    return distinct > 0.8


def _picked(cells: pd.DataFrame, layout: Layout) -> NDArray[np.int64]:
    """Which of its three items each answer names: by its label, its column or its position."""
    assert layout.answer is not None
    answers, shown = cells.iloc[:, layout.answer], cells.iloc[:, layout.shown]
    if _share_repeating(cells, layout.answer, layout.shown) > 0.9:
        is_same = shown.to_numpy() == answers.to_numpy()[:, None]
        picked = np.where(is_same.any(axis=1), is_same.argmax(axis=1), UNKNOWN)
    else:
        answers = answers.str.casefold()
        shares = answers[answers != ""].value_counts(normalize=True)
        usual = {*shares.index[shares > 0.02]}
        anchor = layout.shown[0] if layout.anchor is None else layout.anchor
        has_two = len(usual) <= 2 and not layout.is_odd
        offered = [place for place, j in enumerate(layout.shown) if j != anchor or not has_two]
        codes = {str(code): place for code, place in enumerate(offered, int("0" not in usual))}
        codes |= {"left": offered[0], "right": offered[-1]}
        codes |= {} if has_two else dict.fromkeys(("middle", "center", "centre"), 1)
        codes |= {
            name.casefold(): place for place, name in enumerate(shown) if not name.isdecimal()
        }
        picked = answers.map(codes).fillna(UNKNOWN).to_numpy(np.int64)
    return np.where(answers == "", BLANK, picked)


def _ask_for_form(names: list[str]) -> InputError:
    return InputError(
        f"The columns {list_names(names)} hold triplets, but do not say what was asked. Use ",
        *(Option("form", ANCHORED), " if they are an anchor, the item chosen and the other, or "),
        *(Option("form", ODD_ONE_OUT), " if the last is the odd one out."),
        code="triplet_form",
        option="form",
    )


def _in_order(
    cells: pd.DataFrame, layout: Layout, form: str | None
) -> tuple[NDArray[np.object_], bool, str]:
    """Each row's items as in `Triplets.trials`, whether the task is odd one out, and in words."""
    items, headings = cells.iloc[:, layout.shown].to_numpy(), [*cells.columns[layout.shown]]
    is_odd = form == ODD_ONE_OUT or (form is None and layout.is_odd)
    anchor = None if layout.anchor is None else layout.shown.index(layout.anchor)
    if layout.answer is None:
        if form is None and not is_odd and anchor is None:
            raise _ask_for_form(headings)
        first, second, third = map(repr, headings)
        chosen = f"{second} is more like {first} than {third} is"
        return items, is_odd, f"{third} is the odd one out" if is_odd else chosen
    picked = _picked(cells, layout._replace(is_odd=is_odd))
    name, shares = cells.columns[layout.answer], np.bincount(picked[picked >= 0], minlength=3)
    rarest = int(shares.argmin()) if anchor is None else anchor
    is_odd |= form is None and bool(shares[rarest] > 0.05 * shares.sum())
    if not is_odd:  # The anchor is no answer, unless a check of attention offers it again.
        picked = np.where(
            picked == rarest, np.where(_repeats_an_item(items), (rarest + 1) % 3, UNKNOWN), picked
        )
    for row in np.flatnonzero(picked == UNKNOWN)[:1].tolist():
        offered = [item for place, item in enumerate(items[row]) if is_odd or place != rarest]
        raise InputError(
            f"Trial {row + 1}, column {name!r} is {cells.iloc[row, layout.answer]!r}, which is not "
            f"one of the items offered ({list_names(offered)}), nor the position of one.",
            code="bad_choice",
            row=row,
            column=name,
        )
    if is_odd:
        order = (picked[:, None] + np.arange(1, 4, dtype=np.int64)) % 3
    else:
        order = np.column_stack([np.full_like(picked, rarest), picked, 3 - rarest - picked]) % 3
    items = np.where(picked[:, None] == BLANK, "", np.take_along_axis(items, order, axis=1))
    task = "odd one out" if is_odd else f"item that is more like {headings[rarest]!r}"
    return items, is_odd, f"{name!r} gives the {task}"


def _repeats_an_item(items: NDArray[np.object_]) -> NDArray[np.bool_]:
    return np.asarray((items == np.roll(items, 1, axis=1)).any(axis=1))


def _numbered(
    items: NDArray[np.object_], notify: Callable[[Message], None]
) -> tuple[list[str], NDArray[np.int64]]:
    """Spellings that differ only in case are one item, unless a trial compares two such."""
    codes, spellings = pd.factorize(items.ravel())
    meant, _ = pd.factorize(pd.Series(spellings).map(folded))
    if not _repeats_an_item(meant[codes].reshape(-1, 3)).any():
        by_use = np.argsort(-np.bincount(codes), kind="stable")
        usual = spellings[by_use[np.unique(meant[by_use], return_index=True)[1]]]
        if changed := sorted({*spellings} - {*usual}):
            text = (
                f"Labels that differ only in case or spacing are one item: {list_names(changed)}."
            )
            notify(Message(text, code="label_case"))
        codes, spellings = meant[codes], usual
    are_numbers = all(map(str.isdecimal, spellings))
    names = sorted(spellings, key=int) if are_numbers else sorted(spellings)
    return names, pd.Index(names).get_indexer(spellings)[codes].reshape(-1, 3).astype(np.int64)


def as_triplets(
    frame: pd.DataFrame, form: str | None, notify: Callable[[Message], None]
) -> Triplets | None:
    """The table's trials, or None if it holds no triplets and no `form` is given.

    Trials with a gap, or that show one item twice as checks of attention do, are left out.
    """
    cells = label_table(frame)
    if (layout := find_layout(cells, form)) is None:
        if form is None:
            return None
        raise InputError(
            "Triplets need three columns of items, and perhaps one of answers. The columns are "
            f"{list_names([*cells.columns], 12)}.",
            code="bad_similarities",
        )
    items, is_odd, reading = _in_order(cells, layout, form)
    has_gap = (items == "").any(axis=1)
    is_check = _repeats_an_item(items) & ~has_gap
    if not len(rows := np.flatnonzero(~has_gap & ~is_check)):
        raise InputError("No trial has three different items and an answer.", code="no_rows")
    names, trials = _numbered(items[rows], notify)
    text = f"Read as {len(rows):,} choices among {len(names):,} items, in which {reading}."
    notify(Message(text, code="triplets"))
    for is_left, why in ((has_gap, "lack an item or an answer"), (is_check, "repeat an item")):
        if is_left.any():
            trials_left = list_names((np.flatnonzero(is_left) + 1).tolist())
            notify(
                Message(f"Left out, as they {why}: trials {trials_left}.", code="skipped_trials")
            )
    mentions = np.bincount(trials.ravel())
    if np.median(mentions) >= 10 and (lone := [names[i] for i in np.flatnonzero(mentions == 1)]):
        text = f"These items are in only one trial, and may be misspelled: {list_names(lone)}."
        notify(Message(text, code="lone_items"))
    return Triplets(names, trials, is_odd, rows)
