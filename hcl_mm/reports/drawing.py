"""Predictions drawn on their images."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from hcl_mm.classifier.answers import caption
from hcl_mm.decision.labels import Label
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.images import ValueRange, read_image, swap_red_and_blue
from hcl_mm.video.clips import is_clip, read_keyframes

_WIDTH = 480
_LINE = 22
_MARGIN = 8
_LONGEST = 400  # characters a line


def picture_of(file: str, value_range: ValueRange | None = None) -> Image.Image:
    """The image, or a clip's middle frame.

    Args:
        file: An image or a clip.
        value_range: The 16-bit values that become black and white.
    """
    if is_clip(file):
        return Image.fromarray(swap_red_and_blue(read_keyframes(file, 1)[0]))
    return Image.fromarray(read_image(file, 2 * _WIDTH, value_range))


def draw_labels(file: str, labels: Sequence[Label], out: Path, value_range: ValueRange | None = None) -> None:
    """Save the image, or a clip's middle frame, with each label's path and score below it.

    Args:
        file: An image or a clip.
        labels: Its answer.
        out: The picture to write.
        value_range: As for :func:`picture_of`.
    """
    image = picture_of(file, value_range)
    image = image.resize((_WIDTH, min(max(1, round(image.height * _WIDTH / image.width)), 8 * _WIDTH)))
    font = ImageFont.truetype(font_manager.findfont('DejaVu Sans'), 15)
    lines = [caption(label.path, label.score, label.guess)[:_LONGEST] for label in labels] or ['no label']
    width = max(_WIDTH, *(int(font.getlength(line)) + 2 * _MARGIN for line in lines))
    canvas = Image.new('RGB', (width, image.height + len(lines) * _LINE + 2 * _MARGIN), 'white')
    canvas.paste(image)
    for number, line in enumerate(lines):
        ImageDraw.Draw(canvas).text((_MARGIN, image.height + _MARGIN + number * _LINE), line, 'black', font)
    with atomic_path(out) as partial:
        canvas.save(partial)
