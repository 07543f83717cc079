"""Labelled data in memory: reading it, finding its scenes, and holding parts of it out."""

from hcl_mm.samples.item import Item
from hcl_mm.samples.table import SampleTable

__all__ = ['Item', 'SampleTable']
