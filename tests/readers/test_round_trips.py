"""A table written in each format reads back the same."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from pandas.testing import assert_frame_equal

from latentia import read
from latentia.data.readers.columns import plain_column
from latentia.data.readers.rows import read_rows
from latentia.data.readers.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WORDS = ["Bø", "a, b", 'say "so"', "x;y", "two\nlines", "犬", "tab\there", "p|q", "None of it"]


def random_table(rng, n_rows):
    def gapped(values):
        return pd.Series(values).mask((rng.random(n_rows) < 0.2) & (np.arange(n_rows) > 1))

    makers = [
        lambda: rng.integers(-999, 10**6, n_rows),
        lambda: gapped(rng.normal(size=n_rows) * 10.0 ** rng.integers(-6, 7)),
        lambda: gapped(np.r_[0.25, rng.normal(50, 20, n_rows - 1).round(3)]),
        lambda: gapped(rng.choice(WORDS, n_rows)),
        lambda: rng.random(n_rows) < 0.5,
    ]
    chosen = [0, *rng.integers(len(makers), size=rng.integers(1, 7))]
    return pd.DataFrame({f"v{j}": makers[k]() for j, k in enumerate(rng.permutation(chosen))})


def to_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for i, row in enumerate([list(frame), *frame.astype(object).to_numpy()]):
        for j, cell in enumerate(row):
            sheet.write(i, j, None if pd.isna(cell) else cell)
    book.save(path)


def to_survey(write):
    def save(frame, path):
        flags = list(frame.select_dtypes(bool))
        labels = {name: {0: "No", 1: "Yes"} for name in flags}
        coded = frame.astype(dict.fromkeys(flags, int))
        coded = coded.fillna({name: "" for name in coded if coded[name].dtype.kind == "O"})
        write(coded, str(path), variable_value_labels=labels)

    return save


def to_csv(**options):
    return lambda frame, path: frame.to_csv(path, index=False, **options)


def to_json(orient, **options):
    return lambda frame, path: frame.to_json(path, orient=orient, double_precision=15, **options)


WRITERS = {
    "csv": to_csv(),
    "quoted.csv.gz": to_csv(quoting=1, lineterminator="\r\n", na_rep="NA"),
    "german.csv": to_csv(sep=";", decimal=",", encoding="utf-8-sig"),
    "tsv": to_csv(sep="\t", encoding="utf-16"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "ods": lambda frame, path: frame.replace("\t", " ", regex=True).to_excel(path, index=False),
    "xls": to_xls,
    "sav": to_survey(pyreadstat.write_sav),
    "dta": to_survey(pyreadstat.write_dta),
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": to_json("records", lines=True),
    **{f"{way}.json": to_json(way) for way in ("records", "columns", "index", "split", "table")},
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("seed", range(6))
def test_a_table_reads_back_the_same(tmp_path, form, seed):
    rng = np.random.default_rng(seed)
    frame = random_table(rng, 2000 if seed == 0 and "sv" in form else rng.integers(3, 30))
    WRITERS[form](frame, path := tmp_path / f"t.{form}")
    expected = frame.replace("\t", " ", regex=True) if form == "ods" else frame
    same = {"check_index_type": False, "check_dtype": False, "rtol": 1e-13, "atol": 1e-14}
    found = read(path)
    assert_frame_equal(found, expected, **same)
    assert [t.kind for t in found.dtypes] == [t.kind for t in expected.dtypes]
    assert_frame_equal(pd.DataFrame([row for _, row in read_rows(path)]), expected, **same)


@pytest.mark.parametrize("form", ["csv", "quoted.csv.gz", "german.csv"])
@pytest.mark.parametrize("seed", range(2))
def test_a_long_table_with_gaps_reads_back_the_same(tmp_path, form, seed):
    """Its first and last rows are parsed apart from the others, and then joined to them."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1500, 4000))
    columns = {
        "rating": rng.integers(1, 7, n).astype(float),
        "amount": rng.normal(50, 20, n).round(2),
        "word": rng.choice(WORDS[:4], n),
        "code": [f"Å{i} of a longer name" for i in rng.permutation(n)],
    }
    frame = pd.DataFrame({"n": rng.integers(999, size=n)})
    for name, values in columns.items():
        for place, gaps in {
            "early": np.s_[2:],
            "middle": np.s_[400:500],
            "late": np.s_[-9:],
        }.items():
            hidden = np.zeros(n, dtype=bool)
            hidden[gaps] = rng.random(n)[gaps] < 0.3
            frame[f"{name} {place}"] = pd.Series(values).mask(hidden)
    WRITERS[form](frame, path := tmp_path / f"t.{form}")
    assert_frame_equal(read(path), frame, check_dtype=False)


def test_numbers_with_gaps_are_read_from_slices_of_an_array():
    texts = pa.array(["1.5", "", "2.5", "3.5", "4.5", "5.5"])
    numbers, _ = plain_column(pa.chunked_array([texts[:3], texts[3:]]), Settings(name="t"))
    np.testing.assert_array_equal(numbers, [1.5, np.nan, 2.5, 3.5, 4.5, 5.5])
