"""What raises mAP on Corel5k's long-tailed tags, with frozen ResNet-18 features?

It writes the labels as tables, and runs ``hcl-mm init`` and ``hcl-mm compare`` on them. More methods then get the same
tuning, on the same leaderboard, and the tags are averaged by their frequency. It resumes after a kill.

    python tools/experiments/long_tail.py work_dirs/long_tail
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hcl_mm import Hierarchy, cli
from hcl_mm.datasets import Corel5kDataset
from hcl_mm.engine.config import load_config
from hcl_mm.functional.balance import frequency_bands
from hcl_mm.hierarchy.from_wordnet import from_wordnet
from hcl_mm.io.atomic import write_csv, write_text
from hcl_mm.leaderboard import compare
from hcl_mm.leaderboard.board import run_board, tune
from hcl_mm.leaderboard.candidates import Setup
from hcl_mm.leaderboard.jobs import JobMaker
from hcl_mm.leaderboard.spec import Method
from hcl_mm.leaderboard.tag_candidates import tag_candidates
from hcl_mm.models import Binding, SharingMultiLabelClsHead
from hcl_mm.registry import MODELS

KEYS = ('ranking/map', 'ranking/auc', 'ranking/micro_ap')


@MODELS.register_module()
class SharingFromPrior(SharingMultiLabelClsHead):
    """Its biases start at the tags' frequencies, as the baseline's do."""

    def bind(self, binding: Binding) -> Binding:
        shares = (binding.data.counts()[: self.num_classes] + 0.5) / (len(binding.data) + 1)
        self.fc.bias.data.copy_(torch.from_numpy(shares).logit())
        return super().bind(binding)


def run(*arguments: Any) -> None:
    """A command, as typed."""
    if status := cli.main(list(map(str, arguments))):
        raise SystemExit(status)


def write_tables(folder: Path) -> None:
    """The official parts, and the tags' order."""
    for part in ('train', 'test'):
        data = Corel5kDataset('data/corel5k', part).data
        tags = ['|'.join(data.classes[tag] for tag in row) for row in data.labels.tolil().rows]
        write_csv(folder / f'{part}.csv', [('file', 'labels'), *zip((Path(own).name for own in data.files), tags)])
    write_text(folder / 'tags.txt', '\n'.join(data.classes))


def tags_as_leaves(tags: tuple[str, ...]) -> Hierarchy:
    """WordNet's tree with each tag hung under its own node, so that no tag implies another and the truth stays."""
    tree, count = from_wordnet(tags)[0], len(tags)
    parents = [[count + tag] for tag in range(count)] + [[count + own for own in above] for above in tree.parents]
    return Hierarchy([*tags, *(f'kind {node}' for node in range(len(tree)))], parents)


def others(setup: Setup) -> dict[str, Method]:
    """The methods that are tried beside ``compare``'s own."""
    tags, tree = setup.binding.classes, tags_as_leaves(setup.binding.classes)
    sharing = dict(type='hcl_mm.SharingFromPrior', in_channels=512, num_classes=len(tags), num_nodes=len(tree))
    return {
        'asymmetric loss': setup.method(dict(type='AsymmetricLoss')),
        'distribution-balanced loss': setup.method(dict(type='hcl_mm.DistributionBalancedLoss')),
        'sharing along WordNet': Method({'model.head': sharing | {'hierarchy': tree.to_dict()}}, setup.grid),
    }


def print_bands(summary: dict[str, Any], tags: tuple[str, ...], counts: np.ndarray) -> None:
    """Each row's metrics, and its mAP over the frequent, middling and rare tags."""
    bands = {name: band.numpy() for name, band in frequency_bands(torch.from_numpy(counts)).items()}
    for row in summary['rows']:
        by_name = {own['name']: own['ap'] for own in row['per_class']}
        ap = np.array([by_name[tag] for tag in tags], float)
        cells = [f'{key} {own["mean"]:.2f} ± {own["std"]:.2f}' for key in KEYS for own in [row['metrics'][key]]]
        print(row['method'], *cells, *(f'{name} {np.nanmean(ap[band]):.1f}' for name, band in bands.items()), sep=', ')
    for name, band in bands.items():
        own = counts[band & ~np.isnan(ap)]
        print(f'{name}: {len(own)} tags with an AP, of {own.min():.0f} to {own.max():.0f} training images')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('folder', type=Path, help='for the tables, the runs and the reports')
    parser.add_argument('--jobs', type=int, default=1, help='runs at once')
    args = parser.parse_args()
    folder, runs = args.folder.absolute(), args.folder.absolute() / 'compare'
    write_tables(folder)
    tables = ['--train', folder / 'train.csv', '--test', folder / 'test.csv', '--classes', folder / 'tags.txt']
    network, config = ['--backbone', 'resnet18.a1_in1k', '--size', 128, '--frozen'], folder / 'corel5k.py'
    run('init', *tables, '--files', 'data/corel5k/images', *network, '-o', config, '--force')
    run('compare', config, '--work-dir', runs, '--jobs', args.jobs)

    setup = compare.prepare(load_config(config))[0]
    spec = compare.spec_of(setup, tag_candidates(setup) | others(setup), 'ranking/map', 5, runs)
    maker = JobMaker(spec, runs, keeps_outputs=True)
    for (_, name), trials in tune(spec, maker, args.jobs).items():
        print(f'{name}: validation mAP', [(*own['point'].values(), own['value']) for own in trials])
    tested = replace(spec, methods={name: spec.methods[name] for name in [*tag_candidates(setup), 'asymmetric loss']})
    print_bands(run_board(tested, runs, args.jobs, maker), setup.binding.classes, setup.data.counts())


if __name__ == '__main__':
    main()
