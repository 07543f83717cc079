"""A queue of photos to label: as a page that needs no server, and as tasks for Label Studio."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.atomic import write_json, write_text
from hcl_mm.io.images import ValueRange
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.reports.pages import thumbnail, write_page
from hcl_mm.samples.item import Item, as_items
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.type_aliases import JsonObject
from hcl_mm.video.clips import is_clip

MOST_PAGE_PHOTOS = 2000
_SIDE = 900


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


def write_labelling_page(path: str | Path, queue: Queue, title: str) -> None:
    """Write one HTML file with the photos inside.

    Args:
        path: The file.
        queue: At most :data:`MOST_PAGE_PHOTOS` tasks.
        title: Its heading.
    """
    tree = queue.hierarchy
    nodes = [{'name': name, 'path': tree.path(node)} for node, name in enumerate(queue.names) if tree]
    tasks = [
        dict(file=task.file, reason=task.reason, labels=task.labels, guesses=task.guesses, cluster=task.cluster)
        for task in queue.tasks
    ]
    key = hashlib.sha256(json.dumps([title, [task.file for task in queue.tasks], nodes]).encode()).hexdigest()[:16]
    files = [task.file for task in queue.tasks]
    picture = partial(thumbnail, side=_SIDE, value_range=queue.value_range or measure_value_range(files))
    pictures = list(read_ahead(picture, as_items(task.item for task in queue.tasks), default_workers(), 8))
    content = {
        'key': key,
        'tasks': tasks,
        'nodes': nodes,
        'tags': queue.is_tags,
        'download': f'{Path(path).stem}-labels.csv',
    }
    write_page(path, 'labelling.html.j2', title=title, content=content, pictures=pictures, is_tags=queue.is_tags)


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
