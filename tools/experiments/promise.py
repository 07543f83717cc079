"""Whether fit's held-out score and its promise hold on the test photos, given the training folder alone."""

import warnings
from functools import partial

from common import arguments, classifier_for, kept, pairs, print_table, read_set, spread

from hcl_mm import HclWarning
from hcl_mm.classifier.scoring import predict_samples
from hcl_mm.decision.evaluation import node_rows

ACCURACIES = (0.9, 0.95, 0.99)


def run(name: str, scenes: bool, seed: int) -> dict[str, float]:
    """In percent."""
    data = read_set(name)
    classifier = classifier_for(name, preset='fast', seed=seed, scenes=scenes).fit(*pairs(data['train']))
    model = classifier.model
    test = data['test'].fitted(model.space.classes, True, 'class')
    outputs = predict_samples(model, test)
    truth, _ = node_rows(test, model.space)
    result = {'scenes': classifier.result_.scenes, 'held_out': classifier.result_.validation['class/top1']}
    result['test'] = classifier.evaluate(*pairs(test), score_training_data=True)['class/top1']
    for accuracy in ACCURACIES:
        rule = classifier.calibrate(accuracy=accuracy).model.rule
        shares = rule.paths(outputs.probs, truth, outputs.familiarity).at(rule.threshold)
        result |= {f'{key}@{accuracy}': shares[key] for key in ('accuracy', 'leaf', 'answered')}
    return result


def main() -> None:
    args = arguments(__doc__, 3).parse_args()
    warnings.simplefilter('ignore', HclWarning)
    keys = ['held_out', 'test', *(f'accuracy@{accuracy}' for accuracy in ACCURACIES), 'leaf@0.95', 'answered@0.95']
    rows = []
    for name in args.sets:
        for scenes in (True, False):
            key = f'promise-{name}-{scenes}'
            runs = [kept(args.folder, f'{key}-{seed}', partial(run, name, scenes, seed)) for seed in range(args.seeds)]
            cells = [spread(result[key] for result in runs) for key in keys]
            rows.append([name, f'{runs[0]["scenes"]:,} {"scenes" if scenes else "photos"}', *cells])
    header = ['Held out', 'Test', *(f'Asked {accuracy:.0%}' for accuracy in ACCURACIES), 'Leaf', 'Answered']
    print_table(['Data', 'Split by', *header], rows)


if __name__ == '__main__':
    main()
