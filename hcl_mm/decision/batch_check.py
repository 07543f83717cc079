"""Whether a batch of new samples is like those that a model's score and promise were measured on."""

import torch
from torch import Tensor

from hcl_mm.decision.class_mix import Expectation, Likeliest, expect_accuracy
from hcl_mm.decision.held_out import Calibration
from hcl_mm.decision.promise import ASSURANCE, percent, samples_needed
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.errors import quote

_MOST_KEPT = 20_000  # samples
_CLEAR = 1.28  # standard errors, which leave a chance of 10%
_FLAGS_BY_CHANCE = 0.001


class BatchCheck:
    """Watches a batch go by, block by block, in bounded memory. It changes no answer.

    Args:
        rule: The one that answers the batch.
        calibration: The model's, if it has one.
    """

    def __init__(self, rule: DecisionRule, calibration: Calibration | None) -> None:
        self.samples = 0
        self.flagged = 0
        self._rule = rule
        self._calibration: Calibration = calibration or {}
        # The error rates were measured under one rule, and say nothing of a top k or another threshold.
        is_promised = rule.level is None and rule.threshold == self._calibration.get('threshold')
        is_promised &= rule.to_dict()['allowed'] == self._calibration.get('allowed')
        self._mix = self._calibration.get('class_mix') if is_promised else None
        self._kept: list[Likeliest] = []
        self._tickets = torch.zeros(0)
        self._generator = torch.Generator().manual_seed(0)

    def add(self, probs: Tensor, familiarity: Tensor | None = None) -> None:
        """Count a block: the head's ``(N, classes)`` probabilities before the temperature, and ``(N,)`` familiarity."""
        self.samples += len(probs)
        self.flagged += int(self._rule.flags(probs, familiarity).sum())
        if self._mix is None or not len(probs):
            return
        self._kept.append(Likeliest.of(probs, self._rule))
        self._tickets = torch.cat([self._tickets, torch.rand(len(probs), generator=self._generator)])
        if len(self._tickets) > 2 * _MOST_KEPT:
            self._thin_out()

    @property
    def expected_accuracy(self) -> float | None:
        """The share of the batch, from 0 to 1, to expect a right answer or none for. None without a promise."""
        expectation = self._expectation()
        return None if expectation is None else expectation.accuracy

    def warnings(self) -> list[str]:
        """What the user should know before relying on the answers."""
        return [text for text in (self._unfamiliar_warning(), self._class_mix_warning()) if text]

    def _thin_out(self) -> None:
        """Keep the samples with the lowest random tickets, which are a fair draw from all so far."""
        self._tickets, rows = self._tickets.topk(min(_MOST_KEPT, len(self._tickets)), largest=False)
        kept = Likeliest.joined(self._kept)
        self._kept = [Likeliest(kept.probs[rows], kept.classes[rows])]

    def _expectation(self) -> Expectation | None:
        if self._mix is None or not self._kept:
            return None
        self._thin_out()
        return expect_accuracy(self._mix, self._kept[0])

    def _unfamiliar_warning(self) -> str | None:
        flag = self._rule.flag
        if flag is None or not self.flagged:
            return None
        from scipy.special import bdtrc

        if bdtrc(self.flagged - 1, self.samples, min(1.0, 2 * flag.false_alarms)) > _FLAGS_BY_CHANCE:
            return None
        return (
            f'{self.flagged:,} of the {self.samples:,} samples are unfamiliar, where {flag.false_alarms:.0%} would be '
            'usual. This batch is unlike the training data, so the '
            f'{"promise" if self._calibration.get("accuracy") else "held-out score"} does not cover it. '
            'hcl-mm suggest --model shows what is new.'
        )

    def _class_mix_warning(self) -> str | None:
        expectation = self._expectation()
        goal = self._calibration.get('accuracy')
        if expectation is None or goal is None or expectation.accuracy + _CLEAR * expectation.standard_error >= goal:
            return None
        assert self._mix is not None
        name = quote(self._rule.space.classes[expectation.costliest])
        count = 5 * samples_needed(goal, self._calibration.get('assurance') or ASSURANCE)
        return (
            f'Expect about {expectation.accuracy:.0%} of this batch to get a right answer or none, and not the '
            f'promised {percent(goal)}. Its classes come in other shares: about {expectation.costliest_share:.0%} is '
            f'{name}, against {self._mix["shares"][expectation.costliest]:.0%} at calibration. To restore the promise, '
            f'draw a sample with hcl-mm suggest PHOTOS --random --count {count} --model MODEL -o sample.html, label '
            f'it, and run hcl-mm calibrate MODEL sample.csv --accuracy {goal:g} -o NEW.pth.'
        )
