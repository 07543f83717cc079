"""Fitting again on grown data: what a new model keeps of an earlier one, and how the two compare."""

from dataclasses import replace
from typing import TypedDict

import numpy as np
import torch

from hcl_mm.classifier.model import Model
from hcl_mm.classifier.options import FitOptions
from hcl_mm.classifier.pool import Pool
from hcl_mm.classifier.scoring import outputs_on, trained_on
from hcl_mm.classifier.solving import Solution
from hcl_mm.decision.held_out import Goal
from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.samples.loading import DataReader

_LEAST_LOSS = 2  # samples


class WorseClass(TypedDict):
    """A class's ``name``, its held-out ``samples``, and how many the ``old`` and the ``new`` model got right."""

    name: str
    samples: int
    old: int
    new: int


class Succession(TypedDict):
    """How often the ``old`` and the ``new`` model's best class is right, in percent, on the same held-out ``samples``.

    ``worse`` has the classes that lost two samples or more, the worst first.
    """

    samples: int
    old: float
    new: float
    worse: list[WorseClass]


def options_after(previous: Model, options: FitOptions) -> FitOptions:
    """The options, with those that were left open taken from an earlier model.

    Args:
        previous: One that ``fit`` made.
        options: What the user chose now.
    """
    recipe = previous.stored.recipe
    if recipe is None:
        raise HclError(f'{previous.source}: was not made by fit, so it has no hold-out to keep. Drop --from.')
    if options.preset is None and not options.changes_loss:
        options = replace(options, hcl=recipe['hcl'], difficulty=recipe['difficulty'])
    preset = options.preset or ('standard' if options.changes_loss else recipe['preset'])
    options = replace(options, preset=preset, seed=recipe['seed'] if options.seed is None else options.seed)
    if options.backbone not in (None, recipe['backbone']) or (preset == 'best' and recipe['preset'] != 'best'):
        return options
    return replace(options, backbone=recipe['backbone'], size=options.size or recipe['size'])


def reader_after(previous: Model, reader: DataReader) -> DataReader:
    """The reader, with the taxonomy that an earlier model was given if it has none itself.

    Args:
        previous: One that ``fit`` made.
        reader: What the user chose now.
    """
    recipe = previous.stored.recipe
    if reader.hierarchy is not None or not (recipe and recipe['has_taxonomy']):
        return reader
    source = f'the taxonomy of {previous.source} (--hierarchy gives a newer one)'
    return replace(reader, hierarchy=Hierarchy.from_dict(previous.space.hierarchy.to_dict(), source))


def goal_after(previous: Model, goal: Goal) -> Goal:
    """The goal, with an earlier model's promise if it has none itself. A promise for only some classes is not kept.

    Args:
        previous: One that ``fit`` made.
        goal: What the user chose now.
    """
    calibration = previous.stored.calibration
    if goal.accuracy is not None or not calibration or previous.rule.allowed is not None:
        return goal
    return replace(goal, accuracy=calibration.get('accuracy'), assurance=calibration.get('assurance'))


def earlier_parts(previous: Model | None) -> dict[int, int]:
    """The part of each sample that an earlier model divided, by content.

    Args:
        previous: None gives no parts.
    """
    holdout = previous and previous.stored.holdout
    if not holdout:
        return {}
    return dict(zip(holdout['contents'].tolist(), holdout['parts'].tolist()))


def compare_with(previous: Model, pool: Pool, solution: Solution) -> Succession | None:
    """Score two models by today's labels, on the samples that both have a held-out answer for; None if there are none.

    The earlier model's answers are those that it stored, and its predictions for new scenes.

    Args:
        previous: The earlier model.
        pool: Today's labelled samples.
        solution: Today's model.
    """
    rows = solution.held.numpy()
    holdout = previous.stored.holdout
    stored = dict(zip(holdout['contents'].tolist(), holdout['answers'].tolist())) if holdout else {}
    old_answers = np.array([stored.get(content, -1) for content in pool.contents[rows].tolist()], np.int64)
    seen_scenes = pool.scenes[trained_on(previous, pool.samples)]
    is_new = (old_answers < 0) & ~np.isin(pool.scenes[rows], seen_scenes)
    if is_new.any():
        old_answers[is_new] = outputs_on(previous, pool.samples.take(rows[is_new])).probs.argmax(1).numpy()
    is_compared = (old_answers >= 0) & pool.can_score(solution.held).numpy()
    if not is_compared.any():
        return None
    compared = torch.from_numpy(is_compared)
    truth = (pool.targets[solution.held] > 0)[compared]
    classes = _matching_classes(previous.space, pool.space)[old_answers[is_compared]]
    old_right = torch.nn.functional.pad(truth, (0, 1))[range(len(truth)), classes]
    new_right = truth[range(len(truth)), solution.probs[compared].argmax(1)]
    members = truth & (truth.sum(1, keepdim=True) == 1) if pool.space.activation == 'softmax' else truth
    counts = zip(*(part.sum(0).tolist() for part in (members, members[old_right], members[new_right])))
    worse = [
        WorseClass(name=name, samples=samples, old=old, new=new)
        for name, (samples, old, new) in zip(pool.space.classes, counts)
        if old - new >= _LEAST_LOSS
    ]
    return Succession(
        samples=len(truth),
        old=100 * float(old_right.float().mean()),
        new=100 * float(new_right.float().mean()),
        worse=sorted(worse, key=lambda entry: entry['new'] - entry['old']),
    )


def _matching_classes(old: LabelSpace, new: LabelSpace) -> np.ndarray:
    """Today's class for each old one, by its name or else its last name; -1 where there is none."""
    count = len(new.classes)
    by_name = {name: position for position, name in enumerate(new.classes)}
    last_names = list(new.hierarchy.labels[:count])
    by_last_name = {name: position for position, name in enumerate(last_names) if last_names.count(name) == 1}
    pairs = zip(old.classes, old.hierarchy.labels)
    return np.array([by_name.get(name, by_last_name.get(last_name, -1)) for name, last_name in pairs])
