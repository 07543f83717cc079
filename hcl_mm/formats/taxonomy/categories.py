"""The category records of COCO and iNaturalist files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from hcl_mm.errors import listing, warn
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy

RANKS = ('kingdom', 'phylum', 'class', 'order', 'family', 'genus')


def category_taxonomy(categories: Sequence[Mapping[str, Any]], source: str) -> tuple[Taxonomy, list[str]]:
    """The taxonomy that the records spell, and each record's node.

    The path is the biological ranks where a record has them, and else its ``supercategory``. A rank of ``NA`` is
    unknown and skipped, so that it does not make relatives of unrelated species.

    Args:
        categories: The records.
        source: Their file, for messages.
    """
    taxonomy = Taxonomy(source, reading='categories under their supercategories or ranks')
    nodes = []
    for category in categories:
        keys = RANKS if RANKS[0] in category else ('supercategory',)
        above = {key: str(category[key]).strip() for key in keys if category.get(key) not in (None, '', 'NA')}
        ranks = [*above, 'species' if keys is RANKS else 'category']
        nodes.append(taxonomy.add_path([*above.values(), str(category['name']).strip()], ranks=ranks))
    if repeated := [node for node, count in Counter(nodes).items() if count > 1]:
        warn(f'{source}: the categories {listing(repeated)} repeat under several ids, and each is read as one class.')
    return taxonomy, nodes
