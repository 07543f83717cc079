"""A queue of photos for a person to look at: as a table, as the review page, or as tasks for Label Studio."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pandas import DataFrame

from hcl_mm.classifier.model import Model
from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.atomic import write_csv
from hcl_mm.io.boxes import BOX_COLUMNS
from hcl_mm.io.images import ValueRange
from hcl_mm.reports.label_studio import write_label_studio
from hcl_mm.reports.review import MOST_PAGE_PHOTOS, write_labelling_page
from hcl_mm.samples import SampleTable
from hcl_mm.samples.item import Item, as_items
from hcl_mm.samples.sources import cells_of

Purpose = Literal['label', 'answers', 'suspects', 'sample']
_SUFFIXES = {'csv': ('.csv',), 'html': ('.html', '.htm'), 'label-studio': ('.json',)}


class Task(NamedTuple):
    """An ``item`` for a person to look at, and the ``reason``.

    Attributes:
        labels: The nodes that it has now.
        guesses: Nodes that the model proposes, best first, each with a score.
        cluster: Items with the same number above 0 look alike, and may be of a new class.
        answer: The nodes that accepting the model's answer gives it. By default the first guess; for tags, its labels
            and the guesses from a half up.
        visit: Items of one visit are shown side by side.
        examples: Labelled items that look like it, each with the guess or label that it is an example of.
        columns: Further cells of its row in the downloaded table, such as the user's own.
        name: What the table calls an item that has no file.
    """

    item: Item | str
    reason: str
    labels: Sequence[int] = ()
    guesses: Sequence[tuple[int, float]] = ()
    cluster: int = 0
    answer: Sequence[int] | None = None
    visit: str | None = None
    examples: Sequence[tuple[int, Item]] = ()
    columns: Mapping[str, object] | None = None
    name: str = ''

    @property
    def file(self) -> str:
        """What the table's column ``input`` has."""
        return as_items([self.item])[0].file or self.name

    def cells(self) -> dict[str, object]:
        """What follows ``input`` and ``label`` in its row: the box, the reason and the other columns."""
        box = as_items([self.item])[0].box
        cells: dict[str, object] = {**dict(zip(BOX_COLUMNS, box or ())), 'reason': self.reason}
        taken = {'input', 'label', 'unusable', *cells}
        return cells | {name: cell for name, cell in (self.columns or {}).items() if name.lower() not in taken}

    def answer_nodes(self, is_tags: bool) -> list[int] | None:
        """None where there is nothing to confirm. An empty list says that no tag applies."""
        if self.answer is not None:
            nodes = list(self.answer)
        elif is_tags:
            nodes = [*(node for node, score in self.guesses if score >= 0.5), *self.labels]
        else:
            nodes = [node for node, _ in self.guesses[:1]]
        is_empty_answer = is_tags and (self.answer is not None or self.guesses)
        if self.cluster or not (nodes or is_empty_answer):
            return None
        return list(dict.fromkeys(map(int, nodes)))


class Queue(NamedTuple):
    """The ``tasks``, the ``hierarchy`` if there is one, the ``names`` of its nodes, and whether the labels are tags.

    Attributes:
        purpose: To ``'label'`` new photos, to check a model's ``'answers'``, to judge the labels of ``'suspects'``, or
            to label a random ``'sample'`` for a count.
        value_range: The model's, for 16-bit images; by default it is measured.
        notes: Sentences for the page.
        taxonomy: A larger hierarchy that holds ``hierarchy``. Its other classes can be chosen too.
    """

    tasks: Sequence[Task]
    hierarchy: Hierarchy | None
    names: Sequence[str]
    is_tags: bool
    purpose: Purpose = 'label'
    value_range: ValueRange | None = None
    notes: Sequence[str] = ()
    taxonomy: Hierarchy | None = None


def tasks_of(table: SampleTable) -> list[Task]:
    """A task for each item, with its absolute path, its visit, its group and the user's columns, but no reason yet."""
    columns = {} if table.columns is None else {str(name): cells_of(cells) for name, cells in table.columns.items()}
    if any(table.groups or ()) and table.groups not in columns.values():
        columns.setdefault('group', table.groups or [])
    return [
        Task(
            item=replace(item, source=os.path.abspath(item.file)) if item.file else item,
            reason='',
            visit=table.visits[row] if table.visits else None,
            columns={name: cells[row] for name, cells in columns.items()},
            name=table.ids[row],
        )
        for row, item in enumerate(table.items or ())
    ]


def queue_of(model: Model, tasks: Sequence[Task], purpose: Purpose, notes: Sequence[str] = ()) -> Queue:
    """With a model's nodes, and the rest of the taxonomy that it was given."""
    return Queue(
        tasks=tasks,
        hierarchy=model.space.hierarchy,
        names=model.space.node_names,
        is_tags=not model.rule.exclusive,
        purpose=purpose,
        value_range=model.encoder.value_range,
        notes=notes,
        taxonomy=model.recipe.hierarchy,
    )


def queue_format(out: str | Path | None, format: str | None, count: int = 0) -> str:
    """``'csv'``, ``'html'`` or ``'label-studio'``, from the format that was asked for or else the file's extension."""
    if out is None:
        return 'csv'
    suffix = Path(out).suffix.lower()
    format = format or next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), '')
    if suffix not in _SUFFIXES.get(format, ()):
        raise HclError(f'{out}: must end in .csv for a table, .html for a page, or .json for --format label-studio.')
    if format == 'html' and count > MOST_PAGE_PHOTOS:
        problem = f'a page holds at most {MOST_PAGE_PHOTOS:,} photos, and not {count:,}'
        raise HclError(f'{out}: {problem}. Make several pages of fewer, or write a .csv file.')
    return format


def write_queue(out: str | Path | None, format: str, table: DataFrame, queue: Queue, title: str) -> None:
    """Write the ``table`` as CSV, or the ``queue`` as a page or for Label Studio. With no ``out``, nothing."""
    if out is None:
        return
    if format == 'html':
        write_labelling_page(out, queue, title)
    elif format == 'label-studio':
        write_label_studio(out, queue)
    else:
        write_csv(out, [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()])
