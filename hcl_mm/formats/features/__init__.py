"""Readers of feature rows."""
