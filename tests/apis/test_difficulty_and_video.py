import json

import numpy as np
import pytest
import torch
from mmengine.dataset import default_collate
from torch.testing import assert_close

from hcl_mm import HclError, HclWarning
from hcl_mm.apis import Inferencer, train
from hcl_mm.datasets import ImageFolderDataset, LoadRandomFrame, VideoKeyframeDataset
from hcl_mm.engine import CurriculumHook, seeding
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, run_training
from hcl_mm.formats.scores import read_scores
from hcl_mm.io.images import read_image, swap_red_and_blue
from hcl_mm.models import Binding, HierarchicalClsHead
from hcl_mm.models.loss import build_module
from tests.clips import frame_numbers, numbered_frames, write_clip, write_sound
from tests.plain import TREE, TREE_CSV
from tests.runs import HCL, LEAVES, ROOT, feature_config, image_folders, load, script, two_ranks

pytestmark = [pytest.mark.usefixtures('own_folder'), pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')]
EXTRACTOR = dict(model='resnet10t', size=32, weights='random', frames=2)
NETWORK = ['--model', 'resnet10t', '--size', 32, '--weights', 'random']
FACTORS = ['frequency', 'visual', 'cooccurrence']
NO_WORKERS = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val', 'test')} | {'log_level': 'WARNING'}


def test_from_images_to_weights_training_and_the_report(tmp_path, write, cli):
    names = ['<b>a&b', 'boat', 'wave', 'ruin', '$x^$']
    rows = ''.join(f'{n}-{i},{names[n]}{"|boat" * (i == 0)}\n' for n in range(5) for i in range(4))
    for split in ('train', 'val'):
        image_folders(tmp_path / split, list('abcde'), 4)
        write(f'{split}/t.csv', f'id,labels\n{rows}')
    splits = ['--train', 'train/t.csv', '--val', 'val/t.csv', '--no-scenes']
    cli('init', *splits, '--weights', 'none', '--size', 32, '--epochs', 1, '-o', 'c.py')
    measured = cli('difficulty', 'c.py', '-o', 'w.json', '--factors', *FACTORS, *NETWORK, '--json')
    assert {record['name']: record['samples'] for record in measured['classes']} == dict(zip(names, [4, 8, 4, 4, 4]))
    assert 'hcl-mm prepare concreteness' in cli('difficulty', 'c.py', '-o', 'x.json', '--factors', 'semantic', status=2)

    head = dict(_delete_=True, type='MultiLabelLinearClsHead', in_channels=512, num_classes=5)
    train(
        'c.py',
        NO_WORKERS | {'model.head': head | {'loss': dict(type='hcl_mm.DifficultyWeightedLoss', weights='w.json')}},
    )
    assert load('work_dirs/c/epoch_1.pth')['meta']['hcl_mm']['difficulty'] == measured
    results = ['--results', 'work_dirs/c/per_class.csv', '--predict-from', 'w.json', 'work_dirs/c/per_class.csv']
    statistics = cli('difficulty-report', 'w.json', *results, '-o', 'report', '--json')
    assert statistics['fit']['classes'] == 5 and set(statistics['predicted_ap']) == set(names)
    page = (tmp_path / 'report/index.html').read_text()
    assert (
        '&lt;b&gt;a&amp;b' in page
        and '<b>a&b' not in page
        and 'http' not in page.replace('base64', '').split('data:')[0]
    )
    assert {path.name for path in (tmp_path / 'report').glob('*.png')} == {
        'frequencies.png',
        'factors.png',
        'boxes.png',
    }

    done = cli('features', 'c.py', *NETWORK, '-o', 'features', '--json')
    cli('init', '--train', done['train']['file'], '-o', 'f.py')
    assert load_config('f.py').model.head.num_classes == 5


def test_features_from_an_mmpretrain_backbone_on_two_ranks(tmp_path, cli):
    image_folders(tmp_path / 'photos', LEAVES, 20)
    cli('init', '--train', 'photos', '--weights', 'none', '--size', 32, '-o', 'c.py')
    cfg = load_config('c.py')
    model = build_module(cfg.model | {'data_preprocessor': cfg.data_preprocessor}).eval()
    torch.save({'state_dict': model.state_dict()}, 'model.pth')
    script(*two_ranks(), 'features', 'c.py', '--model', 'c.py', '--weights', 'model.pth', '--size', 32, '-o', 'out')
    exported = np.load('out/train.npz')
    images = torch.stack(
        [torch.from_numpy(swap_red_and_blue(read_image(f'photos/{name}'))).permute(2, 0, 1) for name in exported['ids']]
    )
    expected = model.extract_feat(model.data_preprocessor({'inputs': images})['inputs'])[-1]
    assert_close(torch.from_numpy(exported['features']), expected, atol=1e-4, rtol=1e-4)


def test_mixed_single_labels_add_up_in_the_ancestors_of_a_node_head(tmp_path):
    dataset = ImageFolderDataset(str(image_folders(tmp_path / 'photos', ['cat', 'poodle'], 1)))
    head, seen = HierarchicalClsHead(7, 1), []
    head.bind(Binding(TREE.names, 'sigmoid', TREE, dataset, dataset.CLASSES))
    head.loss_module.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[1]))
    head.loss((torch.zeros(1, 1),), torch.tensor([[0.75, 0.25]]))
    assert seen[0].tolist() == [[1, 0.25, 0, 0.25, 0.75, 0, 0]]


def test_the_curriculum_by_difficulty_goes_from_easy_to_hard_without_a_hierarchy(tmp_path):
    hooks = [
        dict(type='hcl_mm.DifficultyHook', factors=['frequency']),
        dict(type='hcl_mm.CurriculumHook', order='difficulty', share=0.25, release=0.8, handover=None),
    ]
    options = {f'{split}_dataloader.dataset.hierarchy': None for split in ('train', 'val')}
    options |= {'model.head.num_classes': 4, 'model.head.loss': HCL | {'constraint': False}}
    config = feature_config(tmp_path, custom_hooks=hooks, val_evaluator=dict(type='hcl_mm.RankingMetric'))
    np.savez('train.npz', features=np.random.rand(64, 6), labels=np.repeat(LEAVES, [4, 32, 8, 20]))
    runner = build_runner(load_config(config, options), 'train_dataloader')
    run_training(runner)
    hook = next(hook for hook in runner.hooks if isinstance(hook, CurriculumHook))
    waited = dict(zip(hook.binding.classes, sum(~selected for _, selected, _ in hook.history).tolist()))
    assert 0 == waited['poodle'] < waited['car'] < waited['cat'] < waited['bulldog'] < 16


def test_views_are_averaged_before_labels_are_decided_a_few_at_a_time():
    head = dict(type='MultiLabelLinearClsHead', in_channels=512, num_classes=6)
    config = dict(
        type='ImageClassifier',
        backbone=dict(type='ResNet', depth=18),
        neck=dict(type='GlobalAveragePooling'),
        head=head,
    )
    single = build_module(config).eval()
    model = build_module(dict(type='hcl_mm.MultiViewClassifier', classifier=config, max_views=4)).eval()
    model.load_state_dict(single.state_dict())
    assert model.state_dict().keys() == single.state_dict().keys()
    sizes, views = [], torch.randint(0, 255, (2, 5, 32, 32, 3), dtype=torch.uint8)
    model.classifier.backbone.register_forward_hook(lambda module, inputs, output: sizes.append(len(inputs[0])))
    with torch.no_grad():
        for sample, sample_views in zip(model.test_step({'inputs': views}), views):
            mean = torch.stack(
                [view.pred_score for view in single.test_step({'inputs': sample_views.permute(0, 3, 1, 2)})]
            ).mean(0)
            assert_close(sample.pred_score, mean)
            assert sample.pred_label.tolist() == (mean >= 0.5).nonzero()[:, 0].tolist()
    assert sizes == [4, 4, 2]


@pytest.fixture
def clips(tmp_path, write):
    """Nine clips, each of whose halves shows one class's colour."""
    (tmp_path / 'clips').mkdir()
    colours, rows = np.eye(4, 3) * 200 + 20, []
    for index in range(9):
        pair = [index % 4, (index + 1 + index // 4) % 4]
        write_clip(
            tmp_path / f'clips/{index}.mp4',
            np.broadcast_to(colours[np.repeat(pair, 6), None, None], (12, 40, 48, 3)).astype(np.uint8) + index,
        )
        rows.append(f'{index},{"|".join(LEAVES[leaf] for leaf in pair)}\n')
    write('tree.csv', TREE_CSV)
    return write('clips/labels.csv', 'id,labels\n' + ''.join(rows))


ALL_CLIPS = dict(split=None, holdout=None)


def test_the_video_pipeline_on_two_ranks_with_hcl_and_weights(clips, tmp_path, write, cli):
    small = ['--weights', 'none', '--size', 32, '--epochs', 1, '--hcl']
    assert (
        cli('init', '--train', clips, '--hierarchy', 'tree.csv', *small, '-o', 'base.py', '--json')['kind'] == 'clips'
    )
    write('c.py', f"""_base_ = 'base.py'
model = dict(classifier=dict(head=dict(loss=dict(base_loss=dict(type='hcl_mm.DifficultyWeightedLoss')))))
custom_hooks = [*_base_.custom_hooks, dict(type='hcl_mm.DifficultyHook', factors={FACTORS}, extractor={EXTRACTOR})]
train_dataloader = val_dataloader = test_dataloader = dict(dataset={ALL_CLIPS})
score_training_data = True
""")  # fmt: skip
    assert cli('keyframes', 'c.py', '--json')['clips'] == 9
    done = script(
        ROOT / 'tools/dist_train.sh',
        'c.py',
        2,
        '--cfg-options',
        'train_dataloader.num_workers=1',
        'val_dataloader.num_workers=0',
    )
    assert (done.stdout + done.stderr).count('Class difficulty was measured') <= 1
    two_ranks = json.loads((tmp_path / 'work_dirs/c/metrics.json').read_text())
    one_rank = cli(
        'test',
        'c.py',
        'work_dirs/c/epoch_1.pth',
        '--json',
        '--out',
        'scores.npz',
        '--cfg-options',
        'test_dataloader.num_workers=0',
    )
    assert two_ranks.pop('split') == 'val' and one_rank == pytest.approx(two_ranks)  # of nine clips
    scores = torch.cat([probs for _, probs in Inferencer('work_dirs/c/epoch_1.pth').scores(['clips'])])
    assert_close(scores, torch.from_numpy(read_scores('scores.npz').values))
    assert len(cli('predict', 'work_dirs/c/epoch_1.pth', 'clips/0.mp4', '--draw', 'drawn', '--json')) == 1


def test_bad_clips_are_named_and_are_skipped_in_training_alone(clips, tmp_path, write, cli):
    cli('init', '--train', clips, '--weights', 'none', '--size', 32, '--epochs', 1, '-o', 'base.py')
    write(
        'c.py', f"_base_ = 'base.py'\ntrain_dataloader = val_dataloader = test_dataloader = dict(dataset={ALL_CLIPS})"
    )
    (tmp_path / 'clips/1.mp4').write_bytes(b'')
    (tmp_path / 'clips/2.mp4').write_bytes((tmp_path / 'clips/2.mp4').read_bytes()[:600])
    write_sound(tmp_path / 'clips/3.mp4')
    with pytest.raises(HclError, match=r'clips/[123]\.mp4'):
        train('c.py', NO_WORKERS)
    skipping = NO_WORKERS | {'train_dataloader.dataset.skip_bad': True, 'score_training_data': True}
    with pytest.raises(HclError, match=r'clips/1\.mp4'):
        train('c.py', skipping)  # in validation
    with pytest.raises(HclError, match='never drops a clip'):
        train('c.py', skipping | {'val_dataloader.dataset.skip_bad': True})
    (tmp_path / 'clips/4.mp4').unlink()
    with pytest.raises(HclError, match="line 6: there is no file for '4'"):
        VideoKeyframeDataset(ann_file=str(clips))
    with pytest.warns(HclWarning, match='Skipped clip 4'):
        dataset = VideoKeyframeDataset(ann_file=str(clips), skip_bad=True, pipeline=[LoadRandomFrame()])
    (tmp_path / 'clips/0.mp4').write_bytes(b'')
    assert dataset[0]['img_path'].endswith('5.mp4') and (len(dataset), dataset.skipped) == (5, 5)
    assert len(cli('keyframes', 'c.py', '--json', status=1)['bad']) == 5


def test_a_frozen_config_has_its_clips_checked_and_takes_another_network_for_difficulty(clips, tmp_path, write, cli):
    inner = dict(type='hcl_mm.VideoKeyframeDataset', ann_file=str(clips))
    dataset = dict(type='hcl_mm.CachedFeatureDataset', extractor=EXTRACTOR, dataset=inner)
    model = f"_base_ = '{ROOT}/configs/_base_/models/linear.py'"
    write('c.py', f'{model}\ntrain_dataloader = dict(dataset={dataset})')
    assert cli('keyframes', 'c.py', '--json') == {'clips': 9, 'bad': {}, 'caches': []}
    cli('difficulty', 'c.py', '-o', 'w.json', '--factors', 'visual', '--size', 40)
    assert [path.name.split('-')[1] for path in (tmp_path / 'data/cache').glob('*/')] == ['40']
    (tmp_path / 'clips/1.mp4').write_bytes(b'')
    assert [name[-5:] for name in cli('keyframes', 'c.py', '--json', status=1)['bad']] == ['1.mp4']


def test_the_layouts_of_labels(tmp_path, write):
    image_folders(tmp_path / 'frames', ['run/a', 'walk/b c'], 2)
    layouts = [
        dict(layout='frame_folders'),
        dict(ann_file=str(write('a.txt', 'run/a 0\nwalk/b c 1\n'))),
        dict(ann_file=str(write('b.txt', 'run/a 2 0\nwalk/b c 2 1\n')), layout='frame_list'),
        dict(ann_file=str(write('c.txt', 'run/a\nwalk/b c\n')), matrix=str(write('m.txt', '1 0\n0 1\n'))),
    ]
    for layout in layouts:
        dataset = VideoKeyframeDataset('frames', classes=['run', 'walk'], pipeline=[LoadRandomFrame()], **layout)
        assert [dataset.get_cat_ids(index) for index in (0, 1)] == [[0], [1]] and dataset[1]['img'].shape == (32, 32, 3)


def test_random_frames_differ_by_epoch_worker_and_rank_and_repeat_under_a_seed(tmp_path, write):
    write_clip(tmp_path / 'a.mp4', numbered_frames(32))
    dataset = VideoKeyframeDataset(ann_file=str(write('a.txt', 'a.mp4 0\n')), pipeline=[LoadRandomFrame()])
    loader = torch.utils.data.DataLoader(
        dataset, 6, sampler=[0] * 12, num_workers=2, persistent_workers=True, collate_fn=default_collate
    )

    def frames(epoch, rank):
        seeding.reseed_workers(loader, 0, epoch, rank)
        return [tuple(frame_numbers(batch['img'].numpy())) for batch in loader]

    first = frames(0, 0)
    assert len({*first, *frames(1, 0), *frames(0, 1)}) == 6 and frames(0, 0) == first
