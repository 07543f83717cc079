"""The flags on how files are read, which several jobs take as ``reading``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.taxonomy.reading import name_nodes, read_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout


def split_reading(reading: Mapping[str, Any] | None) -> tuple[Layout, TaxonomyLayout, str | None]:
    """Of all the flags on reading: the label table's, the taxonomy's, and the encoding."""
    given = dict(reading or {})
    encoding = given.pop('encoding', None)
    taxonomy = {key: given.pop(key) for key in TaxonomyLayout.options() if key in given and key != 'names'}
    return Layout.of(given), TaxonomyLayout.of(taxonomy), encoding


def open_taxonomy(path: str | Path | None, layout: TaxonomyLayout, names: str | None) -> Taxonomy | None:
    """The taxonomy, if one is given. Where it has only ids, the file of ``names`` names them."""
    if path is None:
        layout.allow([], 'The data', 'having no --hierarchy file')
        return None
    taxonomy = read_taxonomy(path, layout)
    if names and not taxonomy.labels:
        name_nodes(taxonomy, names)
    return taxonomy
