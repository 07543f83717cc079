"""The page of a model's mistakes."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from hcl_mm.classifier.auditing import Suspect, likely_wrong
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.pooling import Pooled
from hcl_mm.decision.blocks import row_blocks, some_rows
from hcl_mm.decision.calibration import count_labels, metrics_of_labels, reliability
from hcl_mm.decision.evaluation import node_rows
from hcl_mm.decision.operating import AnswerPaths, coherent_scores
from hcl_mm.reports.labelling import Task, queue_of, tasks_of
from hcl_mm.reports.pages import address_of, as_png, new_figure, thumbnail, write_page
from hcl_mm.reports.review import MOST_PAGE_PHOTOS, write_labelling_page
from hcl_mm.reports.review_links import ReviewLinks
from hcl_mm.reports.suspects import likely_wrong_text, suspect_task
from hcl_mm.reports.tally import Mistakes

_CONFUSIONS = 20
_EXAMPLES = 5
_SUSPECTS = 48
_WORST_CLASSES = 10
_THUMBNAIL = 128
_POINTS = 500  # of a curve
_LINKED = 12  # photos of a class or a confusion
_REVIEWED = 1000  # photos, and one more for each class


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


class MistakesReport:
    """A model's predictions for some labelled samples or visits, beside their labels.

    Args:
        model: It gives the classes and the rule.
        predictions: With their table, which is over the model's nodes.
        is_single: Whether a sample has one label.
        suspects: The labels to check, surest first.
        ignored: Nodes that the scores of tags leave out.
    """

    def __init__(
        self,
        model: Model,
        predictions: Pooled,
        is_single: bool,
        suspects: Sequence[Suspect],
        ignored: Sequence[int] = (),
    ) -> None:
        self._model = model
        self._samples, self._outputs, self._familiarity, _ = predictions
        self._is_single = is_single
        self._suspects = suspects[:_SUSPECTS]
        self._truth, self._unknown = node_rows(self._samples, model.space)
        self.mistakes = Mistakes(self._outputs, self._truth, self._unknown, model.rule, is_single)
        self._confusions = self.mistakes.confusions(_CONFUSIONS)
        temper = model.rule.temper
        blocks = row_blocks(self._truth)
        paths = [AnswerPaths.of(temper(self._outputs[rows]), self._truth[rows], model.space) for rows in blocks]
        self._paths = AnswerPaths.joined(paths)
        self._figures = self._measured(list(ignored))

    def summary(self) -> MistakesSummary:
        """What the page shows, as plain data."""
        names = self._model.space.node_names
        named = (*names, None)
        ids = self._samples.ids
        return {
            'figures': self._figures,
            'confusions': [
                {'true': names[true], 'predicted': names[predicted], 'count': len(rows), 'height': height}
                for true, predicted, height, rows in self._confusions
            ],
            'doubtful': [
                {'id': ids[suspect.row], 'given': named[suspect.label], 'suggested': named[suspect.suggestion]}
                for suspect in self._suspects
            ],
        }

    def write_page(self, path: str | Path, notes: Sequence[str] = ()) -> None:
        """Write the page. If the samples are photos, also write the review page that it links to."""
        model = self._model
        space = model.space
        items = self._samples.items
        value_range = model.encoder.value_range if items else None
        class_rows = self._class_rows()
        links = ReviewLinks(path, min(MOST_PAGE_PHOTOS, _REVIEWED + len(space.classes)) if items else 0)
        links.add([[suspect.row for suspect in self._suspects]])
        links.add(confusion.samples[:_LINKED].tolist() for confusion in self._confusions)
        links.add(class_rows)
        if links.rows:
            queue = queue_of(model, self._tasks(links.rows), 'suspects')._replace(is_tags=not self._is_single)
            write_labelling_page(links.path, queue, 'Check these labels')
        counts = self.mistakes.counts()
        tree = {name: values.tolist() for name, values in counts.items()}
        write_page(
            path,
            'mistakes.html.j2',
            title='Where the model goes wrong',
            notes=notes,
            headlines=_headlines(self._figures),
            figures=self._figures,
            has_coarse_labels=self._unknown is not None,
            is_single=self._is_single,
            worst=_worst_classes(counts, len(space.classes)),
            tree=tree
            | {
                'labels': space.hierarchy.labels,
                'parents': space.hierarchy.parents,
                'links': list(map(links.address, class_rows)),
            },
            hierarchy=space.hierarchy,
            names=space.node_names,
            confusions=self._confusions,
            examples=_EXAMPLES,
            suspects=self._suspects,
            likely_wrong=likely_wrong_text(likely_wrong(self._suspects)),
            ids=self._samples.ids,
            link=links.address,
            thumbnail=cache(lambda row: thumbnail(items[row], _THUMBNAIL, value_range) if items else None),
            curves=len(self._paths.scores) and address_of(as_png(self._curves())),
        )

    def _measured(self, ignored: list[int]) -> dict[str, float]:
        rule = self._model.rule
        familiarity = self._familiarity
        figures = {'leaf_accuracy': self._paths.at(-1)['accuracy']} if len(self._paths.scores) else {}
        if rule.gives_one_answer or (self._is_single and not self._model.stored.calibration):
            answers = rule.paths(self._outputs, self._truth, familiarity)
            figures |= answers.at(-0.5 if rule.threshold is None else rule.threshold)
        else:
            counts = torch.zeros(3, self._truth.shape[1], dtype=torch.long)
            answered = 0
            for rows in row_blocks(self._truth):
                predicted = rule(self._outputs[rows], None if familiarity is None else familiarity[rows])[1]
                answered += int(predicted.any(1).sum())
                is_judged = predicted if self._unknown is None else predicted & ~self._unknown[rows]
                counts += count_labels(is_judged, self._truth[rows])
            counts[:, ignored] = 0
            figures |= metrics_of_labels(counts) | {'answered': 100 * answered / len(self._truth)}
        if rule.flag is not None and familiarity is not None:
            figures['unfamiliar'] = 100 * float((familiarity < rule.flag.threshold).float().mean())
        return figures

    def _class_rows(self) -> list[list[int]]:
        """For each node, some of the samples that it is the label of; the model's mistakes first."""
        order = np.argsort(self.mistakes.is_right, kind='stable')
        labels = self.mistakes.labels[order].tocsc()
        labels.sort_indices()
        return [order[rows[:_LINKED]].tolist() for rows in np.split(labels.indices, labels.indptr[1:-1])]

    def _tasks(self, rows: list[int]) -> list[Task]:
        space = self._model.space
        suspects = {suspect.row: suspect for suspect in self._suspects}
        probs = coherent_scores(self._model.rule.temper(self._outputs[torch.tensor(rows)]), space)
        most_specific = self._samples.most_specific()
        tasks = []
        for row, task, node_probs in zip(rows, tasks_of(self._samples.take(rows)), probs):
            labels = most_specific[[row]].indices.tolist()
            if row in suspects:
                tasks.append(suspect_task(task, suspects[row], labels, not self._is_single))
            elif self.mistakes.is_right[row]:
                tasks.append(task._replace(reason='the model agrees with its label', labels=labels))
            else:
                answer = self.mistakes.predictions[[row]].indices.tolist()
                guesses = [(node, float(node_probs[node])) for node in answer]
                tasks.append(
                    task._replace(reason='the model answers otherwise', labels=labels, guesses=guesses, answer=answer)
                )
        return tasks

    def _curves(self) -> Figure:
        """The operating curve beside flat rejection's, and the reliability before and after the temperature."""
        rule = self._model.rule
        figure, (operating, reliable) = new_figure(2, 2, 5.4, 3.7)
        for name, answers in (('backing off', self._paths), ('a leaf or no answer', self._paths.flat())):
            _, accuracy, specificity = answers.curve()
            shown = torch.linspace(0, len(accuracy) - 1, min(_POINTS, len(accuracy))).round().long()
            operating.plot(specificity[shown], accuracy[shown], label=name, marker='o' if len(shown) < 3 else None)
        if rule.threshold is not None:
            at = self._paths.at(rule.threshold)
            operating.plot(at['specificity'], at['accuracy'], 'ko', label='the calibrated threshold')
        operating.set(
            title='Right against specific',
            xlabel='how much the answers tell, % of a right leaf',
            ylabel='right or not answered, %',
        )
        reliable.plot([0, 100], [0, 100], ':', color='grey')
        some = some_rows(self._truth)
        raw = self._outputs[some]
        versions = {'as trained': raw} | ({'calibrated': rule.temper(raw)} if rule.temperature != 1 else {})
        for (name, outputs), colour in zip(versions.items(), ('C7', 'C0')[-len(versions) :]):
            means, shares, counts = reliability(*self._scores_and_truth(outputs, some))
            gap = 100 * float((means - shares).abs() @ counts.double() / counts.sum())
            reliable.plot(100 * means, 100 * shares, 'o-', color=colour, label=f'{name}: off by {gap:.1f} on average')
        what = "the best leaf's" if self._is_single else "a label's"
        reliable.set(title='Reliability', xlabel=f'{what} probability, %', ylabel='right, %')
        for axis in (operating, reliable):
            axis.legend(frameon=False, fontsize=9)
        return figure

    def _scores_and_truth(self, outputs: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """Of each best leaf, or of each tag that is known."""
        space = self._model.space
        truth = self._truth[rows]
        if self._is_single:
            paths = AnswerPaths.of(outputs, truth, space)
            return paths.scores[:, 0], paths.right[:, 0]
        is_known = torch.ones_like(truth) if self._unknown is None else ~self._unknown[rows]
        return coherent_scores(outputs, space)[is_known], truth[is_known]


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
