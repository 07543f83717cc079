"""The two ways to name a model with labelled data: ``MODEL DATA``, and ``CONFIG CHECKPOINT``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcl_mm import compat
from hcl_mm.classifier.classifier import Classifier, as_classifier
from hcl_mm.classifier.model import Model
from hcl_mm.device import choose_device
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.recipe import Recipe
from hcl_mm.type_aliases import Overrides

if TYPE_CHECKING:
    from hcl_mm.bridge.from_config import ConfiguredModel


def is_model(first: Any) -> bool:
    """Whether the first argument is a model, and not a config."""
    if isinstance(first, str | Path):
        return Path(first).suffix not in ('.py', '.json', '.yaml', '.yml')
    return isinstance(first, Classifier)


def open_model(model: Any, hierarchy: HierarchyLike | None, options: Overrides | None, device: str | None) -> Model:
    """Refuse the arguments that are only for a config."""
    if hierarchy or options:
        raise HclError('--hierarchy and --cfg-options are for a config and a checkpoint. Drop them.')
    return as_classifier(model, device).model


def open_config(
    config: Any,
    checkpoint: str | Path,
    split: str | None,
    hierarchy: HierarchyLike | None,
    classes: ClassesLike | None,
    options: Overrides | None,
    given: Recipe,
    boxes: str | Path | None,
    device: str | None,
) -> 'ConfiguredModel':
    """A checkpoint on its device, with a split of its config: by default the test data, or else the validation data."""
    if boxes or given.crops or given.per or given.rename:
        raise HclError('--boxes, --crops, --per and --rename are for a model and its data. Drop them.')
    compat.require_stack()
    from hcl_mm.bridge.from_config import ConfiguredModel
    from hcl_mm.engine.config import load_config

    cfg = load_config(config, options)
    configured = ConfiguredModel(
        cfg, checkpoint, split or ('test' if cfg.get('test_dataloader') else 'val'), hierarchy, classes
    )
    configured.model.to(choose_device(device))
    return configured
