"""CVAT for images 1.1."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotated import first_repeat, split_named
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.boxes import Rectangle, around, canvas_of, turned
from hcl_mm.formats.options import NONE
from hcl_mm.io.numbers import is_number
from hcl_mm.io.table_files import table_of_records
from hcl_mm.io.text import read_xml


def read_cvat(path: Path, crops: bool) -> Opened:
    """A row an image, labelled by its tags, or in a file without any, by its shapes. With ``crops``, a row a shape."""
    root = read_xml(path)
    images = root.findall('image')
    if root.tag == 'annotation':
        raise HclError(f"{path}: is Pascal VOC's file for one photo. Give the folder that holds them all.")
    if root.tag != 'annotations' or not images:
        raise HclError(f'{path}: of CVAT, only "CVAT for images" is read. Export it as that, or as COCO JSON.')
    has_boxes = any(shape.tag in ('box', 'polygon') for image in images for shape in image)
    has_splits = any(split_named(image.get('subset', '')) for image in images)
    crops = crops and has_boxes
    records: list[dict[str, Any]] = []
    rectangles: list[Rectangle | None] = []
    for image, name in zip(images, _file_names(images, path)):
        labelled = [element for element in image if 'label' in element.attrib]
        shapes = [element for element in labelled if element.tag != 'tag']
        record: dict[str, Any] = {key: value for key, value in image.items() if key not in ('width', 'height')}
        record |= {'name': name, 'tags': [tag.get('label') for tag in labelled if tag.tag == 'tag'] or None}
        if has_splits:  # any other subset, such as default, is for training
            record['split'] = split_named(image.get('subset', '')) or 'train'
        if crops and shapes:
            records += [record | {'shapes': [shape.get('label')]} for shape in shapes]
            rectangles += [_rectangle(shape, image, f'{path}, image {quote(name)}') for shape in shapes]
        else:
            records.append(record | {'shapes': [shape.get('label') for shape in shapes]})
            rectangles.append(None)
    column = 'tags' if not crops and any(record['tags'] for record in records) else 'shapes'
    layout = Layout(file_column='name', label_columns=[column], separator='list', path_separator=NONE)
    layout = replace(layout, split_column='split' if has_splits else None)
    table = table_of_records(records, path).with_header(row=0)
    return Opened(table, layout, 'CVAT for images', rectangles=rectangles if crops else None, has_boxes=has_boxes)


def _file_names(images: list[Element], path: Path) -> list[str]:
    """A project keeps each subset's images in a folder of its own, so their names may repeat."""
    names = [image.get('name', '') for image in images]
    if len(set(names)) < len(names):
        names = ['/'.join(filter(None, [image.get('subset'), name])) for image, name in zip(images, names)]
    if len(set(names)) < len(names):
        raise HclError(f'{path}: two images are called {quote(names[first_repeat(names)])}. Export each task alone.')
    return names


def _rectangle(shape: Element, image: Element, place: str) -> Rectangle | None:
    """Around a box, which turns about its centre, or a polygon. Other shapes have none."""
    canvas = canvas_of(image.get('width'), image.get('height'))
    if shape.tag == 'polygon':
        return around([point.split(',') for point in shape.get('points', '').split(';')], canvas, place)
    if shape.tag != 'box':
        return None
    box = around([(shape.get('xtl'), shape.get('ytl')), (shape.get('xbr'), shape.get('ybr'))], canvas, place)
    degrees = shape.get('rotation', '')
    centre = (box.left + box.width / 2, box.top + box.height / 2)
    return turned(box, float(degrees.replace(',', '.')) if is_number(degrees) else 0, centre, place)
