"""A model's answers for a batch, with all that counting them needs."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from pandas import DataFrame
from scipy import sparse

from hcl_mm.classifier.answers import joined_answers
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.decision.labels import Label
from hcl_mm.errors import HclError
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.labelling.counts import Batch, Estimator
from hcl_mm.samples import SampleTable
from hcl_mm.samples.scenes import find_scenes, find_visits
from hcl_mm.samples.unused import NO_ANIMAL, NO_BOX
from hcl_mm.samples.visits import visit_numbers

EMPTY = '(empty)'


class AnsweredBatch:
    """What ``predict`` gives for a table: a row for each photo, box or visit.

    Attributes:
        answers: The rows.
        firsts: For each sample of the table, the first of its visit; without visits, itself.
        first_samples: The same for each row of the answers.
        classified: The rows that the model was asked about. The others are empty, failed, or the detector's.
        batch: The probabilities of those.
        warnings: How the batch differs from the held-out data.
        unused: What is in no count, as it could not be read.
    """

    def __init__(self, model: Model, table: SampleTable) -> None:
        self.model = model
        self.has_visits = table.visits is not None
        visits = visit_numbers(table) if self.has_visits else np.arange(len(table))
        self.firsts = np.unique(visits, return_index=True)[1][visits]
        table = replace(table, columns=DataFrame({'first': self.firsts}))
        if self.has_visits:  # their rows then come in the order in which they are decided
            table = table.take(np.argsort(visits, kind='stable'))
        predictor = _KeepingPredictor(model)
        parts = predictor.answers(table)
        self.answers = joined_answers(list(parts if self.has_visits else predictor.with_progress(parts, len(table))))
        samples = self.answers.samples
        assert samples.columns is not None
        self.first_samples = samples.columns['first'].to_numpy()
        self.classified = np.flatnonzero([not reason for reason in samples.reasons or [None] * len(samples)])
        self.batch = predictor.batch()
        self.warnings = predictor.check.warnings()
        left_out = self.answers.pooled_without if self.has_visits else replace(samples, unused=()).used().unused
        self.unused = [*table.unused, *(entry for entry in left_out if entry.kind not in (NO_BOX, NO_ANIMAL))]
        if all(errors := self.answers.errors):
            raise HclError(f'{table.source}: has nothing that can be counted. The first problem: {errors[0]}')

    @cached_property
    def unclassified(self) -> np.ndarray:
        """For each row: :data:`EMPTY`, the detector's name for a person or a vehicle, or else a blank."""
        names = [
            EMPTY if is_empty else labels[0].label if labels else ''
            for is_empty, labels in zip(self.answers.empty, self.answers.labels)
        ]
        kinds = np.array(names, object)
        kinds[self.classified] = ''
        return kinds

    @cached_property
    def answered(self) -> sparse.csr_array:
        """``(classified, C)`` booleans: the answers, without their ancestors. A mere guess is none."""
        nodes = {name: node for node, name in enumerate(self.model.space.node_names)}
        labels = self.answers.labels
        return index_rows(
            [[nodes[label.label] for label in labels[row] if not label.guess] for row in self.classified], len(nodes)
        )

    @cached_property
    def individuals(self) -> np.ndarray | None:
        """For each classified visit of boxes, the most that one frame has of its class."""
        columns = self.answers.samples.columns
        if columns is None or 'individuals' not in columns:
            return None
        return columns['individuals'].to_numpy()[self.classified]

    @cached_property
    def scenes(self) -> np.ndarray:
        """For each classified row, its burst. Named groups are none: they may be whole sites."""
        if self.has_visits or not len(self.classified):
            return self.first_samples[self.classified]
        samples = replace(self.answers.samples.take(self.classified), groups=None)
        by_looks = self.model.recipe.by_looks and samples.items is not None
        return find_visits(samples) if by_looks else find_scenes(samples, False)


def estimator_of(model: Model) -> Estimator:
    """A checkpoint that was never calibrated has its training shares as the prior; for tags, nothing is shifted."""
    stored = model.stored
    prior = None if stored.prior is None else np.array(stored.prior)
    if prior is None and model.rule.exclusive:
        counts = np.array(stored.counts or [0.0] * len(stored.classes)) + 1
        prior = counts / counts.sum()
    return Estimator(model.space, model.rule.exclusive, prior, stored.confusions)


class _KeepingPredictor(Predictor):
    """Keeps the largest probabilities behind its answers."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, cache=True)
        self._blocks: list[Batch] = []

    def decide(self, outputs: Outputs) -> tuple[list[list[Label]], list[bool]]:
        labels, flags = super().decide(outputs)
        rule = self.rule
        self._blocks.append(Batch.of(rule.temper(outputs.probs), torch.tensor(flags), rule.space, rule.exclusive))
        return labels, flags

    def batch(self) -> Batch:
        return Batch.joined(self._blocks) if self._blocks else Batch.blank(0, self.rule.space)
