"""Running an 8-bit network on the CPU."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.device import has_vnni
from hcl_mm.encoders.int8_network import GraphWriter, IntegerNetwork, Network, apply_in_torch
from hcl_mm.encoders.int8_runtimes import OnnxRuntime, OpenVino
from hcl_mm.errors import HclError

_LAYOUT = 'layout_'
_TOKENS_A_RUN = 300  # enough to pay for fetching the weights, and few enough to stay in a core's cache
_LEAST_COSINE = 0.98  # with the example's features where it was made; processors differ by a few thousandths


class Int8Tower(nn.Module):
    """A tower of 8-bit layers. It is empty until ``load_state_dict`` gives it the tensors that ``quantise`` made.

    The least change in a sum can round an activation the other way, and later layers multiply such changes. So every
    run has one shape, and an image's features are the same bits in any batch.

    Args:
        digest: Of the tensors that it is to take.
    """

    def __init__(self, digest: str) -> None:
        super().__init__()
        self.digest = digest
        self.layout: dict[str, Any] = {}

    @property
    def cut(self) -> int:
        """The number of blocks in the first half."""
        return self.layout['cut']

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one image."""
        return tuple(self.get_buffer('example').shape)

    @property
    def token_shape(self) -> tuple[int, ...]:
        """An image's tokens, and their width."""
        return tuple(self.get_buffer('positions').shape[-2:])

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """``(N, 3, H, W)`` values from 0 to 255 to the ``(N, width)`` parts of their features, deepest first."""
        return self.with_tokens(pixels)[0]

    def with_tokens(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """The same, and the ``(N, tokens, width)`` output of the first half."""
        features, tokens = self._run(self._runtime, pixels)
        return list(features.to(pixels.device).split(self.layout['widths'], 1)), tokens

    def in_torch(self, pixels: Tensor) -> Tensor:
        """The joined parts by PyTorch's own operators."""
        return Network(dict(self.named_buffers()), self.layout, apply_in_torch)(pixels)[0]

    def write(self, writer: GraphWriter, pixels: str, form: type[Network] = IntegerNetwork) -> tuple[str, str]:
        """Add it to an ONNX graph, and return the names of the joined parts and of the tokens."""
        return form(dict(self.named_buffers()), self.layout, writer)(pixels)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != '_runtime'}

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        tensors = {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
        if digest_of(tensors) != self.digest:
            raise RuntimeError('These are not the tensors of this 8-bit network.')
        for name, value in tensors.items():
            self.register_buffer(name, value)
        self.layout = layout_of(tensors)

    @property
    def _run_shape(self) -> list[int]:
        return [max(1, _TOKENS_A_RUN // self.token_shape[0]), *self.input_shape]

    def _onnx_content(self, form: type[Network]) -> bytes:
        writer = GraphWriter()
        outputs = self.write(writer, 'pixels', form)
        return writer.model('pixels', self._run_shape, list(outputs))

    @cached_property
    def _runtime(self) -> OnnxRuntime | OpenVino:
        kind, form = (OpenVino, Network) if has_vnni() else (OnnxRuntime, IntegerNetwork)
        runtime = kind(f'{self.digest} {self._run_shape}', lambda: self._onnx_content(form))
        features, _ = self._run(runtime, self.get_buffer('example')[None].float())
        if not F.cosine_similarity(features[0], self.get_buffer('example_features').cpu(), 0) >= _LEAST_COSINE:
            raise HclError(
                f'{runtime.package} computes the 8-bit network wrongly on this processor. Upgrade it with '
                f'pip install -U {runtime.package}, or fit with --no-int8.'
            )
        return runtime

    def _run(self, runtime: OnnxRuntime | OpenVino, pixels: Tensor) -> tuple[Tensor, Tensor]:
        count = len(pixels)
        padded = np.zeros((-(-count // self._run_shape[0]), *self._run_shape), np.float32)
        padded.reshape(-1, *padded.shape[2:])[:count] = pixels.numpy(force=True)
        features, tokens = (torch.from_numpy(np.concatenate(parts)) for parts in zip(*runtime.outputs(padded)))
        return features[:count], tokens[:count]


def layout_of(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """The numbers that give a network's shape."""
    return {name.removeprefix(_LAYOUT): value.tolist() for name, value in tensors.items() if name.startswith(_LAYOUT)}


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    """What tells a network's tensors from all others."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy(force=True).tobytes())
    return digest.hexdigest()
