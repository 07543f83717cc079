"""Files in the layouts of well-known data sets, whose right readings were counted without this package."""

import os
from pathlib import Path

import pytest

from hcl_mm import HclError, Hierarchy
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.sources import read_source
from hcl_mm.formats.taxonomy.reading import read_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import TaxonomyLayout
from hcl_mm.io.images import read_image

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
CASES = Path(__file__).parents[3] / 'shared' / 'cases'
LABELS = [  # the case and its options; then its samples, classes and marks
    ('roboflow-export', {}, 16, 2, 16),
    ('yolo-dataset', {}, 8, 2, 8),
    ('hash-labels.csv', {}, 8, 3, 12),
    ('camtrap-blank-and-species', {}, 6, 2, 6),
    ('cvat-project/annotations.xml', {}, 8, 2, 8),
    ('cvat-project/annotations-default.xml', {}, 8, 2, 8),
    ('cvat-project/annotations-sites.xml', {}, 8, 2, 8),
    ('camtrap-repeated-media', {}, 6, 2, 6),
    ('note-over-two-lines.csv', {}, 3, 2, 3),
    ('observations-export.csv', {}, 6, 3, 6),
    ('camtrap-dp', {}, 5, 3, 5),
    ('plankton-export.tsv', {}, 8, 5, None),
    ('cvat-tags.xml', {}, 4, 3, 5),
    ('camera-traps-repeated-name.json', {}, 4, 2, 4),
    ('label-studio-full.json', {}, 3, 2, None),
    ('label-studio-choices.csv', {}, 6, 2, None),
    ('label-studio-taxonomy.csv', {}, 6, None, 7),
    ('space-tags.csv', {}, 8, 7, 20),
    ('pipe-labels-with-metadata.csv', {}, 8, 5, 12),
    ('pipe-labels-with-metadata.csv', {'no_label': 'No Finding'}, 8, 4, 10),
    ('uncertain-columns-with-metadata.csv', {}, 8, None, 8),
    ('uncertain-columns-with-metadata.csv', {'minus_one': 'true'}, 8, 5, 12),
    ('clip-segments/train.csv', {}, 8, 4, 8),
    ('row-per-label/annotations.csv', {'names': 'row-per-label/class-descriptions.csv'}, 5, 4, 6),
    ('commented-segments/segments.csv', {}, 7, 5, 12),
    ('python-list.csv', {}, 8, 5, 12),
    ('python-list-own-header.csv', {}, 8, 5, 12),
    ('level-columns.csv', {}, 8, 8, 8),
    ('path-labels.csv', {}, 8, 7, 9),
    ('index-list/train.txt', {'names': 'index-list/classes.txt'}, 8, 4, 8),
    ('data-list.json', {}, 8, 4, 12),
    ('pandas-export.csv', {}, 8, 4, 11),
    ('pandas-export-own-header.csv', {}, 8, 4, 11),
    ('numbered-classes/labels.csv', {'names': 'numbered-classes/classes.txt'}, 8, 5, 8),
]
TAXONOMIES = [  # the case; then its nodes, leaves and depth
    ('roboflow-coco/_annotations.coco.json', 3, 2, 2),
    ('bird-checklist.csv', 14, 9, 3),
    ('ranks-with-authority.csv', 15, 4, 5),
    ('child-ids.json', 9, 5, 3),
    ('id-prefixed-paths.txt', 10, 6, 3),
    ('tiers-under-title.tsv', 10, 5, 4),
    ('parent-index-table.txt', 10, 6, 3),
    ('darknet.tree', 10, 6, 3),
    ('subcategory.json', 9, 6, 3),
    ('darwin-core.tsv', 8, 4, 3),
    ('newick.nwk', 10, 6, 3),
    ('ontology.obo', 7, 4, 3),
    ('skos.ttl', 7, 4, 3),
]


@pytest.fixture(autouse=True)
def in_the_cases_folder(monkeypatch):
    if not CASES.is_dir():
        (pytest.fail if os.environ.get('HCL_MM_REQUIRE_DATA') else pytest.skip)(f'needs {CASES}')
    monkeypatch.chdir(CASES)


@pytest.mark.parametrize(('case', 'options', 'count', 'classes', 'marks'), LABELS)
def test_labels(case, options, count, classes, marks):
    samples = read_source(case, Layout(**options), finds_files=False)
    used = [name for names in samples.labels for name in names]
    assert (len(samples.ids), len(set(used)), len(used)) == (count, classes or len(set(used)), marks or len(used))


@pytest.mark.parametrize(('case', 'nodes', 'leaves', 'depth'), TAXONOMIES)
def test_taxonomies(case, nodes, leaves, depth):
    tree = Hierarchy.from_taxonomy(read_taxonomy(case, TaxonomyLayout()))
    assert (len(tree), len(tree.leaves), tree.depth) == (nodes, leaves, depth)


@pytest.mark.parametrize(
    ('case', 'files', 'present', 'splits'),
    [
        ('same-name/labels.csv', 'same-name/photos', [True] * 4 + [False] * 4, None),
        ('same-name/export.json', 'same-name/photos', [True] * 4 + [False] * 4, None),
        ('ls-upload-spaces/export.json', 'ls-upload-spaces/photos', [True] * 4, None),
        ('camtrap-repeated-media', None, [True] * 6, None),
        ('roboflow-export', None, [True] * 16, ['test'] * 4 + ['train'] * 8 + ['val'] * 4),
        ('yolo-dataset', None, [True] * 8, ['train'] * 4 + ['val'] * 4),
        ('cvat-project/annotations.xml', None, [True] * 8, ['train'] * 4 + ['test'] * 4),
        ('cvat-project/annotations-default.xml', None, [False] * 8, ['train'] * 4 + ['test'] * 4),
    ],
)
def test_files_and_splits(case, files, present, splits):
    samples = read_source(case, Layout(), files=files)
    assert (list(map(os.path.isfile, samples.files)), samples.splits) == (present, splits)


@pytest.mark.parametrize(('listing', 'count'), [('split-folders.txt', 12), ('class-images-folders.txt', 9)])
def test_folders(write, tmp_path, listing, count):
    for name in Path(listing).read_text().splitlines():
        write(name, '')
    samples = read_source(tmp_path, Layout())
    assert (len(samples.ids), len(samples.classes), samples.taxonomy) == (count, 3, None)


def test_what_cannot_be_read_is_refused_with_its_cause():
    with pytest.raises(HclError, match='both photos and clips'):
        read_source('mixed-media', Layout())
    for name, cause in (('stack', '2 pages'), ('five_band', '5 bands'), ('rgb_float', 'floating-point')):
        with pytest.raises(HclError, match=cause):
            read_image(f'tiff/{name}.tif')
    pixels = Path('tiff/rgbn_noextra.tif').read_bytes()[8 : 8 + 64 * 64 * 4]
    assert read_image('tiff/rgbn_noextra.tif').tobytes() == bytes(value for n, value in enumerate(pixels) if n % 4 < 3)
