"""Visual Genome's attributes, as a multi-label data set."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.io.json_stream import json_items
from hcl_mm.io.paths import existing_file, locate
from hcl_mm.lexicon.wordnet import base_forms, is_mostly_adjective
from hcl_mm.lexicon.words import FUNCTION_WORDS

_TENTHS = {'train': (0, 7), 'val': (7, 8), 'test': (8, 10)}
_FOLDERS = ('', 'VG_100K', 'VG_100K_2')


def read_visual_genome(
    attributes: str | Path, image_data: str | Path | None, images: str | Path, split: str, top: int = 250, seed: int = 0
) -> Annotations:
    """One split of the images, each labelled with the attributes of its objects.

    Attributes are trimmed and lower-cased, and plural nouns become singular. The classes are those on the most
    images of the whole file, so all splits share them. An image with none of them stays, with no label.

    Args:
        attributes: ``attributes.json`` of v1.0 or v1.2, zipped or not.
        image_data: ``image_data.json``, which names the folder of each image that is not there yet; or None.
        images: The folder that holds ``VG_100K`` and ``VG_100K_2``, or the images themselves.
        split: ``train``, ``val`` or ``test``, which share the images 7:1:2.
        top: How many attributes to keep.
        seed: Decides the split. The order of the records does not.
    """
    if split not in _TENTHS:
        raise HclError(f'Visual Genome has no split {quote(split)}. Choose one of {listing(_TENTHS)}.')
    if top < 1:
        raise HclError(f'Visual Genome: top is {top}. Keep at least 1 attribute.')
    path = existing_file(attributes)
    status = path.stat()
    labels = _read_labels(path.absolute(), (status.st_mtime_ns, status.st_size))
    counts = Counter(name for names in labels.values() for name in names)
    if not counts:
        raise HclError(f"{path}: holds no attribute. Give Visual Genome's attributes.json.")
    classes = tuple(sorted(counts, key=lambda name: (-counts[name], name))[:top])
    if len(classes) < top:
        warn(f'{path}: has {len(classes)} attributes, fewer than top={top}. All are kept.')
    order = sorted(labels, key=lambda image: hashlib.sha256(f'{seed}:{image}'.encode()).digest())
    start, end = (len(order) * tenth // 10 for tenth in _TENTHS[split])
    ids = sorted(order[start:end])
    if not ids:
        raise HclError(f'{path}: has too few images, {len(order)}, to give a {split} split. Use the full file.')
    kept = set(classes)
    kept_labels = [[name for name in labels[image] if name in kept] for image in ids]
    files = _image_files(ids, image_data, locate(images))
    return Annotations(str(path), list(map(str, ids)), kept_labels, classes, files=files)


def _normalise_attribute(text: str) -> str:
    """``' Red  Flowers'`` gives ``'red flower'``. Verb forms stay, since ``parked`` is not ``park``."""
    words = text.lower().split()
    if words and words[-1] not in FUNCTION_WORDS:
        lemma = next(iter(base_forms(words[-1], 'n')), words[-1])
        if not is_mostly_adjective(lemma):
            words[-1] = lemma
    return ' '.join(words)


@lru_cache(maxsize=1)  # the three splits share one pass over the file
def _read_labels(path: Path, version: tuple[int, int]) -> dict[int, tuple[str, ...]]:
    normalise = cache(_normalise_attribute)
    labels: dict[int, tuple[str, ...]] = {}
    for place, image, record in _records(path):
        objects = record.get('attributes')
        if not isinstance(objects, list) or not all(isinstance(entry, dict) for entry in objects):
            raise HclError(f'{place}: has no list of objects under "attributes". Give the attributes.json file.')
        names = set(labels.get(image, ()))
        for entry in objects:
            texts = entry.get('attributes') or []
            if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                raise HclError(f"{place}: an object's attributes are not a list of texts. Mend that record.")
            names.update(map(normalise, texts))
        labels[image] = tuple(sorted(names - {''}))
    return labels


def _image_files(ids: list[int], image_data: str | Path | None, images: Path) -> list[str]:
    folders = {}
    if image_data is not None:
        for place, image, record in _records(existing_file(image_data)):
            if not isinstance(record.get('url'), str):
                raise HclError(f'{place}: has no "url". Give Visual Genome\'s image_data.json.')
            folders[image] = next((name for name in record['url'].split('/') if name and name in _FOLDERS), '')
    for folder in _FOLDERS:
        if (images / folder).is_dir():
            present = set(os.listdir(images / folder))
            folders.update((image, folder) for image in ids if f'{image}.jpg' in present)
    missing = [f'{image}.jpg' for image in ids if image not in folders]
    if missing:
        raise HclError(f'{images}: lacks {listing(missing)}. Unpack images.zip and images2.zip there.')
    return [os.path.join(images, folders[image], f'{image}.jpg') for image in ids]


def _records(path: Path) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each record's place for messages, its image id, and the record. One is in memory at a time."""
    number = 0
    for number, record in enumerate(json_items(path, 'item'), 1):
        place = f'{path}, record {number}'
        image = record.get('image_id', record.get('id')) if isinstance(record, dict) else None
        if type(image) is not int:
            raise HclError(f'{place}: has no whole number as "image_id" or "id". Check the file.')
        yield place, image, record
    if not number:
        raise HclError(f'{path}: is not a list of records. Give the file as Visual Genome publishes it.')
