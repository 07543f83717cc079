"""Decoding clips, and the keyframe cache."""
