import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from hcl_mm import HclWarning, Hierarchy
from hcl_mm.apis import score
from tests.functional.test_metrics import SCORES
from tests.plain import TREE, TREE_CSV


@pytest.fixture
def files(write):
    rows = [f'{name},{",".join(map(str, row[::-1]))}\n' for name, row in zip('abc', SCORES.tolist())]
    scores = write('scores.csv', f'id,{",".join(TREE.names[::-1])}\n' + ''.join(rows[::-1]))
    truth = write('truth.csv', 'id,labels\na,bulldog\nb,cat;animal\nc,car\n')
    return {'--truth': truth, '--scores': scores, '--hierarchy': write('tree.csv', TREE_CSV)}


def command(files, **changes):
    return [
        'score',
        *(part for pair in (files | {f'--{k}': v for k, v in changes.items()}).items() if pair[1] for part in pair),
    ]


def test_the_worked_values_with_rows_and_columns_in_another_order(files, cli, tmp_path):
    result = cli(*command(files), '--json')
    assert [result[f'hier/{key}'] for key in ('hit@1', 'mrr', 'dist', 'cons@3')] == pytest.approx(
        [100 / 3, 500 / 9, 5 / 3, 7 / 9]
    )
    assert result['ranking/micro_ap'] == pytest.approx(63.6988, abs=1e-4)
    assert 'operating/specificity@95' in result
    np.savez(tmp_path / 'logits.npz', ids=list('abc'), classes=TREE.names, scores=SCORES.logit())
    assert cli(*command(files, scores=tmp_path / 'logits.npz'), '--logits', '--json') == pytest.approx(result)
    assert '--logits' in cli(*command(files, scores=tmp_path / 'logits.npz'), status=2)
    assert not any(key.startswith('hier') for key in cli(*command(files, hierarchy=None), '--json'))


def test_leaf_scores_are_added_up_or_maximised(files, cli, write):
    leaves = write('leaves.csv', 'id,bulldog,poodle,cat,car\n' + ''.join(f'{name},.2,.2,.2,.4\n' for name in 'abc'))
    assert cli(*command(files, scores=leaves), '--json')['hier/hit@1'] == pytest.approx(200 / 3)
    assert cli(*command(files, scores=leaves, activation='sigmoid'), '--json')['hier/hit@1'] == pytest.approx(100 / 3)


@pytest.mark.parametrize(
    ('truth', 'message'),
    [
        ('a,cat\nb,cat\n', "no row for the ids 'c'"),
        ('a,cat\nb,cat\nc,cat\nd,cat\n', "no row for the ids 'd'"),
        ('a,cat\nb,cta\nc,cat\n', "line 3: 'cta' is not in"),
    ],
)
def test_rows_and_names_that_do_not_match_are_refused(files, cli, write, truth, message):
    assert message in cli(*command(files, truth=write('t.csv', 'id,labels\n' + truth)), status=2)


def test_a_pickle_is_refused(files, cli, write):
    assert 'could run code' in cli(*command(files, scores=write('a.pkl', '')), status=2)


@pytest.mark.parametrize('scale', [1, 60, 2000])
@pytest.mark.parametrize('activation', ['sigmoid', 'softmax'])
def test_large_logits_keep_their_order(write, activation, scale):
    logits = np.array([[4, -4], [3, -3], [2, -2], [1, -1]]) * scale
    scores = write('s.csv', 'id,a,b\n' + ''.join(f'{n},{a},{b}\n' for n, (a, b) in enumerate(logits)))
    truth = write('t.csv', 'id,labels\n0,a\n1,a\n2,b\n3,b\n')
    assert score(truth, scores, activation=activation, logits=True).metrics['ranking/map'] == 100


def test_large_logits_keep_their_order_within_a_row(write):
    scores, truth = write('s.csv', 'id,a,a/b,c\n0,50,40,60\n1,-900,-950,-800\n'), write('t.csv', 'id,label\n0,c\n1,c\n')
    assert score(truth, scores, Hierarchy.from_paths(['a/b', 'c']), logits=True).metrics['hier/hit@1'] == 100


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(topk=[2], thr=0.3), 'Without a hierarchy, --topk and --thr'),
        (dict(coherent=True), 'Without a hierarchy, --coherent'),
        (dict(hierarchy=TREE, confidence=0.9), 'without the back_off decoder'),
    ],
)
def test_an_option_that_can_change_nothing_is_named(files, options, message):
    with pytest.warns(HclWarning, match=message):
        score(files['--truth'], files['--scores'], **options)


def test_what_pandas_saves_scores_as_the_plain_files_do(files, cli, write):
    def indexed(name, text, corner):
        header, *rows = text.splitlines()
        return write(name, '\n'.join([f'{corner},{header}', *(f'{n},{row}' for n, row in enumerate(rows))]))

    parents = [f'{node_parents[0] + 1}.0' if node_parents else '' for node_parents in TREE.parents]
    tree = 'id,name,parent_id\n' + ''.join(f'{n + 1},{name},{parents[n]}\n' for n, name in enumerate(TREE.names))
    saved = dict(
        hierarchy=indexed('h.csv', tree, ''),
        scores=indexed('s.csv', files['--scores'].read_text(), 'Unnamed: 0'),
        truth=indexed('t.csv', 'photo,label\na,3.0\nb,5.0\nc,7.0', ''),
    )
    assert cli(*command(files, **saved), '--json') == pytest.approx(cli(*command(files), '--json'))


def test_unknown_marks_are_left_out(write, tmp_path):
    marks, values = np.array([[1, 0], [np.nan, 1], [0, 1], [1, np.nan], [0, 0]]), np.random.RandomState(0).rand(5, 2)
    np.savez(tmp_path / 'a.npz', labels=marks, scores=values, classes=['x', 'y'])
    rows = ''.join(f'{n},{x},{y}\n'.replace('nan', '-1') for n, (x, y) in enumerate(marks))
    known = ~np.isnan(marks)
    for truth in (tmp_path / 'a.npz', write('t.csv', 'id,x,y\n' + rows)):
        metrics = score(truth, tmp_path / 'a.npz').metrics
        assert metrics['ranking/micro_ap'] == pytest.approx(100 * average_precision_score(marks[known], values[known]))


def test_scores_headed_by_indices_take_the_names_of_the_class_list(files, cli, write):
    rows = ''.join(f'{name},.1,.2,.3,.4\n' for name in 'abc')
    named = cli(*command(files, scores=write('named.csv', 'id,bulldog,poodle,cat,car\n' + rows)), '--json')
    names, truth = write('names.txt', 'bulldog\npoodle\ncat\ncar'), write('t.csv', 'id,labels\na,0\nb,2\nc,3\n')
    numbered = write('numbered.csv', 'id,0,1,2,3\n' + rows)
    assert cli(*command(files, scores=numbered, classes=names, truth=truth), '--json') == named


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        ('id,cat,car\na.jpg,.1,.9\nb.jpg,.1,.9\nc.jpg,.1,.9\n', "like 'a.jpg': spell both alike"),
        ('id,label,score\na,cat,.1\na,car,.9\n', 'each class a column'),
        ('id,predict,cat,car\na,car,.1,.9\n', 'Keep only the ids and a column a class'),
    ],
)
def test_other_shapes_of_predictions_are_told_their_cure(files, cli, write, content, message):
    assert message in cli(*command(files, scores=write('other.csv', content)), status=2)
