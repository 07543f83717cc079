"""Small photo sets, each with one flaw that real data has. The pictures say nothing about the labels.

A generator takes a folder, the number of scenes and a seed. Other seeds give other scenes, at other times.
"""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from hcl_mm.formats.annotated import Annotations
from hcl_mm.samples.table import SampleTable
from tests.photos import write_table

SIDE = 48
HOUR = 3600
DAY = 24 * HOUR
TAGS = ['a', 'b', 'c', 'd', 'e']


@dataclass
class PhotoSet:
    """Files, with the labels and the true scene of each."""

    folder: Path
    seed: int
    files: list[str] = field(default_factory=list)
    labels: list[list[str]] = field(default_factory=list)
    scenes: list[int] = field(default_factory=list)

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self.folder.mkdir(parents=True, exist_ok=True)

    def picture(self, is_grey=False):
        """Smooth patches of random colours, which are like no other picture."""
        patches = self.random.integers(0, 256, (5, 5, 1 if is_grey else 3), np.uint8)
        image = Image.fromarray(np.broadcast_to(patches, (5, 5, 3)))
        return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC), float)

    def shot(self, picture):
        """The picture with a sensor's noise, in slightly other light."""
        return picture * self.random.uniform(0.98, 1.02) + self.random.normal(0, 3, picture.shape)

    def add(self, scene, pixels, seconds=None, camera='one', labels=None, quality=92):
        """Write a photo. Without ``seconds`` it has no EXIF data. The scenes' labels are a and b in turn."""
        exif = Image.Exif()
        if seconds is not None:
            taken = time.strftime('%Y:%m:%d %H:%M:%S', time.gmtime(1e9 + 400 * DAY * self.seed + seconds))
            exif[ExifTags.Base.Model] = camera
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        path = self.folder / f'{self.seed}-{len(self.files):04}.jpg'
        Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(path, exif=exif, quality=quality)
        self.files.append(str(path))
        self.labels.append([TAGS[scene % 2]] if labels is None else labels)
        self.scenes.append(scene)

    def rows(self, rows=None):
        return range(len(self.files)) if rows is None else rows

    def write(self, path, rows=None):
        """A table of some of the photos, as a user would give it."""
        cells = [[self.files[row], ';'.join(self.labels[row])] for row in self.rows(rows)]
        return write_table(path, ['input', 'label'], cells)

    def table(self, rows=None):
        files, labels = ([column[row] for row in self.rows(rows)] for column in (self.files, self.labels))
        return SampleTable.from_annotations(Annotations(source='photos', ids=files, labels=labels, files=files))


def bursts(folder, scenes=40, seed=0):
    """Three frames a second apart, between which the subject moves."""
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        picture = photos.picture()
        for frame in range(3):
            photos.add(scene, photos.shot(np.roll(picture, 3 * frame, 1)), scene * DAY + frame)
    return photos


def time_lapse(folder, scenes=40, seed=0):
    """Near-identical frames, two minutes apart, from a camera that never stops."""
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        picture = photos.picture()
        for frame in range(4):
            photos.add(scene, photos.shot(picture), 120 * (4 * scene + frame))
    return photos


def resaved_copies(folder, scenes=40, seed=0):
    """Each photo also as a messenger sends it: smaller, compressed more, and without EXIF data."""
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        photos.add(scene, photos.picture(), scene * DAY)
        with Image.open(photos.files[-1]) as image:
            photos.add(scene, np.asarray(image.resize((40, 40))), quality=70)
    return photos


def three_cameras(folder, scenes=40, seed=0):
    """Three cameras shoot one thing in the same second, each from its own side."""
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        thing = photos.picture()
        for camera in ('left', 'middle', 'right'):
            photos.add(scene, 0.7 * thing + 0.3 * photos.picture(), scene * HOUR, camera)
    return photos


def uneven_tags(folder, scenes=40, seed=0):
    """Bursts of tagged frames, of which all but the first have one tag more. Every other burst has no times."""
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        picture = photos.picture()
        tags = photos.random.permutation(TAGS).tolist()
        for more in ([], tags[2:3], tags[3:4]):
            seconds = len(photos.files) + scene * DAY if scene % 2 else None
            photos.add(scene, photos.shot(picture), seconds, labels=sorted(tags[:2] + more))
    return photos


def turned_copies(folder, scenes=40, seed=0):
    """Grey photos with a mirrored, a quarter-turned and a slightly turned copy, as augmented exports have."""
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        picture = photos.picture(is_grey=True)
        tilted = Image.fromarray(picture.astype(np.uint8)).rotate(photos.random.uniform(5, 25), Image.BILINEAR)
        for pixels in (picture, picture[:, ::-1], np.rot90(picture), np.asarray(tilted)):
            photos.add(scene, pixels)
    return photos


def reset_clock(folder, scenes=120, seed=0, tick=0):
    """Unrelated photos whose clock starts again at every start of the camera, or goes on by ``tick`` seconds."""
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        photos.add(scene, photos.picture(), tick * scene - 400 * DAY * seed)
    return photos


def fixed_camera(folder, scenes=60, seed=0, sites=2, gap=6 * DAY):
    """Small animals before the backgrounds of a few sites, two frames a visit, all year. Sites ignore the seed."""
    backgrounds = PhotoSet(folder, 1000)
    backgrounds = [backgrounds.picture() for _ in range(sites)]
    photos = PhotoSet(folder, seed)
    for scene in range(scenes):
        site = scene // 2 % sites
        picture = backgrounds[site].copy()
        top, left = photos.random.integers(0, SIDE - 10, 2)
        picture[top : top + 10, left : left + 10] = photos.picture()[::5, ::5]
        for frame in range(2):
            photos.add(scene, photos.shot(picture), scene * gap + frame, f'site {site}')
    return photos


LEAKS = [bursts, time_lapse, resaved_copies, three_cameras, uneven_tags, turned_copies]  # one scene seems several
CHAINS = [reset_clock, fixed_camera]  # several scenes seem one
