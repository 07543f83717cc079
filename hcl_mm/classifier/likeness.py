"""How alike a model finds two items, and the labelled examples that are likest to an item."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.predicting import Predictor, joined
from hcl_mm.classifier.reading import Boxes, read_labelled
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.errors import HclError
from hcl_mm.formats.options import NONE
from hcl_mm.labelling.coverage import unit_features
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.classes import over_model
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.item import Item
from hcl_mm.samples.loading import Data
from hcl_mm.samples.reading import NoBoxesError

GUESSES = 3
_EXAMPLES_A_GUESS = 3
_BLOCK = 256


def final_features(features: Tensor, encoder: object) -> Tensor:
    """The network's own output, without its earlier depths."""
    return features[:, : encoder.widths[0]].clone() if isinstance(encoder, Encoder) else features


def compact_outputs(model: Model, table: SampleTable) -> Outputs:
    """Each item's own outputs, with only its final features."""
    batches = Predictor(model, cache=True).outputs(table)
    return joined([batch._replace(features=final_features(batch.features, model.encoder)) for batch in batches])


def likest_examples(
    model: Model, table: SampleTable, nodes: Sequence[Sequence[int]], data: Data, boxes: Boxes
) -> list[list[tuple[int, Item]]]:
    """For each item and each of its ``nodes``, the likest items of ``data`` that are labelled so, copies aside."""
    if not len(table):
        return []
    rows_of = defaultdict(list)
    for row, row_nodes in enumerate(nodes):
        for node in row_nodes:
            rows_of[node].append(row)
    examples = _read_examples(model, data, boxes)
    examples = examples.take(np.unique(examples.labels[:, list(rows_of)].nonzero()[0]))
    items = [*(table.items or ()), *(examples.items or ())]
    both = SampleTable.unlabelled(table.source, table.ids + examples.ids, items=items)
    batches = Predictor(model, cache=True).outputs(both)
    features = unit_features(torch.cat([final_features(batch.features, model.encoder) for batch in batches]))
    contents = torch.from_numpy(content_ids(both))
    members = examples.labels.T.tocsr()
    likest: list[list[tuple[int, Item]]] = [[] for _ in nodes]
    for node, node_rows in rows_of.items():
        candidates = len(table) + torch.from_numpy(members[[node]].indices).long()
        for rows in torch.tensor(node_rows).split(_BLOCK):
            likeness = features[rows] @ features[candidates].T
            likeness[contents[rows, None] == contents[candidates]] = -torch.inf
            best = likeness.topk(min(_EXAMPLES_A_GUESS, len(candidates)))
            for row, chosen, is_other in zip(rows.tolist(), candidates[best.indices], best.values.isfinite()):
                likest[row] += [(node, items[example]) for example in chosen[is_other].tolist()]
    return likest


def _read_examples(model: Model, data: Data, boxes: Boxes) -> SampleTable:
    """With a column for each of the model's nodes. Where they need boxes and have none, they get the detector's."""
    try:
        table, inner_labels = read_labelled(model, data, 'train', Recipe(per=NONE))
    except NoBoxesError:
        table, inner_labels = read_labelled(model, data, 'train', Recipe(per=NONE, crops=bool(boxes)), boxes)
    if table.items is None:
        raise HclError(f'{table.source}: holds feature rows, which cannot be shown. Give labelled photos.')
    table, space = over_model(table, model.space, model.rule.exclusive, inner_labels, model.recipe.hierarchy)
    table = table.over(space.hierarchy)
    names = model.space.hierarchy.names
    return SampleTable(
        table.source, table.ids, names, table.labels[:, space.hierarchy.indices(names)], items=table.items
    )
