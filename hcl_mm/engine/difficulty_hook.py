"""Measuring class difficulty from a run's training data."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mmengine.hooks import Hook
from scipy import sparse

from hcl_mm.datasets.extractor import feature_cache
from hcl_mm.difficulty import DifficultyWeights, FactorInputs, measure_difficulty
from hcl_mm.difficulty.factors import PAPER_FACTORS
from hcl_mm.difficulty.weights import check_factors
from hcl_mm.engine.binding_hook import BindingHook
from hcl_mm.errors import HclError
from hcl_mm.hierarchy.labelled import Labelled
from hcl_mm.lexicon.norms import NORMS_LICENCE, default_norms_path, read_norms
from hcl_mm.models import Binding
from hcl_mm.registry import HOOKS

_ROWS = 256


@HOOKS.register_module()
class DifficultyHook(Hook):
    """Measures class difficulty before training, for ``DifficultyWeightedLoss`` and for a curriculum by difficulty.

    One rank measures and writes ``difficulty.json`` in the work folder, and the others read it.

    Args:
        factors: The registered factors to add up.
        invert: Those to replace by 1 minus their value.
        cap: No weight exceeds this many times the median.
        normalize: Scale the weights to mean 1.
        norms: The concreteness norms: their file; ``'wordnet'`` for an estimate from WordNet alone; or None for the
            file that ``hcl-mm prepare concreteness`` downloads.
        extractor: For the visual factor on images or clips: arguments of :class:`hcl_mm.difficulty.FeatureCache`.
    """

    def __init__(
        self,
        factors: Sequence[str] = PAPER_FACTORS,
        invert: Sequence[str] = (),
        cap: float = 10.0,
        normalize: bool = True,
        norms: str | None = None,
        extractor: dict | None = None,
    ) -> None:
        check_factors(factors, invert)
        self.options = {'factors': list(factors), 'invert': list(invert), 'cap': cap, 'normalize': normalize}
        self.norms, self.extractor = norms, dict(extractor or {})

    def before_run(self, runner: Any) -> None:
        """Make sure of the hook that asks for the weights."""
        BindingHook.of(runner)

    def measure_once(self, runner: Any, binding: Binding) -> DifficultyWeights:
        """Measure, unless another rank of this run has. A file lock has no time limit, where a collective call has."""
        path = Path(runner.work_dir) / 'difficulty.json'
        labels = binding.data.labels
        content = json.dumps([runner.timestamp, self.options, self.norms, self.extractor, binding.classes], default=str)
        run = hashlib.sha256(content.encode() + labels.indices.tobytes() + labels.indptr.tobytes()).hexdigest()[:16]
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name('.difficulty.lock')):
            if path.exists() and (found := DifficultyWeights.from_file(path)).settings.get('run') == run:
                return found
            weights = self.measure(binding, run=run)
            weights.to_file(path)
            runner.logger.info(f'Class difficulty was measured, and written to {path}.')
            return weights

    def measure(self, binding: Binding, **settings: Any) -> DifficultyWeights:
        """The weights of the head's classes and, with a hierarchy, of all the nodes above them."""
        data, space, factors = binding.data, binding.space, self.options['factors']
        inputs = FactorInputs(space.node_names, data.labels, space.hierarchy if binding.hierarchy else None)
        if data.features is not None:
            inputs.features = lambda: _blocks(data)
        elif data.files is not None:
            inputs.features = lambda: feature_cache(**self.extractor).read(data.files or [])
        if 'semantic' in factors:  # type: ignore[operator]
            inputs.norms = self._read_norms()
            settings['norms'] = 'wordnet' if inputs.norms is None else 'Brysbaert et al. 2014'
        return measure_difficulty(inputs, **self.options, settings=settings)  # type: ignore[arg-type]

    def _read_norms(self) -> dict[str, float] | None:
        if self.norms == 'wordnet':
            return None
        if self.norms is None and not default_norms_path().exists():
            raise HclError(
                f'{default_norms_path()}: no such file. Run "hcl-mm prepare concreteness", or choose '
                f"norms='wordnet' (--norms wordnet). {NORMS_LICENCE}"
            )
        return read_norms(self.norms or default_norms_path())


def _blocks(data: Labelled) -> Iterator[np.ndarray]:
    for start in range(0, len(data), _ROWS):
        block = data.features[start : start + _ROWS]
        yield np.nan_to_num(block.toarray() if sparse.issparse(block) else block)
