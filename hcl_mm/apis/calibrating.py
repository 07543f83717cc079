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
    """Write a whole model with a fitted decision rule. With no goal, each class's F1 is made best.

    Args:
        config: A saved model or a ``Classifier``; or else a config.
        checkpoint: After a model, labelled data. After a config, any checkpoint that fits it.
        out: The calibrated model.
        accuracy: How often a sample's one answer must be right, counting no answer as right.
        assurance: The chance that the accuracy holds on new data like this; 0.9 by default.
        precision: For several labels a sample: what share of each class's predictions should be right.
        split: ``'val'`` or ``'test'``, of a config or of data that has splits.
        hierarchy: The taxonomy, where the checkpoint and the config have none, or to replace theirs.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        options: Changes to the config.
        false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0 flags none.
        within: Answer, and promise, only for what lies under this node.
        only: The same for several nodes: their names, or a file of them.
        scenes: Count the photos of one scene as one draw. False counts only copies and named groups so.
        files: The folder with a table's images or clips.
        reading: Overrules how a table is read, by the names of the flags.

    Returns:
        What was stored, with ``measured``: what it gives on that data, in percent.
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
