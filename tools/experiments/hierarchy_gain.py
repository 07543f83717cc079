"""What the hierarchy gains on coarse, long-tailed, few and full labels. Run label_sets.py first.

Each config is what ``hcl-mm init`` writes, and the methods and their grid are those of ``hcl-mm compare``. Settings are
chosen on the first draw's validation images, and each seed then trains on its own draw. With full labels, ``compare``
itself runs. The form ``equal`` is a control: ``compare`` on two flat models that differ only in the order of their
batches, on five images a class. Finished runs are kept, so the script can be stopped and started again.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from label_sets import SETS
from mmengine.config import Config

from hcl_mm.apis import init_config
from hcl_mm.engine.config import load_config
from hcl_mm.io.paths import data_root
from hcl_mm.leaderboard import tables
from hcl_mm.leaderboard.board import run_board
from hcl_mm.leaderboard.candidates import dataset_key
from hcl_mm.leaderboard.compare import compare_methods, methods_for, prepare, spec_of
from hcl_mm.leaderboard.report import write_report

NETWORKS = {
    'resnet18': dict(backbone='resnet18.a1_in1k', size=128, frozen=True),
    'dinov2': dict(backbone='facebook/dinov2-small', size=112, frozen=True),
    'fine-tuned': dict(size=64, epochs=6),
}
BANDS = [f'class/{band}_accuracy' for band in ('frequent', 'middling', 'rare')]


def config_of(form: str, draw: int, name: str, network: str, folder: Path) -> Config:
    """What ``init`` writes for one draw."""
    labels = data_root().absolute() / 'label_sets' / name
    splits = {split: labels / f'{form}-{draw}-{split}.csv' for split in ('train', 'val')} | {
        'test': labels / 'test.csv'
    }
    where = dict(out=folder / 'config.py', hierarchy=labels / 'taxonomy.txt', files=data_root() / name, force=True)
    init_config(**splits, **where, **NETWORKS[network])
    return load_config(folder / 'config.py', {f'{split}_dataloader.num_workers': 0 for split in splits})


def verdicts(form: str, name: str, network: str, folder: Path, args: argparse.Namespace) -> Iterator[str]:
    """A row for each draw's comparison."""
    for draw in range(args.draws):
        setup, tested = prepare(config_of('few' if form == 'equal' else form, draw, name, network, folder / str(draw)))
        methods = methods_for(setup)
        if form == 'equal':
            orders = enumerate(('flat', 'twin'), 2 * draw)
            methods = {name: setup.method(options={'train_dataloader.sampler.seed': seed}) for seed, name in orders}
        found = compare_methods(setup, tested, methods, folder / str(draw), None, args.seeds, args.jobs)
        distances = ' to '.join(f'{found.test[own]["hier/leaf_dist"]:.3f}' for own in ('flat', found.best_method))
        yield (
            f'Draw {draw}: {found.best_method} leads by {found.lead:.2f} of {found.margin:.2f} needed on validation; '
            f'{found.winner} wins. Test: {found.baseline:.2f} to {found.best:.2f}, '
            f'{found.interval[0]:.2f} to {found.interval[1]:.2f}, {found.verdict}; distance {distances}\n'
        )


def run(form: str, name: str, network: str, args: argparse.Namespace) -> str:
    """One data set's table."""
    labels, folder = data_root().absolute() / 'label_sets' / name, args.work_dir.absolute() / f'{form}-{name}-{network}'
    if form in ('full', 'equal'):
        return ''.join(verdicts(form, name, network, folder, args))
    cfg = config_of(form, 0, name, network, folder)
    setup = prepare(cfg)[0]
    methods = {name: own for name, own in methods_for(setup).items() if not any(word in name for word in args.without)}
    if network == 'fine-tuned':  # the baseline and the config that init writes, both at its rate
        kept = {'flat': methods['flat'], 'init': setup.as_given()}
        methods = {name: replace(own, grid={}) for name, own in kept.items()}
    spec = spec_of(setup, methods, 'class/accuracy' if form == 'tail' else 'class/top1', args.seeds, folder)
    draws = {
        f'{dataset_key(cfg, split, "ann_file")}.ann_file': str(labels / f'{form}-{{seed}}-{split}.csv')
        for split in ('train', 'val')
    }
    summary = run_board(
        replace(spec, options=draws, metrics=spec.metrics + BANDS * (form == 'tail')), folder, args.jobs
    )
    write_report(summary, folder)
    return tables.markdown(summary)


def main() -> None:
    """Print a table for each form, data set and network."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('forms', nargs='+', choices=['coarse', 'tail', 'few', 'full', 'equal'])
    parser.add_argument('--sets', nargs='+', default=list(SETS), choices=list(SETS))
    parser.add_argument('--networks', nargs='+', default=['resnet18'], choices=list(NETWORKS))
    parser.add_argument('--without', nargs='+', default=[], help='leave out the methods with these words')
    parser.add_argument('--seeds', type=int, default=5, choices=range(2, 6))
    parser.add_argument('--draws', type=int, default=1, choices=range(1, 6), help='for full and equal')
    parser.add_argument('--jobs', type=int)
    parser.add_argument('--work-dir', type=Path, default='work_dirs/hierarchy_gain')
    args = parser.parse_args()
    for network in args.networks:
        for form in args.forms:
            for name in args.sets:
                print(f'## {form}, {name}, {network}\n\n{run(form, name, network, args)}', flush=True)


if __name__ == '__main__':
    main()
