"""The category records of COCO and iNaturalist files."""

from collections.abc import Mapping, Sequence
from typing import Any

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy

RANKS = ('kingdom', 'phylum', 'class', 'order', 'family', 'genus')


def category_taxonomy(categories: Sequence[Mapping[str, Any]], source: str) -> tuple[Taxonomy, list[str]]:
    """The taxonomy that the records spell, and each record's node.

    The path is the biological ranks where a record has them, and else its ``supercategory``. A rank of ``NA`` is
    unknown and skipped, so that it does not make relatives of unrelated species.
    """
    taxonomy = Taxonomy(source, reading='categories under their supercategories or ranks')
    nodes: dict[str, Any] = {}
    for category in categories:
        keys = RANKS if RANKS[0] in category else ('supercategory',)
        above = {key: str(category[key]).strip() for key in keys if category.get(key) not in (None, '', 'NA')}
        ranks = [*above, 'species' if keys is RANKS else 'category']
        node = taxonomy.add_path([*above.values(), str(category['name']).strip()], ranks=ranks)
        if node in nodes:
            raise HclError(
                f'{source}: categories {nodes[node]} and {category["id"]} are both {quote(node)}. Rename one.'
            )
        nodes[node] = category['id']
    return taxonomy, list(nodes)
