"""``fit`` as a method: it learns from a config's training files, and the config's own metrics score it."""

import time
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.classifier.classifier import Classifier
from hcl_mm.errors import HclError, listing
from hcl_mm.evaluation import RankingMetric
from hcl_mm.functional import node_scores
from hcl_mm.io.paths import locate
from hcl_mm.leaderboard.jobs import Job
from hcl_mm.leaderboard.records import RunResults
from hcl_mm.models.binding import Binding
from hcl_mm.registry import METRICS
from hcl_mm.samples import SampleTable

_WHOLE_FILES = {'type', 'ann_file', 'hierarchy', 'split', 'val_share', 'multi_label'}  # keys that change no row


def run_fit(job: Job) -> RunResults:
    """Fit a model on feature rows, and score every row of the job's split, as the configs' runs do."""
    training = job.config['train_dataloader']['dataset']
    scored = job.rows_of(job.split)
    if scored is None or 'ann_file' not in training:
        raise HclError('fit takes part only on files of feature rows. Name those data sets with only:.')
    if changes := [key for key in training if key not in _WHOLE_FILES or key == 'split' and training[key]]:
        raise HclError(f'fit trains on whole files, and this config has {listing(changes)}. Clear that with refit:.')
    known = Classifier().get_params()
    if unknown := [name for name in job.config['fit'] if name not in known]:
        raise HclError(f'fit has no argument {listing(unknown)}. Use those of Classifier, such as preset.')
    hierarchy = scored.data.hierarchy if training.get('hierarchy') else None
    classifier = Classifier(**{'hierarchy': hierarchy, 'seed': job.seed} | job.config['fit'])
    files = [training['ann_file']] if isinstance(training['ann_file'], str) else training['ann_file']
    start = time.perf_counter()
    classifier.fit([str(locate(file)) for file in files])
    metrics = {'seconds': time.perf_counter() - start}
    scorers = _scorers_after(job, scored, _scores_for(classifier, scored.data))
    for scorer in scorers:
        metrics |= scorer.evaluate(len(scored))
    per_class = next((scorer.per_class for scorer in scorers if isinstance(scorer, RankingMetric)), None)
    return {'status': 'ok', 'metrics': metrics, 'per_class': per_class, 'method': classifier.result_.method}


def _scores_for(classifier: Classifier, table: SampleTable) -> Tensor:
    """A column for each of the table's classes. One that the model does not know gets 0."""
    space = classifier.model.space
    scores = node_scores(torch.tensor(classifier.predict_proba(table.features).to_numpy()), space)
    tree = space.hierarchy
    return F.pad(scores, (0, 1))[:, [tree.index(name) if tree.has(name) else -1 for name in table.classes]]


def _scorers_after(job: Job, dataset: Any, scores: Tensor) -> list[Any]:
    """Those of the config's metrics that are ours, once they have seen the scores."""
    table = dataset.data
    activation = 'softmax' if table.single_label else 'sigmoid'
    binding = Binding(table.classes, activation, table.hierarchy, dataset, unknown=table.unknown is not None)
    rows = torch.arange(len(table))
    batch = {'pred_score': scores, 'gt_score': torch.from_numpy(table.targets(rows.numpy())), 'sample_idx': rows}
    configs = job.config[f'{job.split}_evaluator']
    scorers = [METRICS.build(config) for config in configs if config['type'].startswith('hcl_mm.')]
    for scorer in scorers:
        scorer.bind(binding)
        scorer.process(None, [batch])
    return scorers
