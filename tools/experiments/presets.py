"""The test accuracy of each preset of fit, and of the two papers' methods inside the standard one."""

import time
from dataclasses import asdict
from typing import Any

from common import PHOTO_SETS, arguments, classifier_for, kept, print_table, splits_of, spread

METHODS: dict[str, dict[str, Any]] = {
    'fast': dict(preset='fast'),
    'standard': dict(preset='standard'),
    'best': dict(preset='best', size=None),
    'hcl': dict(hcl=True),
    'difficulty': dict(difficulty=True),
}


def run(name: str, method: str, seed: int) -> dict[str, Any]:
    """One fit's result, with its processor time."""
    start = time.process_time()
    classifier = classifier_for(name, seed=seed, **METHODS[method]).fit(**splits_of(name))
    return asdict(classifier.result_) | {'processor_seconds': time.process_time() - start}


def main() -> None:
    parser = arguments(__doc__, 3, [*PHOTO_SETS, 'corel5k'])
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=['fast', 'standard'])
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        metric = 'ranking/map' if name == 'corel5k' else 'class/top1'
        for method in args.methods:
            results = [
                kept(args.folder, f'preset-{name}-{method}-{seed}', lambda: run(name, method, seed))  # noqa: B023
                for seed in range(args.seeds)
            ]
            scores = [
                spread(result[split][metric] for result in results) for split in ('baseline', 'validation', 'test')
            ]
            tuned = sum('fine-tuned' in result['method'] for result in results)
            seconds = spread((result['processor_seconds'] for result in results), 0)
            rows.append([name, method, *scores, f'{tuned} of {len(results)}', seconds])
    print_table(['Data', 'Method', 'Plain head, held out', 'Held out', 'Test', 'Fine-tune kept', 'Seconds'], rows)


if __name__ == '__main__':
    main()
