"""A model on labelled samples: its outputs, its metrics, and calibrating it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.inputs import Input
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.predicting import Predictor, joined
from hcl_mm.decision.blocks import SparseRows, SpooledRows, some_rows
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
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids, group_ids
from hcl_mm.samples.loading import Data, DataReader
from hcl_mm.samples.scenes import find_scenes

_FOLDS = 5


def outputs_on(model: Model, samples: SampleTable) -> Outputs:
    """The model's outputs for some samples, on the host. An encoder's features go through its cache.

    Args:
        model: On its device.
        samples: Files or feature rows.
    """
    return joined(list(_batches(model, samples)))


def outputs_on_files(model: Model, files: list[str]) -> Outputs:
    """The same for images or clips.

    Args:
        model: On its device.
        files: At least one.
    """
    return joined(list(_file_batches(model, files)))


def read_for(model: Model, reader: DataReader, data: Data, split: str) -> SampleTable:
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
    outputs, truth, unknown = held.tensors(some_rows(held.outputs))
    if unknown is not None and model.rule.exclusive:
        truth = truth | unknown
    probs = model.rule.changed(allowed=None).temper(outputs)
    prior = implied_prior(probs, truth[:, : probs.shape[1]], model.rule.exclusive)
    model.stored = replace(model.stored, prior=tuple(prior.tolist()))


def is_single_label(model: Model, samples: SampleTable | None = None) -> bool:
    """Whether just one class is true of a sample.

    Args:
        model: A softmax says so.
        samples: For another head, they say so if each has one most specific label, and that is a leaf.
    """
    if model.rule.exclusive or samples is None or model.stored.solved_head or model.stored.inference is None:
        return model.rule.exclusive
    return bool((np.diff(samples.most_specific().indptr) == 1).all())


def trained_on(model: Model, samples: SampleTable) -> np.ndarray:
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


def unseen_part(model: Model, samples: SampleTable) -> tuple[SampleTable, int]:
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


def evaluate(model: Model, samples: SampleTable) -> dict[str, float]:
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


def metrics_of(model: Model, probs: Tensor, samples: SampleTable) -> dict[str, float]:
    """The documented metrics of some probabilities.

    Args:
        model: It gives the classes.
        probs: The head's ``(N, classes)``.
        samples: Their labels.
    """
    truth, unknown = node_truth(samples, model.space)
    return all_metrics(probs, truth, unknown, model.space, is_single_label(model, samples), model.stored.counts)


def predict_held_out(model: Model, samples: SampleTable, split: str, scenes: bool = True) -> HeldOut:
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
    probs = SpooledRows(len(model.space.classes))
    features = _features_on(model, unseen, probs.append)
    nodes = unseen.over(model.space.hierarchy, range(len(unseen.classes)))
    truth = SparseRows(nodes.labels)
    unknown = SparseRows(nodes.unknown) if nodes.unknown is not None and nodes.unknown.count_nonzero() else None
    groups = find_scenes(unseen, scenes)
    members = _class_members(model, nodes)
    if model.familiarity is None:
        familiarity = _cross_fitted_familiarity(model, features, members, groups)
    else:
        module = model.familiarity.cpu()
        familiarity = module.held_out(module.scaling(features), members, torch.arange(len(unseen)))
        module.to(model.device)
    holdout = model.stored.holdout
    may_have_chosen = holdout is None or np.isin(content_ids(unseen), holdout['contents'].numpy()).any()
    choices = (model.stored.choices or 1) if may_have_chosen else 1
    return HeldOut(probs, truth, unknown, groups, familiarity, split, choices, seen)


def fit_familiarity(model: Model, samples: SampleTable) -> None:
    """Give a model the class means of some of its training samples.

    Args:
        model: One that ``fit`` did not make.
        samples: Over the model's nodes.
    """
    features = _features_on(model, samples, lambda probs: None)
    members = _class_members(model, samples.over(model.space.hierarchy, range(len(samples.classes))))
    _set_familiarity(model, _fitter(model, features, members)(torch.arange(len(samples))))


def _fitter(model: Model, features: Tensor, members: SparseRows) -> Callable[[Tensor], Familiarity]:
    widths = getattr(model.encoder, 'widths', None) if model.takes_pictures else None
    scaling = Scaling(widths or (features.shape[1],), normalises=model.takes_pictures).fit(features)
    scaled = scaling(features)
    return lambda rows: Familiarity.fit(scaling, scaled, members, rows, model.rule.exclusive)


def _cross_fitted_familiarity(model: Model, features: Tensor, members: SparseRows, groups: np.ndarray) -> Tensor | None:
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


def _class_members(model: Model, nodes: SampleTable) -> SparseRows:
    """Each sample's class or possible classes, or its tags."""
    marks = nodes.labels
    if nodes.unknown is not None and model.space.activation == 'softmax':
        marks = marks + nodes.unknown
    return SparseRows(marks[:, : len(model.space.classes)])


def _features_on(model: Model, samples: SampleTable, take_probs: Callable[[Tensor], None]) -> Tensor:
    features = []
    for outputs in _batches(model, samples):
        take_probs(outputs.probs)
        features.append(outputs.features)
    return torch.cat(features)


def _batches(model: Model, samples: SampleTable) -> Iterator[Outputs]:
    if samples.features is None:
        return _file_batches(model, samples.files or [])
    rows = samples.features
    if model.stored.columns and samples.feature_names and samples.feature_names != tuple(model.stored.columns):
        rows = rows[:, column_positions(samples.feature_names, model.stored.columns, samples.source)]
    return _predicted(model, [Input('0', True, rows)], len(samples))


def _file_batches(model: Model, files: list[str]) -> Iterator[Outputs]:
    if not isinstance(model.encoder, Encoder):
        yield from _predicted(model, [Input(file, False) for file in files], len(files))
        return
    for block in EncoderCache(model.encoder).read(files):
        with torch.no_grad():
            outputs = model.on_rows(torch.from_numpy(block)).cpu()
        yield outputs


def _predicted(model: Model, inputs: list[Input], count: int) -> Iterator[Outputs]:
    with progress_bar('Predicting', count, 'sample') as bar:
        for names, outputs in Predictor(model).outputs(inputs):
            bar.update(len(names))
            yield outputs
