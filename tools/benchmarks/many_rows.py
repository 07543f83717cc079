"""`fit`, `calibrate` and `predict` on many synthetic rows of many classes, beside scikit-learn.

    python tools/benchmarks/many_rows.py --rows 100000 --classes 1000 --peers lda logistic
    python tools/benchmarks/many_rows.py --rows 100000 --hierarchy data/inaturalist/2018/categories.json --peers lda

Each command is a process of its own, so its time and peak memory include starting Python and reading the data.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas
from scipy import sparse

WIDTH = 128
NEW_ROWS = 20_000  # to calibrate on, and as many to test on
CLASS_SPREAD = 0.6  # beside a noise of about 1


def write_data(folder: Path, args: argparse.Namespace) -> None:
    """Clouds with correlated noise of varying size. Under a tree, relatives lie close and sizes follow Zipf's law."""
    from hcl_mm import Hierarchy

    random = np.random.default_rng(args.seed)
    if args.hierarchy:
        tree = Hierarchy.from_file(args.hierarchy)
        names = np.array(tree.names)[tree.leaves]
        paths = tree.closure[tree.leaves].astype(float)
        shares = random.permutation(1 / (np.arange(len(names)) + 30))
    else:
        names = np.array([f'class {number}' for number in range(args.classes)])
        paths = sparse.eye_array(len(names))
        shares = np.ones(len(names))
    own_means = random.normal(size=(len(names), WIDTH)) * CLASS_SPREAD
    means = (own_means + paths @ random.normal(size=(paths.shape[1], WIDTH)) * CLASS_SPREAD) / 2**0.5
    mixing = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0] / np.sqrt(np.arange(WIDTH) + 3)
    for split, count in (('train', args.rows), ('val', NEW_ROWS), ('test', NEW_ROWS)):
        labels = random.choice(len(names), count, p=shares / shares.sum())
        if split == 'train':
            labels[: 2 * len(names)] = np.arange(2 * len(names)) // 2
        noise = random.normal(size=(count, WIDTH)) * random.uniform(0.7, 1.7, (count, 1))
        features = ((means[labels] + noise) @ mixing.T).astype(np.float32)
        np.savez(folder / f'{split}.npz', features=features, labels=names[labels])


def run_peer(name: str, folder: Path) -> None:
    """Fit one of scikit-learn's models at its defaults on standardised rows, and write its answers."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    train = np.load(folder / 'train.npz')
    model = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis() if name == 'lda' else LogisticRegression())
    model.fit(train['features'], train['labels'])
    blocks = np.array_split(np.load(folder / 'test.npz')['features'], 20)
    labels = np.concatenate([model.predict(block) for block in blocks])
    pandas.DataFrame({'label': labels}).to_csv(folder / 'answers.csv')


def measure(*arguments: object) -> str:
    """Run Python on one thread, and give its processor time and peak memory as table cells."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=sys.stderr, env=os.environ | {'OMP_NUM_THREADS': '1'})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f'{" ".join(command)} failed.')
    return f'{usage.ru_utime + usage.ru_stime:.0f} | {usage.ru_maxrss / 2**20:.2f}'


def scores(folder: Path) -> str:
    """The top-1 of the last answers over the test rows, and its mean over the classes."""
    truth = np.load(folder / 'test.npz')['labels']
    is_right = pandas.read_csv(folder / 'answers.csv')['label'] == truth
    return f'{100 * is_right.mean():.2f} | {100 * is_right.groupby(truth).mean().mean():.2f}'


def run_ours(folder: Path, args: argparse.Namespace) -> None:
    """With no false alarms every row gets a leaf, as it does from the peers."""
    model = folder / 'model.pth'
    options = ['--preset', args.preset, '--false-alarms', 0]
    options += ['--hierarchy', args.hierarchy] if args.hierarchy else []
    device = ['--device', args.device]
    fit = measure('-m', 'hcl_mm', 'fit', folder / 'train.npz', '-o', model, *options, *device)
    predict = measure('-m', 'hcl_mm', 'predict', model, folder / 'test.npz', '-o', folder / 'answers.csv', *device)
    print(f'| `fit` | {fit} | {scores(folder)} |\n| `predict` | {predict} | | |', flush=True)
    promise = ['--accuracy', 0.95, '-o', folder / 'calibrated.pth']
    print(f'| `calibrate` | {measure("-m", "hcl_mm", "calibrate", model, folder / "val.npz", *promise, *device)} | | |')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--rows', type=int, default=100_000)
    parser.add_argument('--classes', type=int, default=1000)
    parser.add_argument('--hierarchy', help='its leaves are the classes, with a long tail')
    parser.add_argument('--peers', nargs='*', choices=['lda', 'logistic'], default=[])
    parser.add_argument('--only-peers', action='store_true')
    parser.add_argument('--preset', default='standard')
    parser.add_argument('--device', default='cpu')
    parser.add_argument('--seed', type=int, default=0)
    parser.add_argument('--peer-folder', type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer_folder:
        return run_peer(args.peers[0], args.peer_folder)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder, args)
        print('| Work | Seconds | Peak GB | Top-1 | Mean over the classes |\n|---|---|---|---|---|', flush=True)
        if not args.only_peers:
            run_ours(folder, args)
        for peer in args.peers:
            cost = measure(__file__, '--peer-folder', folder, '--peers', peer)
            print(f'| scikit-learn, {peer} | {cost} | {scores(folder)} |', flush=True)


if __name__ == '__main__':
    main()
