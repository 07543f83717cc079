"""Saving a test run's scores."""

import numpy as np

from hcl_mm.datasets.describe import samples_of
from hcl_mm.evaluation.base import BatchMetric, ScoredBatch
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.formats.scores import Scores, write_scores
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.registry import METRICS


@METRICS.register_module()
class DumpScores(BatchMetric):
    """Keeps each sample's scores, and writes them for ``hcl-mm score``. It reports nothing.

    Args:
        path: A .csv file gets the ids and scores. An .npz file also gets the truth, the hierarchy and the activation.
            None writes no file.
        hierarchy: Score on this taxonomy, where otherwise the run's is used.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: The head's, where no hook tells it.
        prefix: Replaces the start of the keys.
        collect_device: Accepted as by any MMEngine metric. It changes nothing.

    Attributes:
        scores: After an evaluation, on the main rank: the scores, in the data set's order.
        truth: The ``(N, C)`` labels beside them, with their ancestors; floats with NaN if some are unknown.
    """

    default_prefix = 'dump'

    def __init__(
        self,
        path: str | None = None,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        prefix: str | None = None,
        collect_device: str = 'cpu',
    ) -> None:
        super().__init__(hierarchy, classes, activation, prefix, collect_device)
        self.path = path
        self.scores: Scores | None = None
        self.truth: np.ndarray | None = None

    def add(self, batch: ScoredBatch) -> None:
        """Keep the batch on the host."""
        truth = batch.truth
        if batch.unknown is not None:
            truth = truth.float().masked_fill(batch.unknown, np.nan)
        self.results.append([values.cpu().numpy() for values in (batch.scores, truth, batch.indices)])

    def take_state(self) -> list:
        state = self.results
        self.results = []
        return state

    def compute_metrics(self, results: list[list]) -> dict[str, float]:
        """Put the ranks' samples in order, and write them."""
        assert self.binding is not None
        values, truth, indices = map(np.concatenate, zip(*(batch for state in results for batch in state)))
        order = np.argsort(indices, kind='stable')
        ids = self._ids(indices[order].tolist())
        hierarchy = self.space.hierarchy if self.binding.hierarchy else None
        self.scores = Scores(str(self.path), ids, self.space.classes, values[order], self.space.activation)
        self.truth = truth[order]
        if self.path is not None and not self.is_repeat:
            names = self.space.hierarchy.names
            taxonomy = dict(hierarchy.to_dict()) if hierarchy else None
            write_scores(self.path, self.scores, self.truth, names, taxonomy)
        return {}

    def _ids(self, indices: list[int]) -> list[str]:
        dataset = self.binding.dataset if self.binding else None
        if dataset is None or indices[0] < 0:
            return list(map(str, range(len(indices))))
        if data := samples_of(dataset):
            return [data.ids[index] for index in indices]
        return [str(dataset.get_data_info(index).get('img_path', index)) for index in indices]
