import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from latentia import InputError
from latentia.cli.main import main
from latentia.data.readers.images import read_images
from latentia.datasets import make_blocks, make_features, make_scenes

SHORT = ["--sweeps", "40", "--chains", "2"]
GREY = np.arange(12, dtype=np.uint8).reshape(3, 4)


def save(folder, images):
    folder.mkdir(exist_ok=True)
    for name, pixels in images.items():
        Image.fromarray(pixels).save(folder / name)
    return folder


def test_images_come_in_natural_order_and_other_files_are_passed_over(tmp_path):
    save(tmp_path, {"10.png": GREY + 1, "2.BMP": np.dstack([GREY] * 3)})
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "._2.png").write_text("a resource fork")
    pixels, names = read_images(tmp_path)
    assert names == ["2.BMP", "10.png"]
    np.testing.assert_array_equal(pixels, [GREY, GREY + 1])


def test_grey_turned_and_transparent_images_join_colour_ones(tmp_path):
    clear = np.zeros((3, 4, 4), dtype=np.uint8)
    clear[0, 0] = [255, 0, 0, 255]
    save(tmp_path, {"a.png": clear})
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was on its side
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "b.png", exif=exif)
    pixels = read_images(tmp_path).pixels
    assert pixels[0, 0, :2].tolist() == [[255, 0, 0], [255, 255, 255]]
    np.testing.assert_array_equal(pixels[1], np.dstack([GREY] * 3))


def test_subfolders_are_read_but_not_our_own_pictures(tmp_path):
    save(tmp_path, {"a.png": GREY})
    for name in ("day10", "day2", ".thumbnails", "out", "out/features"):
        save(tmp_path / name, {} if name == "out" else {"1.png": GREY})
    (tmp_path / "out/result.json").write_text("{}")
    (tmp_path / "day2/loop").symlink_to(tmp_path)
    assert read_images(tmp_path).names == ["a.png", "day2/1.png", "day10/1.png"]


@pytest.mark.parametrize(("inks", "backdrop"), [((255, 255), 0), ((255, 0), 128)])
def test_shapes_in_the_alpha_channel_show_on_another_backdrop(tmp_path, inks, backdrop):
    shape = GREY % 3 == 0
    layers = {f"{k}.png": [np.full_like(GREY, ink), 255 * shape] for k, ink in enumerate(inks)}
    save(tmp_path, {name: np.dstack(both).astype(np.uint8) for name, both in layers.items()})
    with pytest.warns(UserWarning, match="transparent parts were laid on"):
        pixels = read_images(tmp_path).pixels
    np.testing.assert_array_equal(pixels, [np.where(shape, ink, backdrop) for ink in inks])


def test_16_bit_images_keep_their_values(tmp_path):
    deep = GREY.astype(np.uint16) * 5000
    np.testing.assert_array_equal(read_images(save(tmp_path, {"a.png": deep})).pixels[0], deep)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (GREY.T.copy(), "b.png is 3 x 4 pixels, but a.png is 4 x 3"),
        (GREY.astype(np.uint16), "b.png has 16 bits"),
    ],
)
def test_unlike_images_are_named(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        read_images(save(tmp_path, {"a.png": GREY, "b.png": second}))


@pytest.mark.parametrize("kept", [0, 10, 200])
def test_a_damaged_image_is_named(tmp_path, rng, kept):
    path = save(tmp_path, {"a.png": rng.integers(256, size=(30, 30), dtype=np.uint8)}) / "a.png"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="a.png cannot be read as an image"):
        read_images(tmp_path)


def test_a_folder_of_images_gives_images_back(tmp_path, capsys):
    images, truth = make_scenes(50, width=160, height=120, colour=False, random_state=0)
    folder = save(tmp_path / "in", {f"{i}.png": image for i, image in enumerate(images)})
    out = tmp_path / "out"
    assert main(["features", str(folder), "--out", str(out), *SHORT]) == 0
    assert "50 images are made of 4 features" in capsys.readouterr().out
    background = np.asarray(Image.open(out / "features" / "background.png"))
    assert np.abs(background.ravel() - truth.background).mean() < 1.5
    assert len(list((out / "features").iterdir())) == 9
    page = (out / "report.html").read_text()
    assert page.index('alt="feature 3"') < page.index("<table")
    membership = pd.read_csv(out / "membership.csv", index_col="image")
    assert membership.index[10] == "10.png"
    np.testing.assert_allclose(membership.sum(axis=1), truth.values.sum(axis=1), atol=0.01)


def test_a_table_loses_its_labels_and_keeps_its_names(tmp_path, capsys):
    table = pd.DataFrame(make_features(80, 12, 2, noise=0.2, random_state=0)[0]).add_prefix("c")
    table.assign(id=range(80), site=["a", "b"] * 40).to_csv(tmp_path / "t.csv", index=False)
    options = ["--json", "--beta", "learn", *SHORT]
    assert main(["features", str(tmp_path / "t.csv"), *options]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert (result["n_rows"], result["n_columns"], result["count"]) == (80, 12, 2)
    assert result["features"][0]["largest effects"].startswith("c")
    assert "identifiers: id." in printed.err and "measurements: site." in printed.err


def test_features_are_described_by_columns_that_did_not_define_them(tmp_path, capsys, rng):
    X, truth = make_features(300, 12, 1, noise=0.3, random_state=0)
    age = 40 + 10 * truth.values[:, 0] + rng.normal(size=300)
    pd.DataFrame(X).add_prefix("c").assign(age=age).to_csv(tmp_path / "t.csv", index=False)
    assert main(["features", str(tmp_path / "t.csv"), "--describe", "age", "--json", *SHORT]) == 0
    result = json.loads(capsys.readouterr().out)
    (line,) = result["description"]
    assert result["n_columns"] == 12
    assert 49.5 < line["lower"] < age[truth.features[:, 0]].mean() < line["upper"] < 50.5


def test_rows_can_be_read_as_images(tmp_path, capsys):
    np.save(tmp_path / "rows.npy", make_blocks(random_state=1)[0].reshape(-1, 36))
    assert main(["features", str(tmp_path / "rows.npy"), "--shape", "9x4", "--json", *SHORT]) == 0
    assert json.loads(capsys.readouterr().out)["image_shape"] == [4, 9]
    assert main(["features", str(tmp_path / "rows.npy"), "--shape", "5x5"]) == 2
    assert "36 values a row" in capsys.readouterr().err


def test_the_example_sketches_its_shapes(capsys):
    assert main(["features", "--example", *SHORT]) == 0
    printed = capsys.readouterr().out
    assert "4 features" in printed and "██  ██" in printed


@pytest.mark.parametrize("shape", [(20, 3), (20, 3, 3)])
def test_data_with_no_features_still_get_a_report(tmp_path, capsys, shape):
    np.save(tmp_path / "flat.npy", np.ones(shape))
    assert main(["features", str(tmp_path / "flat.npy"), "--out", str(tmp_path / "o"), *SHORT]) == 0
    assert "No features stand out" in (tmp_path / "o" / "report.html").read_text()


def test_bad_input_ends_with_status_2(tmp_path, capsys):
    (tmp_path / "words.csv").write_text("a,b\nx,y\nz,w\n")
    for arguments, message in [
        ([str(tmp_path)], "no images"),
        ([str(tmp_path / "words.csv")], "no measurements"),
        (["--example", "--beta", "big"], "--beta must be"),
        (["--example", "--shape", "six"], "--shape must be"),
    ]:
        assert main(["features", *arguments]) == 2
        assert message in capsys.readouterr().err
