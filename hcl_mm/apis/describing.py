"""What a saved model is, read from its file without building it."""

from dataclasses import dataclass
from pathlib import Path

from hcl_mm.checkpoint import StoredModel
from hcl_mm.classifier.storage import read_any_checkpoint
from hcl_mm.decision.unfamiliar import NEVER
from hcl_mm.errors import HclError, listing
from hcl_mm.recipe import Recipe
from hcl_mm.samples.signatures import REVEALS
from hcl_mm.type_aliases import ConfigLike, JsonObject


@dataclass(frozen=True)
class ModelDescription:
    """What a model's file says of it.

    Attributes:
        method: How it was made, for people.
        class_names: Its outputs, in order.
        classes: The number of outputs.
        multi_label: Whether a sample may have several labels.
        nodes: The number of nodes in its hierarchy; 0 without one.
        depth: The depth of that hierarchy.
        samples: The number of its training samples, if the file records it.
        value_range: The 16-bit values that it reads as black and white, unless that is the full range.
        calibration: The numbers and words of its decision rule's calibration, if it has one.
        stores_training_features: Whether the features of any one training sample can be read from it.
        reveals: All that it holds of its training data, a sentence each.
        recipe: The choices that made it, apart from the taxonomy.
        flags_unfamiliar: Whether it flags photos that are unlike its classes.
    """

    method: str
    class_names: list[str]
    classes: int
    multi_label: bool
    nodes: int
    depth: int
    samples: int | None
    value_range: list[int] | None
    calibration: JsonObject | None
    stores_training_features: bool
    reveals: list[str]
    recipe: JsonObject
    flags_unfamiliar: bool


def describe_model(path: str | Path) -> ModelDescription:
    """Describe a model that ``fit`` or ``train`` saved.

    Args:
        path: Its file.
    """
    stored = StoredModel.of(read_any_checkpoint(path), str(path))
    if stored is None:
        raise HclError(f'{path}: was not trained with hcl_mm, so it does not describe itself. Look at its config.')
    tree = stored.hierarchy if stored.hierarchy and stored.hierarchy.depth > 1 else None
    flag = stored.decision_rule().flag
    calibration = None
    if stored.calibration:
        calibration = {key: value for key, value in stored.calibration.items() if isinstance(value, str | int | float)}
    return ModelDescription(
        method=stored.method or _trained_method(stored),
        class_names=list(stored.classes),
        classes=len(stored.classes),
        multi_label=stored.activation == 'sigmoid',
        nodes=len(tree) if tree else 0,
        depth=tree.depth if tree else 0,
        samples=len(stored.provenance.trained) if stored.provenance else None,
        value_range=_value_range(stored),
        calibration=calibration,
        stores_training_features=_has_exemplars(stored) or bool(_lone_classes(stored)),
        reveals=_reveals(stored),
        recipe={name: value for name, value in (stored.recipe or Recipe()).to_record().items() if name != 'hierarchy'},
        flags_unfamiliar=flag is not None and flag.threshold > NEVER,
    )


def _reveals(stored: StoredModel) -> list[str]:
    provenance = stored.provenance
    lines = ['Its classes with their numbers of samples, and weights that were learned from the samples.']
    if stored.familiarity or stored.solved_head:
        lines.append('The mean features of each class.')
    if names := _lone_classes(stored):
        lines.append(f'The features of the only sample of {listing(names)}, as that is the mean of its class.')
    if _has_exemplars(stored):
        lines.append('The features of training samples, so share it only as you would share the data.')
    if provenance is not None:
        lines.append('A digest of each sample and of each group, which confirms whether a given one was used.')
    if provenance is not None and len(provenance.contents):
        lines.append("With each digest, the sample's label and its held-out answer.")
    if provenance is not None and provenance.signatures is not None and provenance.signatures.looks is not None:
        lines.append(REVEALS)
    return lines


def _lone_classes(stored: StoredModel) -> list[str]:
    """Those with one sample, where the model holds the classes' means."""
    if not stored.familiarity and not stored.solved_head:
        return []
    return [name for name, count in zip(stored.classes, stored.counts or ()) if 1 <= count < 2]


def _has_exemplars(stored: StoredModel) -> bool:
    if stored.solved_head:
        return stored.solved_head['examples'] > 0
    return str(stored.head.get('type')).endswith('ExemplarHead')


def _trained_method(stored: StoredModel) -> str:
    model = stored.inference['model'] if stored.inference else {}
    backbone = model.get('classifier', model).get('backbone') or {}
    parts = [backbone.get('name') or backbone.get('type') or model.get('type'), stored.head.get('type')]
    return ', '.join([*map(str, filter(None, parts)), 'trained from a config'])


def _value_range(stored: StoredModel) -> list[int] | None:
    readers: list[ConfigLike | None] = [stored.encoder]
    if inference := stored.inference:
        readers += [inference['extractor'], inference['model'].get('encoder'), *(inference['pipeline'] or ())]
    return next((list(reader['value_range']) for reader in readers if reader and reader.get('value_range')), None)
