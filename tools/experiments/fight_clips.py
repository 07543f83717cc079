"""Real video, through the commands: is there a fight in a two-second surveillance clip?

The 300 clips of the Surveillance Camera Fight Dataset are cut into 5 folds by their source, so that no camera is on
both sides. Linear heads are trained on a frozen ResNet-18 and DINOv2, and a ResNet-18 is fine-tuned briefly, all as
``hcl-mm init`` writes them. Each is scored on 10 frames a clip and on the middle one. ``hcl-mm compare`` then tries
other heads on the first fold. It resumes after a kill.

    python tools/experiments/fight_clips.py work_dirs/fight_clips
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from hcl_mm import cli
from hcl_mm.io.atomic import write_csv
from hcl_mm.io.paths import locate
from hcl_mm.io.tables import read_table

CLIPS = 'data/fight_clips'
QUIET = ['log_level=WARNING', *(f'{split}_dataloader.num_workers=0' for split in ('train', 'val', 'test'))]


def run(*arguments: Any, unless: Path | None = None) -> None:
    """A command, as typed, unless its result is there."""
    if not (unless and unless.exists()) and (status := cli.main(list(map(str, arguments)))):
        raise SystemExit(status)


def trained(fold: Path, name: str, epochs: int, *options: Any) -> tuple[Path, Path]:
    """A config for the one tag, as WWW Crowd's attributes are tags, and its checkpoint."""
    config, checkpoint = fold / f'{name}.py', fold / name / f'epoch_{epochs}.pth'
    tables = ['--train', fold / 'train.csv', '--test', fold / 'test.csv', '--files', CLIPS, '--group', 'source']
    is_first = fold.name == '0' and not config.exists()
    run('init', *tables, '--no-label', 'no fight', '--epochs', epochs, *options, '-o', config, unless=config)
    if is_first:  # the folds share their clips, and so the cache
        run('keyframes', config, '--jobs', 1)
    once = [f'train_cfg.val_interval={epochs}', f'default_hooks.checkpoint.interval={epochs}']
    run('train', config, '--work-dir', checkpoint.parent, '--cfg-options', *once, *QUIET, unless=checkpoint)
    return config, checkpoint


def scored(config: Path, checkpoint: Path, frames: str, count: int) -> tuple[float, float]:
    """Accuracy and AUC on ``count`` frames a clip, which the test data's option ``frames`` sets."""
    out = checkpoint.with_name(f'scores-{count}.npz')
    options = ['--work-dir', out.with_suffix(''), '--cfg-options', f'test_dataloader.dataset.{frames}={count}', *QUIET]
    run('test', config, checkpoint, '--out', out, *options, unless=out)
    with np.load(out) as file:
        scores, truth = file['scores'][:, 0], file['labels'][:, 0] > 0
    return 100 * np.mean((scores >= 0.5) == truth), 100 * roc_auc_score(truth, scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('folder', type=Path, help='for the tables and the runs')
    parser.add_argument('--frozen-size', type=int, default=96)
    parser.add_argument('--tuned-size', type=int, default=64)
    parser.add_argument('--epochs', type=int, default=3, help='of fine-tuning')
    args = parser.parse_args()
    table = read_table(locate(f'{CLIPS}/labels.csv')).with_header(['clip'])
    rows, folds = np.array(list(map(list, table.rows))), [args.folder.absolute() / str(own) for own in range(5)]
    for fold, parts in zip(folds, StratifiedGroupKFold(5).split(rows, rows[:, 1], rows[:, 2])):
        for name, part in zip(('train', 'test'), parts):
            write_csv(fold / f'{name}.csv', [table.header, *rows[part].tolist()])
    models = {
        'frozen': ('extractor.frames', 200, '--frozen', '--backbone', 'resnet18.a1_in1k', '--size', args.frozen_size),
        'dinov2': ('extractor.frames', 200, '--frozen', '--size', 112),
        'tuned': ('pipeline.0.count', args.epochs, '--size', args.tuned_size),
    }
    for name, (frames, *options) in models.items():
        runs = [trained(fold, name, *options) for fold in folds]
        for count in (1, 10):
            values = [scored(*own, frames, count) for own in runs]
            (accuracy, auc), spread = np.mean(values, 0), np.std(values, 0, ddof=1)
            print(f'{name}, {count} frames: accuracy {accuracy:.1f} ± {spread[0]:.1f}, AUC {auc:.1f} ± {spread[1]:.1f}')
        unseen = read_table(folds[0] / 'test.csv').with_header(['clip']).rows
        run('predict', runs[0][1], *(f'{CLIPS}/{unseen[row][0]}' for row in (0, -1)))
    verdict = folds[0] / 'compare/comparison.json'
    run('compare', folds[0] / 'frozen.py', '--work-dir', verdict.parent, '--seeds', 2, '--jobs', 1, unless=verdict)


if __name__ == '__main__':
    main()
