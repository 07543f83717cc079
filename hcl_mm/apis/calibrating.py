"""Calibrating a model on held-out data."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from hcl_mm.apis.subjects import is_model, open_config, open_model
from hcl_mm.classifier import calibrating
from hcl_mm.classifier.reading import read_labelled
from hcl_mm.classifier.rules import restriction
from hcl_mm.classifier.storage import check_model_name, save_model
from hcl_mm.decision.held_out import Calibration
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.recipe import Recipe
from hcl_mm.type_aliases import Overrides, ReadingOptions


def calibrate(
    config: Any,
    checkpoint: Any,
    out: str | Path,
    accuracy: float | None = None,
    assurance: float | None = None,
    precision: float | None = None,
    split: Literal['val', 'test'] = 'val',
    hierarchy: HierarchyLike | None = None,
    classes: ClassesLike | None = None,
    options: Overrides | None = None,
    *,
    f1: bool = False,
    false_alarms: float | None = None,
    within: str | None = None,
    only: ClassesLike | None = None,
    scenes: bool | None = None,
    crops: bool | None = None,
    boxes: str | Path | None = None,
    min_detection: float | None = None,
    per: str | None = None,
    files: str | Path | None = None,
    reading: ReadingOptions | None = None,
    device: str | None = None,
) -> Calibration | None:
    """Fit a model's thresholds, for answers with a promised accuracy.

    It writes the calibrated model with all its weights. With no goal, it is the model's own. If the model has none,
    each tag gets the threshold with the best F1. Samples that the model has seen are left out.

    Args:
        config: A saved model, or a config.
        checkpoint: Labelled data if the first argument is a model, or a checkpoint if it is a config.
        out: The calibrated model, a .pth file.
        accuracy: The share of the inputs that must not get a wrong answer, such as 0.95. Where the model is unsure, it
            answers with a coarser class, or not at all.
        assurance: The chance that the accuracy holds on new data like the held-out data; 0.9 by default.
        precision: Give several labels a sample, of which this share is right.
        split: The split to calibrate on, if the config or the data has splits; ``val`` by default.
        hierarchy: With a config: a taxonomy to use in place of the checkpoint's and the config's, or where they have
            none.
        classes: With a config: each output's node, in order, if the data set's class names are missing or do not match.
            With data: a file of class names, for labels that are indices.
        options: With a config: changes to it by dotted key.
        f1: Give several labels a sample, at each class's best F1.
        false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0 flags none. By
            default it is the model's own, or 0.05.
        within: Answer only with this node and the nodes under it. The promise then holds for that restriction only.
        only: Answer only with the nodes that this file lists, and those under them.
        scenes: Whether photos that look alike count as one independent sample; by default as in training.
        crops: Whether each of the data's own boxes is a sample, or each whole photo; by default as in training.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; by default as in training, or 0.2.
        per: One answer and promise for each visit: the column that names the visits, ``scene`` for bursts, or ``none``;
            by default as in training.
        files: The folder with the images or clips that a table names; by default the table's folder.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        device: Where to compute, such as ``cpu`` or ``cuda:1``; by default a GPU if one works.

    Returns:
        The stored calibration, or None where there is no goal. Its ``measured`` entry has the results on that data, in
        percent.
    """
    check_model_name(out)
    goal = Recipe(accuracy=accuracy, assurance=assurance, precision=precision, f1=f1 or None, false_alarms=false_alarms)
    given = replace(goal, scenes=scenes, crops=crops, min_detection=min_detection, per=per, files=files)
    if is_model(config):
        model = open_model(config, hierarchy, options, device)
        given = replace(given, classes=str(classes) if classes else None, reading=dict(reading or {}))
        written = read_labelled(model, checkpoint, split, given, boxes)
        calibrating.calibrate_on(model, *written, given, restriction(model, within, only), split)
    else:
        configured = open_config(config, checkpoint, split, hierarchy, classes, options, given, boxes, device)
        model = configured.model
        recipe = calibrating.goal_after(model, given)
        allowed = restriction(model, within, only)
        if model.familiarity is None and false_alarms != 0 and (examples := configured.training_examples()):
            calibrating.fit_familiarity(model, examples)
        held, _ = calibrating.predict_held_out(model, configured.samples, split, recipe.by_looks)
        if model.stored.chosen_on and not configured.same_data(split, model.stored.chosen_on):
            held = replace(held, choices=1)
        calibrating.calibrate(model, held, recipe, allowed)
    save_model(model, out)
    return model.stored.calibration
