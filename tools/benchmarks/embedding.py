"""Embedding photos with DINOv2-small at 112 pixels: large ones beside a full decode, and small ones beside the network.

The photos are synthetic, and the weights random. It runs in float32; releases.py times the 8-bit network.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import arguments, compare

from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.onednn import fast_linear_layers
from hcl_mm.io.images import read_image


def write_photos(folder: Path, count: int, width: int, height: int) -> list[str]:
    """Smooth colours under fine noise, which at 12 megapixels take about 3 MB, as a phone's photos do."""
    random = np.random.default_rng(0)
    noise = random.integers(0, 16, (height, width, 3), np.uint8)
    files = [str(folder / f'{width}-{number}.jpg') for number in range(count)]
    for file in files:
        colours = Image.fromarray(random.integers(0, 240, (12, 16, 3), np.uint8)).resize((width, height), 2)
        Image.fromarray(np.asarray(colours) + noise).save(file, quality=90)
    return files


@torch.no_grad()
def main() -> None:
    args = arguments(__doc__)
    encoder = Encoder.pretrained('facebook/dinov2-small', 112, 'random').to(args.device)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large = write_photos(folder, 16, 4000, 3000)
        small = write_photos(folder, 96, 160, 160)
        batch = torch.randn(32, 3, 112, 112, device=args.device)
        runs = itertools.count()

        def embed(files: list[str]) -> None:
            EncoderCache(encoder, folder / str(next(runs))).fill(files)

        def decoded_in_full() -> None:
            encoder(torch.stack([encoder.prepare(read_image(file)[None], file) for file in large]).to(args.device))

        def network_alone() -> None:
            for _ in range(len(small) // len(batch)):
                with fast_linear_layers(batch):
                    encoder.tower.network(batch)

        compare('16 JPEGs of 12 megapixels, beside a full decode', lambda: embed(large), decoded_in_full, args, 3)
        compare('96 JPEGs of 160 pixels, beside the bare network', lambda: embed(small), network_alone, args, 3)


if __name__ == '__main__':
    main()
