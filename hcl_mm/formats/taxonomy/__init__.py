"""Readers of taxonomies."""
