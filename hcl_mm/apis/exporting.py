"""Exporting a checkpoint as one file that runs without hcl_mm: ONNX, or PyTorch's .pt2."""

import importlib.util
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hcl_mm import __version__
from hcl_mm.apis.trained import Trained
from hcl_mm.decision.labels import node_levels
from hcl_mm.decision.operating import end_scores
from hcl_mm.errors import HclError, quote
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.stored import stamp

TOLERANCE = 1e-4
_KEY = 'hcl_mm'
_BATCHES = (1, 7)
_ONNX_BYTES = 2 << 30

Run = Callable[[Tensor], Sequence[Any]]


def export(checkpoint: str | Path, out: str | Path, size: int | None = None) -> dict[str, Any]:
    """Write the model with its normalisation, calibration and decision, if the file then agrees with the checkpoint.

    Args:
        checkpoint: One that was trained or calibrated with hcl_mm.
        out: An .onnx or .pt2 file. ``docs/predicting.md`` describes its input, outputs and metadata.
        size: The images' side, where the test pipeline fixes none.

    Returns:
        Its ``input`` and ``outputs``, and the largest ``difference`` of a probability from the checkpoint's.
    """
    suffix = Path(out).suffix.lower()
    if suffix not in ('.onnx', '.pt2'):
        raise HclError(f'{out}: a model is exported as .onnx or .pt2. Choose such a name.')
    if suffix == '.onnx' and not all(map(importlib.util.find_spec, ('onnx', 'onnxscript', 'onnxruntime'))):
        raise HclError(f'{out}: needs the ONNX packages. In the hcl_mm checkout run: pip install ".[export]"')
    graph = _Graph(Trained(checkpoint, 'cpu'), size)
    about = graph.describe()
    with atomic_path(out) as partial:
        with _quiet_exporter(str(checkpoint)), torch.no_grad():
            example = graph.example(2)
            graph(example)  # makes the hierarchy's index tensors, which tracing must find ready
            batch = {0: torch.export.Dim('batch')}
            program = torch.export.export(graph, (example,), dynamic_shapes=(batch,), strict=False)
            run = (_write_onnx if suffix == '.onnx' else _write_pt2)(program, partial, about)
            difference = max(_difference(graph, run, count) for count in _BATCHES)
        if not difference <= TOLERANCE:
            raise HclError(
                f"{out}: was not written, as its result differs from the checkpoint's by {difference:.1e}, where "
                f'{TOLERANCE:g} is allowed. Try the other format, or predict with hcl-mm predict.'
            )
    return {'input': about['input'], 'outputs': about['outputs'], 'difference': difference}


class _Graph(nn.Module):
    """From bytes or feature rows to the nodes' probabilities and the decision."""

    def __init__(self, trained: Trained, size: int | None) -> None:
        super().__init__()
        self.trained, self.calibrator = trained, trained.calibrator
        self.is_rows = not trained.takes_pictures or (
            trained.takes_rows and trained.settings['extractor']['model'].endswith('.py')
        )
        if self.is_rows and size:
            raise HclError(f'{trained.source}: takes feature rows, which have no size. Drop --size.')
        self.model: Any = trained.rows if self.is_rows else trained.pictures
        self.shape: tuple[int, ...] = (trained.rows.width,) if self.is_rows else self._picture_shape(size)
        self.eval().requires_grad_(False)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.calibrator(self.model(self._with_views(inputs)))

    def expected(self, inputs: Tensor) -> Tensor:
        """The head's probabilities, by the route that predicting takes."""
        return self.model.predict(self._with_views(inputs))

    def example(self, count: int) -> Tensor:
        """Rows around the training data's, or pictures of coloured blocks."""
        random = torch.Generator().manual_seed(count)
        if self.is_rows:
            scaling = self.model.model.data_preprocessor
            return scaling.mean + scaling.scale * torch.randn(count, *self.shape, generator=random)
        blocks = torch.randint(224, (count, *self.shape[:-3], 4, 4, self.shape[-1]), generator=random)
        down, across = (torch.arange(side) * 4 // side for side in self.shape[-3:-1])
        return (blocks[..., down, :, :][..., across, :] + torch.randint(32, self.shape, generator=random)).byte()

    def describe(self) -> dict[str, Any]:
        """The metadata."""
        space, rule = self.trained.space, self.calibrator.to_dict()
        if self.is_rows:
            takes = {'name': 'rows', 'dtype': 'float32', 'columns': self.trained.settings['feature_names']}
        else:
            takes = {'name': 'clips' if self.model.is_for_clips else 'images', 'dtype': 'uint8'}
            takes |= {'colours': 'RGB' if self.shape[-1] == 3 else 'grey', 'steps': self.model.steps}
        return stamp('export') | {
            'release': __version__,
            'input': takes | {'shape': ['batch', *self.shape]},
            'outputs': ['probabilities', 'answer' if rule['thresholds'] is None else 'labels'],
            **space.hierarchy.to_dict(),
            'names': space.node_names,
            'levels': node_levels(space.hierarchy),
            **{name: rule[name] for name in ('temperature', 'threshold', 'thresholds')},
            'calibration': self.trained.calibration
            and {k: v for k, v in self.trained.calibration.items() if k not in rule},
        }

    def _with_views(self, inputs: Tensor) -> Tensor:
        return inputs[:, None] if len(self.shape) == 3 else inputs

    def _picture_shape(self, size: int | None) -> tuple[int, ...]:
        """What the test pipeline makes of a sample. One view of an image needs no axis."""

        def prepared(height: int, width: int) -> Tensor:
            frames = self.model.frames if self.model.is_for_clips else 1
            return self.model.prepare(np.zeros((frames, height, width, 3), np.uint8), 'An image')

        source, wide, tall = self.trained.source, prepared(480, 640), prepared(640, 480)
        if (wide.shape == tall.shape) == bool(size):
            fixed = f'its test pipeline makes images of {wide.shape[2]} x {wide.shape[1]}. Drop --size.'
            raise HclError(f'{source}: {fixed if size else "its test pipeline fixes no size. Give one with --size."}')
        views = prepared(size, size) if size else wide
        if views.dtype != torch.uint8:
            raise HclError(f'{source}: its test pipeline scales the pixels. Leave that to the data_preprocessor.')
        return tuple(views.shape[len(views) == 1 and not self.model.is_for_clips :])


def _write_onnx(program: Any, path: Path, about: dict[str, Any]) -> Run:
    import onnxruntime

    if sum(value.nbytes for value in program.state_dict.values()) >= _ONNX_BYTES:
        raise HclError('The weights are over 2 GB, which is the limit of one ONNX file. Export as .pt2.')
    name = about['input']['name']
    made: Any = torch.onnx.export(
        program,
        dynamo=True,
        verbose=False,
        input_names=[name],
        output_names=about['outputs'],
        dynamic_shapes=({0: 'batch'},),
    )
    made.model.metadata_props[_KEY] = json.dumps(about)
    for node in made.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    made.save(path, external_data=False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(path, settings, ['CPUExecutionProvider'])
    return lambda inputs: session.run(None, {name: inputs.numpy()})


def _write_pt2(program: Any, path: Path, about: dict[str, Any]) -> Run:
    with open(path, 'wb') as file:
        torch.export.save(program, file, extra_files={_KEY: json.dumps(about)})
    return torch.export.load(path).module()


def _difference(graph: _Graph, run: Run, count: int) -> float:
    """The largest gap between the file's probabilities and predicting's; 1 if it decides otherwise beyond rounding."""
    inputs = graph.example(count)
    (scores, decision), expected = map(torch.as_tensor, run(inputs)), graph.expected(inputs)
    wanted, decided = graph.calibrator(expected)
    if (scores.shape, decision.shape) != (wanted.shape, decided.shape):
        return 1.0
    rule = graph.calibrator
    if rule.thresholds is None:
        ends = end_scores(rule.temper(expected), rule.space)
        is_tied = (ends > ends.amax(1, keepdim=True) - TOLERANCE).sum(1) > 1
        is_close = is_tied | ((wanted - (rule.threshold or -1)).abs() < TOLERANCE).any(1)
    else:
        is_close = ((wanted - rule.thresholds).abs() < TOLERANCE).any(1, keepdim=True)
    return float((scores - wanted).abs().max()) if ((decision == decided) | is_close).all() else 1.0


@contextmanager
def _quiet_exporter(source: str) -> Iterator[None]:
    """The exporters log their own affairs, and fail with pages of them. Give the first cause in a line."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            yield
    except (HclError, OSError):
        raise
    except Exception as error:  # they share no error class
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = quote(f'{type(cause).__name__}: {cause}'.partition('\n')[0], 200)
        raise HclError(
            f'{source}: its model cannot be exported with a free batch size ({reason}). Try the other format, or '
            'predict with hcl-mm predict. HCL_MM_DEBUG=1 shows more.'
        ) from error
    finally:
        logging.disable(level)
