"""Readers that return plain data, and writers that never leave half a file."""
