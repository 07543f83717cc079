"""What the hierarchy gains on coarse, long-tailed, few and full labels. Run label_sets.py first.

Each config is what ``hcl-mm init`` writes, and the methods and their grid are those of ``hcl-mm compare``. Settings are
chosen on the first draw's validation images, and each seed then trains on its own draw. With full labels, ``compare``
itself runs. Finished runs are kept, so the script can be stopped and started again.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from label_sets import SETS

from hcl_mm.apis import init_config
from hcl_mm.engine.config import load_config
from hcl_mm.io.paths import data_root
from hcl_mm.leaderboard import tables
from hcl_mm.leaderboard.board import run_board
from hcl_mm.leaderboard.candidates import dataset_key
from hcl_mm.leaderboard.compare import compare, methods_for, prepare, spec_of
from hcl_mm.leaderboard.report import write_report

NETWORKS = {
    'resnet18': dict(backbone='resnet18.a1_in1k', size=128, frozen=True),
    'dinov2': dict(backbone='facebook/dinov2-small', size=112, frozen=True),
    'fine-tuned': dict(size=64, epochs=6),
}
BANDS = [f'class/{band}_accuracy' for band in ('frequent', 'middling', 'rare')]


def run(form: str, name: str, network: str, args: argparse.Namespace) -> str:
    """One data set's table."""
    labels, folder = data_root().absolute() / 'label_sets' / name, args.work_dir.absolute() / f'{form}-{name}-{network}'
    splits = {split: labels / f'{form}-0-{split}.csv' for split in ('train', 'val')} | {'test': labels / 'test.csv'}
    where = dict(out=folder / 'config.py', hierarchy=labels / 'taxonomy.txt', files=data_root() / name, force=True)
    init_config(**splits, **where, **NETWORKS[network])
    cfg = load_config(folder / 'config.py', {f'{split}_dataloader.num_workers': 0 for split in splits})
    if form == 'full':
        found = compare(cfg, folder, seeds=args.seeds, jobs=args.jobs)
        distances = {method: round(own['hier/leaf_dist'], 3) for method, own in found.test.items()}
        gain = f'flat {found.baseline:.2f}, {found.best_method} {found.best:.2f}, interval {found.interval}'
        return f'{gain}; {found.winner} wins on validation; distances {distances}\n'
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
    parser.add_argument('forms', nargs='+', choices=['coarse', 'tail', 'few', 'full'])
    parser.add_argument('--sets', nargs='+', default=list(SETS), choices=list(SETS))
    parser.add_argument('--networks', nargs='+', default=['resnet18'], choices=list(NETWORKS))
    parser.add_argument('--without', nargs='+', default=[], help='leave out the methods with these words')
    parser.add_argument('--seeds', type=int, default=5, choices=range(2, 6))
    parser.add_argument('--jobs', type=int)
    parser.add_argument('--work-dir', type=Path, default='work_dirs/hierarchy_gain')
    args = parser.parse_args()
    for network in args.networks:
        for form in args.forms:
            for name in args.sets:
                print(f'## {form}, {name}, {network}\n\n{run(form, name, network, args)}', flush=True)


if __name__ == '__main__':
    main()
