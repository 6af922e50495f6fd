"""Formats other than delimited text."""

import datetime as dt
import json
import struct
import zlib

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import tifffile
from pandas.testing import assert_frame_equal
from PIL import Image
from scipy import io, sparse

from latentia import InputError, read
from latentia.data.readers.reader import text_records
from latentia.data.readers.rows import read_rows
from latentia.data.readers.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FRAME = pd.DataFrame(
    {
        "name": ["a", "b", "c"],
        "x": [1.234, np.nan, 2.345],
        "n": [1, 2, 3],
        "ok": [True, False, True],
    }
)
MATRIX = np.array([[1.0, 0, 2], [0, 3, 0]])
TABLES = {
    "xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": FRAME.to_parquet,
    "jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "json": lambda path: FRAME.to_json(path, orient="records", indent=1),
    "csv.bz2": lambda path: FRAME.to_csv(path, index=False),
    "csv.xz": lambda path: FRAME.to_csv(path, index=False),
}
MATRICES = {
    "npy": lambda path: np.save(path, MATRIX),
    "npz": lambda path: np.savez(path, scores=MATRIX, labels=[1, 2]),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csc_matrix(MATRIX)),
    "mat": lambda path: io.savemat(path, {"X": MATRIX, "Z": MATRIX.T}),
    "mtx": lambda path: io.mmwrite(path, sparse.coo_matrix(MATRIX)),
}


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", TABLES)
def test_tables_are_known_by_their_contents(tmp_path, suffix):
    TABLES[suffix](path := tmp_path / f"t.{suffix}")
    assert_frame_equal(read(path), FRAME)
    assert list(read(path, drop=["x"], types={"n": "text"})["n"]) == ["1", "2", "3"]
    assert_frame_equal(read(path.rename(tmp_path / "nameless")), FRAME)


@pytest.mark.parametrize("suffix", MATRICES)
def test_matrices(tmp_path, suffix):
    MATRICES[suffix](path := tmp_path / f"m.{suffix}")
    values = read(path)
    assert sparse.issparse(values) == (suffix in ("mtx", "sparse.npz"))
    assert np.array_equal(sparse.csr_matrix(values).toarray(), MATRIX)
    assert read(path, drop=["column2"]).shape == (2, 2)


@pytest.mark.parametrize("suffix", TABLES | MATRICES)
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    (TABLES | MATRICES)[suffix](path := tmp_path / f"t.{suffix}")
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=path.name):
        read(path)


def test_a_folder_of_parquet_files(tmp_path):
    for part in range(2):
        FRAME.to_parquet(tmp_path / f"{part}.parquet")
    assert read(tmp_path)["n"].tolist() == [1, 2, 3] * 2


def test_sheets(tmp_path):
    table = [["a", "b"], [1, 2], [3, 4]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=table)
    assert read(path)["b"].tolist() == [2, 4]
    path = workbook(tmp_path / "b.xlsx", May=table, June=[*table, [5, 6]])
    with pytest.raises(InputError, match='"May", "June". Choose one, as in `sheet=.May.`'):
        read(path)
    assert len(read(path, sheet="June")) == len(read(path, sheet=2)) == 3


def test_a_workbooks_numbers_ignore_the_decimal_mark_of_its_text(tmp_path):
    path = workbook(tmp_path / "a.xlsx", S=[["a", "b"], [1.234, "1,5"]])
    assert read(path).iloc[0].tolist() == read(path, decimal=",").iloc[0].tolist() == [1.234, 1.5]


def test_a_workbooks_dates_errors_and_zeros(tmp_path):
    days = [dt.datetime(2020, 1, 2), dt.datetime(2020, 1, 3, 4, 5)]
    rows = [["name", "x", "day"], ["a b: c", 0, days[0]], ["d", "#DIV/0!", days[1]]]
    expected = {"name": ["a b: c", "d"], "x": [0, np.nan]}
    expected["day"] = ["2020-01-02", "2020-01-03 04:05:00"]
    assert_frame_equal(read(workbook(tmp_path / "a.xlsx", S=rows)), pd.DataFrame(expected))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_stated_strings_are_believed(tmp_path, suffix):
    frame = pd.DataFrame({"zip": ["01234", "20001"], "land": ["NA", "ZA"]})
    path = tmp_path / f"t.{suffix}"
    frame.to_parquet(path) if suffix == "parquet" else frame.to_json(
        path, orient="records", lines=True
    )
    assert_frame_equal(read(path), frame)
    assert [row for _, row in read_rows(path)] == frame.to_dict("records")
    assert read(path, types={"zip": "number"})["zip"].tolist() == [1234, 20001]


def test_an_uncomputed_formula_is_not_a_missing_value(tmp_path):
    with pytest.raises(InputError, match="formula in B2 has no value"):
        read(workbook(tmp_path / "a.xlsx", S=[["a", "b"], [1, "=A2*2"]]))


def test_arrays_that_need_a_choice_or_are_unsafe(tmp_path):
    np.savez(path := tmp_path / "two.npz", a=MATRIX, b=MATRIX.T)
    with pytest.raises(InputError, match="`sheet='a'`"):
        read(path)
    assert read(path, sheet="b").shape == (3, 2)
    np.save(path := tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="Python objects"):
        read(path)


def test_a_matrix_too_large_for_memory_is_refused_at_once(tmp_path):
    path = tmp_path / "vast.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n9000000000000 2 1\n1 1 1\n")
    with pytest.raises(InputError, match="GB of memory"):
        read(path)


def test_json_lines_with_gaps_and_a_bad_line(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"a": 1}\n\n{"b": "x", "a": null}\n')
    assert_frame_equal(read(path), pd.DataFrame({"a": [1, np.nan], "b": [np.nan, "x"]}))
    path.write_text('{"a": 1}\n\n{"a": }\n')
    with pytest.raises(InputError, match="line 3: this is not JSON"):
        read(path)


def test_sequences(tmp_path):
    (path := tmp_path / "v.seq").write_text("% names:\n\nhome news\n% visits:\n1 1 2\n2\n")
    assert read(path).to_dict("list") == {"home": [2, 0], "news": [1, 1]}
    path.write_text("home home news\nnews\n")
    assert read(path).to_dict("list") == {"home": [2, 0], "news": [1, 1]}
    path.write_text("home news\n1 2\n3\n")
    with pytest.raises(InputError, match='line 3: "3" is not an event'):
        read(path)


def test_a_grid_may_be_a_triangle(tmp_path):
    (path := tmp_path / "t.csv").write_text("a\n\nb;0,5\nc;0,1;0,2\n")
    found = text_records(path, Settings(name="t.csv"))
    assert found == [(1, ["a"]), (3, ["b", "0,5"]), (4, ["c", "0,1", "0,2"])]


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_merged_cells_value_is_in_each_of_its_rows(tmp_path, suffix):
    frame = pd.DataFrame({"region": ["N", "N", "S", "S"], "town": [*"abcd"], "x": [1, 2, 3, 4]})
    frame.set_index(["region", "town"]).to_excel(path := tmp_path / f"t.{suffix}", startrow=2)
    assert_frame_equal(read(path), frame)


def test_cells_merged_along_a_row_are_filled_but_a_title_is_not(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Results"], ["zip", "a", "b"], ["01234", 5], ["20001", 6, 7], ["30002", 8, 9]]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:C3")
    book.save(path := tmp_path / "t.xlsx")
    expected = {"zip": ["01234", "20001", "30002"], "a": [5, 6, 8], "b": [5, 7, 9]}
    assert read(path).to_dict("list") == expected


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_keeps_the_names_of_rows(tmp_path, orient):
    frame = FRAME.set_index("name")
    frame.to_json(path := tmp_path / "t.json", orient=orient)
    assert_frame_equal(read(path), frame, check_names=False)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(pd.DataFrame({"x": [5, 6]}).to_dict("tight")),
        pd.Series([5, 6], name="x").to_json(orient="split"),
        pd.Series([5, 6]).to_json(),
        '[["x"], [5], [6]]',
    ],
)
def test_other_layouts_of_json(tmp_path, text):
    (path := tmp_path / "t.json").write_text(text)
    assert read(path).to_numpy().tolist() == [[5], [6]]


def test_a_fault_in_a_json_document_has_its_line(tmp_path):
    (path := tmp_path / "t.json").write_text('[\n{"a": 1},\n{"a": 2,, }\n]')
    with pytest.raises(InputError, match="line 3: this is not JSON"):
        read(path)


def test_a_partitioned_folder_keeps_its_partitions_and_not_its_scraps(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["name", "n"])
    (tmp_path / "_temporary").mkdir()
    FRAME.to_parquet(tmp_path / "_temporary" / "0.parquet")
    (tmp_path / "README.txt").write_text("Three rows.")
    assert_frame_equal(read(tmp_path)[list(FRAME)], FRAME, check_dtype=False)


def test_big_endian_arrays(tmp_path):
    np.save(path := tmp_path / "m.npy", MATRIX.astype(">f8"))
    assert read(path).dtype.isnative and np.array_equal(read(path), MATRIX)


ANSWERS = pd.DataFrame({"like": [3.0, 1, 2, 9], "sex": [2.0, 1, 1, 2], "left": [0.0, 4, 10, 99]})
LABELS = {
    "like": {1: "little", 2: "so-so", 3: "a lot", 9: "refused"},
    "sex": {1: "male", 2: "female"},
    "left": {0: "far left", 10: "far right", 99: "no idea"},
}


def test_spss_labels_measures_and_missing_codes(tmp_path):
    about = {"missing_ranges": {"like": [9]}, "variable_measure": {"like": "ordinal"}}
    pyreadstat.write_sav(
        ANSWERS, path := str(tmp_path / "s"), variable_value_labels=LABELS, **about
    )
    with pytest.warns(UserWarning, match='"left": the answers "no idea" are read as missing'):
        frame = read(path)
    assert frame["like"].cat.ordered and frame["like"].cat.codes.tolist() == [2, 0, 1, -1]
    assert list(frame["like"].cat.categories) == ["little", "so-so", "a lot"]
    assert not frame["sex"].cat.ordered and frame["sex"][0] == "female"
    assert frame["left"].dropna().tolist() == [0, 4, 10]
    for missing in (["99"], ["no idea"]):
        frame = read(path, missing=missing, types={"sex": "number"})
        assert frame["left"].isna().tolist() == [False] * 3 + [True] and frame["sex"][0] == 2


def test_stata_labels_and_missing_codes(tmp_path):
    answers = ANSWERS.astype(object).replace({"like": {9: "a"}})
    path, codes = str(tmp_path / "s.dta"), {"like": ["a"]}
    pyreadstat.write_dta(answers, path, variable_value_labels=LABELS, missing_user_values=codes)
    like = read(path, types={"like": "ordinal"})["like"]
    assert like.cat.ordered and like.cat.codes.tolist() == [2, 0, 1, -1] and like[0] == "a lot"


def test_every_page_of_a_tiff_is_read_upright(tmp_path, rng):
    pages = rng.integers(256, size=(3, 4, 6), dtype=np.uint8)
    first, *others = map(Image.fromarray, pages)
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=others, tiffinfo={274: 6})
    for images in (read(path), read(tmp_path)):
        assert np.array_equal(images.pixels, np.rot90(pages, -1, axes=(1, 2)))
        assert images.names == [f"a.tif, page {k}" for k in (1, 2, 3)]


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib"}])
def test_16_bit_colour_keeps_all_its_bits(tmp_path, rng, options):
    pixels = rng.integers(2**16, size=(2, 5, 7, 3), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", **options)
    assert np.array_equal(read(tmp_path).pixels, pixels)


def test_16_bit_colour_in_a_png(tmp_path, rng):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    pixels = rng.integers(2**16, size=(5, 7, 3), dtype=np.uint16)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 7, 5, 16, 2, 0, 0, 0))
    body = chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + head + body)
    assert np.array_equal(read(tmp_path).pixels[0], pixels)
