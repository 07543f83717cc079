"""Pretrained networks by name, and the cache of their features."""
