"""The answer as JSON, CSV and table cells."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from model_files.make import FOLDER, MODELS

import latentia
from latentia.report.answer import answer_for
from latentia.report.exports import csv_text, result_json, table_csv
from latentia.report.words import cell_texts, counted, listed


@pytest.mark.parametrize("name", MODELS)
def test_every_model_gives_strict_json_and_tables_without_formulas(name):
    answer = answer_for(latentia.load(FOLDER / f"{name}.npz").result())
    result = json.loads(result_json(answer), parse_constant=pytest.fail)
    assert result["n_rows"] == (8 if name == "AdditiveClustering" else 60)
    assert result["n_columns"] in (4, 8) and result["count"] >= 1
    assert sum(result["count_posterior"].values()) == pytest.approx(1)
    text = "".join(csv_text(table.frame) for table in answer.tables())
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
    assert any("=1+1" in cell for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


def test_labels_stay_text_and_numbers_stay_numbers():
    frame = pd.DataFrame(
        {"=a": pd.Categorical(["@b", " +c"]), "n": [-1, 2], "words": [["-d", "e"], []]},
        index=pd.Index(["=f", "g\r=h"], name="-i"),
    )
    assert list(csv.reader(io.StringIO(csv_text(frame), newline=""))) == [
        ["'-i", "'=a", "n", "words"],
        ["'=f", "'@b", "-1", "'-d, e"],
        ["g\n=h", "' +c", "2", ""],
    ]


def test_excel_is_told_of_utf_8_only_when_it_matters():
    assert table_csv(pd.DataFrame({"a": [1]})) == b"a\n1\n"
    assert table_csv(pd.DataFrame({"é": [1]})) == "\ufeffé\n1\n".encode()


def test_cells_as_people_read_them():
    frame = pd.DataFrame({"p": [0.5, -1e-9], "mass": [4200.4, np.nan], "ok": [True, False]})
    assert cell_texts(frame) == [("0.50", "4,200", "yes"), ("0.00", "", "no")]
    assert (counted(1, "row"), counted(1200, "row")) == ("1 row", "1,200 rows")
    assert [listed("abc"[:n]) for n in range(4)] == ["", "a", "a and b", "a, b and c"]
