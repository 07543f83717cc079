"""Every usual kind of image reads as the same upright RGB picture."""

import cv2
import numpy as np
import pytest
from PIL import Image

from hcl_mm.errors import HclError
from hcl_mm.io.images import read_image, swap_red_and_blue

RGB = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
BGR = RGB[..., ::-1]
GREY = RGB[..., 0]


def saved(path, image, **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return swap_red_and_blue(read_image(path))  # as OpenCV has it, which is the reference


@pytest.mark.parametrize('name', ['a.png', 'a.bmp', 'a.tif', 'a.gif', 'a.ppm', 'Müller 画像.PNG'])
def test_colour(tmp_path, name):
    image = saved(tmp_path / name, RGB)
    assert np.array_equal(image, BGR) and image.dtype == np.uint8
    assert image.flags.writeable and image.flags.c_contiguous


def test_grey_and_one_bit(tmp_path):
    assert np.array_equal(saved(tmp_path / 'a.png', GREY), np.dstack([GREY] * 3))
    assert np.array_equal(saved(tmp_path / 'b.png', GREY > 127), np.dstack([255 * (GREY > 127)] * 3))


def test_transparency_lies_over_white(tmp_path):
    rgba = np.uint8([[(255, 0, 0, 255), (255, 0, 0, 0), (0, 0, 0, 128)]])
    assert saved(tmp_path / 'a.png', rgba).tolist() == [[[0, 0, 255], [255, 255, 255], [127, 127, 127]]]
    assert saved(tmp_path / 'b.png', np.uint8([[(9, 255), (9, 0)]])).tolist() == [[[9] * 3, [255] * 3]]


def test_palette(tmp_path):
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([10, 20, 30, 40, 50, 60])
    assert saved(tmp_path / 'a.png', image).tolist() == [[[30, 20, 10], [60, 50, 40]]]
    assert saved(tmp_path / 'b.png', image, transparency=1).tolist() == [[[30, 20, 10], [255, 255, 255]]]


@pytest.mark.parametrize('name', ['a.jpg', 'a.tif'])
def test_cmyk(tmp_path, name):
    assert np.abs(saved(tmp_path / name, Image.fromarray(RGB).convert('CMYK')).astype(int) - BGR).max() <= 2


@pytest.mark.parametrize('name', ['a.png', 'a.tif'])
def test_16_bit(tmp_path, name):
    for picture, expected in ((BGR, RGB), (GREY, np.dstack([GREY] * 3))):
        cv2.imwrite(str(tmp_path / name), picture.astype(np.uint16) * 257)
        assert np.array_equal(read_image(tmp_path / name), expected)


def test_floating_point(tmp_path):
    assert np.array_equal(saved(tmp_path / 'a.tif', np.float32(GREY / 255))[..., 0], GREY)
    with pytest.raises(HclError, match='b.tif: has values outside 0 to 1'):
        saved(tmp_path / 'b.tif', np.float32(GREY))


@pytest.mark.parametrize('orientation', range(1, 9))
def test_exif_orientation_agrees_with_opencv(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = saved(tmp_path / 'a.jpg', RGB, exif=exif, subsampling=0)
    assert image.shape == ((48, 32, 3) if orientation > 4 else (32, 48, 3))
    assert np.abs(image.astype(int) - cv2.imread(str(tmp_path / 'a.jpg'))).max() <= 2


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.bmp', 'a.tif', 'a.webp'])
def test_a_cut_off_file_is_named(tmp_path, name):
    path = tmp_path / name
    saved(path, np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(HclError, match=f'{name}: is a damaged or cut-off'):
        read_image(path)


def test_what_is_not_an_image_is_named(tmp_path, write):
    for path in (write('empty.jpg', b''), write('page.jpg', '<html>'), tmp_path / 'absent.jpg', tmp_path):
        with pytest.raises(HclError, match=path.name):
            read_image(path)
