"""Class hierarchies."""

from hcl_mm.hierarchy.hierarchy import Hierarchy, HierarchyLike, as_hierarchy
from hcl_mm.hierarchy.space import LabelSpace

__all__ = ['Hierarchy', 'HierarchyLike', 'LabelSpace', 'as_hierarchy']
