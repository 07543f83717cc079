"""What a threshold a class gives on multi-label data, with and without borrowing from relatives.

Linear sigmoid heads on the hmc sets. A random quarter of the training file calibrates, and the test file is scored.
With --validate another quarter is scored instead, which is how the weight of the relatives was chosen.
"""

import argparse
from collections import defaultdict

import numpy as np
import torch
from linear import fit_head

from hcl_mm.decision.calibration import fit_thresholds, label_metrics
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.functional import descendant_max
from hcl_mm.io.paths import data_root
from hcl_mm.samples import Samples

SETS = {
    'Enron': ('Enron_corr_trainvalid.arff', 'Enron_corr_test.arff'),
    'eisen_FUN': ('eisen_FUN.train.arff', 'eisen_FUN.test.arff'),
    'ImCLEF07A': ('ImCLEF07A_Train.arff', 'ImCLEF07A_Test.arff'),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--validate', action='store_true')
    validate = parser.parse_args().validate
    print('| Data | Thresholds | Macro F1 | Micro F1 | Precision, asked 80 | Recall |\n|---|---|---|---|---|---|')
    for name, files in SETS.items():
        parts = [Samples.from_annotations(read_arff(data_root() / 'hmc' / file)) for file in files]
        tree, found = parts[0].hierarchy, defaultdict(list)
        (rows, truth), test = (
            (torch.as_tensor(own.features).float().nan_to_num(), torch.from_numpy(own.over(tree).labels.toarray()))
            for own in parts
        )
        for seed in range(5):
            order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))
            calibrating, *others = order.tensor_split(4)
            scored = (rows[others[0]], truth[others.pop(0)]) if validate else test
            head = fit_head(rows[torch.cat(others)], truth[torch.cat(others)].float(), 0.03)
            held, scores = (descendant_max(head(own), tree) for own in (rows[calibrating], scored[0]))
            weights = {f'borrowing {own}': own for own in (1, 3, 10, 30, 100)} if validate else {'borrowing': None}
            rules = {'0.5, or 0.8, for all': [0.5, 0.8]} | {
                rule: [fit_thresholds(held, truth[calibrating], tree, goal, weight) for goal in (None, 0.8)]
                for rule, weight in {'each on its own': 0, **weights}.items()
            }
            for rule, cuts in rules.items():
                best, precise = (label_metrics(descendant_max(scores >= cut, tree), scored[1]) for cut in cuts)
                found[rule].append([best['macro_f1'], best['f1'], precise.get('precision', np.nan), precise['recall']])
        for rule, values in found.items():
            cells = (f'{np.nanmean(own):.1f} ± {np.nanstd(own, ddof=1):.1f}' for own in zip(*values))
            print(f'| {name} | {rule} | {" | ".join(cells)} |', flush=True)


if __name__ == '__main__':
    main()
