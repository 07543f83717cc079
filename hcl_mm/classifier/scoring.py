"""A model on labelled samples: its outputs, its metrics, and calibrating it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.inputs import Input
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.predicting import Predictor, joined
from hcl_mm.decision.evaluation import all_metrics, node_truth
from hcl_mm.decision.held_out import Goal, HeldOut, fit_rule
from hcl_mm.decision.unfamiliar import Familiarity
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.features.rows import column_positions
from hcl_mm.heads.scaling import Scaling
from hcl_mm.io.progress import progress_bar
from hcl_mm.labelling.counts import implied_prior
from hcl_mm.samples import Samples
from hcl_mm.samples.contents import content_ids, group_ids
from hcl_mm.samples.loading import Data, DataReader
from hcl_mm.samples.scenes import find_scenes

_FOLDS = 5
_MOST_PRIOR_SCORES = 1 << 24


def outputs_on(model: Model, samples: Samples) -> Outputs:
    """The model's outputs for some samples, on the host. An encoder's features go through its cache.

    Args:
        model: On its device.
        samples: Files or feature rows.
    """
    if samples.features is None:
        return outputs_on_files(model, samples.files or [])
    rows = samples.features
    if model.stored.columns and samples.feature_names and samples.feature_names != tuple(model.stored.columns):
        rows = rows[:, column_positions(samples.feature_names, model.stored.columns, samples.source)]
    return _collect(model, [Input('0', True, rows)], len(samples))


def outputs_on_files(model: Model, files: list[str]) -> Outputs:
    """The same for images or clips.

    Args:
        model: On its device.
        files: At least one.
    """
    if not isinstance(model.encoder, Encoder):
        return _collect(model, [Input(file, False) for file in files], len(files))
    features = EncoderCache(model.encoder).features(files)
    with torch.no_grad():
        batches = [model.on_rows(block).cpu()._replace(features=block[:0]) for block in features.split(1024)]
    return joined(batches)._replace(features=features)


def read_for(model: Model, reader: DataReader, data: Data, split: str) -> Samples:
    """Labelled data, over a model's nodes.

    Args:
        model: It gives the classes.
        reader: It must outlive the samples, as it keeps the files of images from memory.
        data: One source, or several.
        split: The part to take, if the data has splits.
    """
    return reader.read_for(model.space, model.rule.exclusive, data, split)


def calibrate(model: Model, held: HeldOut, goal: Goal, allowed: Tensor | None) -> None:
    """Give a model the rule that meets a goal.

    Args:
        model: It is changed in place.
        held: Its predictions for samples that it was not trained on.
        goal: What the rule is for.
        allowed: ``(C,)`` booleans of the nodes that may be answered; None is all.
    """
    plain_rule = replace(model.stored, rule=None, calibration=None).decision_rule()
    model.set_rule(*fit_rule(plain_rule.changed(allowed=allowed), held, goal))
    members = class_members(model, held.truth, held.unknown)
    rows = slice(None, None, max(1, held.outputs.numel() // _MOST_PRIOR_SCORES))
    probs = model.rule.changed(allowed=None).temper(held.outputs[rows])
    prior = implied_prior(probs, members[rows], model.rule.exclusive)
    model.stored = replace(model.stored, prior=tuple(prior.tolist()))


def is_single_label(model: Model, samples: Samples | None = None) -> bool:
    """Whether just one class is true of a sample.

    Args:
        model: A softmax says so.
        samples: For another head, they say so if each has one most specific label, and that is a leaf.
    """
    if model.rule.exclusive or samples is None or model.stored.solved_head or model.stored.inference is None:
        return model.rule.exclusive
    return bool((np.diff(samples.most_specific().indptr) == 1).all())


def trained_on(model: Model, samples: Samples) -> np.ndarray:
    """``(N,)`` booleans: whether the model was trained on a sample, on a copy of it, or on its group.

    Args:
        model: One without a record of its samples gives all False.
        samples: Files or feature rows.
    """
    seen = model.stored.samples
    if seen is None:
        return np.zeros(len(samples), bool)
    groups = group_ids(samples)
    has_seen_group = np.isin(groups, seen.get('groups', torch.zeros(0)).numpy()) & (groups != 0)
    return np.isin(content_ids(samples), seen['contents'].numpy()) | has_seen_group


def unseen_part(model: Model, samples: Samples) -> tuple[Samples, int]:
    """The samples to score, and how many the model was trained on. Those are left out, unless they are all there is.

    Args:
        model: With a record of its samples.
        samples: Labelled data.
    """
    is_seen = trained_on(model, samples)
    count = int(is_seen.sum())
    if 0 < count < len(samples):
        return samples.take(np.flatnonzero(~is_seen)), count
    return samples, count


def evaluate(model: Model, samples: Samples) -> dict[str, float]:
    """The documented metrics, with ``leak/samples`` and ``leak/percent`` if the model was trained on some samples.

    Args:
        model: On its device.
        samples: Over the model's classes or nodes.
    """
    scored, seen = unseen_part(model, samples)
    metrics = metrics_of(model, outputs_on(model, scored).probs, scored)
    if seen == len(samples):
        warn(f'{samples.source}: the model was trained on all of it, so these scores say nothing about new samples.')
    elif seen:
        warn(f'{samples.source}: the model was trained on {seen:,} of its samples or their groups. They are left out.')
    if seen:
        metrics |= {'leak/samples': seen, 'leak/percent': 100 * seen / len(samples)}
    return metrics


def metrics_of(model: Model, probs: Tensor, samples: Samples) -> dict[str, float]:
    """The documented metrics of some probabilities.

    Args:
        model: It gives the classes.
        probs: The head's ``(N, classes)``.
        samples: Their labels.
    """
    truth, unknown = node_truth(samples, model.space)
    return all_metrics(probs, truth, unknown, model.space, is_single_label(model, samples), model.stored.counts)


def predict_held_out(model: Model, samples: Samples, split: str, scenes: bool = True) -> HeldOut:
    """Predictions to calibrate on. A model without a ``Familiarity`` gets one, from these samples.

    Args:
        model: On its device.
        samples: Labelled data. What the model was trained on is left out.
        split: What the samples are called.
        scenes: As ``by_looks`` of :func:`find_scenes`.
    """
    unseen, seen = unseen_part(model, samples)
    if seen == len(samples):
        raise HclError(
            f'{samples.source}: is what the model was trained on, or of the same groups, where it is right more often '
            'than on new samples. Calibrate on held-out data, or give fit the --accuracy.'
        )
    outputs = outputs_on(model, unseen)
    truth, unknown = node_truth(unseen, model.space)
    groups = find_scenes(unseen, scenes)
    members = class_members(model, truth, unknown)
    if model.familiarity is None:
        familiarity = _cross_fitted_familiarity(model, outputs.features, members, groups)
    else:
        module = model.familiarity.cpu()
        familiarity = module.held_out(module.scaling(outputs.features), members, torch.arange(len(unseen)))
        module.to(model.device)
    holdout = model.stored.holdout
    may_have_chosen = holdout is None or np.isin(content_ids(unseen), holdout['contents'].numpy()).any()
    choices = (model.stored.choices or 1) if may_have_chosen else 1
    return HeldOut(outputs.probs, truth, unknown, groups, familiarity, split, choices, seen)


def class_members(model: Model, truth: Tensor, unknown: Tensor | None) -> Tensor:
    """``(N, classes)`` booleans: each sample's class or possible classes, or its tags.

    Args:
        model: It gives the classes.
        truth: From :func:`node_truth`.
        unknown: The same.
    """
    classes = len(model.space.classes)
    if unknown is None or model.space.activation != 'softmax':
        return truth[:, :classes]
    return (truth | unknown)[:, :classes]


def fit_familiarity(model: Model, samples: Samples) -> None:
    """Give a model the class means of some of its training samples.

    Args:
        model: One that ``fit`` did not make.
        samples: Over the model's nodes.
    """
    features = outputs_on(model, samples).features
    members = class_members(model, *node_truth(samples, model.space))
    _set_familiarity(model, _fitter(model, features, members)(torch.arange(len(samples))))


def _fitter(model: Model, features: Tensor, members: Tensor) -> Callable[[Tensor], Familiarity]:
    widths = getattr(model.encoder, 'widths', None) if model.takes_pictures else None
    scaling = Scaling(widths or (features.shape[1],), normalises=model.takes_pictures).fit(features)
    scaled = scaling(features)
    return lambda rows: Familiarity.fit(scaling, scaled, members, rows, model.rule.exclusive)


def _cross_fitted_familiarity(model: Model, features: Tensor, members: Tensor, groups: np.ndarray) -> Tensor | None:
    folds = torch.from_numpy(groups % _FOLDS)
    if len(folds.unique()) < 2:
        return None
    fit = _fitter(model, features, members)
    familiarity = torch.zeros(len(groups), 2)
    for fold in folds.unique():
        module = fit((folds != fold).nonzero()[:, 0])
        rows = (folds == fold).nonzero()[:, 0]
        familiarity[rows] = module.held_out(module.scaling(features), members, rows)
    _set_familiarity(model, fit(torch.arange(len(groups))))
    return familiarity


def _set_familiarity(model: Model, familiarity: Familiarity) -> None:
    model.familiarity = familiarity.to(model.device)
    model.stored = replace(model.stored, familiarity=familiarity.settings)


def _collect(model: Model, inputs: list[Input], count: int) -> Outputs:
    batches = []
    with progress_bar('Predicting', count, 'sample') as bar:
        for names, outputs in Predictor(model).outputs(inputs):
            batches.append(outputs)
            bar.update(len(names))
    return joined(batches)
