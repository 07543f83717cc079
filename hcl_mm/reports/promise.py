"""A calibration in words."""

from hcl_mm.decision.held_out import Calibration
from hcl_mm.decision.promise import percent

MEANINGS = {
    'accuracy': 'right, or not answered',
    'answered': 'answered at all',
    'answered_accuracy': 'right, of those answered',
    'leaf': 'answered with a leaf',
    'level1': 'answered at the top level or below; and so on down',
    'specificity': 'information in the answers: 100 for a right leaf, 0 for a wrong answer or none',
    'flat_specificity': 'the same, if each answer had to be a leaf or none',
    'unconfirmed': 'answered below a coarse label, which counts as wrong',
    'precision': 'of the labels given, right',
    'recall': 'of the true labels, given',
    'f1': 'of all labels together',
    'macro_f1': 'the mean over the classes that have a positive',
    'precision@0.5': 'and so on, with the usual threshold for every class',
}


def promise_summary(calibration: Calibration) -> str:
    """A promised accuracy and what it costs, in a line or two."""
    measured = calibration['measured']
    return (
        f'{_promise(calibration)} Of the held-out samples, {measured["leaf"]:.0f}% get a leaf and '
        f'{100 - measured["answered"]:.0f}% no answer.{_coarse_labels(calibration)}'
    )


def promise_text(calibration: Calibration) -> str:
    """What was fitted, what it promises, and what that assumes."""
    samples = f'{calibration["samples"]:,} {calibration["split"]} samples'
    if (groups := calibration.get('independent_samples', calibration['samples'])) < calibration['samples']:
        samples += f' in {groups:,} scenes or groups'
    text = f'Calibrated on {samples}: temperature {calibration["temperature"]:.3g}'
    if calibration['accuracy'] is None:
        precision = calibration['precision']
        goal = f'a precision of {percent(precision)}' if precision else 'the best F1'
        text += f', and a threshold a class for {goal}. That is an estimate, and no guarantee.'
    else:
        classes = 'the allowed classes' if calibration.get('allowed') else 'all classes'
        text += (
            f', threshold {calibration["threshold"]:.4g}. {_promise(calibration)} That holds over {classes} together, '
            f'and only for new samples from the same cameras and places.{_coarse_labels(calibration)}'
        )
    if left_out := calibration.get('left_out'):
        text += f' Another {left_out:,} samples were left out, as the model was trained on them or on their groups.'
    if calibration['split_chose_checkpoint'] and calibration['accuracy'] and 'independent_samples' in calibration:
        text += ' These samples also chose the model, so the threshold is stricter to make up for that.'
    return text


def _promise(calibration: Calibration) -> str:
    assurance = percent(calibration['assurance'] or 0)
    accuracy = percent(calibration['accuracy'] or 0)
    text = (
        f'With {assurance} assurance, at least {accuracy} of new samples get a right answer or none, while the classes '
        f'come in the same shares{_largest_shares(calibration)}.'
    )
    if 'tightened_from' in calibration:
        text += ' The validation data fell short of that at first, so the threshold was raised for it.'
    return text


def _largest_shares(calibration: Calibration) -> str:
    mix = calibration.get('class_mix')
    if mix is None:
        return ''
    named = [f'{share:.0%} {name}' for name, share in mix['largest'].items()]
    if len(named) < len(mix['shares']):
        named.append('and the others at most that')
    return f' ({", ".join(named)})'


def _coarse_labels(calibration: Calibration) -> str:
    count = calibration.get('coarse_samples')
    if not count:
        return ''
    return (
        f' {count:,} samples have only a coarse label, which cannot confirm an answer below it. Such answers count as '
        f'wrong, and use {calibration["measured"].get("unconfirmed", 0):.1f} points of the allowed error. Leaf labels '
        'for them would make the answers more specific.'
    )
