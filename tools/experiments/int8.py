"""An 8-bit model's promise on the test photos, and how many answers change in its ONNX export and in float32."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import SIZE, arguments, classifier_for, kept, pairs, print_table, read_set, splits_of

from hcl_mm import HclWarning
from hcl_mm.encoders.embedder import features_of
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.io.runtimes import import_onnxruntime
from hcl_mm.recipe import DEFAULT_BACKBONE

ACCURACY = 0.9
COMPARED = 500


@torch.no_grad()
def run(name: str) -> dict[str, float]:
    """The export's leaves come from its ``probabilities``; the float32 ones from the same head."""
    splits = {split: folder for split, folder in splits_of(name).items() if split != 'test'}
    classifier = classifier_for(name, preset='fast', int8=True).fit(**splits, accuracy=ACCURACY)
    model = classifier.model
    tree = model.space.hierarchy
    test = read_set(name)['test']
    labels = tree.indices(pairs(test)[1])
    answers = model.rule(model.head(features_of(model.encoder, test.items)), None)[1].numpy()
    is_right = (answers < 0) | (tree.closure[labels].toarray()[np.arange(len(test)), answers] > 0)
    rows = np.random.RandomState(0).permutation(len(test))[:COMPARED]
    items = [test.items[row] for row in rows]
    leaves = np.array(tree.leaves)

    def best_leaves(encoder: Encoder) -> np.ndarray:
        return leaves[model.rule(model.head(features_of(encoder, items)), None)[0][:, leaves].argmax(1)]

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, 'model.onnx')
        classifier.export(file)
        megabytes = file.stat().st_size / 1e6
        session = import_onnxruntime().InferenceSession(file.read_bytes())
    exported = np.concatenate([session.run(None, {'images': model.encoder.read(item)})[0] for item in items])
    ways = {
        'predict': best_leaves(model.encoder),
        'the export': leaves[exported[:, leaves].argmax(1)],
        'float32': best_leaves(Encoder.pretrained(DEFAULT_BACKBONE, SIZE)),
    }
    figures = {f'Right or unanswered, where {ACCURACY:.0%} was promised': 100 * is_right.mean()}
    figures |= {f'Top-1 by {way}': 100 * np.mean(chosen == np.array(labels)[rows]) for way, chosen in ways.items()}
    figures |= {f'Changed by {way}': 100 * np.mean(ways[way] != ways['predict']) for way in list(ways)[1:]}
    return {title: float(value) for title, value in figures.items()} | {'Megabytes of the export': megabytes}


def main() -> None:
    args = arguments(__doc__, 1, ['plankton']).parse_args()
    warnings.simplefilter('ignore', HclWarning)
    for name in args.sets:
        figures = kept(args.folder, f'int8-{name}', partial(run, name))
        print_table([name, ''], ([title, f'{value:.1f}'] for title, value in figures.items()))


if __name__ == '__main__':
    main()
