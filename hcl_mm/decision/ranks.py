"""Average precision and ROC AUC of probabilities that are read a block of rows at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hcl_mm.decision.blocks import Rows, row_blocks
from hcl_mm.functional.plan import check_scores
from hcl_mm.functional.ranking import Ranking

_CLASS_SHIFT = 32  # a key holds a class above the bits of a score


def ranking_of_rows(
    outputs: Rows, truth: Rows, unknown: Rows | None = None, is_scored: Tensor | None = None
) -> Ranking:
    """:func:`ranking_metrics` in two passes, which hold only the positives' scores and what lies below each.

    Args:
        outputs: ``(N, classes)`` probabilities, on the host.
        truth: ``(N, C)`` booleans, of which the first columns are the classes.
        unknown: The same of the scores that are left out.
        is_scored: ``(classes,)`` booleans, False for a class that is left out of every sample.
    """
    width = outputs.shape[1]
    starts = np.arange(width) << _CLASS_SHIFT
    positive_keys = []
    for scores, block in _ordered_scores(outputs, unknown, is_scored):
        rows, columns = truth[block][:, :width].nonzero().numpy().T
        is_known = scores[rows, columns] > 0
        positive_keys.append((starts[columns] + scores[rows, columns])[is_known])
    keys = np.sort(np.concatenate(positive_keys))
    classes = keys >> _CLASS_SHIFT
    pooled = np.sort((keys - starts[classes]).astype(np.int32))

    known = np.zeros(width, np.int64)
    at_or_above, above, pooled_at_or_above = np.zeros((3, len(keys)), np.int64)
    for scores, _ in _ordered_scores(outputs, unknown, is_scored):
        known += np.count_nonzero(scores, 0)
        block_keys = (np.sort(np.ascontiguousarray(scores.T)) + starts[:, None]).ravel()
        ends = (classes + 1) * len(scores)
        at_or_above += ends - np.searchsorted(block_keys, keys)
        above += ends - np.searchsorted(block_keys, keys, 'right')
        pooled_at_or_above += scores.size - np.searchsorted(np.sort(scores, None), pooled)

    positives = np.bincount(classes, minlength=width)
    precisions = (positives.cumsum()[classes] - np.searchsorted(keys, keys)) / at_or_above
    # The pairs in which a negative beats a positive, with a tie as half: those of any sample, less those of positives.
    beaten = np.bincount(classes, (at_or_above + above) / 2, width) - positives**2 / 2
    with np.errstate(invalid='ignore'):
        ap = np.bincount(classes, precisions, width) / positives
        auc = 1 - beaten / (positives * (known - positives))
        micro_ap = ((len(pooled) - np.searchsorted(pooled, pooled)) / pooled_at_or_above).sum() / len(pooled)
    return Ranking(torch.tensor(100 * ap), torch.tensor(100 * auc), torch.tensor(positives), float(100 * micro_ap))


def _ordered_scores(
    outputs: Rows, unknown: Rows | None, is_scored: Tensor | None
) -> Iterator[tuple[np.ndarray, slice]]:
    """Each block's bits as whole numbers, which are in the order of the probabilities; 0 is unknown."""
    for rows in row_blocks(outputs):
        probs = outputs[rows].float()
        check_scores(probs)
        scores = probs.view(torch.int32).clamp_min(0) + 1
        if unknown is not None:
            scores *= ~unknown[rows][:, : probs.shape[1]]
        if is_scored is not None:
            scores *= is_scored
        yield scores.numpy(), rows
