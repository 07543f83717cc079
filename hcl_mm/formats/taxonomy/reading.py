"""Choosing the reader of a taxonomy, and what holds for them all."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import read_class_list, warn_of_alike
from hcl_mm.formats.features.arff import read_arff_taxonomy
from hcl_mm.formats.taxonomy import nested, ontologies, tables
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout
from hcl_mm.io.paths import suffix_of


def read_taxonomy(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read any layout.

    Args:
        path: The file.
        layout: Overrules what the content says.
    """
    suffix = suffix_of(path)
    if suffix == '.arff':
        layout.allow([], path, 'ARFF')
        return replace(read_arff_taxonomy(path), reading='an ARFF header')
    if suffix in ('.json', '.yaml', '.yml'):
        taxonomy = nested.read_taxonomy_nested(path, layout)
    else:
        taxonomy = ontologies.read_ontology(path, layout) or tables.read_taxonomy_table(path, layout)
    taxonomy.layout = replace(taxonomy.layout, **layout.settled())
    if layout.names and not name_nodes(taxonomy, layout.names):
        raise HclError(f'{layout.names}: has no id that is a node of {path}. Give a file of ids and names.')
    warn_of_alike(taxonomy.parents, path, 'nodes')
    _warn_of_no_branch(taxonomy, path)
    return taxonomy


def _warn_of_no_branch(taxonomy: Taxonomy, path: str | Path) -> None:
    """Where no classes share a parent, the file was most likely misread."""
    children = Counter(chain.from_iterable(taxonomy.parents.values()))
    if max(children.values(), default=0) < 2:
        problem = 'no two classes share a parent' if children else 'no class has a parent'
        warn(f'{path}: read as {taxonomy.reading}, {problem}. Write paths, or give --parent-column or --rank-columns.')


def name_nodes(taxonomy: Taxonomy, names: str) -> bool:
    """Give short names from a file to nodes that are known by their ids; say whether it had any.

    Args:
        taxonomy: It is changed in place.
        names: A file of ids and names.
    """
    listed = read_class_list(names, unique=False)
    lookups = ({key: name for key, name in zip(ids, listed.names) if key in taxonomy.parents} for ids in listed.ids)
    labels = max(lookups, key=len, default={})
    if labels:
        taxonomy.labels |= labels
        taxonomy.reading += f'; names from {names}'
        taxonomy.layout = replace(taxonomy.layout, names=names)
    return bool(labels)
