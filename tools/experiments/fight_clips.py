"""The presets on real video: is there a fight in a two-second surveillance clip?

The 300 clips are cut into 5 folds by their source, so that no camera is on both sides.
"""

import warnings
from dataclasses import asdict
from functools import partial
from typing import Any

import pandas
from common import SIZE, arguments, kept, print_table, spread
from sklearn.model_selection import StratifiedGroupKFold

from hcl_mm import Classifier, HclWarning
from hcl_mm.io.paths import data_root


def run(preset: str, fold: int) -> dict[str, Any]:
    """One fit's result. Within the training folds, the sources are the groups."""
    root = data_root() / 'fight_clips'
    clips = pandas.read_csv(root / 'labels.csv').rename(columns={'source': 'group'})
    train, test = list(StratifiedGroupKFold(5).split(clips, clips['label'], clips['group']))[fold]
    classifier = Classifier(preset=preset, size=SIZE, files=root)
    return asdict(classifier.fit(clips.iloc[train], test=clips.iloc[test]).result_)


def main() -> None:
    parser = arguments(__doc__, 1, ['fight_clips'])
    parser.add_argument('--presets', nargs='+', default=['standard', 'fast'])
    args = parser.parse_args()
    warnings.simplefilter('ignore', HclWarning)
    rows = []
    for preset in args.presets:
        runs = [kept(args.folder, f'fight-{preset}-{fold}', partial(run, preset, fold)) for fold in range(5)]
        scores = [
            spread(result[split]['class/top1'] for result in runs) for split in ('baseline', 'validation', 'test')
        ]
        rows.append([preset, *scores, f'{sum("fine-tuned" in result["method"] for result in runs)} of 5'])
    print_table(['Preset', 'Frames alone, held out', 'Held out', 'Test', 'Fine-tune kept'], rows)


if __name__ == '__main__':
    main()
