"""Every loss, head, hook and decoder keeps to the device of its input.

With no GPU, the forward passes run on fake CUDA tensors, which refuse a stray CPU tensor as real ones do. Autograd
needs a real device behind those, so the backward passes run on the meta device, under the same rule. Neither has
values, so waiting for one fails too. With a GPU, the same cases must give what the CPU gives.
"""

import contextlib
import functools

import pytest
import torch
from mmengine.hooks import Hook
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hcl_mm import Hierarchy, nn
from hcl_mm.decision.decoders import DECODERS
from hcl_mm.engine import CurriculumHook
from hcl_mm.engine.config import load_config
from hcl_mm.engine.guard_hook import GuardHook
from hcl_mm.engine.running import build_runner
from hcl_mm.functional import decode, node_scores
from hcl_mm.functional.nodes import class_scores
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.nn.steering import Steering
from tests import plain
from tests.runs import HCL, LEAVES, feature_config

pytestmark = pytest.mark.plugin
real = pytest.param('cuda', marks=pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU'))
devices = pytest.mark.parametrize('device', ['fake', 'meta', real])
ROWS = 6


class OneDevice(TorchDispatchMode):
    """The meta device lets many operators mix in a CPU tensor. This lets only scalars and copies do so."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        used = {leaf.device for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.dim()}
        if len(used) > 1 and function is not torch.ops.aten.copy_.default:
            raise RuntimeError(f'{function} has tensors on more than one device')
        return function(*args, **kwargs or {})


@contextlib.contextmanager
def on(device):
    """Gives the torch device. Fake tensors record no gradient."""
    with contextlib.ExitStack() as modes:
        if device == 'fake':
            modes.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
            modes.enter_context(torch.no_grad())
        modes.enter_context(OneDevice())
        yield torch.device('meta' if device == 'meta' else 'cuda:0')


def move(module, device):
    """As ``module.to``, which cannot put fake tensors in place of real ones."""
    for part in module.modules():
        for tensors in (part._parameters, part._buffers):
            moved = {name: value.detach().to(device) for name, value in tensors.items() if value is not None}
            tensors |= {name: value.requires_grad_(tensors[name].requires_grad) for name, value in moved.items()}


def check(device, module, run, *inputs):
    """Runs on the CPU and then on the device, to which all state must follow. ``run`` gives tensors."""

    def once(target):
        move(module, target)
        first, *rest = (value.detach().to(target) for value in inputs)
        results = tree_leaves(run(first.requires_grad_(), *rest))
        if results[0].requires_grad:
            results += torch.autograd.grad(results[0].sum(), first)
        assert {value.device for value in results} == {target}
        return results

    expected = once(torch.device('cpu'))
    with on(device) as target:
        results = once(target)
    if device == 'cuda':
        assert_close(results, expected, check_device=False, rtol=1e-3, atol=1e-5)


def hierarchy(dag=False):
    """A new one each time, since it keeps its tensors for each device, fake or not."""
    return Hierarchy.from_edges([*plain.EDGES, *[('vehicle', 'poodle')] * dag])


def batch(width, kind):
    logits, labels = plain.randn(0, ROWS, width).float(), torch.arange(ROWS) % width
    dense = torch.eye(width)[labels]
    unknown = dense.index_fill(0, torch.tensor([0]), 0).index_put(
        (torch.tensor(0), torch.arange(2)), torch.tensor(torch.nan)
    )
    return logits, {'index': labels, 'dense': dense, 'unknown': unknown}[kind]


SOFTMAX, SIGMOID = dict(classes=LEAVES, activation='softmax'), dict(classes=LEAVES, activation='sigmoid')
INNER = dict(classes=['dog', *LEAVES[1:]], activation='softmax')
# Each is a class, its arguments, and the kinds of label that it takes.
LOSSES = [
    (nn.HCLoss, {}, 'dense unknown'),
    (nn.HCLoss, dict(threshold='eq9', samples=100, handover=None), 'dense unknown'),
    (nn.HCLoss, dict(base_loss=nn.FocalLoss(), hardness=torch.arange(7.0)), 'dense'),
    (nn.HCLoss, SOFTMAX, 'index dense unknown'),
    (nn.HCLoss, INNER, 'index dense'),
    (nn.HCLoss, SOFTMAX | dict(head_loss=torch.nn.CrossEntropyLoss(label_smoothing=0.1)), 'index'),
    (nn.HCLoss, SIGMOID, 'dense unknown'),
    (nn.HCLoss, SOFTMAX | dict(dag=True), 'index'),
    (nn.HCLoss, dict(dag=True), 'dense'),
    (nn.SoftmaxLoss, {}, 'index unknown'),
    (nn.SoftmaxLoss, dict(activation='sigmoid'), 'dense unknown'),
    (nn.HierarchicalCrossEntropyLoss, {}, 'index unknown'),
    (nn.SoftLabelLoss, {}, 'index unknown'),
    (nn.ConditionalSoftmaxLoss, {}, 'dense unknown'),
    (nn.MaxConstraintLoss, dict(dag=True), 'dense unknown'),
]
FLAT_LOSSES = {
    'BCELoss': (),
    'FocalLoss': (0.5, 0.25),
    'DifficultyWeightedLoss': ([1, 2, 3, 4],),
    'DistributionBalancedLoss': ([1, 2, 3, 4], 6),
    'LogitAdjustedLoss': ([1, 2, 3, 4],),
}


def test_every_module_has_a_case():
    covered = {kind.__name__ for kind, _, _ in LOSSES} | {
        *FLAT_LOSSES,
        'Calibrator',
        'ExemplarClassifier',
        'SharingLinear',
    }
    assert set(nn.__all__) <= covered


@pytest.mark.parametrize('device', ['fake', 'meta'])
@pytest.mark.parametrize(
    'fault',
    [
        lambda z: z * torch.ones(4),
        lambda z: z.index_select(1, torch.tensor([0, 1])),
        lambda z: z.scatter(1, torch.zeros(ROWS, 1, dtype=torch.long), 0),
        lambda z: torch.cat([z, torch.zeros(1, 4)]),
        lambda z: z / z.sum().item(),
    ],
)
def test_a_stray_tensor_or_a_wait_fails(device, fault):
    with pytest.raises(RuntimeError):
        check(device, torch.nn.Module(), fault, batch(4, 'index')[0])


@devices
@pytest.mark.parametrize(
    ('kind', 'options', 'labels'), [(*case[:2], labels) for case in LOSSES for labels in case[2].split()]
)
def test_losses_over_a_hierarchy(device, kind, options, labels):
    options = dict(options, unknown=labels == 'unknown')
    loss = kind(hierarchy=hierarchy(options.pop('dag', False)), **options)
    state = loss.state_dict()

    def run(logits, target):
        if device == 'cuda':  # from the same start as on the CPU
            loss.load_state_dict(state)
        if kind is nn.HCLoss:
            loss(logits, target)
            loss.step(0.01)
        return loss(logits, target), *([loss.selected] if kind is nn.HCLoss else [])

    check(device, loss, run, *batch(len(loss.space.classes), labels))


@devices
@pytest.mark.parametrize('name', FLAT_LOSSES)
def test_flat_losses(device, name):
    loss = getattr(nn, name)(*FLAT_LOSSES[name])
    check(device, loss, loss, *batch(4, 'dense'))


@devices
@pytest.mark.parametrize('options', [SOFTMAX, SIGMOID, SOFTMAX | dict(constraint=False)])
def test_steering_pixels(device, options):
    loss, (logits, labels) = Steering(hierarchy(), **options), batch(4, 'index')
    logits, labels = logits.view(2, 4, 3), labels.view(2, 3)
    check(device, loss, lambda z, y: torch.nn.functional.cross_entropy(loss.steer(z, y), y), logits, labels)


@devices
@pytest.mark.parametrize('dag', [False, True])
def test_the_sharing_layer(device, dag):
    layer = nn.SharingLinear(4, LabelSpace.fit(hierarchy(dag), **SOFTMAX))
    check(device, layer, layer, batch(4, 'index')[0])


@devices
def test_the_exemplar_classifier(device):
    layer, (features, targets) = nn.ExemplarClassifier(4, 4, ROWS), batch(4, 'dense')
    layer.fit(features, targets)
    check(device, layer, layer._logits if device == 'meta' else layer, features)  # autocast knows no meta device


@devices
@pytest.mark.parametrize('head', [SOFTMAX, INNER, SIGMOID])
def test_decoders_and_calibrators(device, head):
    space = LabelSpace.fit(hierarchy(), **head)
    calibrators = torch.nn.ModuleList([nn.Calibrator(space, 1.5), nn.Calibrator(space, 0.5, threshold=0.6)])

    def run(logits):
        outputs = logits.detach().softmax(1)
        scores, class_probs = node_scores(outputs, space), class_scores(outputs, space)
        return [decode(scores, space.hierarchy, name, class_probs=class_probs) for name in DECODERS], [
            c(outputs) for c in calibrators
        ]

    check(device, calibrators, run, batch(4, 'index')[0])


class Ready(Hook):
    priority = 'LOWEST'

    def before_train(self, runner):
        raise StopIteration


def head_of(kind, loss, **options):
    return dict(_delete_=True, type=kind, in_channels=16, num_classes='auto', loss=loss, **options)


def ours(name, **options):
    return dict(type=f'hcl_mm.{name}', **options)


NODES = functools.partial(head_of, 'hcl_mm.HierarchicalClsHead')
HEADS = {
    'nodes': NODES(HCL | dict(base_loss=ours('DifficultyWeightedLoss'))),
    'balanced': NODES(ours('ClassBalancedLoss'), coherent=True),
    'softmax': NODES(ours('SoftmaxLoss')),
    'conditional': NODES(ours('ConditionalSoftmaxLoss')),
    'stock': head_of('LinearClsHead', HCL),
    'sharing': head_of('hcl_mm.SharingClsHead', ours('LogitAdjustedLoss')),
    'sharing_sigmoids': head_of('hcl_mm.SharingMultiLabelClsHead', HCL),
}


@devices
@pytest.mark.parametrize('name', HEADS)
def test_heads_and_hooks_through_an_iteration_that_is_not_logged(tmp_path, device, name):
    hooks = [ours('CurriculumHook')] * (HEADS[name]['loss']['type'] == HCL['type'])
    hooks += [ours('DifficultyHook', factors=['frequency'])] * (name == 'nodes')
    config = feature_config(tmp_path, custom_hooks=hooks)
    runner = build_runner(load_config(config, {'model.head': HEADS[name]}), 'train_dataloader')
    model = runner.model.cpu()
    runner.register_hook(Ready())
    with pytest.raises(StopIteration):
        runner.train()
    data = next(iter(runner.train_dataloader))
    stepped = [hook for hook in runner.hooks if isinstance(hook, CurriculumHook | GuardHook)]
    scores = getattr(model.head, 'scores', lambda logits: logits)

    def run(inputs, targets):
        stepped[0].before_train(runner)
        outputs = model(inputs, targets, mode='loss')
        for hook in stepped if device != 'cuda' else ():  # which would change the state between the two runs
            hook.after_train_iter(runner, 0, outputs=outputs)
        return outputs['loss'], scores(model(inputs)), stepped[0]._bad_targets, [h.loss.selected for h in stepped[1:]]

    check(device, model, run, data['inputs'], data['targets'])
