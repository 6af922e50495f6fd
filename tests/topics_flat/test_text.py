"""Strings, token lists and matrices as input."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from latentia import LDA, InputError
from latentia.data.tokens import tokenise

TEXTS = ["The cat chased the mouse.", "A cat and a dog!", "Stocks fell; the dog slept, the dog."]


def fit(X, **options):
    return LDA(n_topics=2, n_sweeps=3, n_chains=1, verbose=False, **options).fit(X)


pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don’t touch Anna's CAFÉ", ["don't", "touch", "anna", "café"]),
        ("cafe\u0301 ﬁsh ＡＢＣ hy\u00adphen", ["café", "fish", "abc", "hyphen"]),
        ("a 1999 co2 snake_case well-known", ["co2", "snake", "case", "well", "known"]),
        ("हिन्दी भाषा, Привет λόγος", ["हिन्दी", "भाषा", "привет", "λόγος"]),
        ("自然语言。猫 gpu芯片", ["自然", "然语", "语言", "猫", "gpu", "芯片"]),
    ],
)
def test_tokens(text, tokens):
    assert tokenise(text) == tokens


def test_every_form_of_input_gives_the_same_counts():
    model = fit(TEXTS)
    words, counts = model.vocabulary_, model._counts.toarray()
    assert words == ["cat", "chased", "dog", "fell", "mouse", "slept", "stocks"]
    assert counts[2].tolist() == [0, 0, 2, 1, 0, 1, 1]
    frame = pd.DataFrame(counts, columns=words)
    forms = [
        np.array(TEXTS),
        np.array(TEXTS, dtype=object)[:, None],
        iter(TEXTS),
        pd.Series(TEXTS),
        pd.DataFrame({"text": TEXTS}),
        [list(np.repeat(words, row)) for row in counts],
        frame,
        frame.replace(0, np.nan),
        frame.astype(pd.SparseDtype(int, 0)),
    ]
    for other in [*map(fit, forms), fit(sparse.coo_matrix(counts), vocabulary=words)]:
        assert other.vocabulary_ == words
        assert np.array_equal(other._counts.toarray(), counts)


def test_a_matrix_is_used_as_given():
    counts = pd.DataFrame({"the": [1] + [0] * 59, "unused": 0, "cat": 1})
    assert np.array_equal(fit(counts)._counts.toarray(), counts)
    assert fit(counts.to_numpy().tolist()).components_.shape == (2, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_df": 2}, ["cat", "dog"]),
        ({"min_df": 0.5, "stop_words": None}, ["cat", "dog", "the"]),
        ({"min_df": 2, "stop_words": ["The", "CAT"]}, ["dog"]),
        ({"max_df": 1}, ["chased", "fell", "mouse", "slept", "stocks"]),
        ({"max_words": 1}, ["dog"]),
        ({"vocabulary": {"dog": 1, "the": 0, "emu": 2}}, ["the", "dog", "emu"]),
    ],
)
def test_choosing_words(options, words):
    assert fit(TEXTS, **options).vocabulary_ == words


def test_a_large_text_loses_its_rare_words_and_says_so():
    model = fit(["cat dog"] * 59 + ["cat aardvark"])
    assert model.vocabulary_ == ["cat", "dog"]
    assert "1 in fewer than 2 documents" in model.notices_[0]


def test_columns_are_matched_by_word_or_else_by_place():
    frame = pd.DataFrame({"the": [5, 5], "cat": [3, 0], "dog": [0, 4]}, index=["a", "b"])
    model = fit(frame, stop_words="english")
    assert (model.vocabulary_, model.document_names_) == (["cat", "dog"], ["a", "b"])
    for same in (frame.iloc[:, ::-1], frame.to_numpy(), ["cat cat cat", "dog " * 4 + "emu"]):
        assert np.array_equal(model.transform(same), model.transform(frame))


def test_partial_fit_grows_the_vocabulary_but_not_by_words_found_too_common():
    model = fit(TEXTS, max_df=1).partial_fit(["cat emu", "mouse"])
    assert model.vocabulary_ == ["chased", "fell", "mouse", "slept", "stocks", "emu"]
    assert model._counts.toarray()[3:].tolist() == [[0, 0, 0, 0, 0, 1], [0, 0, 1, 0, 0, 0]]
    assert fit(np.eye(2)).partial_fit(np.eye(3)).components_.shape == (2, 3)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ("one string", {}, "one str"),
        ([], {}, "no documents"),
        (["the and", "", None], {}, "no words to model.*stop list"),
        (np.zeros((2, 3)), {}, "no words to model"),
        (np.array([[1, 0.5]]), {}, "Row 1 .*, column 1 is 0.5.*tf-idf"),
        (pd.DataFrame({"a": [1, -2]}), {}, "Row 2 .*, column 'a' is -2"),
        (np.array([[np.inf]]), {}, "is inf"),
        (np.array([[1e12]]), {}, "the limit is"),
        (np.arange(3), {}, "2D array"),
        (["text", ["tokens"]], {}, "Document 1 is a string"),
        (["text", 3], {}, "Document 2 is of type int"),
        ([["cat", 3]], {}, "Document 1 is neither"),
        (pd.DataFrame({"n": [1], "body": ["cat"]}), {}, "Column 'body'"),
        (np.eye(2), {"vocabulary": ["cat"]}, "vocabulary has 1 words"),
        (TEXTS, {"stop_words": "french"}, "stop_words must be"),
        (TEXTS, {"min_df": 1.5}, "min_df must be"),
        (TEXTS, {"min_df": 9}, "fewer than 9 documents"),
        (TEXTS, {"max_words": 0}, "max_words must be"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(InputError, match=message):
        fit(X, **options)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_identifiers_are_not_words_though_words_may_be_named_like_them(library):
    columns = {"doc_id": range(101, 121), "index": [*range(15), 0, 0, 0, 0, 0], "cat": [1, 2] * 10}
    columns = {name: list(cells) for name, cells in columns.items()}
    module = pytest.importorskip(library)
    model = fit((module.table if library == "pyarrow" else module.DataFrame)(columns))
    assert model.vocabulary_ == ["index", "cat"]
    assert (model.notices_[0].code, model.notices_[0].fields["columns"]) == ("left_out", ["doc_id"])


def test_a_column_of_sentences_is_no_identifier():
    frame = pd.DataFrame({"body": [f"the cat sat on mat {i}" for i in range(20)], "year": 1999})
    with pytest.raises(InputError, match="Column 'body'"):
        fit(frame)


def test_a_model_of_bare_counts_cannot_read_text():
    with pytest.raises(InputError, match="knows no words"):
        fit(np.eye(2)).transform(["cat"])
