"""Embedding and the three presets on a GPU.

Without one, their tensor code runs on fake CUDA tensors and on the meta device, as in tests/test_devices.py. The heads
are solved on the CPU whatever the device.
"""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hcl_mm import Classifier, Hierarchy
from hcl_mm.classifier import planning, tuning
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.heads.judging import Lead
from hcl_mm.models import LightFineTune
from tests.photos import PATHS, tiny, tiny_clip
from tests.runs import image_folders
from tests.test_devices import devices, move, on

pytestmark = [pytest.mark.plugin, pytest.mark.usefixtures('own_folder')]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


def views(count=1):
    return torch.from_numpy(np.random.default_rng(0).integers(256, size=(3, count, 32, 32, 3), dtype=np.uint8))


def check(device, modules, run, *inputs):
    """Runs on the CPU and then on the device. ``run`` gives a sequence of tensors."""
    expected = run(*inputs)
    with on(device) as target:
        for module in modules:
            move(module, target)
        results = run(*(value.to(target) for value in inputs))
        assert [(value.device, value.shape) for value in results] == [(target, value.shape) for value in expected]
    if device == 'cuda':  # with room for bfloat16
        assert_close(results, expected, check_device=False, rtol=0.05, atol=0.1)


def classifier_for(preset, folder, **options):
    """For ``best``, a small image and text model stands in for the large ones."""
    for split, count in (('train', 12), ('val', 3)):
        image_folders(folder / split, PATHS, count)
    if preset != 'best':
        return tiny(preset, **options)
    pytest.importorskip('open_clip')
    tiny_clip(folder / 'clip')
    return Classifier(Hierarchy.from_paths([*PATHS, 'vehicle/bus']), 'best', 'clip', **options)


@devices
@pytest.mark.parametrize('name', ['test_vit', 'test_resnet'])
@pytest.mark.parametrize('motion', [False, True])
def test_embedding(device, name, motion):
    encoder = Encoder.pretrained(name, 32, 'random', motion=motion).requires_grad_(False)
    check(device, [encoder], lambda images: [encoder(images)], views(4 if motion else 1))


@devices
@pytest.mark.parametrize('preset', ['fast', 'best'])
def test_a_fitted_model(device, preset, own_folder):
    model = classifier_for(preset, own_folder, device='cpu').fit('train').model

    def answer(images):
        model.device = images.device
        outputs = model.on_views(images)
        return [*outputs, *model.rule(outputs.probs, outputs.familiarity)]

    check(device, [model.encoder, model.head, model.familiarity, model.rule], answer, views())


@devices
@pytest.mark.parametrize('on_tokens', [False, True])
def test_a_step_of_the_standard_preset(device, on_tokens, monkeypatch):
    if device == 'fake':
        monkeypatch.setattr(torch.cuda, 'is_bf16_supported', lambda **_: False)
    if device == 'meta':
        monkeypatch.setattr(torch, 'autocast', lambda *_, **__: torch.enable_grad())
    head = dict(type='mmpretrain.LinearClsHead', num_classes=4, in_channels=64)
    model = LightFineTune(dict(name='test_vit', size=32), head).train()
    inputs = views()
    if on_tokens:
        model.is_started.fill_(True)
        model.bind(Mock(dataset=Mock(tokens=True)))
        inputs = model.encoder.tower.first_half(model.encoder.normalise(inputs))[0][:, None].bfloat16()

    def step(inputs, labels):
        loss = torch.nn.functional.cross_entropy(model.head(model.encode(inputs, labels)), labels)
        if loss.requires_grad:
            loss.backward()
            assert model.encoder.tower.network.blocks[-1].mlp.fc1.weight.grad.device == inputs.device
        return [loss.detach()]

    check(device, [model], step, inputs, torch.arange(3))


@needs_gpu
def test_the_cached_features_of_a_gpu_are_those_of_a_cpu(own_folder):
    files = sorted(map(str, image_folders(own_folder / 'photos', PATHS, 4).glob('**/*.png')))
    on_cpu, on_gpu = (
        EncoderCache(Encoder.pretrained('test_vit', 32, 'random').to(device), device).features(files)
        for device in ('cpu', 'cuda')
    )
    assert torch.cosine_similarity(on_cpu, on_gpu).min() > 0.999


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=needs_gpu)])
@pytest.mark.parametrize('preset', ['fast', 'standard', 'best'])
def test_a_whole_fit_gives_a_model_that_opens_on_a_cpu(device, preset, own_folder, monkeypatch):
    monkeypatch.setattr(tuning, '_LEAST_HELD_SCENES', 2)
    monkeypatch.setattr(tuning, 'lead_of', lambda *_: Lead(2, 1))
    monkeypatch.setattr(planning, 'EPOCHS', 1)
    classifier = classifier_for(preset, own_folder, device=device).fit('train', val='val').save('m.pth')
    assert classifier.model.device.type == device
    assert ('fine-tuned' in classifier.result_.method) == (preset == 'standard')
    on_cpu = Classifier.load('m.pth', 'cpu').predict_proba('val')
    np.testing.assert_allclose(on_cpu, classifier.predict_proba('val'), atol=0.02)
