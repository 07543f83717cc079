"""Coarse masks and pixel weights, against their plain formulas."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import jaccard_score
from torch.testing import assert_close

from hcl_mm import Hierarchy
from hcl_mm.functional.levels import mask_metrics
from hcl_mm.functional.pixels import NEVER, coarse_classes, leaves_below, merge_coarse, weigh_pixels
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.nn.steering import Steering

TREE = Hierarchy.from_paths(['shoes/boots', 'shoes/flat/sandals', 'shoes/flat/loafers', 'body/hair', 'body/skin'])
CLASSES = ['hair', 'shoes', 'boots', 'flat', 'sandals', 'loafers', 'skin']
SPACE = LabelSpace.fit(TREE, CLASSES, 'softmax')
LEAVES_OF = {0: [0], 1: [2, 4, 5], 2: [2], 3: [4, 5], 4: [4], 5: [5], 6: [6]}


def batch():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 7, 5, 4, generator=generator).index_fill(1, torch.tensor([1, 3]), NEVER)
    target = torch.randint(8, (2, 5, 4), generator=generator)
    return logits.requires_grad_(), target.masked_fill(target == 7, 255)


def test_a_coarse_pixel_costs_minus_the_log_of_its_leaves_sum():
    logits, target = batch()
    assert coarse_classes(SPACE).tolist() == [1, 3]
    loss = F.cross_entropy(merge_coarse(logits, target, leaves_below(SPACE)), target, ignore_index=255, reduction='sum')
    pixels = zip(logits.softmax(1).movedim(1, -1).reshape(-1, 7), target.flatten().tolist())
    plain = sum(-probs[LEAVES_OF[label]].sum().log() for probs, label in pixels if label != 255)
    assert_close(loss, plain)
    assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(plain, logits))


def test_hcl_pulls_a_coarse_pixel_towards_all_its_leaves_and_away_from_the_rest():
    logits, target = batch()
    target = torch.full_like(target, 1)
    steered = Steering(TREE, CLASSES, 'softmax', handover=None).steer(
        merge_coarse(logits, target, leaves_below(SPACE)), target
    )
    F.cross_entropy(steered, target).backward()
    assert (logits.grad[:, [2, 4, 5]] < 0).all() and (logits.grad[:, [0, 6]] > 0).all()


def test_weighted_pixels_have_the_gradient_of_class_weights():
    logits, target = batch()
    weights = torch.arange(1.0, 8)
    ours = F.cross_entropy(weigh_pixels(logits, target, weights), target, ignore_index=255, reduction='sum')
    plain = F.cross_entropy(logits, target, weights, ignore_index=255, reduction='sum')
    assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(plain, logits))


def test_a_coarse_pixel_is_scored_down_to_its_own_level():
    random = np.random.default_rng(0)
    true = random.integers(7, size=300)
    predicted = random.choice([0, 2, 4, 5, 6], 300)
    metrics = mask_metrics(np.bincount(true * 7 + predicted, minlength=49).reshape(7, 7), SPACE, [1, 3])
    levels = [['body', 'shoes', 'shoes', 'shoes', 'shoes', 'shoes', 'body']]
    levels += [
        ['hair', '', 'boots', 'flat', 'flat', 'flat', 'skin'],
        ['hair', '', 'boots', '', 'sandals', 'loafers', 'skin'],
    ]
    for depth, names in enumerate(map(np.array, levels), 1):
        counted = names[true] != ''
        expected = jaccard_score(names[true][counted], names[predicted][counted], average='macro')
        assert metrics[f'level{depth}_miou'] == pytest.approx(100 * expected)
    heights = {(0, 6): 1, (4, 5): 1, (2, 4): 2, (2, 5): 2}
    mistakes = [
        heights.get((min(pair), max(pair)), 3) for pair in zip(true, predicted) if pair[0] not in (1, 3, pair[1])
    ]
    assert metrics['severity'] == pytest.approx(np.mean(mistakes))
