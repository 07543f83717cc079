"""Tables that a tool writes, each known by the columns that identify it."""

from collections.abc import Callable
from dataclasses import dataclass

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.levels import RANKS
from hcl_mm.formats.options import NONE
from hcl_mm.formats.tools import camtrap_dp, label_studio
from hcl_mm.io.tables import Table, header_key


@dataclass(frozen=True)
class Export:
    """A tool's table.

    Attributes:
        tool: Its name, for people.
        signature: The headers that identify it, as :func:`header_key` gives them.
        read: Gives the rows that count, with any column that it derives, and their layout. Flags overrule that.
    """

    tool: str
    signature: tuple[str, ...]
    read: Callable[[Table], tuple[Table, Layout]]


def _read_ours(table: Table) -> tuple[Table, Layout]:
    """Guesses and suggestions are no labels."""
    return table, Layout(file_column='input', label_columns=['label'], separator='|', path_separator='/')


def _read_ecotaxa(table: Table) -> tuple[Table, Layout]:
    """A predicted or dubious annotation is no label. An object's further images are no further samples."""
    image_ranks = dict(zip(reversed(table.cells('objectid')), reversed(table.cells('imgrank'))))
    rows = zip(table.cells('objectid'), table.cells('imgrank'))
    table = table.where([name != '[t]' and rank == image_ranks[name] for name, rank in rows])  # [t] is a column's type
    column = table.column(['objectannotationhierarchy', 'objectannotationcategory']) or 0
    statuses = [status.casefold() for status in table.cells('objectannotationstatus')]
    if strangers := set(statuses) - {'validated', 'predicted', 'dubious', 'unclassified', 'discarded', ''}:
        raise HclError(f'{table.path}: EcoTaxa has no status {listing(strangers)}. Write validated, or predicted.')
    accepted = 'validated' if any(statuses) else ''
    labels = [label if status == accepted else '' for label, status in zip(table.columns[column], statuses)]
    header = f'validated {table.header[column]}'
    files = 'img_file_name' if any(table.cells('imgfilename')) else 'object_id'
    layout = Layout(file_column=files, label_columns=[header], separator=NONE, path_separator='>', group='sample_id')
    return table.with_column(header, labels), layout


def _read_inaturalist(table: Table) -> tuple[Table, Layout]:
    """The label is the scientific name, below whichever ranks were exported."""
    ranks = [table.cells(f'taxon{rank}name') for rank in RANKS]
    ranks = [cells for cells in ranks if any(cells)]
    if not ranks:
        return table, Layout(label_columns=['scientific_name'], separator=NONE, path_separator=NONE)
    lineages = [' > '.join(dict.fromkeys(filter(None, names))) for names in zip(*ranks, table.cells('scientificname'))]
    header = 'ranks and scientific_name'
    return table.with_column(header, lineages), Layout(label_columns=[header], separator=NONE, path_separator=' > ')


EXPORTS = (
    Export('hcl-mm', ('input', 'label', 'reason'), _read_ours),
    Export('Camtrap DP', ('observationid', 'deploymentid', 'mediaid', 'observationtype'), camtrap_dp.read),
    Export('EcoTaxa', ('objectid', 'objectannotationhierarchy'), _read_ecotaxa),
    Export('EcoTaxa', ('objectid', 'objectannotationcategory'), _read_ecotaxa),
    Export('iNaturalist', ('id', 'scientificname', 'imageurl'), _read_inaturalist),
    Export('iNaturalist', ('id', 'scientificname', 'iconictaxonname'), _read_inaturalist),
    Export('iNaturalist', ('id', 'scientificname', 'qualitygrade'), _read_inaturalist),
    Export('Label Studio', ('annotationid', 'annotator', 'leadtime'), label_studio.read_table),
)


def match_export(table: Table) -> Export | None:
    """The format whose signature a table has.

    Args:
        table: With a header.
    """
    keys = set(map(header_key, table.header))
    return next((export for export in EXPORTS if keys.issuperset(export.signature)), None)
