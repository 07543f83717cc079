"""Training on 16-bit images and beside unreadable ones, and what ``inspect`` says of the model."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from hcl_mm import Classifier, HclError, HclWarning
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.engine.config import load_config
from hcl_mm.samples import looks

pytestmark = [pytest.mark.usefixtures('own_folder'), pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')]
TINY = dict(preset='fast', backbone='test_vit', weights='random', size=32)
QUIET = ['--cfg-options', 'log_level=WARNING', 'train_dataloader.num_workers=0', 'val_dataloader.num_workers=0']


def deep_image(level, seed):
    return Image.fromarray(np.random.default_rng(seed).integers(level, level + 30, (32, 32), np.uint16))


def make_folders(top, count=12, first_seed=0):
    for name, level in (('dim', 8000), ('lit', 8080)):
        Path(top, name).mkdir(parents=True)
        for seed in range(first_seed, first_seed + count):
            deep_image(level, seed).save(f'{top}/{name}/{seed}.png')


def cut_off(file):
    Image.fromarray(np.random.default_rng(len(file)).integers(0, 256, (64, 64, 3), np.uint8)).save(file)
    Path(file).write_bytes(Path(file).read_bytes()[:1500])


def test_fit_keeps_the_range_of_its_training_images(cli):
    make_folders('train')
    assert cli('inspect', 'train', '--json')['value_range'] == [8000, 8111]
    Classifier(**TINY).fit('train').save('m.pth')
    model = Classifier.load('m.pth')
    deep_image(8080, 1).save('new.png')
    assert list(model.predict([deep_image(8000, 1), deep_image(8080, 1), 'new.png']).label) == ['dim', 'lit', 'lit']
    facts = cli('inspect', 'm.pth', '--json')
    assert (facts['class_names'], facts['value_range'], facts['nodes']) == (['dim', 'lit'], [8000, 8111], 0)
    assert 'The features of' not in cli('inspect', 'm.pth')


def test_fit_names_unreadable_images_and_never_drops_one_from_the_test_data(monkeypatch):
    make_folders('train')
    make_folders('test', 2, 50)
    cut_off('train/dim/a.jpg')
    cut_off('train/lit/bb.jpg')
    with pytest.warns(HclWarning, match=r'(?s)cannot be read: 2.*a\.jpg.*bb\.jpg'):
        Classifier(**TINY).fit('train')
    cut_off('test/dim/c.jpg')
    decoded = []
    read_look = looks._read_look
    monkeypatch.setattr(looks, '_read_look', lambda photo: decoded.append(photo.file) or read_look(photo))
    with pytest.raises(HclError, match=r'(?s)none is left out of test data.*c\.jpg'):
        Classifier(**TINY).fit('train', test='test')
    assert sum('/train/' in file for file in decoded) == 2
    cut_off('train/lit/ddd.jpg')
    with pytest.raises(HclError, match='3 of 27 images cannot be read, which is over 5%'):
        Classifier(**TINY).fit('train')


def test_init_and_train_do_the_same(cli):
    make_folders('train', 5)
    make_folders('val', 2, 50)
    cut_off('train/dim/a.jpg')
    cli('init', '--train', 'train', '--val', 'val', '--weights', 'none', '--size', 32, '--epochs', 1, '-o', 'c.py')
    assert 'value_range' in json.dumps(load_config('c.py').test_pipeline)
    assert 'batch norm needs two' in cli(
        'train', 'c.py', *QUIET, 'train_dataloader.batch_size=1', 'work_dir=a', status=2
    )
    cli('train', 'c.py', *QUIET)
    facts = cli('inspect', 'work_dirs/c/epoch_1.pth', '--json')
    assert (facts['samples'], facts['value_range']) == (10, [8000, 8111]) and 'ResNet' in facts['method']
    assert tuple(Classifier.load('work_dirs/c/epoch_1.pth').model.encoder.value_range) == (8000, 8111)


@pytest.mark.parametrize(('flag', 'variable'), [(['--frozen'], 'extractor'), (['--preset', 'standard'], 'encoder')])
def test_the_other_configs_carry_the_range(cli, flag, variable):
    make_folders('train', 5)
    torch.save(Backbone.named('test_vit').build(32).state_dict(), 'w.pth')
    cli('init', '--train', 'train', '--backbone', 'test_vit', '--weights', 'w.pth', '--size', 32, *flag, '-o', 'c.py')
    config = load_config('c.py')
    assert tuple(config[variable]['value_range']) == (8000, 8111)
    assert build_dataset(config.val_dataloader.dataset).data.ids
