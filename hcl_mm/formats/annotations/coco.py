"""Image labels from COCO-style JSON, which iNaturalist also uses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.taxonomy.categories import RANKS, category_taxonomy
from hcl_mm.io.paths import locate
from hcl_mm.io.text import read_json, read_text


def is_coco(path: str | Path) -> bool:
    """Whether a JSON file is meant as one, which is told without parsing it."""
    text = read_text(path, long_lines=True)
    return text.lstrip()[:1] == '{' and '"annotations"' in text and '"data_list"' not in text


def read_coco(
    path: str | Path,
    images: str | Path,
    categories: str | Path | None = None,
    groups: Sequence[str] = (),
    by_path: bool = True,
) -> Annotations:
    """An image's labels are the categories of its annotations.

    Args:
        path: The annotation file.
        images: The folder in which each ``file_name`` starts.
        categories: A file whose category records replace those with the same id, as iNaturalist 2018's
            ``categories.json`` does with the obfuscated names.
        groups: Keep only the categories under these supercategories or taxa, and their images.
        by_path: Whether a class is named by its path in the file's own taxonomy, or by its bare name.
    """
    content = read_json(path)
    try:
        records = {record['id']: record for record in content['categories']}
        if categories is not None:
            given = read_json(categories)
            records |= {record['id']: record for record in (given['categories'] if isinstance(given, dict) else given)}
        kept = _in_groups([records[key] for key in sorted(records)], groups, str(path))
        taxonomy, nodes = category_taxonomy(kept, str(path))
        names = {record['id']: node if by_path else str(record['name']) for record, node in zip(kept, nodes)}
        labels: dict[Any, dict[str, None]] = {image['id']: {} for image in content['images']}
        if len(labels) < len(content['images']):
            raise HclError(f'{path}: an image id repeats. Give each image its own.')
        for index, annotation in enumerate(content['annotations']):
            image, category = annotation['image_id'], annotation['category_id']
            if image not in labels or category not in records:
                raise HclError(
                    f'{path}, annotation {index}: image {image} or category {category} is not listed. Add it.'
                )
            if category in names:
                labels[image][names[category]] = None
        chosen = [image for image in content['images'] if labels[image['id']] or not groups]
        ids = [image['file_name'].replace('\\', '/') for image in chosen]
    except (KeyError, TypeError, AttributeError) as error:
        raise HclError(
            f'{path}: is not a COCO annotation file ({error} is missing or wrong). It needs images, annotations and '
            'categories.'
        ) from None
    root = locate(images)
    return Annotations(
        str(path),
        ids,
        [list(labels[image['id']]) for image in chosen],
        tuple(names.values()),
        taxonomy if by_path else None,
        files=[f'{root}/{name}' for name in ids],
    )


def _in_groups(records: list[Mapping[str, Any]], groups: Sequence[str], source: str) -> list[Mapping[str, Any]]:
    if not groups:
        return records
    taxa = [{record.get(key) for key in ('supercategory', *RANKS)} for record in records]
    for group in groups:
        if not any(group in own for own in taxa):
            present = sorted({str(record.get('supercategory', record.get('class'))) for record in records})
            raise HclError(f'{source}: no category is in the group {quote(group)}. It has {listing(present, 14)}.')
    return [record for record, own in zip(records, taxa) if not own.isdisjoint(groups)]
