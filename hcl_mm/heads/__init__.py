"""Heads that are solved in memory on features, and the search among them."""

# Importing a kind of head registers it.
from hcl_mm.heads import blend, exemplars, forest, gaussian, kernel, network, regression, self_training

__all__ = ['blend', 'exemplars', 'forest', 'gaussian', 'kernel', 'network', 'regression', 'self_training']
