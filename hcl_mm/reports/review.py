"""The review page: one HTML file, with the photos and the script inside."""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from pandas import isna
from PIL import Image

from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.boxes import Box
from hcl_mm.io.images import ValueRange
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.reports.pages import TEMPLATES, jpeg_address, write_page
from hcl_mm.reports.pictures import framed, picture_of
from hcl_mm.samples.item import Item, as_items, keys_of
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.type_aliases import JsonObject

if TYPE_CHECKING:
    from hcl_mm.reports.labelling import Queue

MOST_PAGE_PHOTOS = 5000
_LONGEST_SIDE = 900
_MOST_PIXELS = 500_000_000  # of all the tasks' pictures, which bounds the page's size
_BROWSER_SUFFIXES = ('.avif', '.bmp', '.jfif', '.jpeg', '.jpg', '.png', '.webp')
_MODULES = ('dom', 'decisions', 'classes', 'search', 'viewer', 'grid', 'session', 'panel', 'page')


def write_labelling_page(path: str | Path, queue: 'Queue', title: str) -> None:
    """Write the review page: one HTML file with the photos of the first :data:`MOST_PAGE_PHOTOS` tasks inside."""
    if len(queue.tasks) > MOST_PAGE_PHOTOS:
        note = f'This page has the first {MOST_PAGE_PHOTOS:,} of {len(queue.tasks):,} photos.'
        queue = queue._replace(tasks=queue.tasks[:MOST_PAGE_PHOTOS], notes=[*queue.notes, note])
    task_items = as_items(task.item for task in queue.tasks)
    shown = {_identity(item): item for item in task_items}
    examples = {_identity(item): item for task in queue.tasks for _, item in task.examples}
    examples = {identity: item for identity, item in examples.items() if identity not in shown}
    numbers = {identity: number for number, identity in enumerate(shown | examples)}
    cells = [task.cells() for task in queue.tasks]
    columns = list(dict.fromkeys(name for row in cells for name in row))
    tasks = [
        {
            'file': task.file,
            'reason': task.reason,
            'picture': numbers[_identity(item)],
            'labels': [int(node) for node in task.labels],
            'guesses': [(int(node), round(float(score), 4)) for node, score in task.guesses],
            'answer': task.answer_nodes(queue.is_tags),
            'score': float(task.guesses[0][1]) if task.guesses else 0,
            'cluster': int(task.cluster),
            'visit': task.visit,
            'examples': [(int(node), numbers[_identity(example)]) for node, example in task.examples],
            'cells': ['' if isna(row.get(name)) else str(row[name]) for name in columns],
        }
        for task, item, row in zip(queue.tasks, task_items, cells)
    ]
    # The browser keeps a person's work under this key. Other photos with the same file names must not inherit it.
    identity = [queue.purpose, keys_of(task_items), [(task['file'], task['labels']) for task in tasks], queue.names]
    content = {
        'key': hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
        'purpose': queue.purpose,
        'tags': queue.is_tags,
        'nodes': _nodes(queue),
        'tasks': tasks,
        'columns': columns,
        'download': f'{Path(path).stem}-labels.csv',
    }
    value_range = queue.value_range or measure_value_range([item.file for item in task_items if item.file])
    pictures = chain(
        _pictures(list(shown.values()), 0, _MOST_PIXELS, value_range),
        _pictures(list(examples.values()), len(shown), _MOST_PIXELS // 4, value_range),
    )
    values = {'title': title, 'purpose': queue.purpose, 'notes': queue.notes}
    write_page(path, 'review.html.j2', content=content, pictures=pictures, script=_script(), **values)


def _identity(item: Item) -> tuple[object, Box | None]:
    return item.file or id(item.source), item.box


def _nodes(queue: 'Queue') -> list[JsonObject]:
    """The queue's nodes, and after them the rest of its taxonomy."""
    tree = queue.hierarchy
    if tree is None:
        return []
    taxonomy = queue.taxonomy or tree
    others = {name: node for node, name in enumerate(taxonomy.names)}
    nodes = []
    for node, name in enumerate(queue.names):
        position = others.pop(tree.names[node], None)
        nodes.append(_node(name, tree, node) if position is None else _node(name, taxonomy, position))
    return nodes + [_node(name, taxonomy, node) for name, node in others.items()]


def _node(name: str, tree: Hierarchy, node: int) -> JsonObject:
    """``prefix`` is what the name of a new class under the node starts with."""
    path = tree.path(node)
    prefix = tree.names[node] if tree.names[node].endswith('/'.join(path)) else '/'.join(path)
    return {'name': name, 'path': path, 'prefix': prefix, 'aliases': tree.aliases[node] if tree.aliases else ()}


def _pictures(items: Sequence[Item], start: int, pixels: int, value_range: ValueRange | None) -> Iterator[JsonObject]:
    """Each item's picture, numbered from ``start``, with at most ``pixels`` in all. A photo is decoded once."""
    side = min(_LONGEST_SIDE, math.isqrt(pixels // max(1, len(items))))
    by_photo = defaultdict(list)
    for number, item in enumerate(items):
        by_photo[_identity(item)[0], item.box is None].append(number)

    def pictures_of(numbers: list[int]) -> list[JsonObject]:
        photo = picture_of(items[numbers[0]], value_range, side)
        return [{'number': start + number, **_picture(items[number], photo, side, value_range)} for number in numbers]

    return chain.from_iterable(read_ahead(pictures_of, by_photo.values(), default_workers(), 8))


def _picture(item: Item, photo: Image.Image, side: int, value_range: ValueRange | None) -> JsonObject:
    picture = framed(photo, item.box, side)
    file = Path(item.file or '')
    is_for_browsers = file.suffix.lower() in _BROWSER_SUFFIXES and value_range is None
    return {
        'name': str(item),
        'address': jpeg_address(picture.image),
        'frame': list(map(int, picture.frame)),
        'size': photo.size,
        'box': item.box and list(map(int, item.box)),
        'original': file.absolute().as_uri() if is_for_browsers else None,
    }


def _script() -> str:
    """The page's modules as one, since a single file can import none."""
    modules = [(TEMPLATES / f'review_{name}.js').read_text('utf-8') for name in _MODULES]
    return re.sub(r'^import .*\n', '', '\n'.join(modules), flags=re.MULTILINE)
