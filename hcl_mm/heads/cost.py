"""How long a search for a head takes, from the products of numbers that it needs."""

import time
from collections.abc import Sequence
from functools import cache

import torch

from hcl_mm.heads.exemplars import MOST_EXAMPLES, MOST_TARGETS
from hcl_mm.heads.logistic import passes_for
from hcl_mm.heads.network import FEWEST_EPOCHS, affordable_epochs, weight_count
from hcl_mm.heads.normaliser import input_width
from hcl_mm.heads.regression import PENALTIES, ROW_PENALTIES
from hcl_mm.heads.sampling import (
    ENSEMBLE_SAMPLES_TO_CHOOSE,
    ENSEMBLE_SCENES_TO_CALIBRATE,
    SAMPLES_TO_CHOOSE,
    SCENES_TO_CALIBRATE,
    sample_size,
)

_FOLDS = 5
_USUAL_PASSES = 18  # after which a penalty's solution is found
_JUDGED_HEADS = 20
# The work that is no product of matrices, in products for each logit.
_LOSS_WORK = 100
_JUDGING_WORK = 700
_TRAINING_WORK = 6  # times a network's forward pass
_LEAST_GPU_SECONDS = 3  # which its many small steps take at any size


def estimate_seconds(
    rows: int,
    widths: Sequence[int],
    classes: int,
    device: torch.device,
    is_exclusive: bool = True,
    is_ensemble: bool = False,
) -> float:
    """For choosing a head, predicting the held-out samples, and fitting it on all. It may be off by a factor of 2.

    Args:
        rows: The labelled samples.
        widths: Of the parts of an encoder's features; feature rows are one part.
        classes: The outputs.
        device: It is timed on a small product.
        is_exclusive: False for tags.
        is_ensemble: Whether networks are tried too, on feature rows.
    """
    choosing_folds = _folds_to_hold(ENSEMBLE_SAMPLES_TO_CHOOSE if is_ensemble else SAMPLES_TO_CHOOSE, rows)
    folds = _folds_to_hold(ENSEMBLE_SCENES_TO_CALIBRATE if is_ensemble else SCENES_TO_CALIBRATE, rows)
    compared_rows, compared_classes = sample_size(rows * choosing_folds, classes, is_exclusive)
    compared_rows //= choosing_folds
    is_sampled = (compared_rows, compared_classes) != (rows, classes)
    penalties = len(PENALTIES if len(widths) > 1 else ROW_PENALTIES)

    def fitting(samples: float, outputs: int, regressions: float) -> float:
        closed_form = _gaussian if is_exclusive else _exemplars
        return regressions * _regression(samples, widths[0], outputs) + closed_form(samples, sum(widths), outputs)

    products = choosing_folds * fitting(0.8 * compared_rows, compared_classes, 2 * penalties)
    judged_logits = choosing_folds * 0.2 * compared_rows * compared_classes
    products += _JUDGED_HEADS * judged_logits * (sum(widths) + _JUDGING_WORK)
    products += (folds if is_sampled else folds - choosing_folds) * fitting(0.8 * rows, classes, 1.5)
    products += fitting(rows, classes, 1)
    if is_ensemble:  # two recipes and HCL on the first folds, and the best of them on the rest and on all the rows
        products += (0.8 * (2 * choosing_folds + folds) + 1) * _network(rows, input_width(widths[0]), classes)
    seconds = products / _products_a_second(device)
    return seconds if device.type == 'cpu' else seconds + _LEAST_GPU_SECONDS


def _folds_to_hold(samples: int, rows: int) -> int:
    return min(_FOLDS, -(-_FOLDS * samples // rows))


def _regression(rows: float, width: int, classes: int) -> float:
    return min(_USUAL_PASSES, passes_for(rows, width, classes)) * rows * classes * (2 * width + _LOSS_WORK)


def _gaussian(rows: float, width: int, classes: int) -> float:
    return width**2 * (1.5 * rows + 2 * width + 8 * classes)


def _network(rows: int, width: int, classes: int) -> float:
    epochs = affordable_epochs(rows, width, classes)
    return 0 if epochs < FEWEST_EPOCHS else _TRAINING_WORK * epochs * rows * weight_count(width, classes)


def _exemplars(rows: float, width: int, tags: int) -> float:
    """With more rows than examples it solves normal equations in float64, at half the speed."""
    if rows * tags > MOST_TARGETS:
        return 0
    examples = min(rows, MOST_EXAMPLES)
    return rows * examples * (3 * (width + tags) + (2 * examples if rows > examples else examples / 2))


@cache
def _products_a_second(device: torch.device) -> float:
    side = 512 if device.type == 'cpu' else 2048
    matrix = torch.ones(side, side, device=device)
    float((matrix @ matrix)[0, 0])  # the first one is slow
    start = time.perf_counter()
    float((matrix @ matrix @ matrix @ matrix @ matrix)[0, 0])
    return 4 * side**3 / (time.perf_counter() - start)
