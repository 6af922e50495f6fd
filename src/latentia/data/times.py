"""Dates and durations, however they are written. pandas does the parsing."""

import re

import numpy as np
import pandas as pd

from latentia.core.messages import InputError

JUDGED_CELLS = 1000
DATE_SHARE = 0.9  # of the cells; the others may be remarks such as "to be confirmed"
MIN_SHORT_TIMES = 11  # with fewer distinct values, 1:20 and 1:40 may as well be ratios

# How each month's name begins in English, German, Dutch, French, Spanish, Portuguese and Italian.
_MONTHS = (
    "jan|jän|ene|gen",
    "feb|fév|fev",
    "mar|mär|mrz|maa|mrt",
    "apr|avr|abr",
    "may|mai|mei|mag",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aoû|aou|ago",
    "sep|set",
    "oct|okt|out|ott",
    "nov",
    "dec|dez|déc|dic",
)
_MONTH_ENDING = (
    "(?:uar[yi]?|ruar[yi]?|v(?:ier)?|r(?:ier)?|ro|e?iro|ereiro|naio|braio|rero|ch|zo?|s|ço|rt"
    "|ile?|i?o|gio|[eiy]|ho|gno|l?et|lio|ust(?:us)?|t|sto|t?i?emb(?:er|re|ro)|[ou]b(?:er|re|ro))?"
)
_MONTH = re.compile("|".join(rf"\b({start}){_MONTH_ENDING}\b" for start in _MONTHS))
_TIME_OF_DAY = re.compile(
    r"[t\s,:]+(?:at )?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
    r"(?: ?(?:z|[a-z]{3,4})?(?: ?[-+]\d\d:?(?:\d\d)?)?)"
)
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|er)\b|\bde\b")
_DECIMAL = re.compile(r"\d+[., ]\d+")

# Formats of what `_fields` gives, in which "M" marks a month that was written by its name.
_PLAIN = ("%Y %m %d", "%d M%m %Y", "M%m %d %Y", "%Y M%m %d", "%d M%m %y", "M%m %d %y")
_PLAIN_MONTHS = ("%Y %m", "%m %Y", "M%m %Y", "%Y M%m")
_ORDERS = {
    "day": ("%d %m %Y", "%d %m %y"),
    "month": ("%m %d %Y", "%m %d %y"),
    "year": ("%y %m %d",),
}

_EARLIEST_NUMBER = 19_000_101
_UNIX_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_YEAR_2000, _YEAR_2040, _YEAR = 946_684_800, 2_208_988_800, 31_557_600
_TIME_NAME = re.compile(r"(?i)time|date|epoch|unix|utc|created|updated|(^|[\W_])(ts|at)$")

_CLOCK = r"(?i)^(\d\d?):[0-5]\d(?::[0-5]\d(?:\.\d+)?)? ?(?:([ap])\.?m\.?)?$"
_HOURS = r"\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
_SHORT_TIME = r"\d+:[0-5]\d(?:\.\d+)?"
_DURATION = (
    rf"-?(?:\d+ days?,? \+?)?{_HOURS}|-?\d+ days?|-?P(?=T?\d)(?:\d+D)?(?:T(?:[\d.]+[HMS])+)?"
    r"|\d+ ?h(?: ?\d+ ?m(?:in)?)?(?: ?\d+ ?s)?|\d+ ?m(?:in)? ?\d+ ?s|\d+ ?min"
)


def _fields(text: str) -> str:
    """The local date alone, as "01 M3 2021" from "Mon, 01-Mar-2021 23:30 -0500"."""
    text = _FILLER.sub(" ", _TIME_OF_DAY.sub(" ", text.strip().lower()))
    if _DECIMAL.fullmatch(text.strip()):
        return ""
    if quarter := re.fullmatch(r"(\d{4})[- ]?q([1-4])", text):
        return f"{quarter[1]} {3 * int(quarter[2]) - 2}"
    text = re.sub(r"^([^\W\d]+-\d\d)$", r"1 \1", text)  # Mar-21, as spreadsheets show a month
    text = " ".join(re.findall(r"\d+|[^\W\d]+|[^-/.,\s]", re.sub("[年月日년월일]", " ", text)))
    return _MONTH.sub(lambda month: f"M{month.lastindex}", text)


def _readings(texts: pd.Index) -> pd.DataFrame:
    """Each text's date, or NaT, with the day, the month or the year first."""
    fields = pd.Series([_fields(text) if len(text) < 60 else "" for text in texts], dtype=object)
    codes, distinct = pd.factorize(fields.where(fields.str.fullmatch(r"M?\d+( M?\d+){1,2}"), ""))

    def parsed(formats: tuple[str, ...]) -> pd.Series:
        dates = pd.Series(pd.NaT, range(len(distinct)), "datetime64[s]")
        for form in formats if any(distinct) else ():
            found = pd.to_datetime(pd.Series(distinct), format=form, errors="coerce")
            dates = dates.fillna(found.where(found.dt.year.between(1600, 2200)).dt.as_unit("s"))
        return dates

    plain = parsed(_PLAIN + _PLAIN_MONTHS)
    readings = pd.DataFrame({order: plain.fillna(parsed(f)) for order, f in _ORDERS.items()})
    return readings.iloc[codes].set_axis(texts)


def _numbers_as_dates(cells: pd.Series) -> pd.Series | None:
    """The dates of numbers such as 20210301, or of a clock that counts from 1970."""
    if (np.asarray(cells.array[:1].astype(np.float64)) < _EARLIEST_NUMBER).any():
        return None  # which spares a wide table a search of every column
    numbers = cells.astype(np.float64)
    low, high = numbers.min(), numbers.max()
    if not _EARLIEST_NUMBER <= low < high:
        return None
    if high < 21_000_000 and (numbers.dropna() % 1 == 0).all():
        texts = numbers.astype("Int64").astype("string")
        dates = pd.to_datetime(texts, format="%Y%m%d", errors="coerce")
        return dates if dates.count() == cells.count() else None
    for unit, per_second in _UNIX_UNITS.items():
        # An amount may be as large as a clock's reading, but it seldom varies as little.
        if low / per_second >= _YEAR_2000 and high / per_second < _YEAR_2040:
            is_narrow = (high - low) / per_second < 5 * _YEAR
            is_clock = is_narrow or _TIME_NAME.search(str(cells.name))
            return pd.to_datetime(numbers, unit=unit) if is_clock else None
    return None


def _first_cells(cells: pd.Series) -> pd.Series:
    some = cells.head(JUDGED_CELLS)
    return cells.dropna().head(JUDGED_CELLS) if some.hasnans else some


def holds_dates(cells: pd.Series) -> bool:
    """Whether a column holds dates or times of day, as such, as text or as numbers."""
    if cells.dtype.kind in "iuf":
        return isinstance(cells.name, str) and _numbers_as_dates(cells) is not None
    if cells.dtype.kind == "b" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    some = _first_cells(cells)
    held = pd.api.types.infer_dtype(some)
    if held.startswith(("date", "period")):
        return True
    if held not in ("string", "time", "mixed"):
        return False
    texts = some.astype(str)
    if not len(texts) or texts.str.contains(r"\d").mean() < DATE_SHARE:
        return False
    if hours_of_day(texts) is not None:
        return True
    times = texts.value_counts()
    return times[_readings(times.index).notna().any(axis=1)].sum() >= DATE_SHARE * len(texts)


def hours_of_day(cells: pd.Series) -> pd.Series | None:
    """The hours of a column of times of day, and None for any other column.

    A clock passes noon and never 24 hours, whereas few columns of durations end in between.
    """
    clock = cells.astype(str).str.extract(_CLOCK)
    hours, halves = clock[0].astype(np.float64), clock[1].fillna("").astype(str).str.lower()
    if hours.count() < cells.count():
        return None
    if halves.ne("").any():
        return hours % 12 + 12 * halves.isin(["p"])
    return hours if 12 <= hours.max() < 24 else None


def as_dates(cells: pd.Series) -> pd.Series:
    """A column of dates, as the local dates that it shows. One order must fit all of its cells.

    Raises
    ------
    InputError
        If a cell is no date, or the column can be read in two ways.
    """
    if cells.dtype.kind == "M":
        return cells.dt.tz_localize(None)
    if cells.dtype.kind in "iuf":
        return _numbers_as_dates(cells)
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    codes, texts = pd.factorize(cells.astype(str).where(cells.notna()))
    readings = _readings(texts)
    fitting = readings.dropna(axis=1)
    years = {order: dates.dt.year.nunique() for order, dates in fitting.items()}
    # Two digits are a year at the front only if the usual orders would scatter the years more.
    if years.get("year", 0) > min(years.values(), default=0):
        fitting = fitting.drop(columns="year")
    cure = "Write the dates as 2021-03-31, or parse them with pandas.to_datetime and their format."
    if fitting.empty:
        best = readings[readings.count().idxmax()]
        cause = f"{best.index[best.isna()][0]!r} is not a date in the form of the others"
        text = f"In column {cells.name!r}, {cause}. {cure}"
        raise InputError(text, code="not_a_date", column=cells.name)
    if len(unsure := fitting[fitting.nunique(axis=1) > 1]):
        either = " or ".join(f"{date.day} {date:%B %Y}" for date in unsure.iloc[0].unique())
        text = f"In column {cells.name!r}, {unsure.index[0]!r} could be {either}. {cure}"
        raise InputError(text, code="two_readings", column=cells.name)
    return fitting.iloc[:, 0].reset_index(drop=True).reindex(codes).set_axis(cells.index)


def as_durations(cells: pd.Series) -> pd.Series:
    """Seconds for each cell such as 1:02:03 or PT1H2M, and NaN for any other.

    If all are like 3:30, which may be hours or minutes, they keep their unit: that one is 3.5.
    """
    texts = cells.astype(str).str.strip().where(cells.notna(), "").astype(object)
    is_long, is_short = texts.str.fullmatch(_DURATION), texts.str.fullmatch(_SHORT_TIME)
    seconds = pd.to_timedelta(texts.where(is_long), errors="coerce").dt.total_seconds()
    if not is_short.any():
        return seconds
    parts = texts.where(is_short).str.split(":", expand=True).astype(np.float64)
    sixtieths = 60 * parts[0] + parts[1]
    return seconds.where(is_long, sixtieths) if is_long.any() else sixtieths / 60


def holds_durations(cells: pd.Series) -> bool:
    """Whether a column of text or objects holds nothing but lengths of time."""
    texts = _first_cells(cells).astype(str).str.strip().astype(object)
    if not len(texts) or not re.fullmatch(f"{_DURATION}|{_SHORT_TIME}", texts.iloc[0]):
        return False
    if texts.str.fullmatch(_SHORT_TIME).all() and texts.nunique() < MIN_SHORT_TIMES:
        return False
    return as_durations(cells).count() == cells.count()
