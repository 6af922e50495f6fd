import datetime as dt
import errno
import json
import os
import pickle
from collections import deque
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inference.toy import Toy
from scipy import sparse

import latentia
from latentia import InputError, likelihoods, load
from latentia.core.messages import Message, Option
from latentia.inference import runner
from latentia.store import model_file

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(vars(latentia), "Toy", Toy)
    return tmp_path / "model.npz"


def write(path, value):
    model_file.write(path, "Box", {"item": value})


def read(path):
    return model_file.read(path)[1]["item"]


def through(path, value):
    write(path, value)
    return read(path)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**80, -0.0, float("nan"), float("-inf"), "é\ud800", b"\0", 1j, Path("a/b")],
        [np.float32(0.1), np.float64("nan"), np.int8(3), np.True_, np.str_("a"), Decimal("1.10")],
        {1: "a", (1, "b"): {2.5}, None: frozenset("x"), "same": [(), range(3), deque([1], 2)]},
        [pd.NA, pd.NaT, pd.Timestamp("2020-01-02"), dt.date(2020, 1, 2), pd.Interval(0, 1.5)],
        {"$array": 0, "plain": {"$": 1}},
        likelihoods.Columns({("a", 1): likelihoods.Gaussian(kappa=2.0)}),
        np.arange(6, dtype=np.int16).reshape(2, 3).T,
        [np.array(1.5), np.empty((0, 3), bool), np.array(["ab", "c"])],
        np.array([["a", 1], [None, np.nan]], dtype=object),
        np.fromiter([(1, 2), (3, 4)], dtype=object),
    ],
)
def test_plain_data_keep_their_values_and_types(path, value):
    assert repr(through(path, value)) == repr(value)


@pytest.mark.parametrize("make", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_matrices(path, make):
    matrix = make(np.array([[0, 1, 0], [2, 0, 0]], dtype=np.float32))
    back = through(path, matrix)
    assert (type(back), back.dtype, (back != matrix).nnz) == (make, np.float32, 0)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1, 3, name="n"),
        pd.Index(["a", "a"]),
        pd.Index([1, "b"]),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", None]),
        pd.to_datetime(["2020-01-01", "2021-06-01"]).tz_localize("Europe/Oslo"),
        pd.period_range("2020", periods=2, freq="M"),
        pd.CategoricalIndex(["u", "v"]),
    ],
)
def test_frames_keep_their_labels_and_dtypes(path, index):
    columns = [
        *([1.5, np.nan], ["a", None], np.array(["a", "b"], dtype=object), pd.cut([1, 5], 2)),
        *(pd.array([True, None]), pd.array([1, None]), pd.to_timedelta([1, 2], "s")),
    ]
    frame = pd.DataFrame(dict(enumerate(columns))).astype({2: object}).set_axis(index)
    frame.columns = ["a", "a", *range(5)]
    pd.testing.assert_frame_equal(through(path, frame), frame)
    pd.testing.assert_series_equal(through(path, frame[1]), frame[1])


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_generators_go_on_where_they_were(path, bits):
    rng, legacy = np.random.Generator(bits(1)), np.random.RandomState(bits(1))
    rng.random(3), legacy.normal()
    new_rng, new_legacy = through(path, (rng, legacy))
    assert new_rng.random() == rng.random()
    assert new_rng.spawn(1)[0].random() == rng.spawn(1)[0].random()
    assert new_legacy.normal() == legacy.normal()


def test_notices_keep_their_codes_fields_and_options(path):
    notice = Message("Try ", Option("drop", ["a"]), ".", code="advice", column="a")
    for back in (through(path, notice), pickle.loads(pickle.dumps(notice))):
        assert (back, back.code, back.fields) == ("Try `drop=['a']`.", "advice", {"column": "a"})
        assert back.parts == notice.parts


def test_a_model_without_its_data_answers_but_does_not_resume(path):
    model = Toy(random_state=0, n_sweeps=30).fit([1.0, 2.0])
    model.save(path, data=False)
    document = model_file.read(path)[1]
    assert document["data"] is None and all(c["state"] is None for c in document["chains"])
    assert load(path).mean_ == model.mean_
    with pytest.raises(InputError, match="saved without its data"):
        load(path).resume(5)


def test_an_absent_field_is_damage(path):
    Toy(random_state=0, n_sweeps=30).fit([1.0, 2.0]).save(path)
    name, document = model_file.read(path)
    document["answer"] = {"average": 1.0}
    model_file.write(path, name, document)
    with pytest.raises(InputError, match="damaged or incomplete .'mean'"):
        load(path)


def test_a_model_comes_back_with_its_draws_and_resumes_alike(path):
    model = Toy(random_state=0, n_sweeps=30).fit([1.0, 2.0])
    model.save(path)
    twin = load(path)
    assert (twin.get_params(), twin.mean_) == (model.get_params(), model.mean_)
    assert twin.resume(20).mean_ == model.resume(20).mean_


def test_a_checkpoint_finishes_as_the_unbroken_run(path, monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    whole = Toy(random_state=0, n_sweeps=90, checkpoint=path).fit([1.0, 2.0])
    cut = load(moved := path.rename(path.with_name("moved.npz")))
    assert not hasattr(cut, "posterior_")
    assert cut.checkpoint == moved
    assert np.array_equal(cut.resume().posterior_.log_joint, whole.posterior_.log_joint)
    assert not path.exists()


def test_numpy_opens_the_file_and_equal_models_give_equal_bytes(path):
    write(path, np.arange(3))
    first = path.read_bytes()
    with np.load(path, allow_pickle=False) as archive:
        assert json.loads(archive["latentia"].tobytes())["format"] == 3
        assert archive["0"].tolist() == [0, 1, 2]
    write(path, np.arange(3))
    assert path.read_bytes() == first


def test_damage_is_refused_or_harmless(path):
    value = np.arange(20.0)
    write(path, value)
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        flipped = whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            path.write_bytes(damaged)
            try:
                assert np.array_equal(read(path), value)
            except InputError as refusal:
                assert path.name in str(refusal)


def test_other_and_newer_files(path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        load(path)
    np.savez(path, X=np.eye(2))
    with pytest.raises(InputError, match="not a Latentia model file"):
        load(path)
    with monkeypatch.context() as future:
        future.setattr(model_file, "FORMAT_VERSION", 4)
        write(path, 1)
    with pytest.raises(InputError, match="in format 4.*upgrade"):
        load(path)


def test_a_file_cannot_name_code_to_run(path):
    header, model = b'{"format": 1}', b'{"record": [0, "os.system", null]}'
    np.savez(path, latentia=np.frombuffer(header, "u1"), model=np.frombuffer(model, "u1"))
    with pytest.raises(InputError, match="'os.system', which Latentia .* does not know"):
        load(path)
    model_file.write(path, "read", {})
    with pytest.raises(InputError, match="'read', which Latentia .* does not know"):
        load(path)


def test_a_failed_save_leaves_the_last_good_file(path, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write(path, "good")
    with pytest.raises(TypeError, match="cannot hold"):
        write(path, print)
    monkeypatch.setattr(os, "fsync", no_room)
    with pytest.raises(OSError, match="No space left.*model.npz"):
        write(path, "lost")
    assert read(path) == "good"
    assert list(path.parent.iterdir()) == [path]
