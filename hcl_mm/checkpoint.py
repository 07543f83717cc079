"""What a checkpoint or a saved model carries under ``meta['hcl_mm']``, all of it plain data."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NotRequired, TypedDict

from torch import Tensor

from hcl_mm import __version__
from hcl_mm.decision.held_out import Calibration
from hcl_mm.decision.rule import DecisionRule, RuleRecord
from hcl_mm.decision.unfamiliar import FamiliaritySettings
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.encoders.encoder import EncoderRecord
from hcl_mm.functional.curriculum import CurriculumState
from hcl_mm.heads.head import HeadRecord
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.io.stored import stamp
from hcl_mm.labelling.confusions import Confusions
from hcl_mm.migrations import current
from hcl_mm.recipe import Recipe
from hcl_mm.samples.provenance import Provenance
from hcl_mm.type_aliases import Checkpoint, ConfigData, JsonObject, Keywords


class InferenceConfig(TypedDict):
    """How MMPretrain builds a trained model and feeds it.

    Attributes:
        model: Its config, without what only training needs.
        pipeline: The test pipeline, for images and clips.
        feature_names: The columns of feature rows.
        extractor: The arguments of the ``FeatureCache`` that its feature rows came from.
        extractor_digest: Of that network's weights.
    """

    model: ConfigData
    pipeline: list[ConfigData] | None
    feature_names: tuple[str, ...] | None
    extractor: ConfigData | None
    extractor_digest: NotRequired[str]


class CurriculumRecord(CurriculumState):
    """The curriculum hook's state.

    Attributes:
        history: For each selection, ``[iteration, the mask as hexadecimal bits, blend]``.
    """

    history: list[list[Any]]


@dataclass(frozen=True)
class StoredModel:
    """The ``hcl_mm`` entry of a checkpoint. Entries that an older version lacks are None.

    Attributes:
        source: The checkpoint, for messages.
        classes: The outputs' names.
        activation: ``'sigmoid'`` or ``'softmax'``.
        hierarchy: The hierarchy, fitted to the outputs.
        label_classes: The training data's own class names.
        counts: The training samples of each output.
        prior: The classes' shares under which its probabilities are calibrated.
        provenance: What it has seen.
        class_scores: ``(classes,)``: each class's held-out accuracy or AP, from 0 to 1.
        confusions: How its held-out answers went wrong, for the intervals of counts.
        difficulty: The class weights that it was trained with.
        curriculum: The curriculum hook's state.
        inference: For a model that MMPretrain builds.
        encoder: The ``EncoderSettings``, where the file holds an encoder.
        solved_head: The ``HeadSettings``, where it holds a head that was solved in memory.
        familiarity: The arguments of its ``Familiarity``.
        feature_names: The columns of a solved head's feature rows.
        rule: Its decision rule; by default the calibration's, or the head's own.
        calibration: What that rule promises.
        chosen_on: The split whose score picked it among other checkpoints.
        choices: Among how many.
        method: What ``fit`` chose, for people.
        recipe: Every choice that made it.
        is_fine_tuned: Whether ``fit`` kept its fine-tune.
        weights_digest: Of the weights that ``fit`` started from.
        unlabelled: How many unlabelled photos ``fit`` had.
        example_probs: What it gave for a seeded example when it was saved, which loading checks.
    """

    source: str
    classes: tuple[str, ...]
    activation: str
    hierarchy: Hierarchy | None = None
    label_classes: tuple[str, ...] | None = None
    counts: tuple[float, ...] | None = None
    prior: tuple[float, ...] | None = None
    provenance: Provenance | None = None
    class_scores: Tensor | None = None
    confusions: Confusions | None = None
    difficulty: DifficultyWeights | None = None
    curriculum: CurriculumRecord | None = None
    inference: InferenceConfig | None = None
    encoder: EncoderRecord | None = None
    solved_head: HeadRecord | None = None
    familiarity: FamiliaritySettings | None = None
    feature_names: tuple[str, ...] | None = None
    rule: RuleRecord | None = None
    calibration: Calibration | None = None
    chosen_on: str | None = None
    choices: int | None = None
    method: str | None = None
    recipe: Recipe | None = None
    is_fine_tuned: bool | None = None
    weights_digest: str | None = None
    unlabelled: int | None = None
    example_probs: Tensor | None = None

    @classmethod
    def of(cls, checkpoint: Checkpoint, source: str) -> 'StoredModel | None':
        """Read the entry; None for a checkpoint that was trained without hcl_mm.

        Args:
            checkpoint: The whole file's content.
            source: Its name, for messages.
        """
        record = checkpoint.get('meta', {}).get('hcl_mm')
        if record is None:
            return None
        record = current(record, 'checkpoint', source)
        values: Keywords = {field.name: record.get(field.name) for field in fields(cls)}
        values['source'] = source
        for name in _TUPLES:
            values[name] = values[name] and tuple(values[name])
        values['hierarchy'] = values['hierarchy'] and Hierarchy.from_dict(values['hierarchy'], source)
        values['difficulty'] = values['difficulty'] and DifficultyWeights.from_dict(values['difficulty'], source)
        values['provenance'] = values['provenance'] and Provenance.from_record(values['provenance'])
        values['recipe'] = values['recipe'] and _recipe_of(values['recipe'], source)
        return cls(**values)

    def to_record(self) -> JsonObject:
        """The reverse of :meth:`of`."""
        record = {field.name: getattr(self, field.name) for field in fields(self) if field.name != 'source'}
        for name in _TUPLES:
            record[name] = record[name] and list(record[name])
        record['hierarchy'] = self.hierarchy and self.hierarchy.to_dict()
        record['difficulty'] = self.difficulty and self.difficulty.to_dict()
        record['provenance'] = self.provenance and self.provenance.to_record()
        record['recipe'] = self.recipe and self.recipe.to_record()
        return stamp('checkpoint') | {'release': __version__} | record

    @cached_property
    def space(self) -> LabelSpace:
        """The classes and the hierarchy."""
        return LabelSpace(self.hierarchy or Hierarchy.flat(self.classes), self.classes, self.activation)

    @property
    def head(self) -> ConfigData:
        """The config of the head that MMPretrain trained; empty for a solved head."""
        model = self.inference['model'] if self.inference else {}
        return model.get('classifier', model).get('head') or {}

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the features that it takes, where they have names."""
        return self.inference['feature_names'] if self.inference else self.feature_names

    def decision_rule(self) -> DecisionRule:
        """The rule that it answers by."""
        if record := self.rule or self.calibration:
            return DecisionRule.from_dict(record, self.space)
        if self.activation == 'softmax':
            return DecisionRule(self.space)
        head = self.head
        exclusive = head.get('scoring') in ('softmax', 'conditional')
        if head.get('thr') is None and head.get('topk'):
            return DecisionRule(self.space, exclusive=exclusive, topk=head['topk'])
        threshold = 0.5 if head.get('thr') is None else float(head['thr'])
        return DecisionRule(self.space, thresholds=[threshold] * len(self.space.hierarchy), exclusive=exclusive)


def _recipe_of(record: JsonObject, source: str) -> Recipe:
    taxonomy = record.get('hierarchy')
    return replace(Recipe(**record), hierarchy=taxonomy and Hierarchy.from_dict(taxonomy, f'the taxonomy of {source}'))


_TUPLES = ('classes', 'label_classes', 'counts', 'prior', 'feature_names')
