"""What a model with a 95% promise answers for classes that it never saw: a random fifth is hidden from it."""

import warnings
from functools import partial

import numpy as np
from common import arguments, classifier_for, kept, pairs, print_table, read_set, spread

from hcl_mm import HclWarning
from hcl_mm.encoders.cache import EncoderCache

COLUMNS = {
    'known_flagged': 'Known: flagged',
    'flagged': 'Hidden: flagged',
    'by_probability': 'By the largest probability',
    'ancestor': 'True ancestor',
    'silent': 'No answer',
    'wrong': 'Wrong',
    'wrong_unflagged': 'Wrong, with no flag',
    'foreign': 'Other set: flagged, no class',
}


def run(name: str, seed: int) -> dict[str, float]:
    """The shares of the test photos, in percent. The baseline flags as many known photos as the model does."""
    data = read_set(name)
    train = data['train']
    test = data['test']
    hidden = np.random.RandomState(seed).permutation(len(train.classes))[: len(train.classes) // 5]
    rows = np.flatnonzero(~np.isin(train.labels.indices, hidden))
    classifier = classifier_for(name, preset='fast', seed=seed).fit(*pairs(train, rows), accuracy=0.95)
    cache = EncoderCache(classifier.model.encoder)
    features = cache.features(test.files)
    is_hidden = np.isin(test.labels.indices, hidden)
    true_paths = [f' {" > ".join(test.hierarchy.path(label))} > ' for label in test.labels.indices]

    def outcomes() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        answers = classifier.predict(features)
        is_right = np.array([f' {path} > ' in true for path, true in zip(answers['path'], true_paths)])
        return answers['unfamiliar'].to_numpy(), is_right, answers['label'].isna().to_numpy()

    is_flagged, is_right, is_silent = outcomes()
    best = classifier.predict_proba(features).max(axis=1).to_numpy()
    foreign = classifier.predict(cache.features(read_set('cub100' if name == 'grocery' else 'grocery')['test'].files))
    shares = {
        'known_flagged': is_flagged[~is_hidden],
        'flagged': is_flagged[is_hidden],
        'by_probability': best[is_hidden] < np.quantile(best[~is_hidden], is_flagged[~is_hidden].mean()),
        'ancestor': is_right[is_hidden],
        'silent': is_silent[is_hidden],
        'wrong': ~(is_right | is_silent)[is_hidden],
        'foreign': foreign['unfamiliar'] & foreign['label'].isna(),
    }
    classifier.calibrate(accuracy=0.95, false_alarms=0)
    _, is_right, is_silent = outcomes()
    shares['wrong_unflagged'] = ~(is_right | is_silent)[is_hidden]
    return {key: 100 * float(values.mean()) for key, values in shares.items()}


def main() -> None:
    args = arguments(__doc__, 5).parse_args()
    warnings.simplefilter('ignore', HclWarning)
    rows = []
    for name in args.sets:
        runs = [kept(args.folder, f'unfamiliar-{name}-{seed}', partial(run, name, seed)) for seed in range(args.seeds)]
        rows.append([name, *(spread(result[key] for result in runs) for key in COLUMNS)])
    print_table(['Data', *COLUMNS.values()], rows)


if __name__ == '__main__':
    main()
