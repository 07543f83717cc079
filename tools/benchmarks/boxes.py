"""Embedding five boxes of each photo, beside the same crops saved as files. The photos are synthetic JPEGs."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from timing import arguments, compare

from hcl_mm.encoders.embedder import embed
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.precision import choose_precision
from hcl_mm.io.boxes import Box
from hcl_mm.recipe import DEFAULT_BACKBONE
from hcl_mm.samples import Item

PHOTOS = 12
SIZES = ((640, 480), (1920, 1080), (4000, 3000))


def write_photos(folder: Path, width: int, height: int) -> tuple[list[Item], list[Item]]:
    """The boxes, which have a fifth to a third of the photo's height, and their crops."""
    random = np.random.default_rng(0)
    boxes = []
    crops = []
    for number in range(PHOTOS):
        coarse = random.integers(256, size=(height // 16, width // 16, 3), dtype=np.uint8)
        photo = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
        file = folder / f'{width}-{number}.jpg'
        photo.save(file, quality=90)
        for side in random.integers(height // 5, height // 3, 5).tolist():
            left, top = (int(random.integers(length - side)) for length in (width, height))
            boxes.append(Item(str(file), Box(left, top, side, side)))
            crops.append(Item(str(folder / f'{width}-crop-{len(crops)}.jpg')))
            photo.crop((left, top, left + side, top + side)).save(str(crops[-1]), quality=90)
    return boxes, crops


def run(encoder: Encoder, items: list[Item]) -> None:
    """Without the cache."""
    for _ in embed(encoder, items, workers=1):
        pass


def main() -> None:
    args = arguments(__doc__)
    frozen = Encoder.pretrained(DEFAULT_BACKBONE, 112).to(args.device)
    with tempfile.TemporaryDirectory() as folder:
        for width, height in SIZES:
            boxes, crops = write_photos(Path(folder), width, height)
            for encoder in (frozen, choose_precision(frozen, crops, len(crops), True)):
                name = f'{PHOTOS} photos of {width} x {height}, {encoder.settings.precision}'
                compare(name, partial(run, encoder, boxes), partial(run, encoder, crops), args, 3)


if __name__ == '__main__':
    main()
