"""The two ways to name a model with labelled data: ``MODEL DATA``, and ``CONFIG CHECKPOINT``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcl_mm import compat
from hcl_mm.classifier.classifier import Classifier, as_classifier
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.scoring import read_for
from hcl_mm.device import choose_device
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.samples import SampleTable
from hcl_mm.samples.loading import DataReader
from hcl_mm.type_aliases import Overrides, ReadingOptions

if TYPE_CHECKING:
    from hcl_mm.classifier.from_config import ConfiguredModel


@dataclass(frozen=True)
class Subject:
    """A model and the samples to score it on.

    Attributes:
        model: On its device.
        samples: Over the model's nodes.
        split: What they are called.
        source: The data or the config, for people.
        reader: It keeps any temporary files.
        configured: Where a config gave the data.
    """

    model: Model
    samples: SampleTable
    split: str
    source: str
    reader: DataReader
    configured: 'ConfiguredModel | None' = None


def is_model(first: Any) -> bool:
    """Whether the first argument is a model, and not a config.

    Args:
        first: A ``Classifier``, a config, or the file of either.
    """
    if isinstance(first, str | Path):
        return Path(first).suffix not in ('.py', '.json', '.yaml', '.yml')
    return isinstance(first, Classifier)


def open_subject(
    first: Any,
    second: Any,
    split: str | None,
    hierarchy: HierarchyLike | None,
    classes: ClassesLike | None,
    options: Overrides | None,
    files: str | Path | None,
    reading: ReadingOptions | None,
) -> Subject:
    """Open a model and read its data. The arguments are those of :func:`hcl_mm.apis.calibrate`.

    Args:
        first: A model, or a config.
        second: Labelled data, or a checkpoint.
        split: By default the test data, or a config's validation data if it has none.
        hierarchy: For a config.
        classes: For a config, each output's node. For data, a file of the names of its label indices.
        options: For a config.
        files: For data.
        reading: For data.
    """
    if is_model(first):
        if hierarchy or options:
            raise HclError('--hierarchy and --cfg-options are for a config and a checkpoint. Drop them.')
        model = as_classifier(first).model
        reader = DataReader(None, files, str(classes) if classes else None, reading)
        samples = read_for(model, reader, second, split or 'test')
        return Subject(model, samples, split or 'test', samples.source, reader)
    compat.require_stack()
    from hcl_mm.classifier.from_config import ConfiguredModel
    from hcl_mm.engine.config import load_config

    cfg = load_config(first, options)
    split = split or ('test' if cfg.get('test_dataloader') else 'val')
    reader = DataReader()
    configured = ConfiguredModel(cfg, second, split, hierarchy, classes, reader.scratch)
    model = configured.model.to(choose_device())
    return Subject(model, configured.samples, split, cfg.filename or 'its config', reader, configured)
