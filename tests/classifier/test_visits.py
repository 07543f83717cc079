"""Boxes from a detector, empty photos, and one answer for a visit."""

import numpy as np
import pandas
import pytest
import torch

from hcl_mm import HclError, HclWarning
from hcl_mm.classifier.pooling import pool_visits
from hcl_mm.io.boxes import Box
from hcl_mm.samples import Item, SampleTable
from tests.laws.worlds import World, detector_file
from tests.photos import blocks, tiny, write_photo

pytestmark = pytest.mark.usefixtures('own_folder')


def pooled(probs, photos=None, exclusive=True):
    """Of one visit."""
    items = [Item(f'{photo}.jpg', Box(row, 0, 1, 1)) for row, photo in enumerate(photos or range(len(probs)))]
    table = SampleTable.unlabelled('a', list(map(str, items)), items=items, visits=['v'] * len(items))
    return pool_visits(table, torch.tensor(probs), None, exclusive).probs.numpy()


def test_a_visit_is_the_mean_of_its_frames_unless_it_surely_shows_two_classes():
    fox, badger, unsure = [0.95, 0.04, 0.01], [0.03, 0.92, 0.05], [0.3, 0.5, 0.2]
    np.testing.assert_allclose(pooled([fox, fox, badger, unsure]), [np.mean([fox, fox, badger, unsure], 0)], 1e-6)
    two = [np.mean([fox, fox], 0), np.mean([badger, badger, unsure], 0)]
    np.testing.assert_allclose(pooled([fox, badger, fox, badger, unsure]), two, 1e-6)
    np.testing.assert_allclose(pooled([fox, badger], photos='aa'), [fox, badger], 1e-6)
    assert len(pooled([fox, fox, [0.002, 0.995, 0.003]])) == 2
    np.testing.assert_allclose(pooled([fox, badger], exclusive=False), [np.max([fox, badger], 0)], 1e-6)


def test_visits_are_scored_and_never_split(own_folder):
    world = World(own_folder, 'one label', 1, scenes=(40, 12), has_blanks=False)
    frame = world.frame()
    model = tiny(per='visit', scenes=False).fit(frame)
    result = model.result_
    assert result.held_out == '40 cross-validated visits' and result.scenes == 40
    test = world.frame('test')
    means = model.predict_proba(test).pow(model.model.rule.temperature)  # undoes the temperature
    means = means.div(means.sum(axis=1), axis=0).groupby(test['visit']).mean()
    answers = model.predict(test, topk=1).set_index('visit')
    assert answers['label'].to_dict() == means.idxmax(axis=1).to_dict()
    assert answers['samples'].to_dict() == test['visit'].value_counts().to_dict()
    assert result.test['class/top1'] == pytest.approx(100 * (answers['label'] == answers['given_label']).mean())
    with pytest.raises(HclError, match="no column 'visit'.*scene for bursts"):
        model.predict('photos/test')
    assert len(model.predict('photos/test', per='scene')) == 12
    with pytest.warns(HclWarning, match='promised for visits by visit, and not for single samples'):
        assert len(model.calibrate(accuracy=0.8).predict('photos/test', per='none')) == len(test)


def test_a_detectors_boxes_get_their_photos_labels_and_empty_is_an_answer(own_folder):
    world = World(own_folder, 'boxes', 0)
    others = {
        write_photo(own_folder / f'{name}.png', blocks(world.random, 64)[:32]): name
        for name in ('empty', 'person', 'failed', 'unseen')
    }
    empty, person, failed, unseen = others
    entries = {
        empty: {'detections': [dict(category='1', conf=0.1, bbox=[0, 0, 1, 1])]},
        person: {'detections': [dict(category='2', conf=0.8, bbox=[0, 0, 0.5, 1])]},
        failed: {'failure': 'image access failure'},
    }
    boxes = detector_file('detector.json', world.samples, entries)
    photos = world.frame('train').groupby('input')['label'].agg('|'.join).reset_index()
    extra = pandas.DataFrame({'input': list(others), 'label': 'cat'})
    model = tiny(boxes=boxes).fit(pandas.concat([photos, extra]))
    assert (
        model.model.rule.exclusive
        and model.result_.samples == len(world.of('train'))
        and len(model.result_.unused) == 4
    )
    pairs = photos['label'].str.contains('|', regex=False).sum()
    assert model.result_.held_out.startswith(f'{len(photos) - pairs} ')  # the others' boxes are each one of two classes

    answers = model.predict([*others, world.of('test')[0].file]).set_index('input')
    assert answers['empty'].tolist()[:5] == [True, False, False, False, False]
    assert answers['error'].notna().tolist()[:5] == [False, False, True, True, False]
    assert answers.loc[person, ['label', 'score', 'width']].tolist() == ['person', 0.8, 32]
    assert answers.loc[empty, ['label', 'left']].isna().all()
    visits = model.predict(extra.assign(visit=['a', 'b', 'c', 'a']), per='visit').set_index('visit')
    assert not visits['empty'].any() and visits['error'].notna().tolist() == [True, False, True]

    loaded = model.save('m.pth').load('m.pth')
    with pytest.raises(HclError, match='was fitted on boxes.*--no-crops'):
        loaded.predict('photos/test')
    assert 'left' not in loaded.predict(empty, crops=False)
