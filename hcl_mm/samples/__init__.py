"""Labelled data in memory: reading it, finding its scenes, and holding parts of it out."""

from hcl_mm.samples.samples import Samples

__all__ = ['Samples']
