"""Where a model goes wrong: counts at each node, and confusions."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from pandas import DataFrame, Series
from scipy import sparse

from hcl_mm.decision.blocks import Rows, row_blocks
from hcl_mm.decision.decoders import top_node
from hcl_mm.decision.operating import coherent_scores, end_scores, has_end
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.functional.nodes import most_specific
from hcl_mm.reports.tables import node_table


class Confusion(NamedTuple):
    """The ``samples`` of node ``true`` that were taken for ``predicted``, whose common ancestor has this height."""

    true: int
    predicted: int
    height: int
    samples: np.ndarray


class Mistakes:
    """Predictions beside the truth, as sparse ``(N, C)`` booleans, so that thousands of classes cost little.

    Args:
        outputs: The head's ``(N, classes)`` probabilities.
        truth: ``(N, C)`` closed booleans.
        unknown: The same of the nodes that are neither true nor false, if there are any.
        rule: It gives the temperature, and the thresholds of tags.
        is_single: The prediction is then the best leaf, and samples with no true leaf are left out.

    Attributes:
        labels: The most specific true nodes.
        predictions: The most specific predicted nodes.
        truth: The labels with their ancestors.
        predicted: The predictions with theirs.
    """

    def __init__(self, outputs: Rows, truth: Rows, unknown: Rows | None, rule: DecisionRule, is_single: bool) -> None:
        self.space = rule.space
        self.is_single = is_single
        hierarchy = self.space.hierarchy
        labels = []
        predictions = []
        for rows in row_blocks(truth):
            probs = rule.temper(outputs[rows])
            is_true = truth[rows]
            if is_single:
                is_judged = has_end(is_true, self.space)[:, None]
                best = top_node(end_scores(probs, self.space), hierarchy)[:, None]
                is_true = is_true & is_judged
                is_predicted = torch.zeros_like(is_true).scatter(1, best, is_judged)
            else:
                is_reached = coherent_scores(probs, self.space) >= (0.5 if rule.thresholds is None else rule.thresholds)
                is_reached = is_reached if unknown is None else is_reached & ~unknown[rows]
                is_predicted = most_specific(is_reached.float(), hierarchy) > 0
            labels.append(sparse.csr_array((most_specific(is_true.float(), hierarchy) > 0).numpy()))
            predictions.append(sparse.csr_array(is_predicted.numpy()))
        self.labels = sparse.vstack(labels, format='csr')
        self.predictions = sparse.vstack(predictions, format='csr')
        self.truth = hierarchy.close(self.labels)
        self.predicted = hierarchy.close(self.predictions)

    @cached_property
    def is_right(self) -> np.ndarray:
        """``(N,)`` booleans: the samples that are wholly right."""
        errors = self.predictions > self.labels if self.is_single else self.truth != self.predicted
        return errors.sum(1) == 0

    def counts(self) -> dict[str, np.ndarray]:
        """For each node, the samples that are ``true`` there, ``predicted`` there, ``both``, and wholly ``right``."""
        return {
            'true': self.truth.sum(0),
            'predicted': self.predicted.sum(0),
            'both': self.truth.multiply(self.predicted).sum(0),
            'right': self.truth[np.flatnonzero(self.is_right)].sum(0),
        }

    def table(self) -> DataFrame:
        """The :func:`node_table` with scores in percent, which are missing where they are undefined."""
        nodes = node_table(self.space)
        counts = {name: Series(values[nodes.index], nodes.index) for name, values in self.counts().items()}
        true = counts['true']
        predicted = counts['predicted']
        both = counts['both']
        scores = {'precision': both / predicted, 'recall': both / true, 'f1': 2 * both / (true + predicted)}
        percents = {name: 100 * score for name, score in scores.items()}
        return nodes.assign(samples=true, predicted=predicted, **percents)

    def confusions(self, most: int) -> list[Confusion]:
        """Pairs of a missed and a false label, costliest first: by their count times their common ancestor's height.

        There are at most ``most`` of them.
        """
        hierarchy = self.space.hierarchy
        if self.is_single:
            missed = sparse.csc_array(self.labels > self.predictions)
            false = sparse.csc_array(self.predictions > self.labels)
        else:
            missed = sparse.csc_array(self.labels > self.predicted)
            false = sparse.csc_array(self.predictions > self.truth)
        pairs = (missed.T.astype(np.int64) @ false.astype(np.int64)).tocoo()
        if not pairs.nnz:
            return []
        shared = hierarchy.closure[pairs.row].multiply(hierarchy.closure[pairs.col])
        nearness = shared.multiply((hierarchy.depth - hierarchy.heights)[None]).max(axis=1).toarray().ravel()
        heights = hierarchy.depth - nearness
        confusions = []
        for pair in np.lexsort((pairs.col, pairs.row, -pairs.data * heights))[:most]:
            true = int(pairs.row[pair])
            predicted = int(pairs.col[pair])
            samples = np.intersect1d(missed[:, [true]].indices, false[:, [predicted]].indices)
            confusions.append(Confusion(true, predicted, int(heights[pair]), samples))
        return confusions
