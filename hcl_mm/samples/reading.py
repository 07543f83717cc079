"""The flags on how files are read, which several jobs take as ``reading``."""

from pathlib import Path

from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.taxonomy.reading import name_nodes, read_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout
from hcl_mm.type_aliases import ReadingOptions


def split_reading(reading: ReadingOptions | None) -> tuple[Layout, TaxonomyLayout, str | None]:
    """Of all the flags on reading: the label table's, the taxonomy's, and the encoding.

    Args:
        reading: By the flags' names.
    """
    options = dict(reading or {})
    encoding = options.pop('encoding', None)
    taxonomy = {key: options.pop(key) for key in TaxonomyLayout.options() if key in options and key != 'names'}
    return Layout.of(options), TaxonomyLayout.of(taxonomy), encoding


def open_taxonomy(path: str | Path | None, layout: TaxonomyLayout, names: str | None) -> Taxonomy | None:
    """The taxonomy, if the user gave one.

    Args:
        path: Its file, or None.
        layout: What the user has settled.
        names: A file that names its nodes, where it has only ids.
    """
    if path is None:
        layout.allow([], 'The data', 'having no --hierarchy file')
        return None
    taxonomy = read_taxonomy(path, layout)
    if names and not taxonomy.labels:
        name_nodes(taxonomy, names)
    return taxonomy
