"""Measuring class difficulty from a run's training data."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from mmengine import dist
from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from scipy import sparse

from hcl_mm.datasets.extractor import feature_cache
from hcl_mm.difficulty import DifficultyWeights, FactorInputs, measure_difficulty
from hcl_mm.difficulty.factors import PAPER_FACTORS
from hcl_mm.difficulty.weights import check_factors
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.engine.binding import for_dataset, model_of
from hcl_mm.engine.binding_hook import BindingHook
from hcl_mm.engine.seeding import kept_random_state
from hcl_mm.errors import HclError, warn
from hcl_mm.evaluation import RankingMetric
from hcl_mm.formats.per_class import Records
from hcl_mm.io.ranks import alone
from hcl_mm.lexicon.norms import chosen_norms
from hcl_mm.models import Binding, DifficultyWeightedLoss
from hcl_mm.registry import HOOKS
from hcl_mm.samples import SampleTable
from hcl_mm.type_aliases import ConfigData, Keywords

_ROWS = 256


@HOOKS.register_module()
class DifficultyHook(Hook):
    """Measures class difficulty before training, for ``DifficultyWeightedLoss`` and for a curriculum by difficulty.

    One rank measures and writes ``difficulty.json`` in the work folder, and the others read it. With the factor
    ``'measured'``, the weights follow each class's AP on held-out data as training goes on.

    Args:
        factors: The registered factors to add up.
        invert: Those to replace by 1 minus their value.
        cap: No weight exceeds this many times the median.
        normalize: Scale the weights to mean 1.
        norms: The concreteness norms: their file; ``'wordnet'`` for an estimate from WordNet alone; or None for the
            file that ``hcl-mm prepare concreteness`` downloads.
        extractor: For the visual factor on images or clips: arguments of :class:`hcl_mm.difficulty.FeatureCache`.
        held_out: For the ``measured`` factor: the config of a data loader to take each class's AP on. By default it
            is the validation data, whose own metrics then flatter the model a little.
        refreshes: How many times that AP is taken, evenly over the run; 9 by default.
    """

    def __init__(
        self,
        factors: Sequence[str] = PAPER_FACTORS,
        invert: Sequence[str] = (),
        cap: float = 10.0,
        normalize: bool = True,
        norms: str | None = None,
        extractor: ConfigData | None = None,
        held_out: ConfigData | None = None,
        refreshes: int | None = None,
    ) -> None:
        check_factors(factors, invert)
        self.is_measured = 'measured' in factors
        if not self.is_measured and (held_out is not None or refreshes is not None):
            raise HclError("held_out and refreshes serve the measured factor. Add 'measured' to factors, or drop them.")
        if refreshes is not None and (not isinstance(refreshes, int) or refreshes < 1):
            raise HclError(f'refreshes={refreshes!r} must be a whole number from 1.')
        self.held_out = held_out
        self.refreshes = refreshes or 9
        self.options: Keywords = {
            'factors': list(factors),
            'invert': list(invert),
            'cap': cap,
            'normalize': normalize,
        }
        self.norms = norms
        self.extractor = dict(extractor or {})

    def before_run(self, runner: Any) -> None:
        """Make sure of the hook that asks for the weights."""
        BindingHook.of(runner)

    def before_train(self, runner: Any) -> None:
        """For the measured factor, find the losses and the held-out data."""
        if not self.is_measured:
            return
        self._losses = [module for module in model_of(runner).modules() if isinstance(module, DifficultyWeightedLoss)]
        if not self._losses:
            raise HclError(
                "The measured factor changes only the weights of dict(type='hcl_mm.DifficultyWeightedLoss'). Give the "
                'head that loss, or drop the factor.'
            )
        config = self.held_out or runner.cfg.get('val_dataloader')
        if not config:
            raise HclError("The measured factor needs held-out data. Give DifficultyHook held_out=, a loader's config.")
        validation, test = ((runner.cfg.get(f'{split}_dataloader') or {}).get('dataset') for split in ('val', 'test'))
        if config.get('dataset') == validation:
            warn(
                'The validation data steers the class weights, so its metrics will flatter the model a little. Give '
                'DifficultyHook other data as held_out=.'
            )
        elif config.get('dataset') == test:
            raise HclError(
                "DifficultyHook's held_out is the test data, whose scores would then flatter the model. Give it other "
                'data, or drop held_out to use the validation data.'
            )
        with kept_random_state():
            config = {'collate_fn': dict(type='default_collate'), **config, 'persistent_workers': False}
            self._loader = runner.build_dataloader(config, seed=runner.seed)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        """Refresh the weights when it is due. That depends on the iteration alone, so a resumed run does the same."""
        parts = self.refreshes + 1
        step = runner.iter
        if not self.is_measured or not step or step * parts % runner.max_iters >= parts:
            return
        binder = BindingHook.of(runner)
        assert binder.binding is not None and binder.binding.difficulty is not None
        difficulty = binder.binding.difficulty.remeasured(self._results(model_of(runner), binder.binding))
        binder.binding = replace(binder.binding, difficulty=difficulty)
        for loss in self._losses:
            loss.reweigh(difficulty)
        if runner.rank == 0:
            difficulty.to_file(Path(runner.work_dir) / 'difficulty.json')

    def measure_once(self, runner: Any, binding: Binding) -> DifficultyWeights:
        """Measure, unless another rank of this run has. A file lock has no time limit, where a collective call has."""
        path = Path(runner.work_dir) / 'difficulty.json'
        labels = binding.data.labels
        content = json.dumps([runner.timestamp, self.options, self.norms, self.extractor, binding.classes], default=str)
        run = hashlib.sha256(content.encode() + labels.indices.tobytes() + labels.indptr.tobytes()).hexdigest()[:16]
        path.parent.mkdir(parents=True, exist_ok=True)
        if 'visual' in self.options['factors'] and binding.data.features is None and binding.data.items:
            self._cache(binding).fill(binding.data.items)  # which the ranks share
        with FileLock(path.with_name('.difficulty.lock')), alone():
            if path.exists():
                stored = DifficultyWeights.from_file(path)
                if stored.settings.get('run') == run:
                    return stored
            weights = self.measure(binding, run=run)
            weights.to_file(path)
            runner.logger.info(f'Class difficulty was measured, and written to {path}.')
            return weights

    def measure(self, binding: Binding, **settings: Any) -> DifficultyWeights:
        """The weights of the head's classes and, with a hierarchy, of all the nodes above them.

        Args:
            **settings: Stored with the weights, to say how they were made.
        """
        data = binding.data
        space = binding.space
        factors = self.options['factors']
        inputs = FactorInputs(space.node_names, data.labels, space.hierarchy if binding.hierarchy else None)
        if data.features is not None:
            inputs.features = lambda: _blocks(data)
        elif data.items is not None:
            inputs.features = lambda: self._cache(binding).read(data.items or [])
        if 'semantic' in factors:
            inputs.norms = chosen_norms(self.norms)
            settings['norms'] = 'wordnet' if inputs.norms is None else 'Brysbaert et al. 2014'
        return measure_difficulty(inputs, **self.options, settings=settings)

    def _cache(self, binding: Binding) -> EncoderCache:
        """That of the network that is being fine-tuned, unless an extractor was named."""
        if hasattr(binding.dataset, 'cache') and not self.extractor:
            return binding.dataset.cache
        return feature_cache(**self.extractor)

    @torch.no_grad()
    def _results(self, model: Any, binding: Binding) -> Records:
        """Each class's AP on the held-out data, the same on every rank."""
        metric = RankingMetric(coherent=len(binding.space.hierarchy) > len(binding.classes))
        metric.bind(for_dataset(binding, self._loader.dataset))
        evaluator = Evaluator([metric])
        with kept_random_state():
            model.eval()
            for batch in self._loader:
                evaluator.process(model.val_step(batch), batch)
            model.train()
        evaluator.evaluate(len(self._loader.dataset))
        results = [metric.per_class]
        dist.broadcast_object_list(results)
        return results[0]


def _blocks(data: SampleTable) -> Iterator[np.ndarray]:
    for start in range(0, len(data), _ROWS):
        block = data.features[start : start + _ROWS]
        yield np.nan_to_num(block.toarray() if sparse.issparse(block) else block)
