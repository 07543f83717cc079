"""A model's file. A saved model is whole and is plain data, and loading runs no text from it."""

import io
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hcl_mm.checkpoint import InferenceConfig, StoredModel
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.openmmlab import has_openmmlab, load_bridge
from hcl_mm.decision.unfamiliar import Familiarity
from hcl_mm.encoders.cache import FeatureCache
from hcl_mm.encoders.encoder import Encoder, EncoderRecord, PictureReader
from hcl_mm.encoders.joined import empty_encoder
from hcl_mm.errors import HclError, quote
from hcl_mm.heads.head import Head, HeadSettings
from hcl_mm.heads.network_blend import empty_head
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.paths import existing_file
from hcl_mm.io.weights import read_checkpoint
from hcl_mm.type_aliases import Checkpoint, ConfigData, ConfigLike

_REGISTERED = re.compile(r'((hcl_mm|mmpretrain|mmcv|mmengine)\.|torchvision/)?[A-Z]\w*')
_SCOPES = re.compile('hcl_mm|mmpretrain|mmcv|mmengine')
_EXAMPLE_TOLERANCE = 0.02  # of a probability; devices and library versions differ by far less
# The tensors of a linear FeatureClassifier, under the names that they have in a solved head.
_LINEAR_NAMES = {
    'data_preprocessor.mean': 'scaling.mean',
    'data_preprocessor.centre': 'scaling.centre',
    'data_preprocessor.scale': 'scaling.scale',
    'head.fc.weight': 'layer.weight',
    'head.fc.bias': 'layer.bias',
}
States = Mapping[str, Mapping[str, Tensor]]


def read_any_checkpoint(path: str | Path) -> Checkpoint:
    """A checkpoint's content, also where it holds MMEngine's log history."""
    _check_sums(existing_file(path))
    try:
        return read_checkpoint(path)
    except HclError:
        if not has_openmmlab():
            raise
    load_bridge().allow_stock_checkpoints()  # only now, as it imports MMEngine
    return read_checkpoint(path)


def load_model(path: str | Path) -> Model:
    """Open a saved model, or a checkpoint that was trained with hcl_mm, on the CPU."""
    return model_of(read_any_checkpoint(path), str(path))


def model_of(content: Checkpoint, path: str) -> Model:
    """The model in a file's content."""
    stored = StoredModel.of(content, path)
    if stored is None or not (stored.inference or stored.solved_head):
        raise HclError(
            f'{path}: holds no hcl_mm model to predict with. Make it one with hcl-mm calibrate CONFIG CHECKPOINT, or '
            'score it with hcl-mm test CONFIG CHECKPOINT.'
        )
    model = build_model(stored, content['state_dict'], content.get('modules', {}))
    recorded = stored.example_probs
    if recorded is not None and not (model.example_probs() - recorded).abs().max() <= _EXAMPLE_TOLERANCE:
        raise HclError(
            f'{path}: does not give the scores that it gave when it was saved, so its weights are not all there, or a '
            'library builds its network differently now. Use the versions of timm and MMPretrain that it was made with.'
        )
    return model


def build_model(stored: StoredModel, state: dict[str, Tensor], modules: States) -> Model:
    """A model from the parts of its file."""
    familiarity = None
    if stored.familiarity:
        familiarity = _filled(Familiarity(**stored.familiarity), modules, 'familiarity', stored)
    load_encoder: Callable[[], PictureReader] | None = None
    if stored.encoder:
        load_encoder = partial(_stored_encoder, stored.encoder, modules, stored)
    if stored.solved_head:
        head = _filled(empty_head(stored.solved_head), modules, 'head', stored)
        return Model(stored, load_encoder, head, familiarity)
    inference = stored.inference
    assert inference is not None
    _check_types(inference, stored.source)
    extractor = inference['extractor']
    if load_encoder is None and extractor and not extractor['model'].endswith('.py'):  # a config is code
        load_encoder = partial(_frozen_encoder, inference, stored.source)
    if _is_linear(inference['model'], state):
        return Model(stored, load_encoder, _linear_head(stored, state), familiarity, state)
    encoder, head = load_bridge().build_parts(stored, state)
    return Model(stored, load_encoder if encoder is None else lambda: encoder, head, familiarity, state)


def save_model(model: Model, path: str | Path) -> None:
    """Write a model with all its weights, and without any path of this machine."""
    check_model_name(path)
    content = io.BytesIO()  # torch would hide a full disk behind an error of its own
    torch.save(content_of(model), content)
    with atomic_path(path) as partial_path:
        partial_path.write_bytes(content.getbuffer())


def content_of(model: Model) -> Checkpoint:
    """All that its file holds, as plain data."""
    stored = replace(model.stored, example_probs=model.example_probs())
    modules = {}
    if model.familiarity is not None:
        stored = replace(stored, familiarity=model.familiarity.settings)
        modules['familiarity'] = model.familiarity
    inference = stored.inference
    if inference is None:
        modules['head'] = model.head
    if model.takes_pictures and (inference is None or inference['extractor'] or stored.encoder):
        stored = replace(stored, encoder=model.encoder.to_record())
        modules['encoder'] = model.encoder
    if inference is not None:
        stored = replace(stored, inference={**inference, 'extractor': None})
    states = {
        name: {key: value.cpu() for key, value in module.state_dict().items()} for name, module in modules.items()
    }
    return {'meta': {'hcl_mm': stored.to_record()}, 'state_dict': model.state, 'modules': states}


def check_model_name(path: str | Path) -> None:
    """Refuse a name that no command would take for a model."""
    if Path(path).suffix not in ('.pth', '.pt'):
        raise HclError(f'{path}: a checkpoint ends in .pth. Choose such a name.')


def _check_sums(path: Path) -> None:
    """torch reads a damaged block without a word, although the file has a checksum for each."""
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            is_damaged = archive.testzip() is not None
    except (zipfile.BadZipFile, EOFError, NotImplementedError, UnicodeDecodeError):
        is_damaged = True
    if is_damaged:
        raise HclError(f'{path}: is damaged, as its checksum fails. Copy it again, or use an earlier one.')


def _filled(module: Any, modules: States, name: str, stored: StoredModel) -> Any:
    try:
        module.load_state_dict(modules[name])
    except (KeyError, RuntimeError):
        raise HclError(f'{stored.source}: lacks weights of its {name}. Copy it again, or fit it again.') from None
    return module.eval()


def _stored_encoder(record: EncoderRecord, modules: States, stored: StoredModel) -> PictureReader:
    return _filled(empty_encoder(record), modules, 'encoder', stored)


def _frozen_encoder(inference: InferenceConfig, source: str) -> Encoder:
    """The network that a training checkpoint refers to by name, if its weights are still the same."""
    extractor = inference['extractor'] or {}
    whole = 'Where they are, make the checkpoint whole: Classifier.load(CHECKPOINT).save(MODEL), or hcl-mm calibrate.'
    try:
        encoder = FeatureCache(**extractor).build()
    except HclError as error:
        cause = str(error).partition('. ')[0]
        raise HclError(f"{source}: needs its backbone's weights ({cause}). {whole}") from None
    if inference.get('extractor_digest', encoder.settings.digest) != encoder.settings.digest:
        weights = extractor.get('weights') or extractor['model']
        raise HclError(f'{source}: was trained on other weights than {weights} holds now. Restore them. {whole}')
    encoder.is_for_clips = 'frames' in extractor
    encoder.settings = replace(encoder.settings, is_for_clips=encoder.is_for_clips)
    return encoder


def _is_linear(config: ConfigData, state: Mapping[str, Tensor]) -> bool:
    """Whether a model is a linear layer and an activation on feature rows, which needs no MMPretrain."""
    backbone = config.get('backbone') or {}
    head = config.get('head') or {}
    is_plain_sigmoid = _kind(head) == 'HierarchicalClsHead' and head['scoring'] == 'sigmoid' and not head['coherent']
    is_bare = _kind(backbone) == 'MLP' and not backbone.get('hidden_channels', True)
    return is_bare and (is_plain_sigmoid or _kind(head) == 'LinearClsHead') and state.keys() >= _LINEAR_NAMES.keys()


def _linear_head(stored: StoredModel, state: Mapping[str, Tensor]) -> Head:
    outputs, width = state['head.fc.weight'].shape
    head = Head(HeadSettings((width,), False, (0, width), outputs, stored.activation))
    head.load_state_dict({new: state[old] for old, new in _LINEAR_NAMES.items()}, strict=False)
    return head


def _kind(config: ConfigLike) -> str:
    return str(config.get('type')).rpartition('.')[2]


def _check_types(config: Any, source: str) -> None:
    """MMEngine takes a dotted ``type`` for an import path, through which a checkpoint could call anything."""
    if isinstance(config, Mapping):
        for key, allowed in (('type', _REGISTERED), ('_scope_', _SCOPES)):
            if key in config and not allowed.fullmatch(str(config[key])):
                raise HclError(f'{source}: its model asks for {quote(config[key])}, which is not a registered name.')
        # The types of LoRA's targets are the names of layers.
        config = [value for key, value in config.items() if (_kind(config), key) != ('LoRAModel', 'targets')]
    for item in config if isinstance(config, list | tuple) else ():
        _check_types(item, source)
