"""A calibration in words."""

from collections.abc import Mapping
from typing import Any

from hcl_mm.decision.calibration import percent

MEANINGS = {
    'accuracy': 'right, or not answered',
    'answered': 'answered at all',
    'answered_accuracy': 'right, of those answered',
    'leaf': 'answered with a leaf',
    'level1': 'answered at the top level or below; and so on down',
    'specificity': 'information in the answers: 100 for a right leaf, 0 for a wrong answer or none',
    'flat_specificity': 'the same, if each answer had to be a leaf or none',
    'precision': 'of the labels given, right',
    'recall': 'of the true labels, given',
    'f1': 'of all labels together',
    'macro_f1': 'the mean over the classes that have a positive',
    'precision@0.5': 'and so on, with the usual threshold for every class',
}


def promise_text(calibration: Mapping[str, Any]) -> str:
    """What was fitted, what it promises, and what that assumes."""
    samples = f'{calibration["samples"]:,} {calibration["split"]} samples'
    fitted = f'Calibrated on {samples}: temperature {calibration["temperature"]:.3g}'
    bias = ' Those samples also chose the checkpoint, which makes this too hopeful.'
    bias *= calibration['split_chose_checkpoint']
    if leaked := calibration.get('leaked'):
        bias += f' But the model was trained on {leaked:,} of them, which voids this: calibrate without them.'
    if calibration['accuracy'] is None:
        precision = calibration['precision']
        goal = f'a precision of {percent(precision)}' if precision else 'the best F1'
        return f'{fitted}, and a threshold a class for {goal}. That is an estimate, and no guarantee.{bias}'
    return (
        f'{fitted}, threshold {calibration["threshold"]:.4g}. With {percent(calibration["assurance"])} assurance, at '
        f'least {percent(calibration["accuracy"])} of new samples get a right answer or none. That holds over all '
        'classes together, and only if new samples are drawn as those were: independently, from the same classes, '
        f'cameras and places.{bias}'
    )
