"""The two runtimes of an 8-bit network. OpenVINO is fast with VNNI, and without it is no faster than float32.

Each takes a ``digest`` that names the network, and a function that gives its ONNX file. Preparing a network takes up to
some seconds, so the last few stay in the user's cache folder.
"""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch

from hcl_mm import __version__
from hcl_mm.errors import HclError
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.runtimes import import_openvino, onnx_session

_MOST_STREAMS = 8
_KEPT_FILES = 6


class OnnxRuntime:
    """Each batch runs on one thread, so its outputs do not depend on the number of threads."""

    package = 'onnxruntime'

    def __init__(self, digest: str, onnx_content: Callable[[], bytes]) -> None:
        self._session = onnx_session(_cached([digest, self.package], onnx_content), threads=1)

    def outputs(self, batches: np.ndarray) -> Iterator[Sequence[np.ndarray]]:
        """Those of each batch in turn."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            yield from pool.map(lambda batch: self._session.run(None, {'pixels': batch}), batches)


class OpenVino:
    """It has a request for each stream. An ``AsyncInferQueue`` would call Python from threads that may outlive it."""

    package = 'openvino'

    def __init__(self, digest: str, onnx_content: Callable[[], bytes]) -> None:
        compiled = _compiled_network(digest, onnx_content)
        streams = compiled.get_property('OPTIMAL_NUMBER_OF_INFER_REQUESTS')
        self._requests = [compiled.create_infer_request() for _ in range(streams)]

    def outputs(self, batches: np.ndarray) -> Iterator[Sequence[np.ndarray]]:
        """Those of each batch in turn."""
        for first in range(0, len(batches), len(self._requests)):
            started = list(zip(batches[first:], self._requests))
            for batch, request in started:
                request.start_async(batch)
            for _, request in started:
                request.wait()
                yield [tensor.data.copy() for tensor in request.output_tensors]


def _compiled_network(digest: str, onnx_content: Callable[[], bytes]) -> Any:
    """For this CPU and PyTorch's number of threads."""
    openvino = import_openvino()
    core = _core()
    threads = torch.get_num_threads()
    settings = {
        'INFERENCE_PRECISION_HINT': 'f32',  # or the layers between would use bfloat16 on some processors
        'INFERENCE_NUM_THREADS': threads,
        'NUM_STREAMS': min(threads, _MOST_STREAMS),
        'ENABLE_CPU_PINNING': False,  # other programs, and the threads that decode, share the cores
    }
    processor = [core.get_property('CPU', name) for name in ('FULL_DEVICE_NAME', 'OPTIMIZATION_CAPABILITIES')]

    def compile_network() -> bytes:
        content = io.BytesIO()
        core.compile_model(core.read_model(onnx_content()), 'CPU', settings).export_model(content)
        return content.getvalue()

    content = _cached([digest, openvino.__version__, processor, settings], compile_network)
    return core.import_model(io.BytesIO(content), 'CPU', settings)


def _cached(identity: list[Any], make: Callable[[], bytes]) -> bytes:
    name = hashlib.sha256(ascii([__version__, *identity]).encode()).hexdigest()[:24]
    file = platformdirs.user_cache_path('hcl_mm') / 'networks' / name
    with suppress(OSError):
        return _read(file)
    content = make()
    with suppress(OSError, HclError):  # it is only a saving
        _write(file, content)
    return content


@cache
def _core() -> Any:
    """One for the whole process.

    Each core installs a stack for signals, and puts the earlier one back when it is dropped. With two cores, that may
    be freed memory, and the next signal then kills the process.
    """
    return import_openvino().Core()


def _read(file: Path) -> bytes:
    """A file starts with its checksum, as a runtime would not notice damage."""
    with open(file, 'rb') as stream:
        checksum, content = stream.read(32), stream.read()
    if hashlib.sha256(content).digest() != checksum:
        raise OSError(f'{file} is damaged')
    with suppress(OSError):
        file.touch()
    return content


def _write(file: Path, content: bytes) -> None:
    with atomic_path(file) as partial:
        partial.write_bytes(hashlib.sha256(content).digest() + content)
    for old in sorted(file.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT_FILES]:
        old.unlink()
