"""Readers of the labels of images and clips."""
