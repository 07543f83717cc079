import json
import zipfile

import pytest

from hcl_mm.errors import HclError, HclWarning
from hcl_mm.formats.tools.visual_genome import _normalise_attribute, read_visual_genome
from tests import wordnet_support

wordnet = wordnet_support.wordnet
pytestmark = pytest.mark.usefixtures('wordnet')
SPLITS = ('train', 'val', 'test')


def records(key='image_id'):
    """All 20 images are red, the even ones have a stripe, and one is wet."""
    return [
        {key: n, 'attributes': [{'attributes': [' Red ', 'red', '']}, {}, {'attributes': ['Stripes'] * (n % 2 == 0)}]}
        for n in range(1, 20)
    ] + [{key: 20, 'attributes': [{'attributes': ['red', 'stripe', 'wet']}]}]


@pytest.fixture
def images(write, tmp_path):
    for n in range(1, 21):
        write(f'images/VG_100K{"_2" * (n > 10)}/{n}.jpg', '')
    return tmp_path / 'images'


@pytest.mark.parametrize('key', ['image_id', 'id'])
def test_splits_labels_and_files(write, images, key):
    path = write('attributes.json', json.dumps(records(key)))
    parts = [read_visual_genome(path, None, images, split, top=2) for split in SPLITS]
    assert [len(part.ids) for part in parts] == [14, 2, 4]
    assert sorted(int(name) for part in parts for name in part.ids) == list(range(1, 21))
    for part in parts:
        assert part.classes == ('red', 'stripe')
        assert part.labels == [['red'] if int(name) % 2 else ['red', 'stripe'] for name in part.ids]
        assert part.files == [str(next(images.glob(f'*/{name}.jpg'))) for name in part.ids]


def test_the_split_follows_the_seed_and_not_the_order_or_packing(write, images, tmp_path):
    path = write('attributes.json', '\ufeff' + json.dumps(records()))
    with zipfile.ZipFile(tmp_path / 'attributes.json.zip', 'w', zipfile.ZIP_DEFLATED) as archive:
        archive.writestr('attributes.json', json.dumps(records()[::-1]))
    first = read_visual_genome(path, None, images, 'test', top=2)
    zipped = read_visual_genome(tmp_path / 'attributes.json.zip', None, images, 'test', top=2)
    assert (first.ids, first.labels) == (zipped.ids, zipped.labels)
    assert first.ids != read_visual_genome(path, None, images, 'test', top=2, seed=1).ids


@pytest.mark.parametrize(
    ('text', 'lemma'),
    [
        (' Red  Flowers', 'red flower'),
        ('leaves', 'leaf'),
        ('glass', 'glass'),
        ('parked', 'parked'),
        ('shorts', 'shorts'),
        ('has', 'has'),
        (' ', ''),
    ],
)
def test_normalise(text, lemma):
    assert _normalise_attribute(text) == lemma


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (json.dumps(records())[:-30], 'after record 19.*cut off'),
        ('', 'could not be read'),
        ('{"a": 1}', 'not a list of records'),
        ('[{"attributes": []}]', 'record 1: has no whole number'),
        ('[{"image_id": 1, "url": "x"}]', 'record 1: has no list of objects'),
        ('[{"id": 1, "attributes": [{"attributes": "red"}]}]', 'not a list of texts'),
        ('[{"id": 1, "attributes": []}]', 'holds no attribute'),
        ('[{"id": 1, "attributes": [{"attributes": ["red"]}]}]', 'too few images'),
    ],
    ids=lambda text: text[:20],
)
def test_faults_are_placed(write, tmp_path, text, message):
    with pytest.raises(HclError, match=message):
        read_visual_genome(write('attributes.json', text), None, tmp_path, 'train', top=1)


def test_wrong_arguments(write, tmp_path):
    path = write('attributes.json', json.dumps(records()))
    with pytest.raises(HclError, match='no split'):
        read_visual_genome(path, None, tmp_path, 'dev')
    with pytest.raises(HclError, match='at least 1'):
        read_visual_genome(path, None, tmp_path, 'val', top=0)
    with pytest.raises(HclError, match='Unpack images.zip'):
        read_visual_genome(path, None, tmp_path, 'val', top=2)


@pytest.mark.parametrize('version', ['v1.0', 'v1.2'])
def test_real_records(real_data, tmp_path, version):
    folder = real_data('visual_genome')
    with pytest.warns(HclWarning, match='fewer than top=250'):
        parts = [
            read_visual_genome(folder / version / 'attributes.json', folder / 'v1.2/image_data.json', tmp_path, split)
            for split in SPLITS
        ]
    labels = {file: names for part in parts for file, names in zip(part.files, part.labels)}
    assert len(labels) == 5
    assert {'green', 'parked'} <= set(labels[str(tmp_path / 'VG_100K_2' / '1.jpg')])
