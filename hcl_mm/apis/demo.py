"""The main job on scikit-learn's digit images, which need no download."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from hcl_mm.apis import recipes
from hcl_mm.apis.config_text import write_config
from hcl_mm.apis.running import build_runner, run_training
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.engine import CurriculumHook
from hcl_mm.engine.config import load_config
from hcl_mm.formats.features.npz import write_arrays
from hcl_mm.io.atomic import write_text
from hcl_mm.reports.pages import new_figure, write_figure

# Model-labelled: the digits grouped by the look of their strokes.
TAXONOMY = """\
curved/one loop/0
curved/one loop/6
curved/one loop/9
curved/stacked/3
curved/stacked/8
curved/hooked/2
curved/hooked/5
straight/one stem/1
straight/one stem/7
straight/crossed/4
"""
SEEDS = (0, 1, 2)
_EPOCHS = 20


def run_demo(folder: Path) -> dict[str, list[dict[str, float]]]:
    """Train BCE and HCL with each seed, and draw ``curriculum.png``. Returns each run's held-out metrics."""
    folder, digits = folder.absolute(), load_digits()
    write_text(folder / 'taxonomy.txt', TAXONOMY)
    write_arrays(folder / 'digits.npz', 'features', features=digits.data, labels=digits.target.astype(str))
    data = dict(type='hcl_mm.NpzDataset', ann_file=str(folder / 'digits.npz'), hierarchy=str(folder / 'taxonomy.txt'))
    datasets = {split: dict(data, split=split, val_share=0.5) for split in ('train', 'val')}
    rows = build_dataset(datasets['train']).data
    results: dict[str, list[dict[str, float]]] = {'BCE': [], 'HCL': []}
    for method, loss in (('BCE', recipes.BCE), ('HCL', recipes.HCL)):
        variables = recipes.feature_recipe(datasets, rows, len(rows.classes), loss, _EPOCHS)
        variables |= recipes.runtime(True, True, _EPOCHS) | ({} if loss is recipes.HCL else {'custom_hooks': []})
        variables['train_cfg']['val_interval'] = _EPOCHS
        path = write_config(folder / f'{method.lower()}.py', f'{method} on the digits.', variables, force=True)
        for seed in SEEDS:
            options = {
                'randomness.seed': seed,
                'work_dir': str(folder / f'{method.lower()}-{seed}'),
                'log_level': 'ERROR',
            }
            runner = build_runner(load_config(path, options), 'train_dataloader')
            results[method].append(run_training(runner))
    _draw(next(hook for hook in runner.hooks if isinstance(hook, CurriculumHook)), folder / 'curriculum.png')
    return results


def _draw(hook: CurriculumHook, path: Path) -> None:
    tree = hook.curriculum.hierarchy
    iterations, masks, blends = zip(*hook.history)
    figure, (axis,) = new_figure(1, 1, 8, 4.6)
    strength = np.stack([mask.cpu().numpy() for mask in masks], 1) * (1.4 - np.array(blends))
    axis.pcolormesh(iterations, np.arange(len(tree)), strength, cmap='Blues', vmin=0, vmax=1.1, shading='nearest')
    names = [' › '.join(tree.path(node)) for node in range(len(tree))]
    axis.set_yticks(range(len(tree)), names)
    axis.invert_yaxis()
    axis.set(xlabel='iteration', title='White: not selected yet. Dark: selected for HCL. Light: handed over to BCE.')
    write_figure(figure, path)
