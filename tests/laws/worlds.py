"""Seeded data sets for the laws, and every way in which a user could hand one over.

A new kind of source goes into ``DOORS``, a new task into ``TASKS``, and a new flaw into ``World``.
"""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas
import torch
from PIL import Image

from hcl_mm.classifier.storage import content_of
from tests.photos import PATHS, blocks, write_photo, write_table

TASKS = ('one label', 'coarse labels', 'tags', 'boxes')
BOX = ['left', 'top', 'width', 'height']
NAMES = [path.rpartition('/')[2] for path in PATHS]
COLOURS = dict(zip(NAMES, [(230, 30, 30), (30, 230, 30), (30, 30, 230), (230, 230, 30)]))


@dataclass
class Sample:
    """``labels`` is None where nobody has labelled it. ``visit`` is its true burst."""

    file: str
    labels: list[str] | None
    split: str
    visit: str
    box: tuple[int, int, int, int] | None = None


class World:
    """Photos in bursts, under file names that repeat from folder to folder, with some copies and some blanks.

    A picture's colour hints at its class, so that a model is often right and sometimes unsure.
    """

    def __init__(self, folder, task, seed, scenes=(28, 8), has_blanks=True):
        self.folder = Path(folder)
        self.task = task
        self.random = np.random.default_rng(seed)
        self.samples = []
        for split, count in zip(('train', 'test'), scenes):
            for scene in range(count):
                self._add_scene(split, scene)
        for sample in self.of('train')[:: len(self.of('train')) // 2] if task != 'boxes' else ():
            copy = Path(sample.file).with_name('copy.png')
            if not copy.exists():
                self.samples.append(replace(sample, file=str(shutil.copy(sample.file, copy))))
        for number in range(3 * has_blanks * (task != 'boxes')):
            file = write_photo(self.folder / 'unsorted' / f'{number}.png', blocks(self.random))
            self.samples.append(Sample(file, None, 'train', f'blank{number}'))
        self.taxonomy = self.folder / 'taxonomy.txt'
        self.taxonomy.write_text('\n'.join(PATHS))

    def _add_scene(self, split, scene):
        name = NAMES[scene % 4]
        other = NAMES[(scene + 1 + scene // 4 % 3) % 4]
        pictures = [0.25 * np.array(COLOURS[part]) + 0.75 * blocks(self.random) for part in (name, other)]
        labels = [name]
        if self.task == 'coarse labels' and scene % 8 == 1 and split == 'train':
            labels = ['dog']
        if self.task == 'tags' and scene % 3 == 0:
            labels = [name, other]
            pictures[0][16:] = pictures[1][16:]
        folder = self.folder / 'photos' / split / '+'.join(labels)
        for _ in range(self.random.integers(1, 4)):
            file = folder / f'IMG_{len(list(folder.glob("*")))}.png'
            shot = np.concatenate(pictures, 1) if self.task == 'boxes' else pictures[0]
            file = write_photo(file, shot + self.random.normal(0, 3, shot.shape))
            visit = f'{split}{scene}'
            if self.task == 'boxes':
                self.samples.append(Sample(file, [name], split, visit, (0, 0, 32, 32)))
                self.samples += [Sample(file, [other], split, visit, (32, 0, 32, 32))] * (scene % 5 == 0)
            else:
                self.samples.append(Sample(file, labels, split, visit))

    def of(self, split):
        return [sample for sample in self.samples if sample.split == split]

    def frame(self, split=None):
        """In a shuffled order, with an index that says nothing about that order."""
        samples = self.samples if split is None else self.of(split)
        rows = [
            {'input': sample.file, 'label': sample.labels and '|'.join(sample.labels), 'visit': sample.visit}
            | ({'split': 'test' if sample.split == 'test' else None} if split is None else {})
            | dict(zip(BOX, sample.box or ()))
            for sample in samples
        ]
        return pandas.DataFrame(rows, index=[f'row {row}' for row in range(len(rows))]).sample(frac=1, random_state=0)


def as_frame(world):
    return dict(data=world.frame())


def as_csv(world):
    frame = world.frame()
    frame['input'] = [Path(file).relative_to(world.folder).as_posix() for file in frame['input']]
    frame.to_csv(world.folder / 'labels.csv', index=False)
    return dict(data=world.folder / 'labels.csv')


def as_frame_of_images(world):
    frame = world.frame()
    images = {file: Image.open(file) for file in frame['input']}
    return dict(data=frame.assign(input=[images[file] for file in frame['input']]))


def as_pairs(world, load=str):
    def pair(split):
        return [load(sample.file) for sample in world.of(split)], [sample.labels for sample in world.of(split)]

    return None if world.task == 'boxes' else dict(data=pair('train'), test=pair('test'))


def as_arrays(world):
    return as_pairs(world, lambda file: np.asarray(Image.open(file)))


def as_folders(world):
    """The photos that nobody has labelled lie elsewhere."""
    return None if world.task in ('tags', 'boxes') else dict(data=world.folder / 'photos')


def as_label_studio(world):
    def export(split):
        tasks = []
        for number, sample in enumerate(world.of(split)):
            result = [dict(from_name='label', to_name='image', type='choices', value={'choices': sample.labels})]
            annotations = [dict(id=number, result=result)] if sample.labels else []
            tasks.append(dict(id=number, data={'image': sample.file}, annotations=annotations))
        (world.folder / f'{split}-tasks.json').write_text(json.dumps(tasks))
        return world.folder / f'{split}-tasks.json'

    return None if world.task == 'boxes' else dict(data=export('train'), test=export('test'))


def as_coco(world):
    def export(split):
        files = list(dict.fromkeys(sample.file for sample in world.of(split)))
        images = [dict(id=number, file_name=file, width=64, height=32) for number, file in enumerate(files)]
        marks = [
            dict(
                id=number, image_id=files.index(sample.file), category_id=NAMES.index(sample.labels[0]), bbox=sample.box
            )
            for number, sample in enumerate(world.of(split))
        ]
        categories = [dict(id=number, name=name) for number, name in enumerate(NAMES)]
        (world.folder / f'{split}.json').write_text(
            json.dumps(dict(images=images, annotations=marks, categories=categories))
        )
        return world.folder / f'{split}.json'

    return dict(data=export('train'), test=export('test'), crops=True) if world.task == 'boxes' else None


def as_yolo(world):
    if world.task != 'boxes':
        return None
    root = world.folder / 'yolo'
    files = list(dict.fromkeys(sample.file for sample in world.samples))
    for sample in world.samples:
        image = root / 'images' / sample.split / f'{files.index(sample.file)}.png'
        labels = root / 'labels' / sample.split / f'{image.stem}.txt'
        for path in (image, labels):
            path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sample.file, image)
        with open(labels, 'a') as lines:
            print(NAMES.index(sample.labels[0]), (sample.box[0] + 16) / 64, 0.5, 0.5, 1, file=lines)
    (root / 'data.yaml').write_text(f'train: images/train\ntest: images/test\nnames: {NAMES}\n')
    return dict(data=root / 'data.yaml')


DOORS = [as_csv, as_frame, as_frame_of_images, as_pairs, as_arrays, as_folders, as_label_studio, as_coco, as_yolo]


def detector_file(path, samples, others=None):
    """MegaDetector's output for some boxes of 64 x 32 photos. ``others`` has the whole entry of more files."""
    images = {}
    for sample in samples:
        detection = dict(category='1', conf=0.9, bbox=[sample.box[0] / 64, 0, 0.5, 1])
        images.setdefault(sample.file, {'detections': []})['detections'].append(detection)
    entries = [{'file': str(file)} | entry for file, entry in (images | (others or {})).items()]
    categories = {'1': 'animal', '2': 'person', '3': 'vehicle'}
    Path(path).write_text(json.dumps({'detection_categories': categories, 'images': entries}))
    return path


def corrections(path, labels):
    """A labelling page's table. A label of None marks its photo as unusable."""
    rows = [[file, label or '', '' if label else 'true'] for file, label in labels.items()]
    return write_table(path, ['input', 'label', 'unusable'], rows)


def assert_same_file(first, second):
    """All that two models store, to the last bit."""

    def compare(one, other, place):
        if isinstance(one, dict):
            assert one.keys() == other.keys(), place
            for key in one:
                compare(one[key], other[key], f'{place}/{key}')
        elif isinstance(one, torch.Tensor):
            torch.testing.assert_close(one, other, rtol=0, atol=0, equal_nan=True, msg=place)
        else:
            assert one == other, place

    compare(content_of(first.model), content_of(second.model), '')
