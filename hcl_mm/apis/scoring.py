"""Scoring predictions from any framework. It needs no OpenMMLab."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.decision.operating import AnswerPaths, operating_metrics
from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.classes import read_classes
from hcl_mm.formats.per_class import Records
from hcl_mm.formats.scores import Scores, read_scores, read_truth
from hcl_mm.functional import descendant_max, node_logits, node_scores, ranking_metrics
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, LabelSpace, as_hierarchy
from hcl_mm.io.text import text_encoding
from hcl_mm.samples import SampleTable
from hcl_mm.samples.reading import open_taxonomy, split_reading
from hcl_mm.type_aliases import Keywords, ReadingOptions


@dataclass(frozen=True)
class Scored:
    """The ``metrics``, under the keys that training reports, and the AP and AUC of each class in ``per_class``."""

    metrics: dict[str, float]
    per_class: Records


def score(
    truth: str | Path,
    scores: str | Path,
    hierarchy: HierarchyLike | None = None,
    activation: str | None = None,
    ignore: Sequence[str] = (),
    coherent: bool = False,
    logits: bool = False,
    *,
    topk: Sequence[int] | None = None,
    thr: float | None = None,
    decoders: Sequence[str] | None = None,
    confidence: float | None = None,
    encoding: str | None = None,
    classes: str | Path | None = None,
    reading: ReadingOptions | None = None,
) -> Scored:
    """Compute every metric for predictions from any framework. Rows are matched by id, and columns by name.

    Args:
        truth: A label table or an .npz file.
        scores: A table with a column for each class, or an .npz file.
        hierarchy: The taxonomy, unless an .npz file holds it. Without one there are only ranking metrics.
        activation: How an inner node without a column gets its score: ``'softmax'`` adds up its leaves' scores, and
            ``'sigmoid'`` takes the largest.
        ignore: Nodes that are not scored.
        coherent: Compute the ranking metrics over all nodes, after raising each node's score to the largest among its
            descendants. AU(PRC) is defined this way.
        logits: The scores are logits, so apply the activation first.
        topk: The k of ``cons@k`` and ``dist@k``; 3 by default.
        thr: The score from which a node counts as predicted; 0.5 by default.
        decoders: Decoders to score as well.
        confidence: The score at which the ``back_off`` decoder stops going up; 0.5 by default.
        encoding: The encoding of the text files; by default it is detected.
        classes: A file of class names in order, for true labels that are ids or indices, and for score columns named 0,
            1, ...
        reading: How to read the truth and the taxonomy, where their content is misread. The keys are the names of the
            command's flags.
    """
    metric_arguments: Keywords = dict(topk=topk, thr=thr, decoders=decoders or None, confidence=confidence)
    options = {name: value for name, value in metric_arguments.items() if value is not None}
    layout, taxonomy_layout, reading_encoding = split_reading(reading)
    if classes is not None:
        layout = replace(layout, names=str(classes))
    with text_encoding(encoding or reading_encoding):
        predictions = read_scores(scores)
        file = hierarchy if isinstance(hierarchy, str | Path) else None
        taxonomy = open_taxonomy(file, taxonomy_layout, layout.names)
        if not taxonomy and hierarchy is None:
            taxonomy = predictions.taxonomy
        if taxonomy:
            hierarchy = Hierarchy.from_taxonomy(taxonomy)
        if layout.names and predictions.classes == tuple(map(str, range(len(predictions.classes)))):
            names = read_classes(layout.names)
            if len(names) == len(predictions.classes):
                predictions = replace(predictions, classes=names)
        tree = Hierarchy(predictions.classes, [()] * len(predictions.classes), source=f'the columns of {scores}')
        if hierarchy is not None:
            tree = as_hierarchy(hierarchy)
        labels = read_truth(truth, layout, tree.spellings())
    hierarchy_flags = list(options)
    if coherent:
        hierarchy_flags.append('coherent')
    if activation and not logits:
        hierarchy_flags.append('activation')
    if hierarchy is None and hierarchy_flags:
        warn(f'Without a hierarchy, --{" and --".join(hierarchy_flags)} can change nothing. Add --hierarchy FILE.')
    elif confidence is not None and 'back_off' not in (decoders or ()):
        warn('--confidence changes nothing without the back_off decoder. Add --decoders back_off.')
    rows = _rows(labels, [name for name, _ in labels.unused], predictions)
    values = torch.from_numpy(predictions.values[rows].astype(np.float64))
    space = LabelSpace.fit(tree, predictions.classes, 'sigmoid', f'{scores}, header')
    if activation and predictions.activation not in (None, activation):
        warn(f'{scores}: is from a {predictions.activation} head, and is scored as {activation}, as --activation says.')
    activation = activation or predictions.activation or _activation(values, space, logits, str(scores))
    space = LabelSpace(space.hierarchy, space.classes, activation)
    if logits:
        odds = node_logits(values, space)
        if activation != 'sigmoid':
            values = _softmax_odds(values)
        values = _probabilities(values)
    elif hierarchy is not None and (values.min() < 0 or values.max() > 1 + 1e-4):
        raise HclError(f'{scores}: has scores outside 0 to 1. Give probabilities, or add --logits.')
    labels.taxonomy = None
    data = SampleTable.from_annotations(labels, tree, space.hierarchy.names)
    targets = torch.from_numpy(data.labels.toarray())
    metrics = {}
    unknown = None if data.unknown is None else torch.from_numpy(data.unknown.toarray())
    if hierarchy is not None:
        sums = MetricSums(space.hierarchy, MetricOptions(ignore=ignore, **options))
        sums.add_outputs(values, targets, space, unknown=unknown)
        metrics = {f'hier/{name}': value for name, value in sums.result().items()}
        curve = operating_metrics(AnswerPaths.of(values, targets, space))
        metrics |= {f'operating/{name}': value for name, value in curve.items()}
    ranked = values
    if coherent:
        ranked = descendant_max(odds if logits else node_scores(values, space), space.hierarchy)
    ignored = set(space.nodes_of(ignore, 'ignore'))
    columns = [column for column in range(ranked.shape[1]) if column not in ignored]
    if unknown is not None:
        unknown = unknown[:, columns]
    ranking = ranking_metrics(ranked[:, columns], targets[:, columns], unknown=unknown)
    names = space.node_names
    metrics |= {f'ranking/{name}': value for name, value in ranking.summary().items()}
    return Scored(metrics, ranking.records([names[column] for column in columns]))


def _softmax_odds(logits: torch.Tensor) -> torch.Tensor:
    """Each class's ``log(p / (1 - p))``. Only a row's largest would cancel, so its rivals are added up apart."""
    largest = logits.argmax(1, keepdim=True)
    logs = logits.log_softmax(1)
    rivals = logs.scatter(1, largest, -torch.inf).logsumexp(1, keepdim=True)
    return logs - (-logs.exp()).log1p().scatter(1, largest, rivals)


def _probabilities(odds: torch.Tensor) -> torch.Tensor:
    """The sigmoid, in which values that differ stay apart: where it rounds them to one, they get adjacent floats."""
    distinct, position = odds.unique(return_inverse=True)
    steps = torch.arange(len(distinct))
    slack = distinct.sigmoid().view(torch.int64) - steps  # the bits of positive floats count in their order
    slack = slack.flip(0).cummin(0).values.flip(0).clamp_min(0)
    return (slack + steps).view(torch.float64)[position]


def _rows(labels: Annotations, left_out: Sequence[str], predictions: Scores) -> list[int]:
    """The row of the scores for each row of the truth."""
    row_of = {name: index for index, name in enumerate(predictions.ids)}
    truth_ids = {*labels.ids, *left_out}
    if missing := [name for name in labels.ids if name not in row_of]:
        hint = (
            'Add them'
            if truth_ids & row_of.keys()
            else f'Its own are like {quote(predictions.ids[0])}: spell both alike'
        )
        raise HclError(f'{predictions.source}: has no row for the ids {listing(missing)} of {labels.source}. {hint}.')
    if extra := [name for name in predictions.ids if name not in truth_ids]:
        raise HclError(f'{labels.source}: has no row for the ids {listing(extra)} of {predictions.source}. Add them.')
    return [row_of[name] for name in labels.ids]


def _activation(values: torch.Tensor, space: LabelSpace, logits: bool, source: str) -> str:
    if space.per_node and (not logits or space.hierarchy.depth > 1):
        return 'sigmoid'
    if logits:
        raise HclError(f'{source}: logits need --activation softmax or sigmoid. Say which the model has.')
    if (values.sum(1) - 1).abs().max() < 0.01:
        activation = 'softmax'
        rule = 'sum of its leaves, as the rows add up to 1'
    else:
        activation = 'sigmoid'
        rule = 'maximum of its leaves'
    warn(f'{source}: a node with no column gets the {rule}. Choose with --activation softmax or sigmoid.')
    return activation
