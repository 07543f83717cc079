"""Heads that are fitted on feature tensors in memory, and choosing among them."""
