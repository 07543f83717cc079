"""A queue of photos to label: as a page that needs no server, and as tasks for Label Studio."""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

from pandas import DataFrame, isna
from PIL import Image

from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.atomic import write_csv, write_json, write_text
from hcl_mm.io.boxes import BOX_COLUMNS, Box
from hcl_mm.io.images import ValueRange
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.reports.pages import TEMPLATES, jpeg_address, write_page
from hcl_mm.reports.pictures import framed, picture_of
from hcl_mm.samples.item import Item, as_items, keys_of
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.type_aliases import JsonObject
from hcl_mm.video.clips import is_clip

MOST_PAGE_PHOTOS = 5000
_SUFFIXES = {'csv': ('.csv',), 'html': ('.html', '.htm'), 'label-studio': ('.json',)}
_LONGEST_SIDE = 900
_MOST_PIXELS = 500_000_000  # of all the tasks' pictures, which bounds the page's size
_BROWSER_SUFFIXES = ('.avif', '.bmp', '.jfif', '.jpeg', '.jpg', '.png', '.webp')
_MODULES = ('dom', 'decisions', 'classes', 'search', 'viewer', 'grid', 'session', 'panel', 'page')


class Task(NamedTuple):
    """An ``item`` for a person to look at, and the ``reason``.

    Attributes:
        labels: The nodes that it has now.
        guesses: Nodes that the model proposes, best first, each with a score.
        cluster: Items with the same number above 0 look alike, and may be of a new class.
        answer: The nodes that accepting the model's answer gives it. By default the first guess; for tags, its labels
            and the guesses from a half up.
        visit: Items of one visit are shown side by side.
        examples: Labelled items that look like it, each with the guess or label that it is an example of.
        columns: Further cells of its row in the downloaded table, such as the user's own.
        name: What the table calls an item that has no file.
    """

    item: Item | str
    reason: str
    labels: Sequence[int] = ()
    guesses: Sequence[tuple[int, float]] = ()
    cluster: int = 0
    answer: Sequence[int] | None = None
    visit: str | None = None
    examples: Sequence[tuple[int, Item]] = ()
    columns: Mapping[str, object] | None = None
    name: str = ''

    @property
    def file(self) -> str:
        """What the table's column ``input`` has."""
        return as_items([self.item])[0].file or self.name


class Queue(NamedTuple):
    """The ``tasks``, the ``hierarchy`` if there is one, the ``names`` of its nodes, and whether the labels are tags.

    Attributes:
        purpose: To ``'label'`` new photos, to check a model's ``'answers'``, to judge the labels of ``'suspects'``, or
            to label a random ``'sample'`` for a count.
        value_range: The model's, for 16-bit images; by default it is measured.
        notes: Sentences for the top of the page.
    """

    tasks: Sequence[Task]
    hierarchy: Hierarchy | None
    names: Sequence[str]
    is_tags: bool
    purpose: Literal['label', 'answers', 'suspects', 'sample'] = 'label'
    value_range: ValueRange | None = None
    notes: Sequence[str] = ()


def queue_format(out: str | Path | None, format: str | None) -> str:
    """``'csv'``, ``'html'`` or ``'label-studio'``, from the format that was asked for or else the file's extension."""
    if out is None:
        return 'csv'
    suffix = Path(out).suffix.lower()
    format = format or next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), '')
    if suffix not in _SUFFIXES.get(format, ()):
        raise HclError(f'{out}: must end in .csv for a table, .html for a page, or .json for --format label-studio.')
    return format


def write_queue(out: str | Path | None, format: str, table: DataFrame, queue: Queue, title: str) -> None:
    """Write the ``table`` as CSV, or the ``queue`` as a page or for Label Studio. With no ``out``, nothing."""
    if out is None:
        return
    if format == 'html':
        write_labelling_page(out, queue, title)
    elif format == 'label-studio':
        write_label_studio(out, queue)
    else:
        write_csv(out, [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()])


def write_labelling_page(path: str | Path, queue: Queue, title: str) -> None:
    """Write the review page: one HTML file with the photos of the first :data:`MOST_PAGE_PHOTOS` tasks inside."""
    if len(queue.tasks) > MOST_PAGE_PHOTOS:
        note = f'This page has the first {MOST_PAGE_PHOTOS:,} of {len(queue.tasks):,} photos.'
        queue = queue._replace(tasks=queue.tasks[:MOST_PAGE_PHOTOS], notes=[*queue.notes, note])
    task_items = as_items(task.item for task in queue.tasks)
    shown = {_identity(item): item for item in task_items}
    examples = {_identity(item): item for task in queue.tasks for _, item in task.examples}
    examples = {identity: item for identity, item in examples.items() if identity not in shown}
    numbers = {identity: number for number, identity in enumerate(shown | examples)}
    cells = [table_cells(task) for task in queue.tasks]
    columns = list(dict.fromkeys(name for row in cells for name in row))
    tasks = [
        {
            'file': task.file,
            'reason': task.reason,
            'picture': numbers[_identity(item)],
            'labels': [int(node) for node in task.labels],
            'guesses': [(int(node), round(float(score), 4)) for node, score in task.guesses],
            'answer': _answer(task, queue.is_tags),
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


def table_cells(task: Task) -> dict[str, object]:
    """The cells that follow ``input`` and ``label`` in a table of tasks: the box, the reason and the other columns."""
    box = as_items([task.item])[0].box
    cells: dict[str, object] = {**dict(zip(BOX_COLUMNS, box or ())), 'reason': task.reason}
    taken = {'input', 'label', 'unusable', *cells}
    return cells | {name: value for name, value in (task.columns or {}).items() if name.lower() not in taken}


def write_label_studio(path: str | Path, queue: Queue) -> None:
    """Write the tasks with their predictions, and the labelling config beside them as an .xml file.

    Args:
        path: A .json file.
        queue: It needs a hierarchy, and images.
    """
    tree = queue.hierarchy
    if tree is None:
        raise HclError(f'{path}: Label Studio needs the classes to choose from. Give --hierarchy or --model.')
    if clip := next((task.file for task in queue.tasks if is_clip(task.file)), None):
        raise HclError(f'{clip}: is a clip, and these tasks are for images. Write a page (.html) or a table (.csv).')
    write_text(Path(path).with_suffix('.xml'), _labelling_config(tree, queue.is_tags))
    write_json(path, [_label_studio_task(task, tree, queue.is_tags) for task in queue.tasks])


def _identity(item: Item) -> tuple[object, Box | None]:
    return item.file or id(item.source), item.box


def _answer(task: Task, is_tags: bool) -> list[int] | None:
    """None where there is nothing to confirm. An empty list says that no tag applies."""
    if task.answer is not None:
        nodes = list(task.answer)
    elif is_tags:
        nodes = [*(node for node, score in task.guesses if score >= 0.5), *task.labels]
    else:
        nodes = [node for node, _ in task.guesses[:1]]
    if task.cluster or not (nodes or is_tags):
        return None
    return list(dict.fromkeys(map(int, nodes)))


def _nodes(queue: Queue) -> list[JsonObject]:
    """``prefix`` is what the name of a new class under the node starts with."""
    tree = queue.hierarchy
    if tree is None:
        return []
    nodes = []
    for node, name in enumerate(queue.names):
        path = tree.path(node)
        prefix = tree.names[node] if tree.names[node].endswith('/'.join(path)) else '/'.join(path)
        aliases = tree.aliases[node] if tree.aliases else ()
        nodes.append({'name': name, 'path': path, 'prefix': prefix, 'aliases': aliases})
    return nodes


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


def _label_studio_task(task: Task, tree: Hierarchy, is_tags: bool) -> JsonObject:
    address = f'/data/local-files/?d={quote(task.file.lstrip("/"), errors="surrogateescape")}'
    record: JsonObject = {'data': {'image': address, 'reason': task.reason}}
    nodes = [node for node, _ in task.guesses[:1]]
    if is_tags:
        nodes = [*task.labels, *(node for node, score in task.guesses if score >= 0.5)]
    if nodes:
        value = {'taxonomy': [list(tree.path(node)) for node in nodes]}
        result = {'from_name': 'label', 'to_name': 'image', 'type': 'taxonomy', 'value': value}
        score = task.guesses[0][1] if task.guesses else 0.0
        record['predictions'] = [{'model_version': 'hcl-mm', 'score': score, 'result': [result]}]
    return record


def _labelling_config(tree: Hierarchy, is_tags: bool) -> str:
    view = ElementTree.Element('View')
    ElementTree.SubElement(view, 'Image', name='image', value='$image', zoomControl='true')
    ElementTree.SubElement(view, 'Header', value='$reason')
    limit = {} if is_tags else {'maxUsages': '1'}
    taxonomy = ElementTree.SubElement(view, 'Taxonomy', limit, name='label', toName='image', showFullPath='true')
    elements: dict[tuple[str, ...], ElementTree.Element] = {(): taxonomy}
    for path in sorted(map(tree.path, range(len(tree)))):
        for depth in range(1, len(path) + 1):
            if path[:depth] not in elements:
                elements[path[:depth]] = ElementTree.SubElement(
                    elements[path[: depth - 1]], 'Choice', value=path[depth - 1]
                )
    ElementTree.indent(view)
    return ElementTree.tostring(view, 'unicode') + '\n'
