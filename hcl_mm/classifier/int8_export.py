"""The 8-bit networks inside an export.

Another runtime rounds an 8-bit network's sums otherwise than ``predict``'s, which moves the features a little. So an
export is checked in two steps: that runtime's features are near ``predict``'s, and given them, the file agrees exactly.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.int8_network import GraphWriter
from hcl_mm.encoders.int8_tower import Int8Tower
from hcl_mm.errors import HclError

_DOMAIN = 'hcl_mm'
_LEAST_COSINE = 0.98
Session = Callable[[Any], Any]  # opens an ONNX file or its content in ONNX Runtime


class _ExportedTower(nn.Module):
    """Computes as the exported file will. For ONNX it is traced as one node, which :func:`fill_in` replaces."""

    def __init__(self, tower: Int8Tower, number: int, open_session: Session | None) -> None:
        super().__init__()
        self.number = number
        self.layout = tower.layout
        self.session = None
        if open_session is None:
            self.tower = tower
        else:
            vars(self)['tower'] = tower  # not a submodule, or the exporter would write its tensors a second time
            writer = GraphWriter()
            features, _ = tower.write(writer, 'pixels')
            self.session = open_session(writer.model('pixels', ['batch', *tower.input_shape], [features]))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        widths = self.layout['widths']
        if self.session is None:
            features = self.tower.in_torch(pixels)
        elif torch.compiler.is_exporting():
            shape = (pixels.shape[0], sum(widths))
            name = f'{_DOMAIN}::Int8Tower'
            features = torch.onnx.ops.symbolic(
                name, [pixels], {'number': self.number}, dtype=torch.float32, shape=shape, version=1
            )
        else:
            features = torch.from_numpy(self.session.run(None, {'pixels': pixels.contiguous().numpy()})[0])
        if not torch.compiler.is_exporting():
            cosine = float(F.cosine_similarity(features, torch.cat(self.tower(pixels), 1)).mean())
            if not cosine >= _LEAST_COSINE:
                raise HclError(f'The exported 8-bit network is wrong here (cosine {cosine:.2f}). Fit with --no-int8.')
        return list(features.split(widths, 1))


@contextmanager
def towers_as_exported(reader: nn.Module | None, open_session: Session | None) -> Iterator[list[Int8Tower]]:
    """Within it, a model's 8-bit networks run in ONNX Runtime, or else in PyTorch. It gives their towers."""
    modules = [] if reader is None else reader.modules()
    encoders = [module for module in modules if isinstance(module, Encoder) and module.is_int8]
    towers = [encoder.tower for encoder in encoders]
    try:
        for number, encoder in enumerate(encoders):
            encoder.tower = _ExportedTower(encoder.tower, number, open_session)
        yield towers
    finally:
        for encoder, tower in zip(encoders, towers):
            encoder.tower = tower


def fill_in(model: Any, towers: list[Int8Tower]) -> None:
    """Put each tower's operators in the place of its node in an ONNX ``ModelProto``."""
    writer = GraphWriter()
    for node in model.graph.node:
        if node.domain == _DOMAIN:
            features, _ = towers[node.attribute[0].i].write(writer, node.input[0])
            writer('Identity', features, output=node.output[0])
        else:
            writer.nodes.append(node)
    opsets = [opset for opset in model.opset_import if opset.domain != _DOMAIN]
    for field, values in ((model.graph.node, writer.nodes), (model.opset_import, opsets)):
        del field[:]
        field.extend(values)
    model.graph.initializer.extend(writer.constants)
