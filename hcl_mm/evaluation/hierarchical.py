"""The hierarchical metrics, for MMEngine."""

from collections.abc import Sequence

import torch

from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.errors import HclError
from hcl_mm.evaluation.base import BatchMetric, ScoredBatch
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.models.binding import Binding
from hcl_mm.registry import METRICS


@METRICS.register_module()
class HierarchicalMetric(BatchMetric):
    """The ``hier/`` metrics of ``docs/metrics.md``, for any head, whether it was trained with HCL or not.

    Args:
        hierarchy: Score on this taxonomy, where otherwise the run's is used.
        topk: The k of ``cons@k`` and ``dist@k``.
        thr: The score from which a node counts as predicted.
        ignore: Nodes that are not scored.
        decoders: Decoders to score as well, among ``best_leaf``, ``top_down``, ``conditional_risk`` and ``back_off``.
        confidence: For ``back_off``.
        coherent: First raise each score to its descendants' maximum.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: The head's, where no hook tells it.
        prefix: Replaces the start of the keys.
        collect_device: Accepted as by any MMEngine metric. It changes nothing.
    """

    default_prefix = 'hier'

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        topk: int | Sequence[int] = (3,),
        thr: float = 0.5,
        ignore: Sequence[str] = (),
        decoders: Sequence[str] = (),
        confidence: float = 0.5,
        coherent: bool = False,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        prefix: str | None = None,
        collect_device: str = 'cpu',
    ) -> None:
        super().__init__(hierarchy, classes, activation, prefix, collect_device)
        self.options = MetricOptions((topk,) if isinstance(topk, int) else topk, thr, ignore, decoders, confidence)
        self.coherent = coherent
        self._sums: MetricSums | None = None

    def bind(self, binding: Binding) -> None:
        """Learn the head's classes and the hierarchy, and start the sums."""
        if binding.hierarchy is None and self.hierarchy is None:
            raise HclError(
                "HierarchicalMetric has no hierarchy. Give it hierarchy='taxonomy.csv'; or, if the loss has one, add "
                "custom_hooks = [dict(type='hcl_mm.BindingHook')]."
            )
        super().bind(binding)
        self._sums = MetricSums(self.space.hierarchy, self.options)

    def add(self, batch: ScoredBatch) -> None:
        """Add the batch to the sums."""
        assert self._sums is not None
        self._sums.add_outputs(batch.scores, batch.truth, self.space, self.coherent, batch.unknown)

    def take_state(self) -> dict[str, list[float]]:
        if self._sums is None:
            return {}
        sums = self._sums.sums
        self._sums.sums = {}
        return {name: pair.tolist() for name, pair in sums.items()}

    def compute_metrics(self, results: list[dict[str, list[float]]]) -> dict[str, float]:
        """Add up the ranks' sums."""
        total = MetricSums(self.space.hierarchy, self.options)
        for sums in results:
            total.merge({name: torch.tensor(pair, dtype=torch.float64) for name, pair in sums.items()})
        return total.result()
