"""A model seen through other classes than its own, so that it can be scored on labels that have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.samples.trees import grown, new_names_of, pruned


class Regrouped(Model):
    """Each class of ``model`` goes into the class of ``space`` that ``successors`` names. It cannot be saved.

    Merged classes add up their probabilities, and merged tags take the largest. A class that none goes into is never
    answered.
    """

    def __init__(self, model: Model, space: LabelSpace, successors: Sequence[int]) -> None:
        vars(self).update(vars(model))
        self._model = model
        self._successors = torch.tensor(successors, dtype=torch.long)
        old_nodes = {name: node for node, name in enumerate(model.space.hierarchy.names)}
        origins = {node: old_nodes[name] for node, name in enumerate(space.hierarchy.names) if name in old_nodes}
        origins |= {new: old for old, new in enumerate(successors)}
        nodes = [origins.get(node) for node in range(len(space.hierarchy))]
        rule = model.rule.to_dict()
        if thresholds := rule['thresholds']:
            rule['thresholds'] = [0.5 if node is None else thresholds[node] for node in nodes]
        if allowed := rule['allowed']:
            rule['allowed'] = [node is not None and allowed[node] for node in nodes]
        counts = model.stored.counts and tuple(np.bincount(successors, model.stored.counts, len(space.classes)))
        self.stored = replace(model.stored, classes=space.classes, hierarchy=space.hierarchy, counts=counts, rule=rule)
        self.rule = self.stored.decision_rule()

    @property
    def encoder(self) -> Any:
        return self._model.encoder

    def on_features(self, features: Tensor) -> Outputs:
        outputs = self._model.on_features(features)
        columns = self._successors.to(outputs.probs.device).expand_as(outputs.probs)
        probs = outputs.probs.new_zeros(len(columns), len(self.space.classes))
        probs.scatter_reduce_(1, columns, outputs.probs, 'sum' if self.rule.exclusive else 'amax')
        return outputs._replace(probs=probs)


def fresh_renames(model: Model, renames: Mapping[str, str]) -> dict[str, str]:
    """Those that a model's classes have not been through yet."""
    return {old: new for old, new in renames.items() if model.recipe.rename.get(old) != new}


def renamed_model(model: Model, renames: Mapping[str, str]) -> Model:
    """With its classes renamed and merged, if any of the renames is new to it."""
    space = model.space
    old_names = space.hierarchy.names[: len(space.classes)]
    new_names = new_names_of(old_names, fresh_renames(model, renames), space.hierarchy)
    if not new_names:
        return model
    tree = grown(space.hierarchy, [name for name in new_names.values() if not space.hierarchy.has(name)])
    names = [tree.names[tree.index(new_names.get(name, name))] for name in old_names]
    if space.activation == 'softmax':
        space = LabelSpace.fit(tree, list(dict.fromkeys(names)), 'softmax')
    else:
        tree = pruned(tree, names)
        space = LabelSpace(tree, tree.names, 'sigmoid')
    regrouped = Regrouped(model, space, space.hierarchy.indices(names))
    regrouped.stored = replace(regrouped.stored, recipe=replace(model.recipe, hierarchy=None))
    return regrouped
