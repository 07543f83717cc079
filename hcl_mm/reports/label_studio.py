"""A queue as tasks for Label Studio."""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote
from xml.etree import ElementTree

from pandas import isna

from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.atomic import write_json, write_text
from hcl_mm.io.boxes import BOX_COLUMNS
from hcl_mm.reports.pictures import picture_of
from hcl_mm.samples.item import Item, as_items
from hcl_mm.type_aliases import JsonObject
from hcl_mm.video.clips import is_clip

if TYPE_CHECKING:
    from hcl_mm.reports.labelling import Queue, Task


def write_label_studio(path: str | Path, queue: 'Queue') -> None:
    """Write the tasks with their predictions, and the labelling config beside them as an .xml file."""
    tree = queue.taxonomy or queue.hierarchy
    if tree is None or queue.hierarchy is None:
        raise HclError(f'{path}: Label Studio needs the classes to choose from. Give --hierarchy or --model.')
    items = as_items(task.item for task in queue.tasks)
    if other := next((item for item in items if item.file is None or is_clip(item.file)), None):
        raise HclError(f'{other}: is no image file, which these tasks need. Write a page (.html) or a table (.csv).')
    paths = [tree.path(node) for node in tree.indices(queue.hierarchy.names)]
    has_boxes = any(item.box for item in items)
    write_text(Path(path).with_suffix('.xml'), _labelling_config(tree, queue.is_tags, has_boxes))
    write_json(path, [_record(task, item, paths, queue.is_tags) for task, item in zip(queue.tasks, items)])


def _record(task: 'Task', item: Item, paths: list[tuple[str, ...]], is_tags: bool) -> JsonObject:
    address = f'/data/local-files/?d={quote(task.file.lstrip("/"), errors="surrogateescape")}'
    cells = {name: str(cell) for name, cell in task.cells().items() if name not in BOX_COLUMNS and not isna(cell)}
    record: JsonObject = {'data': cells | {'image': address}}
    region = _region(item)
    results = [{'from_name': 'box', 'type': 'rectangle', **region}] if item.box else []
    if nodes := task.answer_nodes(is_tags):
        value = region['value'] | {'taxonomy': [list(paths[node]) for node in nodes]}
        results.append({'from_name': 'label', 'type': 'taxonomy', **region, 'value': value})
    if results:
        score = task.guesses[0][1] if task.guesses else 0.0
        record['predictions'] = [{'model_version': 'hcl-mm', 'score': score, 'result': results}]
    return record


def _region(item: Item) -> JsonObject:
    """What the results for one item share. A box is given in percent of its photo."""
    if item.box is None:
        return {'to_name': 'image', 'value': {}}
    width, height = picture_of(item).size
    percents = (100 * pixels / side for pixels, side in zip(item.box, (width, height) * 2))
    value = dict(zip(('x', 'y', 'width', 'height'), percents), rotation=0)
    return {'id': 'box', 'to_name': 'image', 'original_width': width, 'original_height': height, 'value': value}


def _labelling_config(tree: Hierarchy, is_tags: bool, has_boxes: bool) -> str:
    view = ElementTree.Element('View')
    ElementTree.SubElement(view, 'Image', name='image', value='$image', zoomControl='true')
    ElementTree.SubElement(view, 'Header', value='$reason')
    options = {} if is_tags else {'maxUsages': '1'}
    if has_boxes:
        ElementTree.SubElement(view, 'Rectangle', name='box', toName='image')
        options['perRegion'] = 'true'
    taxonomy = ElementTree.SubElement(view, 'Taxonomy', options, name='label', toName='image', showFullPath='true')
    elements: dict[tuple[str, ...], ElementTree.Element] = {(): taxonomy}
    for path in sorted(map(tree.path, range(len(tree)))):
        for depth in range(1, len(path) + 1):
            if path[:depth] not in elements:
                elements[path[:depth]] = ElementTree.SubElement(
                    elements[path[: depth - 1]], 'Choice', value=path[depth - 1]
                )
    ElementTree.indent(view)
    return ElementTree.tostring(view, 'unicode') + '\n'
