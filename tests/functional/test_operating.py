import math
import random

import pytest
import torch
from hypothesis import given, settings

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.decision.labels import LabelNames
from hcl_mm.decision.levels import allowed_nodes, level_names
from hcl_mm.decision.operating import AnswerPaths, operating_metrics
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.decision.spans import Span, merge_spans
from hcl_mm.functional import decode, node_scores, node_targets
from hcl_mm.hierarchy import LabelSpace
from tests import plain
from tests.plain import TREE

LEAVES = ['bulldog', 'poodle', 'cat', 'car']
SPACE = LabelSpace.fit(TREE, LEAVES, 'softmax')
ROW = torch.tensor([[0.4, 0.3, 0.2, 0.1]])


def labels_of(outputs, space=SPACE, thr=None, **rule):
    thresholds = None if thr is None else [thr] * len(space.hierarchy)
    return LabelNames(space)(DecisionRule(space, thresholds=thresholds, **rule).decide(outputs))


def chosen(outputs=ROW, space=SPACE, **rule):
    return [(label.label, round(label.score, 4), label.guess) for label in labels_of(outputs, space, **rule)[0]]


def plain_answer(space, row, label, threshold, flat):
    """Whether the answer is right, and its information, by walking up."""
    tree, count = space.hierarchy, len(space.classes)
    node = min(range(count), key=lambda candidate: (-row[candidate], plain.depth(tree, candidate), candidate))
    while node is not None:
        under = [candidate for candidate in plain.descendants(tree, node) if candidate < count]
        if min(1, sum(row[candidate] for candidate in under)) > threshold:
            right = node in plain.ancestors(tree, label)
            return right, right * (math.log(count / len(under)) / math.log(count) if count > 1 else 1)
        node = (
            None if flat else max(tree.parents[node], key=lambda candidate: plain.depth(tree, candidate), default=None)
        )
    return True, 0


@settings(max_examples=20)
@given(plain.seeds)
def test_the_curve_equals_trying_every_threshold(seed):
    tree, rng = plain.random_hierarchy(seed, most=8), random.Random(seed)
    classes = [name for name, height in zip(tree.names, tree.heights) if not height or rng.random() < 0.2]
    space = LabelSpace.fit(tree, classes, 'softmax')
    rows = [torch.tensor(rng.choices(range(len(classes)), k=8)).bincount(minlength=len(classes)) / 8 for _ in range(12)]
    outputs = torch.stack(rows)  # eighths, so that sums are exact and many are tied
    labels = [rng.choices(range(len(classes)), (row + 0.02).tolist())[0] for row in rows]
    truth = node_targets(torch.eye(len(classes))[labels], space) > 0
    paths = AnswerPaths.of(outputs, truth, space)
    metrics = operating_metrics(paths)
    for prefix, answers in (('', paths), ('flat_', paths.flat())):
        points = []
        for threshold in [step / 8 for step in range(-1, 9)]:
            plain_answers = [plain_answer(space, *pair, threshold, prefix) for pair in zip(outputs.tolist(), labels)]
            points.append([100 * sum(side) / 12 for side in zip(*plain_answers)])
            assert [answers.at(threshold)[name] for name in ('accuracy', 'specificity')] == pytest.approx(points[-1])
            if threshold >= 0:
                assert (answers.safe_from() <= threshold).tolist() == [right for right, _ in plain_answers]

        def best(asked, points=points):
            return max(specificity for accuracy, specificity in points if accuracy >= asked)

        assert [metrics[f'{prefix}specificity@{asked}'] for asked in (90, 99)] == pytest.approx([best(90), best(99)])
        assert metrics[f'{prefix}area'] == pytest.approx(sum(best(100 * (n + 0.5) / 12) for n in range(12)) / 12)


def test_worked_shares_and_a_label_with_no_leaf():
    outputs = torch.tensor([[0.9, 0.1, 0, 0], [0.4, 0.5, 0.1, 0], [0.3, 0.1, 0.2, 0.4], [0.9, 0.1, 0, 0]])
    truth = node_targets(torch.eye(4)[[0, 0, 2, 0]], SPACE) > 0
    truth[3, 0] = False
    assert AnswerPaths.of(outputs, truth, SPACE).at(0.7) == pytest.approx(
        dict(accuracy=100, answered=200 / 3, answered_accuracy=100, specificity=50, leaf=100 / 3)
        | dict(level1=200 / 3, level2=200 / 3, level3=100 / 3)
    )


def test_a_promise_climbs_from_the_best_leaf():
    assert [chosen(threshold=at) for at in (0.3, 0.5, 0.8, 0.95)] == [
        [('bulldog', 0.4, False)], [('dog', 0.7, False)], [('animal', 0.9, False)], [],
    ]  # fmt: skip
    ((label,),) = labels_of(ROW)
    assert label.levels == ('level1', 'level2', 'level3') and label.path_scores == pytest.approx((0.9, 0.7, 0.4))


def test_every_way_to_back_off_climbs_from_the_best_leaf():
    tree = Hierarchy.from_paths(['dog/a', 'dog/b', 'cat/c', 'cat/d'])
    space = LabelSpace.fit(tree, 'abcd', 'softmax')
    row = torch.tensor([[0.3, 0.3, 0.39, 0.01]])
    assert chosen(row, space, threshold=0.5) == []
    assert decode(node_scores(row, space), space.hierarchy, 'back_off', 0.5).tolist() == [-1]


def test_the_top_k_of_a_softmax_with_an_inner_class_adds_up_to_1():
    space = LabelSpace.fit(TREE, ['dog', 'bulldog', 'cat', 'car'], 'softmax')
    assert chosen(torch.tensor([[0.25, 0.19, 0.4, 0.16]]), space, topk=9) == [
        ('cat', 0.4, False), ('dog', 0.25, False), ('bulldog', 0.19, False), ('car', 0.16, False),
    ]  # fmt: skip


def test_a_level_is_chosen_by_its_own_probability_and_a_shallow_leaf_stands_for_itself(write):
    tree = Hierarchy.from_file(write('t.csv', 'order,family,species\no,a,a1\no,a,a2\no,b,b1\np,c,c1\np,d,\n'))
    space = LabelSpace.fit(tree, ['a1', 'a2', 'b1', 'c1', 'd'], 'softmax')
    row = torch.tensor([[0.2, 0.2, 0.3, 0.05, 0.25]])
    assert level_names(space.hierarchy) == ['order', 'family', 'species']
    assert chosen(row, space, level='Family') == chosen(row, space, level=2) == [('o/a', 0.4, False)]
    assert chosen(row, space, level='family', threshold=0.5) == [('o/a', 0.4, True)]
    assert [name for name, *_ in chosen(row, space, level='species', topk=2)] == ['b1', 'd']
    assert [name for name, *_ in chosen(row, space, level='family', thr=0.28)] == ['o/a', 'o/b']
    with pytest.raises(HclError, match="no level 'genus'. Choose among 'order', 'family', 'species'"):
        DecisionRule(space, level='genus')


@pytest.mark.parametrize('rule', [dict(topk=4), dict(thr=0.0), dict(decoder='top_down'), dict(threshold=0.5)], ids=str)
def test_a_checklist_renormalises_and_nothing_else_is_answered(rule):
    with pytest.warns(HclWarning, match="list.txt: 1 of its 4 names .*'wolf'"):
        allowed = allowed_nodes(SPACE, 'animal', ['Poodle', 'cat', 'vehicle', 'wolf'], 'list.txt')
    answers = chosen(ROW, allowed=allowed, **rule)
    assert answers == [('poodle', 0.6, False), ('cat', 0.4, False)][: 2 if rule.keys() & {'topk', 'thr'} else 1]


def test_a_checklist_masks_sigmoids_and_must_leave_something():
    space, row = LabelSpace(TREE, TREE.names, 'sigmoid'), torch.tensor([[0.9, 0.8, 0.7, 0.1, 0.6, 0.9, 0.9]])
    allowed = allowed_nodes(space, None, ['cat', 'poodle'], '')
    answers = chosen(row, space, thr=0.5, allowed=allowed)
    assert answers == [('dog', 0.8, False), ('cat', 0.6, False)]
    for within, only, message in (('dog', ['car'], 'nothing within'), (None, ['x'], 'no class'), ('dgo', None, 'dog')):
        with pytest.raises(HclError, match=message):
            allowed_nodes(space, within, only, 'list')


def test_spans_join_equal_neighbours_and_weigh_by_time():
    rows = torch.tensor([[0.9, 0.1, 0, 0], [0.6, 0.4, 0, 0], [0.5, 0.5, 0, 0], [0.25] * 4, [0.1, 0.1, 0.3, 0.5]])
    spans = merge_spans(map(Span, [0, 2, 3, 4, 5], [2, 3, 4, 5, 6], labels_of(rows, threshold=0.55)))
    rounded = [(start, end, [(label.label, round(label.score, 4)) for label in labels]) for start, end, labels in spans]
    assert rounded == [
        (0, 3, [('bulldog', 0.8)]), (3, 4, [('dog', 1)]), (4, 5, [('animal', 0.75)]), (5, 6, []),
    ]  # fmt: skip
