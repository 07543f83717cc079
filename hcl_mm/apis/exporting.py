"""Exporting a saved model."""

from pathlib import Path

from hcl_mm.classifier.classifier import Classifier
from hcl_mm.classifier.exporting import ExportSummary


def export(checkpoint: str | Path, out: str | Path, size: int | None = None) -> ExportSummary:
    """Write one file that predicts without hcl_mm. If it disagrees with ``predict``, nothing is written.

    Args:
        checkpoint: A saved model, or a checkpoint that was trained with hcl_mm.
        out: An .onnx or .pt2 file.
        size: The side of the input images in pixels. Needed only for an MMPretrain model whose test pipeline sets no
            size.

    Returns:
        The file's ``input`` and ``outputs``, and the largest ``difference`` from ``predict``'s probabilities.
    """
    return Classifier.load(checkpoint, 'cpu').export(out, size)
