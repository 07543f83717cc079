"""Writing answers into a file: ours, or one that another tool reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hcl_mm.classifier.answers import AnswerTable, as_csv, as_json, as_webvtt, joined_answers
from hcl_mm.classifier.model import Model
from hcl_mm.errors import HclError
from hcl_mm.formats.observations import Observation, write_camtrap_dp, write_megadetector
from hcl_mm.io.atomic import write_text
from hcl_mm.samples.detected import CONFIDENCE
from hcl_mm.samples.loading import Data
from hcl_mm.samples.sources import cells_of
from hcl_mm.samples.table import DETECTION

FORMATS = {'megadetector': '.json', 'camtrap-dp': '.csv'}
_TEXTS = {'.csv': as_csv, '.json': as_json, '.vtt': as_webvtt}
_PAGES = ('.html', '.htm')


def check_output(out: str | Path | None, format: str | None, is_timed: bool, has_examples: bool) -> None:
    """Refuse a name that does not suit what is to be written."""
    suffix = Path(out or '').suffix.lower()
    if format is not None and (suffix != FORMATS.get(format) or is_timed):
        raise HclError(f'--format {format} writes a file for photos. Add -o FILE{FORMATS.get(format, "")}.')
    if out is not None and suffix not in (*_TEXTS, *_PAGES):
        raise HclError(f'{out}: must end in .csv, .json, .vtt or .html.')
    if suffix == '.vtt' and not is_timed:
        raise HclError(f'{out}: subtitles need times. Add --every SECONDS.')
    if has_examples and suffix not in _PAGES:
        raise HclError('--examples are shown in a page. Add -o FILE.html.')


def write_answers(
    out: str | Path,
    parts: Iterable[AnswerTable],
    format: str | None,
    model: Model,
    boxes: str | Path | None,
    examples: Data,
) -> None:
    """Another tool's format and the page need a row for each item, also where visits were answered."""
    suffix = Path(out).suffix.lower()
    name = f'hcl-mm {Path(model.source).name}'
    if format == 'megadetector':
        write_megadetector(out, _observations(parts), name, boxes)
    elif format == 'camtrap-dp':
        write_camtrap_dp(out, _observations(parts), name)
    elif suffix in _PAGES:
        from hcl_mm.reports.answers import write_answers_page

        write_answers_page(out, joined_answers(list(parts)), model, examples, boxes)
    else:
        write_text(out, _TEXTS[suffix](parts))


def _observations(parts: Iterable[AnswerTable]) -> Iterator[Observation]:
    for answers in parts:
        table = answers.samples
        if table.files is None or table.items is None:
            raise HclError(f'{table.source}: is not all image files, which that format needs. Drop --format.')
        columns = {} if table.columns is None else {str(name): cells_of(cells) for name, cells in table.columns.items()}
        categories = columns.pop(DETECTION, [None] * len(table))
        confidences = columns.pop(CONFIDENCE, [None] * len(table))
        is_answered = [not reason for reason in table.reasons or [None] * len(table)]
        for row, (error, is_empty) in enumerate(zip(answers.errors, answers.empty)):
            yield Observation(
                file=table.files[row],
                box=table.items[row].box,
                labels=[
                    (label.path[-1], label.score)
                    for label in answers.labels[row]
                    if is_answered[row] and not label.guess
                ],
                category=categories[row] or 'animal',
                confidence=float(confidences[row] or 1),
                is_empty=is_empty,
                error=error,
                columns={name: cells[row] or '' for name, cells in columns.items()},
                visit=table.visits[row] if table.visits else None,
            )
