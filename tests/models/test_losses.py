import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from hcl_mm import HclError
from hcl_mm.models import Binding, HierarchicalClsHead, HierarchicalCurriculumLoss
from hcl_mm.models.binding import bind_all
from hcl_mm.models.loss import build_module
from tests import plain
from tests.nn.test_hcl import HEADS, batch, selected_loss
from tests.plain import TREE, randn, random_truth, seeds
from tests.runs import LEAVES


def test_with_no_hook_a_selection_can_be_set_and_the_activation_is_not_guessed():
    core = selected_loss(TREE, 0.3, classes=LEAVES)
    with pytest.raises(HclError, match='Say so with activation='):
        HierarchicalCurriculumLoss(TREE, classes=LEAVES).select(core.selected, 0.3)
    loss = HierarchicalCurriculumLoss(TREE, classes=LEAVES, activation='sigmoid')
    loss.select(core.selected, 0.3)
    assert_close(loss(*batch(HEADS[2])), core(*batch(HEADS[2])))
    assert not loss.state_dict()


def test_mistakes_are_refused():
    with pytest.raises(HclError, match='CurriculumHook'):
        HierarchicalCurriculumLoss(TREE)(*batch({}))
    with pytest.raises(HclError, match='classes='):
        HierarchicalCurriculumLoss(TREE, curriculum=False)(*batch(HEADS[1]))
    with pytest.raises(HclError, match="'bull dog' is not in .*nearest: 'bulldog'"):
        HierarchicalCurriculumLoss(TREE, classes=['bull dog', 'cat'], curriculum=False)(
            torch.zeros(1, 2), torch.zeros(1, 2)
        )
    with pytest.raises(HclError, match='loss for each class'):
        selected_loss(TREE, base_loss=dict(type='CrossEntropyLoss'))(*batch({}))
    for targets in (torch.full((2, 7), 2.0), torch.tensor([0, 7])):
        with pytest.raises(RuntimeError, match='outside 0 to 1'):
            selected_loss(TREE)(torch.zeros(2, 7), targets)


@pytest.mark.parametrize(
    'name', ['BCE', 'Focal', 'Softmax', 'HierarchicalCrossEntropy', 'SoftLabel', 'ConditionalSoftmax', 'MaxConstraint']
)
def test_each_baseline_fits_the_node_head_with_several_paths_inner_labels_and_none(name):
    head = HierarchicalClsHead(7, 7, dict(type=f'hcl_mm.{name}Loss'))
    binding = Binding(TREE.names, 'sigmoid', TREE, scores_by_loss=True)
    bind_all(head, binding)
    targets = torch.cat([torch.eye(7)[TREE.leaves.tolist()], torch.tensor([[0, 1, 0, 0, 0, 0, 1.0], [0] * 7])])
    optimizer = torch.optim.Adam(head.parameters(), 0.2)
    for _ in range(100):
        optimizer.zero_grad()
        head.loss((torch.eye(6, 7),), targets)['loss'].backward()
        optimizer.step()
    scores = head.scores(head((torch.eye(6, 7),)))
    assert torch.equal(scores[:4] > 0.5, plain.descendant_max(targets[:4], TREE) > 0)
    assert scores[4, [0, 1, 5, 6]].min() > 0.4 > scores[4, 4]
    if name not in ('BCE', 'Focal'):
        assert_close(scores, plain.descendant_max(scores, TREE))


@given(seed=seeds)
def test_focal_is_its_formula(seed):
    logits, targets = randn(seed, 3, 7), random_truth(seed, TREE, 3)
    right = torch.where(targets > 0, logits.sigmoid(), 1 - logits.sigmoid())
    assert_close(
        build_module(dict(type='hcl_mm.FocalLoss'))(logits, targets), -((1 - right) ** 2 * right.log()).sum() / 3
    )
