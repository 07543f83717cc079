import functools
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from sklearn.metrics import jaccard_score
from torch.testing import assert_close

from hcl_mm import HclError, Hierarchy
from hcl_mm.functional.levels import level_groups, mean_iou
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.nn import HCLoss, steering
from hcl_mm.nn.steering import Steering
from tests import plain
from tests.plain import TREE, randn, seeds
from tests.runs import LEAVES, ROOT

DAG = Hierarchy.from_edges([*plain.EDGES, ('vehicle', 'poodle')])


def gradient(function, values):
    return torch.autograd.grad(function(values := values.clone().requires_grad_()), values)[0]


@pytest.mark.parametrize('shape', [(24,), (2, 3, 4)], ids=['boxes', 'pixels'])
@pytest.mark.parametrize('tree', [TREE, DAG], ids=['tree', 'dag'])
@pytest.mark.parametrize('activation', ['softmax', 'sigmoid'])
@pytest.mark.parametrize('blend', [0, 0.5, 1])
def test_it_gives_the_gradient_of_hcl_with_the_other_losss_weights(monkeypatch, shape, tree, activation, blend):
    """Label 4 is an ignored sample under a softmax, and the background under a sigmoid."""
    monkeypatch.setattr(steering, '_VALUES_ON_CPU', 20)
    logits, labels, weights = randn(0, 24, 4) * 3, torch.arange(24) % 5, (torch.arange(24) % 3).double()
    targets = F.one_hot(labels)[:, :4].double()
    ours, whole = Steering(tree, LEAVES, activation), HCLoss(tree, LEAVES, activation)
    for loss in (ours, whole):
        loss.select(torch.arange(7) % 3 != 1, blend)

    def steered(rows):
        z = rows.view(*shape, 4).movedim(-1, 1).contiguous()
        z = ours.steer(z, labels.view(shape), weights.view(shape) > 0).movedim(1, -1).reshape(24, 4)
        if activation == 'softmax':
            return (F.cross_entropy(z, labels, ignore_index=4, reduction='none') * weights).sum()
        return F.binary_cross_entropy_with_logits(z, targets, weights[:, None], reduction='sum')

    kept = (weights > 0) & (labels < 4 if activation == 'softmax' else True)
    unweighted = gradient(functools.partial(whole, label=targets[kept], avg_factor=1), logits[kept])
    expected = torch.zeros_like(logits).index_put((kept,), unweighted * weights[kept, None])
    assert_close(gradient(steered, logits), expected)
    assert_close(ours.statistics, whole.statistics)


def test_half_precision_and_a_wrong_width():
    loss, logits, labels = Steering(TREE, LEAVES, 'softmax'), randn(0, 2, 4, 5) * 20, torch.arange(10).view(2, 5) % 4
    exact, half = (
        gradient(lambda z: F.cross_entropy(loss.steer(z, labels), labels), z) for z in (logits, logits.half())
    )
    assert_close(half.double(), exact, atol=2e-3, rtol=0.05)
    with pytest.raises(HclError, match='for 4 classes'):
        loss.steer(torch.zeros(2, 5, 3), labels)


@given(seed=seeds)
def test_a_levels_miou_is_that_of_the_labels_raised_to_it(seed):
    rng = np.random.default_rng(seed)
    paths = ['a/b/c', 'a/b/d', 'a/b', 'a/e', 'f/g/h', 'i']  # a class above others, and leaves at each depth
    space = LabelSpace.fit(Hierarchy.from_paths(paths), paths, 'softmax')
    true, predicted = rng.integers(0, 6, (2, 12))
    confusion = np.bincount(6 * true + predicted, minlength=36).reshape(6, 6)
    for depth, groups in enumerate(level_groups(space), 1):
        raised = np.array([path[: 2 * depth - 1] for path in paths])
        expected = jaccard_score(raised[true], raised[predicted], average='macro')
        assert mean_iou(confusion, groups) == pytest.approx(100 * expected)


@pytest.mark.plugin
def test_curriculum_1_is_read_by_name():
    from hcl_mm.adapters.base import read_curriculum

    record, loss = json.loads((ROOT / 'tests/samples/curriculum-v1.json').read_text()), Steering(TREE)
    loss.set_extra_state(read_curriculum(record, TREE.names, 'a.pth') | {'progress': 0.0})
    assert {name for name, chosen in zip(TREE.names, loss.selected) if chosen} == {'animal', 'cat', 'vehicle'}
    assert loss.curriculum.threshold == 12345.5
    with pytest.raises(HclError, match="another hierarchy; they differ at 'bus'"):
        read_curriculum(record, [*TREE.names, 'bus'], 'a.pth')
