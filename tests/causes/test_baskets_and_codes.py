"""Signs as baskets, as answers coded 1 and 2 and as counts, and how a cause's signs are shown."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import latentia
from latentia import HiddenCauses, InputError
from latentia.cli.main import main
from latentia.datasets import make_symptoms
from latentia.report.answer import answer_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIGNS = make_symptoms(60, random_state=0)[0].astype(bool)
SIGNS = SIGNS[SIGNS.any(axis=1)].reset_index(drop=True)
BASKETS = [[*SIGNS.columns[row]] for row in SIGNS.to_numpy()]
WIDEST = max(map(len, BASKETS))
LONG = [(f"b{i}", item) for i, basket in enumerate(BASKETS) for item in basket]


def quick(n_sweeps=20, **options):
    return HiddenCauses(n_sweeps=n_sweeps, n_chains=2, random_state=0, verbose=False, **options)


def text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def same_draws(first, second):
    return np.array_equal(first.posterior_.log_joint, second.posterior_.log_joint)


PADDED = [basket + [""] * (WIDEST - len(basket)) for basket in BASKETS]
LAYOUTS = {
    "lines": text(BASKETS),
    "semicolons and spaces": text(BASKETS, "; "),
    "padded": text(PADDED),
    "padded under a header": text([[f"Item {j}" for j in range(WIDEST)], *PADDED]),
    "named": text([f"T{i}", *basket] for i, basket in enumerate(BASKETS)),
    "counted": text([len(basket), *basket] for basket in BASKETS),
    "listed in a cell": "id,items\n" + text([i, f'"{",".join(b)}"'] for i, b in enumerate(BASKETS)),
    "long": text([("basket", "item"), *LONG]),
    "long under a title": text([("Sales",), ("basket", "item"), *LONG]),
    "long with the item first": text([("item", "basket"), *(row[::-1] for row in LONG)]),
    "lines under a title": "Sales of May\n\n" + text(BASKETS),
    "long without a header": text(LONG),
    "long with repeats": text([("order", "product"), *LONG, *LONG[:9]]),
    "long with a slip of case": text([*LONG[:-1], (LONG[-1][0], LONG[-1][1].upper())]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_baskets_gives_the_same_table(tmp_path, layout):
    (tmp_path / "b.csv").write_text(LAYOUTS[layout])
    table = latentia.read(tmp_path / "b.csv", baskets=True)
    assert table.reset_index(drop=True).equals(SIGNS)


def test_numbered_items_may_be_parted_by_spaces(tmp_path):
    (tmp_path / "b.dat").write_text("1 2 3\n2\n3 1\n")
    table = latentia.read(tmp_path / "b.dat", baskets=True)
    assert table.astype(int).to_dict("list") == {"1": [1, 0, 1], "2": [1, 1, 0], "3": [1, 0, 1]}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_among_more_columns_those_of_the_basket_and_the_item_are_named(tmp_path, suffix):
    path = tmp_path / f"b.{suffix}"
    sales = pd.DataFrame(LONG, columns=["till", "what"]).assign(day="Monday", price=2)
    getattr(sales, f"to_{suffix}")(path, index=False)
    with pytest.raises(InputError, match="name those two columns"):
        latentia.read(path, baskets=True)
    table = latentia.read(path, baskets=True, columns=["day", "till", "what"], drop=["cough"])
    assert table.index[0] == "Monday b0"
    assert table.reset_index(drop=True).equals(SIGNS.drop(columns="cough"))


def test_a_table_of_signs_is_not_taken_for_baskets(tmp_path):
    SIGNS.astype(int).to_csv(tmp_path / "s.csv", index=False)
    with pytest.raises(InputError, match="a column for each item, leave out"):
        latentia.read(tmp_path / "s.csv", baskets=True)


def test_the_verb_fits_baskets_and_takes_unlisted_items_of_new_ones_as_absent(tmp_path, capsys):
    (tmp_path / "b.csv").write_text(LAYOUTS["long"])
    (tmp_path / "new.csv").write_text("cough,fever,caviar\nfever\n")
    out, short = str(tmp_path / "out"), ["--baskets", "--sweeps", "60", "--json"]
    assert main(["causes", str(tmp_path / "b.csv"), *short, "--out", out]) == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == len(SIGNS)
    assert pd.read_csv(f"{out}/activations.csv")["case"][0] == "b0"
    assert main(["predict", out, str(tmp_path / "new.csv"), "--baskets", "--json"]) == 0
    predicted = pd.read_json(io.StringIO(capsys.readouterr().out), lines=True)
    new = pd.DataFrame(0, [0, 1], SIGNS.columns).assign(cough=[1, 0], fever=1)
    expected = latentia.load(f"{out}/model.npz").transform(new)
    assert predicted.drop(columns="row").to_numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("yes", [1, 2])
def test_of_answers_coded_1_and_2_the_rarer_is_yes(tmp_path, yes):
    signs = SIGNS.assign(gout=False)
    coded = pd.DataFrame(np.where(signs, yes, 3 - yes), columns=signs.columns)
    plain, model = quick().fit(signs), quick().fit(coded)
    assert same_draws(model, plain)
    assert f"{yes} is read as yes" in model.notices_[0]
    assert same_draws(quick(yes=3 - yes).fit(coded), quick().fit(~signs))
    model.save(tmp_path / "model.npz")
    model = latentia.load(tmp_path / "model.npz")
    assert np.array_equal(model.transform(coded[:1]), plain.transform(signs[:1]))
    drawn = model.sample(30, {"cough": yes}, random_state=0)
    assert (drawn == yes).equals(plain.sample(30, {"cough": 1}, random_state=0) == 1)
    with pytest.raises(InputError, match="is 0, but this column's answers are coded 1 and 2"):
        model.transform(signs.astype(int))


def test_counts_are_presence_only_on_request(rng):
    counts = SIGNS * rng.integers(1, 5, SIGNS.shape)
    for form in (counts, sparse.csr_array(counts)):
        with pytest.raises(InputError, match="presence=True"):
            quick().fit(form)
        assert same_draws(model := quick(presence=True).fit(form), quick().fit(SIGNS))
        assert np.array_equal(model.transform(form), model.activations_)
    with pytest.raises(InputError, match="is -2"):
        quick(presence=True).fit([[0, 3], [-2, 1]])


def test_a_common_sign_does_not_head_a_cause_and_the_page_keeps_the_marks(tmp_path, rng):
    on = rng.random(3000) < 0.2
    strengths = np.array([0.8, 0.6, 0.45, 0.3, 0.15])
    leaks = np.array([0.4, 0.02, 0.02, 0.02, 0.02])
    X = rng.random((3000, 5)) > (1 - leaks) * (1 - on[:, None] * strengths)
    model = quick(200).fit(pd.DataFrame(X, columns=["milk", "flour", "yeast", "salt", "eggs"]))
    assert model.summary()["signs"][0] == ["flour", "yeast", "salt", "eggs", "milk"]
    result = model.result()
    assert result.strengths[0].argmax() == 0
    assert result.if_off[0] == pytest.approx(X[~on].mean(axis=0), abs=0.04)
    assert result.if_on[0] == pytest.approx(X[on].mean(axis=0), abs=0.06)
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert answer_for(result).terminal().iloc[0, -1] in page and "A question mark means" in page
