import copy
import json
import pickle

import pytest
from hypothesis import given

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.datasets.features import with_wrong_leaves
from hcl_mm.formats.annotated import Annotations
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io import limits
from hcl_mm.samples import SampleTable
from hcl_mm.samples.splitting import part_of
from tests import plain
from tests.plain import EDGES, TREE, TREE_CSV, random_hierarchy, seeds

NESTED = {'animal': {'dog': ['bulldog', 'poodle'], 'cat': None}, 'vehicle': ['car']}
PATHS = ['animal/dog/bulldog', 'animal/dog/poodle', 'animal/cat', 'vehicle/car']
LEVELS = ''.join(path.replace('/', ',') + '\n' for path in PATHS)
SAME_TREE = {
    'edges.csv': TREE_CSV,
    'bare.csv': TREE_CSV.partition('\n')[2],
    'forest.tsv': ''.join(f'{parent}\t{child}\n' for parent, child in EDGES if parent != 'root'),
    'spaces.txt': ''.join(f'{parent} {child}\n' for parent, child in EDGES),
    'child_first.csv': 'Name;Parent\n' + ''.join(f'{child};{parent.replace("root", "")}\n' for parent, child in EDGES),
    'adjacency.txt': 'root\tanimal\tvehicle\nanimal\tdog\tcat\ndog\tbulldog\tpoodle\nvehicle\tcar\n',
    'paths.txt': '# A comment, too\n' + '\n'.join(PATHS),
    'arrows.txt': '\n'.join(PATHS).replace('/', ' > '),
    'windows.txt': '\n'.join(PATHS).replace('/', '\\'),
    'levels.csv': 'My classes\n\nLevel 1,Level 2,Level 3\n' + LEVELS,
    'nested.json': json.dumps(NESTED),
    'nested.yaml': 'animal:\n  dog: [bulldog, poodle]\n  cat:\nvehicle:\n  - car\n',
    'parents.json': json.dumps({'animal': ['dog', 'cat'], 'dog': ['bulldog', 'poodle'], 'vehicle': ['car']}),
    'header.arff': f'@relation r\n@attribute a numeric\n@attribute class hierarchical {",".join(PATHS)}\n@data\n',
}


def paths_of(hierarchy):
    return sorted(hierarchy.path(node) for node in range(len(hierarchy)))


@pytest.mark.filterwarnings('error')
@pytest.mark.parametrize('name', SAME_TREE)
def test_every_layout_gives_the_same_tree(write, name):
    assert paths_of(Hierarchy.from_file(write(name, SAME_TREE[name]))) == paths_of(TREE)


def test_the_worked_tree(write, cli):
    assert TREE.names == ('animal', 'dog', 'bulldog', 'poodle', 'cat', 'vehicle', 'car')
    assert TREE.heights.tolist() == [2, 1, 0, 0, 0, 1, 0] and TREE.depth == 3
    facts = cli('hierarchy', 'show', write('t.csv', TREE_CSV), '--json')
    assert [facts[key] for key in ('nodes', 'leaves', 'depth', 'is_tree')] == [7, 4, 3, True]
    assert 'animal\n├── dog\n│   ├── bulldog\n' in cli('hierarchy', 'show', write('t.csv', TREE_CSV))


@given(seed=seeds)
def test_depths_heights_and_ancestors_match_the_plain_versions(seed):
    hierarchy = random_hierarchy(seed)
    for node in range(len(hierarchy)):
        assert hierarchy.depths[node] == plain.depth(hierarchy, node)
        assert hierarchy.heights[node] == plain.height(hierarchy, node)
        assert set(hierarchy.closure[[node]].indices) == plain.ancestors(hierarchy, node)
    assert pickle.loads(pickle.dumps(hierarchy)) == Hierarchy.from_dict(hierarchy.to_dict()) == copy.deepcopy(hierarchy)


def test_it_cannot_be_changed():
    with pytest.raises(AttributeError):
        TREE.names = ()
    with pytest.raises(ValueError, match='read-only'):
        TREE.depths[0] = 5


def test_odd_names_stay_as_they_are(tmp_path, write):
    odd = ['NA', 'null', 'no', '007', '1.0', 'a/b', 'Müller', '=1+1', "'=x", 'a, "b"']
    hierarchy = Hierarchy(['root', *odd], [[]] + [[0]] * len(odd))
    hierarchy.to_file(tmp_path / 'odd.csv')
    assert Hierarchy.from_file(tmp_path / 'odd.csv') == hierarchy
    assert ",'=1+1" in (tmp_path / 'odd.csv').read_text()
    assert Hierarchy.from_file(write('odd.yaml', 'top: [NA, null, no, 007, 1.0, a/b, Müller]')).labels[1:] == tuple(
        odd[:7]
    )


def test_a_node_is_known_by_its_path_and_a_short_name_must_be_unique():
    hierarchy = Hierarchy.from_paths(['2/1/3', '3/1/2', '3/Sea Lion'])
    assert len(hierarchy) == 7 and hierarchy.index('3') == 3 and hierarchy.index('sea_lion') == 6
    with pytest.raises(HclError, match="'1' is ambiguous: it could be '2/1', '3/1'"):
        hierarchy.index('1')


def test_named_children_and_ids_with_names(write):
    named = {'name': 'a', 'id': 1, 'children': [{'name': 'b', 'id': 2}]}
    assert Hierarchy.from_file(write('a.json', json.dumps([named]))).names == ('a', 'a/b')
    hierarchy = Hierarchy.from_file(write('a.csv', 'id,name,parent_id\n1,life,\n2,cat,1\n3,lion,2\n'))
    assert hierarchy.names == ('2', '3') and hierarchy.path(hierarchy.index('lion')) == ('cat', 'lion')


@pytest.mark.parametrize(
    ('name', 'content', 'message'),
    [
        ('a.csv', 'parent,child\nr,a\na,b\nb,c\nc,a\n', "cycle, 'a' -> 'b' -> 'c' -> 'a'"),
        ('a.csv', 'parent,child\na,a\n', "cycle, 'a' -> 'a'"),
        ('a.csv', 'dog,animal\ncat,animal\ncar,vehicle\n', 'child first'),
        ('a.csv', 'oben,unten\n' + SAME_TREE['bare.csv'], 'line 1.*header or an edge'),
        ('a.csv', 'level1,level2,level3\na,,c\n', 'line 2.*empty level'),
        ('a.csv', 'level1,level2,level3\nx,a/b,\nx,a,b\n', "'x/a/b' is ambiguous"),
        ('a.csv', 'parent,child\na,"b\nc,d\n', 'line 2.*quotation'),
        ('a.csv', '\n\n', 'is empty'),
        ('a.json', '{"dog": "animal"}', 'child or a parent'),
        ('a.json', '{"a": [], "a": []}', 'twice'),
        ('a.json', '{"a": [\n', 'line 2.*JSON'),
        ('a.json', '[' * 100_000, 'nested too deeply'),
        ('a.yaml', 'a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]\n', 'alias'),
        ('a.txt', '/'.join('x' * 1001), '1,000 deep'),
        ('a.csv', 'parent,child\n' + ''.join(f'{i},{i + 1}\n' for i in range(1002)), '1,000 levels'),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_taxonomy_is_refused_by_name(write, name, content, message):
    with pytest.raises(HclError, match=f'{name}.*{message}'):
        Hierarchy.from_file(write(name, content))


def test_too_many_nodes_are_refused(write, monkeypatch):
    monkeypatch.setattr(limits, 'MAX_NODES', 5)
    with pytest.raises(HclError, match='over 5 nodes'):
        Hierarchy.from_file(write('a.csv', TREE_CSV))


@pytest.mark.parametrize(
    ('text', 'message'),
    [('level1,level2\nANIMAL,dog\nanimal,cat\n', 'different nodes')],
)
def test_a_likely_slip_gets_a_warning(write, text, message):
    with pytest.warns(HclWarning, match=message):
        Hierarchy.from_file(write('a.csv', text))


def test_a_taxonomy_is_pruned_to_the_classes_without_a_node_over_all():
    assert LabelSpace.fit(TREE, ['cat', 'poodle', 'bulldog'], 'softmax').hierarchy.names == (
        'cat',
        'poodle',
        'bulldog',
        'dog',
    )
    with pytest.raises(HclError, match="'Cat', 'cat' share a node"):
        LabelSpace.fit(TREE, ['Cat', 'cat'])


def test_labels_are_closed_as_a_set_and_an_unknown_one_is_named():
    samples = Annotations('f.csv', list('abc'), [['poodle', 'poodle', 'animal'], [], ['dog', 'car']], lines=[2, 3, 4])
    assert SampleTable.from_annotations(samples, TREE).labels.toarray().astype(int).tolist() == [
        [1, 1, 0, 1, 0, 0, 0],
        [0] * 7,
        [1, 1, 0, 0, 0, 1, 1],
    ]
    with pytest.raises(HclError, match="line 4: 'dog', 'car' is not among the 2 classes"):
        SampleTable.from_annotations(samples, TREE, ['poodle', 'car'])
    with pytest.raises(HclError, match="line 4: 'c' has 2 labels"):
        SampleTable.from_annotations(samples, TREE, ['poodle', 'dog', 'car'], single_label=True)
    samples.labels[2] = ['podle']
    with pytest.raises(HclError, match="f.csv, line 4: 'podle' is not in .*nearest: 'poodle'"):
        SampleTable.from_annotations(samples, TREE)


def test_splits_are_seeded_and_disjoint_and_noise_moves_its_share():
    data = SampleTable.from_annotations(Annotations('f', list(map(str, range(50))), [['cat']] * 50), TREE)
    parts = [part_of(data, part, 0.1, 0.2).ids for part in ('train', 'val', 'test')]
    assert list(map(len, parts)) == [35, 5, 10] and sorted(sum(parts, [])) == sorted(data.ids)
    assert parts[1] == part_of(data, 'val', 0.1, 0.2).ids != part_of(data, 'val', 0.1, 0.2, seed=1).ids
    noisy = with_wrong_leaves(data, 0.4).labels.toarray()
    assert noisy[:, TREE.index('cat')].sum() == 30 and (noisy[:, TREE.leaves].sum(1) == 1).all()


@pytest.mark.parametrize(
    ('folder', 'file', 'nodes', 'leaves'),
    [
        ('cifar100_subset', 'classes.csv', 120, 100),
        ('cifar100_subset', 'wordnet_hierarchy/cifar.parent-child.txt', 162, 100),
        ('inaturalist', 'edges/inat21.csv', 16_343, 10_000),
    ],
)
def test_real_taxonomies(real_data, folder, file, nodes, leaves):
    hierarchy = Hierarchy.from_file(real_data(folder) / file)
    assert (len(hierarchy), len(hierarchy.leaves), hierarchy.is_tree) == (nodes, leaves, True)


def test_a_written_file_reads_back_where_a_short_name_is_also_a_parents(tmp_path):
    tree = Hierarchy(['plant', 'n1', 'n2', 'n3'], [[], [0], [0], []], ['plant', 'root', 'crane', 'crane'])
    tree.to_file(tmp_path / 'tree.csv')
    again = Hierarchy.from_file(tmp_path / 'tree.csv')
    assert not tree.differences(again) and again.labels[again.index('n1')] == 'root'
