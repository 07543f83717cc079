"""Slow, plain versions of the formulas, and random hierarchies to try them on."""

import itertools
import random

import torch
from hypothesis import strategies as st

from hcl_mm import Hierarchy

EDGES = [
    ('root', 'animal'), ('animal', 'dog'), ('dog', 'bulldog'), ('dog', 'poodle'), ('animal', 'cat'),
    ('root', 'vehicle'), ('vehicle', 'car'),
]  # fmt: skip
TREE = Hierarchy.from_edges(EDGES)
TREE_CSV = 'parent,child\n' + ''.join(f'{parent},{child}\n' for parent, child in EDGES)
seeds = st.integers(0, 10**6)


def random_hierarchy(seed, dag=None, most=12):
    """A forest or a DAG whose class order is shuffled."""
    rng = random.Random(seed)
    size, dag = rng.randint(2, most), rng.random() < 0.5 if dag is None else dag
    place = rng.sample(range(size), size)
    parents = [[] for _ in range(size)]
    for node in range(size):
        count = min(node, rng.choice([0, 1, 1, 2, 3] if dag else [0, 1, 1, 1]))
        parents[place[node]] = [place[parent] for parent in rng.sample(range(node), count)]
    return Hierarchy([f'n{node}' for node in range(size)], parents)


def randn(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def random_truth(seed, hierarchy, rows, share=0.2):
    marked = randn(seed + 1, rows, len(hierarchy)) > torch.distributions.Normal(0, 1).icdf(torch.tensor(1 - share))
    return descendant_max(marked.double(), hierarchy)


def ancestors(hierarchy, node):
    """The node and all that is above it."""
    return {node}.union(*(ancestors(hierarchy, parent) for parent in hierarchy.parents[node]))


def descendants(hierarchy, node):
    return {other for other in range(len(hierarchy)) if node in ancestors(hierarchy, other)}


def depth(hierarchy, node):
    return 1 + max((depth(hierarchy, parent) for parent in hierarchy.parents[node]), default=0)


def height(hierarchy, node):
    children = [other for other, parents in enumerate(hierarchy.parents) if node in parents]
    return 1 + max((height(hierarchy, child) for child in children), default=-1)


def common_height(hierarchy, first, second):
    root = max(depth(hierarchy, node) for node in range(len(hierarchy)))
    shared = ancestors(hierarchy, first) & ancestors(hierarchy, second)
    return min((height(hierarchy, node) for node in shared), default=root)


def ancestor_max(values, hierarchy):
    return torch.stack([values[:, sorted(ancestors(hierarchy, j))].amax(1) for j in range(len(hierarchy))], 1)


def descendant_max(values, hierarchy):
    return torch.stack([values[:, sorted(descendants(hierarchy, j))].amax(1) for j in range(len(hierarchy))], 1)


def algorithm_1(losses, threshold):
    order = sorted(range(len(losses)), key=losses.__getitem__)
    for k in range(1, len(order) + 1):
        if sum(losses[node] for node in order[:k]) > threshold + 1 - k:
            return set(order[: k - 1])
    return set(order)


def equation_9(losses, selected, errors):
    return max(sum(loss for loss, on in zip(losses, selected) if on), len(losses) - sum(selected) + errors)


def least_equation_9(losses, errors):
    return min(equation_9(losses, mask, errors) for mask in itertools.product([0, 1], repeat=len(losses)))


def gradient(function, values, seed=0):
    """The gradient of a random weighting of the function's result."""
    values = values.clone().requires_grad_()
    result = function(values)
    (result * randn(seed + 7, *result.shape or (1,))).sum().backward()
    return values.grad
