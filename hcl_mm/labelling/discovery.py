"""Grouping unfamiliar photos by likeness, so that a new class has to be named only once."""

import numpy as np
import torch
from torch import Tensor

LEAST_PHOTOS = 5


def find_clusters(features: Tensor) -> list[Tensor]:
    """The rows of each dense cluster, from its most typical photo outward; the largest cluster first.

    Photos that are like no others, as most false alarms are, are in none.

    Args:
        features: ``(N, D)`` of length 1, for a few thousand photos at most.
    """
    from sklearn.cluster import HDBSCAN

    if len(features) < LEAST_PHOTOS:
        return []
    search = HDBSCAN(LEAST_PHOTOS, min_samples=3, algorithm='brute', copy=True)
    labels = search.fit_predict(features.numpy(force=True))
    if labels.max() < 0:  # they may all be of one kind
        labels = search.set_params(allow_single_cluster=True).fit_predict(features.numpy(force=True))
    clusters = []
    for label in range(labels.max() + 1):
        rows = torch.from_numpy(np.flatnonzero(labels == label))
        clusters.append(rows[(features[rows] @ features[rows].mean(0)).argsort(descending=True)])
    return sorted(clusters, key=len, reverse=True)
