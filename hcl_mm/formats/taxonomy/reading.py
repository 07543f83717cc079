"""Choosing the reader of a taxonomy, and what holds for them all."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.classes import read_class_list, warn_of_alike
from hcl_mm.formats.features.arff import read_arff_taxonomy
from hcl_mm.formats.taxonomy import ontologies
from hcl_mm.formats.taxonomy.nested import read_taxonomy_nested
from hcl_mm.formats.taxonomy.tables import read_taxonomy_table
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout
from hcl_mm.io.paths import suffix_of


def read_taxonomy(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read any layout; ``layout`` overrules what the content suggests."""
    suffix = suffix_of(path)
    if suffix == '.arff':
        layout.allow([], path, 'ARFF')
        return replace(read_arff_taxonomy(path), reading='an ARFF header')
    if suffix in ('.json', '.yaml', '.yml'):
        taxonomy = read_taxonomy_nested(path, layout)
    else:
        taxonomy = ontologies.read_ontology(path, layout) or read_taxonomy_table(path, layout)
    taxonomy.layout = replace(taxonomy.layout, **layout.given())
    if layout.names and not name_nodes(taxonomy, layout.names):
        raise HclError(f'{layout.names}: has no id that is a node of {path}. Give a file of ids and names.')
    warn_of_alike(taxonomy.parents, path, 'nodes')
    _warn_of_no_branch(taxonomy, path)
    return taxonomy


def _warn_of_no_branch(taxonomy: Taxonomy, path: str | Path) -> None:
    """Where no classes share a parent, the file was most likely misread."""
    children = Counter(chain.from_iterable(taxonomy.parents.values()))
    leaves, start = taxonomy.parents.keys() - children.keys(), f'{path}: read as {taxonomy.reading},'
    if len(leaves) == 1:
        warn(f'{start} it has only the class {listing(leaves)}. Check the file.')
    elif leaves and max(children.values(), default=0) < 2:
        warn(
            f'{start} {"no two classes share a parent" if children else "no class has a parent"}. To give one, write '
            'paths such as animal/dog, or name the columns with --parent-column or --rank-columns.'
        )


def name_nodes(taxonomy: Taxonomy, names: str) -> bool:
    """Give short names from a file to nodes that are known by their ids; say whether it had any."""
    listed = read_class_list(names, unique=False)
    found = max(
        ({i: n for i, n in zip(own, listed.names) if i in taxonomy.parents} for own in listed.ids), key=len, default={}
    )
    if found:
        taxonomy.labels |= found
        taxonomy.reading += f'; names from {names}'
        taxonomy.layout = replace(taxonomy.layout, names=names)
    return bool(found)
