"""Coarse masks, HCL and class weights on the garments masks. Needs MMSegmentation."""

import copy
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import arguments, kept, print_table, spread
from mmengine.dataset import Compose
from mmseg.registry import TRANSFORMS
from PIL import Image

from hcl_mm import Hierarchy
from hcl_mm.difficulty.factors import PAPER_FACTORS
from hcl_mm.engine.config import LOADERS, load_config
from hcl_mm.engine.running import build_runner, run_test, run_training
from hcl_mm.io.paths import data_root

ROOT = (data_root() / 'garments').absolute()
RATES = (0.003, 0.01, 0.03)
NO_HCL = dict(handover=(0, 0))
METHODS = {  # the arguments of CurriculumHook, and the factors of the weights
    'Cross entropy': (dict(inner_labels='skip', **NO_HCL), None),
    'HCL': (dict(inner_labels='skip'), None),
    'Weights by frequency': (dict(inner_labels='skip', **NO_HCL), ['root_frequency']),
    'Difficulty weights': (dict(inner_labels='skip', **NO_HCL), PAPER_FACTORS),
    'Coarse masks': (dict(inner_labels='unknown', **NO_HCL), None),
}
ROWS = [*(('all', method) for method in METHODS), ('tenth', 'Cross entropy'), ('tenth', 'Coarse masks')]
METRICS = {'hier/level1_miou': 1, 'hier/level2_miou': 1, 'hier/level3_miou': 1, 'hier/severity': 3}  # with their digits


@TRANSFORMS.register_module()
class Remembered:
    """A pipeline with no random step, run once for each mask. The runs then spend no time on decoding."""

    samples: dict[str, dict] = {}

    def __init__(self, transforms: list[dict]) -> None:
        self.pipeline = Compose(transforms)

    def __call__(self, record: dict) -> dict:
        if record['seg_map_path'] not in self.samples:
            self.samples[record['seg_map_path']] = self.pipeline(record)
        return copy.copy(self.samples[record['seg_map_path']])


def coarsened(folder: Path, seed: int) -> list[str]:
    """Write training masks in which a random tenth of the photos keep their leaves, and the others have the parents.

    Returns the class names, which have the new parents at the end.
    """
    tree = Hierarchy.from_file(ROOT / 'taxonomy.txt')
    nodes = tree.indices((ROOT / 'classes.txt').read_text().split())
    parents = [tree.parents[node][0] if tree.heights[node] == 0 and tree.parents[node] else node for node in nodes]
    nodes = list(dict.fromkeys([*nodes, *parents]))
    to_parent = np.array([nodes.index(parent) for parent in parents], np.uint8)
    files = sorted((ROOT / 'masks/train').glob('*.png'))
    folder.mkdir(parents=True, exist_ok=True)
    for position, file in zip(np.random.default_rng(seed).permutation(len(files)), files):
        if not (folder / file.name).exists():
            mask = np.asarray(Image.open(file))
            Image.fromarray(mask if position < len(files) // 10 else to_parent[mask]).save(folder / file.name)
    return [tree.names[node] for node in nodes]


def run(folder: Path, labels: str, method: str, rate: float, seed: int) -> dict[str, dict[str, float]]:
    """The validation and the test metrics, both on the validation pipeline's grid of 120 x 80 pixels."""
    options = {'optim_wrapper.optimizer.lr': rate, 'randomness.seed': seed, 'default_hooks.checkpoint': None}
    cfg = load_config('hcl_mm::segmentation/ce_dinov2_garments.py', options | {'log_level': 'ERROR'})
    hook, factors = METHODS[method]
    cfg.custom_hooks = [dict(type='hcl_mm.mmseg.CurriculumHook', hierarchy=str(ROOT / 'taxonomy.txt'), **hook)]
    cfg.val_evaluator = cfg.test_evaluator = dict(type='hcl_mm.mmseg.HierarchicalMetric')
    if factors:
        cfg.custom_hooks.append(dict(type='hcl_mm.mmseg.DifficultyHook', factors=factors))
    if labels == 'tenth':
        masks = (folder / f'masks-{seed}').absolute()
        classes = coarsened(masks, seed)
        cfg.train_dataloader.dataset.data_prefix.seg_map_path = str(masks)
        cfg.model.decode_head.num_classes = len(classes)
        for loader in LOADERS:
            cfg[loader].dataset.metainfo = dict(classes=classes)
    cfg.test_dataloader.dataset.pipeline = cfg.val_dataloader.dataset.pipeline
    for loader in LOADERS:
        cfg[loader].dataset.pipeline = [dict(type='Remembered', transforms=cfg[loader].dataset.pipeline)]
    with tempfile.TemporaryDirectory() as cfg.work_dir:
        runner = build_runner(cfg, 'train_dataloader')
        return {'val': run_training(runner), 'test': run_test(runner, trained=True)}


def main() -> None:
    args = arguments(__doc__, seeds=3, sets=()).parse_args()
    warnings.simplefilter('ignore')
    folder = args.folder / 'segmentation'

    def result(labels: str, method: str, rate: float, seed: int) -> dict[str, dict[str, float]]:
        return kept(folder, f'{labels}-{method}-{rate}-{seed}', partial(run, folder, labels, method, rate, seed))

    rows = []
    for labels, method in ROWS:
        rate = max(RATES, key=lambda rate: result(labels, method, rate, 0)['val']['hier/level3_miou'])
        tests = [result(labels, method, rate, seed)['test'] for seed in range(args.seeds)]
        rows.append(
            [labels, method, rate, *(spread([t[name] for t in tests], digits) for name, digits in METRICS.items())]
        )
    print_table(['Leaves in', 'Method', 'Rate', 'mIoU, level 1', 'Level 2', 'Leaves', 'Severity'], rows)


if __name__ == '__main__':
    main()
