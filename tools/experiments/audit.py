"""audit beside cleanlab, on training labels of which 5% are made wrong."""

import warnings
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import SIZE, arguments, kept, print_table, read_set, spread, taxonomy_of

from hcl_mm import HclWarning, apis
from hcl_mm.classifier.planning import frozen_encoder
from hcl_mm.encoders.embedder import features_of
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.scenes import find_scenes

NOISE = 0.05
LEAST_BURST = 3
LARGEST_BURST = 0.02  # of the photos
SCORES = ('normalized_margin', 'self_confidence')
MOVES = {'relative': 'to a relative', 'any': 'to any class', 'bursts': 'whole bursts, to a relative'}


@cache
def training_set(name: str) -> tuple[SampleTable, np.ndarray]:
    """The photos, and the scenes that they have with their right labels."""
    train = read_set(name)['train']
    return train, find_scenes(train)


def bursts_of(name: str) -> list[np.ndarray]:
    """The rows of each scene that may be planted."""
    train, scenes = training_set(name)
    sizes = np.bincount(scenes)
    return [
        np.flatnonzero(scenes == scene)
        for scene in np.flatnonzero((sizes >= LEAST_BURST) & (sizes <= LARGEST_BURST * len(train)))
    ]


def moved_labels(name: str, move: str, seed: int) -> np.ndarray:
    """A relative is one of the classes that share the most ancestors."""
    train, _ = training_set(name)
    random = np.random.RandomState(seed)
    classes = len(train.classes)
    closure = train.hierarchy.closure[:classes].astype(int)
    shared = (closure @ closure.T).toarray() * (move != 'any') - 99 * np.eye(classes)
    labels = train.labels.indices.copy()
    units = bursts_of(name) if move == 'bursts' else list(np.arange(len(train))[:, None])
    moved = 0
    for unit in random.permutation(len(units)):
        if moved >= round(NOISE * len(train)):
            break
        kinship = shared[labels[units[unit][0]]]
        labels[units[unit]] = random.choice(np.flatnonzero(kinship == kinship.max()))
        moved += len(units[unit])
    return labels


def run_audit(name: str, move: str, seed: int) -> dict[str, float]:
    """The share of the moved labels that is among as many top suspects, and the share that audit expects there."""
    train, _ = training_set(name)
    labels = moved_labels(name, move, seed)
    planted = {str(Path(train.files[row]).absolute()) for row in np.flatnonzero(labels != train.labels.indices)}
    data = train.files, [train.classes[label] for label in labels]
    top = apis.audit(data, None, taxonomy_of(name), size=SIZE)[: len(planted)]
    return {
        'found': 100 * float(top['input'].isin(planted).sum() / len(planted)),
        'expected': 100 * float(top['score'].sum() / len(planted)),
    }


def run_cleanlab(name: str, move: str, seed: int, strengths: Sequence[int]) -> dict[str, float]:
    """The same for each value of the regression's ``C``, with each of two scores."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import normalize

    train, _ = training_set(name)
    labels = moved_labels(name, move, seed)
    is_moved = labels != train.labels.indices
    labels = np.unique(labels, return_inverse=True)[1]  # a class may have lost all its photos
    encoder = frozen_encoder(train.items, Recipe(size=SIZE), None)
    features = normalize(features_of(encoder, train.items)[:, : encoder.widths[0]].numpy())
    shares = {}
    for strength in strengths:
        model = LogisticRegression(C=strength, max_iter=300)
        probs = cross_val_predict(model, features - features.mean(0), labels, cv=5, method='predict_proba')
        for method in SCORES:
            order = np.argsort(get_label_quality_scores(labels, probs, method=method))
            shares[f'{strength} {method}'] = 100 * float(is_moved[order[: is_moved.sum()]].mean())
    return shares


def best_of_cleanlab(folder: Path, name: str, move: str, seeds: int) -> list[float]:
    """The first seed picks the penalty, and all the seeds pick the score."""
    strengths = [10, 100]
    runs = []
    for seed in range(seeds):
        runs.append(kept(folder, f'cleanlab-{name}-{move}-{seed}', partial(run_cleanlab, name, move, seed, strengths)))
        strengths = [int(max(runs[0], key=runs[0].__getitem__).split()[0])]
    return max(([run[f'{strengths[0]} {score}'] for run in runs] for score in SCORES), key=sum)


def main() -> None:
    args = arguments(__doc__, 5).parse_args()
    warnings.simplefilter('ignore', HclWarning)
    rows = []
    for name in args.sets:
        has_bursts = sum(map(len, bursts_of(name))) >= 2 * NOISE * len(training_set(name)[0])
        for move in list(MOVES)[: 2 + has_bursts]:
            best = best_of_cleanlab(args.folder, name, move, args.seeds)
            ours = [
                kept(args.folder, f'audit-{name}-{move}-{seed}', partial(run_audit, name, move, seed))
                for seed in range(args.seeds)
            ]
            found, expected = ([run[key] for run in ours] for key in ('found', 'expected'))
            rows.append([name, MOVES[move], spread(found), spread(best), spread(expected)])
    print_table(['Data', 'Labels moved', 'audit', 'cleanlab', 'audit expects'], rows)


if __name__ == '__main__':
    main()
