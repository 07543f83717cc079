"""Tables that labelling and monitoring tools export, each known by the columns that identify it."""

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.headers import RANKS
from hcl_mm.formats.options import NONE
from hcl_mm.formats.tools.camtrap_dp import observations_of, read_camtrap_dp
from hcl_mm.formats.tools.label_studio import read_flat_export
from hcl_mm.io.tables import Table, header_key

__all__ = ['observations_of', 'read_export']


def read_export(table: Table, needs_labels: bool, crops: bool) -> Opened | None:
    """If a tool wrote a table: the rows that count, with any derived column."""
    keys = set(map(header_key, table.header))
    if keys >= {'input', 'label', 'reason'}:
        return _read_ours(table)
    if keys >= {'observationid', 'deploymentid', 'mediaid', 'observationtype'}:
        return read_camtrap_dp(table, needs_labels, crops)
    if 'objectid' in keys and keys & {'objectannotationhierarchy', 'objectannotationcategory'}:
        return _read_ecotaxa(table)
    if keys >= {'id', 'scientificname'} and keys & {'imageurl', 'iconictaxonname', 'qualitygrade'}:
        return _read_inaturalist(table)
    if keys >= {'annotationid', 'annotator', 'leadtime'}:
        return read_flat_export(table, needs_labels, crops)
    return None


def _read_ours(table: Table) -> Opened:
    """Guesses and suggestions are no labels."""
    return Opened(
        table, Layout(file_column='input', label_columns=['label'], separator='|', path_separator='/'), 'hcl-mm'
    )


def _read_ecotaxa(table: Table) -> Opened:
    """A predicted or dubious annotation is no label. An object's further images are no further samples."""
    image_ranks = dict(zip(reversed(table.cells('objectid')), reversed(table.cells('imgrank'))))
    rows = zip(table.cells('objectid'), table.cells('imgrank'))
    is_first = [rank == image_ranks[name] for name, rank in rows]
    unused = [
        (file, "is an object's further image") for file, first in zip(table.cells('imgfilename'), is_first) if not first
    ]
    table = table.where([first and name != '[t]' for name, first in zip(table.cells('objectid'), is_first)])  # a type
    column = table.column(['objectannotationhierarchy', 'objectannotationcategory']) or 0
    statuses = [status.casefold() for status in table.cells('objectannotationstatus')]
    if strangers := set(statuses) - {'validated', 'predicted', 'dubious', 'unclassified', 'discarded', ''}:
        raise HclError(f'{table.path}: EcoTaxa has no status {listing(strangers)}. Write validated, or predicted.')
    accepted = 'validated' if any(statuses) else ''
    labels = [label if status == accepted else '' for label, status in zip(table.columns[column], statuses)]
    header = f'validated {table.header[column]}'
    files = 'img_file_name' if any(table.cells('imgfilename')) else 'object_id'
    layout = Layout(file_column=files, label_columns=[header], separator=NONE, path_separator='>', group='sample_id')
    return Opened(table.with_column(header, labels), layout, 'EcoTaxa', unused=unused)


def _read_inaturalist(table: Table) -> Opened:
    """The label is the scientific name, below whichever ranks were exported."""
    ranks = [table.cells(f'taxon{rank}name') for rank in RANKS]
    ranks = [cells for cells in ranks if any(cells)]
    if not ranks:
        return Opened(
            table, Layout(label_columns=['scientific_name'], separator=NONE, path_separator=NONE), 'iNaturalist'
        )
    lineages = [' > '.join(dict.fromkeys(filter(None, names))) for names in zip(*ranks, table.cells('scientificname'))]
    header = 'ranks and scientific_name'
    layout = Layout(label_columns=[header], separator=NONE, path_separator=' > ')
    return Opened(table.with_column(header, lineages), layout, 'iNaturalist')
