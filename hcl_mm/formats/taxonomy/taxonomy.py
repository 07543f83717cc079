"""A taxonomy as a file gave it, before it is checked and becomes a ``Hierarchy``."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.options import Options
from hcl_mm.io import limits

REWRITE = 'Write the classes as parent,child rows, or as paths such as animal/dog.'


@dataclass(frozen=True)
class TaxonomyLayout(Options):
    """How a taxonomy is read. A column is given by its header, by its number from 1, or as ``FIRST..LAST``.

    Attributes:
        id_column: Of records, the one that the others refer to.
        parent_column: Each record's parent, or a list of them.
        children_column: Each record's children.
        name_column: Each record's name; or below ``rank_columns``, each row's own.
        rank_columns: A column a level, from the top down.
        names: A file that names the nodes' ids.
        language: Of the names in SKOS.
        relations: What also makes a parent: ``part_of`` in OBO, or ``Part`` in Open Images.
    """

    id_column: str | None = None
    parent_column: str | None = None
    children_column: str | None = None
    name_column: str | None = None
    rank_columns: Sequence[str] | None = None
    names: str | None = None
    language: str | None = None
    relations: Sequence[str] | None = None


UNSETTLED = TaxonomyLayout()


def check_node_count(count: int, source: object) -> None:
    """Refuse too many nodes. A slow parser's caller gives the least that the file can hold."""
    if count > limits.MAX_NODES:
        raise HclError(f'{source}: has over {limits.MAX_NODES:,} nodes, the limit. Prune the taxonomy.')


@dataclass
class Taxonomy:
    """Nodes in order of first mention.

    Attributes:
        source: The file, for messages.
        parents: Each node's name, with its parents' names.
        labels: A node's short name, where that differs from its name.
        ranks: The name of a node's level, such as ``family``, where the file gives one.
        aliases: What else a label may call a node, such as its id or its common name.
        reading: How the file was read, in a line.
        layout: The same as options, where the file left a choice.
    """

    source: str
    parents: dict[str, list[str]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    ranks: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    reading: str = ''
    layout: TaxonomyLayout = UNSETTLED

    def add_aliases(self, name: str, others: Iterable[str]) -> None:
        """Let a node also be called by these."""
        spellings = ('', name, self.labels.get(name), *self.aliases.get(name, ()))
        if new := [other for other in dict.fromkeys(others) if other not in spellings]:
            self.aliases[name] = self.aliases.get(name, []) + new

    def add_path(self, parts: Sequence[str], place: str = '', ranks: Sequence[str] = (), parent: str = '') -> str:
        """Add a node, known by its path, with its ancestors, and return its name.

        Args:
            parts: From the top down.
            place: Where it stands, for messages.
            ranks: The name of each part's level.
            parent: The node below which the parts start.
        """
        place = place or self.source
        if len(parts) > limits.MAX_DEPTH:
            raise HclError(f'{place}: the path is over {limits.MAX_DEPTH:,} deep, the limit. Shorten it.')
        if not all(parts):
            raise HclError(f'{place}: the path {quote("/".join(parts))} has an empty level. Fill it in or remove it.')
        name = parent
        for level, part in enumerate(parts):
            above = [name] if name else []
            name = '/'.join([*above, part])
            if self.parents.setdefault(name, above) != above:
                raise HclError(f'{place}: {quote(name)} is ambiguous, as two different paths spell it. Rename one.')
            self.labels.setdefault(name, part)
            if ranks:
                self.ranks[name] = ranks[level]
        check_node_count(len(self.parents), self.source)
        return name

    @classmethod
    def joined(cls, parts: Sequence['Taxonomy']) -> 'Taxonomy':
        """The nodes of them all, as the splits of a data set each imply some."""
        whole = cls(parts[0].source)
        for part in parts:
            for name in ('parents', 'labels', 'ranks', 'aliases'):
                getattr(whole, name).update(getattr(part, name))
        return whole

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[str, str]], source: str, reading: str = 'an edge list') -> 'Taxonomy':
        """Nodes known by their ids, from ``(parent, child)`` pairs. A sole top node is the root, and is left out.

        Args:
            edges: An empty parent or child only mentions the other.
            reading: How it was read.
        """
        taxonomy = cls(source, reading=reading)
        for parent, child in dict.fromkeys(edges):
            if parent:
                taxonomy.parents.setdefault(parent, [])
            if child:
                taxonomy.parents.setdefault(child, []).extend([parent] if parent else [])
            check_node_count(len(taxonomy.parents), source)
        tops = [name for name, parents in taxonomy.parents.items() if not parents]
        if len(tops) == 1 and len(taxonomy.parents) > 1:
            del taxonomy.parents[tops[0]]
            for parents in taxonomy.parents.values():
                if tops[0] in parents:
                    parents.remove(tops[0])
        return taxonomy
