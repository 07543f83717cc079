"""Hierarchical metrics, as sums that can be added up over batches and ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hcl_mm.decision.decoders import check_decoder, decode, distances_to_truth
from hcl_mm.errors import HclError
from hcl_mm.functional.nodes import class_scores, node_scores
from hcl_mm.functional.plan import check_columns, check_scores, plan_for
from hcl_mm.functional.propagate import ancestor_pairs, descendant_max
from hcl_mm.hierarchy import Hierarchy, LabelSpace

_BLOCK = 1 << 20  # scores a pass, which keeps the temporary tensors in the cache


@dataclass(frozen=True)
class MetricOptions:
    """Settings of the hierarchical metrics.

    Attributes:
        topk: The k of ``cons@k`` and ``dist@k``.
        thr: The score from which a node counts as predicted, for precision, recall, F1 and exact match.
        ignore: Nodes that are not scored, such as GO's three ontology roots.
        decoders: Decoders to score as well.
        confidence: For the ``back_off`` decoder.
    """

    topk: Sequence[int] = (3,)
    thr: float = 0.5
    ignore: Sequence[str] = ()
    decoders: Sequence[str] = ()
    confidence: float = 0.5

    def __post_init__(self) -> None:
        for method in self.decoders:
            check_decoder(method)
        if not all(isinstance(k, int) and k > 1 for k in self.topk):
            raise HclError(f'topk={self.topk!r} must list whole numbers from 2, such as (3, 5).')


def hierarchical_metrics(
    scores: Tensor, truth: Tensor, hierarchy: Hierarchy, options: MetricOptions | None = None
) -> dict[str, float]:
    """All the hierarchical metrics; ``docs/metrics.md`` defines each.

    Args:
        scores: ``(N, C)`` probabilities, in the order of ``hierarchy.names``.
        truth: ``(N, C)`` 0/1. Ancestors are added.
        hierarchy: The classes.
        options: The settings.

    Example:
        >>> tree = Hierarchy.from_paths(['animal/dog', 'animal/cat'])
        >>> result = hierarchical_metrics(torch.tensor([[0.9, 0.6, 0.3]]), torch.tensor([[0, 0, 1]]), tree)
        >>> result['hit@1'], result['leaf_hit@1'], result['leaf_dist']
        (100.0, 0.0, 1.0)
    """
    sums = MetricSums(hierarchy, options or MetricOptions())
    sums.add(scores, truth)
    return sums.result()


def set_counts(predicted: Tensor, truth: Tensor) -> Tensor:
    """``(3,)`` counts of closed ``(N, C)`` booleans: the rightly predicted, the predicted and the true nodes."""
    return torch.stack([torch.count_nonzero(side) for side in (predicted & truth, predicted, truth)])


def hierarchical_f1(predicted: Tensor, truth: Tensor, hierarchy: Hierarchy) -> float:
    """Micro F1, in percent, with ancestors added to both sides.

    Args:
        predicted: ``(N, C)`` 0/1.
        truth: ``(N, C)`` 0/1.
        hierarchy: The nodes.
    """
    rows = max(1, _BLOCK // len(hierarchy))
    counts = []
    for block_predicted, block_truth in zip(predicted.split(rows), truth.split(rows)):
        closed_predicted = descendant_max(block_predicted.bool(), hierarchy)
        closed_truth = descendant_max(block_truth.bool(), hierarchy)
        counts.append(set_counts(closed_predicted, closed_truth))
    true_positives, num_predicted, num_true = torch.stack(counts).sum(0).tolist()
    return 200 * true_positives / max(1, num_predicted + num_true)


class MetricSums:
    """A numerator and a denominator for each metric. Its memory does not grow with the samples."""

    def __init__(self, hierarchy: Hierarchy, options: MetricOptions) -> None:
        self.hierarchy = hierarchy
        self.options = options
        self.scored = torch.ones(len(hierarchy), dtype=torch.bool)
        self.scored[hierarchy.indices(options.ignore, 'ignore')] = False
        self.sums: dict[str, Tensor] = {}

    def add(
        self, scores: Tensor, truth: Tensor, class_probs: Tensor | None = None, unknown: Tensor | None = None
    ) -> None:
        """Count a batch.

        Args:
            scores: ``(N, C)`` probabilities.
            truth: ``(N, C)`` 0/1. Ancestors are added.
            class_probs: ``(N, C)``, each node's probability without its descendants', as :func:`class_scores` gives.
            unknown: ``(N, C)`` booleans: the nodes to leave out of their sample's ranking, and of its predicted set.
        """
        check_columns(scores, self.hierarchy)
        if truth.shape != scores.shape:
            raise HclError(f'The truth is {tuple(truth.shape)} and the scores {tuple(scores.shape)}. Make them alike.')
        check_scores(scores)
        rows = max(1, _BLOCK // len(self.hierarchy))
        for start in range(0, len(scores), rows):
            block = slice(start, start + rows)
            closed_truth = descendant_max(truth[block] > 0, self.hierarchy)
            block_class_probs = None if class_probs is None else class_probs[block]
            block_unknown = None if unknown is None else unknown[block]
            self.merge(self._measure(scores[block], closed_truth, block_class_probs, block_unknown))

    def add_outputs(
        self, outputs: Tensor, truth: Tensor, space: LabelSpace, coherent: bool = False, unknown: Tensor | None = None
    ) -> None:
        """As :meth:`add`, from a head's outputs.

        Args:
            outputs: ``(N, classes)`` probabilities.
            truth: ``(N, C)`` 0/1. Ancestors are added.
            space: Where the classes sit in the hierarchy.
            coherent: Raise each node's score to the largest of its descendants'.
            unknown: ``(N, C)`` booleans: the nodes to leave out.
        """
        check_scores(outputs)
        scores = node_scores(outputs, space)
        if coherent:
            scores = descendant_max(scores, self.hierarchy)
        self.add(scores, truth, class_scores(outputs, space), unknown)

    def merge(self, sums: Mapping[str, Tensor]) -> None:
        """Add the sums of another batch or rank: a ``(2,)`` numerator and denominator for each metric."""
        for name, pair in sums.items():
            if name in self.sums:
                self.sums[name] = self.sums[name] + pair.to(self.sums[name].device)
            else:
                self.sums[name] = pair

    def result(self) -> dict[str, float]:
        """The metrics. One that no sample defines is left out."""
        pairs = {name: pair.tolist() for name, pair in self.sums.items()}
        result = {name: part / whole for name, (part, whole) in pairs.items() if whole and not name.startswith('no_')}
        return result | {name: int(part) for name, (part, _) in pairs.items() if name.startswith('no_')}

    def _measure(
        self, scores: Tensor, truth: Tensor, class_probs: Tensor | None, unknown: Tensor | None
    ) -> dict[str, Tensor]:
        hierarchy = self.hierarchy
        plan = plan_for(self.hierarchy, scores)
        scored = self.scored.to(scores.device)
        sums: dict[str, Tensor] = {}

        def mean(name: str, values: Tensor, among: Tensor, unit: int = 1) -> None:
            sums[name] = torch.stack([(values.double() * among).sum() * unit, among.sum()])

        def at(values: Tensor, nodes: Tensor) -> Tensor:
            return values.gather(1, nodes[:, None])[:, 0]

        def known(values: Tensor, fill: float = -torch.inf) -> Tensor:
            return values if unknown is None else values.masked_fill(unknown, fill)

        # In this column order, the first maximum is the one that wins a tie.
        ranked = plan.top_down[scored[plan.top_down]]
        ranked_scores = known(scores).index_select(1, ranked)
        ranked_truth = truth.index_select(1, ranked)
        labelled = ranked_truth.any(1)
        everyone = torch.ones_like(truth[:, 0])
        distances = distances_to_truth(truth, hierarchy)
        top = ranked[_top(ranked_scores, max(self.options.topk, default=1))]
        best_true, first = ranked_scores.masked_fill(~ranked_truth, -torch.inf).max(1, keepdim=True)
        earlier = torch.arange(len(ranked), device=scores.device) < first
        rank = 1 + ((ranked_scores > best_true) | ((ranked_scores == best_true) & earlier)).sum(1)
        mean('hit@1', at(truth, top[:, 0]), labelled, 100)
        mean('mrr', 1 / rank.double(), labelled, 100)
        mean('dist', at(distances, top[:, 0]), labelled)
        for k in self.options.topk:
            mean(f'cons@{k}', _consistency(top[:, :k], hierarchy), everyone)

        is_end = plan.heights == 0
        if class_probs is not None:
            is_end = is_end | (class_probs > 0).any(0)
        leaves = ranked[is_end[ranked]]
        if len(leaves):
            has_leaf = truth.index_select(1, leaves).any(1)
            leaf_scores = known(scores if class_probs is None else class_probs).index_select(1, leaves)
            top_leaves = leaves[_top(leaf_scores, max(self.options.topk, default=1))]
            leaf_hit = at(truth, top_leaves[:, 0])
            leaf_distances = distances.gather(1, top_leaves)
            mean('leaf_hit@1', leaf_hit, has_leaf, 100)
            mean('leaf_dist', leaf_distances[:, 0], has_leaf)
            mean('severity', leaf_distances[:, 0], has_leaf & ~leaf_hit)
            for k in self.options.topk:
                mean(f'dist@{k}', leaf_distances[:, :k].double().mean(1), has_leaf)
            mean('no_leaf', ~has_leaf, everyone)
            for method in self.options.decoders:
                node = decode(known(scores, 0), hierarchy, method, self.options.confidence, class_probs)
                at_root = node < 0
                node = node.clamp_min(0)
                mean(f'{method}/hit', at(truth, node) & ~at_root, has_leaf, 100)
                # For an inner node, even a true one, this is its height: stopping early has a cost.
                distance = torch.maximum(at(distances, node), plan.heights[node] * ~is_end[node])
                mean(f'{method}/dist', distance.masked_fill(at_root, hierarchy.depth), has_leaf)
                mean(f'{method}/depth', plan.depths[node] * ~at_root, has_leaf)
        mean('no_label', ~labelled, everyone)

        predicted = known(descendant_max(scores >= self.options.thr, hierarchy), False) & scored
        scored_truth = truth & scored
        true_positives, num_predicted, num_true = set_counts(predicted, scored_truth).double()
        sums['precision'] = torch.stack([100 * true_positives, num_predicted])
        sums['recall'] = torch.stack([100 * true_positives, num_true])
        sums['f1'] = torch.stack([200 * true_positives, num_predicted + num_true])
        mean('exact_match', (predicted == scored_truth).all(1), everyone, 100)
        counts = torch.bincount(plan.depths[ranked], minlength=hierarchy.depth + 1)[1:].tolist()
        by_level = zip(ranked_scores.split(counts, 1), ranked_truth.split(counts, 1))
        for depth, (level_scores, level_truth) in enumerate(by_level, 1):
            if level_scores.shape[1]:
                mean(f'level{depth}_acc', at(level_truth, level_scores.argmax(1)), level_truth.any(1), 100)
        edges = scored[plan.edge_children] & scored[plan.edge_parents]
        children = scores.index_select(1, plan.edge_children[edges])
        parents = scores.index_select(1, plan.edge_parents[edges])
        is_tied = torch.isclose(children, parents, atol=0)  # an only child may differ from its parent by rounding
        violations = (children > parents) & ~is_tied
        sums['violations'] = torch.stack([100 * violations.sum(), edges.sum() * len(scores)]).double()
        return sums


def _top(scores: Tensor, k: int) -> Tensor:
    """The best k columns, earlier ones first among equals, which ``topk`` does not promise."""
    scores = scores.clone()
    columns = []
    for _ in range(min(k, scores.shape[1])):
        columns.append(scores.argmax(1, keepdim=True))
        scores.scatter_(1, columns[-1], -torch.inf)
    return torch.cat(columns, 1)


def _consistency(top: Tensor, hierarchy: Hierarchy) -> Tensor:
    """The share of pairs among each row's ranked nodes in which the higher one is no descendant of the lower."""
    if top.shape[1] < 2:
        return torch.ones_like(top[:, 0])
    nodes, ancestors = ancestor_pairs(hierarchy, top.device)
    keys = nodes * len(hierarchy) + ancestors
    higher, lower = torch.triu_indices(top.shape[1], top.shape[1], 1, device=top.device)
    pair_keys = top[:, higher] * len(hierarchy) + top[:, lower]
    return (keys[torch.searchsorted(keys, pair_keys).clamp_max(len(keys) - 1)] != pair_keys).double().mean(1)
