"""Linear layers by oneDNN. PyTorch gives float32 products to MKL, which does not use AVX-512 on AMD's processors."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


def fast_linear_layers(inputs: Tensor) -> AbstractContextManager:
    """A context for a pass over these inputs. It changes nothing on a GPU, in training or in an export."""
    is_inference = not (torch.is_grad_enabled() or torch.is_autocast_enabled('cpu') or torch.compiler.is_compiling())
    uses_mkl = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    has_avx512 = inputs.device.type == 'cpu' and torch.backends.cpu.get_cpu_capability() == 'AVX512'  # else MKL wins
    return _OneDnnLinear() if is_inference and uses_mkl and has_avx512 else nullcontext()


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if function is F.linear and not kwargs and args[0].dtype == torch.float32 and args[0].numel():
            return F.linear(args[0].to_mkldnn(), *args[1:]).to_dense()
        return function(*args, **(kwargs or {}))
