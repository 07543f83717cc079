"""Boxes in thumbnails and drawings."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from hcl_mm.decision.labels import Label
from hcl_mm.io.boxes import Box
from hcl_mm.reports.drawing import draw_answers
from hcl_mm.reports.pages import thumbnail
from hcl_mm.samples.item import Item

RED, BLUE, YELLOW = (255, 0, 0), (0, 0, 255), (255, 212, 0)


def photo_with(*boxes):
    photo = Image.new('RGB', (960, 600), BLUE)
    for left, top, width, height in boxes:
        photo.paste(RED, (left, top, left + width, top + height))
    return photo


def share_of(image, colour):
    return (np.abs(np.asarray(image.convert('RGB'), int) - colour).max(2) < 70).mean()


@pytest.mark.parametrize(
    ('box', 'size', 'share'),
    [
        (Box(400, 200, 100, 100), (128, 128), 100**2 / 160**2),
        (Box(0, 500, 100, 100), (128, 128), 100**2 / 130**2),
        (Box(50, 50, 20, 10), (128, 88), 200 / (32 * 22)),
    ],
)
def test_a_thumbnail_has_the_outlined_box_and_some_frame(box, size, share):
    address = thumbnail(Item(photo_with(box), box), 128)
    image = Image.open(io.BytesIO(base64.b64decode(address.partition(',')[2])))
    assert image.size == size and share_of(image, RED) == pytest.approx(share, abs=0.05)
    assert share_of(image, BLUE) > 0.3 and share_of(image, YELLOW) > 0.005


def test_a_drawing_outlines_each_box_of_its_photo(tmp_path):
    boxes = [Box(100, 100, 200, 100), Box(600, 300, 100, 200)]
    photo = photo_with(*boxes)
    answers = [(Item(photo, box), labels) for box, labels in zip(boxes, ([Label('a', ('a',), 0.9)], []))]
    draw_answers(answers, tmp_path / 'drawn.png')
    drawn = Image.open(tmp_path / 'drawn.png')
    for left, top, _, _ in boxes:
        assert [drawn.getpixel((left + step, top + 50)) for step in (-9, -1, 0)] == [BLUE, YELLOW, RED]
    assert share_of(drawn.crop((0, 600, 140, drawn.height)), RED) > 0.15
