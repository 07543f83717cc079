"""The layouts of taxonomies that people have, each with its right reading. All the content is invented."""

import json
import pickle
import re
import sys
import warnings

import pytest

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.formats.taxonomy.reading import read_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import TaxonomyLayout
from hcl_mm.hierarchy import as_hierarchy
from hcl_mm.io import limits

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
# id, name, parent's id
ROWS = [(11, 'tree', None), (12, 'oak', 11), (13, 'elm', 11), (14, 'cork', 12), (15, 'bush', None), (16, 'box', 15)]
PATHS = {
    11: ('tree',),
    12: ('tree', 'oak'),
    13: ('tree', 'elm'),
    14: ('tree', 'oak', 'cork'),
    15: ('bush',),
    16: ('bush', 'box'),
}


def lines(header, form):
    return '\n'.join(filter(None, [header, *(form(*row) for row in ROWS)])) + '\n'


def children(key):
    return [child for child, _, parent in ROWS if parent == key]


def levels(key, mark):
    return mark.join([*PATHS[key], '', ''][:3])


def nest(key, name_key, children_key):
    record = {'id': key, name_key: PATHS[key][-1]}
    return record | {children_key: [nest(child, name_key, children_key) for child in children(key)]}


SKOS = '@prefix skos: <http://www.w3.org/2004/02/skos/core#> .\n@prefix x: <http://example.org/> .'
WITH_IDS = {
    'parents.json': json.dumps([{'id': i, 'name': n, 'parent_id': p} for i, n, p in ROWS]),
    'own_keys.json': json.dumps({'v': 1, 'terms': [{'key': i, 'title': n, 'under': p} for i, n, p in ROWS]}),
    'by_id.json': json.dumps({i: {'name': n, 'parents': [p] if p else []} for i, n, p in ROWS}),
    'child_ids.json': json.dumps([{'id': i, 'name': n, 'child_ids': children(i)} for i, n, _ in ROWS]),
    'children.json': json.dumps([{'id': i, 'name': n, 'children': children(i)} for i, n, _ in ROWS]),
    'nested.json': json.dumps([nest(key, 'label', 'subcategories') for key in (11, 15)]),
    'own_header.csv': lines('Nr,Bezeichnung,Oberbegriff', lambda i, n, p: f'{i},{n},{p or ""}'),
    'no_header.csv': lines('', lambda i, n, p: f'{i},{n},{p or 0}'),
    'no_header_blank.csv': lines('', lambda i, n, p: f'{i},{p or ""},{n}'),
    'pandas.csv': lines(',id,name,parent_id', lambda i, n, p: f'{i - 11},{i},{n},{float(p) if p else ""}'),
    'depths.csv': lines('code,depth,name,parent_code', lambda i, n, p: f'{i},{len(PATHS[i])},{n},{p or "NULL"}'),
    'own_parent.csv': lines('id,name,parent', lambda i, n, p: f'{i},{n},{p or i}'),
    'tiers.tsv': lines(
        'Ids\t\t\tTiers\t\t\tMore\nUnique ID\tParent\tName\tTier 1\tTier 2\tTier 3\t',
        lambda i, n, p: '\t'.join([str(i), str(p or ''), n, levels(i, '\t'), 'x' * (i == 13)]),
    ),
    'row_numbers.tsv': lines(
        'index\tclass_id\tindex_of_parent\tclass name', lambda i, n, p: f'{i - 11}\t{i}\t{(p or 10) - 11}\t{n}'
    ),
    'id_in_front.txt': lines('# Version 1', lambda i, n, _: f'{i} - {" > ".join(PATHS[i])}'),
    'id_and_path.csv': lines('category_id,category', lambda i, n, _: f'{i},{" > ".join(PATHS[i])}'),
    'darwin.tsv': lines(
        'dwc:taxonID\tdwc:parentNameUsageID\tdwc:acceptedNameUsageID\tdwc:scientificName\tdwc:taxonomicStatus\n'
        '99\t11\t12\tquercus\tsynonym',
        lambda i, n, p: f'{i}\t{p or ""}\t\t{n}\taccepted',
    ),
    'darwin_ranks.csv': lines(
        'taxonID,scientificName,taxonRank,genus,order,family',
        lambda i, n, _: (
            f'{i},{n},{["order", "genus", "species"][len(PATHS[i]) - 1]},{"".join(PATHS[i][1:2])},{PATHS[i][0]},'
        ),
    ),
    'terms.obo': lines(
        'format-version: 1.2\n\n[Term]\nid: 99\nname: old\nis_obsolete: true\n\n[Typedef]\nid: part_of',
        lambda i, n, p: f'\n[Term]\nid: {i}\nname: {n}' + f'\nis_a: {p} ! above' * bool(p),
    ),
    'concepts.ttl': lines(
        SKOS,
        lambda i, n, p: (
            f'x:{i} a skos:Concept; skos:prefLabel "{n}"@en, "{n}e"@de.'
            + (f'x:{p} skos:narrower x:{i}.' if i == 13 else f'x:{i} skos:broader x:{p}.') * bool(p)
        ),
    ),
}
WITHOUT_IDS = {
    'darknet.tree': lines('', lambda i, n, p: f'{n} {(p or 10) - 11}'),
    'tree.nwk': "(((cork:0.1)oak:0.2,'elm':1e-3)tree[a comment],\n(box)bush);\n",
    'newick.tree': '(((cork)oak,elm)tree,(box)bush)plants;',
    'indexed_edges.csv': lines(',0,1', lambda i, n, p: f'{i - 11},{PATHS[p][-1] if p else "root"},{n}'),
    'bare_indexed_edges.csv': lines('', lambda i, n, p: f'{i - 11},{PATHS[p][-1] if p else "root"},{n}'),
    'indexed_own_header.csv': lines(',parent,kind', lambda i, n, p: f'{i},{PATHS[p][-1] if p else ""},{n}'),
    'labels.csv': lines('image,level1,level2,level3', lambda i, n, _: f'{i}.jpg,{levels(i, ",")}'),
}


def paths_of(hierarchy):
    return sorted(hierarchy.path(node) for node in range(len(hierarchy)))


@pytest.mark.parametrize('name', WITH_IDS | WITHOUT_IDS)
def test_every_layout_gives_the_same_tree_whose_nodes_are_found_by_name_path_and_id(write, name):
    path = write(name, (WITH_IDS | WITHOUT_IDS)[name])
    hierarchy = Hierarchy.from_file(path)
    assert paths_of(hierarchy) == sorted(PATHS.values())
    for kept in (hierarchy, Hierarchy.from_dict(hierarchy.to_dict()), pickle.loads(pickle.dumps(hierarchy))):
        for key, parts in PATHS.items():
            spellings = [parts[-1], ' > '.join(parts), *[str(key), f'{key}.0'] * (name in WITH_IDS)]
            assert {kept.path(node) for node in kept.indices(spellings)} == {parts}
    described = read_taxonomy(path, TaxonomyLayout()).layout.settled()
    with warnings.catch_warnings(action='error'):
        assert as_hierarchy({'file': path, **described}).to_dict() == hierarchy.to_dict()


@pytest.mark.parametrize('name', WITH_IDS | WITHOUT_IDS)
def test_every_layout_is_refused_past_the_limit(write, monkeypatch, name):
    monkeypatch.setattr(limits, 'MAX_NODES', 3)
    with pytest.raises(HclError, match='over 3 nodes'):
        Hierarchy.from_file(write(name, (WITH_IDS | WITHOUT_IDS)[name]))


def test_open_images_is_a_dag_without_parts_and_takes_names_from_a_file(write):
    def node(name, *below, **more):
        return {'LabelName': f'/m/{name}', 'Subcategory': list(below), **more}

    path = write('a.json', json.dumps(node(0, node(1, node(3, Part=[node(4)])), node(2, node(3)))))
    hierarchy = Hierarchy.from_file(path, reading={'names': write('n.csv', '/m/1,Tree\n/m/3,"Oak, red"\n')})
    assert hierarchy.labels == ('Tree', 'Oak, red', '/m/2') and hierarchy.parents == ((), (0, 2), ())
    assert len(Hierarchy.from_file(path, reading={'relations': 'Part'})) == 4


def test_lines_of_ranks_are_known_by_id_common_name_binomial_and_whole_line(write):
    rows = ['u1;aves;picae;corvidae;pica;nova;new pie', 'u2;aves;picae;corvidae;;;crow family', 'u3;;;;;;blank']
    hierarchy = Hierarchy.from_file(write('a.txt', '\n'.join(rows)))
    assert hierarchy.labels == ('aves', 'picae', 'corvidae', 'pica', 'pica nova', 'blank')
    assert hierarchy.indices(['u1', 'new pie', 'Pica nova', rows[0], 'crow family', 'u3']) == [4, 4, 4, 4, 2, 5]
    assert hierarchy.ranks[:5] == ('class', 'order', 'family', 'genus', 'species')


def test_a_synonym_means_its_accepted_taxon(write):
    hierarchy = Hierarchy.from_file(write('a.tsv', WITH_IDS['darwin.tsv']))
    assert hierarchy.indices(['quercus', '99']) == [hierarchy.index('oak')] * 2


def test_newick_without_inner_names(write):
    hierarchy = Hierarchy.from_file(write('a.nwk', '((a,b)100:1,(c,d)100:2);'))
    assert paths_of(hierarchy)[:3] == [('a to b',), ('a to b', 'a'), ('a to b', 'b')] and len(hierarchy) == 6


def test_the_language_and_the_relations_are_stated_and_can_be_chosen(write):
    skos = write('a.ttl', WITH_IDS['concepts.ttl'])
    obo = write('a.obo', WITH_IDS['terms.obo'] + 'relationship: part_of 14 ! cork\n')
    for path, message in ((skos, '--language'), (obo, '--relations part_of')):
        with pytest.warns(HclWarning, match=message):
            Hierarchy.from_file(path)
    assert Hierarchy.from_file(skos, reading={'language': 'de'}).labels[0] == 'treee'
    assert Hierarchy.from_file(obo, reading={'relations': ['part_of']}).depth == 4


def test_flags_settle_what_the_content_leaves_open(write, cli):
    path = write('a.csv', 'k,up,twin\n1,,2\n2,1,\n3,1,2\n4,,2\n')
    assert '--id-column k --parent-column up, or --id-column k --parent-column twin' in cli(
        'hierarchy', 'show', path, status=2
    )
    assert cli('hierarchy', 'show', path, '--parent-column', 'up', '--json')['leaves'] == 3
    assert '--language means nothing' in cli('hierarchy', 'show', path, '--language', 'de', status=2)
    path = write('a.csv', 'oak,tree\nelm,tree\nbox,bush\n')
    assert cli('hierarchy', 'show', path, '--id-column', 1, '--parent-column', 2, '--json')['leaves'] == 3
    assert cli('hierarchy', 'show', path, '--rank-columns', 2, 1, '--json')['names'][1] == 'tree/oak'


@pytest.mark.parametrize(
    ('name', 'content', 'message'),
    [
        ('a.json', '[{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]', 'no class has a parent'),
        ('a.yaml', '[a, b]', 'no class has a parent'),
    ],
)
def test_lost_edges_are_pointed_out(write, name, content, message):
    with pytest.warns(HclWarning, match=message):
        Hierarchy.from_file(write(name, content))


def test_a_missing_library_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, 'newick', None)
    with pytest.raises(HclError, match=r'a.nwk: Newick needs newick.*\[taxonomies\]'):
        Hierarchy.from_file(write('a.nwk', '(a,b);'))


@pytest.mark.parametrize('content', ['animal/dog\n'])
def test_one_chain_is_pointed_out(write, content):
    with pytest.warns(HclWarning, match='no two classes share'):
        Hierarchy.from_file(write('a.tsv', content))


LEAF_PATHS = ['animal/dog/pug', 'animal/cat', 'vehicle/car', 'vehicle/bus']
DRAWN = (
    '.\n├── animal\n│   ├── dog\n│   │   └── pug\n│   └── cat\n└── vehicle\n    ├── car\n    └── bus\n\n7 directories\n'
)
INDENTED = 'animal\n_dog\n__pug\n_cat\nvehicle\n_car\n_bus\n'
ID_ROWS = ['1,animal,', '2,dog,1', '3,pug,2', '4,cat,1', '5,vehicle,', '6,car,5', '7,bus,5']
PAIRS = [('animal', 'dog'), ('dog', 'pug'), ('animal', 'cat'), ('vehicle', 'car'), ('vehicle', 'bus')]
BY_HAND = {
    'spaces.txt': '# Mine\n\n' + INDENTED.replace('_', '  '),
    'tabs.txt': INDENTED.replace('_', '\t'),
    'staircase.csv': INDENTED.replace('_', ','),
    'bullets.md': re.sub('(?m)^(_*)(?=.)', r'\1- ', INDENTED).replace('_', '    '),
    'drawn.txt': DRAWN,
    'ascii.txt': DRAWN.replace('│', '|').replace('├', '|').replace('└', '`').replace('─', '-'),
    'merged.csv': 'Level 1,Level 2,Level 3\nanimal,dog,pug\n,cat,\nvehicle,car,\n,bus,\n',
    'bars.txt': '\n'.join(LEAF_PATHS).replace('/', '|'),
    'colons.txt': '\n'.join(LEAF_PATHS).replace('/', '::'),
    'arrows.txt': '\n'.join(map(' -> '.join, PAIRS)),
    'lineages.tsv': '\n'.join(f'RS_{n}\t{path.replace("/", ";")}' for n, path in enumerate(LEAF_PATHS)),
    'ids.csv': '\n'.join(f'{n + 7},{path}' for n, path in enumerate(LEAF_PATHS)),
    'ancestry.csv': '\n'.join(['taxon_id,name,ancestry', *ID_ROWS]).replace('pug,2', 'pug,1/2'),
    'graph.json': json.dumps({'nodes': [{'id': 'dog'}], 'links': [dict(source=a, target=b) for a, b in PAIRS]}),
}


@pytest.mark.parametrize('name', BY_HAND)
def test_outlines_and_other_marks_between_levels(write, name):
    tree = Hierarchy.from_file(write(name, BY_HAND[name]))
    assert len(tree) == 7 and sorted('/'.join(tree.path(leaf)) for leaf in tree.leaves) == sorted(LEAF_PATHS)


@pytest.mark.parametrize(
    'lines', [LEAF_PATHS, [*map(' '.join, PAIRS)], [*map(','.join, PAIRS)], [*map('\t'.join, PAIRS)]]
)
def test_stray_spaces_make_no_outline(write, lines):
    tree = Hierarchy.from_file(write('a.txt', '\n'.join('   ' * (n % 2) + line for n, line in enumerate(lines))))
    assert sorted('/'.join(tree.path(leaf)) for leaf in tree.leaves) == sorted(LEAF_PATHS)


def test_what_is_no_taxonomy_says_why(write):
    with pytest.raises(HclError, match="line 4: 'cat' is in line with no class above it"):
        Hierarchy.from_file(write('a.txt', 'animal\n    dog\n        pug\n  cat\n'))
    with pytest.raises(HclError, match='JSON-LD is not read'):
        Hierarchy.from_file(write('a.jsonld', '{}'))
    with pytest.warns(HclWarning, match='no two classes share a parent'):
        Hierarchy.from_file(write('a.csv', 'farm/crops\nmine/coal\nshop/food\n'))
