"""The same boxes read the same from every format. All the content is invented."""

import json

import pytest
from PIL import Image

from hcl_mm.errors import HclError
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.sources import read_source

WIDTH, HEIGHT = 300, 200
OBJECTS = {
    'images/train/b.jpg': [('oak', 100, 50, 40.5, 30), ('elm', -3, 180, 50, 25)],
    'images/train/a.jpg': [('elm', 10.5, 20, 30, 40)],
    'images/train/c.jpg': [],
}
IDS = [f'images/train/{name}.jpg' for name in 'abbc']
BOXES = [(11, 20, 30, 40), (0, 180, 47, 20), (100, 50, 41, 30), None]
NAMES = ['elm', 'oak']


@pytest.fixture(autouse=True)
def photos(tmp_path):
    """One is stored on its side, as a camera that is held upright does."""
    (tmp_path / 'images/train').mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in OBJECTS:
        Image.new('RGB', (WIDTH, HEIGHT)).save(tmp_path / name)
    Image.new('RGB', (HEIGHT, WIDTH)).save(tmp_path / IDS[0], exif=exif)


def fractions(box):
    return [round(value / side, 6) for value, side in zip(box, (WIDTH, HEIGHT) * 2)]


def coco(write, objects=OBJECTS, size=(WIDTH, HEIGHT)):
    images = [dict(id=name, file_name=name, width=size[0], height=size[1]) for name in objects]
    annotations = [
        dict(image_id=name, category_id=NAMES.index(label), bbox=box)
        for name in objects
        for label, *box in objects[name]
    ]
    categories = [dict(id=index, name=name) for index, name in enumerate(NAMES)]
    return write('a.json', json.dumps(dict(images=images, annotations=annotations, categories=categories)))


def table(write, objects=OBJECTS):
    rows = [[name, *entry] for name in objects for entry in objects[name] or [['[]', '', '', '', '']]]
    return write('a.csv', 'file,label,left,top,width,height\n' + '\n'.join(','.join(map(str, row)) for row in rows))


def yolo(write):
    for name, entries in OBJECTS.items():
        lines = [[NAMES.index(label), *fractions([x + w / 2, y + h / 2, w, h])] for label, x, y, w, h in entries]
        if lines:
            write(name.replace('images', 'labels')[:-3] + 'txt', '\n'.join(' '.join(map(str, line)) for line in lines))
    return write('data.yaml', 'path: /elsewhere/trees\ntrain: images/train\nnames: [elm, oak]\n').parent


def voc(write):
    for name, entries in OBJECTS.items():
        corners = '<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>'.format
        objects = [
            f'<name>{label}</name><bndbox>{corners(x, y, x + w, y + h)}</bndbox>' for label, x, y, w, h in entries
        ]
        size = f'<filename>old.jpg</filename><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>'
        text = ''.join(f'<object>{entry}</object>' for entry in objects)
        path = write(name.replace('images', 'Annotations')[:-3] + 'xml', f'<annotation>{size}{text}</annotation>')
    return path.parents[2]


def cvat(write):
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format
    images = [
        f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">'
        + ''.join(box(label, x, y, x + w, y + h) for label, x, y, w, h in entries)
        for name, entries in OBJECTS.items()
    ]
    return write('a.xml', f'<annotations>{"</image>".join(images)}</image></annotations>')


def regions(entries):
    keys = ('x', 'y', 'width', 'height')
    return [
        {key: 100 * v for key, v in zip(keys, fractions(box))} | {'rectanglelabels': [label]} for label, *box in entries
    ]


def label_studio(write):
    size = dict(original_width=WIDTH, original_height=HEIGHT)
    results = {
        name: [dict(from_name='label', value=value, **size) for value in regions(OBJECTS[name])] for name in OBJECTS
    }
    tasks = [{'data': {'image': name}, 'annotations': [{'result': result}]} for name, result in results.items()]
    return write('a.json', json.dumps(tasks))


def label_studio_task_a_box(write):
    """As suggest writes them: a rectangle, and a taxonomy for its region."""
    tasks = [{'data': {'image': IDS[-1]}, 'annotations': [{'result': []}]}]
    for name, entries in OBJECTS.items():
        for value in regions(entries):
            labelled = {'taxonomy': [value.pop('rectanglelabels')]} | value
            result = [dict(from_name='box', value=value), dict(from_name='label', value=labelled)]
            tasks.append({'data': {'image': name}, 'annotations': [{'result': result}]})
    return write('a.json', json.dumps(tasks))


def label_studio_min(write):
    tasks = [dict(image=name, annotation_id=1, lead_time=1, label=regions(OBJECTS[name])) for name in OBJECTS]
    return write('a.json', json.dumps(tasks))


def camtrap_dp(write):
    write('media.csv', 'mediaID,deploymentID,filePath\n' + ''.join(f'{name},d,{name}\n' for name in OBJECTS))
    rows = [f'{name},animal,{label},{str(fractions(box))[1:-1]}' for name in OBJECTS for label, *box in OBJECTS[name]]
    header = 'observationID,deploymentID,mediaID,observationType,scientificName,bboxX,bboxY,bboxWidth,bboxHeight'
    return write('observations.csv', '\no,d,'.join([header, *rows, f'{IDS[-1]},blank,,,,,']))


@pytest.mark.parametrize(
    'export', [coco, table, yolo, voc, cvat, label_studio, label_studio_task_a_box, label_studio_min, camtrap_dp]
)
def test_every_format_gives_the_same_boxes(write, tmp_path, export):
    source = export(write)
    samples = read_source(source, Layout(), crops=True)
    assert (samples.ids, samples.boxes, samples.labels) == (IDS, BOXES, [['elm'], ['elm'], ['oak'], []])
    assert samples.files == [str(tmp_path / name) for name in IDS] and all(samples.is_labelled) and not samples.unused
    assert read_source(source, samples.layout, crops=True) == samples
    whole = read_source(source, Layout(), crops=False)
    assert dict(zip(whole.ids, map(sorted, whole.labels))) == {IDS[0]: ['elm'], IDS[1]: NAMES, IDS[3]: []}
    assert whole.has_boxes and whole.boxes is None
    assert (read_source(source, Layout()).boxes is not None) == (export in (table, yolo))
    unlabelled = read_source(source, Layout(), crops=True, needs_labels=False)
    assert set(zip(unlabelled.ids, unlabelled.boxes)) == set(zip(IDS, BOXES)) and not any(unlabelled.labels)


@pytest.mark.parametrize('export', [coco, table])
def test_a_box_that_cannot_be_used_has_a_reason_and_leaves_no_empty_photo(write, export):
    objects = {IDS[0]: [('elm', 5, 5, 0, 9), ('elm', 400, 5, 9, 9)], IDS[1]: [('oak', 1, 2, 3, 4)] * 2}
    samples = read_source(export(write, objects), Layout(), crops=True)
    assert (samples.ids, samples.boxes) == ([IDS[1]], [(1, 2, 3, 4)])
    reasons = ['has a box with no area', 'has a box outside the photo', 'repeats an earlier row']
    assert [reason for _, reason in samples.unused] == reasons


def test_boxes_follow_a_scaled_photo_and_no_other(write):
    objects = {IDS[0]: [('elm', 20, 40, 60, 80)]}
    assert read_source(coco(write, objects, (600, 400)), Layout(), crops=True).boxes == [(10, 20, 30, 40)]
    for size, cause in (((200, 300), 'turned by EXIF'), ((300, 300), 'cropped')):
        with pytest.raises(HclError, match=f'300 x 200 upright, and recorded as .*{cause}'):
            read_source(coco(write, objects, size), Layout(), crops=True)


def test_the_wrong_unit_is_named(write):
    with pytest.raises(HclError, match='fractions from 0 to 1, where pixels'):
        read_source(table(write, {IDS[0]: [('elm', 0.1, 0.2, 0.5, 0.5)]}), Layout())
    folder = yolo(write)
    write('labels/train/c.txt', '\n0 150 100 20 20')
    with pytest.raises(HclError, match='c.txt, line 2: .* is in pixels'):
        read_source(folder, Layout())
    with pytest.raises(HclError, match='line 2: a part of the box is blank'):
        read_source(table(write, {IDS[0]: [('elm', 1, 2, '', 4)]}), Layout())


def test_a_turned_box_and_a_polygon_give_the_box_around_them(write):
    shapes = '<box label="elm" xtl="40" ytl="50" xbr="80" ybr="70" rotation="90"/>'
    shapes += '<polygon label="oak" points="100,10;120,30;90,25"/>'
    path = write('a.xml', f'<annotations><image name="{IDS[1]}">{shapes}</image></annotations>')
    assert read_source(path, Layout(), crops=True).boxes == [(50, 40, 20, 40), (90, 10, 30, 20)]
    value = regions([('elm', 60, 50, 30, 20)])[0] | dict(rotation=90, original_width=WIDTH, original_height=HEIGHT)
    path = write('a.json', json.dumps([dict(image=IDS[1], annotation_id=1, lead_time=1, label=[value])]))
    assert read_source(path, Layout(), crops=True).boxes == [(40, 50, 20, 30)]


def test_yolos_splits_as_roboflow_writes_them(write, tmp_path):
    for split in ('train', 'valid'):
        write(f'set/{split}/images/a.jpg', (tmp_path / IDS[1]).read_bytes())
        write(f'set/{split}/labels/a.txt', '1 0.1 0.1 0.3 0.1 0.2 0.5\n')
    write('set/valid/labels/gone.txt', '')
    text = 'train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames:\n  0: elm\n  1: no\n'
    samples = read_source(write('set/data.yaml', text), Layout())
    assert (samples.splits, samples.classes, samples.boxes) == (['train', 'val'], ('elm', 'no'), [(30, 20, 60, 80)] * 2)
    assert [name for name, _ in samples.unused] == ['../test/images', 'valid/labels/gone.txt']


def test_class_folders_with_voc_files_stay_class_folders_until_boxes_are_asked_for(write, tmp_path):
    corners = '<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>11</xmax><ymax>22</ymax></bndbox>'
    for name in NAMES:
        write(f'set/{name}/a.jpg', (tmp_path / IDS[1]).read_bytes())
        write(f'set/{name}/a.xml', f'<annotation><object><name>{name} leaf</name>{corners}</object></annotation>')
    whole = read_source(tmp_path / 'set', Layout())
    assert whole.labels == [['elm'], ['oak']] and whole.has_boxes
    assert read_source(tmp_path / 'set', Layout(), crops=True).labels == [['elm leaf'], ['oak leaf']]
