"""mAP, AUC and micro AP, for MMEngine."""

from collections.abc import Sequence

import numpy as np
import torch
from mmengine.logging import print_log

from hcl_mm.errors import listing
from hcl_mm.evaluation.base import BatchMetric, ScoredBatch
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.formats.per_class import Records
from hcl_mm.functional import descendant_max, node_scores
from hcl_mm.functional.plan import check_scores
from hcl_mm.functional.ranking import ranking_of_batches
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.registry import METRICS

Arrays = tuple[np.ndarray, np.ndarray]


@METRICS.register_module()
class RankingMetric(BatchMetric):
    """``ranking/map``, ``ranking/auc`` and ``ranking/micro_ap``, exact under ties. It keeps 5 bytes a score.

    Args:
        coherent: Score every node of the hierarchy, each raised to its descendants' maximum. By default the head's own
            outputs are scored as they are.
        ignore: Classes that are not scored.
        classwise: Also report ``ranking/ap/NAME`` and ``ranking/auc/NAME``.
        hierarchy: Score on this taxonomy, where otherwise the run's is used.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: The head's, where no hook tells it.
        prefix: Replaces the start of the keys.
        collect_device: Accepted as by any MMEngine metric. It changes nothing.

    Attributes:
        per_class: After an evaluation, on the main rank: each class's ``name``, ``positives``, ``ap`` and ``auc``.
    """

    default_prefix = 'ranking'

    def __init__(
        self,
        coherent: bool = False,
        ignore: Sequence[str] = (),
        classwise: bool = False,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        prefix: str | None = None,
        collect_device: str = 'cpu',
    ) -> None:
        super().__init__(hierarchy, classes, activation, prefix, collect_device)
        self.coherent = coherent
        self.ignore = ignore
        self.classwise = classwise
        self.per_class: Records = []

    def add(self, batch: ScoredBatch) -> None:
        """Keep the scored columns of the batch on the host."""
        scores = batch.scores
        columns = self._columns()
        if self.coherent:
            scores = descendant_max(node_scores(scores, self.space), self.space.hierarchy)
        scores = scores[:, columns]
        check_scores(scores)
        truth = batch.truth[:, columns]
        if batch.unknown is not None:
            scores = scores.masked_fill(batch.unknown[:, columns], -torch.inf)
            truth = truth & ~batch.unknown[:, columns]
        self.results.append((scores.cpu().numpy(), truth.cpu().numpy()))

    def take_state(self) -> list[Arrays]:
        state = self.results
        self.results = []
        return state

    def compute_metrics(self, results: list[list[Arrays]]) -> dict[str, float]:
        """Rank all the ranks' scores together."""
        batches = [(torch.from_numpy(scores), torch.from_numpy(truth)) for state in results for scores, truth in state]
        ranking = ranking_of_batches(batches)
        node_names = self.space.node_names
        self.per_class = ranking.records([node_names[column] for column in self._columns().tolist()])
        metrics = ranking.summary()
        for key in ('ap', 'auc'):
            if undefined := [record['name'] for record in self.per_class if record[key] is None]:
                print_log(
                    f'No {key.upper()} for {len(undefined)} classes, left out of its mean: {listing(undefined)}.',
                    'current',
                )
            if self.classwise:
                metrics |= {f'{key}/{entry["name"]}': entry[key] for entry in self.per_class if entry[key] is not None}
        return metrics

    def _columns(self) -> torch.Tensor:
        kept = torch.ones(len(self.space.hierarchy), dtype=torch.bool)
        kept[self.space.nodes_of(self.ignore, 'ignore')] = False
        if not self.coherent:
            kept = kept[: len(self.space.classes)]
        return kept.nonzero()[:, 0]
