"""Exporting a model as one file that runs without hcl_mm: ONNX, or PyTorch's .pt2."""

import importlib.util
import json
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from hcl_mm import __version__
from hcl_mm.classifier.int8_export import fill_in, towers_as_exported
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.predicting import Predictor, joined
from hcl_mm.decision.held_out import Calibration
from hcl_mm.decision.levels import node_levels
from hcl_mm.encoders.encoder import MOTION_SECONDS
from hcl_mm.encoders.int8_network import OPSET
from hcl_mm.encoders.int8_tower import Int8Tower
from hcl_mm.errors import HclError, quote, warn
from hcl_mm.hierarchy.hierarchy import HierarchyRecord
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.runtimes import onnx_session
from hcl_mm.io.stored import stamp
from hcl_mm.samples import Item, SampleTable
from hcl_mm.type_aliases import ConfigData

TOLERANCE = 1e-4
_KEY = 'hcl_mm'
_BATCHES = (1, 7)
_ONNX_BYTES = 2 << 30
_NUDGES = 8

Run = Callable[[Tensor], Sequence[Any]]


class ExportInput(TypedDict):
    """What an exported model takes. Feature rows have ``columns``; images and clips have the keys after that.

    Attributes:
        name: ``'rows'``, ``'images'`` or ``'clips'``.
        dtype: ``'float32'`` for rows, and otherwise ``'uint8'``.
        shape: ``'batch'``, then the shape of one sample as the network takes it.
        columns: The features' names, if they have any.
        colours: ``'RGB'`` or ``'grey'``.
        decoding: How to turn a file into pixels, in words.
        min_side: How small a JPEG may be decoded; None is its full size.
        steps: The preprocessing that follows decoding.
        steps_in_graph: Whether the exported model does those steps itself.
    """

    name: str
    dtype: str
    shape: NotRequired[list[str | int]]
    columns: NotRequired[tuple[str, ...] | None]
    colours: NotRequired[str]
    decoding: NotRequired[list[str]]
    min_side: NotRequired[int | None]
    steps: NotRequired[list[ConfigData]]
    steps_in_graph: NotRequired[bool]


class ExportMetadata(HierarchyRecord):
    """The JSON inside an exported file. It also has the keys of the model's hierarchy.

    Attributes:
        format: ``'hcl_mm/export'``.
        version: The version of this layout.
        release: The version of hcl_mm that wrote it.
        input: What the model takes.
        outputs: The names of its outputs, in order.
        levels: The name of each node's level.
        temperature: The decision rule's temperature.
        threshold: The rule's threshold, where it gives one answer a sample.
        thresholds: The rule's threshold for each node, where it gives tags.
        calibration: What the rule promises, if the model is calibrated.
        per: What makes a visit. If it is set, the thresholds and the promise are for the mean probabilities of a visit.
    """

    format: str
    version: int
    release: str
    input: ExportInput
    outputs: list[str]
    levels: list[str]
    temperature: float
    threshold: float | None
    thresholds: list[float] | None
    calibration: Calibration | None
    per: str | None


class ExportSummary(TypedDict):
    """An export's ``input`` and ``outputs``, and the largest ``difference`` of a probability from ``predict``'s.

    For an 8-bit network, that is with both on the features of the export's runtime.
    """

    input: ExportInput
    outputs: list[str]
    difference: float


def export_model(model: Model, out: str | Path, size: int | None = None) -> ExportSummary:
    """Write a model with its preprocessing and its decision rule, if the file then agrees with ``predict``."""
    suffix = Path(out).suffix.lower()
    if suffix not in ('.onnx', '.pt2'):
        raise HclError(f'{out}: a model is exported as .onnx or .pt2. Choose such a name.')
    if suffix == '.onnx' and not importlib.util.find_spec('onnxscript'):
        raise HclError(f'{out}: needs the ONNX packages. Run: pip install "hcl-mm[export]"')
    graph = Graph(model, size)
    metadata = graph.describe()
    open_session = onnx_session if suffix == '.onnx' else None
    with atomic_path(out) as partial, tempfile.TemporaryDirectory() as folder:
        with _quiet_exporter(model.source), torch.no_grad(), towers_as_exported(graph.encoder, open_session) as towers:
            program = graph.trace(Path(folder))
            if suffix == '.onnx':
                run = _write_onnx(program, partial, metadata, graph.free_axes, towers)
            else:
                run = _write_pt2(program, partial, metadata)
            difference = max(_difference(graph, run, count, Path(folder)) for count in _BATCHES)
        if not difference <= TOLERANCE:
            raise HclError(
                f"{out}: was not written, as its result differs from the checkpoint's by {difference:.1e}, where "
                f'{TOLERANCE:g} is allowed. Try the other format, or predict with hcl-mm predict.'
            )
    if towers:
        warn(
            f'{out}: holds the 8-bit network, whose sums another runtime rounds differently from predict. It is as '
            'accurate, but a few close answers differ. For the very same answers, fit with --no-int8.'
        )
    return {'input': metadata['input'], 'outputs': metadata['outputs'], 'difference': difference}


class Graph(nn.Module):
    """From bytes or feature rows to the nodes' probabilities, the answers and the unfamiliar flag.

    Attributes:
        shape: Of one sample, as the network takes it.
        resize: The resize that is inside the graph, if the preprocessing is no more than that.
        free_axes: The names of the input's axes whose length is free, by position.
    """

    def __init__(self, model: Model, size: int | None) -> None:
        super().__init__()
        self.model = model
        self.encoder = model.encoder if model.takes_pictures else None
        self.parts = nn.ModuleList(filter(None, [model.head, model.familiarity, model.rule]))
        self.flags = model.familiarity is not None and model.rule.flag is not None
        self.resize = None
        self.free_axes = {0: 'batch'}
        if self.encoder is None:
            if size:
                raise HclError(f'{model.source}: takes feature rows, which have no size. Drop --size.')
            self.shape: tuple[int, ...] = (len(model.head.centre),)
        else:
            self.shape = self._picture_shape(size)
            if self.encoder.resize is not None and self.encoder.resize.backend == 'pillow':
                self.resize = self.encoder.resize
                self.free_axes |= dict(enumerate(['height', 'width', 'channels'], len(self.shape) - 2))
        self.eval()

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        if self.encoder is None:
            outputs = self.model.on_features(inputs)
        else:
            views = inputs if self.resize is None else self.resize.traced(inputs)
            outputs = self.model.on_views(views[:, None] if len(self.shape) == 3 else views)
        return self.decide(outputs)

    def decide(self, outputs: Outputs) -> tuple[Tensor, ...]:
        """The graph's outputs."""
        return self.model.rule(outputs.probs, outputs.familiarity if self.flags else None)

    def trace(self, folder: Path) -> Any:
        """The exported program."""
        example, _ = self.example(2, folder)
        self(example)  # makes the hierarchy's index tensors, which tracing must find ready
        axes = dict.fromkeys(self.free_axes, torch.export.Dim.DYNAMIC)
        return torch.export.export(self, (example,), dynamic_shapes=(axes,), strict=False)

    def example(self, count: int, folder: Path) -> tuple[Tensor, SampleTable]:
        """Some samples as the graph takes them, and as ``predict`` does: as image files, where it takes images."""
        random = np.random.RandomState(count)
        ids = list(map(str, range(count)))
        if self.encoder is None:
            rows = self.model.example_rows(count, random)
            return rows, SampleTable.unlabelled('An example', ids, features=rows.numpy())
        height, width = self.shape[-3:-1] if self._size else (150 + 11 * count, 260 - 13 * count)
        channels = 4 if self.resize is not None and not self.encoder.is_for_clips and count % 2 else 3
        blocks = random.randint(224, size=(count, self._frames, 4, 4, channels))
        pixels = blocks[:, :, np.arange(height) * 4 // height][:, :, :, np.arange(width) * 4 // width]
        pixels = (pixels + random.randint(32, size=pixels.shape)).astype(np.uint8)
        items = list(map(Item, pixels))
        if not self.encoder.is_for_clips:
            items = [Item(str(folder / f'{count}-{number}.png')) for number in range(count)]
            for item, frames in zip(items, pixels):
                Image.fromarray(frames[0]).save(str(item))
        batch = torch.from_numpy(pixels)
        if self.resize is None:
            batch = torch.stack([self.encoder.prepare(frames, 'An example') for frames in pixels])
        return batch[:, 0] if len(self.shape) == 3 else batch, SampleTable.unlabelled('An example', ids, items=items)

    def describe(self) -> ExportMetadata:
        """The metadata."""
        space = self.model.space
        rule = self.model.rule.to_dict()
        outputs = ['probabilities', 'answer' if self.model.rule.gives_one_answer else 'labels']
        if self.flags:
            outputs.append('unfamiliar')
        calibration = self.model.stored.calibration
        if calibration:
            calibration = cast(Calibration, {key: value for key, value in calibration.items() if key not in rule})
        header = stamp('export')
        return {
            'format': header['format'],
            'version': header['version'],
            'release': __version__,
            'input': self._describe_input() | {'shape': ['batch', *self.shape]},
            'outputs': outputs,
            **space.hierarchy.to_dict(),
            'names': list(space.node_names),
            'levels': list(node_levels(space.hierarchy)),
            'temperature': rule['temperature'],
            'threshold': rule['threshold'],
            'thresholds': rule['thresholds'],
            'calibration': calibration,
            'per': self.model.recipe.per,
        }

    def _describe_input(self) -> ExportInput:
        encoder = self.encoder
        if encoder is None:
            return {'name': 'rows', 'dtype': 'float32', 'columns': self.model.stored.columns}
        scaling = 'Scale 16-bit values by 255 / 65535, and round.'
        if encoder.value_range:
            black, white = encoder.value_range
            scaling = f'Subtract {black} from 16-bit values, scale by 255 / {white - black}, round, and clip to 0..255.'
        decoding = ['Turn it upright by its EXIF orientation.', scaling]
        min_side = None if self.model.recipe.crops else encoder.min_side
        if self.model.recipe.crops:
            box = 'left, top, width and height in whole pixels, with no margin'
            decoding.insert(1, f'Cut the box from the full-size photo: {box}.')
        if min_side:
            decoding.insert(0, f"Decode a JPEG with Pillow's draft(None, ({min_side}, {min_side})).")
        if self.resize is None:
            decoding.append('Lay transparency over white.')
        if encoder.is_for_clips:
            decoding = [f'Take the frames at the middles of {encoder.frames} equal parts of the clip.']
        if encoder.motion:
            decoding.append(f'Follow each by the frame {MOTION_SECONDS} seconds later.')
        return {
            'name': 'clips' if encoder.is_for_clips else 'images',
            'dtype': 'uint8',
            'colours': 'RGB' if self.shape[-1] == 3 else 'grey',
            'decoding': decoding,
            'min_side': min_side,
            'steps': encoder.steps,
            'steps_in_graph': self.resize is not None,
        }

    def _picture_shape(self, size: int | None) -> tuple[int, ...]:
        """What the preprocessing makes of a sample. One view of an image needs no axis."""
        encoder: Any = self.encoder
        self._size = size
        self._frames = encoder.frames * (2 if encoder.motion else 1) if encoder.is_for_clips else 1

        def prepared(height: int, width: int) -> Tensor:
            return encoder.prepare(np.zeros((self._frames, height, width, 3), np.uint8), 'An image')

        source = self.model.source
        views = prepared(480, 640)
        is_fixed = views.shape == prepared(640, 480).shape
        if is_fixed and size:
            raise HclError(
                f'{source}: its test pipeline makes images of {views.shape[2]} x {views.shape[1]}. Drop --size.'
            )
        if not is_fixed and not size:
            raise HclError(f'{source}: its test pipeline fixes no size. Give one with --size.')
        if size:
            views = prepared(size, size)
        if views.dtype != torch.uint8:
            raise HclError(f'{source}: its test pipeline scales the pixels. Leave that to the data_preprocessor.')
        is_one_image = len(views) == 1 and not encoder.is_for_clips
        return tuple(views.shape[1:] if is_one_image else views.shape)


def _write_onnx(
    program: Any, path: Path, metadata: ExportMetadata, free_axes: dict[int, str], towers: list[Int8Tower]
) -> Run:
    if sum(value.nbytes for value in program.state_dict.values()) >= _ONNX_BYTES:
        raise HclError('The weights are over 2 GB, which is the limit of one ONNX file. Export as .pt2.')
    name = metadata['input']['name']
    exported: Any = torch.onnx.export(
        program,
        dynamo=True,
        verbose=False,
        input_names=[name],
        output_names=metadata['outputs'],
        dynamic_shapes=(free_axes,),
        opset_version=OPSET if towers else None,
    )
    exported.model.metadata_props[_KEY] = json.dumps(metadata)
    for node in exported.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    content = exported.model_proto
    if towers:
        fill_in(content, towers)
    path.write_bytes(content.SerializeToString())
    session = onnx_session(path)
    return lambda inputs: session.run(None, {name: inputs.numpy()})


def _write_pt2(program: Any, path: Path, metadata: ExportMetadata) -> Run:
    with open(path, 'wb') as file:
        torch.export.save(program, file, extra_files={_KEY: json.dumps(metadata)})
    return torch.export.load(path).module()


def _difference(graph: Graph, run: Run, count: int, folder: Path) -> float:
    """The largest gap between the file's probabilities and ``predict``'s; 1 if it decides otherwise beyond rounding."""
    batch, table = graph.example(count, folder)
    exported = [torch.as_tensor(values) for values in run(batch)]
    outputs = joined(list(Predictor(graph.model).outputs(table)))
    expected = graph.decide(outputs)
    if [values.shape for values in exported] != [values.shape for values in expected]:
        return 1.0

    def agrees(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
        same = [(one == other).reshape(count, -1).all(1) for one, other in zip(first[1:], second[1:])]
        return torch.stack(same).all(0)

    is_fine = agrees(exported, expected)
    generator = torch.Generator().manual_seed(0)
    for _ in range(_NUDGES):  # a sample that a nudge of the size of the tolerance decides otherwise is a tie
        nudged = [
            None if values is None else values + TOLERANCE * torch.randn(values.shape, generator=generator)
            for values in outputs[1:]
        ]
        assert nudged[0] is not None
        is_fine |= ~agrees(graph.decide(Outputs(outputs.features, nudged[0].clamp(0, 1), nudged[1])), expected)
    return float((exported[0] - expected[0]).abs().max()) if is_fine.all() else 1.0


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
