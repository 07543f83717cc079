"""The light fine-tune, the plan, and image and text models."""

import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from hcl_mm import Classifier, HclError, Hierarchy
from hcl_mm.apis import init_config, train
from hcl_mm.classifier import backbone_choice, planning, tuning
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.names import prompts_for
from hcl_mm.engine.config import load_config
from hcl_mm.errors import HclWarning
from hcl_mm.heads.judging import Lead, lead_of
from hcl_mm.leaderboard.compare import methods_for, prepare
from hcl_mm.models import LightFineTune
from hcl_mm.recipe import Recipe
from hcl_mm.samples.item import as_items
from tests.clips import write_clip
from tests.photos import PATHS, TINY, TINY_FLAGS, blocks, tiny, tiny_clip, write_photo
from tests.runs import ROOT, image_folders, load, script

pytestmark = [pytest.mark.plugin, pytest.mark.usefixtures('own_folder')]


@pytest.fixture
def photos(own_folder, monkeypatch):
    """Too few for a fine-tune to be judged on, so here it always wins."""
    for split, count in (('train', 16), ('val', 3)):
        image_folders(own_folder / split, PATHS, count)
    monkeypatch.setattr(tuning, '_LEAST_HELD_SCENES', 2)
    monkeypatch.setattr(tuning, 'lead_of', lambda *_: Lead(2, 1))
    monkeypatch.setattr(planning, 'EPOCHS', 2)
    return own_folder


def changed_blocks(encoder):
    frozen = Encoder.pretrained('test_vit', 32, 'random').state_dict()
    return sorted(
        {name.split('.')[3] for name, value in encoder.state_dict().items() if not value.cpu().equal(frozen[name])}
    )


def test_the_last_blocks_learn_from_a_config_that_stays_beside_the_model(photos, cli, monkeypatch):
    monkeypatch.setattr('hcl_mm.models.fine_tune.has_fast_bfloat16', lambda _: False)  # each rank would round its own
    result = cli('fit', 'train', '--val', 'val', *TINY_FLAGS, '-o', 'm.pth', '--json')
    assert 'fine-tuned' in result['method'] and result['validation']['class/top1'] == 100
    model = Classifier.load('m.pth')
    assert changed_blocks(model.model.encoder) == ['4', '5'] and not list(photos.glob('m.finetune/**/*.pth'))
    files = sorted(map(str, photos.glob('val/**/*.png')))
    cached = EncoderCache(model.model.encoder).features(files)
    assert_close(cached, torch.tensor(model.embed(files).to_numpy()), atol=1e-5, rtol=0)

    options = ['--cfg-options', 'train_dataloader.batch_size=4', 'randomness.seed=0', 'model.bfloat16=False']
    script(ROOT / 'tools/dist_train.sh', 'm.finetune/config.py', 2, '--work-dir', 'two', *options, cwd=photos)
    on_two_ranks = Classifier.load('two/epoch_2.pth')
    assert_close(on_two_ranks.model.encoder.state_dict(), model.model.encoder.state_dict(), atol=2e-4, rtol=0)
    assert on_two_ranks.evaluate('val')['class/top1'] == 100
    on_two_ranks.save('two.pth')
    assert cli('export', 'two.pth', '-o', 'm.pt2', '--json')['input']['steps_in_graph']
    methods = methods_for(prepare(load_config('m.finetune/config.py'), photos)[0])
    assert {'HCL', 'difficulty weights'} <= methods.keys()


def test_a_killed_fine_tune_goes_on_to_the_same_model(photos, monkeypatch):
    unbroken = tiny('standard').fit('train', val='val').model.encoder.state_dict()
    steps = []

    def train_step(self, *arguments, optim_wrapper, original=LightFineTune.train_step):
        steps.append(None)
        if len(steps) == 11:
            raise KeyboardInterrupt
        return original(self, *arguments, optim_wrapper)

    monkeypatch.setattr(LightFineTune, 'train_step', train_step)
    with pytest.raises(KeyboardInterrupt):
        tiny('standard').fit('train', val='val')
    assert_close(tiny('standard').fit('train', val='val').model.encoder.state_dict(), unbroken, atol=0, rtol=0)
    assert len(steps) == 11 + 8


def test_the_frozen_model_is_kept_unless_the_fine_tune_is_clearly_better(own_folder):
    for split, count in (('train', 10), ('val', 12)):
        image_folders(own_folder / split, PATHS, count)
    model = tiny('standard').fit('train', val='val')
    assert 'no clear gain' in model.result_.notes[0] and changed_blocks(model.model.encoder) == []
    assert 'stays frozen' in tiny('standard').fit('train').result_.notes[0]


def test_of_few_photos_more_are_held_out_so_that_a_fine_tune_is_tried_and_can_flag(photos, monkeypatch):
    monkeypatch.setattr(tuning, '_LEAST_HELD_SCENES', 20)
    model = tiny('standard').fit('train')
    held = int(model.result_.held_out.split()[0])
    assert 'fine-tuned' in model.result_.method and 20 <= held <= 0.45 * 64
    assert model.model.rule.flag.threshold > -1 and model.result_.samples == 64
    with pytest.raises(HclError, match='Fit again with accuracy=0.95'):
        model.calibrate(accuracy=0.95)
    assert tiny('standard').fit('train', accuracy=0.95).calibration_['independent_samples'] == 64


def test_a_later_fit_keeps_the_loss_unless_it_gets_a_preset(photos):
    first = tiny('standard', hcl=True).fit('train')
    assert 'Too few scenes are held out to flag' in first.result_.notes[-1]
    assert 'with HCL' in tiny(None).fit('train', previous=first).result_.method
    assert 'frozen' in tiny('fast').fit('train', previous=first).result_.method


@pytest.mark.parametrize('labels', ['leaves', 'coarse tail', 'tags'])
def test_both_papers_train_on_every_kind_of_label(photos, labels):
    files = sorted(map(str, photos.glob('train/**/*.png')))
    names = [file.split('/train/')[1].rpartition('/')[0] for file in files]
    if labels == 'coarse tail':
        names = ['animal/dog' if row in range(16, 22) else name for row, name in enumerate(names)]
        files, names = files[14:], names[14:]
    if labels == 'tags':
        names = [[name, *['vehicle/car'] * ('cat' in name)] for name in names]
    plain, with_papers = (tiny('standard', hcl=uses, difficulty=uses).fit(files, names) for uses in (False, True))
    assert 'fine-tuned with HCL and difficulty weights' in with_papers.result_.method
    assert plain.model.encoder.settings.digest != with_papers.model.encoder.settings.digest
    assert with_papers.result_.validation['ranking/map'] > 90


def test_without_room_for_tokens_it_trains_on_images_and_so_does_a_convolutional_network(photos, monkeypatch):
    monkeypatch.setattr('hcl_mm.encoders.tokens.MOST_TOKEN_BYTES', 0)
    assert changed_blocks(tiny('standard').fit('train', val='val').model.encoder) == ['4', '5']
    assert not list(photos.glob('data/cache/*tokens*'))
    assert 'fine-tuned' in tiny('standard', backbone='test_resnet').fit('train', val='val').result_.method


def test_clips_are_fine_tuned(photos):
    random = np.random.default_rng(0)
    rows = []
    for number in range(60):
        picture = blocks(random).astype(np.uint8)
        frames = [np.roll(picture, 3 * step * (number % 2), 1) for step in range(6)]
        write_clip(photos / f'{number}.mkv', frames, rate=10, codec='ffv1', pix_fmt='bgr0', b_frames=0)
        rows.append((f'{number}.mkv', ['still', 'moving'][number % 2]))
    result = tiny('standard').fit(pandas.DataFrame(rows, columns=['input', 'label'])).result_
    assert 'fine-tuned' in result.method and result.validation['class/top1'] == 100


def test_init_writes_the_light_fine_tune_for_a_transformer(photos):
    encoder = Encoder.pretrained('test_vit', 32, 'random')
    torch.save(encoder.tower.network.state_dict(), 'w.pth')
    init_config('train', 'c.py', 'val', backbone='test_vit', weights='w.pth', size=32, epochs=1)
    options = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val')}
    assert train('c.py', options | {'log_level': 'ERROR'})['class/top1'] == 100
    assert changed_blocks(Classifier.load('work_dirs/c/epoch_1.pth').model.encoder) == ['4', '5']
    assert load('work_dirs/c/epoch_1.pth')['meta']['hcl_mm']['inference']['model']['type'] == 'hcl_mm.LightFineTune'


def test_a_time_limit_gives_up_size_first_and_then_the_fine_tune(photos, monkeypatch):
    """The network is said to take a second for 160 x 160 pixels."""
    monkeypatch.setattr(planning, 'EPOCHS', 5)
    monkeypatch.setattr(planning, '_seconds_an_item', lambda encoder, views: (encoder.resize.size / 160) ** 2)
    items = as_items(sorted(photos.glob('train/**/*.png')))
    workload = planning.Workload(items, items, labelled=64, training=64)

    def plan(minutes):
        options = Recipe(backbone='test_vit', weights='random', time_limit=minutes)
        result = planning.make_plan('test_vit', Encoder.pretrained('test_vit', 160, 'random'), workload, options)
        assert minutes is None or result.seconds <= 60 * minutes
        return result.cache.encoder.resize.size, result.epochs

    sizes, epochs = zip(*map(plan, (None, 4.6, 3.8, 0.9, 0.4)))
    assert sizes == (160, 128, 128, 128, 64) and epochs == (5, 5, 3, 0, 0)
    with pytest.raises(HclError, match='Even the quickest plan'):
        plan(0.01)
    lines = []
    tiny(announce=lines.append).fit('train')
    assert 'embed 64 files' in lines[0] and 'minute' in lines[0]


def test_an_image_and_text_model_equals_open_clip_and_knows_classes_by_name(own_folder, cli):
    open_clip = pytest.importorskip('open_clip')
    reference = tiny_clip(own_folder / 'clip')
    tree = Hierarchy.from_paths(PATHS)
    file = write_photo(own_folder / 'a.png', blocks(np.random.default_rng(0), 48)[:40])
    model = Classifier(tree, backbone='clip').fit().save('names.pth')
    with torch.no_grad():
        image = reference.encode_image(
            open_clip.image_transform(32, False)(Image.open(file).crop((4, 0, 44, 40)))[None], True
        )
        prompts = [open_clip.tokenize(prompts_for(tuple(name.split('/'))), 20) for name in model.classes_]
        names = torch.stack([reference.encode_text(tokens, True).mean(0) for tokens in prompts])
        expected = (reference.logit_scale.exp() * image @ torch.nn.functional.normalize(names).T).softmax(1)
    np.testing.assert_allclose(Classifier.load('names.pth').predict_proba(file), expected, atol=1e-4)
    assert 'a kind of dog animal' in prompts_for(('animal', 'dog', 'poodle'))[0]

    image_folders(own_folder / 'train', ['bulldog', 'poodle', 'cat'], 12)
    probs = Classifier(tree, backbone='clip').fit('train').predict_proba('train/cat')
    by_name = model.predict_proba('train/cat')
    np.testing.assert_allclose(probs['car'], by_name['vehicle/car'], atol=1e-5)
    assert (probs.drop(columns='car').idxmax(axis=1) == 'cat').all()
    with pytest.raises(HclError, match='reads no text'):
        Classifier(tree, **TINY).fit()


@pytest.fixture
def large_backbones(monkeypatch):
    """Two tiny networks with random weights stand in for them."""
    monkeypatch.setattr(backbone_choice, 'LARGE_BACKBONES', ('test_resnet', 'test_vit2'))
    monkeypatch.setattr(backbone_choice, 'weights_digest', str)
    monkeypatch.setattr('hcl_mm.encoders.encoder.weights_digest', str)
    monkeypatch.setattr('hcl_mm.encoders.encoder.load_pretrained', lambda *_: None)


def test_best_blends_two_networks_that_each_see_half_of_the_truth(own_folder, large_backbones, monkeypatch):
    """Red says dog or not, and green says which one. The usual network sees only red, and the ResNet nothing."""

    def normalise(self, views, original=Encoder.normalise):
        seen = {'test_vit': [1, 0, 0], 'test_vit2': [0, 1, 0], 'test_resnet': [0, 0, 0]}[self.settings.backbone.title]
        return original(self, views * torch.tensor(seen, dtype=torch.uint8))

    monkeypatch.setattr(Encoder, 'normalise', normalise)
    monkeypatch.setattr(tuning, 'has_openmmlab', lambda: False)
    random = np.random.default_rng(0)
    for split, count in (('train', 12), ('val', 8)):
        for label, path in enumerate(PATHS):
            for number in range(count):
                colour = np.array([label // 2, label % 2, 0]) * 150
                write_photo(own_folder / split / path / f'{number}.png', colour + blocks(random) // 4)
    model = tiny('best', scenes=False).fit('train', val='val').save('m.pth')
    result = model.result_
    assert 'pip install' in result.notes[0] and 'test_vit2' in result.method and 'Both are kept' in result.notes[2]
    assert result.validation['class/top1'] == 100 > 75 > result.baseline['class/top1']
    loaded = Classifier.load('m.pth')
    assert loaded.evaluate('val')['class/top1'] == 100
    np.testing.assert_allclose(loaded.predict_proba('val'), model.predict_proba('val'), atol=1e-5)
    assert loaded.export('m.pt2')['input']['steps_in_graph']


def test_best_leaves_out_a_large_backbone_that_adds_nothing(photos, large_backbones):
    result = tiny('best').fit('train', val='val').result_
    assert result.method.startswith('test_vit at 32 px, fine-tuned') and 'left out' in result.notes[2]


def test_a_fine_tune_in_8_bits_has_one_answer_and_exports_them(photos, monkeypatch):
    model = tiny('standard', int8=True).fit('train', val='val').save('m.pth')
    assert 'in 8 bits, fine-tuned' in model.result_.method and len(list(photos.glob('data/cache/*tokens*'))) == 1
    loaded = Classifier.load('m.pth')
    cached = EncoderCache(model.model.encoder).features(list(loaded.predict('val')['input']))
    assert cached.equal(torch.tensor(loaded.embed('val').to_numpy()))
    with pytest.warns(HclWarning, match='holds the 8-bit network'):
        assert loaded.export('m.onnx')['difference'] < 1e-4
    assert (photos / 'm.onnx').stat().st_size < 700_000  # its 370,000 weights take 1.5 MB in float32


def test_a_refit_embeds_only_the_new_photos_with_the_very_8_bit_network(photos, monkeypatch):
    first = tiny(int8=True).fit('train').save('m.pth')
    embedded = []
    add = EncoderCache._add
    monkeypatch.setattr(EncoderCache, '_add', lambda cache, batch: embedded.extend(batch) or add(cache, batch))
    monkeypatch.delattr('hcl_mm.encoders.precision.in_int8')
    second = Classifier().fit('train', val='val', previous='m.pth')
    assert second.model.encoder.key == first.model.encoder.key and len(embedded) == 12


@pytest.mark.parametrize(
    ('name', 'size'),
    [('swin_tiny_patch4_window7_224', 224), ('beit_base_patch16_224', 224), ('test_resnet', 128), ('test_vit', 128)],
)
def test_small_photos_get_a_size_that_the_network_takes(name, size):
    assert Backbone.named(name).size_for(64) == size


@pytest.mark.parametrize('name', ['vit_base_patch16_siglip_gap_378', 'vit_so400m_patch14_siglip_384', 'resnet18'])
def test_a_network_is_taken_at_its_own_size(name):
    import timm

    if timm.is_model(name):
        backbone = Backbone.named(name)
        backbone.check(backbone.size, None)
        assert backbone.size == timm.get_pretrained_cfg(name).input_size[-1]


def test_the_strength_with_the_larger_lead_is_kept(photos, monkeypatch):
    whole = tiny('standard').fit('train', val='val').model.encoder.state_dict()
    leads = iter([Lead(2, 1), Lead(3, 1)])
    monkeypatch.setattr(tuning, 'lead_of', lambda *_: next(leads))
    model = tiny('standard').fit('train', val='val')
    frozen = Encoder.pretrained('test_vit', 32, 'random').state_dict()
    assert_close(model.model.encoder.state_dict(), {name: 0.4 * frozen[name] + 0.6 * whole[name] for name in frozen})
    assert '60% strength' in model.result_.notes[0]


def test_surer_right_answers_are_a_lead_and_luck_is_none():
    targets = torch.eye(2, dtype=torch.bool).repeat(50, 1)
    groups = np.arange(100)
    assert lead_of(0.1 + 0.8 * targets, 0.3 + 0.4 * targets, targets, groups).gain == pytest.approx(8)
    first, second = (
        0.1 + 0.8 * (targets ^ torch.isin(torch.arange(100), torch.tensor(wrong))[:, None])
        for wrong in ([0, 1], [2, 3, 4])
    )
    lead = lead_of(first, second, targets, groups)
    assert lead.gain == pytest.approx(1.3) and not lead.is_clear
