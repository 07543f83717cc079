"""Calibrating a checkpoint on held-out data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor

from hcl_mm.apis.evaluated import chosen_on, evaluate, same_data
from hcl_mm.apis.trained import calibrator_of
from hcl_mm.decision.calibration import check_share, fit_threshold, fit_thresholds, label_metrics, percent
from hcl_mm.decision.operating import AnswerPaths, coherent_scores
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.engine.checkpoint import strip_objects
from hcl_mm.engine.config import load_config
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.io.atomic import atomic_path

ASSURANCE = 0.9
_FOLDS = 5
_SHORTFALL = 2  # points of precision


def calibrate(
    config: str | Path | Config,
    checkpoint: str | Path,
    out: str | Path,
    accuracy: float | None = None,
    assurance: float | None = None,
    precision: float | None = None,
    split: str = 'val',
    hierarchy: HierarchyLike | None = None,
    classes: ClassesLike | None = None,
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write a copy of a checkpoint that holds a temperature and thresholds. With no goal, each class's F1 is made best.

    Args:
        config: The model's config, or its file.
        checkpoint: Any that fits it, also one that was trained without hcl_mm.
        out: The calibrated checkpoint.
        accuracy: How often a sample's one answer must be right, counting no answer as right.
        assurance: The chance that the accuracy holds on new data like this split; 0.9 by default.
        precision: For several labels a sample: what share of each class's predictions should be right.
        split: ``'val'`` or ``'test'``.
        hierarchy: The taxonomy, where the checkpoint and the config have none, or to replace theirs.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        options: Changes to the config.

    Returns:
        What was stored, with ``measured``: what it gives on that split, in percent.
    """
    for name, share in (('accuracy', accuracy), ('assurance', assurance), ('precision', precision)):
        check_share(name, 0.5 if share is None else share)
    if assurance is not None and accuracy is None:
        raise HclError('The assurance belongs to a promised accuracy. Add --accuracy, or drop --assurance.')
    if Path(out).suffix not in ('.pth', '.pt'):
        raise HclError(f'{out}: a checkpoint ends in .pth. Choose such a name.')
    cfg, assurance = load_config(config, options), assurance or ASSURANCE
    found = evaluate(cfg, checkpoint, split, hierarchy, classes)
    if same_data(cfg, split, 'train') or found.leaked == len(found.ids):
        raise HclError(
            f'{cfg.filename}: its {split} data is what the model was trained on, where it is right more often than on '
            'new samples. Calibrate on held-out data.'
        )
    if found.record['inference'] is None:
        raise HclError(f'{cfg.filename}: its model or pipeline holds Python objects. Name them by type= instead.')
    chooser = chosen_on(checkpoint, found.content)
    if is_biased := chooser is not None and same_data(cfg, split, chooser):
        warn(
            f'The {split} data also chose {checkpoint}, so it scores a little better there than on new samples, and '
            "the calibration is as much too hopeful. Calibrate on other data, or take a run's last checkpoint."
        )
    space, exclusive = found.space, calibrator_of(found.record, found.space).exclusive
    calibrator = DecisionRule.fit(found.outputs, found.truth, space, accuracy, assurance, precision, exclusive)
    outputs = calibrator.temper(found.outputs)
    if accuracy is None:
        samples, measured = len(outputs), _cross_validated(calibrator, outputs, found.truth, precision)
    else:
        paths = AnswerPaths.of(outputs, found.truth > 0, space)
        samples, measured = len(paths.scores), _measured(paths, calibrator.threshold or 0, accuracy, assurance)
        if samples < len(outputs):
            warn(f'{len(outputs) - samples} of the {len(outputs)} samples have no true leaf, and were left out.')
    goal = {'accuracy': accuracy, 'assurance': accuracy and assurance, 'precision': precision}
    about = {'split': split, 'samples': samples, 'leaked': found.leaked, 'split_chose_checkpoint': is_biased}
    calibration = goal | about | {'measured': measured} | calibrator.to_dict()
    _save(found.content, found.record | {'calibration': calibration, 'chosen_on': chooser}, out)
    return calibration


def _measured(paths: AnswerPaths, threshold: float, accuracy: float, assurance: float) -> dict[str, float]:
    flat, measured = paths.flat(), paths.at(threshold)
    if not measured['answered']:
        warn(
            f'No answer is sure enough for {percent(accuracy)}, so the model will give none. Ask for less, add '
            'samples, or look for wrong labels with hcl-mm report.'
        )
    rejecting = flat.at(fit_threshold(flat, accuracy, assurance))
    return measured | {'flat_specificity': rejecting['specificity']}


def _cross_validated(
    calibrator: DecisionRule, outputs: Tensor, truth: Tensor, precision: float | None
) -> dict[str, float]:
    """Each sample is judged by thresholds that were fitted without it, beside the usual 0.5."""
    space, thresholds = calibrator.space, calibrator.thresholds
    scores, true = coherent_scores(outputs, space) * ~truth.isnan(), truth > 0
    fold = torch.arange(len(outputs)) % _FOLDS
    assert thresholds is not None
    if never := [name for name, own in zip(space.node_names, thresholds.tolist()) if own > 1]:
        goal = f'a precision of {percent(precision)}' if precision else 'a right label'
        warn(f'{len(never)} of {len(thresholds)} classes never reach {goal}, and are switched off: {listing(never)}.')
    predicted = torch.zeros_like(true)
    for held in (fold == number for number in range(_FOLDS)):
        predicted[held] = scores[held] >= fit_thresholds(scores[~held], true[~held], space.hierarchy, precision)
    usual = {f'{name}@0.5': value for name, value in label_metrics(scores >= 0.5, truth).items()}
    measured = label_metrics(descendant_max(predicted, space.hierarchy), truth)
    if precision and measured.get('precision', 100) < 100 * precision - _SHORTFALL:
        warn(
            f'On samples that they were not fitted on, the thresholds give a precision of '
            f'{measured["precision"]:.0f}%, and not {percent(precision)}. Add samples, or expect that.'
        )
    return measured | usual


def _save(content: dict[str, Any], record: dict[str, Any], out: str | Path) -> None:
    content = content if 'state_dict' in content else {'state_dict': content}
    state = content['state_dict']
    for name in [name for name in state if name.startswith('module.')]:
        state[name.removeprefix('module.')] = state.pop(name)
    strip_objects(content)
    content['meta'] = content.get('meta', {}) | {'hcl_mm': record}
    with atomic_path(out) as partial, open(partial, 'wb') as file:
        torch.save(content, file)
