"""The page of a model's mistakes."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import ImageOps
from torch import Tensor

from hcl_mm.classifier.auditing import Suspect
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.decision.calibration import label_metrics, reliability
from hcl_mm.decision.evaluation import node_truth
from hcl_mm.decision.mistakes import Mistakes
from hcl_mm.decision.operating import AnswerPaths, coherent_scores
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.reports.drawing import picture_of
from hcl_mm.reports.pages import address_of, as_png, new_figure, write_page
from hcl_mm.samples import SampleTable

_CONFUSIONS = 20
_EXAMPLES = 5
_SUSPECTS = 48
_WORST_CLASSES = 10
_THUMBNAIL = 128
_POINTS = 500  # of a curve


class ConfusedPair(TypedDict):
    """How often a ``true`` class was answered as ``predicted``, and the ``height`` of their common ancestor."""

    true: str
    predicted: str
    count: int
    height: int


class DoubtfulLabel(TypedDict):
    """A sample's ``id``, the label that it was ``given``, and the ``suggested`` one. None stands for no label."""

    id: str
    given: str | None
    suggested: str | None


class MistakesSummary(TypedDict):
    """What the page shows: its ``figures`` in percent, the worst ``confusions``, and the ``doubtful`` labels."""

    figures: dict[str, float]
    confusions: list[ConfusedPair]
    doubtful: list[DoubtfulLabel]


def write_mistakes(
    path: str | Path,
    model: Model,
    outputs: Outputs,
    samples: SampleTable,
    is_single: bool,
    suspects: Sequence[Suspect],
    notes: Sequence[str] = (),
) -> MistakesSummary:
    """Write the page, and return its ``figures``, ``confusions`` and ``doubtful`` labels.

    Args:
        path: The HTML file.
        model: It gives the classes and the rule.
        outputs: The model's, on the host.
        samples: Their labels and files.
        is_single: Whether a sample has one label.
        suspects: The labels to check, surest first.
        notes: Paragraphs for the top.
    """
    rule = model.rule
    space = model.space
    hierarchy = space.hierarchy
    names = space.node_names
    is_true, unknown = node_truth(samples, space)
    truth = is_true if unknown is None else is_true.float().masked_fill(unknown, torch.nan)
    thresholds = torch.full((len(hierarchy),), 0.5) if rule.thresholds is None else rule.thresholds
    probs = rule.temper(outputs.probs)
    mistakes = Mistakes(probs, truth, space, None if is_single else thresholds)
    paths = AnswerPaths.of(probs, is_true, space)
    figures = {'leaf_accuracy': paths.at(-1)['accuracy']} if len(paths.scores) else {}
    if rule.gives_one_answer or (is_single and not model.stored.calibration):
        answers = rule.paths(outputs.probs, is_true, outputs.familiarity)
        figures |= answers.at(-0.5 if rule.threshold is None else rule.threshold)
    else:
        predicted = rule(outputs.probs, outputs.familiarity)[1]
        figures |= label_metrics(predicted, truth) | {'answered': 100 * float(predicted.any(1).float().mean())}
    if rule.flag is not None:
        figures['unfamiliar'] = 100 * float(rule.flags(outputs.probs, outputs.familiarity).float().mean())

    @cache
    def thumbnail(sample: int) -> str | None:
        if samples.files is None:
            return None
        content = io.BytesIO()
        picture = picture_of(samples.files[sample], model.encoder.value_range if model.takes_pictures else None)
        ImageOps.fit(picture, (_THUMBNAIL, _THUMBNAIL)).save(content, 'JPEG', quality=70)
        return address_of(content.getvalue(), 'jpeg')

    confusions = mistakes.confusions(_CONFUSIONS)
    suspects = suspects[:_SUSPECTS]
    counts = mistakes.counts()
    write_page(
        path,
        'mistakes.html.j2',
        title='Where the model goes wrong',
        notes=notes,
        headlines=_headlines(figures),
        figures=figures,
        has_coarse_labels=unknown is not None,
        is_single=is_single,
        worst=_worst_classes(counts, len(space.classes)),
        tree={name: values.tolist() for name, values in counts.items()}
        | {'labels': hierarchy.labels, 'parents': hierarchy.parents},
        hierarchy=hierarchy,
        names=names,
        confusions=confusions,
        examples=_EXAMPLES,
        suspects=suspects,
        ids=samples.ids,
        thumbnail=thumbnail,
        curves=len(paths.scores) and address_of(as_png(_curves(outputs.probs, truth, rule, paths, is_single))),
    )
    named = (*names, None)
    return {
        'figures': figures,
        'confusions': [
            {'true': names[true], 'predicted': names[predicted], 'count': len(rows), 'height': height}
            for true, predicted, height, rows in confusions
        ],
        'doubtful': [
            {'id': samples.ids[suspect.row], 'given': named[suspect.label], 'suggested': named[suspect.suggestion]}
            for suspect in suspects
        ],
    }


def _headlines(figures: dict[str, float]) -> list[tuple[float | None, str]]:
    """Three percentages, each with its meaning."""
    silent = 100 - figures['answered']
    if 'leaf' in figures:
        return [
            (figures.get('answered_accuracy'), 'of the answers are right'),
            (figures['leaf'], 'of the samples get a leaf, the most specific kind of answer'),
            (silent, 'of the samples get no answer'),
        ]
    return [
        (figures.get('precision'), 'of the tags that it gives are right'),
        (figures.get('recall'), 'of the true tags are given'),
        (silent, 'of the samples get no tag'),
    ]


def _worst_classes(counts: dict[str, np.ndarray], classes: int) -> list[int]:
    """By recall, which is drawn to a half so that one missed sample does not top the list."""
    true = counts['true'][:classes]
    both = counts['both'][:classes]
    order = np.argsort((both + 1) / (true + 2), kind='stable')
    return [int(node) for node in order if both[node] < true[node]][:_WORST_CLASSES]


def _curves(raw: Tensor, truth: Tensor, rule: DecisionRule, paths: AnswerPaths, is_single: bool) -> Figure:
    """The operating curve beside flat rejection's, and the reliability before and after the temperature."""
    figure, (operating, reliable) = new_figure(2, 2, 5.4, 3.7)
    for name, answers in (('backing off', paths), ('a leaf or no answer', paths.flat())):
        _, accuracy, specificity = answers.curve()
        shown = torch.linspace(0, len(accuracy) - 1, min(_POINTS, len(accuracy))).round().long()
        operating.plot(specificity[shown], accuracy[shown], label=name, marker='o' if len(shown) < 3 else None)
    if rule.threshold is not None:
        at = paths.at(rule.threshold)
        operating.plot(at['specificity'], at['accuracy'], 'ko', label='the calibrated threshold')
    operating.set(
        title='Right against specific',
        xlabel='how much the answers tell, % of a right leaf',
        ylabel='right or not answered, %',
    )
    reliable.plot([0, 100], [0, 100], ':', color='grey')
    versions = {'as trained': raw} | ({'calibrated': rule.temper(raw)} if rule.temperature != 1 else {})
    for (name, outputs), colour in zip(versions.items(), ('C7', 'C0')[-len(versions) :]):
        if is_single:
            scores, right = (part[:, 0] for part in AnswerPaths.of(outputs, truth > 0, rule.space)[:2])
        else:
            scores, right = (part[~truth.isnan()] for part in (coherent_scores(outputs, rule.space), truth))
        means, shares, counts = reliability(scores, right)
        gap = 100 * float((means - shares).abs() @ counts.double() / counts.sum())
        reliable.plot(100 * means, 100 * shares, 'o-', color=colour, label=f'{name}: off by {gap:.1f} on average')
    what = "the best leaf's" if is_single else "a label's"
    reliable.set(title='Reliability', xlabel=f'{what} probability, %', ylabel='right, %')
    for axis in (operating, reliable):
        axis.legend(frameon=False, fontsize=9)
    return figure
