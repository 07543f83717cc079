"""Calibrating a model on held-out data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hcl_mm.apis.subjects import open_subject
from hcl_mm.classifier import scoring
from hcl_mm.classifier.predicting import restriction
from hcl_mm.classifier.storage import check_model_name, save_model
from hcl_mm.decision.held_out import Calibration, Goal
from hcl_mm.decision.unfamiliar import FALSE_ALARMS
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.type_aliases import Overrides, ReadingOptions


def calibrate(
    config: Any,
    checkpoint: Any,
    out: str | Path,
    accuracy: float | None = None,
    assurance: float | None = None,
    precision: float | None = None,
    split: str = 'val',
    hierarchy: HierarchyLike | None = None,
    classes: ClassesLike | None = None,
    options: Overrides | None = None,
    *,
    false_alarms: float = FALSE_ALARMS,
    within: str | None = None,
    only: ClassesLike | None = None,
    scenes: bool = True,
    files: str | Path | None = None,
    reading: ReadingOptions | None = None,
) -> Calibration:
    """Fit a model's decision rule to a goal, and write the calibrated model with all its weights.

    With neither ``accuracy`` nor ``precision``, each class gets the threshold with the best F1.

    Args:
        config: A ``Classifier``, a saved model, or a config.
        checkpoint: Labelled data if the first argument is a model, or a checkpoint if it is a config.
        out: The file to write.
        accuracy: The share of the inputs that must not get a wrong answer, such as 0.95. Where the model is unsure, it
            answers with a coarser class, or not at all.
        assurance: The chance that ``accuracy`` holds on new data like the held-out data; 0.9 by default.
        precision: For several labels a sample: the share of each class's predictions that should be right.
        split: The split to calibrate on, ``'val'`` or ``'test'``, if the config or the data has splits.
        hierarchy: With a config: a taxonomy to use in place of the checkpoint's and the config's, or where they have
            none.
        classes: With a config: each output's node, in order, if the data set's class names are missing or do not match.
            With data: a file of class names, for labels that are indices.
        options: With a config: changes to it by dotted key.
        false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0 flags none.
        within: Answer only with this node and the nodes under it. The promise then holds for that restriction only.
        only: Answer only with these nodes and the nodes under them: a list of names, or a file of them.
        scenes: Count photos that look alike as one independent sample. With False, only copies and named groups count
            as one.
        files: The folder with the images or clips that a table names; by default the table's folder.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.

    Returns:
        The stored calibration. Its ``measured`` entry has the results on that data, in percent.
    """
    goal = Goal(accuracy, assurance, precision, accuracy is None and precision is None, false_alarms)
    check_model_name(out)
    subject = open_subject(config, checkpoint, split, hierarchy, classes, options, files, reading)
    model = subject.model
    configured = subject.configured
    allowed = restriction(model, within, only)
    if configured and model.familiarity is None and false_alarms and (examples := configured.training_examples()):
        scoring.fit_familiarity(model, examples)
    held = scoring.predict_held_out(model, subject.samples, split, scenes)
    if configured and model.stored.chosen_on and not configured.same_data(split, model.stored.chosen_on):
        held = replace(held, choices=1)
    scoring.calibrate(model, held, goal, allowed)
    save_model(model, out)
    assert model.stored.calibration is not None
    return model.stored.calibration
