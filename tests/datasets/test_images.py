import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from airloom_core.errors import BadInput
from tests.datasets.files import loaded, write

Image = pytest.importorskip("PIL.Image")
PIXELS = np.random.default_rng(0).integers(0, 256, (10, 4, 6, 3), np.uint8)


def save(folder, images, classes=("car", "train")):
    for number, pixels in enumerate(images):
        path = folder / classes[2 * number // len(images)] / f"{number}.PNG"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return write(folder, {".DS_Store": b"", f"{classes[0]}/._0.PNG": b"", "notes.txt": b""})


def test_train_and_test_folders_give_the_saved_pixels(tmp_path):
    save(tmp_path / "Train", PIXELS[:6])
    save(tmp_path / "test", PIXELS[6:])
    dataset = loaded(path=tmp_path)
    assert (dataset.classes, dataset.image_shape, dataset.train.scale) == (
        ("car", "train"),
        (4, 6, 3),
        1 / 255,
    )
    assert_array_equal(dataset.train.stored, PIXELS[:6].reshape(6, -1))
    assert dataset.test.labels.tolist() == [0, 0, 1, 1]
    assert_array_equal(dataset.encode(tmp_path / "test"), dataset.test.features())
    assert_array_equal(dataset.encode(tmp_path / "test/car/0.PNG"), dataset.test.features()[:1])


def test_images_stay_grey_unless_one_has_colour(tmp_path):
    grey = PIXELS[..., 0]
    dataset = loaded(path=save(tmp_path, grey))
    assert (dataset.image_shape, len(dataset.train), dataset.classes) == ((4, 6), 8, ("car", "train"))
    mixed = loaded(path=save(tmp_path, [grey[0], PIXELS[1], *grey[2:]]), test_path=tmp_path)
    expected = np.repeat(grey[..., None], 3, axis=-1)
    expected[1] = PIXELS[1]
    assert_array_equal(mixed.train.stored, expected.reshape(10, -1))


def test_errors_name_the_cause(tmp_path, monkeypatch):
    with pytest.raises(BadInput, match=r"9\.PNG: it is 6×2 pixels, and the others are 6×4"):
        loaded(path=save(tmp_path, [*PIXELS[:9], PIXELS[9, :2]]))
    with pytest.raises(BadInput, match=r"0\.PNG: not a whole image"):
        loaded(path=write(tmp_path, {"car/0.PNG": b"\x89PNG"}))
    with pytest.raises(BadInput, match="named after its class"):
        loaded(path=tmp_path / "car")
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(BadInput, match=r"pip install 'airloom\[images\]'"):
        loaded(path=tmp_path)
