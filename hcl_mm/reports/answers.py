"""A model's answers as the review page."""

from collections.abc import Sequence
from pathlib import Path

from hcl_mm.classifier.answers import AnswerTable
from hcl_mm.classifier.likeness import GUESSES, likest_examples
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.classifier.reading import Boxes
from hcl_mm.errors import HclError
from hcl_mm.reports.labelling import Task, queue_format, queue_of, tasks_of
from hcl_mm.reports.review import write_labelling_page
from hcl_mm.samples import SampleTable
from hcl_mm.samples.loading import Data


def check_page_inputs(out: str | Path, tables: Sequence[SampleTable], is_timed: bool) -> None:
    """Refuse what the page cannot show, before it is classified."""
    if is_timed or any(table.items is None for table in tables):
        raise HclError(f'{out}: a page shows photos, and no feature rows or spans of a video. Write a .csv file.')
    queue_format(out, 'html', sum(len(table.used()) for table in tables))


def write_answers_page(out: str | Path, answers: AnswerTable, model: Model, examples: Data, boxes: Boxes) -> None:
    """``answers`` has a row for each item. Each gets its answer, its best classes, and their likest ``examples``."""
    shown = answers.take(
        [row for row, reason in enumerate(answers.samples.reasons or [None] * len(answers)) if not reason]
    )
    nodes = {name: node for node, name in enumerate(model.space.node_names)}
    tasks = []
    best_classes = _best_classes(model, shown.samples)
    for task, labels, is_unfamiliar, best in zip(tasks_of(shown.samples), shown.labels, shown.unfamiliar, best_classes):
        labels = labels[:1] if model.rule.exclusive else labels
        answer = {nodes[label.label]: label.score for label in labels if not label.guess}
        guesses = [*answer.items(), *((node, score) for node, score in best if node not in answer)]
        reason = 'it is unfamiliar' if is_unfamiliar else ''
        tasks.append(task._replace(reason=reason, guesses=guesses, answer=list(answer)))
    notes = []
    if missing := len(answers) - len(shown):
        notes.append(f'{missing:,} are not shown: they are empty, hold a person or a vehicle, or could not be read.')
    tasks = with_examples(tasks, shown.samples, model, examples, boxes)
    write_labelling_page(out, queue_of(model, tasks, 'answers', notes), 'Check these answers')


def with_examples(tasks: list[Task], table: SampleTable, model: Model, examples: Data, boxes: Boxes) -> list[Task]:
    """The tasks of a table's rows, with the likest ``examples`` of each guess."""
    if examples is None:
        return tasks
    likest = likest_examples(model, table, [[node for node, _ in task.guesses] for task in tasks], examples, boxes)
    return [task._replace(examples=items) for task, items in zip(tasks, likest)]


def _best_classes(model: Model, table: SampleTable) -> list[list[tuple[int, float]]]:
    """Each item's own, also where its visit was answered as one."""
    guesses = []
    for outputs in Predictor(model, cache=True).outputs(table):
        best = model.rule.temper(outputs.probs).topk(min(GUESSES, outputs.probs.shape[1]))
        guesses += [list(zip(*pair)) for pair in zip(best.indices.tolist(), best.values.tolist())]
    return guesses
