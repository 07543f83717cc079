"""From data in any form to a saved model, its answers and its export."""

import json
import shutil
import sys

import numpy as np
import pandas
import pytest
import timm
import torch
from onnxruntime import InferenceSession
from PIL import Image
from safetensors.torch import save_file
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from hcl_mm import Classifier, HclError, Hierarchy
from hcl_mm.apis import Inferencer, train
from hcl_mm.encoders.resizing import Resize
from hcl_mm.heads.gaussian import fit_gaussian
from hcl_mm.heads.logistic import fit_softmax
from tests.clips import write_clip
from tests.photos import PATHS, TINY_FLAGS, blocks, clusters, read_table, tiny, write_photo, write_table
from tests.runs import LEAVES, feature_config, image_folders, load, script

pytestmark = pytest.mark.usefixtures('own_folder')
NAMES = np.array(PATHS)


@pytest.fixture
def photos(own_folder):
    for split, count in (('train', 14), ('test', 3)):
        image_folders(own_folder / split, PATHS, count)
    return own_folder


def test_the_solved_heads_equal_scikit_learns():
    rows, labels = clusters(200, spread=1.5)
    features, possible = torch.from_numpy(rows), torch.eye(4)[labels] > 0
    (gaussian,) = fit_gaussian(features, possible, torch.arange(200), slice(None), [1e-6])
    expected = LinearDiscriminantAnalysis(solver='lsqr').fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose((features @ gaussian.weight.T + gaussian.bias).softmax(1), expected, atol=1e-3)
    softmax = fit_softmax(features / 3, possible, [0.1, 0.1])[-1]
    with_constant = np.c_[rows / 3, np.full(200, 0.1)]
    expected = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(with_constant, labels)
    probs = (features / 3 @ softmax.weight.T + softmax.bias).softmax(1)
    np.testing.assert_allclose(probs, expected.predict_proba(with_constant), atol=5e-3)


def test_every_form_of_data_and_input_gives_the_same_model(photos, capsys):
    files = sorted(map(str, photos.glob('train/**/*.png')))
    labels = [file.split('/train/')[1].rpartition('/')[0] for file in files]
    new = sorted(map(str, photos.glob('test/**/*.png')))
    model = tiny().fit('train')
    expected = model.predict_proba(new)
    assert list(expected.index) == new and sorted(expected.columns) == sorted(PATHS)
    images = [Image.open(file) for file in files]
    frame = pandas.DataFrame({'input': files, 'label': labels})
    frame.to_csv('labels.csv', index=False)
    for data in [(frame,), ('labels.csv',), (files, labels), (images, labels), (np.stack(images), np.array(labels))]:
        other = tiny().fit(*data).predict_proba(new)[expected.columns]
        assert (other.idxmax(axis=1) == expected.idxmax(axis=1)).all()
    for inputs in (
        [Image.open(file) for file in new],
        np.stack(list(map(Image.open, new))),
        pandas.DataFrame({'input': new}),
    ):
        np.testing.assert_allclose(model.predict_proba(inputs), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(model.embed(new)), expected, atol=1e-5)
    answers = model.predict('test/animal/cat', topk=1)
    assert {'input', 'label', 'path', 'score', 'unfamiliar', 'level1', 'level2'} <= set(answers)
    assert set(answers['path']) == {'animal > cat'} and model.evaluate('test')['class/top1'] == 100
    assert capsys.readouterr() == ('', '')


def test_the_command_needs_no_openmmlab_and_its_model_stands_alone(photos, cli, monkeypatch):
    torch.manual_seed(0)
    save_file(timm.create_model('test_vit', img_size=32).state_dict(), photos / 'weights.safetensors')
    arguments = ['fit', 'train', '--test', 'test', '--preset', 'fast', *TINY_FLAGS[:4], '-o', 'm.pth', '--json']
    arguments += ['--weights', photos / 'weights.safetensors']
    program = 'import sys; sys.modules.update(mmengine=None, mmcv=None, mmpretrain=None, cv2=None); '
    program += 'from hcl_mm.cli import main; '
    result = json.loads(script(sys.executable, '-c', f'{program}sys.exit(main())', *arguments).stdout)
    assert result['test']['class/top1'] == result['validation']['class/top1'] == 100 and result['seconds'] > 0
    assert 'class/top1' in result['baseline'] and 'frozen' in result['method']
    before = cli('predict', 'm.pth', 'test', '--json')
    assert str(photos).encode() not in (photos / 'm.pth').read_bytes() and load('m.pth')
    for name in ('data', 'train'):
        shutil.rmtree(name)
    (photos / 'weights.safetensors').unlink()
    monkeypatch.setenv('HF_HUB_OFFLINE', '1')
    assert cli('predict', 'm.pth', 'test', '--json') == before
    assert cli('report', 'm.pth', 'test', '-o', 'r.html', '--json')['figures']['leaf_accuracy'] == 100


def test_a_model_whose_weights_have_changed_is_refused():
    rows, labels = clusters(80)
    Classifier().fit(rows, NAMES[labels]).save('m.pth')
    content = load('m.pth')
    content['modules']['head']['layer.weight'].neg_()
    torch.save(content, 'm.pth')
    with pytest.raises(HclError, match='does not give the scores that it gave when it was saved'):
        Classifier.load('m.pth')


@pytest.mark.plugin
def test_a_frozen_checkpoint_checks_its_backbone_and_can_be_made_whole(photos, cli):
    def new_weights(seed):
        torch.manual_seed(seed)
        save_file(timm.create_model('test_resnet').state_dict(), 'w.safetensors')

    new_weights(0)
    backbone = ['--backbone', 'test_resnet', '--weights', 'w.safetensors', '--size', 32]
    cli('init', '--train', 'train', '--frozen', *backbone, '--epochs', 4, '-o', 'c.py')
    train('c.py', {'log_level': 'ERROR'})
    checkpoint = 'work_dirs/c/epoch_4.pth'
    before = Classifier.load(checkpoint).save('whole.pth').predict_proba('test')
    new_weights(1)
    assert 'was trained on other weights' in cli('predict', checkpoint, 'test', status=2)
    assert Classifier.load('whole.pth').predict_proba('test').equals(before)


def test_the_metrics_equal_scikit_learns_for_a_long_tail_and_for_tags():
    rows, labels = clusters(800, spread=1.2)
    is_kept = (labels < 2) | (np.arange(800) < 60)
    new_rows, new_labels = clusters(400, 1, spread=1.2)
    model = Classifier().fit(rows[is_kept], NAMES[labels[is_kept]])
    best = model.predict_proba(new_rows).idxmax(axis=1)
    metrics = model.evaluate(new_rows, NAMES[new_labels])
    assert metrics['class/accuracy'] == pytest.approx(100 * balanced_accuracy_score(NAMES[new_labels], best))
    assert metrics['class/accuracy'] > 62
    for convert in (np.asarray, sparse.csr_array):
        model = Classifier().fit(convert(rows), pandas.DataFrame(rows[:, :3] > 1, columns=list('abc')))
        tags = pandas.DataFrame(new_rows[:, :3] > 1, columns=list('abc'))
        expected = 100 * average_precision_score(tags, model.predict_proba(convert(new_rows)))
        assert model.evaluate(convert(new_rows), tags)['ranking/map'] == pytest.approx(expected) and expected > 90
    assert model.calibrate(precision=0.9).calibration_['measured']['precision'] >= 88


def test_coarse_labels_teach_the_leaves_below_them():
    rows, labels = clusters(1200, spread=0.8, width=40)
    names = np.array(['a/x', 'a/y', 'b/z', 'b/w'])[labels]
    mixed = [name if row < 12 else name[0] for row, name in enumerate(names)]
    new_rows, new_labels = clusters(800, 1, spread=0.8, width=40)
    few, both = (
        Classifier().fit(*data).evaluate(new_rows, names[new_labels])['class/top1']
        for data in ((rows[:12], names[:12]), (rows, mixed))
    )
    assert both > few + 5


def test_clips_are_told_apart_by_their_motion(own_folder, cli):
    random = np.random.default_rng(0)
    for split, count in (('train', 12), ('test', 4)):
        for name, speed in (('still', 0), ('moving', 3)):
            (own_folder / split / name).mkdir(parents=True)
            for number in range(count):
                picture = blocks(random).astype(np.uint8)
                frames = [np.roll(picture, speed * step, 1) for step in range(10)]
                write_clip(
                    own_folder / split / name / f'{number}.mkv',
                    frames,
                    rate=10,
                    codec='ffv1',
                    pix_fmt='bgr0',
                    b_frames=0,
                )
    model = tiny().fit('train', test='test').save('m.pth')
    assert model.result_.test['class/top1'] == 100 and 'motion' in model.result_.method
    (span,) = Inferencer('m.pth').spans('test/moving/0.mkv', 1, Inferencer('m.pth').rule(topk=1))
    assert span.labels[0].label == 'moving'
    assert cli('export', 'm.pth', '-o', 'm.pt2', '--json')['input']['shape'] == ['batch', 8, 32, 32, 3]


def test_an_export_answers_and_flags_as_predict_does_from_transparent_files_of_any_size(photos):
    image_folders(photos / 'more', PATHS, 30)
    model = tiny().fit('more', accuracy=0.9)
    model.export('m.onnx')
    random = np.random.default_rng(0)
    files = sorted(map(str, photos.glob('test/**/*.png')))
    for number, file in enumerate(files[:8]):
        image = Image.open(file).resize((40 + 7 * number, 90 - 5 * number))
        opacity = random.uniform(255 - 30 * number, 255, (image.height, image.width, 1))
        files.append(write_photo(photos / f'{number}.png', np.concatenate([image, opacity], 2)))
    session = InferenceSession('m.onnx')
    names = [*json.loads(session.get_modelmeta().custom_metadata_map['hcl_mm'])['names'], '']
    outputs = [session.run(['answer', 'unfamiliar'], {'images': np.asarray(Image.open(file))[None]}) for file in files]
    expected = model.predict(files)
    assert [names[answer[0]] for answer, _ in outputs] == expected['label'].fillna('').tolist()
    assert [bool(flag[0]) for _, flag in outputs] == expected['unfamiliar'].tolist()
    assert 0 < expected['unfamiliar'].sum() < len(files)


@pytest.mark.plugin
def test_a_heads_top_k_is_exported(own_folder, cli):
    head = dict(_delete_=True, type='MultiLabelLinearClsHead', in_channels=16, num_classes=7, topk=2)
    train(feature_config(own_folder, custom_hooks=[]), {'model.head': head | dict(loss=dict(type='hcl_mm.BCELoss'))})
    cli('predict', 'run/epoch_4.pth', 'val.npz', '-o', 'out.csv')
    cli('export', 'run/epoch_4.pth', '-o', 'm.pt2')
    _, labels = torch.export.load('m.pt2').module()(torch.from_numpy(np.load('val.npz')['features']).float())
    space = Classifier.load('run/epoch_4.pth').model.space
    exported = [space.node_names[leaf] for row in labels for leaf in space.hierarchy.leaves if row[leaf]]
    assert sorted(exported) == sorted(row['label'] for row in read_table('out.csv')) and len(exported) == 2 * 33


def test_bad_arguments_get_a_message(photos, cli):
    for flags, message in (
        (['-o', 'm.txt'], 'ends in .pth'),
        (['--preset', 'fast', '--hcl'], '--preset fast has none'),
        (['--time-limit', 0], 'minutes above 0'),
        (['--accuracy', 0.99], 'That takes at least 230'),
        (['--size', 33], 'multiples of'),
    ):
        assert message in cli('fit', 'train', *TINY_FLAGS[:2], '--weights', 'random', '-o', 'm.pth', *flags, status=2)
    assert 'nothing to fit' in cli('fit', '-o', 'm.pth', status=2)
    with pytest.raises(HclError, match='has no model yet'):
        Classifier().predict('test')
    with pytest.raises(HclError, match='Give calibrate some labelled data'):
        tiny().fit('train').save('m.pth').load('m.pth').calibrate(accuracy=0.8)


@pytest.mark.parametrize('interpolation', ['bilinear', 'bicubic'])
@pytest.mark.parametrize('crops', [False, True])
def test_the_resize_in_an_export_gives_the_bytes_of_predicts_for_every_shape(interpolation, crops):
    random = np.random.default_rng(0)
    for size, height, width in [(112, 227, 169), (32, 100, 50), (32, 4000, 20), *random.integers(8, 300, (30, 3))]:
        resize = Resize(int(size), interpolation, crops)
        pixels = random.integers(256, size=(height, width, 3), dtype=np.uint8)
        assert torch.equal(resize.traced(torch.from_numpy(pixels)), resize(pixels)), (size, height, width)


def test_predict_takes_a_table_that_lists_photos(photos, cli):
    model = tiny().fit('train').save('m.pth')
    files = sorted(photos.glob('test/**/*.png'))[:5]
    write_table('list.csv', ['site', 'file'], [['north', file.relative_to(photos)] for file in files])
    expected = model.predict(files)['label'].tolist()
    assert model.predict('list.csv')['label'].tolist() == expected
    assert [row['labels'][0]['label'] for row in cli('predict', 'm.pth', 'list.csv', '--json')] == expected
    assert 'is an input too' in cli('predict', 'm.pth', 'list.csv', '-o', 'list.csv', '--force', status=2)


def test_a_later_fit_keeps_the_taxonomy_and_the_promise():
    rows, labels = clusters(400)
    names = np.array(LEAVES)[labels]
    first = Classifier(Hierarchy.from_paths(PATHS)).fit(rows[:200], names[:200], accuracy=0.9, assurance=0.8)
    second = Classifier().fit(rows[:300], names[:300], previous=first)
    third = Classifier().fit(rows, names, previous=second)
    assert third.hierarchy_.depth == 3 and third.classes_ == first.classes_
    assert (third.calibration_['accuracy'], third.calibration_['assurance']) == (0.9, 0.8)
    assert Classifier().fit(rows, names, previous=second, accuracy=0.8).calibration_['accuracy'] == 0.8
    with pytest.raises(HclError, match=r"'wolf'.*--hierarchy gives a newer one"):
        Classifier().fit(rows, ['wolf', *names[1:]], previous=first)
