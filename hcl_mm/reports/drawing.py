"""Predictions drawn on their photos."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from hcl_mm.classifier.answers import caption
from hcl_mm.decision.labels import Label
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.images import ValueRange
from hcl_mm.reports.pictures import BOX_COLOUR, framed, outline, picture_of
from hcl_mm.samples.item import Item

_SIZE = (480, 3840)  # that the photo is scaled to fit
_SIZE_WITH_BOXES = (960, 720)
_CLOSE_UP = 128
_LINE = 22
_MARGIN = 8
_LONGEST = 400  # characters a line


def draw_answers(
    answers: Sequence[tuple[Item, Sequence[Label]]], out: Path, value_range: ValueRange | None = None
) -> None:
    """Save one photo, or a clip's middle frame, with each label's path and score below it.

    ``answers`` has the photo, or all its boxes. Each box is outlined and numbered, and has a close-up by its labels.
    """
    font = ImageFont.truetype(font_manager.findfont('DejaVu Sans'), 15)
    photo = picture_of(answers[0][0], value_range)
    width, height = _SIZE_WITH_BOXES if answers[0][0].box else _SIZE
    scale = min(width / photo.width, height / photo.height)
    overview = photo.resize((max(1, round(photo.width * scale)), max(1, round(photo.height * scale))))
    panels = [overview]
    for number, (item, labels) in enumerate(answers, 1):
        lines = [caption(label.path, label.score, label.guess)[:_LONGEST] for label in labels] or ['no label']
        if item.box is None:
            panels.append(_caption(lines, font))
            continue
        outline(overview, item.box, scale)
        _number(overview, number, (item.box.left * scale, item.box.top * scale), font)
        panels.append(_caption([f'Box {number}', *lines], font, framed(photo, item.box, _CLOSE_UP).image))
    with atomic_path(out) as partial:
        _stacked(panels).save(partial)


def _number(image: Image.Image, number: int, corner: tuple[float, float], font: ImageFont.FreeTypeFont) -> None:
    left, top = corner[0], max(0, corner[1] - _LINE)
    draw = ImageDraw.Draw(image)
    draw.rectangle((left, top, left + font.getlength(str(number)) + _MARGIN, top + _LINE - 2), BOX_COLOUR)
    draw.text((left + _MARGIN / 2, top + 1), str(number), 'black', font)


def _caption(lines: Sequence[str], font: ImageFont.FreeTypeFont, close_up: Image.Image | None = None) -> Image.Image:
    left = _MARGIN if close_up is None else _CLOSE_UP + 2 * _MARGIN
    width = left + max(int(font.getlength(line)) for line in lines) + _MARGIN
    height = max(len(lines) * _LINE, 0 if close_up is None else close_up.height) + 2 * _MARGIN
    panel = Image.new('RGB', (width, height), 'white')
    if close_up is not None:
        panel.paste(close_up, (_MARGIN, _MARGIN))
    for number, line in enumerate(lines):
        ImageDraw.Draw(panel).text((left, _MARGIN + number * _LINE), line, 'black', font)
    return panel


def _stacked(panels: Sequence[Image.Image]) -> Image.Image:
    canvas = Image.new('RGB', (max(panel.width for panel in panels), sum(panel.height for panel in panels)), 'white')
    top = 0
    for panel in panels:
        canvas.paste(panel, (0, top))
        top += panel.height
    return canvas
