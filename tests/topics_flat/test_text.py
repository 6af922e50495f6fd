"""Strings, token lists and matrices as input."""

import warnings
from collections import Counter, UserDict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import latentia
from latentia import LDA, InputError
from latentia.data.languages import NAMES, likely_languages, stop_list
from latentia.data.tokens import Tokeniser

TEXTS = ["The cat chased the mouse.", "A cat and a dog!", "Stocks fell; the dog slept, the dog."]


def fit(X, **options):
    return LDA(n_topics=2, n_sweeps=3, n_chains=1, verbose=False, **options).fit(X)


pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don’t touch Anna's CAFÉ", ["don't", "touch", "anna", "café"]),
        ("cafe\u0301 ﬁsh ＡＢＣ hy\u00adphen", ["café", "fish", "abc", "hyphen"]),
        ("a 1999 3rd 2.5m co2 snake_case well-known", ["co2", "snake", "case", "well", "known"]),
        ("COVID-19, E78.5; C++ or C# in 3D", ["covid-19", "e78.5", "c++", "or", "c#", "in", "3d"]),
        ("हिन्दी भाषा, Привет λόγος 밥", ["हिन्दी", "भाषा", "привет", "λόγος", "밥"]),
        ("自然语。猫 gpu", ["自", "自然", "然", "然语", "语", "猫", "gpu"]),
        ("fish&amp;chips<br/>at <a href='x y'>sea</a>", ["fish", "chips", "at", "sea"]),
        ("see https://a.org/b?c=1 www.d.com me@e.org<style>p{top:0}</style>", ["see"]),
        (
            "l'école qu’il dell'arte aujourd'hui",
            ["école", "qu", "il", "dell", "arte", "aujourd'hui"],
        ),
        ("we'll o'clock ma'am", ["we'll", "o'clock", "ma'am"]),
        ("irri-\ngation sedi\u00ad\r\n ment IN-\nFLOW", ["irrigation", "sediment", "inflow"]),
        ("Baden-\nWürttemberg 10-\nfold", ["baden", "württemberg", "fold"]),
        ("ok😂😂 👍🏽❤️❤ 🇫🇷🇩🇪 👩‍🚀 Acme™ © ↔", ["ok", *"😂😂👍❤❤", "🇫🇷", "🇩🇪", "👩‍🚀", "acme"]),
        ("ข้าวอร่อยน้ำทำงานok", ["ข้าว", "อร่อย", "น้ำ", "ทำงาน", "ok"]),
        ("ພາສາລາວ", ["ພາສາ", "ລາວ"]),
        ("less < than and more > than", ["less", "than", "and", "more", "than"]),
    ],
)
def test_tokens(text, tokens):
    assert Tokeniser()(text) == tokens


def test_the_basic_rule_of_older_models():
    assert Tokeniser("basic")("A co2 www.d.com 自然语") == ["co2", "www", "com", "自然", "然语"]


@pytest.mark.parametrize(
    ("text", "languages", "words"),
    [
        ("Der Zug ist nicht auf dem Gleis und die Bahn", ["de"], "bahn gleis zug"),
        ("L'eau de la rivière est dans le lac qu'il aime", ["fr"], "aime eau lac rivière"),
        ("El perro y la casa de los niños que están en Lima", ["es"], "casa lima niños perro"),
        ("Он не был в театре и на реке но это так", ["ru"], "реке театре"),
        ("İstanbul'da bir ışık ve bu IŞIK için daha çok", ["tr"], "istanbul ışık"),  # noqa: RUF001
        ("東京のホテルで会議をしたが、それは重要です", ["ja"], "ホテル 会議 東京 重要"),
        ("我们 的 数据库 和 他们 的 互联网 是 在 猫", ["zh"], "互联网 数据库 猫"),
        ("river boat net sail dog", [], "boat dog net river sail"),
        ("4019 25000 I10", [], "25000 4019 i10"),
    ],
)
def test_languages(text, languages, words):
    model = fit([text] * 2)
    assert [n.fields["languages"] for n in model.notices_ if n.code == "language"] == [languages]
    assert model.vocabulary_ == words.split()


def test_two_languages_in_one_corpus_and_languages_by_name():
    texts = ["Der Zug ist nicht auf dem Gleis", "The train is not on the track"]
    assert fit(texts).vocabulary_ == ["gleis", "track", "train", "zug"]
    assert {"the", "zug"} == {"the", "zug", "der"} & {*fit(texts, language="German").vocabulary_}
    assert {"the", "der"} < set(fit(texts, language=None).vocabulary_)


@pytest.mark.parametrize(
    ("language", "subjects"),
    [
        ("ru", "война деньги работа мир жизнь человек время"),
        ("es", "trabajo empleo poder estado sentido país"),
        ("de", "recht gott zeit mensch weg jahr"),
        ("it", "città vita paese lavoro governo casa"),
        ("fr", "état droit travail avions personne"),
        ("pt", "trabalho estado poder povo sistema"),
    ],
)
def test_no_subject_is_a_stop_word(language, subjects):
    assert fit([subjects], language=language).vocabulary_ == sorted(subjects.split())


def test_every_language_is_known_by_its_own_list():
    for code in NAMES.keys() - {"ja"}:
        assert likely_languages([Counter(stop_list(code))]) == (code,)


def test_a_minoritys_stop_words_go_only_from_its_own_documents():
    english, german = "The war made many of them die in the hat", "Die Bahn war nicht auf dem Gleis"
    model = fit([english] * 45 + [german] * 3)
    assert model.vocabulary_ == ["bahn", "die", "gleis", "hat", "war"]
    expected = [[0, 1, 0, 1, 1], [1, 0, 1, 0, 0]]
    assert model._counts[[0, -1]].toarray().tolist() == expected
    assert model._encode([english, german])[0].toarray().tolist() == expected


@pytest.mark.parametrize(
    ("language", "usual", "variant"),
    [
        ("ru", "самолёт", "самолет"),
        ("de", "straße", "STRASSE"),
        ("de", "müller", "Mueller"),
        ("el", "ελλάδας", "ΕΛΛΑΔΑΣ"),
        ("ar", "إسلام", "اِسْلـــام"),
        ("fa", "کتاب\u200cهای", "كتابهاي"),
        ("he", "שלום", "שָׁלוֹם"),
        ("ro", "științe", "ştiinţe"),
        ("fr", "cœur", "coeur"),
        ("en", "colour", "color"),
        ("en", "organize", "organise"),
    ],
)
def test_a_words_spellings_count_as_its_commonest(language, usual, variant):
    model = fit([f"{variant} {usual} {usual}"], language=language)
    assert model.vocabulary_ == [usual] and model._counts.sum() == 3
    assert fit([usual], language=language)._encode([variant])[0].sum() == 1


def test_accents_that_tell_words_apart_are_kept():
    assert fit(["año ano schön schon"], language=None).vocabulary_ == [
        "ano",
        "año",
        "schon",
        "schön",
    ]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("vitamin C or D in 1999", "short_words"),
        ("上市公司年报业绩快报", "unspaced"),
    ],
)
def test_what_is_lost_or_uncut_is_told(text, code):
    assert code in [notice.code for notice in fit([text]).notices_]


@pytest.mark.parametrize("tokenizer", [str.split, "whitespace", None])
def test_the_users_tokens_stay_as_given(tokenizer):
    texts = ["The C a/b 1"] * 60 + ["Rare"]
    model = fit(texts if tokenizer else [t.split() for t in texts], tokenizer=tokenizer)
    assert model.vocabulary_ == ["1", "C", "Rare", "The", "a/b"]


def test_a_tokenizer_function_stays_out_of_the_file_and_can_be_given_again(tmp_path):
    model = fit(["A;b", "b;C"], tokenizer=lambda text: text.split(";"), checkpoint=tmp_path / "c")
    with pytest.warns(UserWarning, match="cannot hold its tokenizer"):
        model.save(tmp_path / "model.npz")
    loaded = latentia.load(tmp_path / "model.npz")
    assert loaded.score([["A", "b"]]) == model.score(["A;b"])
    with pytest.raises(InputError, match="set_params"):
        loaded.transform(["A;b"])
    loaded.set_params(tokenizer=lambda text: text.split(";")).resume(2).partial_fit(["d;e"])
    assert loaded.vocabulary_ == ["A", "C", "b", "d", "e"]


def test_phrases(rng):
    others = [f"word{i}" for i in range(30)]
    texts = [" ".join([*rng.choice(others, 8), "Prime Minister of the"]) for _ in range(20)]
    assert [w for w in fit(texts, phrases=True).vocabulary_ if w not in others] == [
        "prime_minister"
    ]
    model = fit([*texts, "prime"], phrases=["minister of the"])
    assert [w for w in model.vocabulary_ if w not in others] == ["minister_of_the", "prime"]
    assert "Prime_Minister" in fit([t.split() for t in texts], phrases=True).vocabulary_


def test_listed_words_match_the_text_as_they_are_meant():
    texts = ["NASA saw the sea-level rise in C in 1999", "The sea, New York and e-mail"]
    model = fit(texts, vocabulary=["NASA", "Sea level", "sea", "C", "1999", "emu", "?"])
    assert model._counts.toarray().tolist() == [[1, 1, 0, 1, 1, 0, 0], [0, 0, 1, 0, 0, 0, 0]]
    assert model.notices_[-1].endswith("match nothing in the documents: emu, ?.")
    model = fit(texts, stop_words=["new york", "E-Mail", "The", "in", "sea", "?"])
    assert model.vocabulary_ == ["and", "level", "nasa", "rise", "saw"]
    assert "can never match" in model.notices_[-1]


def test_gensims_corpus_and_dictionary(tmp_path):
    id2word = UserDict({1: "dog", 0: "cat", 2: "emu"})
    model = fit([[(0, 2), (1, 1.0)], [], [(1, 3)]], vocabulary=id2word)
    assert model.vocabulary_ == ["cat", "dog", "emu"]
    assert model._counts.toarray().tolist() == [[2, 1, 0], [0, 0, 0], [0, 3, 0]]
    model.save(tmp_path / "model.npz")
    for each in (model, latentia.load(tmp_path / "model.npz")):
        assert each.resume(1).score([[(0, 2)]]) == each.score(["cat cat"])


def test_score_does_not_reward_a_smaller_vocabulary(rng):
    subjects = rng.dirichlet(np.full(60, 0.1), 2)
    texts = [" ".join(f"w{w}" for w in rng.choice(60, 30, p=p)) for p in [*subjects] * 40]
    run = {"n_topics": 2, "n_sweeps": 40, "n_chains": 1, "random_state": 0, "verbose": False}
    models = [LDA(max_words=n, **run).fit(texts[:60]) for n in (1, 6, None)]
    with warnings.catch_warnings(action="ignore"):
        scores = [model.score(texts[60:]) for model in models]
    assert scores == sorted(scores)
    uses = Counter(" ".join(texts[:60]).split())
    unigram = sum(np.log(uses.get(w, 1) / 1800) for text in texts[60:] for w in text.split()) / 20
    assert scores[0] == pytest.approx(unigram, rel=0.02)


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
        (TEXTS, {"language": "klingon"}, "language must be"),
        (TEXTS, {"tokenizer": "commas"}, "tokenizer must be"),
        (TEXTS, {"tokenizer": len}, "must return a list of strings"),
        (np.eye(2), {"phrases": True}, "words in their order"),
        ([[(0, 1)], [(-1, 1)]], {}, "Document 2 is not all"),
        (np.eye(2), {"vocabulary": {0: "a", 2: "b"}}, "without gaps"),
        (TEXTS, {"seed_words": ["cat"]}, "a list of lists"),
        (TEXTS, {"seed_words": [["emu"]]}, "no word of the vocabulary"),
        (TEXTS, {"seed_words": [["cat"]] * 3}, "at least the 3 seeded"),
        (TEXTS, {"seed_words": [["cat"], ["Cat"]]}, "more than one list: cat"),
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
