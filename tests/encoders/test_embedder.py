import numpy as np
import pytest
import torch
from PIL import Image

from hcl_mm.encoders.embedder import embed, features_of
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.errors import HclError
from hcl_mm.io.boxes import Box
from hcl_mm.samples import item as item_module
from hcl_mm.samples.item import Item


@pytest.fixture(scope='module')
def encoder():
    return Encoder.pretrained('test_vit', 32, 'random')


def photo(path, seed):
    Image.fromarray(np.random.RandomState(seed).randint(256, size=(40, 50, 3), dtype=np.uint8)).save(path)
    return str(path)


@pytest.mark.parametrize('cache', [False, True])
@pytest.mark.parametrize('batch_size', [1, 3, None])
def test_an_item_has_the_same_features_by_any_route_and_a_bad_one_comes_alone(own_folder, encoder, cache, batch_size):
    first, second = photo('a.png', 0), photo('b.png', 1)
    for name in ('cut.png', 'copy.png'):
        (own_folder / name).write_bytes(b'no image')
    box = Box(5, 10, 20, 15)
    whole, other = Image.open(first).copy(), Image.open(second).copy()
    cases = [
        (Item(first), whole),
        (Item('cut.png'), None),
        (Item('copy.png'), None),
        (Item(second, box), other.crop((5, 10, 25, 25))),
        (Item(second, Box(0, 0, 9, 9)), other.crop((0, 0, 9, 9))),
        (Item('gone.png'), None),
        (Item(other), other),
        (Item(first), whole),
    ]
    batches = list(embed(encoder, [item for item, _ in cases], cache=cache, batch_size=batch_size))
    assert [row for rows, _ in batches for row in rows] == list(range(len(cases)))
    for rows, features in batches:
        for at, row in enumerate(rows):
            item, picture = cases[row]
            if picture is None:
                assert len(rows) == 1 and item.file in str(features)
            else:
                views = torch.from_numpy(np.array(picture.resize((32, 32), Image.Resampling.BICUBIC)))
                torch.testing.assert_close(features[at], encoder(views[None, None])[0], atol=1e-4, rtol=0)
    with pytest.raises(HclError, match='cut.png'):
        features_of(encoder, [Item(first), Item('cut.png')])


def test_a_photo_is_decoded_once_for_its_boxes_and_not_again_when_cached(own_folder, encoder, monkeypatch):
    decoded = []
    read = item_module.read_image
    monkeypatch.setattr(item_module, 'read_image', lambda file, *rest: decoded.append(file) or read(file, *rest))
    file = photo('a.png', 0)
    items = [Item(file, Box(left, 0, 10, 10)) for left in range(5)]
    assert features_of(encoder, items).equal(features_of(encoder, items)) and decoded == [file]
