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

from hcl_mm.io.atomic import atomic_path, write_text


def new_figure(panels: int, columns: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    """A figure and its panels.

    Args:
        panels: The number of panels.
        columns: The most panels in a row.
        width: Of a panel, in inches.
        height: Of a panel, in inches.
    """
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure = Figure((width * columns, height * rows), layout='constrained')
    axes = [figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)]
    for axis in axes:
        axis.spines[['top', 'right']].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def as_png(figure: Figure) -> bytes:
    """A figure as the bytes of a PNG file.

    Args:
        figure: The figure.
    """
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a class may be called $5 or $10
    out = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing')
        figure.savefig(out, format='png', dpi=110)
    return out.getvalue()


def address_of(picture: bytes, kind: str = 'png') -> str:
    """An address that holds the picture itself.

    Args:
        picture: The bytes of an image file.
        kind: Its format, as in a MIME type.
    """
    return f'data:image/{kind};base64,{base64.b64encode(picture).decode()}'


def write_figure(figure: Figure, path: str | Path) -> bytes:
    """Write a PNG file, and return its bytes.

    Args:
        figure: The figure.
        path: The file to write.
    """
    picture = as_png(figure)
    with atomic_path(path) as partial:
        partial.write_bytes(picture)
    return picture


def write_figures(figures: Mapping[str, Figure | None], folder: Path) -> dict[str, str]:
    """Write each as ``NAME.png``, and return it as an address that holds the picture itself.

    Args:
        figures: The figures by name. One that is None is skipped.
        folder: Where to write them.
    """
    return {
        name: address_of(write_figure(figure, folder / f'{name}.png'))
        for name, figure in figures.items()
        if figure is not None
    }


def write_page(path: str | Path, template: str, **values: Any) -> None:
    """Fill one of the templates beside this module, escaping every value.

    Args:
        path: The file to write.
        template: The template's file name.
        **values: The template's variables.
    """
    loader = jinja2.FileSystemLoader(Path(__file__).with_name('templates'))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    write_text(path, environment.get_template(template).render(**values))
