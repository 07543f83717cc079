"""Placing species in a taxonomy from elsewhere."""

from dataclasses import replace

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.hierarchy.hierarchy import Hierarchy


def place_species(samples: Annotations, outside: Hierarchy) -> Annotations:
    """Rename classes from ``supercategory/Genus species`` to their paths in ``outside``.

    A species that ``outside`` lacks goes under its genus. If that is missing too, or is the name of several taxa in
    the supercategory, the genus goes straight under the supercategory.

    Args:
        samples: The annotations, with their classes and taxonomy.
        outside: The taxonomy to place the species in.
    """
    if samples.taxonomy is None or samples.classes is None:
        raise HclError(f'{samples.source}: has both hierarchy= and taxonomy=. Keep one.')
    paths: dict[str, list[tuple[str, ...]]] = {}
    for node, label in enumerate(outside.labels):
        paths.setdefault(label, []).append(outside.path(node))

    def find(name: str, group: str) -> tuple[str, ...] | None:
        matches = [path for path in paths.get(name, []) if group in path or group not in paths]
        return matches[0] if len(matches) == 1 else None

    taxonomy = Taxonomy(samples.source)
    renamed = {}
    unplaced = []
    for name in samples.classes:
        species = samples.taxonomy.labels[name]
        group = name.partition('/')[0]
        genus = species.split()[0]
        path = find(species, group)
        if path is None:
            genus_path = find(genus, group)
            if genus_path is None:
                genus_path = (*(find(group, group) or (group,)), genus)
                unplaced.append(species)
            path = (*genus_path, species)
        renamed[name] = taxonomy.add_path(path)
    if unplaced:
        warn(
            f'{outside.source} has no single genus for {len(unplaced)} of {len(renamed)} species, so theirs go '
            f'straight under the supercategory: {listing(unplaced, 4)}.'
        )
    labels = [[renamed[name] for name in sample_labels] for sample_labels in samples.labels]
    return replace(samples, labels=labels, classes=tuple(renamed.values()), taxonomy=taxonomy)
