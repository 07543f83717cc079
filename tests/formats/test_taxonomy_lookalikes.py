"""Taxonomies that look like another layout: each reads rightly, or is told its cause. All the content is invented."""

import json
import random
import warnings

import pytest

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.formats.taxonomy.reading import read_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import TaxonomyLayout

PATHS = [
    ('tree',), ('tree', 'oak'), ('tree', 'oak', 'cork'), ('tree', 'oak', 'holm'), ('tree', 'elm'),
    ('tree', 'elm', 'wych'), ('bush',), ('bush', 'box'), ('bush', 'box', 'dwarf'), ('bush', 'rose'),
    ('bush', 'rose', 'briar'), ('bush', 'rose', 'damask'),
]  # fmt: skip
LEAVES = [path for path in PATHS if len(path) == 3]
EDGES = [path[-2:] for path in PATHS if len(path) > 1]
CHILDREN = {parent: [child for above, child in EDGES if above == parent] for parent, _ in EDGES}


def rows(header, form, items=PATHS):
    return '\n'.join(filter(None, [header, *map(form, items)])) + '\n'


def number(path, mark='.'):
    """Such as 1.2.1, by each name's place among its siblings."""
    steps = [path[: depth + 1] for depth in range(len(path))]
    return mark.join(str([other for other in PATHS if other[:-1] == step[:-1]].index(step) + 1) for step in steps)


def merged(path):
    """A leaf's row, without the names that the row above has."""
    above = LEAVES[LEAVES.index(path) - 1]
    return ','.join('' if path[: n + 1] == above[: n + 1] else name for n, name in enumerate(path))


def nest(name_key, children_key, above=()):
    below = [path for path in PATHS if path[:-1] == above]
    return [{name_key: path[-1], children_key: nest(name_key, children_key, path)} for path in below]


def paths_of(file, **reading):
    hierarchy = Hierarchy.from_file(file, reading=reading)
    return sorted(hierarchy.path(node) for node in range(len(hierarchy)))


PLAIN = {
    'dotted.txt': rows('', '.'.join),
    'numbered.txt': rows('', lambda path: f'{number(path)} {path[-1]}'),
    'tree_numbers.csv': rows('Tree Number,Term', lambda path: f'B0{number(path)},{path[-1]}'),
    'depths.csv': rows('level,name', lambda path: f'{len(path)},{path[-1]}'),
    'headings.md': rows('# Plants', lambda path: f'{["##", "###", "-"][len(path) - 1]} {path[-1]}'),
    'windows_tree.txt': rows('Folder PATH listing\nC:.', lambda path: f'{"|   " * (len(path) - 1)}+---{path[-1]}'),
    'chart.mmd': rows('graph TD', lambda edge: f'  {edge[0]} --> {edge[1]}', EDGES),
    'networkx.edgelist': rows('', lambda edge: f'{edge[0]} {edge[1]} {{}}', EDGES),
    'children.csv': rows('parent,children', lambda name: f'{name},{"|".join(CHILDREN[name])}', CHILDREN),
    'path_beside.csv': rows(
        'Node ID,Node Path,Query', lambda path: f'{number(path, "0")},{"/".join(path)},type:{path[-1]}'
    ),
    'lineages.tsv': rows('Feature ID\tTaxon\tConfidence', lambda p: f'f{number(p, "")}\t{"; ".join(p)}\t0.9', LEAVES),
    'wrapped.json': json.dumps({'version': '2', 'categories': nest('name', 'subcategories')}),
    'choices.json': json.dumps({'items': nest('value', 'children')}),
}


@pytest.mark.parametrize('name', PLAIN)
def test_it_reads_with_no_flag_and_no_doubt(write, name):
    with warnings.catch_warnings(action='error'):
        assert paths_of(write(name, PLAIN[name])) == sorted(PATHS)


@pytest.mark.parametrize(
    'header', ['Level 1,Level 2,Level 3', 'category,subcategory,subsubcategory', 'family,genus,species']
)
def test_merged_cells_repeat_the_row_above_and_turn_nothing_upside_down(write, header):
    with pytest.warns(HclWarning, match='repeat the row above'):
        assert paths_of(write('a.csv', rows(header, merged, LEAVES))) == sorted(PATHS)


def test_codes_that_start_with_their_parents_are_pointed_out(write):
    file = write('a.csv', rows('Code,Title', lambda path: f'4{number(path, "")},{path[-1]}'))
    with pytest.warns(HclWarning, match="'411' is put under '41'.*--id-column Code"):
        assert paths_of(file) == sorted(PATHS)
    with warnings.catch_warnings(action='error'):
        assert paths_of(file, id_column='Code') == sorted(PATHS)


def test_running_numbers_are_no_such_codes(write):
    file = write('a.csv', rows('id,name', lambda n: f'{n},plant {"abcdefghijklmnopqrstuvwxyz"[n]}', range(1, 26)))
    with warnings.catch_warnings(action='ignore'), pytest.raises(HclError, match='add a column of parents'):
        paths_of(file)


def test_levels_that_are_given_by_number_keep_their_header(write):
    content = rows('code,common_name,tier_a,tier_b,name', lambda p: f'{p[2]}1,a {p[2]},{",".join(p)}', LEAVES)
    assert paths_of(write('a.csv', content), rank_columns=['3', '4', '5']) == sorted(PATHS)


@pytest.mark.parametrize(
    ('name', 'content', 'message'),
    [
        ('a.dot', rows('digraph G {', lambda edge: f'  {edge[0]} -> {edge[1]};', EDGES) + '}\n', 'DOT'),
        ('a.nex', '#NEXUS\nbegin trees;\n  tree one = ((oak,elm),box);\nend;\n', 'NEXUS'),
        ('a.mmd', 'graph TD\n  A[tree] --> B[oak]\n  A --> C[elm]\n', 'line 2: of Mermaid'),
        ('a.xml', '<Taxonomy>\n<Choice value="tree">\n<Choice value="oak"/>\n</Choice>\n</Taxonomy>', 'XML'),
        ('a.dmp', rows('', lambda p: '\t|\t'.join([number(p, ''), *p[::-1]]) + '\t|', LEAVES), 'not certain'),
        ('a.csv', rows('level,name', lambda p: f'{len(p)},{p[-1]}', sorted(PATHS, key=len)), 'Add a column of parents'),
        ('a.csv', 'name,tall,green,wild\noak,1,0,1\nelm,1,1,0\nbox,0,1,0\nrose,0,0,1\n', 'not certain'),
    ],
)
def test_what_is_not_read_is_named(write, name, content, message):
    with pytest.raises(HclError, match=message):
        paths_of(write(name, content))


NAMINGS = {
    'words': lambda n: f'{["plant", "bud", "leaf", "root"][n % 4]} {chr(97 + n // 26)}{chr(97 + n % 26)}',
    'numbers': lambda n: str(n + 1),
    'classes': 'class_{}'.format,
    'codes': lambda n: f'n{n * 37 + 5:04}',
    'dotted': lambda n: f'{n + 1:03}.Bird_{chr(97 + n % 26)}',
}


@pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
@pytest.mark.parametrize('naming', NAMINGS)
@pytest.mark.parametrize('seed', range(8))
def test_the_usual_layouts_of_a_random_tree_are_taken_for_none_of_those(write, naming, seed):
    rng, names, paths, level = random.Random(seed), map(NAMINGS[naming], range(99)), [], [()]
    for _ in range(3):
        level = [(*path, next(names)) for path in level for _ in range(rng.randint(2, 3))]
        paths += level
    edges = [path[-2:] for path in paths if len(path) > 1]
    inner = [(), *(path for path in paths if len(path) < 3)]
    layouts = {
        'edges.csv': rows('parent,child', ','.join, edges),
        'bare_edges.csv': rows('', ','.join, edges),
        'lines.csv': rows('', lambda up: ','.join([('root', *up)[-1], *(p[-1] for p in paths if p[:-1] == up)]), inner),
        'paths.txt': rows('', '/'.join, level),
        'levels.csv': rows('level1,level2,level3', ','.join, level),
        'outline.txt': rows('', lambda path: '  ' * len(path[1:]) + path[-1], sorted(paths)),
        'children.json': json.dumps({up: [child for above, child in edges if above == up] for up, _ in edges}),
    }
    for name, content in layouts.items():
        assert paths_of(write(name, content)) == sorted(paths), name


@pytest.mark.parametrize(('name', 'labels'), [('background', ()), ('Moss', ['Moss', 'elm'])])
def test_a_first_line_is_a_class_if_the_data_has_it_or_no_title_is_called_so(write, name, labels):
    taxonomy = read_taxonomy(write('a.txt', f'{name}\ntree/elm\ntree/oak\n'), TaxonomyLayout(), lambda: labels)
    assert list(taxonomy.parents) == [name, 'tree', 'tree/elm', 'tree/oak']
