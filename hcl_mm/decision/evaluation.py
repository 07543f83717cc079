"""All the documented metrics of some predictions, at once."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hcl_mm.decision.blocks import Rows, SparseRows, row_blocks
from hcl_mm.decision.calibration import count_labels
from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.decision.operating import AnswerPaths, operating_metrics
from hcl_mm.decision.ranks import ranking_of_rows
from hcl_mm.functional.balance import class_averages, decisions
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.samples import SampleTable


def node_rows(samples: SampleTable, space: LabelSpace) -> tuple[Rows, Rows | None]:
    """``(N, C)`` closed booleans of the true nodes, and the same of the unknown ones if there are any.

    The samples are over the classes or the nodes of ``space``, in its order.
    """
    nodes = samples.over(space.hierarchy, range(len(samples.classes)))
    has_unknown = nodes.unknown is not None and nodes.unknown.count_nonzero()
    return SparseRows(nodes.labels), SparseRows(nodes.unknown) if has_unknown else None


def node_truth(samples: SampleTable, space: LabelSpace) -> tuple[Tensor, Tensor | None]:
    """:func:`node_rows` as tensors, for samples that are few enough."""
    truth, unknown = node_rows(samples, space)
    return truth[:], None if unknown is None else unknown[:]


def all_metrics(
    outputs: Rows,
    truth: Rows,
    unknown: Rows | None,
    space: LabelSpace,
    single_label: bool,
    counts: Sequence[float] | None = None,
    ignore: Sequence[str] = (),
) -> dict[str, float]:
    """The ``class/`` and ``ranking/`` keys; with a tree, ``hier/``; and with one label a sample, ``operating/``.

    Args:
        outputs: The head's ``(N, classes)`` probabilities, on the host.
        truth: From :func:`node_rows`.
        unknown: The same.
        space: The classes and the hierarchy.
        single_label: Whether just one class is true of a sample.
        counts: The training samples of each class, for the frequent, middling and rare ones.
        ignore: Nodes that the ``class/``, ``hier/`` and ``ranking/`` keys leave out.
    """
    if not len(outputs):
        return {}
    ignored = [space.hierarchy.names[node] for node in space.nodes_of(ignore, '--ignore')]
    sums = MetricSums(space.hierarchy, MetricOptions(ignore=ignored))
    is_scored = sums.scored[: outputs.shape[1]]
    totals = torch.zeros(3, outputs.shape[1], dtype=torch.float64)
    paths = []
    for rows in row_blocks(truth):
        probs, true = outputs[rows], truth[rows]
        unknown_rows = None if unknown is None else unknown[rows]
        totals += count_labels(*decisions(probs, true, unknown_rows, space, single_label))
        if space.hierarchy.depth > 1:
            sums.add_outputs(probs, true, space, False, unknown_rows)
        if single_label:
            paths.append(AnswerPaths.of(probs, true, space))
    totals *= is_scored
    ranking = ranking_of_rows(outputs, truth, unknown, is_scored)
    ranking = replace(ranking, ap=ranking.ap[is_scored], auc=ranking.auc[is_scored])
    by_class = class_averages(totals[0], totals[1], totals[2], None if counts is None else torch.tensor(counts))
    if single_label and totals[2].any():
        by_class = {'top1': float(100 * totals[0].sum() / totals[2].sum())} | by_class
    families = {'class': by_class, 'hier': sums.result(), 'ranking': ranking.summary()}
    if single_label:
        families['operating'] = operating_metrics(AnswerPaths.joined(paths))
    return {f'{family}/{name}': value for family, metrics in families.items() for name, value in metrics.items()}
