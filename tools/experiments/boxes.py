"""Boxes on the garments, and visits against single frames on the traffic signs."""

import json
import time
import warnings
from functools import partial

import pandas
from common import SIZE, arguments, kept, print_table, spread

from hcl_mm import Classifier, HclWarning, Hierarchy
from hcl_mm.io.paths import data_root

PROMISE = 0.9


def garments(preset: str, seed: int) -> dict[str, float]:
    """In percent, on the test boxes that have a leaf label."""
    root = data_root() / 'garments'
    model = Classifier(root / 'taxonomy.txt', preset, size=SIZE, seed=seed, crops=True)
    result = model.fit(root / 'train.json', test=root / 'test.json').result_
    assert result.test is not None
    return {'held_out': result.validation['class/top1'], 'test': result.test['class/top1']}


def whole_photo_limit() -> float:
    """The top-1 on the same boxes if each photo got one answer, and that were its most frequent label."""
    root = data_root() / 'garments'
    tree = Hierarchy.from_file(root / 'taxonomy.txt')
    coco = json.loads((root / 'test.json').read_text())
    leaves = [category['id'] for category in coco['categories'] if tree.index(category['name']) in tree.leaves]
    boxes = pandas.DataFrame(coco['annotations'])
    boxes = boxes[boxes['category_id'].isin(leaves)]
    return 100 * boxes.value_counts(['image_id', 'category_id']).groupby('image_id').max().sum() / len(boxes)


def signs(preset: str, seed: int) -> dict[str, float]:
    """In percent. The promise is judged here from the table of answers, as a user would."""
    root = data_root() / 'signs'
    model = Classifier(root / 'taxonomy.txt', preset, size=SIZE, seed=seed, per='track')
    result = model.fit(root / 'train.csv', test=root / 'test.csv', accuracy=PROMISE).result_
    assert result.test is not None
    test = pandas.read_csv(root / 'test.csv')
    answers = model.predict(test.assign(input=[root / name for name in test['input']]))
    tree = model.hierarchy_
    is_right = [
        pandas.isna(answer) or tree.closure[tree.index(label), tree.index(answer)]
        for answer, label in zip(answers['label'], answers['given_label'])
    ]
    return {
        'held_out': result.validation['class/top1'],
        'test': result.test['class/top1'],
        'frames': model.evaluate(root / 'test.csv', per='none')['class/top1'],
        'delivered': 100 * sum(is_right) / len(answers),
        'leaf': 100 * answers['label'].isin(model.classes_).mean(),
        'split': 100 * answers['track'].duplicated().sum() / answers['track'].nunique(),
    }


def timed(name: str, preset: str, seed: int) -> dict[str, float]:
    """With the minutes of processor time."""
    start = time.process_time()
    return {'garments': garments, 'signs': signs}[name](preset, seed) | {'minutes': (time.process_time() - start) / 60}


def main() -> None:
    parser = arguments(__doc__, 3, ['garments', 'signs'])
    parser.add_argument('--presets', nargs='+', default=['fast', 'standard'])
    args = parser.parse_args()
    warnings.simplefilter('ignore', HclWarning)
    for name in args.sets:
        rows = []
        for preset in args.presets:
            keys = [f'boxes-{name}-{preset}-{seed}' for seed in range(args.seeds)]
            runs = [kept(args.folder, key, partial(timed, name, preset, seed)) for seed, key in enumerate(keys)]
            rows.append([preset, *(spread(run[key] for run in runs) for key in runs[0])])
        print_table([name, *runs[0]], rows)
        if name == 'garments':
            print(f'One answer a photo gives at most {whole_photo_limit():.1f}.')


if __name__ == '__main__':
    main()
