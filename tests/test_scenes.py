"""The rule for scenes, and the signatures by which a model knows its scenes again."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import sparse

from hcl_mm.io.boxes import Box
from hcl_mm.samples import looks, neighbours
from hcl_mm.samples.item import Item, as_items
from hcl_mm.samples.looks import capture_times, look_of, read_looks, unreadable
from hcl_mm.samples.scenes import find_scenes, find_visits, shares_scene
from hcl_mm.samples.signatures import Signatures
from tests import flaws

pytestmark = pytest.mark.usefixtures('own_folder')


def count_cut(true_scenes, scenes):
    """How many more pieces than true scenes there are."""
    return len(set(zip(true_scenes, scenes))) - len(set(true_scenes))


def stored(signatures):
    file = io.BytesIO()
    torch.save(signatures.to_record(), file)
    return Signatures.from_record(torch.load(io.BytesIO(file.getvalue()), weights_only=True))


@pytest.mark.parametrize('flaw', [*flaws.LEAKS, *flaws.CHAINS, partial(flaws.reset_clock, tick=1)])
def test_no_scene_is_cut_and_few_are_joined(flaw, own_folder):
    photos = flaw(own_folder)
    scenes = find_scenes(photos.table())
    assert count_cut(photos.scenes, scenes) == 0
    assert len(set(scenes)) >= 0.65 * len(set(photos.scenes))

    is_seen = np.random.default_rng(0).random(len(scenes)) < 0.6
    rest = np.flatnonzero(~is_seen)
    is_shared = shares_scene(photos.table(rest), stored(Signatures.of(photos.table()).take(is_seen)))
    is_truly_shared = np.isin(np.array(photos.scenes)[rest], np.array(photos.scenes)[is_seen])
    assert is_shared[is_truly_shared].all()
    assert shares_scene(flaw(own_folder, 20, 1).table(), Signatures.of(photos.table())).mean() <= 0.1


@pytest.mark.parametrize('flaw', [flaws.bursts, flaws.time_lapse, partial(flaws.fixed_camera, sites=1, gap=flaws.HOUR)])
def test_visits_are_found_without_labels(flaw, own_folder):
    photos = flaw(own_folder, 20)
    table = photos.table()
    assert find_visits(replace(table, groups=['site'] * len(table))).tolist() == photos.scenes
    assert find_scenes(replace(table, classes=(), labels=sparse.csr_array((len(table), 0)))).tolist() == photos.scenes


def test_cameras_of_one_model_in_two_folders_make_two_visits(own_folder):
    sites = [flaws.PhotoSet(own_folder / name, 0) for name in ('north', 'south')]
    for number, site in enumerate(sites):
        site.add(0, sites[0].picture(), 20 * number)
    assert find_visits(sites[0].table().followed_by(sites[1].table())).tolist() == [0, 1]


def test_a_class_is_not_one_scene_for_its_own_colour_and_a_stopped_clock(own_folder):
    photos = flaws.PhotoSet(own_folder, 0)
    for scene in range(60):
        picture = np.full((48, 48, 3), 128.0)
        top, left, side = photos.random.integers((0, 0, 12), (24, 24, 24))
        picture[top : top + side, left : left + side] = (255, 0, 0) if scene % 2 else (0, 0, 255)
        photos.add(scene, photos.shot(picture), 0)
    assert len(set(find_scenes(photos.table()))) >= 25


def test_the_boxes_of_a_photo_and_the_photos_of_a_group_are_one_scene(own_folder):
    photos = flaws.reset_clock(own_folder, 20)
    table = photos.table().take(np.repeat(np.arange(20), 2))
    boxes = [Item(item.source, Box(row % 2, 0, 9, 9)) for row, item in enumerate(table.items)]
    table = replace(table, items=boxes, labels=photos.table().labels[np.arange(40) % 2])
    for by_looks in (True, False):
        assert find_scenes(table, by_looks).tolist() == np.repeat(np.arange(20), 2).tolist()
    assert find_scenes(replace(table, groups=['site'] * 5 + [None] * 35)).max() == 17
    seen = Signatures.of(table)
    assert seen.to_record()['looks'].shape == (20, looks.LOOK.itemsize) and looks.LOOK.itemsize < 400
    assert np.flatnonzero(shares_scene(table, seen.take([2]))).tolist() == [2, 3]


def test_a_few_cropped_copies_are_known_by_their_colours(own_folder):
    photos = flaws.reset_clock(own_folder, 60)
    seen = Signatures.of(photos.table())
    for scene in range(10):
        photos.add(scene, Item(photos.files[scene]).load()[0, 2:])
    assert shares_scene(photos.table(range(60, 70)), seen).sum() >= 8


def test_a_scene_is_known_again_under_other_class_names(own_folder):
    photos = flaws.bursts(own_folder, 10)
    seen = Signatures.of(photos.table(range(0, 30, 3)))
    rest = replace(photos.table(range(2, 30, 3)), classes=('x', 'y'))
    assert shares_scene(rest, seen.renamed({'a': 'x', 'b': 'y'})).all()
    assert seen.renamed({'a': 'b'}).followed_by(Signatures.of(rest)).label_sets == (('b',), ('x',), ('y',))


def test_a_look_does_not_say_where_anything_is(own_folder):
    pixels = flaws.PhotoSet(own_folder, 0).picture(is_grey=True).astype(np.uint8)
    look = look_of(pixels)
    for other in (pixels[::-1], np.rot90(pixels), 255 - pixels):  # not even what is light and what is dark
        changed = look_of(np.ascontiguousarray(other))
        assert np.abs(look['centre'].astype(int) - changed['centre']).mean() < 1
        assert np.abs(look['layout'].astype(int) - changed['layout'])[:, 3:].mean() < 1


def test_a_look_depends_on_its_picture_alone(own_folder):
    values = np.random.default_rng(0).integers(0, 4096, (2, 32, 32)).astype(np.uint16)
    images = [Image.fromarray(values[0]), Image.fromarray(16 * values[1])]
    for number, image in enumerate(images):
        image.save(f'{number}.png')
    assert read_looks(as_items(['0.png', '1.png']))[:1].tobytes() == read_looks([Item(images[0])]).tobytes()


def test_unreadable_items_are_named_and_a_photo_is_decoded_once(own_folder, monkeypatch):
    file = flaws.bursts(own_folder, 1).files[1]
    for name in ('cut.jpg', 'copy.jpg'):
        (own_folder / name).write_bytes((own_folder / file).read_bytes()[:900])
    decoded = []
    read_look = looks._read_look
    monkeypatch.setattr(looks, '_read_look', lambda photo: decoded.append(photo.file) or read_look(photo))
    with Image.open('cut.jpg') as cut_off, Image.open(file) as whole:
        items = [Item(file, Box(0, 0, 5, 5)), *as_items([file, 'cut.jpg', 'copy.jpg', 'gone.jpg']), Item(cut_off)]
        problems = unreadable(items)
        times = capture_times([*items[:3], Item(whole)])
    assert list(problems) == [2, 3, 4, 5] and all(str(items[row]) in problems[row] for row in problems)
    assert decoded.count(file) == 1
    np.testing.assert_array_equal(times, [1e9 + 1, 1e9 + 1, np.nan, 1e9 + 1])


def test_the_search_in_cells_finds_near_copies_and_rivals(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(300, 20, generator=generator).repeat(2, 1) + 0.01 * torch.randn(600, 20, generator=generator)
    labels = torch.arange(600) % 3
    distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
    rivals = distances.masked_fill(labels[:, None] == labels, torch.inf).amin(1)
    torch.testing.assert_close(neighbours.nearest_with_rivals(points, 4, labels)[2], rivals)
    monkeypatch.setattr(neighbours, '_CELL', 100)
    _, positions, near_rivals = neighbours.nearest_with_rivals(points, 4, labels)
    assert (positions[:, 0] == distances.argmin(1)).all() and (near_rivals >= rivals - 1e-4).all()
