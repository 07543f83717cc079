"""A synthetic card of camera-trap photos, with the file that a detector would write for it."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from tests.photos import write_photo

COLOURS = {'Vulpes vulpes': (230, 30, 30), 'Meles meles': (30, 30, 230), 'Cervus elaphus': (30, 230, 30)}
SITES = ('east', 'north', 'south', 'west')
SIDE = 32  # of an animal, in a frame of 128 x 96


def trap_card(folder='cards', detector_file='boxes.json', visits=9):
    """Each site repeats the file names. A visit is 2 frames of one species. A fox is joined by another.

    Each site also has an empty photo and one of a person. The detector failed on a photo of the first site. Gives the
    species of each animal's photo, and the visits of each site, month and species.
    """
    random = np.random.default_rng(0)
    images = []
    species = {}
    counts = Counter()

    def shoot(site, background, taken, subjects):
        name = f'{site}/IMG_{sum(image["file"].startswith(site) for image in images):04}.JPG'
        pixels = background + random.normal(0, 2, background.shape)
        detections = []
        for position, (category, look) in enumerate(subjects):
            left, top = 64 * position + int(random.integers(32)), int(random.integers(64))
            pixels[top : top + SIDE, left : left + SIDE] = look + random.normal(0, 2, look.shape)
            detections.append(dict(category=category, conf=0.9, bbox=[left / 128, top / 96, SIDE / 128, SIDE / 96]))
        exif = Image.Exif()
        exif.get_ifd(0x8769).update({0x9003: taken, 0x9011: '+01:00'})
        write_photo(Path(folder, name), pixels, exif=exif, quality=95)
        images.append(dict(file=name, detections=detections))
        return str(Path(folder, name).absolute())

    def texture(height, width, most):
        return random.uniform(-most, most, (height // 8, width // 8, 3)).repeat(8, 0).repeat(8, 1)

    for hour, site in enumerate(SITES):
        background = 110 + texture(96, 128, 60)
        for visit in range(visits):
            name, month = list(COLOURS)[visit % 3], 5 + visit % 2
            look = COLOURS[name] + texture(SIDE, SIDE, 25)
            counts[site, f'2031-0{month}', name] += 1
            for frame in range(2):
                animals = [('1', look)] * (1 + (frame == 1 and visit % 3 == 0))
                species[shoot(site, background, f'2031:0{month}:{visit + 1:02} 0{hour}:00:0{frame}', animals)] = name
        shoot(site, background, f'2031:06:29 0{hour}:00:00', [])
        shoot(site, background, f'2031:06:30 0{hour}:00:00', [('2', 200 + texture(SIDE, SIDE, 25))])
        if hour == 0:
            shoot(site, background, '2031:06:30 12:00:00', [])
            images[-1] |= dict(failure='image access failure', detections=None)
    categories = {'1': 'animal', '2': 'person', '3': 'vehicle'}
    content = dict(info={'format_version': '1.4'}, detection_categories=categories, images=images)
    Path(detector_file).write_text(json.dumps(content))
    return species, counts
