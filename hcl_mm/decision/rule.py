"""The one step from probabilities to answers, for predicting, the metrics, the report and export."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
import torch
from torch import Tensor, nn

from hcl_mm.decision.blocks import Rows
from hcl_mm.decision.calibration import count_scores, fit_temperature, fit_thresholds, tempered
from hcl_mm.decision.decoders import back_off, check_decoder, decode, path_up, top_node
from hcl_mm.decision.levels import level_nodes
from hcl_mm.decision.operating import AnswerPaths, ancestry_of, coherent_scores, end_scores, rows_a_pass
from hcl_mm.decision.promise import ASSURANCE, check_share, most_specific_threshold, promise_threshold
from hcl_mm.decision.unfamiliar import FlagRecord, UnfamiliarFlag
from hcl_mm.errors import HclError
from hcl_mm.functional.nodes import class_scores, most_specific, node_scores
from hcl_mm.functional.plan import check_scores
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import LabelSpace


class RuleRecord(TypedDict, total=False):
    """A rule as checkpoints hold it. The keys are the arguments of :class:`DecisionRule`."""

    temperature: float
    threshold: float | None
    thresholds: list[float] | None
    exclusive: bool
    topk: int | None
    allowed: list[bool] | None
    flag: FlagRecord | None


class Decision(NamedTuple):
    """A rule's result for a batch.

    Attributes:
        probs: ``(N, C)`` calibrated probabilities, with no child above its parent.
        scores: ``(N, C)``, which rank the answers. They are ``probs``, but among the top k a class's own.
        chosen: ``(N, C)`` booleans: the answers, without their ancestors.
        guess: ``(N,)`` booleans: the chosen nodes are merely the best there are, and no answer.
        unfamiliar: ``(N,)`` booleans.
    """

    probs: Tensor
    scores: Tensor
    chosen: Tensor
    guess: Tensor
    unfamiliar: Tensor


class DecisionRule(nn.Module):
    """A temperature, and a way to choose nodes. With only ``space``, a softmax gives its best leaf.

    Args:
        space: The head's classes and the hierarchy.
        temperature: Divides the logits.
        threshold: Give one answer: the first node above the best leaf, or that leaf, whose probability exceeds this.
        thresholds: Give every node that reaches its own, with its ancestors. By default a sigmoid head's are 0.5.
        exclusive: Whether the leaves' probabilities add up to 1. By default, whether the head is a softmax.
        topk: Give this many leaves.
        decoder: Give one answer, by ``'best_leaf'``, ``'top_down'`` or ``'conditional_risk'``.
        level: Choose among the nodes of this level, and the leaves that have none above them.
        allowed: ``(C,)`` booleans. No other node is chosen, and probabilities that add up to 1 are renormalised.
        flag: Tells unfamiliar samples, which never get a leaf as their answer.

    Example:
        >>> from hcl_mm import Hierarchy
        >>> tree = Hierarchy.from_paths(['dog/bulldog', 'dog/poodle', 'cat'])
        >>> space = LabelSpace.fit(tree, ['bulldog', 'poodle', 'cat'], 'softmax')
        >>> probabilities, answer = DecisionRule(space, threshold=0.8)(torch.tensor([[0.5, 0.4, 0.1]]))
        >>> space.node_names[answer]
        'dog'
    """

    thresholds: Tensor | None
    allowed: Tensor | None
    level_nodes: Tensor | None

    def __init__(
        self,
        space: LabelSpace,
        temperature: float = 1.0,
        threshold: float | None = None,
        thresholds: Sequence[float] | None = None,
        exclusive: bool | None = None,
        topk: int | None = None,
        decoder: str | None = None,
        level: str | int | None = None,
        allowed: Sequence[bool] | Tensor | None = None,
        flag: UnfamiliarFlag | None = None,
    ) -> None:
        super().__init__()
        ways = sum(way is not None for way in (threshold, thresholds, topk, decoder))
        if not temperature > 0:
            raise HclError('A calibration needs a temperature above 0.')
        if thresholds is not None and (threshold is not None or len(thresholds) != len(space.hierarchy)):
            raise HclError(f'Give one threshold, or else thresholds for all the {len(space.hierarchy)} nodes.')
        if ways > 1:
            raise HclError('A decoder, a threshold and a top k are three rules for choosing labels. Give one.')
        if decoder is not None and level is not None:
            raise HclError('A decoder chooses the level of its answer itself. Give a decoder or a level, not both.')
        check_decoder(decoder or 'best_leaf')
        if not ways and space.activation == 'sigmoid':
            thresholds = [0.5] * len(space.hierarchy)
        self.space = space
        self.temperature = temperature
        self.threshold = threshold
        self.exclusive = space.activation == 'softmax' if exclusive is None else exclusive
        self.topk = topk
        self.decoder = decoder
        self.level = level
        self.flag = flag
        level_marks = None if level is None else level_nodes(space.hierarchy, level)
        for name, values in (('thresholds', thresholds), ('allowed', allowed), ('level_nodes', level_marks)):
            self.register_buffer(name, None if values is None else torch.as_tensor(values), persistent=False)

    @classmethod
    def fit(
        cls,
        outputs: Tensor,
        truth: Tensor,
        space: LabelSpace,
        accuracy: float | None = None,
        assurance: float = ASSURANCE,
        precision: float | None = None,
        exclusive: bool | None = None,
        groups: np.ndarray | None = None,
    ) -> 'DecisionRule':
        """Calibrate on samples that the model was not trained on. With no goal, each node's F1 is made best.

        Args:
            outputs: The head's ``(N, classes)`` probabilities.
            truth: ``(N, C)`` 0/1 over the nodes of ``space.hierarchy``, or NaN where unknown. Ancestors are added.
            space: The head's classes and the hierarchy.
            accuracy: How often the one answer must be right, counting no answer as right. An answer below a coarse
                label counts as wrong.
            assurance: The chance, over the draw of these samples, that new ones like them get that accuracy.
            precision: What share of each node's predictions should be right.
            exclusive: Whether the leaves' probabilities add up to 1. By default, whether the head is a softmax.
            groups: Each sample's burst, patient or camera. A group counts as one draw.
        """
        check_goal(accuracy, assurance, precision)
        check_scores(outputs)
        outputs = outputs.float().cpu()
        unknown = truth.isnan().cpu()
        truth = descendant_max(truth.cpu() > 0, space.hierarchy)
        rule = cls(space, exclusive=exclusive).with_temperature(outputs, truth, unknown)
        if accuracy is None:
            counts = count_scores(rule.known_scores(outputs, unknown), truth)
            return rule.changed(thresholds=fit_thresholds(counts, space.hierarchy, precision).tolist())
        paths = rule.paths(outputs, truth)
        least = promise_threshold(paths.safe_from(), accuracy, assurance, groups)
        return rule.changed(threshold=most_specific_threshold(paths, least))

    def with_temperature(self, outputs: Tensor, truth: Tensor, unknown: Tensor | None) -> 'DecisionRule':
        """This rule with the temperature under which some held-out labels are likeliest."""
        if not len(outputs):
            return self
        return self.changed(temperature=fit_temperature(outputs, truth, self.space, self.exclusive, unknown))

    def known_scores(self, outputs: Tensor, unknown: Tensor | None) -> Tensor:
        """``(N, C)`` calibrated, coherent scores. An unknown node's is 0, which counts for nothing."""
        scores = coherent_scores(self.temper(outputs), self.space)
        return scores if unknown is None else scores * ~unknown

    def changed(self, **changes: Any) -> 'DecisionRule':
        """A copy with some arguments changed. A new way to choose nodes replaces the old one.

        Args:
            **changes: Arguments of the class.
        """
        arguments = {**self.to_dict(), 'flag': self.flag, 'decoder': self.decoder, 'level': self.level}
        ways = ('threshold', 'thresholds', 'topk', 'decoder')
        if changes.keys() & ways:
            arguments |= dict.fromkeys(ways)
        return DecisionRule(self.space, **arguments | changes)  # type: ignore[arg-type]

    @classmethod
    def from_dict(cls, record: Any, space: LabelSpace) -> 'DecisionRule':
        """The reverse of :meth:`to_dict`.

        Args:
            record: What that gave; other keys are passed over.
            space: The head's classes and the hierarchy.
        """
        arguments = {name: record[name] for name in RuleRecord.__annotations__ if name in record}
        if arguments.get('flag'):
            arguments['flag'] = UnfamiliarFlag(**arguments['flag'])
        return cls(space, **arguments)

    def to_dict(self) -> RuleRecord:
        """Plain data, as checkpoints hold it."""
        return {
            'temperature': self.temperature,
            'threshold': self.threshold,
            'thresholds': None if self.thresholds is None else self.thresholds.tolist(),
            'exclusive': self.exclusive,
            'topk': self.topk,
            'allowed': None if self.allowed is None else self.allowed.tolist(),
            'flag': None if self.flag is None else cast(FlagRecord, asdict(self.flag)),
        }

    @property
    def gives_one_answer(self) -> bool:
        """Whether a sample gets at most one node."""
        return self.thresholds is None and self.topk is None

    def temper(self, outputs: Tensor) -> Tensor:
        """The head's ``(N, classes)`` probabilities, calibrated."""
        if self.temperature == 1 and self.allowed is None:
            return outputs
        return tempered(outputs, self.space, self.temperature, self.exclusive, self.allowed)

    def forward(self, outputs: Tensor, familiarity: Tensor | None = None) -> tuple[Tensor, ...]:
        """The nodes' ``(N, C)`` probabilities and the answers; with ``familiarity``, also the ``(N,)`` flags.

        With one answer a sample, the answers are ``(N,)`` nodes, in which -1 is none. Else they are ``(N, C)`` closed
        booleans.
        """
        decision = self.decide(outputs, familiarity)
        chosen = (decision.chosen & ~decision.guess[:, None]).float()
        if self.gives_one_answer:
            answers = chosen.argmax(1).masked_fill(chosen.sum(1) == 0, -1)
        else:
            answers = descendant_max(chosen, self.space.hierarchy) > 0
        if familiarity is None:
            return decision.probs, answers
        return decision.probs, answers, decision.unfamiliar

    def flags(self, outputs: Tensor, familiarity: Tensor | None) -> Tensor:
        """``(N,)`` booleans: the unfamiliar samples. Without ``familiarity`` there are none."""
        if self.flag is None or familiarity is None:
            return torch.zeros_like(outputs[:, 0], dtype=torch.bool)
        return familiarity < self.flag.threshold

    def decide(self, outputs: Tensor, familiarity: Tensor | None = None) -> Decision:
        """Choose each sample's nodes from the head's ``(N, classes)`` probabilities and ``(N,)`` familiarity."""
        hierarchy = self.space.hierarchy
        outputs = self.temper(outputs)
        probs = coherent_scores(outputs, self.space)
        ranked = self._ranked(outputs, probs)
        best = top_node(ranked, hierarchy)
        unfamiliar = self.flags(outputs, familiarity)
        if self.thresholds is not None:
            chosen = self._reaching_thresholds(probs, unfamiliar)
            guess = (chosen.float().sum(1) == 0) & ~unfamiliar
            return Decision(probs, probs, chosen | (self._marks(best) & guess[:, None]), guess, unfamiliar)
        if self.topk is not None:
            top = ranked.topk(min(self.topk, len(hierarchy))).indices
            chosen = (torch.zeros_like(ranked).scatter(1, top, 1.0) > 0) & (ranked >= 0)
            return Decision(probs, ranked, chosen, unfamiliar, unfamiliar)
        if self.level is not None:
            is_unsure = ranked.amax(1) <= (-1 if self.threshold is None else self.threshold)
            return Decision(probs, probs, self._marks(best), is_unsure | unfamiliar, unfamiliar)
        if self.decoder is not None:
            return Decision(probs, probs, self._marks(self._decoded(outputs)), unfamiliar, unfamiliar)
        nodes, path_scores = self._path(best, probs, familiarity)
        answer = back_off(nodes, path_scores, -0.5 if self.threshold is None else self.threshold, hierarchy)
        return Decision(probs, probs, self._marks(answer), torch.zeros_like(unfamiliar), unfamiliar)

    def paths(self, outputs: Rows, truth: Rows, familiarity: Tensor | None = None) -> AnswerPaths:
        """The answers that each threshold would give to some labelled samples, on the host."""
        parts = []
        step = rows_a_pass(self.space)
        for start in range(0, max(1, len(outputs)), step):
            rows = slice(start, start + step)
            block = self.temper(outputs[rows])
            probs = coherent_scores(block, self.space)
            best = top_node(self._ranked(block, probs), self.space.hierarchy)
            path = self._path(best, probs, None if familiarity is None else familiarity[rows])
            parts.append(AnswerPaths.judged(*path, truth[rows], self.space))
        return AnswerPaths.joined(parts)

    def _ranked(self, outputs: Tensor, probs: Tensor) -> Tensor:
        """``(N, C)``: the scores of the nodes that may be the best, and -1 for the others."""
        ranked = end_scores(outputs, self.space)
        if self.level_nodes is not None:
            ranked = probs.masked_fill(~self.level_nodes, -1)
        return ranked if self.allowed is None else ranked.masked_fill(~self.allowed, -1)

    def _path(self, best: Tensor, probs: Tensor, familiarity: Tensor | None) -> tuple[Tensor, Tensor]:
        nodes, path_scores = path_up(best, probs, self.space.hierarchy)
        if self.flag is None or familiarity is None:
            return nodes, path_scores
        return nodes, path_scores.masked_fill(self.flag.barred(nodes, path_scores, familiarity, self.space), -1)

    def _reaching_thresholds(self, probs: Tensor, unfamiliar: Tensor) -> Tensor:
        assert self.thresholds is not None
        hierarchy = self.space.hierarchy
        is_reached = probs >= self.thresholds
        if self.allowed is not None:
            is_reached = is_reached & self.allowed
        is_barred = unfamiliar[:, None] & ancestry_of(self.space, probs.device).is_end
        closed = descendant_max(is_reached.float(), hierarchy).masked_fill(is_barred, 0)
        if self.level_nodes is not None:
            return (closed > 0) & self.level_nodes
        return most_specific(closed, hierarchy) > 0

    def _decoded(self, outputs: Tensor) -> Tensor:
        assert self.decoder is not None
        scores = node_scores(outputs, self.space)
        if self.allowed is not None and self.decoder != 'conditional_risk':
            scores = scores.masked_fill(~self.allowed, -1)
        return decode(scores, self.space.hierarchy, self.decoder, class_probs=class_scores(outputs, self.space))

    def _marks(self, nodes: Tensor) -> Tensor:
        return nodes[:, None] == torch.arange(len(self.space.hierarchy), device=nodes.device)


def check_goal(accuracy: float | None, assurance: float | None, precision: float | None) -> None:
    """Refuse goals that are no shares, or that do not go together."""
    for name, share in (('accuracy', accuracy), ('assurance', assurance), ('precision', precision)):
        if share is not None:
            check_share(name, share)
    if accuracy is not None and precision is not None:
        raise HclError('An accuracy is for one answer a sample, and a precision for several. Give one.')
