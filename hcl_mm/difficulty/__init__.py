"""Class difficulty: the factors, the weights, and predicting per-class performance."""
