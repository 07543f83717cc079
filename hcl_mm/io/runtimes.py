"""Importing the runtimes of other makers so that they send no usage data. Both would by default."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, cast

_CONVERTER = 'openvino.tools.ovc'


def import_openvino() -> Any:
    """OpenVINO without its model converter, which is the part that reports each import."""
    if 'openvino' in sys.modules:
        return sys.modules['openvino']
    sys.modules[_CONVERTER] = cast(Any, None)  # importing it now fails, which OpenVINO allows for
    try:
        openvino: Any = import_module('openvino')
    finally:
        del sys.modules[_CONVERTER]
    openvino.convert_model = _convert_model  # for a program that goes on to use OpenVINO itself
    return openvino


def import_onnxruntime() -> Any:
    """ONNX Runtime with its telemetry off."""
    os.environ['ORT_DISABLE_TELEMETRY'] = '1'
    onnxruntime = import_module('onnxruntime')
    onnxruntime.disable_telemetry_events()  # Windows' own tracing does not read the variable
    return onnxruntime


def onnx_session(model: Path | bytes, threads: int | None = None) -> Any:
    """An ONNX file or its content in ONNX Runtime, on the CPU; by default with as many threads as PyTorch."""
    import torch

    onnxruntime = import_onnxruntime()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads or torch.get_num_threads()
    settings.log_severity_level = 3  # errors
    return onnxruntime.InferenceSession(model, settings, ['CPUExecutionProvider'])


def _convert_model(*arguments: Any, **keywords: Any) -> Any:
    return import_module(_CONVERTER).convert_model(*arguments, **keywords)
