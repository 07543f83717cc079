"""All the documented metrics of some predictions, at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.decision.operating import AnswerPaths, operating_metrics, rows_a_pass
from hcl_mm.functional.balance import class_averages, decisions
from hcl_mm.functional.ranking import ranking_metrics
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.samples import SampleTable


def node_truth(samples: SampleTable, space: LabelSpace) -> tuple[Tensor, Tensor | None]:
    """``(N, C)`` closed booleans of the true nodes, and the same of the unknown ones if there are any.

    Args:
        samples: Over the classes or the nodes of ``space``, in its order.
        space: The classes and the hierarchy.
    """
    nodes = samples.over(space.hierarchy, range(len(samples.classes)))
    truth = torch.from_numpy(nodes.labels.toarray())
    if nodes.unknown is None or not nodes.unknown.count_nonzero():
        return truth, None
    return truth, torch.from_numpy(nodes.unknown.toarray())


def all_metrics(
    outputs: Tensor,
    truth: Tensor,
    unknown: Tensor | None,
    space: LabelSpace,
    single_label: bool,
    counts: Sequence[float] | None = None,
) -> dict[str, float]:
    """The ``class/`` and ``ranking/`` keys; with a tree, ``hier/``; and with one label a sample, ``operating/``.

    Args:
        outputs: The head's ``(N, classes)`` probabilities.
        truth: From :func:`node_truth`.
        unknown: The same.
        space: The classes and the hierarchy.
        single_label: Whether just one class is true of a sample.
        counts: The training samples of each class, for the frequent, middling and rare ones.
    """
    if not len(outputs):
        return {}
    classes = outputs.shape[1]
    sums = MetricSums(space.hierarchy, MetricOptions())
    totals = torch.zeros(3, classes, dtype=torch.float64)
    for rows in torch.arange(len(outputs)).split(rows_a_pass(space)):
        unknown_rows = None if unknown is None else unknown[rows]
        predicted, true = decisions(outputs[rows], truth[rows], unknown_rows, space, single_label)
        totals += torch.stack([(predicted & true).sum(0), predicted.sum(0), true.sum(0)])
        if space.hierarchy.depth > 1:
            sums.add_outputs(outputs[rows], truth[rows], space, False, unknown_rows)
    by_class = class_averages(totals[0], totals[1], totals[2], None if counts is None else torch.tensor(counts))
    if single_label and totals[2].any():
        by_class = {'top1': float(100 * totals[0].sum() / totals[2].sum())} | by_class
    ranking = ranking_metrics(outputs, truth[:, :classes], unknown=None if unknown is None else unknown[:, :classes])
    families = {'class': by_class, 'hier': sums.result(), 'ranking': ranking.summary()}
    if single_label:
        families['operating'] = operating_metrics(AnswerPaths.of(outputs, truth, space))
    return {f'{family}/{name}': value for family, metrics in families.items() for name, value in metrics.items()}
