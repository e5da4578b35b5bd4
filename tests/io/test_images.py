import numpy as np
import pytest
from PIL import Image

from sitecascade.core.errors import InputError
from sitecascade.io.images import image_size, list_images, read_image, write_image
from tests import media

STORED = media.numbered(5)
PILLOW_IMAGE = Image.fromarray(STORED[..., ::-1])
DISPLAYED = {
    1: STORED,
    2: STORED[:, ::-1],
    3: STORED[::-1, ::-1],
    4: STORED[::-1],
    5: STORED.swapaxes(0, 1),
    6: np.rot90(STORED, -1),
    7: STORED[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(STORED),
}


def assert_similar_image(image, expected):
    assert (image.shape, image.dtype, image.flags.c_contiguous) == (expected.shape, np.uint8, True)
    assert np.abs(image.astype(int) - expected).mean() < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", DISPLAYED)
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"rotated.{suffix}"
    PILLOW_IMAGE.save(path, exif=exif, **({} if suffix == "tif" else {"quality": 95}))
    assert_similar_image(read_image(path), DISPLAYED[orientation])
    assert image_size(path) == DISPLAYED[orientation].shape[1::-1]


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.jpg"), ("LA", "a.png"), ("1", "a.png"), ("P", "a.png"), ("CMYK", "a.jpg"), ("L", "a.pgm")],
)
def test_every_mode_becomes_bgr(tmp_path, mode, name):
    image = PILLOW_IMAGE.convert(mode)
    image.save(tmp_path / name, quality=95)
    assert_similar_image(read_image(tmp_path / name), np.asarray(image.convert("RGB"))[..., ::-1])


@pytest.mark.parametrize("max_value", [4095, 65535])
def test_16_bit_grey_spans_the_whole_range(tmp_path, max_value):
    Image.fromarray(np.linspace(0, max_value, 256).astype(np.uint16)[None]).save(tmp_path / "ramp.png")
    np.testing.assert_allclose(read_image(tmp_path / "ramp.png")[0, :, 0], np.arange(256), atol=1)


def test_colour_hidden_under_transparency_is_discarded(tmp_path):
    Image.fromarray(np.array([[[0, 255, 0, 0], [220, 20, 30, 255]]], np.uint8)).save(tmp_path / "alpha.png")
    assert read_image(tmp_path / "alpha.png").tolist() == [[[255, 255, 255], [30, 20, 220]]]


def test_the_content_determines_the_format_for_any_name(tmp_path):
    write_image(tmp_path / "bild \u00fc \u753b%d.PNG", STORED)
    misnamed = (tmp_path / "bild \u00fc \u753b%d.PNG").rename(tmp_path / "\u753b.jpg")
    np.testing.assert_array_equal(read_image(misnamed), STORED)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp"])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_a_truncated_image_is_an_error_that_names_it(tmp_path, capfd, suffix, fraction):
    path = tmp_path / f"truncated.{suffix}"
    PILLOW_IMAGE.save(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_image(path)
    assert capfd.readouterr().err == ""


def test_an_image_that_claims_a_huge_size_is_rejected_without_decoding(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 60000 60000 255 ")
    with pytest.raises(InputError, match="limit"):
        read_image(tmp_path / "huge.pgm")


def test_a_directory_is_listed_in_natural_order_without_other_files(tmp_path):
    for name in ("b10.JPG", "b2.jpeg", "A.png", ".hidden.png", "labels.txt", "sub/c.png", ".cache/d.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["A.png", "b2.jpeg", "b10.JPG"]
    assert [path.name for path in list_images(tmp_path, recursive=True)] == ["A.png", "b2.jpeg", "b10.JPG", "c.png"]
