"""Files that earlier releases stored. The samples are never rewritten; a new version adds its own."""

import gzip
import json
import shutil

import numpy as np
import pandas
import pytest
import torch
from onnxruntime import InferenceSession

from hcl_mm import Classifier, HclError
from hcl_mm.apis import Inferencer, score, train
from hcl_mm.datasets import NpzDataset
from hcl_mm.difficulty import DifficultyWeights, FeatureCache
from hcl_mm.io.stored import VERSIONS
from hcl_mm.leaderboard.records import read_record
from hcl_mm.leaderboard.report import read_summary, write_report
from hcl_mm.samples.holdout import held_out_part
from hcl_mm.samples.sample_list import read_sample_list
from tests.photos import PATHS, clusters
from tests.plain import TREE
from tests.runs import ROOT, feature_config, image_folders

pytestmark = pytest.mark.plugin
SAMPLES = ROOT / 'tests/samples'
IMAGE = SAMPLES / 'feature-cache-v1/image.png'
ANSWERS = ['animal', 'animal', None, None, None, None, None, 'bulldog']


def test_each_version_of_each_format_has_a_sample():
    for kind, newest in VERSIONS.items():
        assert all(list(SAMPLES.glob(f'{kind}-v{version}*')) for version in range(1, newest + 1)), kind


def test_checkpoint_1_predicts_what_it_did_and_resumes(tmp_path):
    inferencer, rows = (
        Inferencer(SAMPLES / 'checkpoint-v1.pth', 'cpu'),
        np.load(SAMPLES / 'features-v1.npz')['features'],
    )
    assert inferencer.space.hierarchy == TREE
    np.testing.assert_allclose(
        next(inferencer.scores(rows))[1], np.load(SAMPLES / 'predictions-v1.npz')['scores'], atol=1e-6
    )
    options = {'resume': True, 'load_from': str(SAMPLES / 'checkpoint-v1.pth'), 'train_cfg.max_epochs': 3}
    train(feature_config(tmp_path), options)
    before, after = (
        torch.load(path)['meta']['hcl_mm'] for path in (SAMPLES / 'checkpoint-v1.pth', tmp_path / 'run/epoch_3.pth')
    )
    assert (
        after['curriculum']['threshold'] == before['curriculum']['threshold']
        and after['difficulty'] == before['difficulty']
    )


def test_checkpoint_2_and_export_1_give_the_calibrated_answers():
    rows = np.load(SAMPLES / 'features-v1.npz')['features'].astype(np.float32)
    inferencer, model = Inferencer(SAMPLES / 'checkpoint-v2.pth'), InferenceSession(SAMPLES / 'export-v1.onnx')
    about, (scores, answers) = (
        json.loads(model.get_modelmeta().custom_metadata_map['hcl_mm']),
        model.run(None, {'rows': rows}),
    )
    assert inferencer.calibration['accuracy'] == about['calibration']['accuracy'] == 0.7
    np.testing.assert_allclose(next(inferencer.scores(rows))[1][:, TREE.leaves], scores[:, TREE.leaves], atol=1e-5)
    assert [labels[0].label if labels else None for _, labels in inferencer(rows)] == ANSWERS
    assert [[*about['names'], None][node] for node in answers] == ANSWERS


def test_checkpoint_3_answers_photos_by_itself(tmp_path, write):
    model = Classifier.load(write('m.pth', gzip.decompress((SAMPLES / 'checkpoint-v3.pth.gz').read_bytes())), 'cpu')
    answers = model.predict(image_folders(tmp_path / 'new', PATHS, 1))
    assert answers['label'].tolist() == sorted(PATHS) and model.calibration_['accuracy'] == 0.9
    probs = model.predict_proba(IMAGE)
    np.testing.assert_allclose(probs, [[0.0633, 0.9321, 0, 0.0046]], atol=0.003)


def test_checkpoint_4_in_8_bits_answers_a_visit_of_boxes(write):
    model = Classifier.load(write('m.pth', gzip.decompress((SAMPLES / 'checkpoint-v4.pth.gz').read_bytes())), 'cpu')
    boxes = pandas.DataFrame(dict(input=str(IMAGE), left=[0, 4], top=0, width=4, height=4, visit='a'))
    assert model.predict(boxes)[['visit', 'path', 'individuals']].values.tolist() == [['a', 'animal > dog > poodle', 2]]
    np.testing.assert_allclose(model.predict_proba(boxes), [[0.001, 0.936, 0.002, 0.061]] * 2, atol=0.05)
    assert model.calibration_['accuracy'] == 0.8 and model.model.encoder.is_int8


def test_checkpoint_4_of_two_networks(tmp_path, write):
    model = Classifier.load(write('m.pth', gzip.decompress((SAMPLES / 'checkpoint-v4-blend.pth.gz').read_bytes())))
    assert model.predict(image_folders(tmp_path / 'new', PATHS, 1))['label'].tolist() == sorted(PATHS)
    np.testing.assert_allclose(model.predict_proba(IMAGE), [[0.0763, 0.9237, 0, 0]], atol=0.003)


def test_checkpoint_3_starts_a_refit(tmp_path, write):
    earlier = write('m.pth', gzip.decompress((SAMPLES / 'checkpoint-v3.pth.gz').read_bytes()))
    model = Classifier(preset='fast').fit(image_folders(tmp_path / 'new', PATHS, 30), previous=earlier)
    assert model.model.encoder.key == Classifier.load(earlier).model.encoder.key
    assert model.calibration_['accuracy'] == 0.9


def test_export_2_answers_and_flags():
    model = InferenceSession(SAMPLES / 'export-v2.onnx')
    names = [*json.loads(model.get_modelmeta().custom_metadata_map['hcl_mm'])['names'], None]
    rows = np.float32([*clusters(6, 1, width=6)[0], [0, 0, 0, 0, 9, 9]])
    answers, unfamiliar = model.run(['answer', 'unfamiliar'], {'rows': rows})
    assert [names[node] for node in answers] == ['bulldog', 'poodle', 'cat', 'car', 'animal', 'car', None]
    assert unfamiliar.tolist() == [False] * 6 + [True]


def test_holdout_1_keeps_its_sides(tmp_path):
    file = shutil.copy(SAMPLES / 'holdout-v1.json', tmp_path)
    samples = NpzDataset(SAMPLES / 'features-v1.npz').data
    assert list(held_out_part(samples, 'val', 0.3, 0, file).ids) == ['3', '4', '6']
    assert (tmp_path / 'holdout-v1.json').read_bytes() == (SAMPLES / 'holdout-v1.json').read_bytes()


@pytest.mark.parametrize(('version', 'box'), [(1, None), (2, (4, 2, 30, 40))])
def test_samples(version, box):
    samples = read_sample_list(SAMPLES / f'samples-v{version}.json')
    assert samples.items[4].box == box
    assert set(samples.hierarchy.names) == set(TREE.names)
    assert samples.groups == list('aabbc') and samples.files[4] == '/photos/4.png'
    np.testing.assert_equal(samples.targets(np.array([0, 4])), [[0, 0, 1, 0], [np.nan, np.nan, 0, 0]])


def test_features_1_and_predictions_1():
    data = NpzDataset(SAMPLES / 'features-v1.npz').data
    assert data.hierarchy == TREE and data.features.shape == (8, 6) and data.labels.sum() == 20
    assert score(SAMPLES / 'predictions-v1.npz', SAMPLES / 'predictions-v1.npz').metrics['hier/no_label'] == 0


def test_difficulty_weights_1():
    weights = DifficultyWeights.from_file(SAMPLES / 'difficulty-weights-v1.json')
    assert weights.values('samples', ['animal', 'car']).tolist() == [48, 16] and weights.values(
        'weight'
    ).mean() == pytest.approx(1)


@pytest.mark.parametrize('version', [1, 2])
def test_a_feature_cache_is_read_without_extracting(tmp_path, monkeypatch, version):
    folder = shutil.copytree(SAMPLES / f'feature-cache-v{version}', tmp_path / 'cache')
    monkeypatch.delattr(FeatureCache, 'build')
    rows = next(FeatureCache('test_resnet', 32, 'random', folder=folder).read([str(folder / 'image.png')]))
    assert rows.shape == (1, 96) and rows.any()


def test_leaderboard_1(tmp_path):
    record, summary = (
        read_record(SAMPLES / 'leaderboard-run-v1.json'),
        read_summary(SAMPLES / 'leaderboard-summary-v1.json'),
    )
    assert summary['rows'][0]['metrics']['hier/mrr']['values']['0'] == record['metrics']['hier/mrr']
    assert 'hier/mrr' in write_report(summary, tmp_path).read_text()


@pytest.mark.parametrize(
    ('kind', 'reader'),
    [
        ('difficulty-weights', DifficultyWeights.from_file),
        ('leaderboard-run', read_record),
        ('leaderboard-summary', read_summary),
    ],
)
def test_a_newer_version_is_refused_by_name(write, kind, reader):
    newer = json.loads((SAMPLES / f'{kind}-v1.json').read_text()) | {'version': 99}
    with pytest.raises(HclError, match=f'a.json: is hcl_mm/{kind} version 99'):
        reader(write('a.json', json.dumps(newer)))


def test_a_newer_checkpoint_is_refused_by_name(tmp_path):
    checkpoint = torch.load(SAMPLES / 'checkpoint-v1.pth')
    checkpoint['meta']['hcl_mm']['version'] = 99
    torch.save(checkpoint, tmp_path / 'a.pth')
    with pytest.raises(HclError, match='a.pth: is hcl_mm/checkpoint version 99'):
        Inferencer(tmp_path / 'a.pth')
