"""CVAT for images 1.1."""

from pathlib import Path
from xml.etree import ElementTree

from hcl_mm.errors import HclError
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.options import NONE
from hcl_mm.io.tables import Table, table_of_records
from hcl_mm.io.text import read_text


def read_images(path: Path) -> tuple[Table, Layout]:
    """A row an image. Its labels are its tags; in a file without any tag, they are those of its shapes.

    Args:
        path: The export's ``annotations.xml``.
    """
    text = read_text(path, long_lines=True)
    if '<!ENTITY' in text:
        raise HclError(f'{path}: declares XML entities, which CVAT does not write. Export it again.')
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise HclError(f'{path}: is not valid XML ({error}). Export it again.') from None
    images = root.findall('image')
    if root.tag != 'annotations' or not images:
        raise HclError(f'{path}: of XML, only "CVAT for images" is read. Export it as that, as COCO JSON or as CSV.')
    records = []
    for image in images:
        labelled = [element for element in image if 'label' in element.attrib]
        tags = [element.attrib['label'] for element in labelled if element.tag == 'tag']
        shapes = [element.attrib['label'] for element in labelled if element.tag != 'tag']
        records.append(image.attrib | {'name': image.get('name', ''), 'tags': tags, 'shapes': shapes})
    column = 'tags' if any(record['tags'] for record in records) else 'shapes'
    layout = Layout(file_column='name', label_columns=[column], separator='list', path_separator=NONE)
    return table_of_records(records, path).with_header(row=0), layout
