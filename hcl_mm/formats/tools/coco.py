"""Image labels from COCO-style JSON, which iNaturalist and COCO Camera Traps also use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.nested import CATEGORY_RANKS, category_taxonomy
from hcl_mm.io.paths import locate
from hcl_mm.io.text import read_json, read_text

Record = Mapping[str, Any]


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
) -> Annotations:
    """An image's labels are the categories of its annotations. One that is marked ``corrupt`` is left out.

    Args:
        path: The annotation file.
        images: The folder in which each ``file_name`` starts.
        categories: A file whose category records replace those with the same id, as iNaturalist 2018's
            ``categories.json`` does with the obfuscated names.
        taxa: Keep only the categories under these supercategories or taxa, and their images.
        by_path: Whether a class is named by its path in the file's own taxonomy, or by its bare name.
        group: The images' field that no split may cut through, or ``'none'``. By default it is a camera trap's
            ``location``, or else its ``seq_id``.
        needs_labels: False reads only the images.
    """
    content = read_json(path)
    try:
        if not needs_labels:
            content |= {'categories': [{'id': 0, 'name': 'none'}], 'annotations': []}
        records = {record['id']: record for record in content['categories']}
        if categories is not None:
            replacements = read_json(categories)
            if isinstance(replacements, dict):
                replacements = replacements['categories']
            records |= {record['id']: record for record in replacements}
        kept = _under_taxa([records[key] for key in sorted(records)], taxa, str(path))
        taxonomy, nodes = category_taxonomy(kept, str(path))
        names = {record['id']: node if by_path else str(record['name']) for record, node in zip(kept, nodes)}
        labels: dict[Any, dict[str, None]] = {image['id']: {} for image in content['images']}
        if len(labels) < len(content['images']):
            raise HclError(f'{path}: an image id repeats. Give each image its own.')
        for index, annotation in enumerate(content['annotations']):
            image_id = annotation['image_id']
            category = annotation['category_id']
            if image_id not in labels or category not in records:
                raise HclError(f'{path}, annotation {index}: image {image_id} or category {category} is not listed.')
            if category in names:
                labels[image_id][names[category]] = None
        whole = [image for image in content['images'] if not image.get('corrupt')]
        chosen = [image for image in whole if labels[image['id']] or not taxa]
        ids = [image['file_name'].replace('\\', '/') for image in chosen]
    except (KeyError, TypeError, AttributeError) as error:
        raise HclError(f'{path}: is not a COCO annotation file, as {error} is missing or wrong. Mend it.') from None
    root = locate(images)
    samples = Annotations(str(path), ids, [list(labels[image['id']]) for image in chosen])
    samples.classes = tuple(dict.fromkeys(names.values()))
    samples.taxonomy = taxonomy if by_path else None
    samples.files = [f'{root}/{name}' for name in ids]
    if group is None:
        group = next(
            (key for key in ('location', 'seq_id') if len({str(image.get(key)) for image in chosen}) > 1), None
        )
    samples.groups = _groups(chosen, group or NONE, str(path))
    samples.layout = Layout(group=group)
    samples.format = 'coco'
    samples.has_boxes = any(annotation.get('bbox') for annotation in content['annotations'])
    samples.unused = [
        (image.get('file_name', ''), 'is marked corrupt') for image in content['images'] if image.get('corrupt')
    ]
    if not needs_labels:
        samples = replace(samples, classes=None, taxonomy=None, is_labelled=[False] * len(ids))
    fields = dict.fromkeys(chain.from_iterable(chosen))
    samples.columns = {key: ['' if (v := image.get(key)) is None else str(v) for image in chosen] for key in fields}
    return samples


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
