import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.embedder import embed, features_of
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.errors import HclError
from hcl_mm.io import array_store
from hcl_mm.io.array_store import ArrayStore
from hcl_mm.io.boxes import Box
from hcl_mm.io.ranks import together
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
    read = item_module.read_boxes
    monkeypatch.setattr(item_module, 'read_boxes', lambda file, *rest: decoded.append(file) or read(file, *rest))
    file = photo('a.png', 0)
    items = [Item(file, Box(left, 0, 10, 10)) for left in range(5)]
    assert features_of(encoder, items).equal(features_of(encoder, items)) and decoded == [file]


@pytest.mark.parametrize(('rounding', 'is_adopted'), [(torch.float32, True), (torch.bfloat16, False)])
def test_a_cache_without_a_precision_is_kept_only_if_it_is_exact(
    own_folder, encoder, monkeypatch, rounding, is_adopted
):
    items = [Item(photo(f'{seed}.png', seed)) for seed in range(9)]
    exact = next(embed(encoder, items)).features
    settings = {name: value for name, value in encoder.key.items() if name != 'precision'}
    rows = exact.to(rounding).float().numpy()
    ArrayStore('test_vit-32', settings).put({item.key(): row.tobytes() for item, row in zip(items, rows)})
    if is_adopted:
        monkeypatch.delattr(EncoderCache, '_add')
    torch.testing.assert_close(features_of(encoder, items), exact, atol=1e-5, rtol=0)


@pytest.mark.parametrize('folders', [None, ['shared', 'shared'], ['first', 'second']])
def test_two_ranks_decode_each_photo_once_and_both_get_all_features(own_folder, encoder, monkeypatch, folders):
    """Threads stand in for the ranks. Each photo has two boxes, and one photo is unreadable."""
    items = [Item(photo(f'{seed}.png', seed), Box(left, 0, 9, 9)) for seed in range(5) for left in (0, 9)]
    (own_folder / '2.png').write_bytes(b'no image')
    expected = list(embed(encoder, items))
    local, barrier, values, decoded = threading.local(), threading.Barrier(2, timeout=60), [None, None], []

    def all_gather_object(out, value):
        values[local.rank] = value
        barrier.wait()
        out[:] = values
        barrier.wait()

    def run(rank):
        local.rank = rank
        with together():
            return list(embed(encoder, items, cache=folders is not None))

    group = dict(is_initialized=lambda: True, get_world_size=lambda: 2, get_rank=lambda: local.rank)
    for name, function in (group | {'all_gather_object': all_gather_object}).items():
        monkeypatch.setattr(torch.distributed, name, function)
    monkeypatch.setattr(array_store, 'data_root', lambda: own_folder / folders[local.rank])
    read = item_module.read_boxes
    monkeypatch.setattr(item_module, 'read_boxes', lambda file, *rest: decoded.append(file) or read(file, *rest))
    with ThreadPoolExecutor(2) as pool:
        for batches in pool.map(run, range(2)):
            assert [rows[0] for rows, features in batches if isinstance(features, HclError)] == [4, 5]
            torch.testing.assert_close(
                *(torch.cat([rows for _, rows in each if torch.is_tensor(rows)]) for each in (batches, expected))
            )
    assert sorted(file for file in decoded if file != '2.png') == ['0.png', '1.png', '3.png', '4.png']


def test_what_a_damaged_file_of_the_cache_held_is_computed_again(own_folder, encoder):
    items = [Item(photo('a.png', 0))]
    features = features_of(encoder, items)
    (file,) = EncoderCache(encoder).path.glob('*.safetensors')
    file.write_bytes(file.read_bytes()[:-5])
    assert features_of(encoder, items).equal(features)
