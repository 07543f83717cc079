"""Reading what earlier releases stored. The rest of the code knows only the newest version of each format.

A format that only gained entries needs no step here, as a missing entry is None.
"""

from pathlib import Path

from hcl_mm.errors import warn
from hcl_mm.io.stored import check_stamp
from hcl_mm.type_aliases import JsonObject


def current(record: JsonObject, kind: str, source: str | Path) -> JsonObject:
    """A stored record in the newest layout of its kind. One of another kind, or of a later release, is refused."""
    check_stamp(record, kind, source)
    for version, step in _STEPS.get(kind, {}).items():
        if record['version'] < version:
            record = step(dict(record), str(source))
    return record


def _checkpoint_3(record: JsonObject, source: str) -> JsonObject:
    """Version 2 could be calibrated on training samples. Such a model is taken uncalibrated."""
    if (record.get('calibration') or {}).get('leaked'):
        warn(
            f'{source}: was calibrated on samples that it was trained on, so its thresholds promise nothing, and are '
            'not used. Run hcl-mm calibrate on it again, which leaves those samples out.'
        )
        record['calibration'] = None
    return record


def _checkpoint_4(record: JsonObject, source: str) -> JsonObject:
    """Version 3 kept its samples apart from its hold-out, and only a part of its recipe."""
    samples = dict(record.get('samples') or {})
    holdout = dict(record.get('holdout') or {})
    if holdout:
        scores = holdout.pop('class_scores')
        record['class_scores'] = scores / 100 if scores.max() > 1 else scores  # the AP of tags was in percent
    if samples:
        samples['trained'] = samples.pop('contents')
        record['provenance'] = samples | holdout
    recipe = dict(record.get('recipe') or {})
    calibration = record.get('calibration') or {}
    rule = record.get('rule') or calibration
    if recipe:
        record['is_fine_tuned'] = recipe.pop('is_fine_tuned')
        recipe['hierarchy'] = record['hierarchy'] if recipe.pop('has_taxonomy') else None
        recipe['false_alarms'] = rule['flag']['false_alarms'] if rule.get('flag') else 0.0 if rule else None
        if record.get('encoder') and not record['is_fine_tuned']:
            record['weights_digest'] = record['encoder']['digest']
        if calibration and rule.get('allowed') is None:
            recipe |= {name: calibration.get(name) for name in ('accuracy', 'assurance', 'precision')}
            recipe['f1'] = not recipe['accuracy'] and not recipe['precision'] or None
        record['recipe'] = recipe
    return record


_STEPS = {'checkpoint': {3: _checkpoint_3, 4: _checkpoint_4}}
