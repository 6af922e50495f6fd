"""Free sorts become the share of people who put each pair together."""

import json

import numpy as np
import pandas as pd
import pytest

from latentia import InputError
from latentia.cli.main import main
from latentia.data.readers.similarities import read_similarities
from latentia.data.similarities import as_judgments

ITEMS = ["oak", "elm", "rose", "tulip", "moss", "fern"]
GROUPS = np.array(
    [
        [1, 1, 2, 2, 3, 3],
        [1, 1, 2, 2, 2, 3],
        [2, 2, 1, 1, 1, 1],
        [1, 1, 1, 2, 3, 3],
        [3, 3, 1, 1, 2, 2],
    ]
).T
SHARES = np.where(np.eye(6), np.nan, (GROUPS[:, None] == GROUPS).mean(axis=2))
NUMBERED = pd.DataFrame(GROUPS, ITEMS, [f"P{k}" for k in range(5)])
NAMED = NUMBERED.map({1: "tall; green", 2: "pretty", 3: "damp"}.get)
LONG = NAMED.rename_axis("Card").melt(
    var_name="Participant", value_name="Category", ignore_index=False
)
LAYOUTS = {
    "numbered groups": NUMBERED,
    "named groups": NAMED,
    "under a heading": NAMED.rename_axis("plant"),
    "items last": NAMED.assign(plant=ITEMS).set_index("P0"),
    "a slip of case": NAMED.assign(P0=["Tall;  green", *NAMED["P0"][1:]]),
    "a stray full stop": NAMED.assign(P0=["tall; green.", *NAMED["P0"][1:]]),
    "a row for each person": NAMED.T.rename_axis("subject"),
    "a row for each person and item": LONG.reset_index().set_index("Participant"),
}


def judged(X, form=None):
    notices = []
    return as_judgments(X, form, False, notices.append, None), notices


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_shares(tmp_path, layout):
    LAYOUTS[layout].to_csv(tmp_path / "sorts.csv")
    for X in (read_similarities(tmp_path / "sorts.csv"), pd.read_csv(tmp_path / "sorts.csv")):
        found, notices = judged(X)
        assert found.names == ITEMS and "free sorts of 6 items by 5 people" in notices[0]
        np.testing.assert_allclose(found.values, SHARES)


def test_the_noise_is_the_standard_error_between_people():
    variances = (SHARES * (1 - SHARES) / 4)[np.triu_indices(6, 1)]
    assert judged(NUMBERED)[0].standard_error == pytest.approx(np.sqrt(variances.mean()))


def test_a_blank_is_an_item_that_was_not_sorted_and_a_column_of_notes_is_no_sort():
    sorts = NAMED.assign(notes="checked")
    sorts.loc[["oak", "rose"], "P3"] = None
    found, notices = judged(sorts)
    assert (found.values[0, 2], found.values[0, 1]) == (0, 1) and "notes" in notices[1]


def test_few_people_or_unnamed_items_need_the_form():
    for X in (GROUPS, NUMBERED.iloc[:, :2]):
        with pytest.raises(InputError, match="must be square"):
            judged(X)
    np.testing.assert_allclose(judged(GROUPS, "sorts")[0].values, SHARES)


def test_a_matrix_of_whole_ratings_that_lacks_a_column_is_not_taken_for_sorts():
    with pytest.raises(InputError, match="must be square"):
        judged(pd.DataFrame(GROUPS, ITEMS, ITEMS[:5]))


def test_an_item_in_two_groups_of_one_person_is_refused():
    rows = LONG.reset_index()
    with pytest.raises(InputError, match="'P0' puts 'oak' into two groups"):
        judged(pd.concat([rows, rows[:1].assign(Category="wood")], ignore_index=True))


def test_the_verb_reads_the_sorts_of_perfumes(real_data, capsys):
    path = real_data / "similarity/perfume_sorts.csv"
    assert main(["similarity", str(path), "--sweeps", "100", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["n_rows"] == 12
    assert any({"JadoreEP", "JadoreET"} <= {*feature["members"]} for feature in result["features"])
