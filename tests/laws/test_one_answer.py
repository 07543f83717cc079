"""Law 5: there is one answer."""

import json
import pickle

import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from sklearn.metrics import accuracy_score, average_precision_score

from hcl_mm import Classifier, apis
from tests.laws.worlds import BOX, TASKS, World
from tests.photos import tiny

pytestmark = pytest.mark.usefixtures('own_folder')
CASES = [(task, None) for task in TASKS] + [('one label', 'visit'), ('boxes', 'visit')]


def answers_in(frame):
    return list(zip(frame['label'].fillna(''), frame['unfamiliar'], frame['score'].astype(float).fillna(0).round(3)))


@pytest.mark.parametrize(('seed', 'case'), enumerate(CASES))
def test_every_route_gives_the_same_answer(own_folder, cli, seed, case):
    task, per = case
    world = World(own_folder, task, seed, scenes=(32, 16))
    goal = {} if task == 'tags' else dict(accuracy=0.8)
    model = tiny(hierarchy=world.taxonomy, per=per, scenes=False).fit(world.frame(), **goal).save('m.pth')
    new = world.frame('test')
    new.to_csv('new.csv', index=False)
    expected = model.predict(new)

    for other in (Classifier.load('m.pth'), pickle.loads(pickle.dumps(model))):
        assert answers_in(other.predict(new)) == answers_in(expected)
    cli('predict', 'm.pth', 'new.csv', '-o', 'answers.csv', '--batch-size', 3)
    written = pandas.read_csv('answers.csv')
    assert answers_in(written) == answers_in(expected) and list(written['visit']) == list(expected['visit'])
    if per is None:
        stream = list(apis.Inferencer('m.pth', batch_size=1)(new))
        assert [label.label for _, labels in stream for label in labels] == list(expected['label'].dropna())
        assert [labels.unfamiliar for _, labels in stream] == list(
            expected.groupby(level=0, sort=False)['unfamiliar'].any()
        )

    metrics = model.evaluate(new)
    report = cli('report', 'm.pth', 'new.csv', '-o', 'r.html', '--json')
    assert metrics == pytest.approx(model.result_.test) and 'leak/samples' not in metrics
    if task == 'tags':
        probs = model.predict_proba(new)
        truth = [[name in _ancestors(model, cell) for name in probs] for cell in new['label']]
        assert metrics['ranking/map'] == pytest.approx(100 * average_precision_score(truth, probs))
    else:
        assert report['figures']['leaf_accuracy'] == pytest.approx(metrics['class/top1'])
        assert report['samples'] == len(expected)
    if task != 'tags' and per is None:
        new['answer'] = model.predict(new, topk=1)['label']
        assert metrics['class/top1'] == pytest.approx(100 * accuracy_score(new['label'], new['answer']))

    counts = {row['label']: row['answered'] for row in cli('count', 'm.pth', 'new.csv', '--json')['counts']}
    given = expected[~expected['guess'] & ~expected['unfamiliar']]['label'].value_counts()
    assert all(counts[name] == given.get(name, 0) for name in ('bulldog', 'poodle', 'cat', 'car'))


def _ancestors(model, cell):
    tree = model.hierarchy_
    return {tree.names[node] for node in tree.closure[tree.indices(cell.split('|'))].indices}


def test_an_export_gives_it_too_for_a_box_that_is_cut_as_it_states(own_folder):
    world = World(own_folder, 'boxes', 0, scenes=(32, 16))
    model = tiny(hierarchy=world.taxonomy).fit(world.frame('train'), accuracy=0.8)
    model.export('m.pt2')
    about = {'hcl_mm': ''}
    exported = torch.export.load('m.pt2', extra_files=about).module()
    metadata = json.loads(about['hcl_mm'])
    assert any('left, top, width and height' in line for line in metadata['input']['decoding'])
    new = world.frame('test')
    cuts = [
        np.asarray(Image.open(file))[top : top + height, left : left + width]
        for file, left, top, width, height in new[['input', *BOX]].to_numpy()
    ]
    _, answers, unfamiliar = exported(torch.from_numpy(np.stack(cuts)))
    expected = model.predict(new)
    assert [[*metadata['names'], ''][node] for node in answers] == list(expected['label'].fillna(''))
    assert unfamiliar.tolist() == list(expected['unfamiliar'])
