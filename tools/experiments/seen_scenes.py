"""How many photos count as being of a training scene: of a set's own test split, of a random split, and of copies."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO

import numpy as np
from common import PHOTO_SETS, print_table, read_set, read_splits
from PIL import Image, ImageOps

from hcl_mm.io.paths import data_root
from hcl_mm.samples import SampleTable
from hcl_mm.samples.item import Item
from hcl_mm.samples.scenes import shares_scene
from hcl_mm.samples.signatures import Signatures

COPIES = 100
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    'Shrunk': lambda image: image.resize((image.width * 2 // 3, image.height * 2 // 3)),
    'Mirrored': ImageOps.mirror,
    'Turned by 15°': lambda image: image.rotate(15, Image.Resampling.BILINEAR),
    'Cropped by 5%': lambda image: image.crop((image.width // 20, image.height // 20, *image.size)),
}


def changed_copy(item: Item, change: Callable[[Image.Image], Image.Image]) -> Item:
    """It is saved as a JPEG again."""
    file = BytesIO()
    change(Image.fromarray(item.load()[0])).save(file, 'JPEG', quality=75)
    return Item(Image.open(file))


def run(train: SampleTable, test: SampleTable) -> list[float]:
    """In percent. The copies are mixed into the test photos, so that they are a small share."""
    random = np.random.default_rng(0)
    seen = Signatures.of(train)
    is_kept = random.random(len(train)) < 0.8
    shares = [shares_scene(test, seen), shares_scene(train.take(np.flatnonzero(~is_kept)), seen.take(is_kept))]
    originals = train.take(random.choice(len(train), COPIES, replace=False))
    for change in CHANGES.values():
        copies = replace(originals, items=[changed_copy(item, change) for item in originals.items])
        shares.append(shares_scene(test.followed_by(copies), seen)[len(test) :])
    return [100 * float(is_shared.mean()) for is_shared in shares]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    sets = {name: read_set(name) for name in PHOTO_SETS}
    sets['signs'] = read_splits(data_root() / 'signs/train.csv', None, data_root() / 'signs/test.csv')
    rows = []
    for name, data in sets.items():
        train, test = (replace(data[split], groups=None) for split in ('train', 'test'))
        rows.append([name, *(f'{share:.1f}' for share in run(train, test))])
    print_table(['Data', 'Own test split', 'A random fifth', *CHANGES], rows)


if __name__ == '__main__':
    main()
