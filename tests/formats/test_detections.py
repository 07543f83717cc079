"""A detector's file is matched to the photos, and answers go back in the tools' formats."""

import csv
import json

import pytest
from PIL import Image

from hcl_mm.errors import HclError, HclWarning
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.detections import FAILED, NOT_SEEN, read_detections
from hcl_mm.formats.observations import Observation, write_camtrap_dp, write_megadetector
from hcl_mm.formats.sources import read_source
from hcl_mm.io.boxes import Box

NAMES = [f'{site}/100/{number}.jpg' for site in ('north', 'south') for number in (1, 2)]
CATEGORIES = {'1': 'animal', '2': 'person'}
DEER, WALKER = Box(0, 20, 59, 40), Box(100, 0, 100, 100)
FOUND = [
    dict(category='1', conf=0.9, bbox=[-0.005, 0.2, 0.3, 0.4]),
    dict(category='2', conf=0.2, bbox=[0.5, 0, 0.5, 1]),
    dict(category='1', conf=0.19, bbox=[0.1, 0.1, 0.1, 0.1]),
    dict(category='1', conf=0.5, bbox=[0.1, 0.1, 0, 0.1]),
]


@pytest.fixture
def files(tmp_path):
    for second, name in enumerate(NAMES):
        exif = Image.Exif()
        exif.get_ifd(0x8769).update({0x9003: f'2031:05:01 02:00:0{second}', 0x9011: '+02:00'})
        (tmp_path / 'photos' / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new('RGB', (200, 100)).save(tmp_path / 'photos' / name, exif=exif)
    return [str(tmp_path / 'photos' / name) for name in NAMES]


def megadetector(write, images):
    content = {'images': images, 'detection_categories': CATEGORIES, 'info': {'format_version': '1.3', 'detector': 'x'}}
    return write('out/md.json', json.dumps(content))


def three_photos(write, start=''):
    images = [dict(detections=FOUND), dict(detections=[]), dict(failure='image access', detections=None)]
    return megadetector(write, [dict(file=start + name, **image) for name, image in zip(NAMES, images)])


def speciesnet(write):
    whole = dict(category='0', label='whole_image_classification', conf=1.0, bbox=[0, 0, 1, 1])
    found = [whole, *(entry | {'label': CATEGORIES[entry['category']]} for entry in FOUND)]
    images = [dict(detections=found, failures=['CLASSIFIER']), dict(detections=[]), dict(failures=['DETECTOR'])]
    return write('a.json', json.dumps({'predictions': [dict(filepath=n, **image) for n, image in zip(NAMES, images)]}))


@pytest.mark.parametrize('start', ['', './', 'photos/', 'D:\\cards\\', '/mnt/photos/', 'speciesnet'])
def test_a_photo_has_boxes_or_is_empty_or_has_an_error(write, files, start):
    path = speciesnet(write) if start == 'speciesnet' else three_photos(write, start)
    found, empty, failed, unseen = read_detections(path, files, 0.2)
    assert found.boxes == ((DEER, 0.9, 'animal'), (WALKER, 0.2, 'person')) and found.unused == (
        'has a box with no area',
    )
    assert [box.is_classified for box in found.boxes] == [True, False]
    assert [entry.is_empty for entry in (found, empty, failed, unseen)] == [False, True, False, False]
    assert failed.error.startswith(FAILED) and unseen.error == NOT_SEEN


@pytest.mark.parametrize('start', ['', '/mnt/cards/'])
def test_one_site_never_gets_the_boxes_of_another(write, files, start):
    both = megadetector(
        write, [dict(file=start + NAMES[0], detections=FOUND), dict(file=start + NAMES[3], detections=[])]
    )
    assert [entry.error for entry in read_detections(both, files[2:], 0.2)] == [NOT_SEEN, None]
    north = megadetector(write, [dict(file=start + NAMES[0], detections=FOUND)])
    with pytest.raises(HclError, match='names none of the photos'):
        read_detections(north, files[2:], 0.2)


def test_a_folder_that_could_be_of_either_site_is_refused(write, files):
    path = megadetector(write, [dict(file='100/1.jpg', detections=FOUND)])
    with pytest.raises(HclError, match="its folder '100' could be .*north.*south"):
        read_detections(path, files, 0.2)
    beside = write('photos/south/md.json', path.read_text())
    assert [bool(entry.boxes) for entry in read_detections(beside, files, 0.2)] == [False, False, True, False]


def test_coco_results_and_lists_of_corners(write, files):
    entry = dict(category_id=3, bbox=DEER, score=0.9)
    images = [dict(id=7, file_name=NAMES[0], width=200, height=100), dict(id=8, file_name=NAMES[1])]
    corners = dict(category='animal', confidence=0.9, bbox=[0, 20, 59, 60])
    for content, image_ids in (
        ([entry | {'image_id': 1}], None),
        ([entry | {'image_id': 7}], ['7', '8']),
        ([entry | {'image_id': 7, 'file_name': NAMES[0]}], None),
        (dict(images=images, annotations=[entry | {'image_id': 7}], categories=[]), None),
        ([dict(file=NAMES[0], detections=[corners]), dict(file=NAMES[1], detections=[])], None),
    ):
        found, empty = read_detections(write('a.json', json.dumps(content)), files[:2], 0.2, image_ids)
        assert [box.box for box in found.boxes] == [DEER] and empty.is_empty
    with pytest.raises(HclError, match="image_id '1' could be"):
        read_detections(write('a.json', json.dumps([entry | {'image_id': 1}])), files, 0.2)


def test_a_damaged_file_names_the_cause(write, files):
    path = megadetector(write, [dict(file=NAMES[0], detections=[FOUND[0] | {'bbox': DEER}])])
    with pytest.raises(HclError, match='is in pixels, where fractions'):
        read_detections(path, files, 0.2)
    with pytest.raises(HclError, match='cut off'):
        read_detections(write('a.json', path.read_text()[:60]), files, 0.2)
    with pytest.raises(HclError, match="'conf' is missing"):
        read_detections(megadetector(write, [dict(file=NAMES[0], detections=[{'bbox': DEER}])]), files, 0.2)


def answers(files):
    return [
        Observation(files[0], DEER, [('Cervus fictus', 0.8)], confidence=0.9, visit='v1'),
        Observation(files[0], WALKER, category='person', confidence=0.2, visit='v1'),
        Observation(files[1], is_empty=True, visit='v1'),
        Observation(files[2], error=FAILED, visit='v2'),
    ]


def test_classifications_are_added_to_all_that_the_detectors_file_holds(write, files):
    path = three_photos(write)
    before = json.loads(path.read_text())
    write_megadetector(path, answers(files), 'model.pth', path)
    after = json.loads(path.read_text())
    assert after['images'][0]['detections'][0].pop('classifications') == [['0', 0.8]]
    assert after.pop('classification_categories') == {'0': 'Cervus fictus'}
    assert after.pop('info').items() >= {**before.pop('info'), 'classifier': 'model.pth'}.items() and after == before


def test_a_file_that_is_made_from_the_answers_reads_back(tmp_path, files):
    write_megadetector(tmp_path / 'a.json', answers(files), 'model.pth')
    found, empty, failed = read_detections(tmp_path / 'a.json', files[:3], 0.2)
    assert found.boxes == ((DEER, 0.9, 'animal'), (WALKER, 0.2, 'person')) and empty.is_empty and failed.error


def observations(path, rows):
    write_camtrap_dp(path, rows, 'model.pth')
    return list(csv.DictReader(path.read_text().splitlines()))


def test_camtrap_dp_has_a_row_for_each_box_and_for_each_class_of_a_visit(tmp_path, write, files):
    second = Observation(files[0], Box(5, 5, 9, 9), [('Cervus fictus', 0.7)], visit='v1')
    rows = observations(tmp_path / 'photos/observations.csv', [*answers(files), second])
    fields = ('observationLevel', 'mediaID', 'observationType', 'scientificName', 'count')
    assert [[row[field] for field in fields] for row in rows] == [
        ['media', NAMES[0], 'animal', 'Cervus fictus', '1'],
        ['media', NAMES[0], 'human', '', '1'],
        ['media', NAMES[0], 'animal', 'Cervus fictus', '1'],
        ['media', NAMES[1], 'blank', '', ''],
        ['media', NAMES[2], 'unclassified', '', ''],
        ['event', '', 'animal', 'Cervus fictus', '2'],
        ['event', '', 'human', '', '1'],
        ['event', '', 'unclassified', '', ''],
    ]
    assert (rows[5]['eventStart'], rows[5]['eventEnd']) == ('2031-05-01T02:00:00+02:00', '2031-05-01T02:00:01+02:00')
    assert len({row['observationID'] for row in rows}) == 8 and {row['classificationMethod'] for row in rows} == {
        'machine'
    }
    media = write('photos/media.csv', 'mediaID,deploymentID,filePath\n' + ''.join(f'{n},d,{n}\n' for n in NAMES))
    assert read_source(media, Layout(), crops=True, needs_labels=False).boxes[:2] == [DEER, WALKER]


def test_camtrap_dp_takes_the_users_columns_and_invents_no_time(tmp_path, files):
    columns = {'mediaID': 'm1', 'deploymentID': 'd1', 'timestamp': '2031-06-01T03:00:00Z'}
    (row,) = observations(tmp_path / 'a.csv', [Observation(files[0], DEER, columns=columns)])
    assert (row['mediaID'], row['deploymentID'], row['eventStart']) == ('m1', 'd1', '2031-06-01T03:00:00+00:00')
    assert row['observationType'] == 'unknown'
    with pytest.warns(HclWarning, match='name no time zone'):
        observations(tmp_path / 'a.csv', [Observation(files[0], columns={'datetime': '2031-06-01 03:00:00'})])
    Image.new('RGB', (8, 8)).save(files[0])
    with pytest.raises(HclError, match='has no capture time'):
        observations(tmp_path / 'a.csv', [Observation(files[0])])
