"""What users of pandas and scikit-learn expect, and labels as people really write them."""

import numpy as np
import pandas
import pytest
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score

from hcl_mm import Classifier, HclError, Hierarchy, apis
from tests.laws.worlds import NAMES, World, corrections
from tests.photos import PATHS, clusters, read_table, tiny

pytestmark = pytest.mark.usefixtures('own_folder')
TREE = Hierarchy.from_paths(PATHS)


def test_scikit_learn_clones_scores_and_searches():
    rows, labels = clusters(120, spread=1.5)
    names = np.array(NAMES)[labels]
    model = Classifier(TREE, 'fast', seed=2)
    assert clone(model).get_params() == model.get_params() and model.set_params(seed=3).seed == 3
    folds = list(StratifiedKFold(2).split(rows, names))
    fitted = [clone(model).fit(rows[train], names[train]) for train, _ in folds]
    expected = [
        accuracy_score(names[test], one.predict(rows[test], topk=1)['label']) for one, (_, test) in zip(fitted, folds)
    ]
    assert cross_val_score(model, rows, names, cv=2) == pytest.approx(expected) and min(expected) > 0.4
    search = GridSearchCV(model, {'seed': np.arange(1)}, cv=folds[:1]).fit(rows, names)
    assert search.best_estimator_.save('m.pth').load('m.pth').model.recipe.seed == 0
    with pytest.raises(HclError, match='no argument colour'):
        model.set_params(colour=1)


@pytest.mark.parametrize('written', [NAMES, PATHS, [name.upper() for name in NAMES]])
def test_a_label_is_spelled_as_the_users_were(written):
    rows, labels = clusters(80, spread=0.1)
    model = Classifier(TREE).fit(rows, np.array(written)[labels], false_alarms=0)
    answers = model.predict(rows[:4])
    assert list(answers['label']) == written and list(answers['path']) == [path.replace('/', ' > ') for path in PATHS]
    assert model.predict(rows[:1], level=2)['label'].item() == ('animal/dog' if written is PATHS else 'dog')
    assert model.score(rows + 0.01, np.array(PATHS)[labels]) == 1


def test_predict_keeps_a_tables_index_ids_and_columns(own_folder, cli):
    world = World(own_folder, 'one label', 0, has_blanks=False)
    frame = world.frame('train').rename(columns={'input': 'file'})
    frame['file'] = frame['file'].str.removeprefix(f'{own_folder}/photos/')
    frame['weight'] = np.arange(len(frame)) / 2
    model = tiny(files='photos').fit(frame, false_alarms=0).save('m.pth')
    answers = model.predict(frame)
    assert answers.index.equals(frame.index) and answers['input'].equals(frame['file'].rename('input'))
    assert answers['weight'].equals(frame['weight']) and list(answers['given_label']) == list(frame['label'])
    assert (answers['label'] == frame['label']).mean() > 0.9 and model.predict_proba(frame).index.equals(frame.index)
    frame.assign(note='=1+1').to_csv('photos/list.csv', index=False)
    cli('predict', 'm.pth', 'photos/list.csv', '-o', 'answers.csv')
    written = read_table('answers.csv')
    assert [row['input'] for row in written] == list(frame['file']) and written[0]['note'] == "'=1+1"
    assert [row['label'] for row in written] == list(answers['label'])


def test_feature_rows_keep_theirs_too():
    rows, labels = clusters(80, spread=0.1)
    frame = pandas.DataFrame(rows, columns=list('abcdefgh'), index=np.arange(80)[::-1])
    model = Classifier().fit(frame, np.array(NAMES)[labels], false_alarms=0)
    answers = model.predict(frame.assign(site='north'))
    assert answers.index.equals(frame.index) and set(answers['site']) == {'north'} and 'a' not in answers


def test_a_blank_row_among_tags_is_unlabelled_and_an_empty_list_has_no_tags():
    rows, labels = clusters(120, spread=0.3)
    tags = [[NAMES[label]] + ['wet'] * (row % 3 == 0) for row, label in enumerate(labels)]
    assert Classifier().fit(rows, [None] * 40 + tags[40:]).result_.samples == 80
    assert Classifier().fit(rows, [[]] * 40 + tags[40:]).result_.samples == 120


def test_corrections_reach_the_validation_and_test_photos(own_folder):
    world = World(own_folder, 'one label', 0)
    right = tiny().fit('photos/train', test='photos/test').result_
    wrong = corrections(
        'fixes.csv', {sample.file: NAMES[NAMES.index(sample.labels[0]) - 1] for sample in world.of('test')}
    )
    for held in ('val', 'test'):
        result = tiny().fit(['photos/train', wrong], **{held: 'photos/test'}).result_
        assert result.samples == right.samples
        assert (result.test or result.validation)['class/top1'] <= 100 - right.test['class/top1']


@pytest.mark.parametrize('is_tags', [False, True])
def test_with_no_goal_both_ways_to_calibrate_give_one_rule(is_tags):
    rows, labels = clusters(300)
    names = [[NAMES[label]] + ['wet'] * (is_tags and row[5] > 0) for row, label in zip(rows.tolist(), labels)]
    model = Classifier().fit(rows[:150], names[:150], accuracy=None if is_tags else 0.8).save('m.pth')
    stored = apis.calibrate('m.pth', (rows[150:], names[150:]), 'c.pth')
    assert model.calibrate(rows[150:], names[150:]).calibration_ == stored
    assert (stored['accuracy'], stored['thresholds'] is None) == ((None, False) if is_tags else (0.8, True))


def test_an_old_model_is_scored_in_the_new_taxonomy(write):
    rows, labels = clusters(400, spread=1.2)
    model = Classifier().fit(rows[:200], np.array(PATHS)[labels[:200]])
    probs = model.predict_proba(rows[200:]).rename(columns=dict.fromkeys(PATHS[:2], 'hound'))
    merged = np.array(['hound', 'hound', *PATHS[2:]])[labels[200:]]
    best = probs.T.groupby(level=0).sum().T.idxmax(axis=1)
    renames = write('renames.csv', 'old,new\npoodle,hound\nbulldog,hound\n')
    for names in (np.array(PATHS)[labels[200:]], merged):
        top1 = model.evaluate(rows[200:], names, rename=renames)['class/top1']
        assert top1 == pytest.approx(100 * accuracy_score(merged, best), abs=1.5)
    with pytest.raises(HclError, match="has the class 'podle'"):
        Classifier(rename={'podle': 'hound'}).fit(rows, np.array(PATHS)[labels])


def test_an_arff_header_gives_the_whole_hierarchy_also_where_only_test_rows_use_it(write):
    header = '@relation a\n@attribute x numeric\n@attribute class hierarchical 01,01/02,01/02/01,02\n@data\n'
    train = write('train.arff', header + ''.join(f'{row},{"01/02" if row < 10 else "02"}\n' for row in range(20)))
    model = Classifier(preset='fast').fit(train, test=write('test.arff', header + '0.5,01/02/01\n15.5,02\n'))
    assert model.classes_ == ['01', '01/02', '01/02/01', '02'] and model.result_.test['ranking/no_ap'] == 0
