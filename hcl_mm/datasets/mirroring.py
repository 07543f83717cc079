"""Which samples keep their labels in a mirror. A sign that says "keep left" does not."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.encoders.batching import view_batches
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.errors import HclError
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.ranks import gathered, share_of
from hcl_mm.samples import SampleTable
from hcl_mm.samples.item import Item
from hcl_mm.samples.scenes import find_scenes

_SAMPLES_A_CLASS = 40
_MOST_SAMPLES = 20_000
_FOLDS = 4
_PENALTY = 0.3  # of the ridge regression, as a share of each feature's variance
_BLOCK_ROWS = 1024
_LEAST_KEPT = 0.9  # of a class's F1 on the photos as they are
_LEAST_F1 = 0.75  # a model that cannot tell left from right scores up to 2/3, mirrored or not
_LEAST_SAMPLES = 4


def mirrorable_classes(samples: SampleTable, encoder: Encoder) -> np.ndarray:
    """``(classes,)`` booleans: whether the frozen model still knows a class's held-out photos when they are mirrored.

    Every rank has to call this. Each embeds a share of the photos.
    """
    sample = samples.take(_balanced_rows(samples.labels))
    if not len(sample):
        return np.zeros(len(samples.classes), bool)
    features = _plain_and_mirrored_features(encoder, sample.items or [])
    plain, mirrored = held_out_f1(features, sample.labels, find_scenes(sample))
    return (mirrored >= np.maximum(_LEAST_KEPT * plain, _LEAST_F1)) & (sample.labels.sum(axis=0) >= _LEAST_SAMPLES)


def held_out_f1(features: Tensor, labels: sparse.csr_array, scenes: np.ndarray) -> np.ndarray:
    """``(versions, classes)``: each class's F1, in folds of whole scenes.

    A ridge regression learns from the first version of the ``(N, versions, D)`` features, and scores every version. A
    sample with k labels gets the classes with its k highest scores.
    """
    features = (features - features[:, 0].mean(0)) / features[:, 0].std(0, correction=0).clamp_min(1e-6)
    labels = sparse.csr_array(labels, dtype=np.float32)
    folds = np.unique(scenes, return_inverse=True)[1] % _FOLDS
    hits = np.zeros((features.shape[1], labels.shape[1]))
    answers = np.zeros_like(hits)
    for fold in np.unique(folds):
        train = np.flatnonzero(folds != fold)
        if not len(train):
            continue
        rows = features[train, 0]
        scatter = rows.T @ rows
        scatter.diagonal().add_(_PENALTY * len(train))
        weights = torch.linalg.solve(scatter, torch.from_numpy(labels[train].T @ rows.numpy()).T)
        for block in torch.from_numpy(np.flatnonzero(folds == fold)).split(_BLOCK_ROWS):
            truth = torch.from_numpy(labels[block.numpy()].toarray() > 0)
            counts = truth.sum(1)
            scores = features[block].transpose(0, 1) @ weights
            lowest = scores.topk(int(counts.max())).values.take_along_dim(counts[None, :, None] - 1, 2)
            is_answer = scores >= lowest
            answers += is_answer.sum(1).numpy()
            hits += (is_answer & truth).sum(1).numpy()
    return 2 * hits / np.maximum(answers + labels.sum(axis=0), 1)


def _balanced_rows(labels: sparse.csr_array) -> np.ndarray:
    """Equally many samples of each class, so that a rare class is not drowned by its frequent mirror image."""
    order = np.random.default_rng(0).permutation(labels.shape[0])
    by_class = sparse.csc_array(labels[order])
    by_class.sort_indices()
    ranks = np.arange(by_class.nnz) - np.repeat(by_class.indptr[:-1], np.diff(by_class.indptr))
    most = np.clip(_MOST_SAMPLES // labels.shape[1], 1, _SAMPLES_A_CLASS)
    return np.unique(order[by_class.indices[ranks < most]])


@torch.no_grad()
def _plain_and_mirrored_features(encoder: Encoder, items: list[Item]) -> Tensor:
    """``(N, 2, D)``, on the host."""
    share = share_of(items)
    batches = []
    with progress_bar('Trying mirror images', len(share), 'file') as bar:
        for rows, views in view_batches(encoder, share):
            if isinstance(views, HclError):
                raise views
            views = views.to(encoder.device)
            batches.append(torch.stack([encoder(views), encoder(views.flip(3))], 1).cpu())
            bar.update(len(rows))
    return torch.cat([batch for rank_batches in gathered(batches) for batch in rank_batches])
