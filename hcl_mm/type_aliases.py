"""Names for the dictionaries whose keys are open. A record with fixed keys has a ``TypedDict`` beside its code."""

from collections.abc import Mapping
from typing import Any

# An MMEngine config, or a part of one, as plain data.
ConfigData = dict[str, Any]

# A config or a part of one that is only read, so any mapping will do.
ConfigLike = Mapping[str, Any]

# Changes to a config by dotted key, as --cfg-options gives them.
Overrides = dict[str, Any]

# How to read label files and taxonomies: the fields of Layout and TaxonomyLayout, and the encoding.
ReadingOptions = Mapping[str, Any]

# Keyword arguments that are passed on to a function or a class.
Keywords = dict[str, Any]

# A JSON or YAML object whose layout is free, or is another program's.
JsonObject = dict[str, Any]

# A checkpoint file's content. Our part of it is hcl_mm.checkpoint.StoredModel.
Checkpoint = dict[str, Any]

# A module's weights and buffers by name. Its extra state need not be a tensor.
StateDict = dict[str, Any]

# What an MMEngine loop reports by name: numbers, lists, tensors or other objects.
RawMetrics = Mapping[str, Any]

# One sample, as an MMEngine data set lists it and as its pipeline passes it on.
DataInfo = dict[str, Any]

# What an MMEngine data set says of itself, such as its classes.
MetaInfo = dict[str, Any]
