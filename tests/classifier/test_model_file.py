"""A model's file: damage, a full disk, what it reveals, and the weights that it started from."""

import errno
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from hcl_mm import Classifier, HclError
from hcl_mm.classifier.succession import recipe_after
from hcl_mm.recipe import Recipe
from tests.laws.worlds import NAMES, World
from tests.photos import clusters, tiny

pytestmark = pytest.mark.usefixtures('own_folder')


@pytest.fixture
def model():
    rows, labels = clusters(80, width=300)
    return Classifier().fit(rows, ['lone', *np.array(NAMES)[labels[1:]]])


def saved(model):
    model.save('m.pth')
    return Path('m.pth')


def test_a_zeroed_block_anywhere_is_refused_or_changes_nothing(model):
    content = saved(model).read_bytes()
    rows = clusters(20, 1, width=300)[0]
    refused = 0
    for start in range(0, len(content) - 64, len(content) // 25):
        Path('damaged.pth').write_bytes(content[:start] + bytes(64) + content[start + 64 :])
        try:
            assert Classifier.load('damaged.pth').predict_proba(rows).equals(model.predict_proba(rows))
        except HclError as error:
            refused += 'damaged' in str(error)
    assert refused >= 10


def test_a_full_disk_gives_a_message_and_keeps_the_earlier_file(model, monkeypatch):
    before = saved(model).read_bytes()

    def half_written(path, content):
        with open(path, 'wb') as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, 'No space left on device')

    monkeypatch.setattr(Path, 'write_bytes', half_written)
    with pytest.raises(HclError, match='m.pth: could not be written .*No space.*Free some space'):
        model.save('m.pth')
    assert Path('m.pth').read_bytes() == before and not list(Path().glob('.partial*'))


def test_inspect_says_that_a_classs_only_sample_can_be_read_back(model, cli):
    facts = cli('inspect', saved(model), '--json')
    assert facts['stores_training_features'] and any("only sample of 'lone'" in line for line in facts['reveals'])


def test_a_refit_finds_the_very_weights_or_refuses(own_folder, tmp_path_factory):
    weights = tmp_path_factory.mktemp('secret') / 'own.safetensors'
    torch.manual_seed(5)
    save_file(timm.create_model('test_vit', img_size=32).state_dict(), weights)
    world = World(own_folder, 'one label', 0, scenes=(8, 0))
    model = tiny(weights=str(weights)).fit(world.frame('train')).save('m.pth').load('m.pth').model
    assert b'secret' not in Path('m.pth').read_bytes()
    assert recipe_after(model, Recipe(preset='standard')).weights == str(weights)
    weights.unlink()
    with pytest.raises(HclError, match='started from other weights.*--weights'):
        recipe_after(model, Recipe(preset='standard'))
    second = Classifier().fit(world.frame('train'), previous='m.pth', seed=4)
    assert second.model.stored.weights_digest == model.stored.weights_digest
    assert 'seed is 4, and was 0' in ' '.join(second.result_.notes)
