"""The page of a model's mistakes."""

import io
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from torch import Tensor

from hcl_mm.decision.calibration import label_metrics, reliability
from hcl_mm.decision.mistakes import Mistakes
from hcl_mm.decision.operating import AnswerPaths, coherent_scores
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.functional.nodes import most_specific
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.reports.pages import address_of, as_png, new_figure, write_page
from hcl_mm.reports.promise import MEANINGS

_CONFUSIONS, _EXAMPLES, _DOUBTS = 20, 5, 48
_THUMBNAIL = 128
_POINTS = 500  # of a curve
_BLOCK = 1 << 22


def write_mistakes(
    path: str | Path,
    raw: Tensor,
    truth: Tensor,
    calibrator: DecisionRule,
    is_calibrated: bool,
    ids: Sequence[str],
    picture: Callable[[int], Image.Image | None],
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the page, and return its ``figures``, ``confusions`` and ``doubtful`` labels.

    Args:
        path: The HTML file.
        raw: The head's ``(N, classes)`` probabilities.
        truth: ``(N, C)`` closed 0/1, with NaN where a label is unknown.
        calibrator: The checkpoint's rule.
        is_calibrated: Whether that was fitted.
        ids: The samples' names.
        picture: A sample's picture, if it has one.
        notes: Paragraphs for the top.
    """
    space, outputs = calibrator.space, calibrator.temper(raw)
    hierarchy, names = space.hierarchy, space.node_names
    is_single = _has_one_path(truth > 0, space) or calibrator.exclusive
    thresholds = torch.full((len(hierarchy),), 0.5) if calibrator.thresholds is None else calibrator.thresholds
    mistakes = Mistakes(outputs, truth, space, None if is_single else thresholds)
    paths, figures = AnswerPaths.of(outputs, truth > 0, space), {}
    if len(paths.scores):
        figures['leaf_accuracy'] = paths.at(-1)['accuracy']
    if len(paths.scores) and calibrator.threshold is not None:
        figures |= paths.at(calibrator.threshold)
    elif calibrator.thresholds is not None and (is_calibrated or not is_single):
        figures |= label_metrics(calibrator(raw)[1], truth)

    @cache
    def thumbnail(sample: int) -> str | None:
        if (image := picture(sample)) is None:
            return None
        ImageOps.fit(image.convert('RGB'), (_THUMBNAIL, _THUMBNAIL)).save(out := io.BytesIO(), 'JPEG', quality=70)
        return address_of(out.getvalue(), 'jpeg')

    confusions, doubts = mistakes.confusions(_CONFUSIONS), mistakes.doubts(_DOUBTS)
    counts = {name: values.tolist() for name, values in mistakes.counts().items()}
    write_page(
        path,
        'mistakes.html.j2',
        title='Where the model goes wrong',
        notes=notes,
        figures={name: value for name, value in figures.items() if not name.startswith('level')},
        meanings=MEANINGS | {'leaf_accuracy': 'the best leaf is right'},
        is_single=is_single,
        tree=counts | {'labels': hierarchy.labels, 'parents': hierarchy.parents},
        hierarchy=hierarchy,
        names=names,
        confusions=confusions,
        examples=_EXAMPLES,
        doubts=doubts,
        ids=ids,
        thumbnail=thumbnail,
        curves=len(paths.scores) and address_of(as_png(_curves(raw, truth, calibrator, paths, is_single))),
    )
    named = (*names, None)
    return {
        'figures': figures,
        'confusions': [
            {
                'true': names[own.true],
                'predicted': names[own.predicted],
                'count': len(own.samples),
                'height': own.height,
            }
            for own in confusions
        ],
        'doubtful': [{'id': ids[d.sample], 'given': named[d.given], 'suggested': named[d.suggested]} for d in doubts],
    }


def _has_one_path(truth: Tensor, space: LabelSpace) -> bool:
    blocks = truth.split(max(1, _BLOCK // truth.shape[1]))
    return all(bool((most_specific(block.float(), space.hierarchy).sum(1) == 1).all()) for block in blocks)


def _curves(raw: Tensor, truth: Tensor, calibrator: DecisionRule, paths: AnswerPaths, is_single: bool) -> Figure:
    """The operating curve beside flat rejection's, and the reliability before and after the temperature."""
    figure, (operating, reliable) = new_figure(2, 2, 5.4, 3.7)
    for name, own in (('backing off', paths), ('a leaf or no answer', paths.flat())):
        _, accuracy, specificity = own.curve()
        shown = torch.linspace(0, len(accuracy) - 1, min(_POINTS, len(accuracy))).round().long()
        operating.plot(specificity[shown], accuracy[shown], label=name, marker='o' if len(shown) < 3 else None)
    if calibrator.threshold is not None:
        at = paths.at(calibrator.threshold)
        operating.plot(at['specificity'], at['accuracy'], 'ko', label='the calibrated threshold')
    operating.set(title='Operating curve', xlabel='specificity, %', ylabel='right or not answered, %')
    reliable.plot([0, 100], [0, 100], ':', color='grey')
    versions = {'as trained': raw} | ({'calibrated': calibrator.temper(raw)} if calibrator.temperature != 1 else {})
    for (name, outputs), colour in zip(versions.items(), ('C7', 'C0')[-len(versions) :]):
        if is_single:
            scores, right = (part[:, 0] for part in AnswerPaths.of(outputs, truth > 0, calibrator.space)[:2])
        else:
            scores, right = (part[~truth.isnan()] for part in (coherent_scores(outputs, calibrator.space), truth))
        means, shares, counts = reliability(scores, right)
        gap = 100 * float((means - shares).abs() @ counts.double() / counts.sum())
        reliable.plot(100 * means, 100 * shares, 'o-', color=colour, label=f'{name}: off by {gap:.1f} on average')
    what = "the best leaf's" if is_single else "a label's"
    reliable.set(title='Reliability', xlabel=f'{what} probability, %', ylabel='right, %')
    for axis in (operating, reliable):
        axis.legend(frameon=False, fontsize=9)
    return figure
