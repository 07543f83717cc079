"""Class difficulty for a segmenter, measured on its masks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.hooks import Hook
from torch import Tensor, nn

from hcl_mm.adapters.base import ProjectHook
from hcl_mm.difficulty import DifficultyWeights, FactorInputs, measure_difficulty
from hcl_mm.difficulty.factors import PAPER_FACTORS
from hcl_mm.difficulty.weights import check_factors
from hcl_mm.engine.runner import model_of
from hcl_mm.engine.seeding import kept_random_state, reseed
from hcl_mm.errors import HclError
from hcl_mm.functional.pixels import weigh_pixels
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.ranks import gathered, share_of
from hcl_mm.lexicon.norms import chosen_norms

STORED = 'hcl_mm_difficulty'


class Regions(NamedTuple):
    """The ``(K,)`` classes in one mask, with the ``(K,)`` pixels and the ``(K, D)`` mean features of each."""

    classes: np.ndarray
    pixels: np.ndarray
    features: np.ndarray


class DifficultyHook(Hook):
    """Measures each class's difficulty on the training masks, and weights its pixels by that.

    Frequency counts pixels, and co-occurrence the other classes in an image. Visual variation compares the backbone's
    mean features under the class's mask, as they are before training. The weights are written to ``difficulty.json``.

    Args:
        factors: The registered factors to add up.
        invert: Those to replace by 1 minus their value.
        cap: No weight exceeds this many times the median.
        norms: The concreteness norms: their file; ``'wordnet'`` for an estimate from WordNet alone; or None for the
            file that ``hcl-mm prepare concreteness`` downloads.
        images: The most training images to measure on.
    """

    def __init__(
        self,
        factors: Sequence[str] = PAPER_FACTORS,
        invert: Sequence[str] = (),
        cap: float = 10.0,
        norms: str | None = None,
        images: int = 5000,
    ) -> None:
        check_factors(factors, invert)
        if 'measured' in factors:
            raise HclError("The measured factor is for classifiers. Remove it from this DifficultyHook's factors.")
        self.factors = factors
        self.invert = invert
        self.cap = cap
        self.norms = norms
        self.images = images
        self.difficulty: DifficultyWeights | None = None

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """A resumed run keeps its weights, as its backbone has changed since they were measured."""
        if runner._resume and STORED in checkpoint['meta']:
            self.difficulty = DifficultyWeights.from_dict(checkpoint['meta'][STORED], str(runner._load_from))

    def before_train(self, runner: Any) -> None:
        curriculum = next((hook for hook in runner.hooks if isinstance(hook, ProjectHook)), None)
        if curriculum is None:
            raise HclError(
                'DifficultyHook needs hcl_mm.mmseg.CurriculumHook. Add both with hcl-mm attach --difficulty.'
            )
        model = model_of(runner)
        dataset = runner.train_dataloader.dataset
        heads, space, _ = curriculum.match_to(runner, dataset)
        self.difficulty = self.difficulty or self._measure(model, dataset, space)
        if runner.rank == 0:
            self.difficulty.to_file(Path(runner.work_dir) / 'difficulty.json')
        weights = torch.tensor(self.difficulty.values('weight', space.classes), device=next(model.parameters()).device)
        self._handles = [head.loss.register_forward_pre_hook(partial(_weighted, weights.float())) for head in heads]

    def after_train(self, runner: Any) -> None:
        for handle in self._handles:
            handle.remove()

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if self.difficulty is not None:
            checkpoint['meta'][STORED] = self.difficulty.to_dict()

    def _measure(self, model: Any, dataset: Any, space: LabelSpace) -> DifficultyWeights:
        """Scaled so that the mean pixel has a weight of 1, and the learning rate needs no change."""
        norms = chosen_norms(self.norms) if 'semantic' in self.factors else None
        images = self._regions(model, dataset, len(space.classes))
        classes, pixels, features = map(np.concatenate, zip(*images))
        tree = space.hierarchy
        by_image = tree.close(index_rows([regions.classes.tolist() for regions in images], len(tree)))
        by_region = tree.close(index_rows(classes[:, None].tolist(), len(tree)))
        inputs = FactorInputs(
            space.node_names, by_image, tree, lambda: [features], norms, pixels=by_region.T @ pixels, regions=by_region
        )
        difficulty = measure_difficulty(inputs, self.factors, self.invert, self.cap, normalize=False)
        weights = difficulty.values('weight')
        for record, weight in zip(difficulty.classes, weights / np.average(weights[classes], weights=pixels)):
            record['weight'] = float(weight)
        return difficulty

    def _regions(self, model: Any, dataset: Any, num_classes: int) -> list[Regions]:
        """Of the images as the training pipeline gives them. Each rank reads a share."""
        rows = share_of(np.random.default_rng(0).permutation(len(dataset))[: self.images].tolist())
        share = []
        model.eval()
        with kept_random_state(), torch.no_grad(), progress_bar('Measuring difficulty', len(rows), 'image') as bar:
            for row in rows:
                reseed(row)
                batch = model.data_preprocessor(pseudo_collate([dataset[row]]), True)
                mask = batch['data_samples'][0].gt_sem_seg.data[0]
                maps = model.backbone(batch['inputs'])[-1][0] if 'visual' in self.factors else mask.new_ones(1, 1, 1)
                share.append(regions_of(mask, maps, num_classes))
                bar.update()
        model.train()
        return [regions for rank_share in gathered(share) for regions in rank_share]


def regions_of(mask: Tensor, maps: Tensor, num_classes: int) -> Regions:
    """Pool ``(D, rows, columns)`` features under an ``(H, W)`` mask, each cell by the pixels that a class has in it."""
    rows, columns = (
        torch.arange(side, device=mask.device) * cells // side for side, cells in zip(mask.shape, maps.shape[1:])
    )
    cells = rows[:, None] * maps.shape[2] + columns
    cell_count = maps[0].numel()
    is_labelled = (mask >= 0) & (mask < num_classes)
    counts = (mask * cell_count + cells)[is_labelled].bincount(minlength=num_classes * cell_count).view(num_classes, -1)
    classes = counts.sum(1).nonzero()[:, 0]
    pixels = counts[classes].sum(1)
    features = counts[classes].float() @ maps.flatten(1).T.float() / pixels[:, None]
    return Regions(*(values.numpy(force=True) for values in (classes, pixels, features)))


def _weighted(weights: Tensor, loss: nn.Module, arguments: tuple) -> tuple:
    logits, target, *rest = arguments
    return weigh_pixels(logits, target, weights), target, *rest
