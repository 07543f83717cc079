"""Self-contained HTML pages and their figures, in which users' text stays text."""

import base64
import io
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from hcl_mm.io.atomic import atomic_path, write_text
from hcl_mm.io.images import ValueRange
from hcl_mm.reports.pictures import framed, picture_of
from hcl_mm.samples.item import Item

TEMPLATES = Path(__file__).with_name('templates')


def new_figure(panels: int, columns: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    """A figure and its panels, at most ``columns`` in a row, each of ``width`` by ``height`` inches."""
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure = Figure((width * columns, height * rows), layout='constrained')
    axes = [figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)]
    for axis in axes:
        axis.spines[['top', 'right']].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def as_png(figure: Figure) -> bytes:
    """A figure as the bytes of a PNG file."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a class may be called $5 or $10
    out = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing')
        figure.savefig(out, format='png', dpi=110)
    return out.getvalue()


def address_of(picture: bytes, kind: str = 'png') -> str:
    """An address that holds the image file itself. ``kind`` is its format, as in a MIME type."""
    return f'data:image/{kind};base64,{base64.b64encode(picture).decode()}'


def jpeg_address(image: Image.Image, quality: int = 75) -> str:
    """An address that holds the image as a JPEG."""
    content = io.BytesIO()
    image.save(content, 'JPEG', quality=quality)
    return address_of(content.getvalue(), 'jpeg')


def thumbnail(item: Item, side: int, value_range: ValueRange | None = None) -> str:
    """An address that holds the photo, or the outlined box with some frame around it, at most ``side`` pixels long."""
    return jpeg_address(framed(picture_of(item, value_range, side), item.box, side).image)


def write_figure(figure: Figure, path: str | Path) -> bytes:
    """Write a PNG file, and return its bytes."""
    picture = as_png(figure)
    with atomic_path(path) as partial:
        partial.write_bytes(picture)
    return picture


def write_figures(figures: Mapping[str, Figure | None], folder: Path) -> dict[str, str]:
    """Write each that is not None as ``NAME.png``, and return it as an address that holds the picture itself."""
    return {
        name: address_of(write_figure(figure, folder / f'{name}.png'))
        for name, figure in figures.items()
        if figure is not None
    }


def write_page(path: str | Path, template: str, **values: Any) -> None:
    """Fill one of the templates beside this module, escaping every value."""
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    write_text(path, environment.get_template(template).generate(**values))
