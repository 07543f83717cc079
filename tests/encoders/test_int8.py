import ctypes
import gc
import pickle
import sys
from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F

from hcl_mm.device import has_vnni
from hcl_mm.encoders import int8_tower, precision, quantising
from hcl_mm.encoders.drawn import drawn_pictures
from hcl_mm.encoders.encoder import Encoder, EncoderSettings
from hcl_mm.encoders.int8_network import Network, apply_in_torch
from hcl_mm.encoders.int8_tower import layout_of
from hcl_mm.encoders.precision import choose_precision, in_int8, int8_pays
from hcl_mm.encoders.towers import TransformerTower
from hcl_mm.errors import HclError, HclWarning
from hcl_mm.samples.item import Item

VIEWS = drawn_pictures(7, 32).flip(2).permute(0, 2, 3, 1)[:, None]


@pytest.fixture(scope='module')
def exact():
    return Encoder.pretrained('test_vit', 32, 'random')


@pytest.fixture(params=['OpenVINO', 'ONNX Runtime'])
def rounded(exact, request, monkeypatch):
    monkeypatch.setattr(int8_tower, 'has_vnni', lambda: request.param == 'OpenVINO')
    return in_int8(exact, cache=False)


@pytest.mark.parametrize(
    'options',
    [
        dict(init_values=0.5),
        dict(global_pool='map', class_token=False, act_layer='gelu_tanh'),
        dict(global_pool='avg', reg_tokens=2, no_embed_class=True, qkv_bias=False),
        dict(pre_norm=True, act_layer='quick_gelu', num_classes=8),
    ],
)
@torch.no_grad()
def test_without_its_rounding_the_network_is_timms(options, monkeypatch):
    """Rounded weights hide little: a fold that is wrong is off by far more."""
    torch.manual_seed(0)
    shape = dict(img_size=32, patch_size=8, embed_dim=32, depth=4, num_heads=2, num_classes=0)
    tower = TransformerTower(timm.models.VisionTransformer(**shape | options)).eval()
    for parameter in tower.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    mean, std = torch.rand(2, 3, 1, 1) + 0.2
    pixels = VIEWS[:, 0].permute(0, 3, 1, 2)
    tensors = quantising.quantise(tower, mean, std, pixels)
    monkeypatch.setattr(Network, '_rounded', lambda self, values, layer: values)
    features, tokens = Network(tensors, layout_of(tensors), apply_in_torch)(pixels.float())
    parts, exact_tokens = tower.with_tokens((pixels / 255 - mean) / std)
    assert (features - torch.cat(parts, 1)).norm() < 0.01 * features.norm()
    assert (tokens - exact_tokens).norm() < 0.01 * tokens.norm()


@torch.no_grad()
def test_features_are_near_the_exact_ones_and_the_same_bits_in_any_batch_and_after_storing(exact, rounded):
    """Without VNNI a sum of two large products is capped, which random weights meet far more often than real ones."""
    features = rounded(VIEWS)
    least_cosine = 0.999 if has_vnni() else 0.997
    assert not features.equal(exact(VIEWS)) and F.cosine_similarity(features, exact(VIEWS)).min() > least_cosine
    assert F.cosine_similarity(rounded.tower.in_torch(rounded.normalise(VIEWS)), exact(VIEWS)).min() > 0.999
    assert rounded.widths == exact.widths and rounded.key != exact.key
    assert torch.cat([rounded(views[None]) for views in VIEWS]).equal(features)
    assert rounded.with_tokens(VIEWS.flip(0))[0].equal(features.flip(0))
    stored = Encoder(EncoderSettings.from_dict(rounded.settings.to_dict()))
    stored.load_state_dict(rounded.state_dict())
    assert pickle.loads(pickle.dumps(stored))(VIEWS).equal(features)
    assert F.cosine_similarity(features, rounded.tower.in_torch(rounded.normalise(VIEWS))).min() > 0.997
    assert not [name for name in sys.modules if name.startswith('openvino_telemetry')]


def test_changed_tensors_and_a_runtime_that_miscomputes_are_refused(rounded):
    state = rounded.state_dict()
    with pytest.raises(RuntimeError):
        Encoder(rounded.settings).load_state_dict(state | {'tower.block0_fc1_bias': state['tower.block0_fc1_bias'] + 1})
    copy = pickle.loads(pickle.dumps(rounded))
    copy.tower.example_features.neg_()
    with pytest.raises(HclError, match='wrongly on this processor'):
        copy(VIEWS)


def test_8_bits_are_chosen_where_they_pay_and_agree(exact, rounded, own_folder, monkeypatch):
    items = [Item(views.numpy()) for views in VIEWS]
    monkeypatch.setattr(precision, 'has_fast_int8', lambda device: True)
    assert choose_precision(exact, items, 100) is exact and choose_precision(exact, items, 10**7, False) is exact
    assert choose_precision(exact, items, 10**7).key == rounded.key
    monkeypatch.delattr(precision, 'quantise')  # the network is cached now
    monkeypatch.setattr(precision, '_LEAST_COSINE', 1.01)
    with pytest.warns(HclWarning, match='stays in float32'):
        assert choose_precision(exact, items, 10**7) is exact
    with pytest.warns(HclWarning, match='may cost accuracy'):
        assert choose_precision(exact, items, 1, True).key == rounded.key
    convolutional = Encoder.pretrained('test_resnet', 32, 'random')
    assert not int8_pays(convolutional, 10**9)
    with pytest.raises(HclError, match='no 8-bit form'):
        choose_precision(convolutional, items, 1, True)


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_dropping_two_networks_leaves_a_stack_for_signals_that_exists(rounded):
    networks = [pickle.loads(pickle.dumps(rounded)) for _ in range(2)]
    assert torch.equal(networks[0](VIEWS), networks[1](VIEWS))
    while networks:
        del networks[0]
        gc.collect()
    stack = (ctypes.c_size_t * 3)()
    ctypes.CDLL(None).sigaltstack(None, stack)
    spans = [line.split()[0].split('-') for line in Path('/proc/self/maps').read_text().splitlines()]
    assert not stack[0] or any(int(start, 16) <= stack[0] < int(end, 16) for start, end in spans)
