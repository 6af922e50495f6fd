"""Codes and labels that stand for no answer."""

import numpy as np
import pandas as pd
import pytest

from latentia.data.no_answer import codes_among, find_codes, with_gaps
from latentia.data.schema import Schema

RNG = np.random.default_rng(0)
RATINGS, AGES = RNG.integers(1, 6, 300), RNG.integers(18, 81, 300)


@pytest.mark.parametrize(
    ("answers", "codes", "times"),
    [
        (RATINGS, [99], 1),
        (RATINGS, [8, 9], 6),
        (RATINGS, [-9, -8, -1], 4),
        (RATINGS, [-99, 98, 99], 2),
        (RNG.integers(1, 8, 300), [9], 6),
        (RNG.integers(0, 11, 300), [77, 88, 99], 3),
        (RNG.integers(0, 2, 300), [9], 5),
        (AGES, [99], 20),
        (AGES, [999], 1),
        (RNG.normal(50, 10, 300), [-999], 1),
        (RNG.normal(0, 10, 300), [-9999, 999.9], 2),
        (RNG.random(300), [-1], 10),
    ],
)
def test_codes_are_found(answers, codes, times):
    assert codes_among(np.r_[answers, np.repeat(codes, times), np.nan]) == codes


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(0, 100, 300),
        RNG.integers(1, 10, 300),
        RNG.integers(-3, 4, 300),
        RNG.choice([-2, -1, 1, 2], 300),
        RNG.choice([-1, 1], 300),
        RNG.integers(-1, 6, 300),
        RNG.choice([19, 29, 49, 99], 300),
        RNG.choice([0, 2, 4, 5, 6, 8], 300),
        np.r_[AGES, 99],
        np.r_[RNG.poisson(0.2, 300), 9],
        np.r_[np.zeros(300), 1, 1, 2, 3, 88],
    ],
)
def test_real_values_are_kept(values):
    assert codes_among(values.astype(float)) == []


def test_counts_have_hardly_any_false_codes(rng):
    means = rng.lognormal(-1, 1.5, 2000)
    counts = rng.poisson(means * rng.gamma(0.3, 1 / 0.3, (200, 2000)))
    assert len(find_codes(pd.DataFrame(counts))) <= 2


def test_the_schema_tells_of_codes_and_finds_them_in_new_rows():
    scale = pd.CategoricalDtype(["never", "always", "Don't know"], ordered=True)
    table = pd.DataFrame({"q": np.r_[RATINGS, 99], "often": scale.categories[np.arange(301) % 3]})
    table = table.astype({"often": scale})
    schema = Schema.fit(clean := with_gaps(table))
    assert clean["q"].max() == 5 and list(clean["often"].cat.categories) == ["never", "always"]
    assert table["q"].max() == 99 and not table.attrs
    assert '99, "Don\'t know", in q, often' in schema.notices()[0]
    new = schema.with_gaps(pd.DataFrame({"q": [99, 2], "often": ["always", "Don't know"]}))
    assert new.isna().to_numpy().tolist() == [[True, False], [False, True]]
    table.attrs["kinds"] = {"q": "number"}
    assert with_gaps(table)["q"].max() == 99
