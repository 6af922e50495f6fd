"""Dates and durations in any spelling."""

import numpy as np
import pandas as pd
import pytest

from latentia import InputError
from latentia.data.schema import Schema
from latentia.data.tables import as_table
from latentia.data.times import as_dates, as_durations, holds_dates, hours_of_day

DAYS = pd.Series(pd.date_range("2021-03-01 23:30", periods=61), name="when")
FORMS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y", "%Y/%m/%d %H:%M"),
    *("%d-%b-%Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y", "%A, %d %B %Y", "%m/%d/%Y %I:%M:%S %p"),
    *("%Y-%m-%dT%H:%M:%S-05:00", "%Y-%m-%dT%H:%M:%S.%fZ", "%a, %d %b %Y %H:%M:%S -0800"),
    *("%a %b %d %H:%M:%S +0000 %Y", "%d%b%Y:%H:%M:%S", "%Y年%m月%d日"),
]
SECONDS = (DAYS - pd.Timestamp(0)) // pd.Timedelta("1s")
OTHERS = {
    "local": DAYS.dt.tz_localize("America/New_York"),
    "dates": DAYS.dt.date,
    "periods": DAYS.dt.to_period("D"),
    "German": DAYS.dt.strftime("%d. %B %Y").str.replace("March", "März"),
    "Spanish": DAYS.dt.strftime("%d de %m de %Y")
    .str.replace("de 03", "de marzo")
    .str.replace("de 04", "de abril"),
    "mixed": DAYS.dt.strftime("%d/%m/%Y").mask(DAYS.index % 2 == 0, DAYS.dt.strftime("%Y-%m-%d")),
    "compact": DAYS.dt.strftime("%Y%m%d").astype(int),
    "seconds": SECONDS,
    "fractions": SECONDS + np.linspace(0, 1, 61) ** 2,
    "milliseconds": 1000 * SECONDS,
}


@pytest.mark.parametrize("form", [*FORMS, *OTHERS])
def test_a_date_is_left_out_and_keeps_its_local_day(form):
    cells = OTHERS[form] if form in OTHERS else DAYS.dt.strftime(form)
    cells = cells.mask(cells.index == 3)
    table = pd.DataFrame({"x": np.arange(61) ** 0.5, "when": cells})
    assert Schema.fit(table).left_out == {1: "date"}
    dates = as_dates(cells)
    assert dates.isna().sum() == 1 and (dates.dt.date == DAYS.dt.date).sum() == 60


@pytest.mark.parametrize(
    ("cells", "first"),
    [(["Mar-21", "Apr-21"], "2021-03"), (["2021-03"], "2021-03"), (["2021Q2"], "2021-04")],
)
def test_months_and_quarters(cells, first):
    assert f"{as_dates(pd.Series(cells))[0]:%Y-%m}" == first


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1/8/21", "2/8/21"], "'1/8/21' could be 1 August 2021 or 8 January 2021"),
        (["21-03-15", "21-03-16"], "could be 21 March 2015 or 15 March 2021"),
        (["13/01/2021", "14/01/2021", "01/15/2021"], "'01/15/2021' is not a date in the form"),
    ],
)
def test_dates_that_no_one_order_settles_are_refused(cells, message):
    assert holds_dates(pd.Series(cells))
    with pytest.raises(InputError, match=message):
        as_dates(pd.Series(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["18-24", "25-34"],
        ["1/2", "3/4"],
        ["2021.03", "1999.12"],
        ["3.11.7", "3.12.1"],
        ["May", "June"],
        ["Market 12 2020", "Decor 1 2021"],
        [1_000_000_000, 2_100_000_000],
        [20_214_000, 20_210_301],
    ],
)
def test_what_only_looks_like_a_date(cells):
    assert not holds_dates(pd.Series(cells, name="value"))


def test_a_stated_number_is_no_clock():
    table = SECONDS.to_frame().assign(x=np.arange(61) ** 0.5)
    table.attrs["kinds"] = {"when": "number"}
    assert not Schema.fit(table).left_out


def test_times_of_day_are_not_durations():
    assert hours_of_day(pd.Series(["9:15", "17:40:03"])).tolist() == [9, 17]
    assert hours_of_day(pd.Series(["12:15 AM", "5:40 pm"])).tolist() == [0, 17]
    assert holds_dates(pd.Series(["9:15", "17:40"])) and not holds_dates(pd.Series(["3:05:00"]))


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_timedelta([3723, 90000, None], unit="s"),
        pd.to_timedelta([3723, 90000, None], unit="s").astype("duration[s][pyarrow]"),
        ["1:02:03", "25:00:00", None],
        ["0 days 01:02:03", "1 day, 1:00:00", None],
        ["PT1H2M3S", "P1DT1H", None],
        ["1h 2m 3s", "25h", None],
        ["62:03", "25:00:00", None],
    ],
)
def test_durations_are_seconds(cells):
    table = as_table(pd.DataFrame({"finish": cells}))
    schema = Schema.fit(table)
    assert schema.kinds == ["number"]
    np.testing.assert_array_equal(schema.numbers(table)[:, 0], [3723, 90000, np.nan])


def test_short_times_keep_their_unit_and_a_few_ratios_are_categories():
    assert as_durations(pd.Series(["3:30", "45:15"])).tolist() == [3.5, 45.25]
    assert Schema.fit(pd.DataFrame({"dilution": ["1:20", "1:40"]})).kinds == ["category"]
