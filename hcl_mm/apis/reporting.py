"""The report of a checkpoint's mistakes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from PIL import Image

from hcl_mm.apis.evaluated import evaluate, same_data
from hcl_mm.apis.trained import calibrator_of
from hcl_mm.datasets.describe import own_data
from hcl_mm.engine.config import load_config
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.reports.drawing import picture_of
from hcl_mm.reports.mistakes import write_mistakes
from hcl_mm.reports.promise import promise_text


def report(
    config: str | Path | Config,
    checkpoint: str | Path,
    out: str | Path,
    split: str | None = None,
    hierarchy: HierarchyLike | None = None,
    classes: ClassesLike | None = None,
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write one HTML page: the tree with its accuracies, confusions, curves, and doubtful labels.

    ``split`` is by default ``'test'``, or ``'val'`` if there is none. The other arguments are as for calibrating.

    Returns:
        The page's ``figures``, ``confusions`` and ``doubtful`` labels.
    """
    if Path(out).suffix.lower() not in ('.html', '.htm'):
        raise HclError(f'{out}: the report is a web page. End its name in .html.')
    cfg = load_config(config, options)
    split = split or ('test' if cfg.get('test_dataloader') else 'val')
    found = evaluate(cfg, checkpoint, split, hierarchy, classes)
    calibration = found.record.get('calibration')
    if not calibration and found.content.get('meta', {}).get('hcl_mm', {}).get('calibration'):
        warn(f'{checkpoint}: was calibrated on another taxonomy, so the report shows it uncalibrated.')
    notes = [f'{checkpoint} on the {len(found.ids):,} {split} samples of {cfg.filename or "its config"}.']
    if leaked := len(found.ids) if same_data(cfg, split, 'train') else found.leaked:
        notes.append(f'The model was trained on {leaked:,} of them, so it does better here than it will on new ones.')
    if calibration:
        notes.append(promise_text(calibration))
        if same_data(cfg, split, calibration['split']):
            notes.append('This config calibrates on the samples of this page, so they cannot put that to the test.')

    def picture(index: int) -> Image.Image | None:
        if data := own_data(found.dataset):
            return picture_of(data.files[index]) if data.files else None
        info = found.dataset.get_data_info(index)
        if isinstance(info.get('img'), np.ndarray):
            return Image.fromarray(info['img'].squeeze())
        return picture_of(info['img_path']) if 'img_path' in info else None

    calibrator = calibrator_of(found.record, found.space)
    summary = write_mistakes(out, found.outputs, found.truth, calibrator, bool(calibration), found.ids, picture, notes)
    return {'split': split, 'samples': len(found.ids)} | summary
