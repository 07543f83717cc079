"""A model's calibration: from its head's probabilities to node probabilities that can be acted on."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hcl_mm.decision.calibration import (
    check_share,
    fit_temperature,
    fit_threshold,
    fit_thresholds,
    tempered,
)
from hcl_mm.decision.operating import AnswerPaths, answers, coherent_scores
from hcl_mm.errors import HclError
from hcl_mm.functional.plan import check_scores
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import LabelSpace


class DecisionRule(nn.Module):
    """A temperature, and either one threshold to back off to or a threshold for each node.

    Args:
        space: The head's classes and the hierarchy.
        temperature: Divides the logits.
        threshold: Give one answer: the first node above the best leaf, or that leaf, whose probability exceeds this.
        thresholds: Give every node that reaches its own, with its ancestors. By default a sigmoid head's are 0.5.
        exclusive: Whether the leaves' probabilities add up to 1. By default, whether the head is a softmax.

    Example:
        >>> from hcl_mm import Hierarchy
        >>> tree = Hierarchy.from_paths(['dog/bulldog', 'dog/poodle', 'cat'])
        >>> space = LabelSpace.fit(tree, ['bulldog', 'poodle', 'cat'], 'softmax')
        >>> probabilities, answer = DecisionRule(space, threshold=0.8)(torch.tensor([[0.5, 0.4, 0.1]]))
        >>> space.node_names[answer]
        'dog'
    """

    thresholds: Tensor | None

    def __init__(
        self,
        space: LabelSpace,
        temperature: float = 1.0,
        threshold: float | None = None,
        thresholds: Sequence[float] | None = None,
        exclusive: bool | None = None,
    ) -> None:
        super().__init__()
        self.space, self.temperature, self.threshold = space, temperature, threshold
        self.exclusive = space.activation == 'softmax' if exclusive is None else exclusive
        if threshold is None and thresholds is None and space.activation == 'sigmoid':
            thresholds = [0.5] * len(space.hierarchy)
        if not temperature > 0 or not (threshold is None or threshold <= 1):
            raise HclError('A calibration needs a temperature above 0, and a threshold of at most 1.')
        if thresholds is not None and (threshold is not None or len(thresholds) != len(space.hierarchy)):
            raise HclError(f'Give one threshold, or else thresholds for all the {len(space.hierarchy)} nodes.')
        self.register_buffer('thresholds', None if thresholds is None else torch.tensor(thresholds), persistent=False)

    @classmethod
    def fit(
        cls,
        outputs: Tensor,
        truth: Tensor,
        space: LabelSpace,
        accuracy: float | None = None,
        assurance: float = 0.9,
        precision: float | None = None,
        exclusive: bool | None = None,
    ) -> 'DecisionRule':
        """Calibrate on samples that the model was not trained on. With no goal, each node's F1 is made best.

        Args:
            outputs: The head's ``(N, classes)`` probabilities.
            truth: ``(N, C)`` 0/1 over the nodes of ``space.hierarchy``, or NaN where unknown. Ancestors are added.
            space: As for the class.
            accuracy: How often the one answer must be right, counting no answer as right.
            assurance: The chance, over the draw of these samples, that new ones like them get that accuracy.
            precision: What share of each node's predictions should be right.
            exclusive: As for the class.
        """
        if accuracy is not None and precision is not None:
            raise HclError('An accuracy is for one answer a sample, and a precision for several. Give one.')
        if precision is not None:
            check_share('precision', precision)
        check_scores(outputs)
        outputs, unknown = outputs.float().cpu(), truth.isnan().cpu()
        truth = descendant_max(truth.cpu() > 0, space.hierarchy)
        exclusive = space.activation == 'softmax' if exclusive is None else exclusive
        # A score of 0 beside a label of 0 counts for nothing, in the likelihood and at any threshold.
        known = outputs if exclusive else outputs.masked_fill(unknown[:, : outputs.shape[1]], 0)
        temperature = fit_temperature(known, truth, space, exclusive) if len(outputs) else 1.0
        outputs = cls(space, temperature, exclusive=exclusive).temper(outputs)
        if accuracy is not None:
            threshold = fit_threshold(AnswerPaths.of(outputs, truth, space), accuracy, assurance)
            return cls(space, temperature, threshold, exclusive=exclusive)
        thresholds = fit_thresholds(coherent_scores(outputs, space) * ~unknown, truth, space.hierarchy, precision)
        return cls(space, temperature, thresholds=thresholds.tolist(), exclusive=exclusive)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], space: LabelSpace) -> 'DecisionRule':
        """The reverse of :meth:`to_dict`."""
        return cls(space, record['temperature'], record['threshold'], record['thresholds'], record['exclusive'])

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as checkpoints hold it."""
        return {
            'temperature': self.temperature,
            'threshold': self.threshold,
            'thresholds': None if self.thresholds is None else self.thresholds.tolist(),
            'exclusive': self.exclusive,
        }

    def temper(self, outputs: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Calibrated ``(N, classes)`` probabilities, among the ``(C,)`` ``allowed`` nodes if those are given."""
        if self.temperature == 1 and allowed is None:
            return outputs
        return tempered(outputs, self.space, self.temperature, self.exclusive, allowed)

    def forward(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes' ``(N, C)`` probabilities, and the decision.

        With one threshold that is ``(N,)`` nodes, in which -1 is no answer. Else it is ``(N, C)`` closed booleans.
        """
        outputs = self.temper(outputs)
        scores = coherent_scores(outputs, self.space)
        if self.thresholds is None:
            return scores, answers(outputs, scores, self.space, self.threshold or 0.0)
        return scores, descendant_max((scores >= self.thresholds).float(), self.space.hierarchy) > 0
