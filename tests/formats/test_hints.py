"""What is not certain is refused, and each flag that a message names works when it is given."""

import re
import shlex

import pytest

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
LEVELS = 'tree,oak,cork\ntree,oak,holm\ntree,elm,wych\nbush,box,dwarf\n'
# A flag with its values, which end at the words of the sentence around it.
FLAG = r"--[a-z-]+(?: (?!(?:or|if|with|from|and|for)\b)(?:'[^']+'|, |[\w.]*\w))*"


def hints_in(message):
    hints = re.findall(rf'{FLAG}(?: {FLAG})*', message.splitlines()[0].replace(' ,', " ','"))
    return [shlex.split(hint) for hint in hints if ' ' in hint or hint == '--row-per-label']


@pytest.mark.parametrize(
    'content',
    [
        'file,who,what it is\na.png,ann,elm\nb.png,bo,oak\n',
        'file,genres,elm,oak\na.png,x,1,0\nb.png,y,0,1\n',
        'file,label,blurred\na.png,1,0\nb.png,0,1\nc.png,0,1\n',
        'file,night,animal,flash\na.png,1,fox,0\nb.png,0,hare,1\nc.png,0,fox,0\n',
        'file,label1,label2\na.png,elm,oak\nb.png,oak,\nc.png,oak,elm\n',
        'a.png,3,1\nb.png,4,2\nc.png,3,1\n',
        'image,label\na.jpg,elm\nb.jpg,"oak, red"\n',
        'image,labels\na.jpg,elm\nb.jpg,oak\nc.jpg,elm oak\n',
        'id,label,site\n1,elm,x\n1,oak,x\n2,oak,y\n',
        'a_1 3 1\na_2 3 1\nb_1 4 2\n',
        'image,caption\n' + ''.join(f'{n}.jpg,view{n}\n' for n in range(12)),
    ],
)
def test_label_tables(write, cli, content):
    path = write('a.csv', content)
    hints = hints_in(cli('inspect', path, status=2))
    assert hints
    for hint in hints:
        assert cli('inspect', path, *hint, '--json')['classes'], hint


@pytest.mark.parametrize(
    ('name', 'content'),
    [
        ('a.csv', 'level1,level2,item\n' + LEVELS),
        ('a.csv', 'family,genus,local name\n' + LEVELS),
        ('a.csv', 'oak,tree\nelm,tree\nbox,bush\n'),
        ('a.csv', 'k,up,twin\n1,,2\n2,1,\n3,1,2\n4,,2\n'),
        ('a.json', '{"oak": "tree", "elm": "tree"}'),
        ('a.json', '{"oak": ["tree"], "elm": ["tree"], "fir": ["tree"]}'),
    ],
)
def test_taxonomies(write, cli, name, content):
    path = write(name, content)
    hints = hints_in(cli('hierarchy', 'show', path, status=2))
    assert len(hints) == 2
    for hint in hints:
        assert cli('hierarchy', 'show', path, *hint, '--json')['nodes'], hint


@pytest.mark.parametrize(
    ('content', 'flags', 'nodes'),
    [
        ('Reich,Stamm,Art\n' + LEVELS, '--rank-columns Reich Stamm Art', 9),
        (LEVELS, '--rank-columns 1 2 3', 9),
        ('oak\tis_a\ttree\nelm\tis_a\ttree\nbox\tis_a\tbush\n', '--id-column 1 --parent-column 3', 5),
        ('level1,level2,level3\ntree,,cork\ntree,elm,wych\n', '--rank-columns level1..level3', 4),
        ('family,genus\nPicidae,Pica\n,Nullia\n', '--rank-columns family genus', 3),
    ],
)
def test_columns_that_are_not_known_are_no_levels_until_they_are_named(write, cli, content, flags, nodes):
    path = write('a.csv', content)
    assert flags.split()[0] in cli('hierarchy', 'show', path, status=2)
    assert cli('hierarchy', 'show', path, *flags.split(), '--json')['nodes'] == nodes


@pytest.mark.parametrize(
    ('content', 'culprit', 'nodes'),
    [
        ('id,name,parent\n1,tree,\n2,elm,1\n3,box,7\n', "the parents '7' have no row", 4),
        ('Plants\ntree/elm\ntree/oak\n', "line 1: 'Plants' has no children", 4),
        ('Plants\ntree > elm\ntree > oak, red\n', "line 1: 'Plants' has no children", 4),
    ],
)
def test_a_top_node_that_may_be_a_slip_needs_a_flag(write, cli, content, culprit, nodes):
    path = write('a.txt', content)
    message = cli('hierarchy', 'show', path, status=2)
    (hint,) = hints_in(message)
    assert culprit in message and cli('hierarchy', 'show', path, *hint, '--json')['nodes'] == nodes


def test_a_first_line_that_the_data_has_is_a_class(write, cli):
    tree = write('a.txt', 'Moss\ntree/elm\ntree/oak\n')
    assert (
        cli('inspect', write('a.csv', 'file,label\na.jpg,Moss\nb.jpg,elm\n'), '--hierarchy', tree, '--json')['nodes']
        == 4
    )
    assert 'may be a title' in cli('inspect', write('a.csv', 'file,label\na.jpg,oak\n'), '--hierarchy', tree, status=2)


def test_a_refusal_shows_the_columns_with_a_few_values(write, cli):
    assert "\n  Stamm: 'oak', 'elm', 'box'\n" in cli(
        'hierarchy', 'show', write('a.csv', 'Reich,Stamm,Art\n' + LEVELS), status=2
    )


def test_darwin_cores_names_below_its_ranks_can_be_dropped(write, cli):
    path = write(
        'a.csv', 'taxonID,scientificName,family,genus,remarks\n1,Pica a,Picidae,Pica,x\n2,Pica b,Picidae,Pica,y\n'
    )
    assert cli('hierarchy', 'show', path, '--json')['nodes'] == 4
    assert cli('hierarchy', 'show', path, '--name-column', 'none', '--json')['nodes'] == 2


def test_numbers_beside_other_text_are_no_features_until_they_are_named(write, cli):
    path = write('a.csv', 'id,label,site,x,y\n1,elm,north,1.5,2.5\n2,oak,south,3.5,4.5\n')
    assert cli('inspect', path, '--json')['kind'] == 'images'
    assert cli('inspect', path, '--feature-columns', 'x..y', '--json')['kind'] == 'features'


def test_a_class_lists_unknown_header_does_not_shift_the_indices(write, cli):
    arguments = [
        'inspect',
        write('a.csv', 'image,label\na.jpg,0\nb.jpg,1\n'),
        '--classes',
        write('n.csv', 'Baum\nelm\nfir\n'),
    ]
    (hint,) = hints_in(cli(*arguments, status=2))
    assert list(cli(*arguments, *hint, '--json')['counts']) == ['Baum', 'elm']


def test_folds_are_no_classes_and_a_dangling_link_is_named(write, tmp_path, cli):
    for folder in ('fold1/elm', 'fold1/oak', 'fold2/elm', 'fold2/oak'):
        write(f'top/{folder}/a.mpo', '')
    (hint,) = hints_in(cli('inspect', tmp_path / 'top', status=2))
    assert cli('inspect', tmp_path / 'top', *hint, '--quick', '--json')['classes'] == 4
    (tmp_path / 'top/fold1/fir').symlink_to(tmp_path / 'unmounted')
    assert 'fir: is a link to' in cli('inspect', tmp_path / 'top/fold1', status=2)
