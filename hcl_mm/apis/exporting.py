"""Exporting a saved model."""

from pathlib import Path

from hcl_mm.classifier.classifier import Classifier
from hcl_mm.classifier.exporting import ExportSummary


def export(checkpoint: str | Path, out: str | Path, size: int | None = None) -> ExportSummary:
    """Write one file that predicts without hcl_mm, if it agrees with ``predict``.

    Args:
        checkpoint: A saved model, or a checkpoint that was trained with hcl_mm.
        out: An .onnx or .pt2 file.
        size: The images' side, where the test pipeline fixes none.

    Returns:
        The file's ``input`` and ``outputs``, and the largest ``difference`` of a probability.
    """
    return Classifier.load(checkpoint, 'cpu').export(out, size)
