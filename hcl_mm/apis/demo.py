"""Two small problems on scikit-learn's digit images, which need no download."""

from pathlib import Path

import numpy as np
from mmengine.config import Config
from sklearn.datasets import load_digits

from hcl_mm.classifier import recipes
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.engine import CurriculumHook
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, run_training
from hcl_mm.formats.features.npz import write_arrays
from hcl_mm.io.atomic import write_text
from hcl_mm.io.config_text import write_config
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


def write_coarse_config(folder: Path) -> Path:
    """A linear model on digits. Three of each have their label, and 270 more only their group of strokes."""
    folder, digits = folder.absolute(), load_digits()
    write_text(folder / 'taxonomy.txt', TAXONOMY)
    paths = {path[-1]: path for path in TAXONOMY.splitlines()}
    order = np.random.RandomState(0).permutation(len(digits.data))
    datasets = {}
    for split, rows in zip(('train', 'val', 'test'), np.split(order, [300, 500])):
        labels = [paths[str(digit)] for digit in digits.target[rows]]
        if split == 'train':
            labels = [path if labels[:row].count(path) < 3 else path[:-2] for row, path in enumerate(labels)]
        write_arrays(folder / f'{split}.npz', 'features', features=digits.data[rows], labels=np.array(labels))
        files = dict(ann_file=str(folder / f'{split}.npz'), hierarchy=str(folder / 'taxonomy.txt'))
        datasets[split] = dict(type='hcl_mm.NpzDataset', **files, multi_label=False, inner_labels='unknown')
    method = recipes.Method(10, multi_label=False, has_tree=True, unknown=True)
    backbone = dict(type='hcl_mm.MLP', in_channels=64, hidden_channels=[])
    variables = {'model': dict(type='hcl_mm.FeatureClassifier', backbone=backbone, head=method.head(64))}
    variables |= recipes.linear_training(datasets, 300, False, None) | recipes.runtime(method, False, 1000)
    return write_config(folder / 'coarse.py', 'Digits with coarse labels.', variables, force=True)


def run_demo(folder: Path) -> dict[str, list[dict[str, float]]]:
    """With full labels, train BCE and HCL with each seed, and draw ``curriculum.png``. Returns each run's metrics."""
    folder, digits = folder.absolute(), load_digits()
    write_text(folder / 'taxonomy.txt', TAXONOMY)
    write_arrays(folder / 'digits.npz', 'features', features=digits.data, labels=digits.target.astype(str))
    data = dict(type='hcl_mm.NpzDataset', ann_file=str(folder / 'digits.npz'), hierarchy=str(folder / 'taxonomy.txt'))
    datasets = {split: dict(data, split=split, val_share=0.5) for split in ('train', 'val')}
    rows = build_dataset(datasets['train']).data
    results: dict[str, list[dict[str, float]]] = {'BCE': [], 'HCL': []}
    for name, runs in results.items():
        method = recipes.Method(len(rows.classes), multi_label=True, has_tree=True, hcl=name == 'HCL')
        variables = recipes.feature_recipe(datasets, rows, method, _EPOCHS) | recipes.runtime(method, False, _EPOCHS)
        variables['train_cfg']['val_interval'] = _EPOCHS
        path = write_config(folder / f'{name.lower()}.py', f'{name} on the digits.', variables, force=True)
        for seed in SEEDS:
            options = {'randomness.seed': seed, 'work_dir': str(folder / f'{path.stem}-{seed}'), 'log_level': 'ERROR'}
            cfg = Config(load_config(path, options).to_dict(), format_python_code=False)  # formatting takes seconds
            runs.append(run_training(runner := build_runner(cfg, 'train_dataloader')))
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
