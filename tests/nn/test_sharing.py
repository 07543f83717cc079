import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from sklearn import metrics
from torch.testing import assert_close

from hcl_mm import nn
from hcl_mm.functional.balance import class_averages, frequency_bands
from hcl_mm.hierarchy import LabelSpace
from tests import plain
from tests.plain import randn, random_hierarchy, seeds


@given(seed=seeds)
def test_a_logit_is_the_sum_of_its_paths_and_the_layer_swaps_with_a_plain_one(seed):
    tree = random_hierarchy(seed)
    space = LabelSpace.fit(tree, [name for node, name in enumerate(tree.names) if (node + seed) % 3] or tree.names)
    count, inputs = len(space.classes), randn(seed, 5, 4)
    layer, linear = nn.SharingLinear(4, space).double(), torch.nn.Linear(4, count).double()
    layer.node_weights.data = randn(seed + 1, len(space.hierarchy), 4)
    of_nodes = inputs @ layer.node_weights.t()
    slow = torch.stack([of_nodes[:, sorted(plain.ancestors(space.hierarchy, c))].sum(1) for c in range(count)], 1)
    assert_close(layer(inputs), slow)
    assert_close(
        *(torch.autograd.grad(outputs.square().sum(), layer.node_weights) for outputs in (layer(inputs), slow))
    )
    folded = copy.deepcopy(layer.state_dict())
    layer.load_state_dict(linear.state_dict())
    assert_close(layer(inputs), linear(inputs))
    linear.load_state_dict(folded)
    assert_close(linear(inputs), slow)
    with pytest.raises(RuntimeError, match='size mismatch for weight'):
        layer.load_state_dict(torch.nn.Linear(5, count).state_dict())


def test_adjustment_takes_the_prior_out_of_a_model_that_sees_nothing():
    labels, bias = torch.tensor([0] * 8 + [1] * 2), torch.zeros(3, requires_grad=True)
    loss, optimizer = nn.LogitAdjustedLoss([8, 2, 0]), torch.optim.SGD([bias], 1)
    assert_close(loss(bias.expand(10, 3), labels), F.cross_entropy(torch.tensor([[8.0, 2, 8]] * 10).log(), labels))
    for _ in range(200):
        optimizer.zero_grad()
        loss(bias.expand(10, 3), labels).backward()
        optimizer.step()
    assert bias[0].item() == pytest.approx(bias[1].item(), abs=0.01) and bias[2] < bias[1] - 3


@given(seed=seeds)
def test_class_averages_are_scikit_learns(seed):
    truth, predicted = torch.cat([torch.arange(6), randn(seed, 40, 6).argmax(1)]), randn(seed + 1, 46, 6).argmax(1)
    counts = [torch.bincount(side, minlength=6).double() for side in (truth[truth == predicted], predicted, truth)]
    ours = class_averages(*counts, torch.tensor([27, 10, 8, 4, 2, 1]))
    assert ours['accuracy'] == pytest.approx(100 * metrics.balanced_accuracy_score(truth, predicted))
    assert ours['macro_f1'] == pytest.approx(100 * metrics.f1_score(truth, predicted, average='macro'))
    for band, classes in (('frequent', [0, 1]), ('middling', [2, 3]), ('rare', [4, 5])):
        recall = metrics.recall_score(truth, predicted, labels=classes, average='macro')
        assert ours[f'{band}_accuracy'] == pytest.approx(100 * recall)


def test_classes_of_one_size_are_all_frequent():
    assert frequency_bands(torch.full((3,), 7))['frequent'].all()
