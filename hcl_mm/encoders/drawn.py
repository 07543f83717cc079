"""Drawn pictures that stir a network as photos do, so that quantising it needs nobody's photos."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor

_CANVAS = 256


def drawn_pictures(count: int, size: int) -> Tensor:
    """``(count, 3, size, size)`` bytes, always the same: textured shapes of every scale that overlap.

    They range from crowded to nearly bare, on dark, light and textured ground, and a quarter are grey.
    """
    random = np.random.RandomState(0)
    pictures = []
    for number in range(count):
        ground = (
            _texture(random),
            Image.new('RGB', (_CANVAS, _CANVAS), 'white'),
            _texture(random),
            Image.new('RGB', (_CANVAS, _CANVAS)),
        )
        picture = ground[number // 2 % 4]
        for _ in range((120, 4, 30)[number % 3]):
            picture.paste(_texture(random), mask=_shape(random))
        if number % 4 == 3:
            picture = picture.convert('L').convert('RGB')
        picture = picture.filter(ImageFilter.GaussianBlur(int(random.choice([0, 0, 1, 2]))))
        pictures.append(np.array(picture.resize((size, size), Image.Resampling.BICUBIC)))
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)


def _texture(random: np.random.RandomState) -> Image.Image:
    rows, columns = 2 ** random.randint(1, 7, 2)
    colour = random.uniform(0, 255) + random.normal(0, 50, 3)
    values = colour + random.normal(0, random.choice([3, 15, 50]), (rows, columns, 1))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8)).resize((_CANVAS, _CANVAS), Image.Resampling.BILINEAR)


def _shape(random: np.random.RandomState) -> Image.Image:
    mask = Image.new('1', (_CANVAS, _CANVAS))
    centre = random.uniform(0, _CANVAS, 2)
    radii = np.exp(random.uniform(np.log(3), np.log(80))) * random.uniform(0.5, 1.5, 2)
    corners = (centre + radii * random.normal(size=(random.randint(3, 7), 2))).ravel().tolist()
    kind = random.randint(3)
    if kind == 0:
        ImageDraw.Draw(mask).ellipse([*(centre - radii), *(centre + radii)], 1)
    elif kind == 1:
        ImageDraw.Draw(mask).polygon(corners, 1)
    else:
        ImageDraw.Draw(mask).line(corners, 1, random.randint(1, 5))
    return mask
