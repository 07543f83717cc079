"""Every usual kind of image reads as the same upright RGB picture."""

import struct

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from hcl_mm.errors import HclError
from hcl_mm.io.images import deep_values, read_image, swap_red_and_blue, upright_size
from hcl_mm.samples.value_range import measure_value_range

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


@pytest.mark.parametrize('name', ['a.png', 'a.tif'])
@pytest.mark.parametrize('shape', [(8, 8), (8, 8, 3)])
def test_a_narrow_range_of_16_bit_values_is_measured_and_spread(tmp_path, name, shape):
    files = [str(tmp_path / f'{value}{name}') for value in (8000, 8080)]
    for file, value in zip(files, (8000, 8080)):
        cv2.imwrite(file, np.full(shape, value, np.uint16))
    value_range = measure_value_range(files)
    dark, light = (read_image(file, None, value_range) for file in files)
    assert dark.max() < 20 and light.min() > 220 and light.shape == (8, 8, 3)
    assert np.array_equal(
        saved(tmp_path / 'plain.png', RGB)[..., ::-1], read_image(tmp_path / 'plain.png', None, value_range)
    )
    assert measure_value_range([str(tmp_path / 'plain.png')]) is None


def test_a_rotated_jpeg_with_a_mistyped_tag_is_whole(tmp_path):
    entries = struct.pack('<HHII', 0x0112, 3, 1, 6) + struct.pack('<HHI4s', 0x011A, 2, 3, b'72')  # a resolution as text
    exif = b'Exif\0\0II*\0' + struct.pack('<IH', 8, 2) + entries + bytes(4)
    assert saved(tmp_path / 'a.jpg', RGB, exif=exif).shape == (48, 32, 3)


def test_heic_and_mpo(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(tmp_path / 'a.heic', quality=-1, chroma=444, exif=exif.tobytes())
    assert np.abs(read_image(tmp_path / 'a.heic', 8).astype(int) - np.rot90(RGB, -1)).mean() < 3
    assert saved(tmp_path / 'a.mpo', RGB, save_all=True, append_images=[Image.fromarray(BGR)]).shape == RGB.shape


def test_heic_is_never_read_from_its_thumbnail(tmp_path):
    Image.fromarray(RGB.repeat(4, 0).repeat(4, 1)).save(tmp_path / 'a.png')
    pillow_heif.from_pillow(Image.open(tmp_path / 'a.png')).save(tmp_path / 'a.heic', thumbnails=[96])
    assert read_image(tmp_path / 'a.heic', 32).shape == (128, 192, 3)


@pytest.mark.parametrize(('name', 'compression'), [('a.png', 1), ('a.tif', 1), ('a.tif', 5)])
@pytest.mark.parametrize('bands', [3, 4])
def test_16_bit_colours_keep_all_their_bits(tmp_path, name, compression, bands):
    values = np.random.default_rng(0).integers(0, 1 << 16, (5, 7, bands), np.uint16)
    cv2.imwrite(str(tmp_path / name), values, [cv2.IMWRITE_TIFF_COMPRESSION, compression] * ('tif' in name))
    assert np.array_equal(deep_values(tmp_path / name), values[..., 2::-1])


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.tif', 'a.webp', 'a.heic'])
def test_the_upright_size_is_that_of_the_pixels(tmp_path, name):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6
    assert saved(tmp_path / name, RGB, exif=exif.tobytes()).shape[1::-1] == upright_size(tmp_path / name) == (32, 48)


def raw_tiff(values):
    """Without the tag that says what a fourth band is."""
    height, width, bands = values.shape
    tags = {256: width, 257: height, 258: 8 * values.itemsize, 259: 1, 262: 2, 273: 8, 277: bands, 278: height}
    tags |= {279: values.nbytes, 339: 3 if values.dtype.kind == 'f' else 1}
    entries = b''.join(struct.pack('<HHII', tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack('<H', len(tags)) + entries + bytes(4)
    return b'II*\0' + struct.pack('<I', 8 + values.nbytes) + values.tobytes() + directory


def test_a_tiffs_bands_and_pages_are_not_misread(tmp_path, write):
    assert np.array_equal(read_image(write('a.tif', raw_tiff(np.dstack([RGB, GREY])))), RGB)
    with pytest.raises(HclError, match='5 bands of 8-bit whole'):
        read_image(write('b.tif', raw_tiff(np.dstack([RGB, GREY, GREY]))))
    with pytest.raises(HclError, match='3 bands of 32-bit floating-point'):
        read_image(write('c.tif', raw_tiff(np.float32(RGB))))
    with pytest.raises(HclError, match='stack of 2 pages'):
        saved(tmp_path / 'd.tif', RGB, save_all=True, append_images=[Image.fromarray(BGR)])
    assert np.array_equal(saved(tmp_path / 'e.tif', RGB, save_all=True, append_images=[Image.new('L', (4, 4))]), BGR)
