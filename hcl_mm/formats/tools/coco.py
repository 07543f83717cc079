"""Image labels from COCO-style JSON, which iNaturalist and COCO Camera Traps also use."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations, Unused, split_named
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.boxes import FRACTIONS, Rectangle, canvas_of, rectangle_of
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.nested import CATEGORY_RANKS, category_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.formats.tools import roboflow
from hcl_mm.io.paths import locate
from hcl_mm.io.text import read_json, read_text

Record = dict[str, Any]
_GROUP_KEYS = ('location', 'seq_id')


def is_coco(path: str | Path) -> bool:
    """Whether a JSON file is meant as one, which is told without parsing it."""
    text = read_text(path, long_lines=True)
    return text.lstrip()[:1] == '{' and ('"annotations"' in text or '"file_name"' in text) and '"data_list"' not in text


def read_coco(
    path: str | Path,
    images: str | Path,
    categories: str | Path | None = None,
    taxa: Sequence[str] = (),
    by_path: bool = True,
    group: str | None = None,
    needs_labels: bool = True,
    crops: bool = False,
) -> Annotations:
    """An image's labels are the categories of its annotations. One that is marked ``corrupt`` is left out.

    Args:
        path: The annotation file, or the folder of Roboflow's export.
        images: The folder in which each ``file_name`` starts.
        categories: A file whose category records replace those with the same id, as iNaturalist 2018's
            ``categories.json`` does with the obfuscated names.
        taxa: Keep only the categories under these supercategories or taxa, and their images.
        by_path: Whether a class is named by its path in the file's own taxonomy, or by its bare name.
        group: The images' field that no split may cut through, or ``'none'``. By default it is a camera trap's
            ``location``, or else its ``seq_id``.
        needs_labels: False reads no category.
        crops: Whether each box is a sample, which then has its rectangle.
    """
    source = str(path)
    try:
        content = _joined_splits(locate(path)) if locate(path).is_dir() else read_json(path)
        annotations = content.get('annotations') or []
        taxonomy, names = _classes(content, categories, taxa, by_path, source) if needs_labels else (None, {})
        by_image = _by_image(content, annotations, source, needs_labels)
        has_boxes = any(map(_has_box, annotations))
        crops = crops and has_boxes
        unused = [(image['file_name'], 'is marked corrupt') for image in content['images'] if image.get('corrupt')]
        rows: list[tuple[Record, list[Record], Rectangle | None]] = []
        for image in (image for image in content['images'] if not image.get('corrupt')):
            entries = [entry for entry in by_image[image['id']] if not taxa or entry['category_id'] in names]
            if crops and entries:
                rows += _box_rows(image, entries, needs_labels, unused, source)
            elif entries or not taxa:
                rows.append((image, entries, None))
        chosen = [image for image, _, _ in rows]
        ids = [image['file_name'].replace('\\', '/') for image in chosen]
        labels = [[names[entry['category_id']] for entry in entries if names] for _, entries, _ in rows]
    except (KeyError, TypeError, AttributeError) as error:
        raise HclError(f'{path}: is not a COCO annotation file, as {error} is missing or wrong. Mend it.') from None
    if group is None:
        group = next((key for key in _GROUP_KEYS if len({str(image.get(key)) for image in chosen}) > 1), None)
    fields = [key for key in dict.fromkeys(chain.from_iterable(chosen)) if key not in ('width', 'height')]
    is_by_sequence = 'seq_id' in fields and any(entry.get('sequence_level_annotation') for entry in annotations)
    root = locate(images)
    samples = Annotations(
        source,
        ids,
        [list(dict.fromkeys(row)) for row in labels],
        tuple(dict.fromkeys(names.values())) or None,
        taxonomy if by_path else None,
        files=[f'{root}/{name}' for name in ids],
        is_labelled=[needs_labels and bool(annotations)] * len(ids),
        columns={key: ['' if (cell := image.get(key)) is None else str(cell) for image in chosen] for key in fields},
        rectangles=[rectangle for _, _, rectangle in rows] if crops else None,
        has_boxes=has_boxes,
        visit_column='seq_id' if is_by_sequence and needs_labels else None,
        ids_may_repeat=crops or not needs_labels,
        unused=unused,
        format='coco',
        layout=Layout(group=group),
    )
    samples.groups = _groups(chosen, group or NONE, source)
    if locate(path).is_dir() and 'split' in fields:
        samples.splits = samples.columns['split']
    return samples


def _joined_splits(folder: Path) -> Record:
    """The files of Roboflow's splits as one. Each counts its images and its categories anew."""
    images = []
    annotations = []
    categories: dict[str, Record] = {}
    for start, file in roboflow.files_by_split(folder, roboflow.COCO).items():
        part = read_json(file)
        ids = {}
        for record in part['categories']:
            key = f'{record.get("supercategory")}/{record["name"]}'
            ids[record['id']] = categories.setdefault(key, record | {'id': len(categories)})['id']
        split = {'split': split_named(start.rstrip('/'))} if start else {}
        for image in part['images']:
            images.append(image | split | {'id': f'{start}{image["id"]}', 'file_name': start + image['file_name']})
        for entry in part['annotations']:
            annotations.append(
                entry | {'image_id': f'{start}{entry["image_id"]}', 'category_id': ids[entry['category_id']]}
            )
    return {'images': images, 'annotations': annotations, 'categories': list(categories.values())}


def _classes(
    content: Record, categories: str | Path | None, taxa: Sequence[str], by_path: bool, source: str
) -> tuple[Taxonomy, dict[Any, str]]:
    """The taxonomy, and the name of each category id that is kept."""
    records = {record['id']: record for record in content['categories']}
    if categories is not None:
        replacements = read_json(categories)
        if isinstance(replacements, dict):
            replacements = replacements['categories']
        records |= {record['id']: record for record in replacements}
    kept = _under_taxa([records[key] for key in sorted(records)], taxa, source)
    taxonomy, nodes = category_taxonomy(kept, source)
    names = {record['id']: node if by_path else str(record['name']).strip() for record, node in zip(kept, nodes)}
    parents = {record.get('supercategory') for record in kept}
    for record in kept:  # Roboflow lists the project itself as a category above the others
        is_project = record.get('supercategory') == 'none' and record['name'] in parents
        if is_project and not any(entry['category_id'] == record['id'] for entry in content['annotations']):
            del names[record['id']]
    return taxonomy, names


def _by_image(content: Record, annotations: list[Record], source: str, needs_labels: bool) -> dict[Any, list[Record]]:
    """Each image's annotations. That of a whole sequence holds for each of its frames that has none of its own."""
    by_image: dict[Any, list[Record]] = {image['id']: [] for image in content['images']}
    if len(by_image) < len(content['images']):
        raise HclError(f'{source}: an image id repeats. Give each image its own.')
    category_ids = {record['id'] for record in content['categories']} if needs_labels else set()
    for index, entry in enumerate(annotations):
        if needs_labels and (entry['image_id'] not in by_image or entry['category_id'] not in category_ids):
            problem = f'image {entry["image_id"]} or category {entry["category_id"]} is not listed'
            raise HclError(f'{source}, annotation {index}: {problem}.')
        by_image.get(entry['image_id'], []).append(entry)
    frames = [image for image in content['images'] if image.get('seq_id') is not None]
    by_sequence: dict[Any, list[Record]] = defaultdict(list)
    for image in frames:
        entries = by_image[image['id']]
        by_sequence[image['seq_id']] += [entry for entry in entries if entry.get('sequence_level_annotation')]
        by_image[image['id']] = [
            entry for entry in entries if _has_box(entry) or not entry.get('sequence_level_annotation')
        ]
    for image in frames:
        if not by_image[image['id']]:
            keys = dict.fromkeys(entry.get('category_id') for entry in by_sequence[image['seq_id']])
            by_image[image['id']] = [{'category_id': key} for key in keys]
    return by_image


def _has_box(annotation: Record) -> bool:
    return bool(annotation.get('bbox') or annotation.get('bbox_relative'))


def _box_rows(
    image: Record, annotations: list[Record], needs_labels: bool, unused: Unused, source: str
) -> list[tuple[Record, list[Record], Rectangle | None]]:
    """A row for each of an image's boxes, and one for its annotations without a box. Crowds go to ``unused``."""
    rows: list[tuple[Record, list[Record], Rectangle | None]] = []
    place = f'{source}, image {quote(image["file_name"])}'
    for entry in filter(_has_box, annotations):
        if entry.get('iscrowd'):
            unused.append((image['file_name'], 'has a box around a crowd'))
        elif entry.get('bbox'):
            canvas = canvas_of(image.get('width'), image.get('height'))
            rows.append((image, [entry], rectangle_of(entry['bbox'], canvas, place)))
        else:
            rows.append((image, [entry], rectangle_of(entry['bbox_relative'], FRACTIONS, place)))
    unboxed = [entry for entry in annotations if not _has_box(entry)]
    return [*rows, (image, unboxed, None)] if unboxed and (needs_labels or not rows) else rows


def _groups(images: list[Record], field: str, source: str) -> list[str | None] | None:
    if field == NONE:
        return None
    if not any(field in image for image in images):
        raise HclError(f'{source}: its images have no {quote(field)}, only {listing(images[0])}. Correct --group.')
    return [None if image.get(field) in (None, '') else str(image[field]) for image in images]


def _under_taxa(records: list[Record], taxa: Sequence[str], source: str) -> list[Record]:
    if not taxa:
        return records
    lineages = [{record.get(key) for key in ('supercategory', *CATEGORY_RANKS)} for record in records]
    for taxon in taxa:
        if not any(taxon in lineage for lineage in lineages):
            present = sorted({str(record.get('supercategory', record.get('class'))) for record in records})
            raise HclError(f'{source}: no category is in the group {quote(taxon)}. It has {listing(present, 14)}.')
    return [record for record, lineage in zip(records, lineages) if not lineage.isdisjoint(taxa)]
