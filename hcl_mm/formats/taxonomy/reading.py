"""Choosing the reader of a taxonomy. Newick, OBO and SKOS have libraries, which the extra ``taxonomies`` installs."""

import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.classes import read_class_list, warn_of_alike
from hcl_mm.formats.features.arff import read_arff_taxonomy
from hcl_mm.formats.taxonomy import nested, tables
from hcl_mm.formats.taxonomy.paths import PossibleTitle
from hcl_mm.formats.taxonomy.taxonomy import REWRITE, Taxonomy, TaxonomyLayout, check_node_count
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.text import read_text

_RDF = ('.ttl', '.nt', '.rdf', '.owl', '.xml', '.skos')
_NEWICK_TOKEN = re.compile(r"'(?:[^']|'')*'|\[[^\]]*\]|:[^(),;\[]*|(?P<name>[^\s(),:;\[][^(),:;\[]*)")


def read_taxonomy(path: str | Path, layout: TaxonomyLayout, labels: Callable[[], Collection[str]] = tuple) -> Taxonomy:
    """Read any layout. ``labels`` gives the data's, and is asked only if the first line may be a title or a class."""
    suffix = suffix_of(path)
    if suffix == '.arff':
        layout.allow([], path, 'ARFF')
        return replace(read_arff_taxonomy(path), reading='an ARFF header')
    if suffix in ('.json', '.yaml', '.yml'):
        taxonomy = nested.read_taxonomy_nested(path, layout)
    else:
        try:
            taxonomy = _read_ontology(path, layout) or tables.read_taxonomy_table(path, layout)
        except PossibleTitle as title:
            if title.name not in labels():
                raise
            return read_taxonomy(path, replace(layout, rank_columns=['1']))
    taxonomy.layout = replace(taxonomy.layout, **layout.settled())
    if layout.names and not name_nodes(taxonomy, layout.names):
        raise HclError(f'{layout.names}: has no id that is a node of {path}. Give a file of ids and names.')
    warn_of_alike(taxonomy.parents, path, 'nodes')
    children = Counter(chain.from_iterable(taxonomy.parents.values()))
    if max(children.values(), default=0) < 2:
        problem = 'no two classes share a parent' if children else 'no class has a parent'
        warn(f'{path}: read as {taxonomy.reading}, {problem}. Write paths, or give --parent-column or --rank-columns.')
    return taxonomy


def name_nodes(taxonomy: Taxonomy, names: str) -> bool:
    """Give short names from a file to nodes that are known by their ids; say whether it had any."""
    listed = read_class_list(names, unique=False)
    lookups = ({key: name for key, name in zip(ids, listed.names) if key in taxonomy.parents} for ids in listed.ids)
    labels = max(lookups, key=len, default={})
    if labels:
        taxonomy.labels |= labels
        taxonomy.reading += f'; names from {names}'
        taxonomy.layout = replace(taxonomy.layout, names=names)
    return bool(labels)


def _read_ontology(path: str | Path, layout: TaxonomyLayout) -> Taxonomy | None:
    """The taxonomy, if the file is Newick, OBO or SKOS."""
    suffix = suffix_of(path)
    source = str(path)
    if suffix == '.jsonld':
        raise HclError(f'{path}: JSON-LD is not read, as it may fetch from the network. Save it as Turtle or RDF/XML.')
    if suffix == '.obo':
        layout.allow(['names', 'relations'], path, 'OBO')
        return _obo(read_text(path), source, layout)
    if suffix in _RDF:
        layout.allow(['names', 'language'], path, 'SKOS')
        return _skos(read_text(path, long_lines=True), source, layout)
    is_named = suffix in ('.nwk', '.newick', '.nhx', '.tre', '.treefile')
    if is_named or suffix in ('.tree', '.txt', '') and existing_file(path).is_file():
        text = read_text(path).strip()
        if is_named or text[:1] in ('(', '[') and text[-1:] == ';':
            layout.allow(['names'], path, 'Newick')
            return _newick(text, source)
    return None


@contextmanager
def _library(name: str, source: str, kind: str) -> Iterator[Any]:
    try:
        library = import_module(name)
    except ImportError:
        raise HclError(f'{source}: {kind} needs {name}. Run: pip install "hcl-mm[taxonomies]"') from None
    try:
        yield library
    except RecursionError:
        raise HclError(f'{source}: is nested too deeply for {kind}. Use an edge list.') from None
    except Exception as error:  # none of the three has an error class of its own
        raise HclError(f'{source}: is not valid {kind} ({quote(error, 160)}). Mend it.') from None


def _newick(text: str, source: str) -> Taxonomy:
    check_node_count(sum(map(re.sub(r"'[^']*'|\[[^\]]*\]", '', text).count, '(,')), source)
    with _library('newick', source, 'Newick') as newick:
        trees = newick.loads(_NEWICK_TOKEN.sub(_quoted_name, text), strip_comments=True)
    if len(trees) != 1:
        raise HclError(f'{source}: holds {len(trees)} trees. Keep one.')
    edges = []
    labels = {}
    seen = Counter[str]()
    pending = [('', trees[0])]
    while pending:
        parent, node = pending.pop()
        label = node.unquoted_name or ''
        if node.descendants and re.fullmatch(r'[\d./]*', label):  # no name, or a support value
            label = f'{_outermost(node, 0)} to {_outermost(node, -1)}'
        if not label:
            raise HclError(f'{source}: a leaf under {quote(parent)} has no name. Name every leaf.')
        seen[label] += 1
        name = label if seen[label] == 1 else f'{label} ({seen[label]})'
        edges.append((parent, name))
        labels[name] = label
        pending += [(name, child) for child in reversed(node.descendants)]
    return replace(Taxonomy.from_edges(edges, source, 'Newick'), labels=labels)


def _quoted_name(token: re.Match) -> str:
    """Many tools write names with spaces and no quotation marks, which the standard and the library refuse."""
    words = (token['name'] or '').split()
    return "'{}'".format(' '.join(words).replace("'", "''")) if len(words) > 1 else token[0]


def _outermost(node: Any, side: int) -> str:
    while node.descendants:
        node = node.descendants[side]
    return node.unquoted_name or ''


def _obo(text: str, source: str, layout: TaxonomyLayout) -> Taxonomy:
    check_node_count(text.count('[Term]') - text.count('is_obsolete: true') - 1, source)
    with _library('obonet', source, 'OBO') as obonet:
        # obonet logs about a header without a name, and needs an empty line before each stanza.
        graph = obonet.read_obo(io.StringIO('ontology: taxonomy\n' + re.sub(r'(?m)^\[', '\n[', text.lstrip())))
    present = {kind for _, _, kind in graph.edges(keys=True)}
    relations = ['is_a', *(name for name in layout.relations or () if name != 'is_a')]
    if absent := [name for name in relations[1:] if name not in present]:
        raise HclError(f'{source}: has no relation {listing(absent)}. Give --relations one of {listing(present)}.')
    if layout.relations is None and 'part_of' in present:
        warn(f'{source}: only is_a makes a parent. To count part_of too, give --relations part_of.')
    edges = [(parent, child) for child, parent, kind in graph.edges(keys=True) if kind in relations]
    taxonomy = Taxonomy.from_edges([*(('', term) for term, facts in graph.nodes.items() if facts), *edges], source)
    for term, facts in graph.nodes.items():
        taxonomy.labels[term] = facts.get('name') or term
        taxonomy.add_aliases(term, facts.get('alt_id', ()))
    taxonomy.reading = f'OBO, by {" and ".join(relations)}'
    taxonomy.layout = TaxonomyLayout(relations=relations)
    return taxonomy


def _skos(text: str, source: str, layout: TaxonomyLayout) -> Taxonomy:
    check_node_count(len(re.findall(r'(?<!/skos)[:#]Concept\b', text)) - 1, source)
    with _library('rdflib', source, 'Turtle or RDF/XML') as rdflib:
        is_xml = re.match(r'\s*<(\?xml|!|[\w:]+\s+xmlns|\w+>)', text)
        graph = rdflib.Graph().parse(data=text, format='xml' if is_xml else 'turtle')
    skos = rdflib.SKOS
    links = {*graph.subject_objects(skos.narrower), *((b, a) for a, b in graph.subject_objects(skos.broader))}
    concepts = set(graph.subjects(rdflib.RDF.type, skos.Concept))
    links = {link for link in links if all(isinstance(end, rdflib.URIRef) for end in link)}
    nodes = sorted({concept for concept in concepts if isinstance(concept, rdflib.URIRef)}.union(*links))
    if not nodes:
        raise HclError(f'{source}: holds no SKOS concept, and other XML or RDF is not read. {REWRITE}')
    short = {node: re.split('[/#]', str(node).rstrip('/'))[-1] for node in nodes}
    name = short if len(set(short.values()) - {''}) == len(nodes) else {node: str(node) for node in nodes}
    titles = {node: sorted(map(_title, graph.objects(node, skos.prefLabel))) for node in nodes}
    languages = [tag for tag, _ in Counter(tag for names in titles.values() for tag, _ in names if tag).most_common()]
    language = layout.language or min(languages, key=lambda tag: tag[:2] != 'en', default=None)
    if layout.language and language not in languages:
        raise HclError(f'{source}: has no names in {quote(language)}, only in {listing(languages)}. Mend --language.')
    if len(languages) > 1 and not layout.language:
        warn(f'{source}: of {listing(languages)}, the names in {quote(language)} are shown. Choose with --language.')
    edges = [*(('', name[node]) for node in nodes), *sorted((name[a], name[b]) for a, b in links)]
    taxonomy = Taxonomy.from_edges(edges, source)
    for node, names in titles.items():
        best = min(names, key=lambda title: (title[0] != language, title[0][:2] not in ('en', '')), default=('', ''))
        taxonomy.labels[name[node]] = best[1] or name[node]
        others = sorted(map(str, graph.objects(node, skos.notation | skos.altLabel)))
        taxonomy.add_aliases(name[node], [str(node), *(text for _, text in names), *others])
    taxonomy.reading = 'SKOS, by broader and narrower' + (f', with names in {quote(language)}' if language else '')
    taxonomy.layout = TaxonomyLayout(language=language)
    return taxonomy


def _title(literal: Any) -> tuple[str, str]:
    return getattr(literal, 'language', None) or '', str(literal)
