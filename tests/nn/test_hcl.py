import functools
import itertools
import json
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from hcl_mm import HclError, Hierarchy
from hcl_mm.functional import Curriculum, ancestor_max, fused
from hcl_mm.models.loss import build_module
from hcl_mm.nn import BCELoss, FocalLoss, HCLoss, SoftmaxLoss
from tests import plain
from tests.functional.test_propagate import random_space
from tests.plain import TREE, gradient, randn, random_hierarchy, random_truth, seeds
from tests.runs import LEAVES

BASES = [None, dict(type='hcl_mm.FocalLoss'), dict(type='hcl_mm.FocalLoss', gamma=0.5), dict(type='AsymmetricLoss')]
HEADS = [dict(), dict(classes=LEAVES, activation='softmax'), dict(classes=LEAVES, activation='sigmoid')]
DAG = Hierarchy.from_edges([*plain.EDGES, ('vehicle', 'poodle')])
BUSHY = Hierarchy.from_paths([f'{n // 25}/{n // 5}/{n}' for n in range(123)])  # far more leaves than siblings on a path
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


class NoHostSync(TorchDispatchMode):
    """Fails on each operation that would wait for a GPU."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        waits = ('_local_scalar_dense', 'nonzero', 'masked_select', 'equal', 'bincount', 'unique', 'repeat_interleave')
        assert function.__name__.partition('.')[0] not in waits, function
        if function.__name__.startswith(('index.', 'index_put')):
            assert not any(index is not None and index.dtype == torch.bool for index in args[1]), function
        return function(*args, **kwargs or {})


def selected_loss(hierarchy, blend=0.0, handover=None, base_loss=None, **options):
    loss = HCLoss(hierarchy, handover=handover, base_loss=base_loss and build_module(base_loss), **options)
    loss.select(torch.arange(len(hierarchy)) % 3 != 1, blend)
    return loss


def everything(hierarchy, classes, activation='softmax', head_loss=None):
    return HCLoss(hierarchy, classes, activation, head_loss=head_loss and build_module(head_loss), handover=None)


def batch(head, rows=6):
    width = 4 if head else 7
    labels = torch.arange(rows) % width
    return randn(0, rows, width).float(), labels if head.get('activation') == 'softmax' else F.one_hot(
        labels, width
    ).float()


def blended_by_mass(head_gradient, hcl, blend):
    rows = []
    for ours, theirs in zip(hcl, head_gradient):
        by_mass, by_norm = (theirs.norm(p) / max(ours.norm(p), 1e-30) for p in (1, 2))
        rows.append(blend * theirs + max((1 - blend) * min(by_mass, by_norm), (0.5 - blend) * by_norm) * ours)
    return torch.stack(rows)


@pytest.mark.parametrize(('constraint', 'blend'), [(True, 0), (False, 0), (True, 0.25), (True, 1)])
@given(seed=seeds)
def test_value_and_gradient_match_the_formula(constraint, blend, seed):
    hierarchy = random_hierarchy(seed)
    logits, weight = randn(seed, 4, len(hierarchy)) * 3, randn(seed + 2, 4).abs()
    marks = (randn(seed + 1, 4, len(hierarchy)) > 0.8).double()  # the loss closes them itself
    loss = selected_loss(hierarchy, blend, constraint=constraint, loss_weight=2)

    def reference(z):
        base = F.binary_cross_entropy_with_logits(
            z, plain.descendant_max(marks, hierarchy), weight[:, None], reduction='none'
        )
        terms = (plain.ancestor_max(base, hierarchy) if constraint else base) * (torch.arange(len(hierarchy)) % 3 != 1)
        return 2 * ((1 - blend) * terms + blend * base)

    assert_close(loss(logits, marks, weight, reduction_override='none'), reference(logits))
    assert_close(loss(logits, marks, weight, avg_factor=4), reference(logits).sum() / 4)
    assert_close(gradient(lambda z: loss(z, marks, weight), logits), gradient(lambda z: reference(z).sum() / 4, logits))


@pytest.mark.parametrize('dtype', [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize('head', HEADS)
@pytest.mark.parametrize('base', BASES)
def test_logits_of_100_stay_finite(dtype, head, base):
    rows = torch.tensor(list(itertools.product([-100.0, 100.0], repeat=4 if head else 7)))
    for hierarchy in (TREE, DAG):
        logits = rows.to(dtype).clone().requires_grad_()
        value = selected_loss(hierarchy, base_loss=base, **head)(logits, batch(head, len(rows))[1])
        value.backward()
        assert value.isfinite() and logits.grad.isfinite().all()


@pytest.mark.parametrize('activation', ['sigmoid', 'softmax'])
@given(seed=seeds)
def test_the_fused_versions_equal_those_through_autograd(activation, seed):
    space = random_space(seed, activation, dag=False)
    hierarchy = space.hierarchy if activation == 'softmax' else random_hierarchy(seed)
    options = dict(activation=activation, classes=space.classes if activation == 'softmax' else hierarchy.names)
    logits = randn(seed, 70, len(options['classes'])) * (1, 8)[seed % 2]
    soft = (randn(seed + 1, *logits.shape) * 3).softmax(1)
    labels = soft.argmax(1) if seed % 3 else soft
    results = []
    for weight in (None, torch.ones(70)):  # the fused versions take no weights
        loss = selected_loss(hierarchy, (0, 0.25)[seed % 5 > 2], (None, (0.2, 0.3))[seed % 7 > 2], **options)
        with mock.patch.multiple(fused, _VALUES_A_STEP=0, _VALUES_A_BLOCK=0):  # in several blocks
            call = functools.partial(loss, label=labels, weight=weight)
            results.append([gradient(call, logits), call(logits).double(), loss.statistics])
    assert_close(*results, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(('scale', 'dtype'), [(1, torch.float64), (3, torch.float64), (3, torch.float32)])
@pytest.mark.parametrize('whole', [None, BUSHY], ids=['random', 'bushy'])
@settings(max_examples=12)
@given(seed=seeds)
def test_one_true_leaf_gives_what_the_whole_tree_gives(scale, dtype, whole, seed):
    whole = whole or random_hierarchy(seed, dag=False)
    classes = [whole.names[leaf] for leaf in whole.leaves[::-1]]
    logits = randn(seed, 20, len(classes)) * scale
    labels, blend = (logits + randn(seed + 1, *logits.shape) * scale).argmax(1), (0, 0.25, 0.5)[seed % 3]
    loss = everything(whole, classes)
    tree = loss.space_for(logits).hierarchy
    chosen = randn(seed + 2, len(tree)) > -0.5
    chosen[: len(classes)] = True  # so that no sample's gradient is 0, which has no direction
    loss.select(chosen, blend)
    members = torch.tensor([[j in plain.ancestors(tree, c) for j in range(len(tree))] for c in range(len(classes))])

    def terms(z):
        inside, outside = z.softmax(1) @ members.double(), z.softmax(1) @ (~members).double()
        return plain.ancestor_max(-torch.where(members[labels], inside, outside).log(), tree)

    head_gradient = gradient(lambda z: F.cross_entropy(z, labels), logits)
    pure = gradient(lambda z: (terms(z) * chosen).sum(), logits)
    value = torch.lerp((terms(logits) * chosen).mean(), F.cross_entropy(logits, labels), blend)
    with mock.patch.object(fused, '_VALUES_A_BLOCK', 0):
        ours = gradient(lambda z: loss(z, labels), logits.to(dtype)), loss(logits.to(dtype), labels)
    expected = blended_by_mass(head_gradient, pure, blend), value, 2 * terms(logits).sum(0)
    assert_close((*ours, loss.statistics[:-2]), expected, rtol=1e-3, atol=1e-6, check_dtype=False)


@pytest.mark.parametrize('weight', [None, torch.tensor([0.0, 1])])
@pytest.mark.parametrize('head', HEADS)
def test_a_blend_that_rounds_to_1_gives_the_heads_own_gradient(head, weight):
    logits, targets = batch(head, 2)
    logits[0] = F.one_hot(torch.tensor(0), logits.shape[1]) * 200 - 100  # a sample with no gradient
    nearly, fully = (selected_loss(TREE, blend, (0.2, 0.3), **head) for blend in (1 - 1e-12, 1))
    assert_close(*(gradient(functools.partial(loss, label=targets, weight=weight), logits) for loss in (nearly, fully)))


def test_a_confidently_wrong_softmax_is_pushed_the_right_way_in_float32():
    logits, labels = torch.tensor([[40.0, 39, -20, -25], [100, 100, -100, -100]]), torch.tensor([3, 2])
    loss = HCLoss(TREE, LEAVES, 'softmax', curriculum=False)
    ours = gradient(lambda z: loss(z, labels), logits)
    expected = gradient(lambda z: loss(z, labels, torch.ones(2)), logits.double())
    assert_close(ours[0], expected[0].float())
    assert torch.cosine_similarity(ours[1], expected[1].float(), 0) > 0.9


def test_on_a_softmax_head_the_direction_is_hcls_and_the_mass_is_cross_entropys():
    logits, labels = randn(1, 6, 4), torch.arange(6) % 4
    members = torch.tensor(
        [[j in plain.ancestors(TREE, TREE.index(leaf)) for j in range(7)] for leaf in LEAVES]
    ).double()

    def hcl(z):
        return plain.ancestor_max(
            F.binary_cross_entropy(z.softmax(1) @ members, members[labels], reduction='none'), TREE
        ).sum()

    loss = HCLoss(TREE, LEAVES, 'softmax', curriculum=False)
    ours, head_gradient = (
        gradient(lambda z: loss(z, labels), logits),
        gradient(lambda z: F.cross_entropy(z, labels), logits),
    )
    assert_close(ours, blended_by_mass(head_gradient, gradient(hcl, logits), 0))
    assert_close(loss(logits, labels), hcl(logits) / 6 / 7)
    assert_close(loss(logits, F.one_hot(labels).double()), loss(logits, labels))
    loss.select(torch.ones(7, dtype=torch.bool), 0.5)
    assert_close(gradient(lambda z: loss(z, labels), logits), blended_by_mass(head_gradient, ours, 0.5))
    loss.select(torch.ones(7, dtype=torch.bool), 1)
    assert_close(loss(logits, labels), F.cross_entropy(logits, labels))


@pytest.mark.parametrize('head_loss', [None, dict(type='LabelSmoothLoss', label_smooth_val=0.1, mode='original')])
@pytest.mark.parametrize('dag', [False, True])
@pytest.mark.parametrize(('groups', 'size'), [(20, 5), (4, 100)])
def test_by_default_an_untrained_softmax_heads_groups_get_no_higher_learning_rate(head_loss, dag, groups, size):
    edges = [(f'group{n // size}', f'leaf{n}') for n in range(groups * size)]
    hierarchy = Hierarchy.from_edges(edges + [('group1', 'leaf0')] * dag)
    loss = everything(hierarchy, [leaf for _, leaf in edges], head_loss=head_loss)
    loss.select(torch.ones(len(hierarchy), dtype=torch.bool), Curriculum(hierarchy).blend(0))
    logits, labels = randn(0, 16, len(edges)) / 10, torch.arange(16) * 6 + 1

    def pull_on_the_true_group(function):
        by_group = gradient(lambda z: function(z, labels), logits).view(16, groups, size).sum(2)
        return by_group[torch.arange(16), labels // size]

    # The head's own loss takes 1 / groups of the true leaf's pull back from its siblings, and HCL need not.
    ratios = pull_on_the_true_group(loss) / pull_on_the_true_group(loss.head_loss or F.cross_entropy)
    assert ratios.min() > 0.9 and ratios.max() < groups / (groups - 1)


@pytest.mark.parametrize('margin', [0, 12], ids=['untrained', 'accurate'])
@pytest.mark.parametrize(
    ('activation', 'head_loss'),
    [
        ('softmax', dict(type='CrossEntropyLoss')),
        ('softmax', dict(type='LabelSmoothLoss', label_smooth_val=0.1, mode='original')),
        ('sigmoid', dict(type='AsymmetricLoss', loss_weight=0.5)),
    ],
)
@pytest.mark.parametrize('share', [0.4, 1])
@pytest.mark.parametrize('sizes', [(100, 10), (500, 250, 50, 10, 2)], ids=['shallow', 'deep'])
def test_with_1000_leaves_the_gradient_keeps_its_size(margin, activation, head_loss, share, sizes):
    paths = ['/'.join(str(n // size) for size in (*sizes, 1)) for n in range(1000)]
    tree, generator = Hierarchy.from_paths(paths), torch.Generator().manual_seed(0)
    labels, features = (
        torch.randint(1000, (128,), generator=generator),
        torch.randn(128, 64, generator=generator).relu(),
    )
    weights, onehot = torch.randn(64, 1000, generator=generator) * 0.05, F.one_hot(labels, 1000).float()
    targets, shift = (labels, 0) if activation == 'softmax' else (onehot, margin / 2)
    loss = everything(tree, paths, activation, head_loss)

    def norm(function):
        return gradient(
            lambda w: function(features @ w + margin * onehot - shift, targets, avg_factor=128), weights
        ).norm()

    norm(loss)
    curriculum = Curriculum(loss.space.hierarchy, share)
    loss.select(curriculum.update(loss.statistics[:-2], 0), curriculum.blend(0))
    assert 1 / 3 < norm(loss) / norm(build_module(head_loss)) < 3
    loss.select(curriculum.selected)
    # An untrained sigmoid head's own gradient points one way for all samples, so it adds up to more than pure HCL's.
    assert (1 / 3 if activation == 'softmax' else 1 / 4) < norm(loss) / norm(build_module(head_loss)) < 3


@pytest.mark.parametrize('head', HEADS)
@pytest.mark.parametrize('hierarchy', [TREE, DAG], ids=['tree', 'dag'])
def test_the_loss_never_waits_for_the_device_and_compiles_whole(head, hierarchy):
    loss, (logits, targets) = selected_loss(hierarchy, 0.3, **head), batch(head)
    torch.compiler.reset()
    compiled = gradient(lambda z: torch.compile(loss, fullgraph=True, backend='aot_eager')(z, targets), logits)
    with NoHostSync():
        eager = gradient(lambda z: loss(z, targets), logits)
    assert_close(compiled, eager)
    assert loss.statistics[-2] == 12


@cuda
@pytest.mark.parametrize('head', HEADS)
def test_cuda_agrees_with_the_cpu_without_syncing_and_under_amp(head):
    logits, targets = batch(head)
    expected = selected_loss(DAG, 0.3, **head)(logits, targets)
    loss, logits, targets = selected_loss(DAG, 0.3, **head), logits.cuda().requires_grad_(), targets.cuda()
    assert_close(loss(logits, targets).cpu(), expected)
    torch.cuda.set_sync_debug_mode('error')
    try:
        with torch.autocast('cuda'):
            loss(logits.half(), targets).backward()
    finally:
        torch.cuda.set_sync_debug_mode('default')
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize('head', HEADS)
def test_a_second_derivative_is_refused(head):
    logits, targets = batch(head)
    for weight in (None, torch.ones(6)):
        value = HCLoss(TREE, **head)(logits.requires_grad_(), targets, weight)
        with pytest.raises(HclError, match='no second derivative'):
            torch.autograd.grad(value, logits, create_graph=True)


@pytest.mark.parametrize('hierarchy', [TREE, DAG], ids=['tree', 'dag'])
def test_the_unfused_parts_have_a_right_second_derivative(hierarchy):
    logits, targets = randn(0, 3, 7).requires_grad_(), random_truth(0, hierarchy, 3)
    for loss in (
        lambda z: BCELoss()(z, targets),
        lambda z: HCLoss(hierarchy, base_loss=FocalLoss(), handover=None)(z, targets),
        lambda z: ancestor_max(z**2, hierarchy).square().sum(),
        lambda z: SoftmaxLoss(hierarchy, activation='sigmoid')(z, targets),
    ):
        assert torch.autograd.gradgradcheck(loss, logits)


def test_pytorchs_losses_serve_as_base_and_head_loss():
    logits, labels = batch(HEADS[1])
    theirs = dict(base_loss=torch.nn.BCEWithLogitsLoss(reduction='none'))
    theirs['head_loss'] = torch.nn.CrossEntropyLoss(label_smoothing=0.1)
    ours = dict(head_loss=build_module(dict(type='LabelSmoothLoss', label_smooth_val=0.1, mode='original')))
    first, second = (HCLoss(TREE, activation='softmax', **keywords) for keywords in (theirs, ours))
    assert_close(*(gradient(functools.partial(loss, label=labels), logits) for loss in (first, second)))


@pytest.mark.parametrize('stop', [1, 3, 12])
def test_the_state_dict_carries_the_curriculum_and_an_overflow_or_eval_mode_leaves_it_alone(stop):
    def run(loss, steps):
        for step in steps:
            loss.eval()(randn(99, 6, 7) * 50, batch({})[1])
            value = loss.train()(randn(step, 6, 7) * (3 if step else torch.inf), batch({})[1])
            loss.step((step + 1) / 20)
            yield value.nan_to_num().item(), loss.selected.tolist(), loss.blend

    make = functools.partial(HCLoss, TREE, release=0.5, handover=(0.3, 0.6))
    whole, first, second = list(run(make(), range(20))), make(), make()
    assert [sum(step[1]) for step in whole[:2]] == [7, 3] and whole[-1][2] == 1
    start = list(run(first, range(stop)))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert start + list(run(second, range(stop, 20))) == whole


def test_wrong_use_is_named():
    for wrong, message in (
        (lambda: HCLoss(TREE, threshold=5), 'samples='),
        (lambda: HCLoss(TREE).step(12), 'from 0 to 1'),
        (lambda: HCLoss(TREE)(*batch(HEADS[1])), 'classes='),
        (lambda: HCLoss(BUSHY).load_state_dict(HCLoss(TREE).state_dict()), 'another hierarchy'),
    ):
        with pytest.raises(HclError, match=message):
            wrong()
