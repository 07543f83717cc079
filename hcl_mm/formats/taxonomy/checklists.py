"""Lists of species that a named source publishes, each known by the columns that identify it."""

import re
from dataclasses import dataclass, replace

from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.ranks import from_levels
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout
from hcl_mm.io.tables import Table, header_key

_CLASS_TO_SPECIES = ('class', 'order', 'family', 'genus', 'species')


@dataclass(frozen=True)
class Checklist:
    """A source's table. Its headers are as :func:`header_key` gives them.

    Attributes:
        source: Its name, for people.
        signature: The header that identifies it beside the levels.
        levels: Their headers, from the top down.
        ranks: What those are called here.
    """

    source: str
    signature: str
    levels: tuple[str, ...]
    ranks: tuple[str, ...] = ('order', 'family', 'species')


CHECKLISTS = (
    Checklist('eBird', 'speciescode', ('order1', 'family', 'sciname')),
    Checklist('eBird', 'speciescode', ('order', 'family', 'sciname')),
    Checklist('eBird', 'speciescode', ('order', 'family', 'scientificname')),
    Checklist('eBird', 'speciescode', ('order', 'familysciname', 'scientificname')),
    Checklist('Wildlife Insights', 'uniqueidentifier', _CLASS_TO_SPECIES, _CLASS_TO_SPECIES),
    Checklist('Wildlife Insights', 'commonnameenglish', _CLASS_TO_SPECIES, _CLASS_TO_SPECIES),
)


def from_checklist(table: Table) -> Taxonomy | None:
    """The taxonomy, if a table has the signature of one of :data:`CHECKLISTS`. A blank rank is skipped.

    Args:
        table: With a header.
    """
    keys = list(map(header_key, table.header))
    checklist = next((known for known in CHECKLISTS if {known.signature, *known.levels} <= set(keys)), None)
    if checklist is None:
        return None
    columns = list(map(keys.index, checklist.levels))
    ranks = dict(zip(columns, checklist.ranks))
    ranked = replace(table, header=tuple(ranks.get(column, header) for column, header in enumerate(table.header)))
    taxonomy = from_levels(ranked, columns, TaxonomyLayout(name_column=NONE), fills_down=False)
    reading = f'the taxonomy of {checklist.source}, by {", ".join(map(table.name_of, columns))}'
    return replace(taxonomy, reading=reading, layout=TaxonomyLayout())


def from_rank_lines(table: Table) -> Taxonomy | None:
    """The taxonomy, if each row is ``id;class;order;family;genus;species;common name``, as SpeciesNet's labels are.

    Args:
        table: Without a header.
    """
    if len(table.columns) != 7 or not all(re.fullmatch(r'\S*\d\S*', cell) for cell in table.columns[0]):
        return None
    if table.delimiter != ';' and not (all(table.columns[-1]) and '' in table.columns[-2]):
        return None
    whole_lines = list(map(';'.join, zip(*table.columns)))  # a model's label may be that
    table = replace(table, header=('id', *_CLASS_TO_SPECIES, 'common name')).with_column('line id', whole_lines)
    taxonomy = from_levels(table, list(range(1, 6)), TaxonomyLayout(), fills_down=False)
    return replace(taxonomy, layout=TaxonomyLayout())
